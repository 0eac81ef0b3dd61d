// Remote calls from their init to their finalize, and their exported symbols.
#include "bindings.hpp"
#include "server.hpp"
#include "src/api/exports.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::rpc {
namespace {

class RemoteCalls final : public RpcService {
 public:
  static RemoteCalls& of(const HostAgent& agent) {
    agent.runtime();
    Process& process = Process::get();
    const std::lock_guard lock(process.rpc_mutex);
    if (!process.rpc_service) process.rpc_service = std::make_unique<RemoteCalls>();
    return static_cast<RemoteCalls&>(*process.rpc_service);
  }

  void add(const Function& function) {
    const std::lock_guard lock(mutex_);
    server_.add(function);
    if (mailbox_ != nullptr) server_.start(*mailbox_);
  }

  void open(const HostAgent& agent) {
    const std::lock_guard lock(mutex_);
    if (mailbox_ != nullptr) throw Error("it has been called already");
    Runtime& runtime = agent.runtime();
    mailbox_ = static_cast<RpcMailbox*>(take(agent, kHostHeap, sizeof(RpcMailbox)));
    const bool uses_gpu = !Process::get().modules.platform().empty() || server_.launches();
    if (runtime.node.bootstrap().any(uses_gpu))
      gpu_replies_ = static_cast<uint64_t*>(take(agent, kGpuHeap, sizeof(RpcMailbox::replies)));
    bindings_.emplace(*mailbox_, gpu_replies_);
    if (!server_.empty()) server_.start(*mailbox_);
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::open_calls));
  }

  // A PE serves until every PE has come here.
  void close(const char* call) override {
    if (server_.is_own_thread()) throw Error("a function that is being served must not finalize or exit");
    if (!bindings_) return;
    const HostAgent agent{call};
    bindings_->drain(agent);
    HostAgent{call, !server_.empty()}.sync_team(kWorldSlot, signature_of(InternalCollective::close_calls));
    server_.stop();
    calls::free(agent, gpu_replies_);
    calls::free(agent, mailbox_);
  }

  Bindings& bindings() {
    if (!bindings_) throw Error("called before shmemx_call_init");
    return *bindings_;
  }

 private:
  static void* take(const HostAgent& agent, u32 space, u64 bytes) {
    void* memory = calls::allocate(agent, space, bytes, 1, true);
    if (memory == nullptr) throw Error("there is no room for its ", size_text(bytes), " of symmetric memory");
    return memory;
  }

  std::mutex mutex_;
  RpcMailbox* mailbox_ = nullptr;
  uint64_t* gpu_replies_ = nullptr;
  std::optional<Bindings> bindings_;
  Server server_;
};

}  // namespace
}  // namespace kshmem::rpc

namespace kshmem::calls {
namespace {

using rpc::RemoteCalls;

void open_remote_calls(const HostAgent& agent) noexcept {
  guarded(agent.call, [&] { RemoteCalls::of(agent).open(agent); });
}

void close_remote_calls(const HostAgent& agent) noexcept {
  guarded(agent.call, [&] {
    RemoteCalls::of(agent).bindings();
    Process::get().close_rpc(agent.call);
  });
}

void register_function(const HostAgent& agent, const char* name, shmemx_call_function_t function, void* user,
                       size_t input_bytes, size_t output_bytes, bool launches) noexcept {
  guarded(agent.call, [&] {
    if (name == nullptr || function == nullptr) throw Error("the ", name == nullptr ? "name" : "function", " is NULL");
    if (*name == '\0' || std::strlen(name) > SHMEMX_CALL_MAX_NAME)
      throw Error("a name must have from 1 to ", SHMEMX_CALL_MAX_NAME, " characters, and \"", name, "\" has not");
    RemoteCalls::of(agent).add({name, function, user, input_bytes, output_bytes, launches});
  });
}

int bind_call(const HostAgent& agent, shmemx_call_t* call, const char* name, void* input, size_t input_bytes,
              void* output, size_t output_bytes, long options, int pe) noexcept {
  return guarded(agent.call, [&] {
    if (call == nullptr || name == nullptr)
      throw Error("the ", call == nullptr ? "place for the binding" : "name", " is NULL");
    if ((options & ~SHMEMX_CALL_FROM_KERNELS) != 0)
      throw Error(options, " is no option; use 0 or SHMEMX_CALL_FROM_KERNELS");
    *call = RemoteCalls::of(agent).bindings().bind(agent,
                                                   {name, input, output, input_bytes, output_bytes, options != 0, pe});
    return call->refusal;
  });
}

void unbind_call(const HostAgent& agent, const shmemx_call_t& call) noexcept {
  guarded(agent.call, [&] { RemoteCalls::of(agent).bindings().unbind(agent, call); });
}

const char* status_text(const HostAgent& /*agent*/, int status) {
  switch (status) {
    case SHMEMX_CALL_OK: return "it has succeeded";
    case SHMEMX_CALL_PENDING: return "it is under way";
    case SHMEMX_CALL_BUSY: return "the binding's last call is still under way";
    case SHMEMX_CALL_NOT_BOUND: return "the binding was never made, or has been unbound";
    case SHMEMX_CALL_UNKNOWN_NAME: return "that PE has registered no function of that name";
    case SHMEMX_CALL_WRONG_SIZE: return "a region has not the size that the function takes, or is not all allocated";
    case SHMEMX_CALL_WRONG_MEMORY:
      return "a region is not symmetric, or not where the function needs it: a launch's in the GPU heap, and a host "
             "function's in host memory";
    case SHMEMX_CALL_REGION_IN_USE: return "another PE has bound part of a region at that server";
    case SHMEMX_CALL_NO_ROOM: return "the caller or the server has no room for another binding";
    case SHMEMX_CALL_FAILED: return "the function or its kernel has failed; the serving PE prints the cause";
    default: return status > 0 ? "the function has returned an error of its own" : "that is no status";
  }
}

}  // namespace
}  // namespace kshmem::calls

KSHMEM_REMOTE_CALLS
