#include "peer_liveness.hpp"

#include <atomic>
#include <cerrno>

namespace kshmem {

PeerLiveness::PeerLiveness(const Node& node, const Spaces& spaces) : node_(node), spaces_(spaces) {
  LivenessWords& own = liveness_of(spaces, node.my_pe());
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  // Where the system has no such mutexes, a death is left to the launcher.
  if (pthread_mutex_init(&own.alive, &attributes) == 0 && pthread_mutex_lock(&own.alive) == 0)
    std::atomic_ref(own.held).store(1);
  pthread_mutexattr_destroy(&attributes);
}

PeerLiveness::~PeerLiveness() {
  LivenessWords& own = liveness_of(spaces_, node_.my_pe());
  if (std::atomic_ref(own.held).exchange(0) != 0) pthread_mutex_unlock(&own.alive);
}

std::optional<int> PeerLiveness::dead_pe() const {
  for (const int pe : node_.pes()) {
    LivenessWords& theirs = liveness_of(spaces_, pe);
    if (pe == node_.my_pe() || std::atomic_ref(theirs.held).load() == 0) continue;
    const int status = pthread_mutex_trylock(&theirs.alive);
    if (status == 0 || status == EOWNERDEAD) pthread_mutex_unlock(&theirs.alive);
    if (status == EOWNERDEAD || status == ENOTRECOVERABLE) return pe;
  }
  return std::nullopt;
}

std::optional<int> PeerLiveness::ending() const {
  return LivenessWords::status_in(liveness_of(spaces_, node_.pes().front()).ending);
}

}  // namespace kshmem
