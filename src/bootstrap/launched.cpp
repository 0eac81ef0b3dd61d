// The bootstrap under a launcher. A launcher's fences are slow, and it keeps all that it has ever carried. So it serves
// for three rounds, in which the PEs connect to each other as a tree, and the tree carries the rest.
#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "launcher.hpp"
#include "node.hpp"
#include "rendezvous.hpp"
#include "src/diagnostics/messages.hpp"
#include "src/support/error.hpp"
#include "tree.hpp"

namespace kshmem {
namespace {

// After this the tree is given up. A PE that waits for a child allows for the child's own wait.
constexpr int kConnectMilliseconds = 3000, kChildMilliseconds = 6000;

class Launched final : public Tree {
 public:
  Launched(std::unique_ptr<Launcher> launcher, const std::string& interface)
      : Tree(launcher->rank(), launcher->size()), launcher_(std::move(launcher)) {
    if (size() == 1) return;
    const std::string problem = connect_tree(interface);
    if (problem.empty()) return;
    links_.clear();
    if (rank() == 0) {
      say("note", -1,
          text("the PEs cannot connect to each other, so they start through the launcher, which is slower: ", problem,
               ". Check the firewall, or name the network device with KSHMEM_ID_INTERFACE"));
    }
  }

  const char* name() const override { return launcher_->name(); }
  unsigned launcher_rounds() const override { return fences_; }
  void abort(int status) noexcept override { launcher_->abort(status); }

 private:
  // What a PE tells its neighbours first. The name of its host follows.
  struct Card {
    Secret secret;
    SocketAddress local;
    int padding = 0;
  };

  // A child's first message. If a PE below it could not connect, the cause follows.
  struct Report {
    Secret secret;
    int rank, padding = 0;
  };

  // Collective. Returns the key under which each PE's bytes can be had.
  std::string publish(const std::string& bytes) {
    std::string key = text("kshmem.", ++fences_);
    launcher_->put(key, bytes);
    launcher_->fence();
    return key;
  }

  // Collective. Returns the same problem on all PEs, or none. Neighbours on one host use a local socket, so a PE
  // listens on the network only if it has a child on another host, and only until that has come.
  std::string connect_tree(const std::string& interface) {
    const std::string host = host_identity();
    std::vector<Socket> listeners;
    Card card{};
    std::string problem = attempt([&] {
      card = {random_secret(), SocketAddress::local()};
      if (!children().empty()) listeners.push_back(Socket::listen(card.local));
    });
    const std::string cards = publish(bytes_of(card) + host);
    const auto is_remote = [&](int pe) { return launcher_->get(pe, cards).substr(sizeof(Card)) != host; };

    SocketAddress address{};
    if (problem.empty() && std::ranges::any_of(children(), is_remote))
      problem = attempt([&] { address = listeners.emplace_back(Socket::listen(choose_address(interface))).address(); });
    const std::string addresses = publish(bytes_of(address));

    Card above{};
    if (rank() != 0) {
      above = value_of<Card>(launcher_->get(parent(), cards));
      address = is_remote(parent()) ? value_of<SocketAddress>(launcher_->get(parent(), addresses)) : above.local;
      const std::string failure = attempt([&] { links_[parent()] = Socket::connect(address, kConnectMilliseconds); });
      if (problem.empty()) problem = failure;
    }
    if (problem.empty()) problem = attempt([&] { accept_children(listeners, card.secret); });
    if (links_.contains(parent())) links_[parent()].send(bytes_of(Report{above.secret, rank()}) + problem);
    return launcher_->get(0, publish(rank() == 0 ? problem : ""));
  }

  // Connections without the secret are dropped.
  void accept_children(const std::vector<Socket>& listeners, const Secret& secret) {
    using namespace std::chrono;
    const auto deadline = steady_clock::now() + milliseconds(kChildMilliseconds);
    const auto left = [&] { return std::max<int>(0, ceil<milliseconds>(deadline - steady_clock::now()).count()); };
    for (const int child : children()) {
      while (!links_.contains(child)) {
        std::optional<Socket> visitor = Socket::accept_any(listeners, left());
        const auto message = visitor ? visitor->receive(4096, left()) : std::nullopt;
        if (visitor && message && message->size() >= sizeof(Report) && value_of<Report>(*message).secret == secret) {
          if (message->size() > sizeof(Report)) throw Error(message->substr(sizeof(Report)));
          links_[value_of<Report>(*message).rank] = std::move(*visitor);
        } else if (left() == 0) {
          throw Error("PE ", child, " did not reach PE ", rank(), " at ", listeners.back().address().name());
        }
      }
    }
  }

  std::vector<std::string> gather(const std::string& mine) override {
    if (size() == 1 || !links_.empty()) return Tree::gather(mine);
    const std::string key = publish(mine);
    std::vector<std::string> all(static_cast<std::size_t>(size()));
    for (int pe = 0; pe < size(); ++pe) all[pe] = launcher_->get(pe, key);
    return all;
  }

  void synchronize() override {
    if (size() == 1 || !links_.empty()) return Tree::synchronize();
    ++fences_;
    launcher_->fence();
  }

  void send_to(int pe, const std::string& message) override {
    if (!links_.at(pe).send(message)) lose(pe);
  }

  std::string receive_from(int pe) override {
    std::optional<std::string> message = links_.at(pe).receive(kLongestMessage, -1);
    if (!message) lose(pe);
    return std::move(*message);
  }

  // If that PE has failed, it or the launcher knows why, and is given time to say so and to end the job.
  [[noreturn]] static void lose(int pe) {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    throw Error("the connection to PE ", pe, " has closed: that PE has ended, or the link to it has broken");
  }

  std::unique_ptr<Launcher> launcher_;
  std::map<int, Socket> links_;  // by rank; none if the launcher carries everything
  unsigned fences_ = 0;
};

}  // namespace

std::unique_ptr<Bootstrap> bootstrap_over(std::unique_ptr<Launcher> launcher, const std::string& interface) {
  return std::make_unique<Launched>(std::move(launcher), interface);
}

}  // namespace kshmem
