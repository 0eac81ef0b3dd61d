#include "network.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "endpoints.hpp"
#include "limits.hpp"
#include "nic_affinity.hpp"
#include "src/channel/am/stripes.hpp"
#include "src/support/error.hpp"
#include "src/support/limits.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

// Where the nearest NICs do not reach each other, so many are tried, each by all PEs.
constexpr std::size_t kMostFurtherTries = 4;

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

// FI_PROVIDER lists the providers to keep, or after ^ those to leave out.
bool is_hidden(const std::string& name) {
  const char* value = std::getenv("FI_PROVIDER");
  if (value == nullptr || *value == '\0' || !name.starts_with("ofi:")) return false;
  std::string list = text(',', value + (*value == '^' ? 1 : 0), ',');
  std::ranges::transform(list, list.begin(), [](unsigned char c) { return c == ';' ? ',' : std::tolower(c); });
  return (list.find(text(',', name.substr(4, name.find(';') - 4), ',')) != std::string::npos) == (*value == '^');
}

std::string cure_for(const std::string& name, const std::string& problem) {
  if (problem.find("`ulimit -") != std::string::npos) return "raise that limit";
  if (is_hidden(name) && problem.find("has no provider") != std::string::npos)
    return text("FI_PROVIDER=", std::getenv("FI_PROVIDER"), " hides it; unset that, or let it allow ", name.substr(4));
  if (name == "ofi:cxi" && problem.find("fi_domain failed") != std::string::npos &&
      std::getenv("SLINGSHOT_VNIS") == nullptr)
    return "the job has no VNI, as SLINGSHOT_VNIS is not set; start it with srun, and on one node add "
           "--network=single_node_vni";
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

void prepare_environment(const std::string& candidate) {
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
  // cxi would otherwise call the GPU's runtime from the proxy, change the program's context, and stop the flow when
  // many PEs send to one.
  if (candidate == "ofi:cxi") {
    for (const char* name : {"HOST_REGISTER", "HMEM_DEV_REGISTER", "CUDA_SYNC_MEMOPS"})
      setenv(text("FI_CXI_DISABLE_", name).c_str(), "1", 0);
    setenv("FI_CXI_RX_MATCH_MODE", "hybrid", 0);
  }
  // Before Linux 5.13, efa would abort a process that forks. It reads this at libfabric's first call.
  if (candidate.starts_with("ofi") && access("/sys/module/efa", F_OK) == 0) setenv("FI_EFA_FORK_SAFE", "1", 0);
}

std::unique_ptr<Transport> open(const std::string& candidate, Transport::Options options) {
  prepare_environment(candidate);
  const std::size_t colon = candidate.find(':');
  if (colon != std::string::npos) options.provider = candidate.substr(colon + 1);
  auto* entry = plugin_entry(candidate.substr(0, colon), "kshmem_open_transport");
  return std::unique_ptr<Transport>(reinterpret_cast<decltype(&kshmem_open_transport)>(entry)(options));
}

Transport::Transfers transfers_for(const Settings& settings) {
  if (settings.registration == "auto") return Transport::Transfers::with_nic;
  return settings.registration == "on" ? Transport::Transfers::always : Transport::Transfers::never;
}

// What one PE has seen of its NICs.
struct Seen {
  std::size_t all = 0, equals = 0;
  bool usual = true;  // it has taken the one that it would with `by_nearness` off
};

// PEs that use fewer NICs than are equally near take turns at them.
std::size_t pick(const std::vector<NetworkDevice>& devices, const NetworkRequest& request, const NetworkChoice& choice,
                 std::size_t number, std::size_t width, Seen& seen) {
  const DeviceRanking common = rank_devices(devices, {});
  const DeviceRanking near = request.gpu.empty() ? common : rank_devices(devices, request.gpu);
  const std::size_t turn = static_cast<std::size_t>(request.node.rank_on_host()) * std::min(width, near.equals);
  const std::size_t picked = choice.by_nearness ? near.order[(turn + number) % near.equals]
                                                : common.order[(choice.first_nic + number) % devices.size()];
  seen = {devices.size(), near.equals, picked == common.order[0]};
  return picked;
}

std::size_t most_nics(const Settings& settings) { return settings.registration == "off" ? 1 : settings.max_nics; }

// Throws on one PE alone.
std::unique_ptr<Transport> open_on(const NetworkRequest& request, const NetworkChoice& choice, std::size_t number,
                                   Transport::Transfers transfers, Seen& seen) {
  const Node& node = request.node;
  if (choice.candidate == "ofi:shm" && !node.one_host()) throw Error("it reaches only the PEs of one machine");
  if (choice.candidate == "ofi:shm" && !node.one_architecture()) throw Error("it reaches only PEs of one architecture");
  require_descriptors();
  const auto choose = [&](const auto& devices) {
    raise_soft_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    return pick(devices, request, choice, number, most_nics(request.settings), seen);
  };
  std::unique_ptr<Transport> transport;
  const std::string problem = attempt([&] {
    transport = open(choice.candidate, {"", node.one_host(), node.n_pes(), request.buffers, transfers, choose});
  });
  if (problem.empty()) return transport;
  const std::string limit = seen.all != 0 ? locked_memory_limit(problem) : "";
  throw Error(problem, limit.empty() ? "" : "; ", limit);
}

// Collective. Throws on every PE or on none. Either way, `seen` is then the least that any has.
std::unique_ptr<Transport> connect(const NetworkRequest& request, NetworkChoice& choice, Transport::Transfers transfers,
                                   Seen& seen) {
  std::unique_ptr<Transport> transport;
  std::string address;
  const std::string problem = attempt([&] {
    transport = open_on(request, choice, 0, transfers, seen);
    address = transport->address();
  });
  const Transport::Facts facts = problem.empty() ? transport->facts() : Transport::Facts{};
  const std::vector<std::string> all = exchange_or_throw(request.node, [&] {
    const std::string shortage = problem.empty() ? "" : descriptor_shortage(kDescriptorsOfAnEndpoint);
    return join({address, problem + (problem.ends_with(shortage) ? "" : "; " + shortage),
                 text(seen.all, ' ', seen.equals, ' ', seen.usual, ' ', facts.has_nic, ' ', facts.suits_hosts)});
  });
  choice.has_nic = choice.suits_hosts = true;
  for (const std::string& numbers : column(all, 2)) {
    Seen theirs;
    bool has_nic = false, suits_hosts = false;
    std::istringstream(numbers) >> theirs.all >> theirs.equals >> theirs.usual >> has_nic >> suits_hosts;
    seen = {std::min(seen.all, theirs.all), std::min(seen.equals, theirs.equals), seen.usual && theirs.usual};
    choice.has_nic &= has_nic;
    choice.suits_hosts &= suits_hosts;
  }
  const std::vector<std::string> problems = column(all, 1);
  for (std::size_t pe = 0; pe < problems.size(); ++pe) {
    if (!problems[pe].empty()) throw Error(all.size() > 1 ? text("on PE ", pe, ", ") : "", problems[pe]);
  }
  try_messages(*transport, request.node, request.buffers.memory,
               [&] { transport->set_peers(AddressBook(column(all, 0))); });
  return transport;
}

// Collective. A NIC needs no help with copying, and threads with no core of their own would only be in the way.
int count_stripes(const NetworkRequest& request, const NetworkChoice& choice) {
  constexpr int kLeastCores = 4, kMost = 4;
  if (choice.has_nic) return 0;
  int count = request.settings.proxy_threads - 1;
  if (count < 0) count = request.node.cores() >= kLeastCores ? std::min(request.node.cores() / 2, kMost) : 0;
  for (const std::string& theirs : request.node.bootstrap().allgather(text(count)))
    count = std::min(count, std::stoi(theirs));
  return count;
}

// Null if it does not work.
std::unique_ptr<Transport> judge(const NetworkRequest& request, NetworkChoice& choice, std::vector<Verdict>& verdicts) {
  std::unique_ptr<Transport> transport;
  Seen seen;
  const auto try_it = [&] {
    return attempt([&] { transport = connect(request, choice, transfers_for(request.settings), seen); });
  };
  choice.by_nearness = true;
  choice.first_nic = 0;
  const std::string problem = try_it();
  for (std::size_t next = seen.usual ? 1 : 0; !transport && next < std::min(seen.all, kMostFurtherTries); ++next) {
    choice.by_nearness = false;
    choice.first_nic = next;
    try_it();
  }
  if (transport) {
    choice.nics = std::min({most_nics(request.settings), seen.equals, seen.all - choice.first_nic});
    verdicts.push_back(
        {choice.candidate, true,
         transport->description() + (problem.empty() ? "" : ", since the nearest NICs failed: " + problem), ""});
    return transport;
  }
  const Verdict& verdict = verdicts.emplace_back(Verdict{
      choice.candidate, false, problem + restrictions_on(choice.candidate), cure_for(choice.candidate, problem)});
  if (seen.all != 0 && choice.setback.empty())
    choice.setback = text(verdict.candidate, ": ", verdict.detail, ". Cure: ", verdict.cure);
  return nullptr;
}

}  // namespace

