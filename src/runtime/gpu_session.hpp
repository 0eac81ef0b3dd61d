// This PE's use of its GPU, in two steps. Binding is this PE's own affair. Connecting is collective, and brings the
// heap.
#pragma once

#include <optional>

#include "gpu_links.hpp"
#include "src/channel/channels.hpp"
#include "src/gpu/modules.hpp"
#include "src/gpu/offered_work.hpp"
#include "src/memory/heap.hpp"
#include "src/net/gpu_locality.hpp"
#include "src/net/registration.hpp"
#include "src/teams/table.hpp"

namespace kshmem {

class GpuSession {
 public:
  GpuSession(std::unique_ptr<Gpu> gpu, const Node& node, Spaces& spaces, const TeamTable& teams, Modules& modules,
             bool any_own_memory);
  GpuSession(const GpuSession&) = delete;
  GpuSession& operator=(const GpuSession&) = delete;
  ~GpuSession();

  // Collective, in this order. Peers' heaps are mapped where they can be, unless the path is the proxy.
  // `passed_over` is as for GpuLinks.
  void open_heap(const Settings& settings, int passed_over);
  void connect(Channels& channels, const Settings& settings, const GpuLocality& locality);
  // Has ordinary calls look for armed slots.
  void use_triggers();
  // Has kernels drive these queues, or with an empty state none.
  void use_gda(const GdaState& queues);
  // Gives the channels the private context, if they lack it. That waits for running kernels.
  void isolate();

  Gpu& gpu() const { return *gpu_; }
  Heap& heap() { return *heap_; }
  Pinned& pinned() const { return *reinterpret_cast<Pinned*>(pages_.data()); }
  Mailbox& mailbox() const { return pinned().mailbox; }
  bool direct(int pe) const { return shared_ && spaces_[kGpuHeap].mapped(pe); }
  // The same for its atomics too.
  bool wholly_direct(int pe) const { return shared_ && spaces_[kGpuHeap].takes_atomics(pe); }
  // Whether kernels find every member's heap without a route.
  bool all_mapped(const Team& team) const {
    return state_.mapped_count != 0 && spaces_[kGpuHeap].peer_array(team, 0).first != nullptr;
  }
  // A copy of a call's name in pinned memory.
  const char* name_for_kernels(const char* call);
  const Registration& registration() const { return *registration_; }
  // Once the heap is open.
  const GpuLinks& links() const { return *links_; }
  bool isolated() const { return isolated_; }
  bool proxied() const { return state_.proxied; }
  void leave_out_quiet() { has_left_out_quiet_.store(true, std::memory_order_relaxed); }
  bool has_left_out_quiet() const { return has_left_out_quiet_; }
  // Null where no host call may enter the application's context.
  OfferedWork* offered_work() const { return isolated_ ? nullptr : offered_work_.get(); }
  int multiprocessors() const { return multiprocessors_; }

  // Tell kernels of a heap that may have grown, and of a team slot that has been filled or emptied.
  void update_sizes();
  void update_team(u32 slot);
  // And of the blocks whose atomics are the NIC's.
  void update_hints();

  // How many steps of collectives the kernels have taken, on the first team slots.
  std::array<u32, kLargeSlots> steps() const;

  // Lets kernels address a buffer of the program's.
  void add_buffer(void* buffer, u64 bytes);
  void remove_buffer(void* buffer);
  void remove_buffers();

 private:
  // Host memory that the GPU can address for as long as this lives.
  class Pin {
   public:
    Pin(Gpu& gpu, std::span<char> memory) : gpu_(gpu), memory_(memory.data()) { gpu.pin(memory.data(), memory.size()); }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin() { gpu_.unpin(memory_); }

   private:
    Gpu& gpu_;
    char* memory_;
  };

  Control* control() const { return reinterpret_cast<Control*>(spaces_[kGpuHeap].base); }
  void share_heap(u64 head);
  int inline_count() const;
  std::unique_ptr<GpuCopier> open_isolated_copier();
  void open_rings(const GpuLocality& locality);

  std::unique_ptr<Gpu> gpu_;
  const Node& node_;
  Spaces& spaces_;
  const TeamTable& teams_;
  Modules& modules_;
  Pages pages_;
  Pin pin_, lists_;
  std::mutex mutex_;
  std::map<void*, std::unique_ptr<Pin>> added_buffers_;  // null for one that kernels could address anyway
  std::map<const char*, const char*> names_;
  std::size_t names_used_ = 0;
  Channels* channels_ = nullptr;
  std::optional<Pages> rings_;
  std::deque<Pin> pins_;  // of those and of the channels' buffers
  std::unique_ptr<GpuLinks> links_;
  std::unique_ptr<Heap> heap_;
  std::unique_ptr<Registration> registration_;
  std::unique_ptr<OfferedWork> offered_work_;
  State state_ = unbound_state();
  bool shared_ = false;
  std::atomic<bool> isolated_ = false, has_left_out_quiet_ = false;
  int multiprocessors_;
};

}  // namespace kshmem
