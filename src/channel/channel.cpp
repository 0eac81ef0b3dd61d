#include "channel.hpp"

#include "link_monitor.hpp"
#include "src/diagnostics/wait_scope.hpp"

namespace kshmem {
namespace {

constexpr u64 kMostCallsBetweenTurns = 4096;

am::BufferPool buffers_for(Channel::Role role, int n_pes) {
  if (role == Channel::Role::bulk) return {n_pes, 64, 48};
  return role == Channel::Role::context ? am::BufferPool(n_pes, 16, 16) : am::BufferPool(n_pes, 64, 32);
}

}  // namespace

struct Channel::PinnedPart {
  alignas(128) u64 marks[GpuCopier::kQueues];
  alignas(128) char bounce[kMostBounced];

  static PinnedPart& in(const Pages& pages) { return *reinterpret_cast<PinnedPart*>(pages.data()); }
};

// Operations point to counters on their callers' stacks, so the channel must not go on once an exception has left.
template <class Step>
auto Channel::fatal_if_thrown(Step step) {
  if (failure_) [[unlikely]]
    std::rethrow_exception(failure_);
  try {
    return step();
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

// A host call's hold on the channel.
class Channel::Call {
 public:
  explicit Call(Channel& channel) : channel_(channel) {
    channel.callers_.fetch_add(1, std::memory_order_relaxed);
    // Those who only poll give way within a turn, which is shorter than being woken.
    lock_ = std::unique_lock(channel.mutex_, std::try_to_lock);
    if (!lock_ && channel.common_.own_cores) {
      const Clock::time_point until = Clock::now() + std::chrono::microseconds(30);
      for (Backoff backoff(true); !lock_.try_lock() && Clock::now() < until;) backoff.pause();
    }
    if (!lock_) lock_.lock();
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { channel_.callers_.fetch_sub(1, std::memory_order_relaxed); }

  // `exclusive` keeps other threads out meanwhile.
  template <class Done>
  void drive_until(Done done, bool exclusive = false) {
    if (done()) return;
    WaitScope scope;
    channel_.fatal_if_thrown([&] {
      for (Backoff backoff(channel_.common_.waiter_has_core);;) {
        if (scope.due()) scope.note(Stall::of(Stall::operations));
        channel_.stir();
        if (channel_.turn()) backoff.reset();
        if (done()) return;
        // The proxy thread must not be left work that would have it call into the application's GPU context.
        if (exclusive || !channel_.isolated_) {
          backoff.pause();
        } else {
          pause_unlocked(backoff);
        }
      }
    });
  }
  void await(const CompletionCounter& counter) {
    drive_until([&] { return counter.done(); });
  }
  void await_all() {
    CompletionCounter all;
    channel_.tracker_.notify(all);
    await(all);
  }

  void submit(Op& op) {
    const bool tracked = op.remote_done == nullptr;
    drive_until([&] {
      if (tracked) op.remote_done = &channel_.tracker_.current();
      return channel_.fatal_if_thrown([&] { return channel_.sink().submit(op); });
    });
  }

  // Small operations gather in the open batch for as long as an earlier one is on its way.
  void issue(Op& op) {
    Channel& channel = channel_;
    submit(op);
    channel.stir();
    channel.busy_.store(true, std::memory_order_release);
    if (channel.common_.stores.load(std::memory_order_relaxed) || op.pe == channel.common_.my_pe)
      channel.mixed_ = channel.mixed_ || channel.common_.spaces[kHostHeap].mapped(op.pe);
    if (++channel.calls_ - channel.calls_at_turn_ >= kMostCallsBetweenTurns || channel.send_queue_.has_backlog(op.pe)) {
      channel.turn();
    } else if (channel.aggregator_.unacknowledged(op.pe) <= 1) {
      channel.fatal_if_thrown([&] {
        channel.rma_.advance();
        channel.copier_.flush();
        channel.aggregator_.flush();
      });
    }
    if (!channel.isolated_) await_all();
    if (op.local_done != nullptr) await(*op.local_done);
  }

 private:
  void pause_unlocked(Backoff& backoff) {
    struct Relock {
      void operator()(std::unique_lock<std::mutex>* lock) const { lock->lock(); }
    };
    lock_.unlock();
    const std::unique_ptr<std::unique_lock<std::mutex>, Relock> relock(&lock_);
    if (channel_.common_.assist && channel_.common_.assist(channel_)) return backoff.reset();
    backoff.pause();
  }

  Channel& channel_;
  std::unique_lock<std::mutex> lock_;
};

Channel::Channel(Common& common, Role role)
    : common_(common),
      role_(role),
      awake_(role == Role::default_context),
      pinned_(sizeof(PinnedPart)),
      pool_(buffers_for(role, common.n_pes)),
      aggregator_(common.my_pe, common.n_pes, pool_, copier_),
      initiator_(common.n_pes, aggregator_, copier_),
      rma_(common.my_pe, common.n_pes, aggregator_, copier_),
      rma_initiator_(common.n_pes, common.hinted, rma_, registry_, aggregator_, initiator_),
      executor_(common.my_pe, common.n_pes, common.spaces, aggregator_, copier_, common.inbox),
      send_queue_(common.n_pes, aggregator_, initiator_, rma_, rma_initiator_) {
  executor_.set_lease_handler(common.lease);
}

std::vector<std::span<char>> Channel::memory_to_pin() const {
  std::vector<std::span<char>> all{{pinned_.data(), pinned_.size()},
                                   transport() != nullptr ? pool_.memory() : pool_.memory_for_sending()};
  if (const rma::BouncePool* bounce = rma_.pool()) all.push_back(bounce->memory_to_pin());
  return all;
}

void Channel::set_transport(std::unique_ptr<Transport> transport) {
  const Call call(*this);
  aggregator_.set_transport(monitor_links(std::move(transport), common_.my_pe, common_.n_pes));
  rma_.add_first_rail(*aggregator_.transport());
  transport_.store(aggregator_.transport(), std::memory_order_release);
}

void Channel::use_transport_for(int pe) {
  const Call call(*this);
  aggregator_.use_transport_for(pe);
}

void Channel::forward_bulk_to(Channel& bulk) {
  const Call call(*this);
  send_queue_.forward_bulk_to(to_bulk_.emplace(common_.n_pes, [this, &bulk] {
    set(has_forwarded_);
    bulk.wake();
  }));
  bulk.from_default_ = &*to_bulk_;
  bulk.executor_.serve_as_bulk();
}

void Channel::shuffle(u64 seed) {
  const Call call(*this);
  shuffler_.emplace(seed, common_.n_pes, send_queue_, copier_, PinnedPart::in(pinned_).bounce);
}

void Channel::set_copier(std::unique_ptr<GpuCopier> copier, bool isolated) {
  Call call(*this);
  call.drive_until([&] { return copier_.idle() && (isolated_ || tracker_.empty()); });
  copier_.attach(std::move(copier), PinnedPart::in(pinned_).marks);
  isolated_ = isolated;
}

void Channel::warm_copier(char* scratch) {
  Call call(*this);
  CompletionCounter copies;
  char* bounce = PinnedPart::in(pinned_).bounce;
  copier_.write(scratch, bounce, 64, &copies);
  copier_.read(bounce + 64, scratch + 64, 64, &copies);
  call.await(copies);
}

void Channel::attach_ring(HostRing& ring, const GpuRing* on_gpu) {
  const Call call(*this);
  ring_reader_.emplace(common_.n_pes, ring, common_.spaces, tracker_);
  gpu_ring_ = on_gpu;
  ring_.store(&ring, std::memory_order_release);
}

void Channel::detach_gpu() {
  const Call call(*this);
  ring_ = nullptr;
  ring_reader_.reset();
  copier_.attach(nullptr, nullptr);
  registry_.clear();
}

void Channel::with_rma(const std::function<void(Rma)>& step) {
  const Call call(*this);
  step({registry_, rma_, rma_initiator_});
}

bool Channel::advance_parts() {
  bool moved = copier_.poll();
  moved |= aggregator_.poll(arrived_, transferred_);
  for (const Transport::Event& event : transferred_) rma_.finish(event);
  transferred_.clear();
  moved |= rma_.poll();
  for (am::Batch* batch : arrived_) {
    if (batch->header.message_class == wire::MessageClass::requests) {
      executor_.accept(batch);
    } else {
      initiator_.accept(batch);
    }
  }
  arrived_.clear();
  initiator_.advance();
  moved |= executor_.advance();
  if (to_bulk_ && to_bulk_->collect()) {
    has_forwarded_.store(to_bulk_->has_any(), std::memory_order_relaxed);
    moved = true;
  }
  moved |= send_queue_.advance();
  if (from_default_ != nullptr) moved |= from_default_->deliver([&](const Op& op) { send_queue_.post(op); });
  if (ring_reader_) moved |= ring_reader_->advance(sink());
  if (shuffler_) moved |= shuffler_->advance();
  moved |= rma_.advance();
  copier_.flush();
  moved |= aggregator_.flush();
  if (ring_reader_) ring_reader_->publish_cursors();
  return moved;
}

bool Channel::turn() {
  calls_at_turn_ = calls_;
  const bool moved = fatal_if_thrown([&] { return advance_parts(); });
  if (moved) wake();
  return moved;
}

void Channel::wake() {
  set(active_);
  if (awake() || awake_.exchange(true)) return;
  ++common_.wakeups;
  common_.wakeups.notify_all();
}

bool Channel::serve() {
  if (callers_.load(std::memory_order_relaxed) != 0) return false;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && turn();
}

bool Channel::unless_blocked(const std::function<void()>& step) {
  callers_.fetch_add(1, std::memory_order_relaxed);
  std::unique_lock lock(mutex_, std::try_to_lock);
  for (int tries = 0; tries < 200 && !lock; ++tries) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    static_cast<void>(lock.try_lock());
  }
  callers_.fetch_sub(1, std::memory_order_relaxed);
  if (!lock || failure_) return false;
  step();
  return true;
}

bool Channel::peek(int pe, Address from, std::span<char> to) {
  bool answered = false;
  unless_blocked([&] {
    Peek& peek = peeks_[pe];
    if (!peek.outstanding.done()) return;
    answered = peek.asked;
    peek.answer.resize(to.size());
    std::ranges::copy(peek.answer, to.begin());
    Op get{Command::of(Request::get), pe, from, {peek.answer.data(), false}, to.size()};
    get.remote_done = &peek.outstanding;
    peek.asked = send_queue_.submit(get);
  });
  return answered;
}

void Channel::await_peeks() {
  Call call(*this);
  for (const auto& [pe, peek] : peeks_) call.await(peek.outstanding);
}

Channel::Backlog Channel::backlog() {
  Backlog backlog;
  unless_blocked([&] {
    tracker_.cut();  // or a steady stream would look like one old operation
    backlog.oldest = tracker_.oldest();
    if (backlog.oldest == 0 && role_ != Role::bulk) return;
    backlog.pes = aggregator_.debtors();
    std::ranges::copy_if(rma_.busy_pes(), std::back_inserter(backlog.pes),
                         [&](int pe) { return rma_.count(pe) != 0 && aggregator_.unacknowledged(pe) == 0; });
  });
  return backlog;
}

void Channel::put(int pe, Address to, Local from, u64 bytes, Completion completion) {
  CompletionCounter read;
  Op op{Command::of(Request::put), pe, to, from, bytes};
  op.transient = completion == Completion::blocking && !from.on_gpu && bytes < kBulkBytes;
  if (completion == Completion::blocking && !op.transient) op.local_done = &read;
  Call(*this).issue(op);
}

// The standard does not promise that a blocking fetch sees the caller's earlier updates, but programs count on it.
void Channel::get(int pe, Address from, Local to, u64 bytes, Completion completion) {
  CompletionCounter arrived;
  Op op{Command::of(Request::get), pe, from, to, bytes};
  op.follows = completion == Completion::blocking;
  if (op.follows) op.local_done = &arrived;
  Call(*this).issue(op);
}

void Channel::amo(int pe, Command command, Address address, u64 operand, u64 expected, Local result,
                  Completion completion) {
  CompletionCounter arrived;
  Op op{command, pe, address, result, command.size(), operand, expected};
  op.follows = command.fetches() && completion == Completion::blocking;
  if (op.follows) op.local_done = &arrived;
  Call(*this).issue(op);
}

void Channel::copy_on_gpu(void* to, const void* from, u64 bytes) {
  Call call(*this);
  CompletionCounter copied;
  copier_.copy(to, from, bytes, &copied);
  call.await(copied);
}

void Channel::bounce_to_gpu(void* to, Local from, u64 bytes) {
  Call call(*this);
  CompletionCounter copied;
  char* bounce = PinnedPart::in(pinned_).bounce;
  if (from.on_gpu) {
    copier_.copy(bounce, from.data, bytes);
    copier_.copy(to, bounce, bytes, &copied);
  } else {
    copier_.write_to_heap(to, std::memcpy(bounce, from.data, bytes), bytes, &copied);
  }
  call.drive_until([&] { return copied.done(); }, true);
}

std::string Channel::lease(int pe, u32 id, Address address, u64 bytes) {
  Call call(*this);
  rma::Registry::PackedKey key;
  CompletionCounter answered;
  Op op{Command::of(Request::lease), pe, address, {reinterpret_cast<char*>(&key), false}, sizeof(key), id, bytes};
  op.remote_done = &answered;
  send_queue_.post(op);
  call.await(answered);
  return std::string(key.view());
}

bool Channel::submit(Op op) {
  const Call call(*this);
  return fatal_if_thrown([&] { return sink().submit(op); });
}

void Channel::drive_until(const std::function<bool()>& done) { Call(*this).drive_until(done); }

void Channel::fence() {
  {
    const Call call(*this);
    sink().fence();
    if (!mixed_ && !ring_was_used()) return;
  }
  quiet();  // a later direct store would overtake what is on its way, and a later call what is still in the ring
}

// A running kernel may leave a gap in the ring before the messages of a finished one, so only the tail tells.
void Channel::read_ring_to_tail(Call& call) {
  if (ring_was_used()) {
    HostRing& ring = *ring_;
    busy_ = mixed_ = true;
    ++calls_;
    std::atomic_ref(ring.used).store(0);
    const u64 ticket = copier_.read(&ring.tail, &gpu_ring_->tail, sizeof(u32));
    call.drive_until([&] { return copier_.was_read(ticket); }, true);
    ring_goal_ = ring.tail;
  }
  if (!ring_goal_) return;
  call.drive_until([&, goal = *ring_goal_] { return ring_reader_->has_read(goal); });
  if (ring_goal_ && ring_reader_ && ring_reader_->has_read(*ring_goal_)) ring_goal_.reset();
}

void Channel::quiet() {
  Call call(*this);
  read_ring_to_tail(call);
  const u64 calls = calls_;
  const bool ring_is_read = !ring_goal_;
  call.await_all();
  if (calls_ == calls && ring_is_read) busy_ = mixed_ = false;
}

void Channel::quiet(int pe) {
  Call call(*this);
  read_ring_to_tail(call);
  CompletionCounter flushed;
  Op flush{Command::of(Request::flush), pe};
  flush.remote_done = &flushed;
  call.submit(flush);
  call.await(flushed);
}

}  // namespace kshmem
