// The rendezvous by MASTER_ADDR and MASTER_PORT, as torchrun and job scripts set them. That port belongs to PyTorch's
// store, which may open before or after this, so rank 0 holds its rendezvous elsewhere: on a local socket if the job
// has one host, and else on the first free one of a few ports that follow from MASTER_PORT.
#include <algorithm>
#include <chrono>
#include <thread>

#include "environment.hpp"
#include "rendezvous.hpp"
#include "src/diagnostics/messages.hpp"

namespace kshmem {
namespace {

// People give jobs neighbouring values of MASTER_PORT, so the ports keep their distance.
constexpr int kPortOffset = 1000, kPorts = 8;
constexpr int kProbeMilliseconds = 2000;
constexpr std::chrono::seconds kNameTime{20}, kQuietTime{30};

// FNV-1a, which is the same on every machine.
std::uint64_t hash_of(const std::string& bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

// All that tells this job from another. One run of torchrun may span several Slurm jobs.
Secret secret_of_job(int port, int size, const std::string& job_id) {
  std::string run = text_in("TORCHELASTIC_RUN_ID");
  if (run.empty() || run == "none") run = text_in("SLURM_JOB_ID");
  const std::string job = text(port, '\n', size, '\n', job_id.empty() ? run : job_id);
  return {hash_of("name " + job), hash_of("word " + job)};
}

// In a cluster of containers, a name may appear a little after its process.
std::vector<SocketAddress> addresses_of_master(std::string host, const std::string& interface) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  std::vector<SocketAddress> addresses;
  for (const auto deadline = std::chrono::steady_clock::now() + kNameTime; addresses.empty();) {
    const std::string problem = attempt([&] { addresses = resolve(host, 0); });
    if (problem.empty()) break;
    if (host.find_first_of(":/, ") != std::string::npos || std::chrono::steady_clock::now() > deadline)
      throw Error("MASTER_ADDR must be the name or address of rank 0's host, with no port: ", problem);
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  // Debian gives a host's own name a loopback address, which is not what the other hosts take the name for.
  const bool means_loopback = host.starts_with("localhost") || host.starts_with("127.") || host == "::1";
  if (!means_loopback && std::ranges::all_of(addresses, &SocketAddress::is_loopback))
    return {choose_address(interface)};
  return addresses;
}

class AddressRendezvous {
 public:
  AddressRendezvous(int port, int size, const Settings& settings)
      : banner_(text("kshmem rendezvous ", port)), secret_(secret_of_job(port, size, settings.job_id)) {
    if (number_in("LOCAL_WORLD_SIZE") == size) {
      places_ = {SocketAddress::local(secret_[0] ^ getuid())};
      return;
    }
    const int first = port + kPortOffset + kPorts <= 1 << 16 ? port + kPortOffset : port - kPortOffset;
    const std::vector<SocketAddress> hosts = addresses_of_master(text_in("MASTER_ADDR"), settings.interface);
    for (int step = 0; step < kPorts; ++step) {
      for (const SocketAddress& host : hosts) places_.push_back(host.with_port(first + step));
    }
  }

  // It listens only until this object ends.
  void hold() {
    std::string problem;
    for (const SocketAddress& place : places_) {
      Socket listener;
      problem = attempt([&] { listener = Socket::listen(place); });
      if (problem.empty()) return rendezvous_.hold(std::move(listener), secret_, banner_);
      if (probe(place)) {
        throw Error("another process already waits as rank 0 at ", place.name(),
                    "; give each process its own RANK, and each job its own MASTER_PORT");
      }
    }
    throw Error(problem, ". MASTER_ADDR must be an address of rank 0's host, and one of the ", kPorts, " ports from ",
                places_.front().name(), " must be free");
  }

  // Rank 0 may start much later than this process.
  Invitation find(int rank) const {
    const auto start = std::chrono::steady_clock::now();
    bool warned = false;
    for (int pause = 5;; pause = std::min(2 * pause, 200)) {
      for (const SocketAddress& place : places_) {
        if (std::optional<Socket> host = probe(place)) {
          return {std::move(*host), secret_, "MASTER_ADDR",
                  text("the rank 0 at ", place.name(), " belongs to another job, and turned this process away. Give ",
                       "each job its own MASTER_PORT, and all its processes one WORLD_SIZE and KSHMEM_JOB_ID")};
        }
      }
      if (std::chrono::steady_clock::now() - start > kQuietTime && !std::exchange(warned, true)) {
        say("warning", rank,
            text("still waiting for rank 0 at ", places_.front().name(),
                 " and the ports after it; check MASTER_ADDR, MASTER_PORT and the firewall"));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    }
  }

 private:
  // The rendezvous speaks first, so that nothing is ever sent to another service that has one of the ports.
  std::optional<Socket> probe(const SocketAddress& place) const {
    Socket host;
    if (!attempt([&] { host = Socket::connect(place, kProbeMilliseconds); }).empty()) return std::nullopt;
    if (host.receive(banner_.size(), kProbeMilliseconds) != banner_) return std::nullopt;
    return host;
  }

  std::string banner_;
  Secret secret_;
  std::vector<SocketAddress> places_;
  Rendezvous rendezvous_;
};

}  // namespace

std::unique_ptr<Bootstrap> join_by_address(int rank, int size, const Settings& settings, Ending ending) {
  const int port = number_in("MASTER_PORT").value_or(0);
  if (port < 1 || port >= 1 << 16) throw Error("MASTER_PORT=", port, " is not valid; use a port from 1 to 65535");
  AddressRendezvous rendezvous(port, size, settings);
  if (rank == 0) rendezvous.hold();
  return join_at(rendezvous.find(rank), rank, size, std::move(ending));
}

}  // namespace kshmem
