#include "settings.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "src/support/error.hpp"
#include "src/support/limits.hpp"

namespace kshmem {
namespace {

std::string normalized(std::string_view value) {
  constexpr std::string_view kBlank = " \t\r\n";
  const std::size_t first = value.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  std::string result(value.substr(first, value.find_last_not_of(kBlank) - first + 1));
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

std::string one_of(std::string_view value, std::initializer_list<std::string_view> allowed) {
  if (std::ranges::find(allowed, value) != allowed.end()) return std::string(value);
  std::string list;
  for (const std::string_view choice : allowed) list += text(list.empty() ? "" : ", ", choice);
  throw Error("use one of ", list);
}

int count(std::string_view value, int least, int most) {
  int result = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), result);
  if (error != std::errc{} || end != value.data() + value.size() || result < least || result > most) {
    throw Error("use a whole number from ", least, " to ", most);
  }
  return result;
}

// The standard turns these on with any value. People who write 0 or "off" mean it, though.
bool unless_off(std::string_view value) { return value != "0" && value != "off" && value != "no" && value != "false"; }

bool flag(std::string_view value) {
  return unless_off(one_of(value, {"0", "1", "off", "on", "no", "yes", "false", "true"}));
}

std::string switch_or_auto(std::string_view value) {
  if (value == "auto") return "auto";
  return attempt([&] { flag(value); }).empty() ? (flag(value) ? "on" : "off") : throw Error("use one of auto, on, off");
}

// There is no "off", since a proxy cannot do without.
bool always_or_auto(std::string_view value) {
  if (value == "auto") return false;
  if (value == "private" || (attempt([&] { flag(value); }).empty() && flag(value))) return true;
  throw Error("use one of auto, on");
}

// There is no "on", since it takes the hardware.
bool auto_or_never(std::string_view value) {
  if (value != "auto" && unless_off(value)) throw Error("use one of auto, off");
  return value == "auto";
}

std::string transport(std::string_view value) {
  if (value == "auto" || value == "ofi" || value == "ucx" || value == "ucx:rdma" ||
      (value.starts_with("ofi:") && value.size() > 4))
    return std::string(value);
  throw Error("use one of auto, ofi, ofi:PROVIDER (such as ofi:shm or ofi:tcp), ucx, ucx:rdma");
}

// Any number is a seed, 0 too.
std::optional<std::uint64_t> seed(std::string_view value) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error == std::errc{} && end == value.data() + value.size()) return number;
  if (!attempt([&] { flag(value); }).empty()) throw Error("use a whole number as the seed, or off");
  return flag(value) ? std::optional<std::uint64_t>(1) : std::nullopt;
}

std::string trace_file(std::string_view value) {
  const std::string word = normalized(value);
  if (!word.empty() && !attempt([&] { flag(word); }).empty()) return std::string(value);
  return !word.empty() && flag(word) ? "kshmem-trace.json" : "";
}

// The number at the start, and the unit after it. The number is negative if there is none.
std::pair<double, std::string> quantity(std::string_view value) {
  const std::string lower = normalized(value);
  double number = 0;
  const auto [end, error] = std::from_chars(lower.data(), lower.data() + lower.size(), number);
  return {error == std::errc{} ? number : -1, normalized({end, lower.data() + lower.size()})};
}

// How many letters must be added, dropped or changed.
std::size_t distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i)
      diagonal =
          std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)}));
  }
  return row.back();
}

