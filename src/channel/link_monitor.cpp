#include "link_monitor.hpp"

#include "per_pe.hpp"
#include "src/channel/am/buffer_pool.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/net/limits.hpp"
#include "src/support/backoff.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

constexpr std::chrono::seconds kBetweenChecks{1};
constexpr u32 kPollsPerClockReading = 32;
// A message may lag behind the question about it, as a large one on a stripe does.
constexpr u32 kShortAnswersOfALoss = 6;
constexpr u32 kChecksWithoutDescriptors = 3;

constexpr u32 kClasses = 2;

struct CountMessage {
  static constexpr std::size_t kBytes = 13;  // no batch is so short, and no stripe's announcement so long
  u32 source;
  u32 received[kClasses];  // all batches from the other end up to these
  bool is_answer;
};

// The batches of one class between two PEs, in both directions.
struct Stream {
  static constexpr u32 kRemembered = 64;
  u32 posted = 0, sent = 0, asked_about = 0, confirmed = 0;
  u32 received = 0;
  std::vector<u32> early;
  std::array<u8, kRemembered> kinds{};  // of each batch's first record, plus 1

  void post(const wire::Header& header, std::span<const char> batch) {
    wire::Kind kind{};
    const bool empty = batch.size() == sizeof(header);
    if (!empty) std::memcpy(&kind, batch.data() + sizeof(header), sizeof(kind));
    kinds[(posted = header.sequence) % kRemembered] = empty ? 0 : static_cast<u8>(kind) + 1;
  }
  void receive(u32 sequence) {
    if (sequence != received + 1) return early.push_back(sequence);
    for (++received; !early.empty() && std::erase(early, received + 1) != 0;) ++received;
  }
  const char* name_of(u32 sequence) const {
    if (posted - sequence >= kRemembered) return "a batch of operations";
    if (kinds[sequence % kRemembered] == 0) return "an acknowledgement";
    const auto kind = static_cast<wire::Kind>(kinds[sequence % kRemembered] - 1);
    if (wire::is_amo(kind)) return "an atomic, signal or single word";
    if (kind == wire::Kind::get) return "a get";
    return kind == wire::Kind::reply ? "the reply to a get or atomic" : "a put";
  }
};

class LinkMonitor final : public TransportWrapper {
 public:
  LinkMonitor(std::unique_ptr<Transport> inner, int my_pe, int n_pes)
      : TransportWrapper(std::move(inner)), my_pe_(my_pe), n_pes_(n_pes), links_(n_pes) {}

  bool send(int pe, std::span<const char> message, std::uint32_t label, void* tag) override {
    Link& link = links_[pe];
    const wire::Header& header = static_cast<am::Batch*>(static_cast<EventTag*>(tag))->header;
    Stream& stream = link.streams[static_cast<u32>(header.message_class)];
    stream.post(header, message);
    watch(pe, link);
    try {
      link.refused = !inner().send(pe, message, label, tag);
    } catch (const std::exception& error) {
      fail_link(my_pe_, pe, stream.name_of(header.sequence), inner(), error.what());
    }
    return !link.refused;
  }

  std::size_t poll(std::span<Event> events) override {
    std::size_t kept = 0;
    for (const Event& event : events.first(inner().poll(events))) {
      if (passes_on(event)) events[kept++] = event;
    }
    if (!emptied_.empty() || !to_answer_.empty()) [[unlikely]]
      catch_up();
    if (++polls_ % kPollsPerClockReading == 0 && Clock::now() >= next_check_) [[unlikely]]
      check_links();
    return kept;
  }

 private:
  struct Link {
    Stream streams[kClasses];
    u32 short_answers = 0, checks_unanswered = 0;
    const char* missing = nullptr;
    bool watched = false, refused = false, awaits_answer = false;
    CountMessage question{}, answer{};

    bool confirmed() const {
      return streams[0].confirmed == streams[0].sent && streams[1].confirmed == streams[1].sent;
    }
  };

  void watch(int pe, Link& link) {
    if (!std::exchange(link.watched, true)) watched_.push_back(pe);
  }

  bool send_count(int pe, const CountMessage& message) {
    try {
      return inner().send(pe, {reinterpret_cast<const char*>(&message), CountMessage::kBytes}, 0, &count_tag_);
    } catch (const std::exception& error) {
      fail(pe, error.what());
    }
  }

  // Names the first operation that is not known to have arrived.
  [[noreturn]] void fail(int pe, std::string_view cause) {
    const Link& link = links_[pe];
    const Stream& stream = link.streams[link.streams[0].confirmed != link.streams[0].posted ? 0 : 1];
    const char* first = stream.confirmed != stream.posted ? stream.name_of(stream.confirmed + 1) : "a check of it";
    fail_link(my_pe_, pe, link.missing != nullptr ? link.missing : first, inner(), cause);
  }

