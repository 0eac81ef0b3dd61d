// The bootstrap from a unique id: a tree of TCP connections. With no launcher to end the job, a PE whose neighbour goes
// without a goodbye ends too, and so in turn do all.
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <ranges>

#include "bootstrap.hpp"
#include "rendezvous.hpp"
#include "src/support/thread.hpp"

namespace kshmem {
namespace {

// Each message begins with one of these.
constexpr char kData = 'd', kGoodbye = 'g', kEnd = 'e';
constexpr std::size_t kLongestMessage = std::size_t{1} << 30;

void pack(std::string& parcel, int rank, const std::string& bytes) {
  const std::uint32_t head[] = {static_cast<std::uint32_t>(rank), static_cast<std::uint32_t>(bytes.size())};
  parcel.append(reinterpret_cast<const char*>(head), sizeof(head)).append(bytes);
}

std::vector<std::string> unpack(const std::string& parcel, int size) {
  std::vector<std::string> all(static_cast<std::size_t>(size));
  std::uint32_t head[2];
  for (std::size_t at = 0; at + sizeof(head) <= parcel.size(); at += sizeof(head) + head[1]) {
    std::memcpy(head, parcel.data() + at, sizeof(head));
    all.at(head[0]) = parcel.substr(at + sizeof(head), head[1]);
  }
  return all;
}

class Tree final : public Bootstrap {
 public:
  Tree(const UniqueId& id, int rank, int size, Ending ending) : rank_(rank), size_(size), ending_(std::move(ending)) {
    if (!stopping_) throw_system_error("cannot make an event");
    join(id);
    thread_ = start_thread("kshmem-tree", [this] { listen(); });
  }

  ~Tree() override {
    tell_all({kGoodbye});
    eventfd_write(stopping_.get(), 1);
  }

  const char* name() const override { return "a unique id"; }
  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::vector<std::string> gather(const std::string& mine) override {
    std::string parcel;
    pack(parcel, rank_, mine);
    return unpack(circulate(parcel), size_);
  }

  void synchronize() override { circulate({}); }
  void abort(int status) noexcept override { tell_all({kEnd, static_cast<char>(status)}); }

 private:
  struct Neighbour {
    int rank;
    Socket socket;
    std::deque<std::string> mail;
    bool gone = false;
  };

  // A child may call before the rendezvous does. Connections without the secret are dropped.
  void join(const UniqueId& id) {
    Socket host;
    const std::string problem = attempt([&] { host = Socket::connect(id.address); });
    if (!problem.empty())
      throw Error(problem, "; has the process that made the id ended? See also KSHMEM_ID_INTERFACE");
    const Socket listener = Socket::listen(host.address().host());
    const Greeting greeting{id.secret, rank_, size_, listener.address()};
    if (!host.send_value(greeting) || !host.receive(0, -1)) {
      throw Error("the process that made the id turned this one away; the id is damaged, or from an earlier job");
    }
    host = Socket();

    const auto children = std::clamp<long long>(size_ - (1LL * rank_ * kBranches + 1), 0, kBranches);
    for (long long missing = children + 1; missing > 0;) {
      auto visitor = listener.accept(1000);
      const auto message = visitor ? visitor->receive(sizeof(Introduction), 2000) : std::nullopt;
      if (!visitor || !message ||
          message->compare(0, sizeof(Secret), reinterpret_cast<const char*>(&id.secret), sizeof(Secret)) != 0)
        continue;
      --missing;
      if (message->size() == sizeof(Greeting)) {
        Greeting child{};
        std::memcpy(&child, message->data(), sizeof(child));
        neighbours_.push_back({child.rank, std::move(*visitor), {}});
        continue;
      }
      Introduction introduction{};
      std::memcpy(&introduction, message->data(), message->size());
      if (introduction.problem[0] != 0)
        throw Error(
            std::string_view(introduction.problem, strnlen(introduction.problem, sizeof(introduction.problem))));
      if (rank_ == 0) continue;
      neighbours_.push_front({(rank_ - 1) / kBranches, Socket::connect(introduction.parent), {}});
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

  std::string next_from(Neighbour& neighbour) {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !neighbour.mail.empty() || neighbour.gone; });
    if (neighbour.mail.empty()) throw Error("PE ", neighbour.rank, " has already finalized");
    std::string message = std::move(neighbour.mail.front());
    neighbour.mail.pop_front();
    return message;
  }

  // Up the tree, gathering, and down again.
  std::string circulate(std::string parcel) {
    const auto children = std::ranges::subrange(neighbours_.begin() + (rank_ != 0 ? 1 : 0), neighbours_.end());
    for (Neighbour& child : children) parcel += next_from(child);
    if (rank_ != 0) {
      tell(neighbours_.front(), kData + parcel);
      parcel = next_from(neighbours_.front());
    }
    for (const Neighbour& child : children) tell(child, kData + parcel);
    return parcel;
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

  int rank_, size_;
  Ending ending_;
  std::deque<Neighbour> neighbours_;  // the parent first
  std::mutex mutex_, sending_;
  std::condition_variable arrived_;
  Descriptor stopping_{eventfd(0, EFD_CLOEXEC)};
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_by_id(const UniqueId& id, int rank, int size, Ending ending) {
  if (id.magic != UniqueId::kMagic) throw Error("the id is not from nvshmemx_get_uniqueid; was it sent to this rank?");
  if (size < 1 || rank < 0 || rank >= size) throw Error("rank ", rank, " does not fit a job of ", size);
  return std::make_unique<Tree>(id, rank, size, std::move(ending));
}

}  // namespace kshmem
