// The rows of the group traffic that NCCL can do, with the same checks. It is loaded when it is asked for,
// so building needs none of it.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <memory>

#include "traffic.hpp"

namespace bench {
namespace nccl {

class Communicator {
 public:
  // Collective. Ends the job if NCCL is missing or fails.
  explicit Communicator(const Stage& s) : library_(dlopen("libnccl.so.2", RTLD_NOW)) {
    if (library_ == nullptr) fail("--nccl needs NCCL on the library path", dlerror());
    if (library::kEmulated) fail("--nccl needs a GPU", "this platform is emulated");
    UniqueId id{};
    if (s.me == 0) call("ncclGetUniqueId", &id);
    library::copy(s.b.source, &id, sizeof(id), s.stream);
    traffic::own_collectives(s).broadcast(sizeof(id) / sizeof(uint32_t));
    library::copy(&id, s.b.dest, sizeof(id), s.stream);
    call("ncclCommInitRank", &handle_, s.pes, id, s.me);
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { call("ncclCommDestroy", handle_); }

  void* handle() const { return handle_; }

  // Collective. NCCL's quickest kernels need a symmetric window. It lasts as long as the process.
  uint32_t* make_window(size_t count) const {
    constexpr int kSymmetric = 1;  // NCCL_WIN_COLL_SYMMETRIC
    void *memory = nullptr, *window = nullptr;
    call("ncclMemAlloc", &memory, count * sizeof(uint32_t));
    call("ncclCommWindowRegister", handle_, memory, count * sizeof(uint32_t), &window, kSymmetric);
    return static_cast<uint32_t*>(memory);
  }

  // The arguments must have the types of the function's parameters.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int status = reinterpret_cast<int (*)(Arguments...)>(find(name))(arguments...);
    if (status != 0) fail(name, reinterpret_cast<const char* (*)(int)>(find("ncclGetErrorString"))(status));
  }

 private:
  struct UniqueId {
    char bytes[128];
  };

  static void fail(const char* what, const char* cause) {
    std::fprintf(stderr, "kshmem-bench: %s: %s\n", what, cause);
    nvshmem_global_exit(2);
  }
  void* find(const char* name) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) fail(name, "this NCCL lacks it");
    return function;
  }

  void* library_;
  void* handle_ = nullptr;
};

constexpr int kUint32 = 3, kSum = 0;  // ncclUint32 and ncclSum

// It gives the stage buffers of NCCL's own.
inline Group group(Stage& s) {
  const auto nccl = std::make_shared<Communicator>(s);
  s.b.source = nccl->make_window(kLarge);
  s.b.dest = nccl->make_window(kLarge);
  const Buffers b = s.b;
  const auto collective = [=](const char* name, auto... more) {
    return [=](size_t count) { nccl->call(name, b.source, b.dest, count, kUint32, more..., nccl->handle(), s.stream); };
  };
  const auto send_and_receive = [=](size_t at, size_t count, int to, int from) {
    nccl->call("ncclSend", b.source + at, count, kUint32, to, nccl->handle(), s.stream);
    nccl->call("ncclRecv", b.dest + at, count, kUint32, from, nccl->handle(), s.stream);
  };
  const auto alltoall = [=](size_t count) {
    nccl->call("ncclGroupStart");
    for (int pe = 0; pe < s.pes; ++pe) send_and_receive(count * static_cast<size_t>(pe), count, pe, pe);
    nccl->call("ncclGroupEnd");
  };

  // The tokens travel as one message.
  constexpr size_t kCount = traffic::kTokens * traffic::kToken;
  const int previous = (s.me + s.pes - 1) % s.pes;
  const Run tokens = repeated([=](uint64_t) {
    nccl->call("ncclGroupStart");
    send_and_receive(0, kCount, (s.me + 1) % s.pes, previous);
    nccl->call("ncclGroupEnd");
  });
  Group result{"traffic", {}};
  for (const char* name : {"tokens by block", "tokens by warp"})
    result.rows.push_back({name, 0, "us", 0, kCount, tokens, s.holds(-1, kCount, previous)});
  traffic::add_collectives(s,
                           {collective("ncclAllReduce", kSum), collective("ncclReduceScatter", kSum),
                            collective("ncclAllGather"), alltoall, collective("ncclBroadcast", 0)},
                           result.rows);
  return result;
}

}  // namespace nccl
}  // namespace bench
