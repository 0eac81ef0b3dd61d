// The serving side of remote calls: the functions that are registered, and the thread that runs them.
#pragma once

#include <mutex>
#include <thread>

#include "fair_queue.hpp"
#include "mailbox.hpp"
#include "src/api/host_agent.hpp"
#include "src/gpu/gpu.hpp"

namespace kshmem::rpc {

struct Function {
  std::string name;
  shmemx_call_function_t code;
  void* user;
  u64 input_bytes, output_bytes;
  bool launches;
};

class Server {
 public:
  Server() = default;
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { stop(); }

  // Throws if the name is taken, or if it launches and there is no GPU.
  void add(const Function& function);
  bool empty() const;
  bool launches() const;

  // It does nothing if it has started already.
  void start(RpcMailbox& mailbox);
  // Once no call is under way.
  void stop();
  bool is_own_thread() const { return std::this_thread::get_id() == thread_.get_id(); }

 private:
  struct Binding {
    const Function* function;
    int pe;
    BindRequest request;
  };

  void run(const std::stop_token& stop);
  bool answer_bells();
  void bind(u32 slot);
  int judge(const Binding& wanted) const;
  void vacate(u32 slot, const Binding& binding, int status);
  bool run_on_host();
  bool tend_stream();
  int call(const Binding& binding);
  int failure(const Binding& binding, const std::string& cause);
  void reply(const Binding& binding, int status, u64 bytes) const;

  const HostAgent agent_{"a remote call's server"};
  mutable std::mutex mutex_;
  std::map<std::string, Function> functions_;
  std::unique_ptr<WorkStream> stream_;  // made before the first function that launches is added

  // The thread's own.
  RpcMailbox* mailbox_ = nullptr;
  std::map<u32, Binding> bindings_;  // by slot
  FairQueue for_host_, for_gpu_;
  struct Launched {
    u32 slot;
    int status;
    Clock::time_point since;
  };
  std::optional<Launched> launched_;
  std::string last_complaint_;
  std::jthread thread_;
};

}  // namespace kshmem::rpc
