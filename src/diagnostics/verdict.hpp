// What came of trying one platform or transport. It is kept for kshmem-info and for error messages.
#pragma once

#include <string>

namespace kshmem {

struct Verdict {
  std::string candidate;
  bool chosen;
  std::string detail;  // what it runs on, or why it was rejected
};

}  // namespace kshmem
