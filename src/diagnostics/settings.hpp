// The settings, and the one table that reads them from the environment and describes them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kshmem {

struct Settings {
  std::string path, trigger, transport, platform, registration, gdrcopy, gda_doorbell;
  std::string bootstrap = "auto", interface = "auto", job_id;  // a job must start before it can refuse a bad setting
  int node_size = 0;
  int proxy_threads = 0;  // 0 leaves it to the runtime
  unsigned channels = 0;  // for contexts
  unsigned max_teams = 0, max_nics = 0, gda_queues = 0;
  int gda_gid_index = -1, gda_service_level = 0, gda_traffic_class = 0;
  int cpu_warp = 0, cpu_multiprocessors = 0;
  bool cpu_lock_step = false, private_context = false, peer_atomics = true;
  std::uint64_t symmetric_size = 0, gpu_heap_size = 0;
  bool print_version = false, print_info = false, debug = false, stats = false, mpi_bootstrap = false;
  double patience = 0, timeout = 0, link_timeout = 0;  // seconds; 0 for never
  std::optional<std::uint64_t> shuffle;
  std::string trace, nvtx;                                          // the latter is auto only under a profiler
  bool as_nvshmem = false, many_threads = false, one_node = false;  // no variable sets these: init does

  // Returns null for a variable that is not set.
  using Lookup = std::function<const char*(const char*)>;
  // Throws for a bad value, with the values allowed.
  static Settings read(const Lookup& lookup);
  static Settings from_environment();

  // `auto` never chooses gda, so across nodes that setting must leave each node its direct path.
  bool forbids_direct() const {
    return path == "proxy" || path == "triggered" || (path != "direct" && shuffle) || (path == "gda" && one_node);
  }
  // Whether something must see each host call.
  bool observes() const { return stats || shuffle || !trace.empty() || nvtx != "off"; }
  // Those that every PE must have alike.
  std::string shared() const;
};

struct Setting {
  const char* name;
  const char* other_name;  // read if `name` is not set; may be null
  const char* fallback;
  const char* meaning;
  void (*parse)(Settings& settings, std::string_view value);
  bool verbatim = false;  // else the value is trimmed and in lower case

  // The name under which it is set, or null.
  const char* given_as(const Settings::Lookup& lookup) const;
  // The text that was given, or the fallback.
  std::string value(const Settings::Lookup& lookup) const;
};

std::span<const Setting> settings_table();

// The variable by which the environment gives that setting, which may be its other name.
const char* variable_for(const char* name);
// As in '; the choice is limited by FI_PROVIDER="shm"', for the variables of a transport's own library. It may be
// empty.
std::string restrictions_on(std::string_view transport);

// Reads sizes as people type them: 4096, 2G, 2gb, "1.5 GiB". As in OpenSHMEM, every multiplier is a power of 1024, and
// whatever follows it is ignored.
std::uint64_t parse_size(std::string_view value);
// Seconds, from 30, 0.5, 500ms, "2 min" or 1h. "off" is 0.
double parse_duration(std::string_view value);

// A warning for each KSHMEM_ variable that is no setting, with the likeliest one. The list ends in null.
std::vector<std::string> hints_for(const char* const* environment);

}  // namespace kshmem
