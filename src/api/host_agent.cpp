// A host call's way: a load or store where the CPU can reach the target, and else the channel.
#include "host_agent.hpp"

#include "device/word.hpp"
#include "host_calls.hpp"
#include "refusable.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// Below this, staging is no slower, and unlike a copy within a GPU it needs no multiprocessor to be free.
constexpr u64 kLeastCopyOnGpu = 256 << 10;

// Null if the operation must go through the channel. Either way, it is counted.
char* mapped_address(const Runtime& runtime, Address address, u64 bytes, int pe, Local local = {}) {
  const bool by_cpu = !runtime.spaces.on_gpu(address) && !local.on_gpu && !runtime.settings.shuffle;
  char* base = by_cpu ? runtime.spaces[space_of(address)].of(pe) : nullptr;
  Process::get().observers.count(base != nullptr ? kDirect : kProxy, bytes);
  return base != nullptr ? base + offset_of(address) : nullptr;
}

// The same for an atomic or a signal.
char* mapped_word(const Runtime& runtime, Address address, u64 bytes, int pe, Local local = {}) {
  if (!runtime.channels.hinted().contains(address)) return mapped_address(runtime, address, bytes, pe, local);
  Process::get().observers.count(kProxy, bytes);
  return nullptr;
}

Local classify(const HostAgent& agent, Runtime& runtime, const void* buffer, u64 bytes) {
  if (buffer == nullptr) agent.fail(Fault::null_buffer, bytes, 0);
  Local local{const_cast<char*>(static_cast<const char*>(buffer)), false};
  const GpuSession* session = runtime.gpu();
  if (const auto address = runtime.spaces.find(buffer)) {
    if (session != nullptr && !runtime.spaces.holds(*address, bytes))
      agent.fail(Fault::past_end, address_bits(buffer), bytes);
    local.on_gpu = runtime.spaces.on_gpu(*address);
  } else if (session == nullptr) {
    local.on_gpu = runtime.drivers.is_device_memory(buffer);
  } else {
    local.on_gpu = guarded_unseen(agent.call, [&] { return session->gpu().classify(buffer); }) == Gpu::Memory::device;
  }
  return local;
}

// Until the GPU is connected, which takes all PEs, the channels cannot reach its memory.
void transfer_through_host(const HostAgent& agent, bool put, char* remote, char* on_gpu, u64 bytes, int pe) {
  Gpu& gpu = agent.runtime().bind_gpu().gpu();
  std::vector<char> buffer(std::min<u64>(bytes, 4 << 20));
  for (u64 at = 0; at < bytes; at += buffer.size()) {
    const u64 piece = std::min<u64>(buffer.size(), bytes - at);
    if (put) {
      gpu.copy(buffer.data(), on_gpu + at, piece);
      agent.transfer(Direction::put, remote + at, buffer.data(), piece, pe, Completion::blocking);
    } else {
      agent.transfer(Direction::get, buffer.data(), remote + at, piece, pe, Completion::blocking);
      gpu.copy(on_gpu + at, buffer.data(), piece);
    }
  }
}

// Where the GPU is reached by the calling thread's own copies, a little data needs no batch and no helper kernel.
// Returns null elsewhere, and for a word of 2 bytes, which such a copy would split.
char* place_to_bounce_to(const Runtime& runtime, Address address, u64 bytes, int pe) {
  const GpuSession* session = runtime.gpu();
  const bool suits = session != nullptr && !session->isolated() && !runtime.settings.shuffle &&
                     runtime.spaces.on_gpu(address) && bytes != 2 && bytes <= Channel::kMostBounced;
  return suits ? runtime.spaces[kGpuHeap].of(pe) + offset_of(address) : nullptr;
}

void amo_by_channel(const HostAgent& agent, int pe, Command command, Address address, u64 operand, u64 expected,
                    Local result, Completion completion) {
  Channel& channel = agent.runtime().channels[agent.channel];
  const bool stores = command.op() == Atomic::store && command.size() >= sizeof(u32);
  if (char* word = stores ? place_to_bounce_to(agent.runtime(), address, command.size(), pe) : nullptr)
    return channel.bounce_to_gpu(word, {reinterpret_cast<char*>(&operand), false}, command.size());
  channel.amo(pe, command, address, operand, expected, result, completion);
}

