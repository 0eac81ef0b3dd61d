// What the runtime needs of a GPU platform. Each is a plug-in. Failures are thrown, with the cause.
#pragma once

#include <memory>
#include <string>

#include "copy_list.hpp"
#include "device/abi/module.hpp"
#include "queues.hpp"
#include "src/memory/backing.hpp"
#include "src/memory/sharing.hpp"
#include "stream_op.hpp"
#include "transports/device_memory.hpp"

namespace kshmem {

// How the host reads and writes GPU memory while kernels run. Work in one queue is done in order. No call waits.
// One thread at a time uses a copier.
class GpuCopier {
 public:
  enum Queue : u8 { kInward, kOutward, kHelper, kQueues };

  GpuCopier() = default;
  GpuCopier(const GpuCopier&) = delete;
  GpuCopier& operator=(const GpuCopier&) = delete;
  virtual ~GpuCopier() = default;

  // Either side of a copy may be pinned memory.
  virtual void write(void* gpu, const void* pinned, u64 bytes) = 0;    // kInward
  virtual void copy(void* gpu, const void* other_gpu, u64 bytes) = 0;  // kInward
  virtual void read(void* pinned, const void* gpu, u64 bytes) = 0;     // kOutward
  virtual void serve_inbox(Control* control, Pinned* pinned) = 0;      // kHelper
  // A write into a GPU heap, from the application's context. An aligned word of 4 or 8 bytes arrives whole.
  virtual void write_to_heap(void* gpu, const void* pinned, u64 bytes) { write(gpu, pinned, bytes); }
  // Where the private context would have to wait for a time slice: has a thread that may block launch the helper in the
  // application's context, and `value` stored when it has run. That may be never. Returns false elsewhere.
  virtual bool serve_inbox_promptly(Control* /*control*/, Pinned* /*pinned*/, u64* /*done*/, u64 /*value*/) {
    return false;
  }
  // Its kernel keeps no order with that queue's copies, holds up none of them, and may be long in starting.
  virtual void launch_list(Queue queue, CopyList::Launch launch) = 0;
  // Stores `value` once the queue's earlier work is done and visible.
  virtual void mark(Queue queue, u64* pinned_word, u64 value) = 0;
  // To be called while work is outstanding. Throws if it has failed.
  virtual void poll() = 0;
  // Makes what a NIC has written into GPU memory visible to running kernels.
  virtual void admit_network_writes() = 0;
  // One for another thread, in the same context. It uses this one's queues unless it gets `own_queues` for copies.
  virtual std::unique_ptr<GpuCopier> sibling(bool own_queues) const = 0;
};

// A stream in the application's context, which waits for none of the application's own.
class WorkStream {
 public:
  WorkStream() = default;
  WorkStream(const WorkStream&) = delete;
  WorkStream& operator=(const WorkStream&) = delete;
  virtual ~WorkStream() = default;

  virtual void* handle() const = 0;
  // Whether its work is done. Throws if that has failed.
  virtual bool idle() = 0;
};

// A CUmodule, or a CUlibrary.
struct LoadedCode {
  void* handle;
  bool is_library;
};

// What joins two GPUs, as far as the driver tells.
struct Link {
  Access access = Access::none;
  std::string medium{};
  std::string limit{}, cure{};  // why the access is no more than that, and what would help
};

// One GPU, as the application uses it. Only the application's threads call these.
class Gpu : public Backing {
 public:
  enum class Memory : u8 { pageable, pinned, device };
  struct Facts {
    std::string name;
    std::string identity;  // one word, which is equal for the PEs of a machine that share the GPU
    bool takes_turns;      // processes that share it run one at a time
    DeviceMemory::Kind kind;
    int ordinal;
    bool sees_network_writes;  // its running kernels do, in order and with no flush by the host
  };

