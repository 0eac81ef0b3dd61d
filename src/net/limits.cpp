#include "limits.hpp"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <vector>

#include "src/support/descriptor.hpp"
#include "src/support/error.hpp"

namespace kshmem {

std::string descriptor_shortage(int needed) {
  std::vector<Descriptor> opened;
  while (std::ssize(opened) < needed && opened.emplace_back(eventfd(0, EFD_CLOEXEC))) {
  }
  rlimit limit{};
  if (opened.back() || errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0) return {};
  return text("the process has too few file descriptors, of which `ulimit -n` allows ", limit.rlim_cur,
              "; raise that, or lower KSHMEM_CHANNELS");
}

}  // namespace kshmem