using Value = std::string_view;
constexpr Setting kTable[] = {
    {"KSHMEM_PATH", nullptr, "auto", "the path of device calls: auto, direct, proxy, triggered or gda",
     [](Settings& s, Value v) { s.path = one_of(v, {"auto", "direct", "proxy", "triggered", "gda"}); }},
    {"KSHMEM_PEER_ATOMICS", nullptr, "auto",
     "off sends atomics on other PEs' GPU heaps by proxy, as over PCIe, while puts and gets stay direct: auto or off",
     [](Settings& s, Value v) { s.peer_atomics = auto_or_never(v); }},
    {"KSHMEM_TRIGGER", nullptr, "auto", "the engine of the triggered path: auto, queue, ofi or soft",
     [](Settings& s, Value v) { s.trigger = one_of(v, {"auto", "queue", "ofi", "soft"}); }},
    {"KSHMEM_GDA_QUEUES", nullptr, "128", "how many queue pairs a PE's kernels drive at most: 1 to 4096",
     [](Settings& s, Value v) { s.gda_queues = count(v, 1, 4096); }},
    {"KSHMEM_GDA_DOORBELL", nullptr, "auto", "who rings the NIC's doorbells on the gda path: auto, kernel or proxy",
     [](Settings& s, Value v) { s.gda_doorbell = one_of(v, {"auto", "kernel", "proxy"}); }},
    {"KSHMEM_GDA_GID_INDEX", nullptr, "auto", "the port's address for the gda path: auto, or an index from 0 to 255",
     [](Settings& s, Value v) { s.gda_gid_index = v == "auto" ? -1 : count(v, 0, 255); }},
    {"KSHMEM_GDA_SERVICE_LEVEL", nullptr, "0", "the service level of the gda path's packets: 0 to 15",
     [](Settings& s, Value v) { s.gda_service_level = count(v, 0, 15); }},
    {"KSHMEM_GDA_TRAFFIC_CLASS", nullptr, "0", "the traffic class of the gda path's packets: 0 to 255",
     [](Settings& s, Value v) { s.gda_traffic_class = count(v, 0, 255); }},
    {"KSHMEM_STATS", nullptr, "off", "print the operations and bytes of each path at finalize",
     [](Settings& s, Value v) { s.stats = flag(v); }},
    {"KSHMEM_TRACE", nullptr, "", "a file to which a timeline of the job is written, for Perfetto",
     [](Settings& s, Value v) { s.trace = trace_file(v); }, true},
    {"KSHMEM_NVTX", nullptr, "auto", "whether host calls carry NVTX ranges: auto (under a profiler), on or off",
     [](Settings& s, Value v) { s.nvtx = switch_or_auto(v); }},
    {"KSHMEM_SHUFFLE", nullptr, "off",
     "a seed with which operations are delayed and reordered, to expose missing fences",
     [](Settings& s, Value v) { s.shuffle = seed(v); }},
    {"KSHMEM_PATIENCE", nullptr, "30", "the seconds after which a wait is reported; off for never",
     [](Settings& s, Value v) { s.patience = parse_duration(v); }},
    {"KSHMEM_TIMEOUT", nullptr, "off", "the seconds after which a wait ends the job",
     [](Settings& s, Value v) { s.timeout = parse_duration(v); }},
    {"KSHMEM_LINK_TIMEOUT", nullptr, "120",
     "the seconds after which a link that answers nothing ends the job; off for never",
     [](Settings& s, Value v) { s.link_timeout = parse_duration(v); }},
    {"KSHMEM_TRANSPORT", nullptr, "auto", "the transport: auto, ofi, ofi:PROVIDER, ucx or ucx:rdma",
     [](Settings& s, Value v) { s.transport = transport(v); }},
    {"KSHMEM_REGISTER", nullptr, "auto",
     "whether the transport reads and writes symmetric memory itself: auto, on or off",
     [](Settings& s, Value v) { s.registration = switch_or_auto(v); }},
    {"KSHMEM_MAX_NICS", nullptr, "4", "how many equally near RDMA NICs a PE uses at most: 1 to 16",
     [](Settings& s, Value v) { s.max_nics = count(v, 1, 16); }},
    {"KSHMEM_PROXY_THREADS", nullptr, "auto",
     "how many threads serve the channels and carry large batches: auto, or 1 to 9",
     [](Settings& s, Value v) { s.proxy_threads = v == "auto" ? 0 : count(v, 1, 9); }},
    {"KSHMEM_CHANNELS", nullptr, "4", "how many channels contexts and queue pairs share out: 0 to 14",
     [](Settings& s, Value v) { s.channels = count(v, 0, 14); }},
    {"KSHMEM_GDRCOPY", nullptr, "auto", "whether small writes to the GPU heap go through GDRCopy: auto, on or off",
     [](Settings& s, Value v) { s.gdrcopy = switch_or_auto(v); }},
    {"KSHMEM_NODE_SIZE", nullptr, "0", "treat every so many PEs as a node of their own; 0 for the real nodes",
     [](Settings& s, Value v) { s.node_size = count(v, 0, 1 << 30); }},
    {"KSHMEM_MAX_TEAMS", "NVSHMEM_MAX_TEAMS", "60",
     "how many teams a PE can be in, beside the predefined ones: up to 65536, and never fewer than 60",
     [](Settings& s, Value v) { s.max_teams = std::max(60, count(v, 0, 1 << 16)); }},
    {"KSHMEM_PLATFORM", nullptr, "auto",
     "the platform of a program that has no kernels: auto, cuda, hip or cpu; none leaves any PE without a GPU",
     [](Settings& s, Value v) { s.platform = one_of(v, {"auto", "cuda", "hip", "cpu", "none"}); }},
    {"KSHMEM_GPU_HEAP_SIZE", nullptr, "auto",
     "the GPU heap's size where it cannot grow, as before ROCm 7.14; auto is an eighth of the PE's share of the GPU",
     [](Settings& s, Value v) { s.gpu_heap_size = v == "auto" ? 0 : parse_size(v); }},
    {"KSHMEM_PRIVATE_CONTEXT", "KSHMEM_APERTURE", "auto",
     "on gives the library a GPU context of its own even when all routes are direct: auto or on",
     [](Settings& s, Value v) { s.private_context = always_or_auto(v); }},
    {"KSHMEM_BOOTSTRAP", nullptr, "auto", "how the PEs find each other: auto, pmix, pmi1, pmi2, mpi, address or none",
     [](Settings& s, Value v) { s.bootstrap = one_of(v, {"auto", "pmix", "pmi1", "pmi2", "mpi", "address", "none"}); }},
    {"KSHMEM_JOB_ID", nullptr, "", "any text that tells this job from others at MASTER_ADDR",
     [](Settings& s, Value v) { s.job_id = v; }},
    {"KSHMEM_ID_INTERFACE", "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "auto",
     "the network devices on which the PEs first meet: prefixes with commas between, = for whole names, ^ to exclude",
     [](Settings& s, Value v) { s.interface = v; }},
    {"KSHMEM_CPU_WARP", nullptr, "32", "the warp width of the CPU platform: 32 or 64",
     [](Settings& s, Value v) { s.cpu_warp = std::stoi(one_of(v, {"32", "64"})); }},
    {"KSHMEM_CPU_LOCK_STEP", nullptr, "off", "whether the CPU platform's warps wait in lock step, as AMD's do",
     [](Settings& s, Value v) { s.cpu_lock_step = flag(v); }},
    {"KSHMEM_CPU_MULTIPROCESSORS", nullptr, "4", "how many blocks of a kernel the CPU platform runs at once",
     [](Settings& s, Value v) { s.cpu_multiprocessors = count(v, 1, 1024); }},
    {"SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE", "0", "the host heap's size at the start; it grows on demand",
     [](Settings& s, Value v) { s.symmetric_size = parse_size(v); }},
    {"SHMEM_VERSION", "SMA_VERSION", "off", "print the version at init",
     [](Settings& s, Value v) { s.print_version = unless_off(v); }},
    {"SHMEM_INFO", "SMA_INFO", "off", "print these settings at init",
     [](Settings& s, Value v) { s.print_info = unless_off(v); }},
    {"SHMEM_DEBUG", "SMA_DEBUG", "off", "print the GPU and the transport that each PE chooses",
     [](Settings& s, Value v) { s.debug = unless_off(v); }},
    {"NVSHMEM_SYMMETRIC_SIZE", nullptr, "0", "the same as KSHMEM_GPU_HEAP_SIZE, unless that is set",
     [](Settings& s, Value v) {
       const std::uint64_t bytes = parse_size(v);
       if (s.gpu_heap_size == 0) s.gpu_heap_size = bytes;
     }},
    {"NVSHMEM_BOOTSTRAP", nullptr, "pmi",
     "mpi has nvshmem_init start from MPI_COMM_WORLD if the launcher offers no PMIx",
     [](Settings& s, Value v) { s.mpi_bootstrap = v == "mpi"; }},
    {"NVSHMEM_DISABLE_P2P", nullptr, "off", "the same as KSHMEM_PATH=proxy, unless that is set",
     [](Settings& s, Value v) { s.path = flag(v) && s.path == "auto" ? "proxy" : s.path; }},
    {"NVSHMEM_VERSION", nullptr, "off", "the same as SHMEM_VERSION",
     [](Settings& s, Value v) { s.print_version |= unless_off(v); }},
    {"NVSHMEM_INFO", nullptr, "off", "the same as SHMEM_INFO",
     [](Settings& s, Value v) { s.print_info |= unless_off(v); }},
    {"NVSHMEM_DEBUG", nullptr, "off", "the same as SHMEM_DEBUG, but for the levels version and warn",
     [](Settings& s, Value v) { s.debug |= unless_off(v) && v != "version" && v != "warn"; }},
};

}  // namespace

