#include "link_watch.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <filesystem>

#include "src/memory/host_head.hpp"
#include "src/net/limits.hpp"

namespace kshmem {
namespace {

// A longer time between two looks means that this PE was stopped itself, as when a batch system suspends the job.
constexpr Seconds kLongestStep{1};
constexpr Seconds kLongestRefusal{3};

std::vector<int> listening_sockets() {
  std::vector<int> sockets;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int fd = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t size = sizeof(listens);
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0) sockets.push_back(fd);
  }
  return sockets;
}

bool has_caller(int listener) {
  pollfd readable{listener, POLLIN, 0};
  return poll(&readable, 1, 0) == 1 && (readable.revents & POLLIN) != 0;
}

}  // namespace

LinkWatch::LinkWatch(Channels& channels, int my_pe, int n_pes, Seconds limit)
    : channels_(channels),
      my_pe_(my_pe),
      n_pes_(n_pes),
      limit_(limit),
      listeners_(channels.has_transport() ? listening_sockets() : std::vector<int>{}) {}

// A channel does not know whom its reads and writes of registered memory wait for, so then every PE is a suspect.
std::vector<LinkWatch::Link> LinkWatch::suspects() const {
  std::vector<Link> owing, any;
  const auto all = channels_.all();
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Channel::Backlog backlog = all[index]->backlog();
    for (const int pe : backlog.pes) owing.emplace_back(all[index].get(), pe);
    // The first two are the default channel and the one that carries its bulk transfers.
    for (int pe = 0; pe < n_pes_ && (index < 2 || backlog.oldest != 0); ++pe) any.emplace_back(all[index].get(), pe);
  }
  return owing.empty() ? any : owing;
}

// Operations may also wait for a GPU. So after half of the time the PE is asked a question that needs only the link.
std::optional<std::string> LinkWatch::find_silent_link(Seconds step) {
  std::map<Link, Silence> before = std::exchange(silences_, {});
  for (const Link& link : suspects()) {
    const auto [channel, pe] = link;
    Silence& silence = silences_[link] = before[link];
    silence.length += step;
    if (silence.length < limit_ / 2) continue;
    PeerStatus answer{};
    const bool answered = channel->peek(pe, make_address(kHostHeap, offsetof(HostHead, status)),
                                        {reinterpret_cast<char*>(&answer), sizeof(answer)});
    // The first answer may be to a question from before the silence.
    if (std::exchange(silence.asked, true) && answered) silence = {};
    if (silence.length < limit_ + kLongestStep) continue;
    return text("the link from PE ", my_pe_, " to PE ", pe, " is dead: nothing has come back over ",
                channel->transport()->description(), " for ", limit_.count(),
                " s, which is KSHMEM_LINK_TIMEOUT. Check the network; if that PE is only stopped, set it to off");
  }
  return std::nullopt;
}

// The PE that calls sees a connection that has been made, and waits.
std::optional<std::string> LinkWatch::find_refused_connection(Seconds step) {
  const std::string shortage = std::ranges::any_of(listeners_, has_caller) ? descriptor_shortage(1) : "";
  refusing_ = shortage.empty() ? Seconds(0) : refusing_ + step;
  if (refusing_ < kLongestRefusal) return std::nullopt;
  return text("PE ", my_pe_, " cannot accept a link from another PE: ", shortage);
}

std::optional<std::string> LinkWatch::examine(bool held_up) {
  const Clock::time_point now = Clock::now();
  const Seconds step = std::min<Seconds>(now - std::exchange(looked_, now), kLongestStep);
  if (auto cause = find_refused_connection(step)) return cause;
  if (held_up && limit_.count() != 0 && channels_.has_transport()) return find_silent_link(step);
  silences_.clear();
  return std::nullopt;
}

}  // namespace kshmem
