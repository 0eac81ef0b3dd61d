#include "limits.hpp"

#include <linux/capability.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <fstream>
#include <vector>

#include "src/support/descriptor.hpp"
#include "src/support/error.hpp"
#include "src/support/limits.hpp"

namespace kshmem {
namespace {

bool may_lock_any_amount() {
  std::ifstream status("/proc/self/status");
  std::uint64_t capabilities = 0;
  for (std::string word; status >> word;) {
    if (word == "CapEff:") status >> std::hex >> capabilities;
  }
  return (capabilities >> CAP_IPC_LOCK & 1) != 0;
}

}  // namespace

std::string descriptor_shortage(int needed) {
  std::vector<Descriptor> opened;
  while (std::ssize(opened) < needed && opened.emplace_back(eventfd(0, EFD_CLOEXEC))) {
  }
  rlimit limit{};
  if (opened.back() || errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0) return {};
  return text("the process has too few file descriptors, of which `ulimit -n` allows ", limit.rlim_cur,
              "; raise that, or lower KSHMEM_CHANNELS");
}

std::string locked_memory_limit(std::string_view problem) {
  // libfabric's errors tell whether memory was short, and UCX's do not.
  if (problem.starts_with("fi_") && !problem.ends_with("memory")) return {};
  const auto limit = soft_limit(RLIMIT_MEMLOCK);
  if (!limit || may_lock_any_amount()) return {};
  return text("a NIC needs locked memory, of which `ulimit -l` allows only ", size_text(*limit),
              "; make that unlimited, and under Slurm pass --propagate=NONE, or the login node's limit applies");
}

}  // namespace kshmem