  virtual Facts facts() const = 0;
  // Empty, but for the stand-in on a PE that has no GPU: there it says why.
  virtual std::string_view absence() const { return {}; }
  // For another GPU of this machine.
  virtual Link link_to(const std::string& /*identity*/) const { return {Access::atomics, "shared memory"}; }
  // Equal for GPUs that can map each other's memory across nodes, and empty for one that cannot.
  virtual std::string fabric() const { return {}; }
  // Whether memory is made fit for that from now on. Turning it on throws if a trial fails.
  virtual void use_fabric(bool /*on*/) {}
  // Those that one of `sharers` processes can fill while the others do the same.
  virtual int multiprocessors(int sharers) const = 0;
  // Makes it the calling thread's GPU.
  virtual void enter() = 0;
  // The same for any thread, for as long as the result lives. It waits for nothing.
  virtual std::shared_ptr<void> enter_briefly() const { return nullptr; }
  virtual void synchronize() = 0;
  virtual void synchronize(void* stream) = 0;
  // It is false if that cannot be asked, and leaves a failure for the program to find.
  virtual bool default_stream_is_busy() { return false; }

  // Lets the GPU address host memory, by the same pointers.
  virtual void pin(void* memory, u64 bytes) = 0;
  virtual void unpin(void* memory) noexcept = 0;
  virtual Memory classify(const void* pointer) const = 0;
  // For one chunk of the heap. There is no descriptor if the driver has none to give.
  virtual Descriptor export_dmabuf(char* /*chunk*/, u64 /*bytes*/) const { return Descriptor(); }

  // These are done when they return, and wait for none of the application's streams.
  virtual void copy(void* to, const void* from, u64 bytes) = 0;
  virtual void clear(void* gpu, u64 bytes) = 0;
  // Writes the state of one of the program's modules, or with null the plug-in's own. Returns null, or why it failed.
  virtual const char* write_state(const kshmem_module* module, const State& state) = 0;
  // The same for kernels that the program has loaded through the driver. It throws.
  virtual void write_loaded_state(LoadedCode /*code*/, const State& /*state*/) {
    throw Error("only CUDA can take kernels that were loaded through its driver");
  }

  // An isolated copier keeps working whatever the application's threads are blocked in. Opening one waits for running
  // kernels, so it cannot be left until it is needed.
  virtual std::unique_ptr<GpuCopier> open_copier(bool isolated) = 0;
  // Whether the copier's calls can wait for the application's kernels unless it is isolated.
  virtual bool needs_isolation() const { return false; }
  virtual void launch(const StreamOp& op, void* stream) = 0;
  virtual std::unique_ptr<WorkStream> open_stream() = 0;

  // Opening them waits for running kernels.
  virtual std::unique_ptr<Queues> open_queues() { throw Error("this platform's queues cannot be armed"); }
  // Lets kernels store to a NIC's page, until it is unpinned. Returns their pointer to it.
  virtual void* map_doorbell(void* page, u64 bytes) = 0;
};

// Calls `step` with one chunk of the heap, as a network library takes it. The dma-buf is closed afterwards.
template <class Step>
auto with_device_memory(const Gpu& gpu, char* heap, Chunk chunk, bool offers_dmabuf, Step step) {
  const Gpu::Facts facts = gpu.facts();
  const Descriptor dmabuf = offers_dmabuf ? gpu.export_dmabuf(heap + chunk.offset, chunk.bytes) : Descriptor();
  return step(DeviceMemory{heap + chunk.offset, chunk.bytes, facts.kind, facts.ordinal, dmabuf.get()});
}

class Platform {
 public:
  Platform() = default;
  Platform(const Platform&) = delete;
  Platform& operator=(const Platform&) = delete;
  virtual ~Platform() = default;

  virtual int devices() const = 0;  // at least one
  // The device that the calling thread has already chosen, or -1.
  virtual int chosen() const = 0;
  // Whether that is -1 for a choice of device 0 too.
  virtual bool hides_choice_of_first() const { return false; }
  // As in 0000:3b:00.0, or empty.
  virtual std::string bus(int device) const = 0;
  virtual std::unique_ptr<Gpu> open(int device, int pes_on_host) = 0;
};

}  // namespace kshmem

// The entry point of a GPU plug-in. It throws if there is no device. The caller owns the result.
extern "C" __attribute__((visibility("default"))) kshmem::Platform* kshmem_open_platform();
// Of the plug-ins for real GPUs. It chooses no device, and makes no context.
extern "C" __attribute__((visibility("default"))) bool kshmem_is_device_memory(const void* pointer);
