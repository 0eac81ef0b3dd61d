// kshmem-bench's program for one platform: it chooses the rows, measures each, and prints it.
#include <algorithm>
#include <cstdio>

#include "exchange.hpp"
#include "headline.hpp"
#include "meter.hpp"
#include "nccl.hpp"
#include "sweeps.hpp"
#include "traffic.hpp"
#ifndef KSHMEM_BENCH_NVSHMEM
#include "plans.hpp"
#endif

namespace bench {
namespace {

constexpr const char* kUsage =
    "usage: kshmem-bench [--busy] [--host-driven] [--nccl] [--brief] [--json-lines] [TEXT...]\n"
    "       kshmem-bench compare [--help | OPTION...]\n"
    "       kshmem-bench report [--help | FILE.json...]\n"
    "Runs the rows whose group or name contains one of the texts, or all. KSHMEM_PATH and KSHMEM_TRANSPORT choose the\n"
    "path. The groups are headline, latency, bandwidth, sizes, words, collectives, traffic, exchange and plans.\n"
    "  --busy         keep every core busy meanwhile\n"
    "  --host-driven  let the host make the calls of the group exchange\n"
    "  --nccl         let NCCL do the tokens and the collectives of the group traffic, and run no other rows\n"
    "  --brief        check that the rows work, with times that mean little\n"
    "  --json-lines   print a JSON object for each row\n";

struct Options {
  bool busy = false, host_driven = false, nccl = false, brief = false, json_lines = false;
  std::vector<std::string> texts;
};

std::vector<Group> all_groups(Stage& s, const Options& options) {
  if (options.nccl) return {nccl::group(s)};
  std::vector<Group> groups{headline::group(s), sweeps::latency(s),     sweeps::bandwidth(s), sweeps::all_sizes(s),
                            sweeps::words(s),   sweeps::collectives(s), traffic::group(s)};
#ifdef KSHMEM_BENCH_NVSHMEM
  groups.push_back(exchange::group(s, exchange::in_one_kernel));
#else
  groups.push_back(exchange::group(s, options.host_driven ? exchange::from_the_host : exchange::in_one_kernel));
  groups.push_back(plans::group(s));
#endif
  return groups;
}

// Returns how many are left.
size_t choose_rows(std::vector<Group>& groups, const std::vector<std::string>& texts) {
  size_t count = 0;
  for (Group& group : groups) {
    const auto unwanted = [&](const Row& row) {
      const std::string name = group.name + (": " + row.name());
      return !texts.empty() && std::none_of(texts.begin(), texts.end(), [&](const std::string& text) {
        return name.find(text) != std::string::npos;
      });
    };
    group.rows.erase(std::remove_if(group.rows.begin(), group.rows.end(), unwanted), group.rows.end());
    count += group.rows.size();
  }
  return count;
}

// No name has a character that JSON would escape.
void print(const Row& row, const Result& result, bool as_json, size_t number, size_t count) {
  if (as_json) {
    std::printf(R"({"number": %zu, "of": %zu, "work": "%s", "bytes": %zu, "unit": "%s", )", number, count,
                row.work.c_str(), row.bytes, row.unit);
    std::printf(R"("median": %.5g, "least": %.5g, "most": %.5g, "cores": %.2f, "right": %s})"
                "\n",
                result.median, result.least, result.most, result.cores, result.right ? "true" : "false");
  } else {
    char range[64];
    std::snprintf(range, sizeof(range), "(%.2f to %.2f)", result.least, result.most);
    std::printf("%-44s %10.2f %-5s %-24s %4.1f cores  %zu/%zu%s\n", row.name().c_str(), result.median, row.unit, range,
                result.cores, number, count, result.right ? "" : "  WRONG DATA");
  }
  std::fflush(stdout);
}

int run(const Options& options) {
  Stage stage;
  if (!stage.allocated()) return 1;
  std::vector<Group> groups = all_groups(stage, options);
  const size_t count = choose_rows(groups, options.texts);
  if (count == 0) {
    if (stage.me == 0)
      std::fprintf(stderr, "kshmem-bench: no row's name contains \"%s\"\n%s", options.texts[0].c_str(), kUsage);
    return 2;
  }
  const bool titles = stage.me == 0 && !options.json_lines;
  if (titles) {
    std::printf("# %s, %d PEs%s%s\n", options.nccl ? "NCCL" : library::kName, stage.pes,
                options.busy ? ", on a busy host" : "",
                library::kEmulated ? ". The GPU is EMULATED on the CPU: these figures say nothing about GPUs" : "");
  }
  Meter meter(stage, options.busy, options.brief);
  bool right = true;
  size_t number = 0;
  for (const Group& group : groups) {
    if (titles && !group.rows.empty()) std::printf("## %s\n", group.name);
    for (const Row& row : group.rows) {
      const Result result = meter.measure(group, row);
      if (stage.me == 0) print(row, result, options.json_lines, ++number, count);
      right = right && result.right;
    }
  }
  return right ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Options options;
  for (const std::string& word : std::vector<std::string>(argv + 1, argv + argc)) {
    bool* flag = word == "--busy"          ? &options.busy
                 : word == "--host-driven" ? &options.host_driven
                 : word == "--nccl"        ? &options.nccl
                 : word == "--brief"       ? &options.brief
                 : word == "--json-lines"  ? &options.json_lines
                                           : nullptr;
    if (word == "--help" || word == "-h") return std::fputs(bench::kUsage, stdout) < 0 ? 1 : 0;
    if (flag != nullptr) {
      *flag = true;
    } else if (word.rfind("--", 0) == 0) {
      std::fprintf(stderr, "kshmem-bench: unknown option %s\n%s", word.c_str(), bench::kUsage);
      return 2;
    } else {
      options.texts.push_back(word);
    }
  }
  library::start();
  const int status = bench::run(options);
  nvshmem_finalize();
  return status;
}
