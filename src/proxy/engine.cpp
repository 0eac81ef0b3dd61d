#include "engine.hpp"

#include "src/diagnostics/wait_scope.hpp"

namespace kshmem {

// A host call's hold on the engine.
class Engine::Call {
 public:
  explicit Call(Engine& engine) : engine_(engine) {
    engine.callers_.fetch_add(1, std::memory_order_relaxed);
    // Those who only poll give way within a turn, which is shorter than being woken.
    lock_ = std::unique_lock(engine.mutex_, std::try_to_lock);
    if (!lock_ && engine.own_cores_) {
      const Clock::time_point until = Clock::now() + std::chrono::microseconds(30);
      for (Backoff backoff(true); !lock_.try_lock() && Clock::now() < until;) backoff.pause();
    }
    if (!lock_) lock_.lock();
    engine.driven_.store(true, std::memory_order_relaxed);
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { engine_.callers_.fetch_sub(1, std::memory_order_relaxed); }

  // `exclusive` keeps other threads out meanwhile.
  template <class Done>
  void drive_until(Done done, bool exclusive = false) {
    WaitScope scope;
    for (Backoff backoff(engine_.own_cores_); !done();) {
      if (scope.due()) scope.note(Stall::of(Stall::operations));
      if (engine_.turn()) backoff.reset();
      if (done()) return;
      // The proxy thread must not be left work that would have it call into the application's GPU context.
      const bool let_go = !exclusive && engine_.isolated_;
      if (let_go) lock_.unlock();
      backoff.pause();
      if (let_go) lock_.lock();
    }
  }

  // Small operations gather in the open batch for as long as an earlier one is on its way.
  void issued(int pe) {
    engine_.busy_.store(true, std::memory_order_release);
    if (engine_.stores_.load(std::memory_order_relaxed) || pe == engine_.my_pe_)
      engine_.mixed_ = engine_.mixed_ || engine_.spaces_[kHostHeap].mapped(pe);
    if (!engine_.isolated_) {
      const u64 goal = engine_.ledger_.next();
      drive_until([&] { return engine_.ledger_.closed_before(goal); });
    } else if (engine_.carrier_.link_is_clear(pe) || ++engine_.calls_since_turn_ >= 4096) {
      engine_.haulier_.advance();
      engine_.copier_.flush();
      engine_.carrier_.flush();
      if (engine_.calls_since_turn_ >= 4096) engine_.turn();
    }
  }

 private:
  Engine& engine_;
  std::unique_lock<std::mutex> lock_;
};

Engine::Engine(int my_pe, int n_pes, const Spaces& spaces, bool own_cores)
    : spaces_(spaces),
      my_pe_(my_pe),
      n_pes_(n_pes),
      own_cores_(own_cores),
      inbox_(copier_, my_pe),
      carrier_(my_pe, n_pes, ledger_, copier_),
      haulier_(carrier_, ledger_, copier_),
      initiator_(n_pes, carrier_, ledger_, copier_, registry_, haulier_),
      executor_(my_pe, n_pes, spaces, carrier_, copier_, inbox_, registry_) {}

void Engine::set_transport(std::unique_ptr<Transport> transport) {
  const Call call(*this);
  carrier_.set_transport(std::move(transport));
  in_use_ = true;
}

void Engine::use_transport_for(int pe) {
  const Call call(*this);
  carrier_.use_transport_for(pe);
}

void Engine::attach_gpu(Aperture& aperture, bool isolated, Pinned& pinned, Control* control) {
  const Call call(*this);
  copier_.attach(aperture, pinned);
  inbox_.attach(pinned, control);
  if (shuffler_) shuffler_->attach(pinned);
  ring_.emplace(n_pes_, pinned, spaces_, initiator_, ledger_);
  control_ = control;
  isolated_ = isolated;
  pinned_ = &pinned;
}

void Engine::isolate(Aperture& aperture) {
  Call call(*this);
  call.drive_until([&] { return ledger_.empty() && copier_.idle(); });
  copier_.attach(aperture, *pinned_);
  isolated_ = true;
}

void Engine::shuffle(u64 seed) {
  const Call call(*this);
  initiator_.set_detour(&shuffler_.emplace(kshmem::stir(seed) + static_cast<u64>(my_pe_), n_pes_, initiator_, carrier_,
                                           ledger_, copier_));
  stores_ = false;
  in_use_ = true;
}

void Engine::set_tenant(Tenant* tenant) {
  const Call call(*this);
  tenant_ = tenant;
  executor_.set_tenant(tenant);
}

void Engine::exclusively(const std::function<void()>& step) {
  const Call call(*this);
  step();
}

const Transport::NearRegion& Engine::register_chunk(Address address, const DeviceMemory& memory) {
  const Call call(*this);
  return *registry_.add(*carrier_.transport(), address, memory).region;
}

void Engine::try_transfers(int pe, const std::string& key, Address address, u64 bytes) {
  const u64 offset = offset_of(address);
  constexpr std::chrono::seconds kPatience{10};
  Call call(*this);
  const Registry::Chunk& chunk = *registry_.at(address);
  Registry::FarChunk& theirs = registry_.of(pe, chunk);
  theirs.region = carrier_.transport()->reach(pe, key);
  theirs.asked = true;
  const auto deadline = Clock::now() + kPatience;
  for (const bool write : {true, false}) {
    char* here = chunk.start + offset + (write ? 0 : 2 * bytes);
    haulier_.add({{write, pe, chunk.region.get(), here, theirs.region.get(), offset + bytes, bytes},
                  carrier_.seal(pe),
                  nullptr,
                  &trials_,
                  spaces_.on_gpu(address),
                  true});
    call.drive_until([&] { return trials_ == 0 || Clock::now() > deadline; });
    const std::string failure = trials_ != 0 ? "no answer within 10 s" : haulier_.take_trial_failure();
    if (!failure.empty()) throw Error("a trial ", write ? "write" : "read", " failed: ", failure);
  }
}

void Engine::use_registered_chunks(u32 space) {
  const Call call(*this);
  initiator_.use_registry(space);
}

void Engine::forget_chunks() {
  const Call call(*this);
  registry_.clear();
}

bool Engine::turn() {
  calls_since_turn_ = 0;
  bool moved = copier_.poll();
  moved |= carrier_.poll(arrived_, hauled_);
  for (const Transport::Event& event : hauled_) haulier_.finish(event);
  hauled_.clear();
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
  if (tenant_ != nullptr) moved |= tenant_->advance(initiator_, ledger_);
  if (shuffler_) moved |= shuffler_->advance();
  moved |= haulier_.advance();
  copier_.flush();
  moved |= carrier_.flush();
  if (ring_) ring_->publish_cursors();
  return moved;
}

bool Engine::progress() {
  if (!in_use_.load(std::memory_order_relaxed)) return false;
  driven_.store(true, std::memory_order_relaxed);
  return serve();
}

bool Engine::serve() {
  if (callers_.load(std::memory_order_relaxed) != 0) return false;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return lock && turn();
}

bool Engine::unless_blocked(const std::function<void()>& step) {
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

bool Engine::peek(int pe, Address from, std::span<char> to) {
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

Engine::Backlog Engine::backlog() {
  Backlog backlog;
  if (!in_use_ && pinned_ == nullptr) return backlog;
  unless_blocked([&] {
    if (ledger_.empty()) return;
    backlog.oldest = ledger_.first() + 1;
    backlog.pes = carrier_.debtors();
  });
  return backlog;
}

void Engine::put(int pe, Address to, Local from, u64 bytes, Completion completion) {
  Call call(*this);
  const u64 hauls = haulier_.ticket();
  for (u64 done = 0, taken = 0; done < bytes; done += taken) {
    taken = 0;
    call.drive_until([&] {
      return taken != 0 || (taken = initiator_.put(pe, to + done, from + done, bytes - done, completion)) != 0;
    });
    if (taken >= wire::kMaxPayload) turn();  // this piece travels while the next is copied
  }
  const Initiator::Sources sources = initiator_.sources();
  call.issued(pe);
  if ((from.on_gpu || sources.haul_ticket != hauls) && completion == Completion::blocking)
    call.drive_until([&] { return initiator_.are_free(sources); });
}

void Engine::get(int pe, Address from, Local to, u64 bytes, Completion completion) {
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

void Engine::word(int pe, Command command, Address address, u64 operand, u64 expected, Local result,
                  Completion completion) {
  Call call(*this);
  u32 outstanding = 0;
  const Initiator::Reply reply{result, completion == Completion::blocking ? &outstanding : nullptr};
  // The standard does not promise that a fetch sees the caller's earlier updates, but programs count on it.
  if (command.fetches() && completion == Completion::blocking) initiator_.order();
  bool taken = false;
  call.drive_until([&] {
    return taken || (taken = initiator_.word(pe, command, address, operand, expected, reply, command.size()));
  });
  call.issued(pe);
  call.drive_until([&] { return outstanding == 0; });
}

void Engine::copy_on_gpu(void* to, const void* from, u64 bytes) {
  Call call(*this);
  const u64 ticket = copier_.copy(to, from, bytes);
  call.drive_until([&] { return copier_.written(ticket); });
}

std::string Engine::lease(int pe, u32 id, Address address, u64 bytes) {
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

void Engine::fence() {
  {
    const Call call(*this);
    initiator_.fence();
    if (!mixed_ && !has_rounds_ && !awaits_ring_ && (pinned_ == nullptr || observe(pinned_.load()->ring_used) == 0))
      return;
  }
  quiet();  // a later direct store would overtake what is on its way
}

// A running kernel may leave a gap in the ring before the messages of a finished one, so only the tail tells.
void Engine::find_ring_tail(Call& call) {
  Pinned* pinned = pinned_;
  if (pinned == nullptr || observe(pinned->ring_used) == 0) return;
  busy_ = true;
  std::atomic_ref(pinned->ring_used).store(0);
  const u64 ticket = copier_.read(&pinned->ring_tail, &control_->ring_tail, sizeof(u32));
  call.drive_until([&] { return copier_.was_read(ticket); }, true);
  ring_goal_ = pinned->ring_tail;
  awaits_ring_ = true;
}

void Engine::expect_rounds() {
  if (!has_rounds_.exchange(true)) quiet();
}

void Engine::await_learnt_slots(Call& call) {
  for (Doorbells& doorbells : std::span(pinned_.load()->doorbells, kLearntSlots)) {
    const u64 round = observe(doorbells.fired);
    call.drive_until([&] { return observe(doorbells.done) >= round; });
  }
}

void Engine::quiet() {
  Call call(*this);
  find_ring_tail(call);
  if (has_rounds_) await_learnt_slots(call);
  const u64 goal = ledger_.next();
  const auto ring_done = [&] { return !awaits_ring_ || reached(ledger_.completed_position(), ring_goal_); };
  call.drive_until([&] { return ledger_.closed_before(goal) && ring_done(); });
  awaits_ring_ = false;
  if (ledger_.next() == goal || ledger_.empty()) busy_ = mixed_ = false;
}

}  // namespace kshmem
