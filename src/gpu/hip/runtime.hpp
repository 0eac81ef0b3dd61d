// What the parts of the HIP plug-in share: checks, the current device, and owned streams.
#pragma once

#include <hip/hip_runtime_api.h>

#include <type_traits>

#include "src/gpu/gpu.hpp"
#include "src/support/error.hpp"

namespace kshmem::hip {

// The application shares the thread's last error, so none is left there.
inline bool succeeds(hipError_t status) noexcept {
  if (status != hipSuccess) (void)hipGetLastError();
  return status == hipSuccess;
}

inline void check(hipError_t status, const char* call) {
  if (!succeeds(status)) throw Error(call, " failed: ", hipGetErrorString(status));
}

// Throws if its work has failed.
inline bool is_idle(hipStream_t stream, const char* work) {
  const hipError_t status = hipStreamQuery(stream);
  if (status != hipErrorNotReady) check(status, work);
  return succeeds(status);
}

// Makes a device current for a while, and leaves the thread as it was.
class Within {
 public:
  explicit Within(int device) noexcept {
    moved_ = succeeds(hipGetDevice(&before_)) && before_ != device && succeeds(hipSetDevice(device));
  }
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() {
    if (moved_) succeeds(hipSetDevice(before_));
  }

 private:
  int before_ = 0;
  bool moved_ = false;
};

struct Destroy {
  void operator()(hipStream_t stream) const {
    succeeds(hipStreamSynchronize(stream));
    succeeds(hipStreamDestroy(stream));
  }
};
using OwnedStream = std::unique_ptr<std::remove_pointer_t<hipStream_t>, Destroy>;

// Streams of different priorities never share a hardware queue, so this waits behind no kernel of an ordinary stream.
inline OwnedStream urgent_stream(int device) {
  const Within within(device);
  int least = 0, greatest = 0;
  check(hipDeviceGetStreamPriorityRange(&least, &greatest), "hipDeviceGetStreamPriorityRange");
  hipStream_t stream = nullptr;
  check(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, greatest), "hipStreamCreateWithPriority");
  return OwnedStream(stream);
}

// `flush_register` is null if the GPU has none.
std::unique_ptr<GpuCopier> make_copier(int device, volatile unsigned* flush_register);

}  // namespace kshmem::hip
