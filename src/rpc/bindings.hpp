// The calling side of remote calls: this PE's bindings, each with a reply word here and a slot at its server.
#pragma once

#include <array>
#include <mutex>

#include "mailbox.hpp"
#include "src/api/host_agent.hpp"

namespace kshmem::rpc {

class Bindings {
 public:
  // `gpu_replies` is null in a job with no kernels.
  Bindings(RpcMailbox& mailbox, uint64_t* gpu_replies) : mailbox_(mailbox), gpu_replies_(gpu_replies) {}

  struct Arguments {
    std::string_view name;
    void *input, *output;
    u64 input_bytes, output_bytes;
    bool from_kernels;
    int pe;
  };
  // One that is refused has no reply word, and says why.
  shmemx_call_t bind(const HostAgent& agent, const Arguments& wanted);
  void unbind(const HostAgent& agent, const shmemx_call_t& call);
  // Waits for every call that is under way.
  void drain(const HostAgent& agent);

 private:
  int bind_at_server(const HostAgent& agent, shmemx_call_t& call, const BindRequest& request);
  void release(const HostAgent& agent, const shmemx_call_t& call);

  RpcMailbox& mailbox_;
  uint64_t* gpu_replies_;
  std::mutex mutex_;
  std::array<shmemx_call_t, kBindings> calls_{};
  u32 serial_ = 0;
};

}  // namespace kshmem::rpc
