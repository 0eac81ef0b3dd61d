// The calling side of remote calls: this PE's bindings, each with a reply word here and a slot at its server.
#pragma once

#include <array>
#include <mutex>

#include "desk.hpp"
#include "src/api/host_agent.hpp"

namespace kshmem::remote {

class Bindings {
 public:
  // `gpu_replies` is null in a job with no kernels.
  Bindings(Desk& desk, uint64_t* gpu_replies) : desk_(desk), gpu_replies_(gpu_replies) {}

  struct Wish {
    std::string_view name;
    void *input, *output;
    u64 input_bytes, output_bytes;
    bool from_kernels;
    int pe;
  };
  // One that is refused has no reply word, and says why.
  shmemx_call_t bind(const HostAgent& agent, const Wish& wish);
  void unbind(const HostAgent& agent, const shmemx_call_t& call);
  // Waits for every call that is under way.
  void drain(const HostAgent& agent);

 private:
  int enrol(const HostAgent& agent, shmemx_call_t& call, const Order& order);
  void release(const HostAgent& agent, const shmemx_call_t& call);

  Desk& desk_;
  uint64_t* gpu_replies_;
  std::mutex mutex_;
  std::array<shmemx_call_t, kBindings> calls_{};
  u32 serial_ = 0;
};

}  // namespace kshmem::remote
