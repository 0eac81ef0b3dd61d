#include "stripes.hpp"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

#include "src/support/backoff.hpp"
#include "src/support/cores.hpp"
#include "src/support/thread.hpp"
#include "wire.hpp"

namespace kshmem {
namespace {

constexpr std::size_t kLeastStriped = 96 << 10;
// A large batch is announced by the start of its own header, which is shorter than any batch.
constexpr std::size_t kAnnouncementBytes = offsetof(wire::Header, acknowledged);

// The receiver reads words one by one, which is quicker if its own core has copied them. The first record stands for
// all.
bool is_for_a_stripe(std::span<const char> batch) {
  if (batch.size() < kLeastStriped) return false;
  wire::Record first{};
  std::memcpy(&first, batch.data() + sizeof(wire::Header), sizeof(first));
  const bool is_array = !wire::is_amo(first.kind) && first.bytes > sizeof(u64);
  return is_array || Command{first.command}.ordered();
}

struct Message {
  void* tag;
  std::span<char> data;
  int pe;  // -1 for one that is being received
  std::uint32_t label;
  int parts;  // that have yet to finish
  const char* failure = nullptr;
};

// A thread with its transport.
class Stripe {
 public:
  Stripe(std::unique_ptr<Transport> transport, int core)
      : transport_(std::move(transport)),
        core_(core),
        thread_(start_thread("kshmem-stripe", [this](const std::stop_token& stop) { run(stop); })) {}

  void start(Message* message) {
    {
      const std::lock_guard lock(mutex_);
      given_.push_back(message);
      has_work_ = true;
    }
    wake_.notify_one();
  }

  void halt() { thread_ = {}; }

  void collect(std::vector<Transport::Event>& events) {
    if (!has_news_.load(std::memory_order_relaxed)) return;
    const std::lock_guard lock(mutex_);
    if (!problem_.empty()) throw Error(problem_);
    events.insert(events.end(), finished_.begin(), finished_.end());
    finished_.clear();
    has_news_ = false;
  }

 private:
  // Returns whether any message is under way.
  bool turn(Backoff& backoff) {
    if (has_work_.load(std::memory_order_relaxed)) {
      const std::lock_guard lock(mutex_);
      for (Message* message : std::exchange(given_, {})) waiting_[message->pe < 0 ? 0 : 1].push_back(message);
      has_work_ = false;
      backoff.reset();
    }
    for (auto& queue : waiting_) {
      for (; !queue.empty(); queue.pop_front(), ++started_) {
        Message* next = queue.front();
        if (!(next->pe < 0 ? transport_->receive(next->data, next->label, next)
                           : transport_->send(next->pe, next->data, next->label, next)))
          break;
      }
    }
    Transport::Event events[8];
    if (const std::size_t count = transport_->poll(events); count != 0) {
      const std::lock_guard lock(mutex_);
      finished_.insert(finished_.end(), events, events + count);
      has_news_ = true;
      started_ -= count;
      backoff.reset();
    }
    return started_ != 0 || !waiting_[0].empty() || !waiting_[1].empty();
  }

  void run(const std::stop_token& stop) {
    const std::string problem = attempt([&] {
      visit_core(core_);
      for (Backoff backoff; !stop.stop_requested(); backoff.pause()) {
        // A thread that spins without yielding, as CUDA's waits do, keeps a shared core for milliseconds.
        if (backoff.has_lost_core()) visit_core(++core_);
        if (turn(backoff) || !backoff.sleeps()) continue;
        // It still polls now and then, since the transport may owe another PE an answer.
        std::unique_lock lock(mutex_);
        if (!wake_.wait_for(lock, stop, std::chrono::milliseconds(20), [&] { return !given_.empty(); })) continue;
        lock.unlock();
        visit_core(core_);  // Linux tends to wake a thread on its waker's core, and that one is busy
        backoff.reset();
      }
    });
    const std::lock_guard lock(mutex_);
    problem_ = problem;
    has_news_ = true;
  }