void transfer_by_channel(const HostAgent& agent, bool put, Address remote, Local local, u64 bytes, int pe,
                         Completion completion) {
  const Runtime& runtime = agent.runtime();
  Channel& channel = runtime.channels[agent.channel];
  const Segment& segment = runtime.spaces[space_of(remote)];
  if (local.on_gpu && runtime.gpu() == nullptr) {
    transfer_through_host(agent, put, segment.base + offset_of(remote), local.data, bytes, pe);
  } else if (segment.on_gpu && local.on_gpu && bytes >= kLeastCopyOnGpu && segment.mapped(pe) &&
             runtime.spaces[kHostHeap].mapped(pe) &&
             !runtime.settings.shuffle) {  // a fence holds it back only within a node
    char* mapped = segment.of(pe) + offset_of(remote);
    channel.copy_on_gpu(put ? mapped : local.data, put ? local.data : mapped, bytes);
  } else if (char* mapped = place_to_bounce_to(runtime, remote, bytes, pe);
             mapped != nullptr && (put || local.on_gpu)) {
    channel.bounce_to_gpu(put ? mapped : local.data, put ? local : Local{mapped, true}, bytes);
  } else if (put) {
    channel.put(pe, remote, local, bytes, completion);
  } else {
    channel.get(pe, remote, local, bytes, completion);
  }
}

u64 apply_here(Command command, char* word, u64 operand, u64 expected) {
  return command.fetches() ? apply<true>(command.op(), command.size(), word, operand, expected)
                           : apply<false>(command.op(), command.size(), word, operand, expected);
}

// The few instructions that most calls within a node need. Null leaves the call, and any mistake in it, to the long
// way.
[[gnu::always_inline]] inline char* shortcut(const Runtime& runtime, const void* object, u64 bytes, int pe) {
  if (static_cast<unsigned>(pe) >= static_cast<unsigned>(runtime.shortcut_pes)) return nullptr;
  for (const u32 space : {kHostHeap, kGlobals}) {
    const Segment& segment = runtime.spaces[space];
    const u64 size = segment.size.load(std::memory_order_acquire);
    const u64 offset = address_bits(object) - address_bits(segment.base);
    if (offset >= size) continue;
    char* base =
        bytes <= size - offset && (space != kGlobals || segment.writable(offset, bytes)) ? segment.of(pe) : nullptr;
    return base != nullptr ? base + offset : nullptr;
  }
  return nullptr;
}

[[gnu::always_inline]] inline bool is_hinted(const Runtime& runtime, const void* word) {
  const rma::HintedBlocks& hinted = runtime.channels.hinted();
  return !hinted.empty() && hinted.contains(runtime.spaces.find(word).value_or(0));
}

// These are out of line, so that the shortcuts need no stack frame.
[[gnu::noinline, noreturn]] void fail_outside_job(const char* call) {
  const Process& process = Process::get();
  const char* prefix = std::string_view(call).starts_with("nv") ? "nvshmem" : "shmem";
  refuse_call(call, Refusal::state,
              process.has_run ? text("called after ", prefix, "_finalize") : text("called before ", prefix, "_init"));
}

[[gnu::noinline]] bool transfer_the_long_way(const HostAgent& agent, bool put, void* to, const void* from, u64 bytes,
                                             int pe, Completion completion) {
  if (bytes == 0) return true;
  const Span span = agent.span(pe, bytes);
  Runtime& job = agent.runtime();
  const Address remote = agent.check(put ? to : from, bytes, pe);
  agent.check_writable(to, bytes);
  const Local local = classify(agent, job, put ? from : to, bytes);
  if (char* mapped = mapped_address(job, remote, bytes, pe, local)) {
    std::memmove(put ? mapped : local.data, put ? local.data : mapped, bytes);
    return true;
  }
  guarded(agent.call, [&] { transfer_by_channel(agent, put, remote, local, bytes, pe, completion); });
  return false;
}

