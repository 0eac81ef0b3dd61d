// Unique ids, and the thread that introduces their holders to each other. It runs in the process that made the id,
// which need not be a PE and may end once the PEs have started.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "socket.hpp"

namespace kshmem {

using Secret = std::array<std::uint64_t, 2>;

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

// The PEs form a tree of this radix, so that none needs many connections.
constexpr int kBranches = 8;

// The rendezvous calls each PE back with this, and so holds no connection open.
struct Introduction {
  Secret secret;
  SocketAddress parent;
  char problem[200];
};

class Rendezvous {
 public:
  UniqueId make_id(const std::string& interface);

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
  pid_t owner_ = 0;
  std::jthread thread_;
};

}  // namespace kshmem