std::span<const Setting> settings_table() { return kTable; }

const char* variable_for(const char* name) {
  const auto* setting = std::ranges::find(kTable, std::string_view(name), &Setting::name);
  const char* given = setting != std::end(kTable) ? setting->given_as(std::getenv) : nullptr;
  return given != nullptr ? given : name;
}

std::string restrictions_on(std::string_view transport) {
  constexpr std::pair<std::string_view, const char*> kVariables[] = {
      {"ofi", "FI_PROVIDER"},          {"ofi", "FI_PROVIDER_PATH"},         {"ofi:tcp", "FI_TCP_IFACE"},
      {"ofi:verbs", "FI_VERBS_IFACE"}, {"ofi:sockets", "FI_SOCKETS_IFACE"}, {"ucx", "UCX_TLS"},
      {"ucx", "UCX_NET_DEVICES"}};
  std::string list;
  for (const auto& [family, variable] : kVariables) {
    if (const char* value = std::getenv(variable); value != nullptr && transport.starts_with(family))
      list += text(list.empty() ? "" : " and ", variable, '=', std::quoted(value));
  }
  // These two keep their shared memory in files.
  if (soft_limit(RLIMIT_FSIZE) && (transport == "ofi:shm" || transport == "ucx"))
    list += list.empty() ? "ulimit -f" : " and ulimit -f";
  return list.empty() ? list : "; the choice is limited by " + list;
}

