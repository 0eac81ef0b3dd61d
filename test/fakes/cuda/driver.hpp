// The state of the fake CUDA driver, which its parts share. It aborts where the real one would misbehave or where the
// manual forbids a call, and returns the real one's errors where a machine may refuse it.
#pragma once

#include <cuda.h>

#include <mutex>
#include <set>
#include <vector>

#include "machine.hpp"

struct CUctx_st {
  CUdevice device;
};

namespace fake {

struct Mapping {
  std::size_t bytes;
  CUmemGenericAllocationHandle allocation;
  Gpu owner;
  bool accessible = false;
};

struct Driver {
  std::mutex mutex;
  bool started = false;
  std::map<CUdevice, CUctx_st> primaries;
  std::set<CUcontext> created;
  std::map<CUstream, CUcontext> streams;
  Ranges reserved, mapped, registered;
  std::map<char*, Mapping> mappings;
  int device = -1;  // the one that kshmem uses
  long allocations = 0;
};

inline Driver& driver = *new Driver;
inline thread_local std::vector<CUcontext> contexts;  // the last is current

inline CUcontext current() { return contexts.empty() ? nullptr : contexts.back(); }
inline char* host_pointer(CUdeviceptr pointer) { return reinterpret_cast<char*>(pointer); }

inline void uses(CUdevice device) {
  require(driver.device < 0 || driver.device == device, "a call was made on another GPU than the PE's");
  driver.device = device;
}

inline void needs_context() {
  require(current() != nullptr, "the thread has no context");
  uses(current()->device);
}

inline bool is_visible(CUdevice device) { return device >= 0 && device < visible_gpus(); }

// What joins this PE's GPU to the memory at that address.
inline Wire wire_to(const void* address) {
  const auto found = driver.mappings.find(const_cast<char*>(driver.mapped.around(address).first));
  return found == driver.mappings.end() ? Wire::same : wire_between(gpu_of(driver.device), found->second.owner);
}

}  // namespace fake

// Some calls have a version in their names.
#define ENTER()                                                                                \
  if (const auto failing = fake::setting("FAKE_CUDA_FAIL");                                    \
      !failing.empty() && (failing == __func__ || std::string(failing) + "_v2" == __func__)) { \
    return CUDA_ERROR_UNKNOWN;                                                                 \
  }                                                                                            \
  std::unique_lock lock(fake::driver.mutex);                                                   \
  if (!fake::driver.started) return CUDA_ERROR_NOT_INITIALIZED