[[gnu::noinline]] u64 amo_the_long_way(const HostAgent& agent, Command command, const void* word, u64 operand,
                                       u64 expected, int pe) {
  const Span span = agent.span(pe, command.size());
  Channel& channel = agent.runtime().channels[agent.channel];
  const Address address = agent.check_word(word, command.size(), pe);
  if (command.op() != Atomic::load) agent.check_writable(word, command.size());
  if (char* mapped = mapped_word(agent.runtime(), address, command.size(), pe))
    return apply_here(command, mapped, operand, expected);
  u64 old = 0;
  const Local result{reinterpret_cast<char*>(&old), false};
  guarded(agent.call, [&] {
    // A copy engine reads an aligned word whole, and sooner than a kernel would start.
    if (command.op() == Atomic::load && space_of(address) == kGpuHeap && !is_hinted(agent.runtime(), word)) {
      channel.get(pe, address, result, command.size(), Completion::blocking);
    } else {
      amo_by_channel(agent, pe, command, address, operand, expected, result, Completion::blocking);
    }
  });
  return old;
}

template <class Step>
[[gnu::noinline]] void settle_the_long_way(const HostAgent& agent, Step step) {
  guarded(agent.call, [&] { step(agent.runtime().channels); });
}

template <class Step>
void settle(const HostAgent& agent, Step step) {
  if (!agent.runtime().channels.settled() || Process::get().observers.want_spans()) settle_the_long_way(agent, step);
}

// What kernels have left in the NIC's queues.
template <class... Pe>
void complete_gda(const HostAgent& agent, Pe... pe) {
  if (Gda* gda = agent.runtime().gda())
    settle_the_long_way(agent, [=, &agent](Channels& /*channels*/) { gda->completions().quiet(agent.channel, pe...); });
}

}  // namespace

Runtime& HostAgent::runtime() const {
  Runtime* runtime = Process::get().runtime.get();
  if (runtime == nullptr) fail_outside_job(call);
  return *runtime;
}

void HostAgent::fail(Fault fault, u64 first, u64 second) const {
  if (fault != Fault::global_exit)
    refuse_call(call, fault == Fault::no_gpu_heap ? Refusal::state : Refusal::argument, describe(fault, first, second));
  // The program's exit handlers run first, and ours then ends the other PEs.
  runtime();
  while (!Process::get().departure.begin_global(static_cast<int>(first))) {
    if (Process::get().departure.global_on_this_thread()) Process::get().end_job_at_exit();
    ::pause();
  }
  std::exit(static_cast<int>(first));
}

Span HostAgent::span(int pe, u64 bytes) const { return {Process::get().observers, call, pe, bytes}; }

Team HostAgent::team(u64 slot) const {
  const TeamTable& teams = runtime().teams;
  return slot < teams.slots() ? teams[slot] : Team{};
}

Address HostAgent::check(const void* pointer, u64 bytes) const {
  const Spaces& spaces = runtime().spaces;
  const auto address = spaces.find(pointer);
  if (!address) fail(Fault::not_symmetric, address_bits(pointer), 0);
  if (!spaces.holds(*address, bytes)) fail(Fault::past_end, address_bits(pointer), bytes);
  return *address;
}

Address HostAgent::check(const void* pointer, u64 bytes, int pe) const {
  const int n_pes = runtime().teams[kWorldSlot].size;
  if (pe < 0 || pe >= n_pes) fail(Fault::bad_pe, static_cast<u64>(pe), static_cast<u64>(n_pes));
  const Address address = check(pointer, bytes);
  if (!runtime().spaces.shared_with(address, pe))
    fail(Fault::other_program, address_bits(pointer), static_cast<u64>(pe));
  return address;
}

Address HostAgent::check_word(const void* word, u32 size, int pe) const {
  const Address address = check(word, size, pe);
  if ((address & (size - 1)) != 0) fail(Fault::misaligned, address_bits(word), size);
  return address;
}

