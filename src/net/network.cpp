#include "network.hpp"

#include <algorithm>
#include <cstdlib>

#include "limits.hpp"
#include "nic_affinity.hpp"
#include "src/channel/am/stripes.hpp"
#include "src/support/backoff.hpp"
#include "src/support/error.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

constexpr std::size_t kProbeBytes = 128 << 10;  // past the size at which providers change their protocol
constexpr std::chrono::seconds kTrialTime{20};
constexpr int kDescriptorsOfAnEndpoint = 24;

struct Candidate {
  const char* name;
  const char* cure;
};

// In the order of preference across machines.
constexpr Candidate kCandidates[] = {
    {"ofi:cxi",
     "it needs a Slingshot NIC and a libfabric with its provider; fi_info -p cxi shows whether there is one"},
    {"ofi:efa", "it needs an EFA device and a libfabric with its provider; fi_info -p efa shows whether there is one"},
    {"ucx:rdma", "it needs an InfiniBand or RoCE port that is up; ucx_info -d lists them"},
    {"ofi:verbs", "it needs an InfiniBand or RoCE port with an IP address; fi_info -p verbs lists them"},
    {"ofi:shm", "it needs all PEs on one machine, and room in /dev/shm"},
    {"ofi:tcp", "check the firewall, or name the network device with FI_TCP_IFACE"},
    {"ucx", "check the firewall, or name the network device with UCX_NET_DEVICES"},
};

std::string cure_for(const std::string& name) {
  const auto* known = std::ranges::find(kCandidates, name, &Candidate::name);
  return known != std::end(kCandidates) ? known->cure : "fi_info -l lists the providers";
}

std::vector<std::string> candidates(const std::string& wanted, bool one_host) {
  if (wanted != "auto" && wanted != "ofi") return {wanted};
  std::vector<std::string> names;
  for (const Candidate& candidate : kCandidates) {
    const std::string name = candidate.name;
    if (wanted == "ofi" && !name.starts_with("ofi")) continue;
    if (one_host ? name == "ofi:shm" || !names.empty() : name != "ofi:shm") names.push_back(name);
  }
  return names;
}

std::unique_ptr<Transport> open(const std::string& candidate, Transport::Options options) {
  // These libraries would otherwise take over the program's signal handlers, or hook its memory calls for a cache.
  for (const char* variable : {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}) setenv(variable, "1", 0);
  // ofi:tcp may be libfabric's provider net, which has its own names for these.
  for (const char* name : {"IFACE", "PORT_LOW_RANGE", "PORT_HIGH_RANGE"}) {
    if (const char* value = std::getenv(text("FI_TCP_", name).c_str())) setenv(text("FI_NET_", name).c_str(), value, 0);
  }
  if (candidate.starts_with("ucx")) {
    for (const auto& [variable, value] :
         {std::pair{"UCX_ERROR_SIGNALS", ""}, {"UCX_DEBUG_SIGNO", "0"}, {"UCX_MEMTYPE_CACHE", "n"}})
      setenv(variable, value, 0);
  }
  const std::size_t colon = candidate.find(':');
  if (colon != std::string::npos) options.provider = candidate.substr(colon + 1);
  auto* entry = plugin_entry(candidate.substr(0, colon), "kshmem_open_transport");
  return std::unique_ptr<Transport>(reinterpret_cast<decltype(&kshmem_open_transport)>(entry)(options));
}

char trial_byte(int pe, std::size_t index) { return static_cast<char>(static_cast<std::size_t>(pe) + index % 251); }

// Each PE sends to the next.
void try_out(Transport& transport, const Node& node, std::span<char> memory) {
  const int next = (node.my_pe() + 1) % node.n_pes(), previous = (node.my_pe() + node.n_pes() - 1) % node.n_pes();
  const std::span<char> out = memory.first(kProbeBytes), in = memory.subspan(kProbeBytes, kProbeBytes);
  for (std::size_t i = 0; i < kProbeBytes; ++i) out[i] = trial_byte(node.my_pe(), i);
  std::ranges::fill(in, 0);

  const auto deadline = Clock::now() + kTrialTime;
  Backoff backoff;
  bool receiving = false, sending = false;
  for (std::size_t done = 0; done < 2; backoff.pause()) {
    receiving = receiving || transport.receive(in, 0, nullptr);
    sending = sending || transport.send(next, out, 0, nullptr);
    Transport::Event events[2];
    for (const Transport::Event& event : std::span(events, transport.poll(events))) {
      if (event.failure != nullptr)
        throw Error("a message from PE ", previous, " or to PE ", next, " failed: ", event.failure);
      ++done;
    }
    if (Clock::now() > deadline) {
      throw Error("no message came from PE ", previous, " or went to PE ", next, " within ", kTrialTime.count(), " s");
    }
  }
  for (std::size_t i = 0; i < kProbeBytes; ++i) {
    if (in[i] != trial_byte(previous, i)) throw Error("a message from PE ", previous, " arrived damaged");
  }
}

// Collective. Throws on every PE if the step has on any.
void together_naming_limits(Bootstrap& bootstrap, const std::function<void()>& step) {
  bootstrap.together([&] {
    const std::string problem = attempt(step);
    if (problem.empty()) return;
    const std::string shortage = descriptor_shortage(kDescriptorsOfAnEndpoint);
    throw Error(problem, problem.ends_with(shortage) ? "" : "; " + shortage);
  });
}

