// Finds a link that is dead though its transport reports no error: the PE at its other end has long answered nothing,
// or this PE cannot accept it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "src/channel/channels.hpp"
#include "wait.hpp"

namespace kshmem {

class LinkWatch {
 public:
  // A limit of 0 lets a link be silent for ever.
  LinkWatch(Channels& channels, int my_pe, int n_pes, Seconds limit);

  // To be called at each of the watchdog's looks, with whether operations of this PE are held up. Returns why the job
  // must end, if it must.
  std::optional<std::string> examine(bool held_up);

 private:
  using Link = std::pair<Channel*, int>;
  struct Silence {
    Seconds length{};
    bool asked = false;
  };

  std::vector<Link> suspects() const;
  std::optional<std::string> find_silent_link(Seconds step);
  std::optional<std::string> find_refused_connection(Seconds step);

  Channels& channels_;
  const int my_pe_, n_pes_;
  const Seconds limit_;
  const std::vector<int> listeners_;  // the transports' sockets
  Clock::time_point looked_ = Clock::now();
  std::map<Link, Silence> silences_;
  Seconds refusing_{};
};

}  // namespace kshmem
