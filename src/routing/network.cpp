#include "network.hpp"

#include <algorithm>
#include <cstdlib>

#include "src/support/backoff.hpp"
#include "src/support/error.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

constexpr std::size_t kTrialBytes = 128 << 10;  // past the size at which providers change their protocol
constexpr std::chrono::seconds kTrialTime{20};

std::vector<std::string> candidates(const std::string& wanted, bool one_host) {
  if (wanted.find(':') != std::string::npos) return {wanted};
  if (one_host) return {"ofi:shm", "ofi:tcp"};
  return {"ofi:tcp"};
}

std::unique_ptr<Transport> open(const std::string& candidate, Transport::Options options) {
  // libfabric loads Intel's PSM libraries, which would otherwise take over the program's signal handlers.
  for (const char* variable : {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}) setenv(variable, "1", 0);
  const std::size_t colon = candidate.find(':');
  options.provider = candidate.substr(colon + 1);
  auto* entry = plugin_entry(candidate.substr(0, colon), "kshmem_open_transport");
  return std::unique_ptr<Transport>(reinterpret_cast<decltype(&kshmem_open_transport)>(entry)(options));
}

char trial_byte(int pe, std::size_t index) { return static_cast<char>(static_cast<std::size_t>(pe) + index % 251); }

// Each PE sends to the next.
void try_out(Transport& transport, const Node& node, std::span<char> memory) {
  const int next = (node.my_pe() + 1) % node.n_pes(), previous = (node.my_pe() + node.n_pes() - 1) % node.n_pes();
  const std::span<char> out = memory.first(kTrialBytes), in = memory.subspan(kTrialBytes, kTrialBytes);
  for (std::size_t i = 0; i < kTrialBytes; ++i) out[i] = trial_byte(node.my_pe(), i);
  std::ranges::fill(in, 0);

  const auto deadline = Clock::now() + kTrialTime;
  Backoff backoff;
  bool receiving = false, sending = false;
  for (std::size_t done = 0; done < 2; backoff.pause()) {
    receiving = receiving || transport.receive(in, nullptr);
    sending = sending || transport.send(next, out, nullptr);
    Transport::Event events[2];
    done += transport.poll(events);
    if (Clock::now() > deadline) {
      throw Error("no message came from PE ", previous, " or went to PE ", next, " within ", kTrialTime.count(),
                  " s; check the firewall, or name the network device, as with FI_TCP_IFACE");
    }
  }
  for (std::size_t i = 0; i < kTrialBytes; ++i) {
    if (in[i] != trial_byte(previous, i)) throw Error("a message from PE ", previous, " arrived damaged");
  }
}

}  // namespace

std::unique_ptr<Transport> open_network(const Node& node, const std::string& wanted, std::span<char> memory,
                                        std::size_t in_flight, std::vector<Verdict>& verdicts) {
  Bootstrap& bootstrap = node.bootstrap();
  const bool one_host = node.pes_on_host() == node.n_pes();
  std::string tried;
  for (const std::string& candidate : candidates(wanted, one_host)) {
    std::unique_ptr<Transport> transport;
    std::string address;
    std::string problem = bootstrap.first_problem(attempt([&] {
      if (candidate == "ofi:shm" && !one_host) throw Error("it reaches only the PEs of one machine");
      transport = open(candidate, {"", one_host, memory, in_flight});
      address = transport->address();
    }));
    if (problem.empty()) {
      std::vector<std::string> addresses = bootstrap.allgather(address);
      problem = bootstrap.first_problem(attempt([&] { transport->set_peers(std::move(addresses)); }));
    }
    if (problem.empty()) problem = bootstrap.first_problem(attempt([&] { try_out(*transport, node, memory); }));
    verdicts.push_back({candidate, problem.empty(), problem.empty() ? transport->description() : problem});
    if (problem.empty()) return transport;
    tried += text("\n  ", candidate, ": ", problem);
  }
  throw Error("no transport works. Tried:", tried);
}

}  // namespace kshmem
