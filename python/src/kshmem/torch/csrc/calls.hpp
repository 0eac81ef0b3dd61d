// The calls of kshmem that the backends need, each made by the host or put on a stream. All else is written over these,
// so CPU and GPU tensors take the same steps.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <nvshmem.h>
#include <pybind11/pybind11.h>
#include <shmemx.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>
#include <string>

namespace kshmem::pytorch {

using Duration = std::chrono::milliseconds;

// The GPU runtime that PyTorch has loaded. Finding it at run time spares users a toolkit, and serves CUDA and HIP
// alike.
class GpuRuntime {
 public:
  static const GpuRuntime& get() {
    static const GpuRuntime runtime;
    return runtime;
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) const {
    constexpr int kDeviceToDevice = 3;
    check(copy_(to, from, bytes, kDeviceToDevice, stream));
  }
  void fill(void* to, int byte, size_t bytes, void* stream) const { check(fill_(to, byte, bytes, stream)); }
  bool is_capturing(void* stream) const {
    int status = 0;
    check(is_capturing_(stream, &status));
    return status != 0;
  }

 private:
  GpuRuntime() {
    const bool hip = std::strcmp(shmemx_gpu_platform(), "hip") == 0;
    void* library = dlopen(hip ? "libtorch_hip.so" : "libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    TORCH_CHECK(library != nullptr, "kshmem uses ", shmemx_gpu_platform(), ", for which this PyTorch is not built");
    const auto find = [&](auto& function, const char* name) {
      const std::string symbol = std::string(hip ? "hip" : "cuda") + name;
      function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, symbol.c_str()));
      TORCH_CHECK(function != nullptr, "kshmem cannot find ", symbol,
                  "; PyTorch must link its GPU runtime dynamically");
    };
    find(copy_, "MemcpyAsync");
    find(fill_, "MemsetAsync");
    find(is_capturing_, "StreamIsCapturing");
    find(describe_, "GetErrorString");
  }
  void check(int status) const { TORCH_CHECK(status == 0, "kshmem: the GPU runtime says: ", describe_(status)); }

  int (*copy_)(void*, const void*, size_t, int, void*) = nullptr;
  int (*fill_)(void*, int, size_t, void*) = nullptr;
  int (*is_capturing_)(void*, int*) = nullptr;
  const char* (*describe_)(int) = nullptr;
};

// Ends a wait of the host at Ctrl-C, or when its time is up.
class Patience {
 public:
  // Zero is no limit.
  explicit Patience(Duration limit) : limit_(limit) {}

  // Python runs signal handlers on this thread only.
  static unsigned long& main_thread() {
    static unsigned long thread = 0;
    return thread;
  }

  static std::atomic<bool>& is_exiting() {
    static std::atomic<bool> exiting = false;
    return exiting;
  }

  void check() {
    TORCH_CHECK_WITH(DistBackendError, !is_exiting(), "kshmem: the program has ended before this transfer");
    // The clock starts at the first look, so a call that does not wait does not read it.
    const auto now = std::chrono::steady_clock::now();
    if (start_ == decltype(start_){}) start_ = now;
    TORCH_CHECK_WITH(DistBackendError, limit_ <= Duration::zero() || now - start_ < limit_, "kshmem: timed out after ",
                     limit_.count(), " ms of waiting for other ranks");
    if (PyThread_get_thread_ident() != main_thread()) return;
    const pybind11::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
  }

 private:
  Duration limit_;
  std::chrono::steady_clock::time_point start_;
};

enum class Mode : uint8_t {
  host,
  stream,
  emulated,  // the CPU platform's stream, on which CPU tensors test the stream calls
};

// It belongs to one thread. While it lives, what the library refuses there becomes an exception.
class Calls {
 public:
  Calls(Mode mode, void* stream, Duration timeout)
      : mode_(mode),
        stream_(stream),
        patience_(timeout),
        errors_(shmemx_set_error_handler({record, this})),
        interrupts_(shmemx_set_interrupt_handler({is_interrupted, this})) {}
  ~Calls() {
    shmemx_set_interrupt_handler(interrupts_);
    shmemx_set_error_handler(errors_);
  }
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  bool on_stream() const { return mode_ != Mode::host; }

  template <class Call>
  void make(const Call& call) {
    call();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }
  // Makes the call's form for the host or that for a stream.
  template <class OnHost, class OnStream, class... Arguments>
  void either(OnHost* host_form, OnStream* stream_form, Arguments... arguments) {
    make([&] { on_stream() ? void(stream_form(arguments..., stream_)) : void(host_form(arguments...)); });
  }

  // These two touch only this PE's memory. The library's transfers would do, but might take the proxy's way.
  void copy(void* to, const void* from, size_t bytes) {
    if (bytes == 0 || to == from) return;
    if (mode_ == Mode::stream) return GpuRuntime::get().copy(to, from, bytes, stream_);
    await_emulated_stream();
    std::memmove(to, from, bytes);
  }
  void fill(void* to, int byte, size_t bytes) {
    if (mode_ == Mode::stream) return GpuRuntime::get().fill(to, byte, bytes, stream_);
    await_emulated_stream();
    std::memset(to, byte, bytes);
    std::atomic_thread_fence(std::memory_order_release);  // pairs with the acquire of whoever is signalled next
  }

  void put_signal(void* to, const void* from, size_t bytes, uint64_t* word, uint64_t value, int pe) {
    either(nvshmem_putmem_signal, nvshmemx_putmem_signal_on_stream, to, from, bytes, word, value, NVSHMEM_SIGNAL_SET,
           pe);
  }
  void signal(uint64_t* word, uint64_t value, int op, int pe) {
    either(nvshmemx_signal_op, nvshmemx_signal_op_on_stream, word, value, op, pe);
  }
  void wait(uint64_t* word, int comparison, uint64_t value) {
    either(nvshmem_signal_wait_until, nvshmemx_signal_wait_until_on_stream, word, comparison, value);
  }
  void quiet() { either(nvshmem_quiet, nvshmemx_quiet_on_stream); }
  void sync(nvshmem_team_t team) { either(nvshmem_team_sync, nvshmemx_team_sync_on_stream, team); }

  // PyTorch's operations on CPU tensors know nothing of that stream.
  void await_emulated_stream() {
    if (mode_ == Mode::emulated) make([&] { nvshmemx_char_g_on_stream(emulated_heap(), nvshmem_my_pe(), stream_); });
  }
  // Any byte of the GPU heap, which a get on the stream can fetch in order to wait for it.
  static const char*& emulated_heap() {
    static const char* byte = nullptr;
    return byte;
  }

 private:
  static void record(int /*error*/, const char* call, const char* cause, void* user) {
    std::exception_ptr& failure = static_cast<Calls*>(user)->failure_;
    if (!failure) failure = std::make_exception_ptr(C10_BUILD_ERROR(DistBackendError, c10::str(call, ": ", cause)));
  }
  static int is_interrupted(void* user) {
    auto* calls = static_cast<Calls*>(user);
    try {
      calls->patience_.check();
    } catch (...) {
      calls->failure_ = std::current_exception();
    }
    return calls->failure_ ? 1 : 0;
  }

  Mode mode_;
  void* stream_;
  Patience patience_;
  std::exception_ptr failure_;
  shmemx_error_handler_t errors_;
  shmemx_interrupt_handler_t interrupts_;
};

inline void require_running() {
  TORCH_CHECK(nvshmemx_init_status() != NVSHMEM_STATUS_NOT_INITIALIZED, "kshmem has been finalized");
}

}  // namespace kshmem::pytorch
