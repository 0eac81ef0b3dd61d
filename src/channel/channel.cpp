#include "channel.hpp"

#include "src/diagnostics/wait_scope.hpp"

namespace kshmem {

// A host call's hold on the channel.
class Channel::Call {
 public:
  explicit Call(Channel& channel) : channel_(channel) {
    channel.callers_.fetch_add(1, std::memory_order_relaxed);
    // Those who only poll give way within a turn, which is shorter than being woken.
    lock_ = std::unique_lock(channel.mutex_, std::try_to_lock);
    if (!lock_ && channel.own_cores_) {
      const Clock::time_point until = Clock::now() + std::chrono::microseconds(30);
      for (Backoff backoff(true); !lock_.try_lock() && Clock::now() < until;) backoff.pause();
    }
    if (!lock_) lock_.lock();
    channel.driven_.store(true, std::memory_order_relaxed);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { channel_.callers_.fetch_sub(1, std::memory_order_relaxed); }

  // `exclusive` keeps other threads out meanwhile.
  template <class Done>
  void drive_until(Done done, bool exclusive = false) {
    WaitScope scope;
    for (Backoff backoff(channel_.own_cores_); !done();) {
      if (scope.due()) scope.note(Stall::of(Stall::operations));
      if (channel_.turn()) backoff.reset();
      if (done()) return;
      // The proxy thread must not be left work that would have it call into the application's GPU context.
      const bool let_go = !exclusive && channel_.isolated_;
      if (let_go) lock_.unlock();
      backoff.pause();
      if (let_go) lock_.lock();
    }
  }

  // Small operations gather in the open batch for as long as an earlier one is on its way.
  void issued(int pe) {
    channel_.busy_.store(true, std::memory_order_release);
    if (channel_.stores_.load(std::memory_order_relaxed) || pe == channel_.my_pe_)
      channel_.mixed_ = channel_.mixed_ || channel_.spaces_[kHostHeap].mapped(pe);
    if (!channel_.isolated_) {
      const u64 goal = channel_.tracker_.next();
      drive_until([&] { return channel_.tracker_.closed_before(goal); });
    } else if (channel_.aggregator_.link_is_clear(pe) || ++channel_.calls_since_turn_ >= 4096) {
      channel_.rma_.advance();
      channel_.copier_.flush();
      channel_.aggregator_.flush();
      if (channel_.calls_since_turn_ >= 4096) channel_.turn();
    }
  }

 private:
  Channel& channel_;
  std::unique_lock<std::mutex> lock_;
};

Channel::Channel(int my_pe, int n_pes, const Spaces& spaces, bool own_cores)
    : spaces_(spaces),
      my_pe_(my_pe),
      n_pes_(n_pes),
      own_cores_(own_cores),
      inbox_(copier_, my_pe),
      aggregator_(my_pe, n_pes, tracker_, copier_),
      rma_(aggregator_, tracker_, copier_),
      initiator_(n_pes, aggregator_, tracker_, copier_, registry_, rma_),
      executor_(my_pe, n_pes, spaces, aggregator_, copier_, inbox_, registry_) {}

void Channel::set_transport(std::unique_ptr<Transport> transport) {
  const Call call(*this);
  aggregator_.set_transport(std::move(transport));
  in_use_ = true;
}

void Channel::use_transport_for(int pe) {
  const Call call(*this);
  aggregator_.use_transport_for(pe);
}

void Channel::attach_gpu(GpuCopier& copier, bool isolated, Pinned& pinned, Control* control) {
  const Call call(*this);
  copier_.attach(copier, pinned);
  inbox_.attach(pinned, control);
  if (shuffler_) shuffler_->attach(pinned);
  ring_.emplace(n_pes_, pinned, spaces_, initiator_, tracker_);
  control_ = control;
  isolated_ = isolated;
  pinned_ = &pinned;
}

void Channel::isolate(GpuCopier& copier) {
  Call call(*this);
  call.drive_until([&] { return tracker_.empty() && copier_.idle(); });
  copier_.attach(copier, *pinned_);
  isolated_ = true;
}

void Channel::shuffle(u64 seed) {
  const Call call(*this);
  initiator_.set_detour(&shuffler_.emplace(kshmem::stir(seed) + static_cast<u64>(my_pe_), n_pes_, initiator_,
                                           aggregator_, tracker_, copier_));
  stores_ = false;
  in_use_ = true;
}

void Channel::set_hook(ProgressHook* hook) {
  const Call call(*this);
  hook_ = hook;
  executor_.set_hook(hook);
}

void Channel::exclusively(const std::function<void()>& step) {
  const Call call(*this);
  step();
}

const Transport::LocalRegion& Channel::register_chunk(Address address, const DeviceMemory& memory) {
  const Call call(*this);
  return *registry_.add(*aggregator_.transport(), address, memory).region;
}

void Channel::try_transfers(int pe, const std::string& key, Address address, u64 bytes) {
  const u64 offset = offset_of(address);
  constexpr std::chrono::seconds kPatience{10};
  Call call(*this);
  const Registry::Chunk& chunk = *registry_.at(address);
  Registry::RemoteChunk& theirs = registry_.of(pe, chunk);
  theirs.region = aggregator_.transport()->unpack_rkey(pe, key);
  theirs.asked = true;
  const auto deadline = Clock::now() + kPatience;
  for (const bool write : {true, false}) {
    char* here = chunk.start + offset + (write ? 0 : 2 * bytes);
    rma_.add({{write, pe, chunk.region.get(), here, theirs.region.get(), offset + bytes, bytes},
              aggregator_.close_batch(pe),
              nullptr,
              &trials_,
              spaces_.on_gpu(address),
              true});
    call.drive_until([&] { return trials_ == 0 || Clock::now() > deadline; });
    const std::string failure = trials_ != 0 ? "no answer within 10 s" : rma_.take_trial_failure();
    if (!failure.empty()) throw Error("a trial ", write ? "write" : "read", " failed: ", failure);
  }
}

void Channel::use_registered_chunks(u32 space) {
  const Call call(*this);
  initiator_.use_registry(space);
}

void Channel::forget_chunks() {
  const Call call(*this);
  registry_.clear();
}

bool Channel::turn() {
  calls_since_turn_ = 0;
  bool moved = copier_.poll();
  moved |= aggregator_.poll(arrived_, transferred_);
  for (const Transport::Event& event : transferred_) rma_.finish(event);
  transferred_.clear();
  for (Batch* batch : arrived_) {
    if (batch->header.message_class == wire::MessageClass::requests) {
      executor_.accept(batch);
    } else {
      initiator_.accept(batch);
    }
  }
  arrived_.clear();
  initiator_.advance();
  moved |= inbox_.poll();
  moved |= executor_.advance();
  if (ring_) moved |= ring_->advance();
  if (hook_ != nullptr) moved |= hook_->advance(initiator_, tracker_);
  if (shuffler_) moved |= shuffler_->advance();
  moved |= rma_.advance();
  copier_.flush();
  moved |= aggregator_.flush();
  if (ring_) ring_->publish_cursors();
  return moved;
}

bool Channel::progress() {
  if (!in_use_.load(std::memory_order_relaxed)) return false;
  driven_.store(true, std::memory_order_relaxed);
  return serve();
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
  if (lock) step();
  return lock.owns_lock();
}

bool Channel::peek(int pe, Address from, std::span<char> to) {
  bool answered = false;
  unless_blocked([&] {
    Peek& peek = peeks_[pe];
    if (peek.outstanding != 0) return;
    answered = peek.asked;
    peek.answer.resize(to.size());
    std::ranges::copy(peek.answer, to.begin());
    peek.asked = initiator_.get(pe, from, to.size(), {{peek.answer.data(), false}, &peek.outstanding}) != 0;
    busy_ = true;
  });
  return answered;
}

Channel::Backlog Channel::backlog() {
  Backlog backlog;
  if (!in_use_ && pinned_ == nullptr) return backlog;
  unless_blocked([&] {
    if (tracker_.empty()) return;
    backlog.oldest = tracker_.first() + 1;
    backlog.pes = aggregator_.debtors();
  });
  return backlog;
}

void Channel::put(int pe, Address to, Local from, u64 bytes, Completion completion) {
  Call call(*this);
  const u64 transfers = rma_.ticket();
  for (u64 done = 0, taken = 0; done < bytes; done += taken) {
    taken = 0;
    call.drive_until([&] {
      return taken != 0 || (taken = initiator_.put(pe, to + done, from + done, bytes - done, completion)) != 0;
    });
    if (taken >= wire::kMaxPayload) turn();  // this piece travels while the next is copied
  }
  const Initiator::Sources sources = initiator_.sources();
  call.issued(pe);
  if ((from.on_gpu || sources.rma_ticket != transfers) && completion == Completion::blocking)
    call.drive_until([&] { return initiator_.are_free(sources); });
}

void Channel::get(int pe, Address from, Local to, u64 bytes, Completion completion) {
  Call call(*this);
  u32 outstanding = 0;
  if (completion == Completion::blocking) initiator_.order();  // see word()
  u32* counter = completion == Completion::blocking ? &outstanding : nullptr;
  for (u64 done = 0, taken = 0; done < bytes; done += taken) {
    taken = 0;
    call.drive_until([&] {
      return taken != 0 || (taken = initiator_.get(pe, from + done, bytes - done, {to + done, counter})) != 0;
    });
  }
  call.issued(pe);
  call.drive_until([&] { return outstanding == 0; });
}

void Channel::amo(int pe, Command command, Address address, u64 operand, u64 expected, Local result,
                  Completion completion) {
  Call call(*this);
  u32 outstanding = 0;
  const Initiator::Reply reply{result, completion == Completion::blocking ? &outstanding : nullptr};
  // The standard does not promise that a fetch sees the caller's earlier updates, but programs count on it.
  if (command.fetches() && completion == Completion::blocking) initiator_.order();
  bool taken = false;
  call.drive_until([&] {
    return taken || (taken = initiator_.amo(pe, command, address, operand, expected, reply, command.size()));
  });
  call.issued(pe);
  call.drive_until([&] { return outstanding == 0; });
}

void Channel::copy_on_gpu(void* to, const void* from, u64 bytes) {
  Call call(*this);
  const u64 ticket = copier_.copy(to, from, bytes);
  call.drive_until([&] { return copier_.written(ticket); });
}

std::string Channel::lease(int pe, u32 id, Address address, u64 bytes) {
  Call call(*this);
  Registry::PackedKey key;
  u32 outstanding = 0;
  bool taken = false;
  call.drive_until([&] {
    return taken ||
           (taken = initiator_.lease(pe, id, address, bytes, {{reinterpret_cast<char*>(&key), false}, &outstanding}));
  });
  call.drive_until([&] { return outstanding == 0; });
  if (key.length > key.bytes.size()) wire::refuse("a key of a wrong length");
  return {key.bytes.data(), key.length};
}

void Channel::fence() {
  {
    const Call call(*this);
    initiator_.fence();
    if (!mixed_ && !has_rounds_ && !awaits_ring_ && (pinned_ == nullptr || observe(pinned_.load()->ring_used) == 0))
      return;
  }
  quiet();  // a later direct store would overtake what is on its way
}

// A running kernel may leave a gap in the ring before the messages of a finished one, so only the tail tells.
void Channel::find_ring_tail(Call& call) {
  Pinned* pinned = pinned_;
  if (pinned == nullptr || observe(pinned->ring_used) == 0) return;
  busy_ = true;
  std::atomic_ref(pinned->ring_used).store(0);
  const u64 ticket = copier_.read(&pinned->ring_tail, &control_->ring_tail, sizeof(u32));
  call.drive_until([&] { return copier_.was_read(ticket); }, true);
  ring_goal_ = pinned->ring_tail;
  awaits_ring_ = true;
}

void Channel::expect_rounds() {
  if (!has_rounds_.exchange(true)) quiet();
}

void Channel::await_learnt_slots(Call& call) {
  for (Doorbells& doorbells : std::span(pinned_.load()->doorbells, kLearntSlots)) {
    const u64 round = observe(doorbells.fired);
    call.drive_until([&] { return observe(doorbells.done) >= round; });
  }
}

void Channel::quiet() {
  Call call(*this);
  find_ring_tail(call);
  if (has_rounds_) await_learnt_slots(call);
  const u64 goal = tracker_.next();
  const auto ring_done = [&] { return !awaits_ring_ || reached(tracker_.completed_position(), ring_goal_); };
  call.drive_until([&] { return tracker_.closed_before(goal) && ring_done(); });
  awaits_ring_ = false;
  if (tracker_.next() == goal || tracker_.empty()) busy_ = mixed_ = false;
}

}  // namespace kshmem
