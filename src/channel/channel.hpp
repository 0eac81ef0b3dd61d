// A channel is the unit of order and completion: a ring, a completion tracker, an endpoint and a lock. A proxy thread
// and the host's own calls drive it in turns.
#pragma once

#include <exception>
#include <mutex>

#include "ring_reader.hpp"
#include "send_queue.hpp"
#include "shuffler.hpp"
#include "src/channel/am/executor.hpp"

namespace kshmem {

class Channel {
 public:
  enum class Role : u8 { default_context, bulk, context };

  // What a PE's channels have in common.
  struct Common {
    int my_pe, n_pes;
    const Spaces& spaces;
    bool own_cores;  // whether a proxy thread and the program's have a core each
    // For a host thread that waits, one core is enough while there are no kernels, since the proxy thread then sleeps.
    std::atomic<bool> waiter_has_core;
    Inbox inbox{my_pe};
    rma::HintedBlocks hinted{};
    // A thread that waits on one channel calls this, holding no lock. It returns whether anything happened.
    std::function<bool(const Channel& waited_on)> assist{};
    am::Executor::LeaseHandler lease{};
    std::atomic<bool> stores = true;  // whether the host may also store to the PEs that it has mapped
    std::atomic<u32> wakeups = 0;     // proxy threads sleep on it
  };

  Channel(Common& common, Role role);

  // Set-up.
  const am::BufferPool& buffers() const { return pool_; }
  // The GPU must be able to address these before it is attached.
  std::vector<std::span<char>> memory_to_pin() const;
  Transport* transport() const { return transport_.load(std::memory_order_acquire); }
  void set_transport(std::unique_ptr<Transport> transport);
  void use_transport_for(int pe);
  void forward_bulk_to(Channel& bulk);
  void shuffle(u64 seed);
  // It waits until the copier before has nothing left to do. One that is not isolated is used only by the
  // application's own threads.
  void set_copier(std::unique_ptr<GpuCopier> copier, bool isolated);
  // Copies a few bytes to and from `scratch` in GPU memory, since a driver sets each queue up at its first use.
  void warm_copier(char* scratch);
  void attach_ring(HostRing& ring, const GpuRing* on_gpu);
  // Also forgets what is registered.
  void detach_gpu();

  // For setting up and looking at what goes by the transport's own transfers. `step` runs under the lock.
  struct Rma {
    rma::Registry& registry;
    rma::Queue& queue;
    rma::Initiator& initiator;
  };
  void with_rma(const std::function<void(Rma)>& step);

  // The host's operations.
  void put(int pe, Address to, Local from, u64 bytes, Completion completion);
  void get(int pe, Address from, Local to, u64 bytes, Completion completion);
  // The old value, if it fetches, goes to `result`.
  void amo(int pe, Command command, Address address, u64 operand, u64 expected, Local result, Completion completion);
  // Between two places that the copier reaches. These are complete when they return.
  void copy_on_gpu(void* to, const void* from, u64 bytes);
  // The same from any memory, in a job whose host calls are all complete when they return. It needs no multiprocessor.
  static constexpr u64 kMostBounced = 60 << 10;
  void bounce_to_gpu(void* to, Local from, u64 bytes);
  // See Executor::LeaseHandler. It returns the key.
  std::string lease(int pe, u32 id, Address address, u64 bytes);
  // For a client that keeps count of its own operations. Returns false if there is no room yet.
  bool submit(Op op);
  void fence();
  // These two also complete what finished kernels have issued.
  void quiet();
  void quiet(int pe);
  void drive_until(const std::function<bool()>& done);

  // Whether fence and quiet have nothing to do.
  bool settled() const { return !ring_was_used() && !busy_.load(std::memory_order_acquire); }