std::uint64_t parse_size(std::string_view value) {
  auto [number, unit] = quantity(value);
  const std::size_t prefix = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (prefix != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(prefix + 1));
    unit.clear();
  }
  if (!(number >= 0 && number < 0x1p62) || !(unit.empty() || unit == "b" || unit == "bytes")) {
    throw Error("use a size such as 4096, 512M or 1.5 GiB");
  }
  return static_cast<std::uint64_t>(std::ceil(number));
}

double parse_duration(std::string_view value) {
  if (!unless_off(normalized(value))) return 0;
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},     {"ms", 1e-3},   {"s", 1},        {"sec", 1},  {"second", 1},  {"seconds", 1}, {"m", 60},
      {"min", 60}, {"minute", 60}, {"minutes", 60}, {"h", 3600}, {"hour", 3600}, {"hours", 3600}};
  const auto [number, unit] = quantity(value);
  const auto* found = std::ranges::find(kUnits, unit, [](const auto& pair) { return pair.first; });
  if (found == std::end(kUnits) || !(number >= 0 && number < 1e9))
    throw Error("use a time such as 30, 1.5s or 10 min, or off");
  return number * found->second;
}

std::vector<std::string> hints_for(const char* const* environment) {
  // Those of the tools and of the tests.
  constexpr std::string_view kOthers[] = {"KSHMEM_LAUNCHER", "KSHMEM_DEVICE_FOLDER", "KSHMEM_CC",
                                          "KSHMEM_CXX",      "KSHMEM_NVCC",          "KSHMEM_HIPCC",
                                          "KSHMEM_BUILD",    "KSHMEM_CONFIGURE"};
  std::vector<std::string_view> known(std::begin(kOthers), std::end(kOthers));
  for (const Setting& setting : kTable) {
    known.emplace_back(setting.name);
    if (setting.other_name != nullptr) known.emplace_back(setting.other_name);
  }
  std::vector<std::string> hints;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view name = std::string_view(*environment).substr(0, std::string_view(*environment).find('='));
    const std::string lower = normalized(name);
    if (!lower.starts_with("kshmem_") || name.starts_with("KSHMEM_TEST_") || std::ranges::count(known, name) != 0)
      continue;
    const auto off_by = [&](std::string_view other) { return distance(lower, normalized(other)); };
    const std::string_view nearest = std::ranges::min(known, {}, off_by);
    hints.push_back(text(
        name, " is no setting, and is ignored; ",
        off_by(nearest) <= 1 + lower.size() / 6 ? text("did you mean ", nearest, '?') : "`man kshmem` lists them"));
  }
  return hints;
}

