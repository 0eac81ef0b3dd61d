// A range of memory, with what a network library needs to know to register it.
#pragma once

#include <cstddef>

namespace kshmem {

struct DeviceMemory {
  enum class Kind { host, cuda, rocr };
  char* start;
  std::size_t bytes;
  Kind kind;
  int device;
  int dmabuf;  // a descriptor for just this range, or -1
};

}  // namespace kshmem