std::unique_ptr<Transport> open_network(const NetworkRequest& request, NetworkChoice& choice,
                                        std::vector<Verdict>& verdicts) {
  std::string tried;
  for (const std::string& candidate : candidates(request.settings.transport, request.node.one_host())) {
    choice.candidate = candidate;
    if (std::unique_ptr<Transport> transport = judge(request, choice, verdicts)) return transport;
    tried += text("\n  ", candidate, ": ", verdicts.back().detail, ". Cure: ", verdicts.back().cure);
  }
  throw Error("no transport works. Tried:", tried);
}

std::unique_ptr<Transport> open_further_nic(const NetworkRequest& request, const NetworkChoice& choice,
                                            std::size_t number) {
  std::unique_ptr<Transport> transport;
  exchange_or_throw(request.node, [&] {
    Seen seen;
    transport = open_on({request.node, request.settings, request.gpu, {{}, 2}}, choice, number,
                        transfers_for(request.settings), seen);
    return std::string();
  });
  return transport;
}

std::unique_ptr<Transport> with_stripes(std::unique_ptr<Transport> transport, const NetworkRequest& request,
                                        const NetworkChoice& choice, Verdict& verdict) {
  std::vector<std::unique_ptr<Transport>> stripes;
  const std::string problem = attempt([&] {
    NetworkChoice same = choice;
    Seen seen;
    for (int left = count_stripes(request, choice); left > 0; --left)
      stripes.push_back(connect(request, same, Transport::Transfers::never, seen));
  });
  if (!stripes.empty()) verdict.detail += text(", and ", stripes.size(), " more threads for large batches");
  if (!problem.empty()) verdict.detail += "; no further thread: " + problem;
  if (stripes.empty()) return transport;
  return add_stripes(std::move(transport), std::move(stripes), request.node.rank_on_host(), request.buffers.for_bulk);
}