// Collective. Throws on every PE or on none.
std::unique_ptr<Transport> connect(const std::string& candidate, const NetworkRequest& request,
                                   Transport::Transfers transfers) {
  const Node& node = request.node;
  Bootstrap& bootstrap = node.bootstrap();
  std::unique_ptr<Transport> transport;
  std::string address;
  together_naming_limits(bootstrap, [&] {
    if (candidate == "ofi:shm" && !node.one_host()) throw Error("it reaches only the PEs of one machine");
    if (candidate == "ofi:shm" && !node.one_architecture()) throw Error("it reaches only PEs of one architecture");
    // UCX may abort the process if they run out while it connects.
    if (const std::string shortage = descriptor_shortage(kDescriptorsOfAnEndpoint); !shortage.empty())
      throw Error(shortage);
    const auto choose = [&](const auto& devices) { return nearest_device(devices, request.gpu, node.rank_on_host()); };
    transport = open(candidate, {"", node.one_host(), request.memory, request.in_flight, transfers, choose});
    address = transport->address();
  });
  AddressBook addresses(bootstrap.allgather(address));
  bootstrap.together([&] { transport->set_peers(std::move(addresses)); });
  together_naming_limits(bootstrap, [&] { try_out(*transport, node, request.memory); });
  return transport;
}

// Collective. A NIC needs no help with copying, and threads with no core of their own would only be in the way.
int count_stripes(const NetworkRequest& request, const Transport& transport) {
  constexpr int kUsual = 2;
  int count = request.settings.proxy_threads - 1;
  if (count < 0) count = !transport.in_hardware() && request.node.cores() >= 2 + kUsual ? kUsual : 0;
  for (const std::string& theirs : request.node.bootstrap().allgather(text(count)))
    count = std::min(count, std::stoi(theirs));
  return count;
}

Transport::Transfers transfers_for(const Settings& settings) {
  if (settings.registration == "auto") return Transport::Transfers::in_hardware;
  return settings.registration == "on" ? Transport::Transfers::always : Transport::Transfers::never;
}

// Null if it does not work.
std::unique_ptr<Transport> judge(const std::string& candidate, const NetworkRequest& request,
                                 std::vector<Verdict>& verdicts) {
  std::unique_ptr<Transport> transport;
  const std::string problem =
      attempt([&] { transport = connect(candidate, request, transfers_for(request.settings)); });
  verdicts.push_back({candidate, problem.empty(),
                      problem.empty() ? transport->description() : problem + restrictions_on(candidate),
                      problem.empty() ? "" : cure_for(candidate)});
  return transport;
}

}  // namespace

std::unique_ptr<Transport> open_network(const NetworkRequest& request, std::vector<Verdict>& verdicts) {
  std::string tried;
  for (const std::string& candidate : candidates(request.settings.transport, request.node.one_host())) {
    if (std::unique_ptr<Transport> transport = judge(candidate, request, verdicts)) return transport;
    tried += text("\n  ", candidate, ": ", verdicts.back().detail, ". Cure: ", verdicts.back().cure);
  }
  throw Error("no transport works. Tried:", tried);
}

std::unique_ptr<Transport> open_endpoint(const NetworkRequest& request, const std::string& candidate) {
  return connect(candidate, request, transfers_for(request.settings));
}

std::unique_ptr<Transport> with_stripes(std::unique_ptr<Transport> transport, const NetworkRequest& request,
                                        Verdict& verdict) {
  std::vector<std::unique_ptr<Transport>> stripes;
  const std::string problem = attempt([&] {
    for (int left = count_stripes(request, *transport); left > 0; --left)
      stripes.push_back(connect(verdict.candidate, request, Transport::Transfers::never));
  });
  if (!stripes.empty()) verdict.detail += text(", and ", stripes.size(), " more threads for large batches");
  if (!problem.empty()) verdict.detail += "; no further thread: " + problem;
  if (stripes.empty()) return transport;
  return add_stripes(std::move(transport), std::move(stripes), request.node.rank_on_host());
}

std::unique_ptr<DeferredQueue> open_deferred(const NetworkRequest& request, const std::string& provider) {
  const Node& node = request.node;
  std::unique_ptr<DeferredQueue> queue;
  std::string address;
  node.bootstrap().together([&] {
    const auto choose = [&](const auto& devices) { return nearest_device(devices, request.gpu, node.rank_on_host()); };
    auto* entry = reinterpret_cast<decltype(&kshmem_open_deferred)>(plugin_entry("ofi", "kshmem_open_deferred"));
    queue.reset(entry({provider, node.one_host(), {}, 0, Transport::Transfers::always, choose}));
    address = queue->address();
  });
  AddressBook addresses(node.bootstrap().allgather(address));
  node.bootstrap().together([&] { queue->set_peers(std::move(addresses)); });
  return queue;
}

void survey_network(const NetworkRequest& request, std::vector<Verdict>& verdicts) {
  for (const Candidate& candidate : kCandidates) {
    if (std::ranges::find(verdicts, candidate.name, &Verdict::candidate) != verdicts.end()) continue;
    const auto transport = judge(candidate.name, request, verdicts);
    request.node.bootstrap().barrier();
  }
}

}  // namespace kshmem
