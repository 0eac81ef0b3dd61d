// The thread that introduces PEs to each other where no launcher does. It runs in the process that made a unique id,
// which need not be a PE and may end once the PEs have started, or in the rank 0 at MASTER_ADDR.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "bootstrap.hpp"
#include "socket.hpp"

namespace kshmem {

using Secret = std::array<std::uint64_t, 2>;

inline Secret random_secret() { return {random_word(), random_word()}; }

struct UniqueId {
  static constexpr std::uint64_t kMagic = 0x316d656d68736b;  // "kshmem1"
  std::uint64_t magic;
  Secret secret;
  SocketAddress address;
};

// A PE's first message on every connection.
struct Greeting {
  Secret secret;
  int rank, size;
  SocketAddress address;  // where it listens
};

// The rendezvous calls each PE back with this, and so holds no connection open.
struct Introduction {
  Secret secret;
  SocketAddress parent;
  char problem[200];
};

// A connection to a rendezvous, and what a PE needs to use it.
struct Invitation {
  Socket host;
  Secret secret;
  const char* name;     // of the bootstrap
  std::string refusal;  // the message if the rendezvous does not know the secret
};

// Collective.
std::unique_ptr<Bootstrap> join_at(Invitation invitation, int rank, int size, Ending ending);

class Rendezvous {
 public:
  UniqueId make_id(const std::string& interface);
  // Instead of making ids. Each visitor is sent the banner first, and only those who know the secret are admitted.
  void hold(Socket listener, const Secret& secret, std::string banner);

 private:
  struct Gathering {
    std::map<int, Greeting> present;
    std::string problem;
  };

  void serve(const std::stop_token& stop);
  void admit(const Socket& visitor);

  std::mutex mutex_;
  std::map<Secret, Gathering> gatherings_;
  Socket listener_;
  std::string banner_;
  pid_t owner_ = 0;
  std::jthread thread_;
};

}  // namespace kshmem