const char* Setting::given_as(const Settings::Lookup& lookup) const {
  for (const char* variable : {name, other_name}) {
    const char* given = variable != nullptr ? lookup(variable) : nullptr;
    if (given != nullptr && !normalized(given).empty()) return variable;
  }
  return nullptr;
}

std::string Setting::value(const Settings::Lookup& lookup) const {
  const char* variable = given_as(lookup);
  return variable != nullptr ? lookup(variable) : fallback;
}

Settings Settings::read(const Lookup& lookup) {
  Settings settings;
  for (const Setting& setting : kTable) {
    const std::string value = setting.value(lookup);
    const std::string problem = attempt([&] { setting.parse(settings, setting.verbatim ? value : normalized(value)); });
    if (!problem.empty()) throw Error(setting.given_as(lookup), "=", std::quoted(value), " is not valid; ", problem);
  }
  if (settings.nvtx == "auto" && lookup("NVTX_INJECTION64_PATH") == nullptr) settings.nvtx = "off";
  return settings;
}

Settings Settings::from_environment() { return read(std::getenv); }

std::string Settings::shared() const {
  return text("KSHMEM_PATH=", path, " KSHMEM_TRIGGER=", trigger, " KSHMEM_STATS=", stats,
              " KSHMEM_TRANSPORT=", transport, " KSHMEM_REGISTER=", registration, " KSHMEM_NODE_SIZE=", node_size,
              " KSHMEM_CHANNELS=", channels, " KSHMEM_MAX_NICS=", max_nics, " KSHMEM_MAX_TEAMS=", max_teams,
              " KSHMEM_GDA_QUEUES=", gda_queues, " KSHMEM_SHUFFLE=", shuffle ? "on" : "off",
              " KSHMEM_TRACE=", trace.empty() ? "off" : "on", " SHMEM_SYMMETRIC_SIZE=", symmetric_size,
              as_nvshmem ? " (started by nvshmem_init)" : "");
}

}  // namespace kshmem