void HostAgent::check_writable(const void* pointer, u64 bytes) const {
  const Spaces& spaces = runtime().spaces;
  if (const auto address = spaces.find(pointer); address && !spaces.writable(*address, bytes))
    refuse_call(call, Refusal::argument, describe_constant(text("the destination at ", pointer)));
}

bool HostAgent::transfer(Direction direction, void* to, const void* from, u64 bytes, int pe,
                         Completion completion) const {
  const Runtime& job = runtime();
  const bool put = direction == Direction::put;
  void* local = put ? const_cast<void*>(from) : to;
  const bool on_host = job.drivers.none() ? local != nullptr : shortcut(job, local, bytes, pe) != nullptr;
  char* mapped = on_host ? shortcut(job, put ? to : from, bytes, pe) : nullptr;
  if (mapped == nullptr) return transfer_the_long_way(*this, put, to, from, bytes, pe, completion);
  if (bytes == sizeof(u64)) {
    std::memmove(put ? mapped : local, put ? local : mapped, sizeof(u64));
  } else {
    std::memmove(put ? mapped : local, put ? local : mapped, bytes);
  }
  return true;
}

void HostAgent::put_signal(void* to, const void* from, u64 bytes, Signal signal, int pe, Completion completion) const {
  const Span shown = span(pe, bytes);
  Runtime& job = runtime();
  const Address address = check_word(signal.word, sizeof(u64), pe);
  check_writable(signal.word, sizeof(u64));
  const bool copied = transfer(Direction::put, to, from, bytes, pe, completion);
  const Command command = Command::signal(signal.op, bytes);
  if (char* mapped = mapped_word(job, address, sizeof(u64), pe)) {
    if (!copied) guarded(call, [&] { job.channels[channel].quiet(pe); });
    release();  // pairs with the waiter's acquire
    apply_here(command, mapped, signal.value, 0);
  } else {
    guarded(call, [&] { amo_by_channel(*this, pe, command, address, signal.value, 0, {}, Completion::deferred); });
  }
}

void HostAgent::strided(Direction direction, void* to, const void* from, Strides strides, int pe) const {
  Runtime& job = runtime();
  const bool put = direction == Direction::put;
  const u64 remote_stride = put ? strides.dest : strides.source, local_stride = put ? strides.source : strides.dest;
  if (strides.extent(remote_stride) == 0) return;
  const Span shown = span(pe, strides.bytes * strides.blocks);
  const Address remote = check(put ? to : from, strides.extent(remote_stride), pe);
  check_writable(to, strides.extent(strides.dest));
  const Local local = classify(*this, job, put ? from : to, strides.extent(local_stride));
  if (char* mapped = mapped_address(job, remote, strides.bytes * strides.blocks, pe, local)) {
    for (u64 i = 0; i < strides.blocks; ++i) {
      char *there = mapped + i * remote_stride, *here = local.data + i * local_stride;
      std::memmove(put ? there : here, put ? here : there, strides.bytes);
    }
    return;
  }
  guarded(call, [&] {
    for (u64 i = 0; i < strides.blocks; ++i) {
      transfer_by_channel(*this, put, remote + i * remote_stride, local + i * local_stride, strides.bytes, pe,
                          put && !local.on_gpu ? Completion::blocking : Completion::deferred);
    }
  });
  if (!put || local.on_gpu) guarded(call, [&] { job.channels[channel].quiet(pe); });
}

u64 HostAgent::amo(Command command, const void* word, u64 operand, u64 expected, int pe) const {
  char* mapped = shortcut(runtime(), word, command.size(), pe);
  if (mapped == nullptr || (address_bits(word) & (command.size() - 1)) != 0 || is_hinted(runtime(), word))
    return amo_the_long_way(*this, command, word, operand, expected, pe);
  return apply_here(command, mapped, operand, expected);
}