  // For the watchdog, which must get on whatever the other threads are stuck in. Each gives up if the lock is not to be
  // had soon, and returns whether it has done its work.
  bool unless_blocked(const std::function<void()>& step);
  // Hands over the answer to the last call for that PE, if it has come, and then asks again. No quiet waits for it.
  bool peek(int pe, Address from, std::span<char> to);
  void await_peeks();
  struct Backlog {
    u64 oldest = 0;        // stands for the oldest operation that is not complete; 0 if there is none
    std::vector<int> pes;  // that owe an answer
  };
  Backlog backlog();

  // One turn, unless another thread is at it or has a call to make. Returns whether anything happened. Once a turn has
  // thrown, every later one throws the same.
  bool serve();
  // Tells the proxy thread that a host thread is driving the channel, or that work is likely to follow.
  void stir() { set(driven_); }
  // Whether that has happened since the last time this was asked.
  bool driven() { return take(driven_); }
  bool has_callers() const { return callers_.load(std::memory_order_relaxed) != 0; }
  // Whether proxy threads are to leave the channel to the host thread that is driving it.
  bool left_to_host() const { return left_to_host_.load(std::memory_order_relaxed); }
  void leave_to_host(bool left) { left_to_host_.store(left, std::memory_order_relaxed); }
  bool serves_kernels() const { return role_ == Role::default_context ? ring_ != nullptr : ring_was_used(); }
  bool has_forwarded() const { return has_forwarded_.load(std::memory_order_relaxed); }

  // A channel on which nothing has happened for a while is dormant, and is only polled now and then.
  bool awake() const { return awake_.load(std::memory_order_acquire); }
  void doze_if_idle() { awake_ = take(active_) || role_ == Role::default_context; }

 private:
  class Call;

  // These leave the cache line alone unless the flag changes.
  static void set(std::atomic<bool>& flag) {
    if (!flag.load(std::memory_order_relaxed)) flag.store(true, std::memory_order_relaxed);
  }
  static bool take(std::atomic<bool>& flag) { return flag.load(std::memory_order_relaxed) && flag.exchange(false); }

  bool ring_was_used() const {
    HostRing* ring = ring_.load(std::memory_order_acquire);
    return ring != nullptr && observe(ring->used) != 0;
  }
  OpSink& sink() { return shuffler_ ? static_cast<OpSink&>(*shuffler_) : send_queue_; }
  template <class Step>
  auto fatal_if_thrown(Step step);
  bool turn();
  bool advance_parts();
  void wake();
  void read_ring_to_tail(Call& call);

  Common& common_;
  const Role role_;
  alignas(64) std::atomic<bool> awake_, active_ = false, left_to_host_ = false;
  std::atomic<HostRing*> ring_ = nullptr;
  std::atomic<Transport*> transport_ = nullptr;
  std::atomic<bool> busy_ = false, has_forwarded_ = false;
  alignas(64) std::mutex mutex_;
  std::atomic<int> callers_ = 0;
  std::atomic<bool> driven_ = false;

  std::exception_ptr failure_;
  const GpuRing* gpu_ring_ = nullptr;
  bool isolated_ = true;
  bool mixed_ = false;            // the host has sent something this way to a PE that it also stores to directly
  std::optional<u32> ring_goal_;  // its tail as last read, until the messages before that have been taken
  u64 calls_ = 0, calls_at_turn_ = 0;

  struct PinnedPart;
  Pages pinned_;
  am::BufferPool pool_;
  CompletionTracker tracker_;
  CopyTracker copier_;
  am::Aggregator aggregator_;
  am::Initiator initiator_;
  rma::Queue rma_;
  rma::Registry registry_;  // its regions go before the endpoints do
  rma::Initiator rma_initiator_;
  am::Executor executor_;
  SendQueue send_queue_;
  std::optional<Shuffler> shuffler_;
  std::optional<RingReader> ring_reader_;
  std::optional<BulkForwarder> to_bulk_;
  BulkForwarder* from_default_ = nullptr;
  std::vector<am::Batch*> arrived_;
  std::vector<Transport::Event> transferred_;
  struct Peek {
    std::vector<char> answer;
    CompletionCounter outstanding;
    bool asked = false;
  };
  std::map<int, Peek> peeks_;
};

}  // namespace kshmem
