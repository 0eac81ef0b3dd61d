// The memory of NVSHMEM programs, and what they hand to the library: their own buffers, and kernels that they have
// loaded.
#include "nvshmem_calls.hpp"
#include "src/runtime/process.hpp"

namespace kshmem::calls::nv {
namespace {

template <class Step>
int status_of(const HostAgent& agent, Step step) {
  const std::string problem = attempt(step);
  return problem.empty() ? 0 : refuse(agent, problem);
}

int add_code(const HostAgent& agent, LoadedCode code) {
  return status_of(agent, [&] { Process::get().modules.add(agent.runtime().bind_gpu().gpu(), code); });
}

}  // namespace

void allow_for_short_work(const HostAgent& agent) {
  guarded_unseen(agent.call, [&] {
    const GpuSession* session = agent.runtime().gpu();
    if (session == nullptr || !session->gpu().default_stream_is_busy()) return;
    constexpr std::chrono::microseconds kShort{50}, kTimeSlice{3000};
    const int sharers = session->links().sharers();
    const bool sliced = sharers > 1 && session->gpu().facts().takes_turns;
    const Clock::time_point deadline = Clock::now() + (sliced ? sharers * kTimeSlice : kShort);
    for (Backoff backoff; session->gpu().default_stream_is_busy() && Clock::now() < deadline;) backoff.pause();
  });
}

void await_default_stream(const HostAgent& agent) {
  guarded(agent.call, [&] {
    const WaitScope scope(Stall::kernels);
    if (const GpuSession* session = agent.runtime().gpu()) session->gpu().synchronize(nullptr);
  });
}

void* malloc(const HostAgent& agent, size_t size) {
  allow_for_short_work(agent);
  return calls::malloc_gpu(agent, size);
}

void* align(const HostAgent& agent, size_t alignment, size_t size) {
  allow_for_short_work(agent);
  return calls::align<kGpuHeap>(agent, alignment, size);
}

void* calloc(const HostAgent& agent, size_t count, size_t size) {
  await_default_stream(agent);
  return calls::calloc<kGpuHeap>(agent, count, size);
}

int add_buffer(const HostAgent& agent, void* buffer, size_t bytes) {
  if (buffer == nullptr || bytes == 0) return refuse(agent, "the buffer is NULL or empty");
  return status_of(agent, [&] {
    GpuSession& session = agent.runtime().bind_gpu();
    session.add_buffer(buffer, bytes);
    const Gpu::Facts facts = session.gpu().facts();
    const bool on_gpu = session.gpu().classify(buffer) == Gpu::Memory::device;
    const Descriptor dmabuf = on_gpu ? session.gpu().export_dmabuf(static_cast<char*>(buffer), bytes) : Descriptor();
    agent.runtime().channels.add_buffer({static_cast<char*>(buffer), bytes,
                                         on_gpu ? facts.kind : DeviceMemory::Kind::host, facts.ordinal, dmabuf.get()});
  });
}

int remove_buffer(const HostAgent& agent, void* buffer) {
  agent.quiet();
  return status_of(agent, [&] {
    agent.runtime().bind_gpu().remove_buffer(buffer);
    agent.runtime().channels.remove_buffer(buffer);
  });
}

void remove_buffers(const HostAgent& agent) {
  agent.quiet();
  guarded(agent.call, [&] {
    agent.runtime().bind_gpu().remove_buffers();
    agent.runtime().channels.remove_buffer(nullptr);
  });
}

void* adopt(const HostAgent& agent, void* memory, size_t bytes, const void* preferred, int /*flags*/) {
  return guarded(agent.call, [&] {
    Runtime& runtime = agent.runtime();
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::adopt));
    GpuSession& session = runtime.connect_gpu();
    const std::string request = text(bytes, ' ', runtime.spaces.find(preferred).value_or(0));
    const std::vector<std::string> all = runtime.node.bootstrap().allgather(memory != nullptr ? request : "");
    void* block = nullptr;
    const std::string problem = attempt([&] {
      if (std::ranges::count(all, request) != std::ssize(all))
        throw Error("a buffer is NULL, or their sizes differ, or their preferred addresses do");
      if (bytes == 0 || bytes % kGranule != 0) throw Error("the size must be a multiple of ", size_text(kGranule));
      block = session.heap().adopt(memory, bytes, preferred);
    });
    if (!problem.empty() && runtime.node.my_pe() == 0) refuse(agent, problem);
    session.update_sizes();
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::adopt));
    return block;
  });
}

int disown(const HostAgent& agent, void* block, size_t bytes) {
  return guarded(agent.call, [&] {
    GpuSession& session = agent.runtime().connect_gpu();
    {
      const WaitScope scope(Stall::kernels);
      session.gpu().synchronize();  // unmapping would fault a kernel that still uses it
    }
    if (session.heap().adopted(block, bytes)) agent.runtime().giving_back(block, bytes);
    agent.sync_team(kWorldSlot, signature_of(InternalCollective::disown, bytes));
    if (!session.heap().adopted(block, bytes))
      return refuse(agent, text("no buffer of ", bytes, " bytes is registered at ", block));
    session.heap().disown(block);
    return 0;
  });
}

int add_code(const HostAgent& agent, CUmod_st* module) { return add_code(agent, LoadedCode{module, false}); }
int add_code(const HostAgent& agent, CUlib_st* library) { return add_code(agent, LoadedCode{library, true}); }

int remove_code(const HostAgent& /*agent*/, void* handle) {
  Process::get().modules.remove(LoadedCode{handle, false});
  return 0;
}

int create_queues(const HostAgent& agent, int count, nvshmemx_qp_handle_t** queues) {
  Channels& channels = agent.runtime().channels;
  if (count < 1 || queues == nullptr) return refuse(agent, "it needs a count from 1 up, and a place for the array");
  *queues = static_cast<nvshmemx_qp_handle_t*>(std::calloc(static_cast<size_t>(count), sizeof(**queues)));
  if (*queues == nullptr) return refuse(agent, "out of memory", NVSHMEMX_ERROR_OUT_OF_MEMORY);
  for (int i = 0; i < count; ++i) (*queues)[i] = queue_handle(static_cast<u32>(i) % (1U << 23), channels.assign());
  return 0;
}

}  // namespace kshmem::calls::nv
