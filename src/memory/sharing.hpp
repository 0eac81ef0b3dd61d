// With whom a symmetric space is to be shared, and on what terms.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "segment.hpp"

namespace kshmem {

// What loads, stores and atomics can do in a peer's memory. A pair gets the less of what its two ends find.
enum class Access : char { none = '0', stores = '1', atomics = '2' };

struct Sharing {
  struct Terms {
    Access access = Access::atomics;
    std::string refusal{};  // why it is none
  };

  // The PEs whose copies are to be tried, in order and with this one. Each of them has the same list.
  std::vector<int> pes;
  // What is known before trying. By default, anything goes.
  std::function<Terms(int pe)> terms{};
  // Collective, so either all PEs have it or none. It tries the mapped copies with data, and says which fail and why.
  std::function<std::map<int, std::string>(const Segment&)> prove{};
  // Alike on all PEs: whether any of them passes its memory by a handle, for want of a descriptor that would do.
  bool by_handles = false;
  // The room for the program, if the backing is fixed.
  u64 fixed_bytes = 0;
};

}  // namespace kshmem
