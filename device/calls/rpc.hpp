// Invoking a remote call and waiting for it, with the arguments of the public calls. The inputs travel as a put whose
// signal rings a doorbell at the server. The results come back the same way, and their signal is the reply.
#pragma once

#include "atomics.hpp"
#include "transfers.hpp"
#include "waits.hpp"

namespace kshmem {
namespace rpc {

constexpr int kPending = -1, kBusy = -2, kNotBound = -3;

// What a doorbell is set to.
enum RpcCommand : u8 { kNone, kInvoke, kBind, kUnbind };

// A reply word holds the latest status, below the binding's serial number, which tells a handle that has gone stale.
KSHMEM_SHARED uint64_t reply_of(u32 serial, int status) { return u64{serial} << 32 | static_cast<u32>(status); }

template <class Call>
KSHMEM_DEVICE int status_in(const Call& call, u64 reply) {
  return reply >> 32 == call.serial ? static_cast<int>(static_cast<u32>(reply)) : kNotBound;
}

template <class Call>
KSHMEM_DEVICE int refusal_of(const Call& call) {
  return call.refusal != 0 ? call.refusal : kNotBound;
}

template <class Agent, class Call>
KSHMEM_DEVICE Watch end_of(const Agent& agent, const Call& call) {
  return calls::watch(agent, call.reply, 1, nullptr, static_cast<int>(Comparison::not_equal),
                      reply_of(call.serial, kPending));
}

// Marks the binding as pending. Returns 0, or why it cannot be used now.
template <class Agent, class Call>
KSHMEM_DEVICE int claim(const Agent& agent, const Call& call) {
  const uint64_t seen = calls::look(agent, end_of(agent, call), 0);
  const int status = status_in(call, seen);
  if (status == kNotBound) return kNotBound;
  if (status == kPending) return kBusy;
  const uint64_t pending = reply_of(call.serial, kPending);
  return calls::compare_swap(agent, call.reply, seen, pending, agent.world().rank) == seen ? 0 : kBusy;
}

}  // namespace rpc

namespace calls {

template <class Agent, class Call>
KSHMEM_DEVICE int invoke_call(const Agent& agent, const Call& call) {
  using Group = typename Agent::Group;
  if (call.reply == nullptr) return rpc::refusal_of(call);
  const int obstacle = Group::rank() == 0 ? rpc::claim(agent.alone(), call) : 0;
  if (Group::any(obstacle != 0)) return Group::any(obstacle == rpc::kBusy) ? rpc::kBusy : rpc::kNotBound;
  put_signal<1, Completion::deferred>(agent, call.input, call.input, call.input_bytes, call.bell, rpc::kInvoke,
                                      kSignalSet, call.pe);
  return 0;
}

template <class Agent, class Call>
KSHMEM_DEVICE int test_call(const Agent& agent, const Call& call) {
  if (call.reply == nullptr) return rpc::refusal_of(call);
  const int status = rpc::status_in(call, look(agent, rpc::end_of(agent, call), 0));
  if (status == rpc::kPending) agent.idle();
  return status;
}

template <class Agent, class Call>
KSHMEM_DEVICE int wait_call(const Agent& agent, const Call& call) {
  using Group = typename Agent::Group;
  if (call.reply == nullptr) return rpc::refusal_of(call);
  const Watch end = rpc::end_of(agent, call);
  u64 reply = Group::rank() == 0 ? await_one(agent.alone(), end, 0) : 0;
  Group::sync();
  if (Group::rank() != 0) reply = look(agent.alone(), end, 0);
  Group::sync();  // before the first can invoke it again
  return rpc::status_in(call, reply);
}

}  // namespace calls
}  // namespace kshmem
