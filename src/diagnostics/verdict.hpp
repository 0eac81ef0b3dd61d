// What came of trying one platform or transport. It is kept for kshmem-info and for error messages.
#pragma once

#include <string>

namespace kshmem {

struct Verdict {
  std::string candidate;
  bool works;
  std::string detail;  // what it runs on, or why it was rejected
  std::string cure;
};

}  // namespace kshmem
