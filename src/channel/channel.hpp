// The proxy's parts under one lock. The proxy thread and the host's own calls drive the same channel.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "ring_reader.hpp"
#include "shuffler.hpp"
#include "src/channel/am/executor.hpp"

namespace kshmem {

class Channel {
 public:
  Channel(int my_pe, int n_pes, const Spaces& spaces, bool own_cores = false);

  // Set-up.
  std::span<char> buffers() const { return aggregator_.memory(); }
  std::span<char> buffers_in_use() const { return aggregator_.memory_in_use(); }
  Transport* transport() const { return aggregator_.transport(); }
  bool has_transport() const { return transport() != nullptr; }
  void set_transport(std::unique_ptr<Transport> transport);
  void use_transport_for(int pe);
  bool uses_transport_for(int pe) const { return aggregator_.remote(pe); }
  // A copier that is not isolated is used only by the application's own threads.
  void attach_gpu(GpuCopier& copier, bool isolated, Pinned& pinned, Control* control);
  // Changes to an isolated copier, once the old one has nothing left to do.
  void isolate(GpuCopier& copier);
  // From then on, the host is taken to store to no other PE's memory until it says so.
  void shuffle(u64 seed);
  void expect_stores() { stores_.store(true, std::memory_order_relaxed); }
  void set_hook(ProgressHook* hook);
  // Runs a step that touches the copier or the hook, while no other thread does.
  void exclusively(const std::function<void()>& step);

  // Registers a chunk of a heap, or throws. Returns its region, for a trial.
  const Transport::LocalRegion& register_chunk(Address address, const DeviceMemory& memory);
  // Writes `bytes` at an address in the first chunk to the next `bytes` of a PE's, and reads them into the next of
  // ours.
  void try_transfers(int pe, const std::string& key, Address address, u64 bytes);
  void use_registered_chunks(u32 space);
  void forget_chunks();

  // The host's operations.
  void put(int pe, Address to, Local from, u64 bytes, Completion completion);
  void get(int pe, Address from, Local to, u64 bytes, Completion completion);
  // The old value, if it fetches, goes to `result`.
  void amo(int pe, Command command, Address address, u64 operand, u64 expected, Local result, Completion completion);
  // Between two places that the copier reaches. It is complete when it returns.
  void copy_on_gpu(void* to, const void* from, u64 bytes);
  // See ProgressHook::lease. It returns the key.
  std::string lease(int pe, u32 id, Address address, u64 bytes);
  void fence();
  // Also completes what finished kernels have issued.
  void quiet();
  // Before the first learnt slot opens. Its rounds pass the proxy by, so from then on a fence is a quiet.
  void expect_rounds();

  // Whether fence and quiet have nothing to do.
  bool settled() const {
    Pinned* pinned = pinned_.load(std::memory_order_acquire);
    return (pinned == nullptr || observe(pinned->ring_used) == 0) && !busy_.load(std::memory_order_acquire) &&
           !has_rounds_.load(std::memory_order_acquire);
  }

  // For the watchdog, which must get on whatever the other threads are stuck in. Each gives up if the lock is not to be
  // had soon, and returns whether it has done its work.
  bool unless_blocked(const std::function<void()>& step);
  // Hands over the answer to the last call for that PE, if it has come, and then asks again.
  bool peek(int pe, Address from, std::span<char> to);
  struct Backlog {
    u64 oldest = 0;        // stands for the oldest operation that is not complete; 0 if there is none
    std::vector<int> pes;  // that owe an answer
  };
  Backlog backlog();

  // One turn, unless another thread is at it or has a call to make. Returns whether anything happened.
  bool progress();
  // The same for the proxy thread.
  bool serve();
  // Whether the proxy thread and the program's have a core each.
  bool own_cores() const { return own_cores_; }
  // Tells the proxy thread that work is likely to follow.
  void stir() { driven_.store(true, std::memory_order_relaxed); }
  // Whether a host thread has driven the channel since the last time this was asked.
  bool driven() {
    return driven_.load(std::memory_order_relaxed) && driven_.exchange(false, std::memory_order_relaxed);
  }

 private:
  class Call;

  bool turn();
  void find_ring_tail(Call& call);
  void await_learnt_slots(Call& call);

  const Spaces& spaces_;
  int my_pe_, n_pes_;
  bool own_cores_;
  std::mutex mutex_;
  std::atomic<int> callers_ = 0;
  std::atomic<bool> busy_ = false, driven_ = false, in_use_ = false, stores_ = true;
  std::atomic<Pinned*> pinned_ = nullptr;
  Control* control_ = nullptr;
  bool isolated_ = true;
  bool mixed_ = false;  // the host has sent something this way to a PE that it also stores to directly
  u32 ring_goal_ = 0;
  bool awaits_ring_ = false;
  unsigned calls_since_turn_ = 0;

  CompletionTracker tracker_;
  CopyTracker copier_;
  Inbox inbox_;
  Aggregator aggregator_;
  Registry registry_;
  RmaQueue rma_;
  Initiator initiator_;
  Executor executor_;
  std::optional<Shuffler> shuffler_;
  std::optional<RingReader> ring_;
  ProgressHook* hook_ = nullptr;
  std::atomic<bool> has_rounds_ = false;
  std::vector<Batch*> arrived_;
  std::vector<Transport::Event> transferred_;
  struct Peek {
    std::vector<char> answer;
    u32 outstanding = 0;
    bool asked = false;
  };
  std::map<int, Peek> peeks_;
  u32 trials_ = 0;  // a member, since one that has timed out may yet end
};

}  // namespace kshmem