void HostAgent::amo_into(void* result, Command command, const void* word, u64 operand, u64 expected, int pe) const {
  const Span shown = span(pe, command.size());
  Runtime& job = runtime();
  const Address address = check_word(word, command.size(), pe);
  if (command.op() != Atomic::load) check_writable(word, command.size());
  const Local local = classify(*this, job, result, command.size());
  if (char* mapped = mapped_word(job, address, command.size(), pe, local)) {
    const u64 old = apply_here(command, mapped, operand, expected);
    std::memcpy(result, &old, command.size());
  } else if (local.on_gpu && job.gpu() == nullptr) {
    const u64 old = amo(command, word, operand, expected, pe);
    guarded(call, [&] { job.bind_gpu().gpu().copy(result, &old, command.size()); });
  } else {
    guarded(call,
            [&] { job.channels[channel].amo(pe, command, address, operand, expected, local, Completion::deferred); });
  }
}

void HostAgent::fence() const {
  complete_gda(*this);
  settle(*this, [this](Channels& channels) { channels.fence(channel); });
  release();  // pairs with a waiter's acquire
}

void HostAgent::quiet() const {
  complete_gda(*this);
  settle(*this, [this](Channels& channels) { channels.quiet(channel); });
  std::atomic_thread_fence(std::memory_order_seq_cst);  // stores have arrived before anything is read again
}

void HostAgent::quiet(int pe) const {
  complete_gda(*this, pe);
  settle(*this, [=, this](Channels& channels) { channels.quiet(channel, pe); });
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

HostAgent::Waiting HostAgent::waiting() const {
  Channels& channels = runtime().channels;
  if (drowsy || !channels.has_transport()) return nullptr;
  channels.waiters().fetch_add(1, std::memory_order_relaxed);
  return Waiting(&channels.waiters());
}

Backoff HostAgent::patience() const { return Backoff(runtime().channels.waiter_has_core()); }

void HostAgent::pause(Backoff& backoff) const {
  if (drowsy) return std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (guarded_unseen(call, [&] { return runtime().channels.progress(); })) return backoff.reset();
  backoff.pause();
}

void HostAgent::note(WaitScope& scope, const Stall& stall) const {
  guarded_unseen(call, [&] { scope.note(stall); });
  allow_interrupt(call, stall.kind(), scope.age());
}

// The PE that the caller is polling for may need this core.
void HostAgent::idle() const {
  if (!guarded_unseen(call, [&] { return runtime().channels.progress(); }) && platform::arbitrary() % 64 == 0)
    sched_yield();
}

bool HostAgent::symmetric(const void* pointer) const { return runtime().spaces.find(pointer).has_value(); }

bool HostAgent::addressable(const void* pointer) const {
  const auto address = runtime().spaces.find(pointer);
  return !address || !runtime().spaces.on_gpu(*address);
}

// For the GPU heap it is a pointer for kernels.
void* HostAgent::pointer(const void* object, int pe) const {
  Runtime& job = runtime();
  const auto address = job.spaces.find(object);
  if (!address) return nullptr;
  if (pe == job.node.my_pe()) return const_cast<void*>(object);
  job.channels.expect_stores();
  char* base = job.spaces[space_of(*address)].of(pe);
  return base != nullptr ? base + offset_of(*address) : nullptr;
}

PeerArray HostAgent::peer_array(const Team& team, const void* object) const {
  const Address address = check(object, 1);
  const Segment& segment = runtime().spaces[space_of(address)];
  return segment.on_gpu ? PeerArray{} : segment.peer_array(team, offset_of(address));
}

int calls::pe_accessible(const HostAgent& agent, int pe) {
  return pe >= 0 && pe < agent.world().size && agent.runtime().spaces[kGlobals].shared_with(pe) ? 1 : 0;
}

int calls::addr_accessible(const HostAgent& agent, const void* addr, int pe) {
  const Spaces& spaces = agent.runtime().spaces;
  const auto address = spaces.find(addr);
  return address && pe >= 0 && pe < agent.world().size && spaces.shared_with(*address, pe) ? 1 : 0;
}

}  // namespace kshmem