  bool passes_on(const Event& event) {
    auto* tag = static_cast<EventTag*>(event.tag);
    if (tag->kind == EventTag::Kind::transfer) return true;
    if (tag == &count_tag_) {
      if (event.failure != nullptr) fail(event.pe, event.failure);
      return false;
    }
    auto* batch = static_cast<am::Batch*>(tag);
    if (tag->kind == EventTag::Kind::send) {
      Link& link = links_[batch->pe];
      Stream& stream = link.streams[static_cast<u32>(batch->header.message_class)];
      if (event.failure != nullptr)
        fail_link(my_pe_, batch->pe, stream.name_of(batch->header.sequence), inner(), event.failure);
      if (reached(batch->header.sequence, stream.sent)) stream.sent = batch->header.sequence;
      watch(batch->pe, link);
      return true;
    }
    if (event.failure == nullptr && event.bytes != CountMessage::kBytes) {
      const wire::Header header = wire::decode_header({batch->data, event.bytes}, n_pes_);
      links_[static_cast<int>(header.source)].streams[static_cast<u32>(header.message_class)].receive(header.sequence);
      return true;
    }
    // A receive that has failed does not tell its sender, who finds the message missing.
    if (event.failure == nullptr) accept(batch->data);
    emptied_.push_back(batch);
    return false;
  }

  void accept(const char* bytes) {
    CountMessage message{};
    std::memcpy(&message, bytes, offsetof(CountMessage, is_answer));
    if (message.source >= static_cast<u32>(n_pes_)) wire::refuse("a source that is no PE");
    const auto pe = static_cast<int>(message.source);
    if (bytes[offsetof(CountMessage, is_answer)] == 0) return to_answer_.push_back(pe);
    Link& link = links_[pe];
    if (!std::exchange(link.awaits_answer, false)) return;
    const char* missing = nullptr;
    for (u32 i = kClasses; i-- > 0;) {
      Stream& stream = link.streams[i];
      const bool whole = reached(message.received[i], stream.asked_about);
      stream.confirmed = whole ? stream.asked_about : message.received[i];
      if (!whole) missing = stream.name_of(stream.confirmed + 1);
    }
    if (missing == nullptr || link.missing == nullptr) link.missing = missing;
    link.short_answers = missing != nullptr ? link.short_answers + 1 : 0;
    if (link.short_answers == kShortAnswersOfALoss) fail(pe, "its message was lost, as when a connection is reset");
  }

  void catch_up() {
    std::erase_if(emptied_, [&](am::Batch* batch) {
      return inner().receive({batch->data, batch->capacity}, 0, static_cast<EventTag*>(batch));
    });
    std::erase_if(to_answer_, [&](int pe) {
      Link& link = links_[pe];
      link.answer = {static_cast<u32>(my_pe_), {link.streams[0].received, link.streams[1].received}, true};
      return send_count(pe, link.answer);
    });
  }

  // A question may be lost too, so it is repeated, but ever more rarely, since the PE may only be stopped.
  void ask(int pe, Link& link) {
    if (link.awaits_answer && !std::has_single_bit(++link.checks_unanswered)) return;
    link.question = {static_cast<u32>(my_pe_), {}, false};
    if (!send_count(pe, link.question) || std::exchange(link.awaits_answer, true)) return;
    link.checks_unanswered = 0;
    for (Stream& stream : link.streams) {
      if (link.short_answers == 0) stream.asked_about = stream.sent;
    }
  }

  void check_links() {
    next_check_ = Clock::now() + kBetweenChecks;
    check_descriptors();
    std::erase_if(watched_, [&](int pe) {
      Link& link = links_[pe];
      if (!link.confirmed()) ask(pe, link);
      link.watched = !link.confirmed() || link.refused;
      return !link.watched;
    });
  }

  // A library that can open no socket tries again for ever, whether it connects or accepts.
  void check_descriptors() {
    const std::string shortage = descriptor_shortage(1);
    checks_without_descriptors_ = shortage.empty() ? 0 : checks_without_descriptors_ + 1;
    if (checks_without_descriptors_ < kChecksWithoutDescriptors) return;
    for (const int pe : watched_) {
      if (links_[pe].refused && links_[pe].streams[0].sent + links_[pe].streams[1].sent == 0)
        fail(pe, "no connection can be made");
    }
    static std::atomic_flag warned;
    if (!warned.test_and_set()) say("warning", my_pe_, "no further PE can connect to this one: " + shortage);
  }

  int my_pe_, n_pes_;
  PerPe<Link> links_;
  std::vector<int> watched_, to_answer_;
  std::vector<am::Batch*> emptied_;  // receive buffers that the aggregator takes to be still posted
  EventTag count_tag_;
  u32 polls_ = 0, checks_without_descriptors_ = 0;
  Clock::time_point next_check_ = Clock::now() + kBetweenChecks;
};

}  // namespace

std::unique_ptr<Transport> monitor_links(std::unique_ptr<Transport> transport, int my_pe, int n_pes) {
  return std::make_unique<LinkMonitor>(std::move(transport), my_pe, n_pes);
}

void fail_link(int from, int to, std::string_view operation, const Transport& transport, std::string_view cause) {
  const std::string shortage = descriptor_shortage(2);
  throw Error("the link from PE ", from, " to PE ", to, " has failed in ", operation, ", over ",
              transport.description(), ": ", cause, "; ",
              shortage.empty() ? text("has PE ", to, " ended? If not, check the network and its firewalls") : shortage);
}

}  // namespace kshmem
