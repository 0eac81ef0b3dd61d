#include "bindings.hpp"

#include "src/runtime/process.hpp"

namespace kshmem::rpc {
namespace {

shmemx_call_t refused(int status) { return {nullptr, 0, nullptr, nullptr, 0, 0, status}; }

// Returns a status.
int locate(const HostAgent& agent, const void* pointer, u64 bytes, int pe, Region& region) {
  if (bytes == 0) return SHMEMX_CALL_OK;
  Runtime& runtime = agent.runtime();
  const auto address = runtime.spaces.find(pointer);
  if (!address || !runtime.spaces.shared_with(*address, pe)) return SHMEMX_CALL_WRONG_MEMORY;
  region = {*address, bytes};
  const bool exists =
      runtime.spaces.holds(*address, bytes) &&
      (space_of(*address) == kGlobals || runtime.heap(space_of(*address)).in_use(offset_of(*address), bytes));
  return exists ? SHMEMX_CALL_OK : SHMEMX_CALL_WRONG_SIZE;
}

// It is done when it returns.
void set_reply(const HostAgent& agent, const shmemx_call_t& call, uint64_t value) {
  calls::fetch_update<Atomic::swap>(agent, call.reply, value, agent.world().rank);
}

}  // namespace

shmemx_call_t Bindings::bind(const HostAgent& agent, const Arguments& wanted) {
  if (wanted.from_kernels && (gpu_replies_ == nullptr || !agent.runtime().spaces[kGpuHeap].on_gpu))
    throw Error("SHMEMX_CALL_FROM_KERNELS needs a PE with a GPU, and kernels that were loaded before shmemx_call_init");
  if (calls::fetch_update<Atomic::load>(agent, &mailbox_.serving, uint64_t{0}, wanted.pe) == 0 ||
      wanted.name.size() > SHMEMX_CALL_MAX_NAME)
    return refused(SHMEMX_CALL_UNKNOWN_NAME);
  BindRequest request{};
  wanted.name.copy(request.name, SHMEMX_CALL_MAX_NAME);
  int status = locate(agent, wanted.input, wanted.input_bytes, wanted.pe, request.input);
  if (status == SHMEMX_CALL_OK) status = locate(agent, wanted.output, wanted.output_bytes, wanted.pe, request.output);
  if (status != SHMEMX_CALL_OK) return refused(status);

  std::unique_lock lock(mutex_);
  auto* const place = std::ranges::find(calls_, nullptr, &shmemx_call_t::reply);
  if (place == calls_.end()) return refused(SHMEMX_CALL_NO_ROOM);
  uint64_t* reply = (wanted.from_kernels ? gpu_replies_ : mailbox_.replies) + (place - calls_.begin());
  // A PE that calls itself has its inputs in place.
  const u64 travels = wanted.pe != agent.world().rank ? wanted.input_bytes : 0;
  if (++serial_ == 0) ++serial_;
  shmemx_call_t call = *place = {wanted.input, travels, nullptr, reply, serial_, wanted.pe, 0};
  lock.unlock();

  request.reply = agent.check(reply, sizeof(u64));
  request.serial = call.serial;
  status = bind_at_server(agent, call, request);
  if (status == SHMEMX_CALL_OK) return call;
  release(agent, call);
  return refused(status);
}

// Claims a slot at the server, and has the order judged there.
int Bindings::bind_at_server(const HostAgent& agent, shmemx_call_t& call, const BindRequest& request) {
  const auto me = static_cast<uint64_t>(agent.world().rank);
  const auto first = static_cast<u32>(stir(me << 32 | call.serial));
  for (u32 tries = 0; tries < kSlots; ++tries) {
    const u32 slot = (first + tries) % kSlots;
    if (calls::compare_swap(agent, &mailbox_.owners[slot], uint64_t{0}, me + 1, call.pe) != 0) continue;
    call.bell = &mailbox_.doorbells[slot];
    set_reply(agent, call, reply_of(call.serial, kPending));
    calls::put_signal<1, Completion::blocking>(agent, &mailbox_.requests[slot], &request, sizeof(request), call.bell,
                                               kBind, kSignalSet, call.pe);
    return calls::wait_call(agent, call);
  }
  return SHMEMX_CALL_NO_ROOM;
}

void Bindings::release(const HostAgent& agent, const shmemx_call_t& call) {
  set_reply(agent, call, 0);
  const std::lock_guard lock(mutex_);
  std::ranges::replace_if(calls_, [&](const shmemx_call_t& one) { return one.serial == call.serial; }, shmemx_call_t{});
}

void Bindings::unbind(const HostAgent& agent, const shmemx_call_t& call) {
  if (call.reply == nullptr) return;
  calls::wait_call(agent, call);
  if (claim(agent, call) != 0) throw Error("it is not bound any more, or is invoked again meanwhile");
  calls::signal_op(agent, call.bell, kUnbind, kSignalSet, call.pe);
  calls::wait_call(agent, call);
  release(agent, call);
}

void Bindings::drain(const HostAgent& agent) {
  const std::lock_guard lock(mutex_);
  const auto for_kernels = [&](const shmemx_call_t& call) {
    return call.reply != nullptr && !agent.addressable(call.reply);
  };
  if (std::ranges::any_of(calls_, for_kernels)) {
    const WaitScope scope(Stall::kernels);
    agent.runtime().gpu()->gpu().synchronize();
  }
  for (const shmemx_call_t& call : calls_) calls::wait_call(agent, call);
}

}  // namespace kshmem::rpc
