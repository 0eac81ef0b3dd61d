// Symmetric allocation, in either heap.
#include "host_calls.hpp"
#include "refusable.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem::calls {
namespace {

// Null on every PE if it cannot be met.
char* take(const HostAgent& agent, u32 space, u64 bytes, u64 alignment) {
  Runtime& runtime = agent.runtime();
  Heap& heap = runtime.heap(space);
  char* block = nullptr;
  const std::string problem = attempt([&] { block = heap.allocate(bytes, alignment); });
  if (!problem.empty() && !tell_handler(agent.call, Refusal::resource, problem.c_str()) && runtime.node.my_pe() == 0)
    say("warning", -1, text(agent.call, " returns NULL: ", problem));
  runtime.heap_may_have_grown();
  return block;
}

Address address_of_block(const HostAgent& agent, const void* block) {
  const auto address = agent.runtime().spaces.find(block);
  if (!address || space_of(*address) == kGlobals)
    throw Refusal(Refusal::argument, block, " is not in a symmetric heap");
  return *address;
}

// The NIC then carries out the block's atomics, where it can.
void add_hint(const HostAgent& agent, const void* block, u64 bytes) {
  Runtime& runtime = agent.runtime();
  runtime.channels.hint_atomics(address_of_block(agent, block), bytes);
  runtime.hints_have_changed();
}

// Returns whether it had one. The block's atomics must be complete.
bool remove_hint(const HostAgent& agent, Address block) {
  Runtime& runtime = agent.runtime();
  if (!runtime.channels.hinted().remove(block)) return false;
  runtime.hints_have_changed();
  return true;
}

}  // namespace

const char* gpu_platform(const HostAgent& agent) {
  return refusable(agent.call, [&] {
    agent.runtime().platform();
    return agent.runtime().platforms.back().candidate.c_str();
  });
}

int gpu_device(const HostAgent& agent) {
  return refusable(agent.call, [&] {
    const Gpu& gpu = agent.runtime().bind_gpu().gpu();
    return gpu.absence().empty() ? gpu.facts().ordinal : -1;
  });
}

void* allocate(const HostAgent& agent, u32 space, u64 bytes, u64 alignment, bool zeroed, long hints) {
  return refusable(agent.call, [&]() -> void* {
    Runtime& runtime = agent.runtime();
    if (bytes == 0) return nullptr;
    const bool hinted = (hints & (SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE)) != 0;
    // It comes first, since PEs that disagree would go different ways when the heap must grow.
    const CollSignature signature =
        signature_of(InternalCollective::allocate, bytes, (hinted ? 0 : alignment << 2) | (zeroed ? 2 : 0) | space);
    agent.sync_team(kWorldSlot, signature);
    const u64 size = runtime.spaces[space].size;
    char* block = take(agent, space, bytes, alignment);
    if (block != nullptr && hinted) add_hint(agent, block, bytes);
    if (block != nullptr && zeroed && space == kGpuHeap) runtime.gpu()->gpu().clear(block, bytes);
    if (block != nullptr && zeroed && space == kHostHeap) std::memset(block, 0, bytes);
    if (zeroed || runtime.spaces[space].size != size) agent.sync_team(kWorldSlot, signature);
    return block;
  });
}

void free(const HostAgent& agent, void* block) {
  // The destructors of a program's static objects may run after its finalize, or in a forked child.
  const Process& process = Process::get();
  if (block == nullptr || process.departure.disowned() || (process.departure.under_way() && !process.runtime)) return;
  refusable(agent.call, [&] {
    require_in_step(agent.call);
    const Address address = address_of_block(agent, block);
    Heap& heap = agent.runtime().heap(space_of(address));
    agent.runtime().giving_back(block, heap.size_of(block));
    heap.release(block);  // only the books, so it may come first
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::free, address));
    remove_hint(agent, address);
  });
}

void* realloc(const HostAgent& agent, void* block, size_t size) {
  if (block == nullptr) return malloc(agent, size);
  if (size == 0) {
    free(agent, block);
    return nullptr;
  }
  return refusable(agent.call, [&] {
    const Address address = address_of_block(agent, block);
    const u32 space = space_of(address);
    const CollSignature signature = signature_of(InternalCollective::resize, size, address);
    Heap& heap = agent.runtime().heap(space);
    const u64 old_size = heap.size_of(block);
    agent.runtime().giving_back(block, old_size);
    agent.sync_team(kWorldSlot, signature);
    const bool hinted = remove_hint(agent, address);
    if (heap.resize(block, size)) {
      if (hinted) add_hint(agent, block, size);
      return block;
    }
    void* moved = take(agent, space, size, 1);
    if (moved != nullptr) {
      agent.transfer(Direction::get, moved, block, old_size, agent.world().rank, Completion::blocking);
      heap.release(block);
    }
    if (hinted) add_hint(agent, moved != nullptr ? moved : block, moved != nullptr ? size : old_size);
    agent.sync_team(kWorldSlot, signature);
    return moved;
  });
}

}  // namespace kshmem::calls
