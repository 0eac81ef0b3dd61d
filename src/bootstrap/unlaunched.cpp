// The bootstrap of PEs that have met at a rendezvous. With no launcher to end the job, a PE whose neighbour goes
// without a goodbye ends too, and so in turn do all.
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>

#include "rendezvous.hpp"
#include "src/support/thread.hpp"
#include "tree.hpp"

namespace kshmem {
namespace {

// Each message begins with one of these.
constexpr char kData = 'd', kGoodbye = 'g', kEnd = 'e';

class Unlaunched final : public Tree {
 public:
  Unlaunched(Invitation invitation, int rank, int size, Ending ending)
      : Tree(rank, size), name_(invitation.name), ending_(std::move(ending)) {
    if (!stopping_) throw_system_error("cannot make an event");
    join(std::move(invitation));
    thread_ = start_thread("kshmem-tree", [this] { listen(); });
  }

  ~Unlaunched() override {
    tell_all({kGoodbye});
    eventfd_write(stopping_.get(), 1);
  }

  const char* name() const override { return name_; }
  bool outlasts_finalize() const override { return false; }
  void abort(int status) noexcept override { tell_all({kEnd, static_cast<char>(status)}); }

 private:
  struct Neighbour {
    int rank;
    Socket socket;
    std::deque<std::string> mail;
    bool gone = false;
  };

  // A child may call before the rendezvous does. Connections without the secret are dropped.
  void join(Invitation invitation) {
    Socket& host = invitation.host;
    const Socket listener = Socket::listen(host.address().sibling());
    const Greeting greeting{invitation.secret, rank(), size(), listener.address()};
    if (!host.send_value(greeting) || !host.receive(0, -1)) throw Error(invitation.refusal);
    host = Socket();

    for (std::size_t missing = children().size() + 1; missing > 0;) {
      auto visitor = listener.accept(1000);
      const auto message = visitor ? visitor->receive(sizeof(Introduction), 2000) : std::nullopt;
      if (!visitor || !message || !message->starts_with(bytes_of(invitation.secret))) continue;
      --missing;
      if (message->size() == sizeof(Greeting)) {
        neighbours_.push_back({value_of<Greeting>(*message).rank, std::move(*visitor), {}});
        continue;
      }
      const auto introduction = value_of<Introduction>(*message);
      if (introduction.problem[0] != 0)
        throw Error(
            std::string_view(introduction.problem, strnlen(introduction.problem, sizeof(introduction.problem))));
      if (rank() == 0) continue;
      neighbours_.push_front({parent(), Socket::connect(introduction.parent), {}});
      neighbours_.front().socket.send_value(greeting);
    }
  }

  void tell(const Neighbour& neighbour, const std::string& message) {
    const std::lock_guard lock(sending_);
    neighbour.socket.send(message);  // the listening thread finds out if it is gone
  }

  void tell_all(const std::string& message) {
    for (const Neighbour& neighbour : neighbours_) tell(neighbour, message);
  }

  Neighbour& neighbour_of(int pe) { return *std::ranges::find(neighbours_, pe, &Neighbour::rank); }

  void send_to(int pe, const std::string& message) override { tell(neighbour_of(pe), kData + message); }

  std::string receive_from(int pe) override {
    Neighbour& neighbour = neighbour_of(pe);
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !neighbour.mail.empty() || neighbour.gone; });
    if (neighbour.mail.empty()) throw Error("PE ", neighbour.rank, " has already finalized");
    std::string message = std::move(neighbour.mail.front());
    neighbour.mail.pop_front();
    return message;
  }

  void read_from(Neighbour& neighbour) {
    const auto message = neighbour.socket.receive(kLongestMessage, -1);
    if (!message || message->empty()) return ending_(text("PE ", neighbour.rank, " has ended without finalizing"), 1);
    if (message->front() == kEnd) return ending_({}, static_cast<unsigned char>(message->back()));
    const std::lock_guard lock(mutex_);
    neighbour.gone = message->front() == kGoodbye;
    if (!neighbour.gone) neighbour.mail.push_back(message->substr(1));
    arrived_.notify_all();
  }

  void listen() {
    for (;;) {
      std::vector<pollfd> watched;
      watched.reserve(neighbours_.size() + 1);
      for (const Neighbour& neighbour : neighbours_)
        watched.push_back({neighbour.gone ? -1 : neighbour.socket.descriptor(), POLLIN, 0});
      watched.push_back({stopping_.get(), POLLIN, 0});
      if (poll(watched.data(), watched.size(), -1) <= 0) continue;
      if (watched.back().revents != 0) return;
      for (std::size_t i = 0; i < neighbours_.size(); ++i) {
        if (watched[i].revents != 0) read_from(neighbours_[i]);
      }
    }
  }

  const char* name_;
  Ending ending_;
  std::deque<Neighbour> neighbours_;
  std::mutex mutex_, sending_;
  std::condition_variable arrived_;
  Descriptor stopping_{eventfd(0, EFD_CLOEXEC)};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_at(Invitation invitation, int rank, int size, Ending ending) {
  return std::make_unique<Unlaunched>(std::move(invitation), rank, size, std::move(ending));
}

std::unique_ptr<Bootstrap> join_by_id(const UniqueId& id, int rank, int size, Ending ending) {
  if (id.magic != UniqueId::kMagic) throw Error("the id is not from nvshmemx_get_uniqueid; was it sent to this rank?");
  if (size < 1 || rank < 0 || rank >= size) throw Error("rank ", rank, " does not fit a job of ", size);
  Socket host;
  const std::string problem = attempt([&] { host = Socket::connect(id.address); });
  if (!problem.empty()) throw Error(problem, "; has the process that made the id ended? See also KSHMEM_ID_INTERFACE");
  return join_at({std::move(host), id.secret, "a unique id",
                  "the process that made the id turned this one away; the id is damaged, or from an earlier job"},
                 rank, size, std::move(ending));
}

}  // namespace kshmem