std::unique_ptr<DeferredQueue> open_deferred(const NetworkRequest& request, const std::string& provider, int& sharers) {
  const Node& node = request.node;
  std::unique_ptr<DeferredQueue> queue;
  const std::vector<std::string> all = exchange_or_throw(node, [&] {
    Seen seen;
    const auto choose = [&](const auto& devices) { return pick(devices, request, {}, 0, 1, seen); };
    auto* entry = reinterpret_cast<decltype(&kshmem_open_deferred)>(plugin_entry("ofi", "kshmem_open_deferred"));
    queue.reset(entry({provider, node.one_host(), node.n_pes(), {}, Transport::Transfers::always, choose}));
    return join({queue->address(), node.host() + ' ' + queue->facts().device});
  });
  const std::vector<std::string> nics = column(all, 1);
  sharers = static_cast<int>(std::ranges::count(nics, nics[node.my_pe()]));
  node.bootstrap().together([&] { queue->set_peers(AddressBook(column(all, 0))); });
  return queue;
}

void survey_network(const NetworkRequest& request, std::vector<Verdict>& verdicts) {
  for (const Candidate& candidate : kCandidates) {
    if (std::ranges::find(verdicts, candidate.name, &Verdict::candidate) != verdicts.end()) continue;
    NetworkChoice choice;
    choice.candidate = candidate.name;
    const auto transport = judge(request, choice, verdicts);
    request.node.bootstrap().barrier();
  }
}

}  // namespace kshmem