  std::unique_ptr<Transport> transport_;
  int core_;
  std::deque<Message*> waiting_[2];
  std::size_t started_ = 0;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<Message*> given_;
  std::vector<Transport::Event> finished_;
  std::string problem_;
  std::atomic<bool> has_work_ = false, has_news_ = false;
  std::jthread thread_;
};

// The buffer that an announcement arrives in goes on to take the message, so buffers are still taken up in order.
class Striped final : public TransportWrapper {
 public:
  Striped(std::unique_ptr<Transport> main, std::vector<std::unique_ptr<Transport>> stripes, int rank_on_host,
          bool for_bulk)
      : TransportWrapper(std::move(main)), facts_(inner().facts()) {
    facts_.suits_hosts = facts_.suits_hosts && !for_bulk;  // several threads copy faster
    for (auto& transport : stripes)
      stripes_.emplace_back(std::move(transport), static_cast<int>(rank_on_host * stripes.size() + stripes_.size()));
  }

  bool send(int pe, std::span<const char> data, std::uint32_t label, void* tag) override {
    const bool large = is_for_a_stripe(data);
    Message* message = make({tag, {const_cast<char*>(data.data()), data.size()}, pe, 0, large ? 2 : 1});
    if (!inner().send(pe, large ? data.first(kAnnouncementBytes) : data, label, message)) return give_up(message);
    if (large) hand_over(message);
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t label, void* tag) override {
    Message* message = make({tag, buffer, -1, 0, 1});
    return inner().receive(buffer, label, message) || give_up(message);
  }

  bool transfer(const Transfer& transfer, void* tag) override {
    Message* message = make({tag, {}, transfer.pe, 0, 1});
    return inner().transfer(transfer, message) || give_up(message);
  }

  std::size_t poll(std::span<Event> events) override {
    for (const Event& event : events.first(inner().poll(events))) {
      auto* message = static_cast<Message*>(event.tag);
      if (message->pe < 0 && event.bytes == kAnnouncementBytes) {
        hand_over(message);
      } else {
        finished_.push_back(event);
      }
    }
    for (Stripe& stripe : stripes_) stripe.collect(finished_);
    std::size_t filled = 0;
    for (; !finished_.empty() && filled < events.size(); finished_.pop_back()) {
      auto* message = static_cast<Message*>(finished_.back().tag);
      if (finished_.back().failure != nullptr) message->failure = finished_.back().failure;
      if (--message->parts != 0) continue;
      events[filled++] = {message->tag, finished_.back().bytes, message->failure, message->pe};
      idle_.push_back(message);
    }
    return filled;
  }

  void halt() override {
    for (Stripe& stripe : stripes_) stripe.halt();
  }

  const Facts& facts() const override { return facts_; }

 private:
  Message* make(const Message& message) {
    if (idle_.empty()) return &messages_.emplace_back(message);
    Message* place = idle_.back();
    idle_.pop_back();
    return &(*place = message);
  }

  bool give_up(Message* message) {
    idle_.push_back(message);
    return false;
  }

  void hand_over(Message* message) {
    wire::Header header{};
    std::memcpy(&header, message->data.data(), kAnnouncementBytes);
    message->label = header.source << 8 | (2 * header.sequence + static_cast<u32>(header.message_class)) % 256;
    stripes_[header.sequence % stripes_.size()].start(message);
  }

  std::deque<Message> messages_;
  std::vector<Message*> idle_;
  std::vector<Event> finished_;
  Facts facts_;
  std::deque<Stripe> stripes_;
};

}  // namespace

std::unique_ptr<Transport> add_stripes(std::unique_ptr<Transport> main, std::vector<std::unique_ptr<Transport>> stripes,
                                       int rank_on_host, bool for_bulk) {
  return std::make_unique<Striped>(std::move(main), std::move(stripes), rank_on_host, for_bulk);
}

}  // namespace kshmem
