// Counts the bytes on each of this PE's links, by whole pages: it takes away the access to other GPUs' memory, and
// gives it back as kernels fault. A page that is read twice counts once.
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "driver.hpp"
#include "traffic.hpp"

using namespace fake;

namespace {

enum Use : char { kUntouched, kRead, kWritten };

struct Watched {
  char* start;
  int gpu;
  std::vector<std::atomic<Use>> pages;
};

std::vector<Watched> watched;
std::atomic<long> atomics;
const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

bool is_atomic(const void* context) {
#ifdef __x86_64__
  constexpr unsigned char kLockPrefix = 0xf0;
  const auto instruction = static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
  return *reinterpret_cast<const unsigned char*>(instruction) == kLockPrefix;
#else
  return context == nullptr;
#endif
}

// The first fault allows reading, so a second one is a write's. Two readers that fault at once pass for a write, which
// is one page.
void on_fault(int /*signal*/, siginfo_t* fault, void* context) {
  for (Watched& range : watched) {
    const std::size_t page = static_cast<std::size_t>(static_cast<char*>(fault->si_addr) - range.start) / page_bytes;
    if (page >= range.pages.size()) continue;
    Use before = kUntouched;
    const bool first = range.pages[page].compare_exchange_strong(before, kRead);
    if (!first) range.pages[page] = kWritten;
    if (first && is_atomic(context)) ++atomics;
    mprotect(range.start + page * page_bytes, page_bytes, first ? PROT_READ : PROT_READ | PROT_WRITE);
    return;
  }
  std::signal(SIGSEGV, SIG_DFL);
}

}  // namespace

void fake_cuda_start_counting() {
  const std::lock_guard lock(driver.mutex);
  atomics = 0;
  for (const auto& [start, mapping] : driver.mappings) {
    if (mapping.accessible && wire_to(start) != Wire::same)
      watched.push_back({start, mapping.owner.index, std::vector<std::atomic<Use>>(mapping.bytes / page_bytes)});
  }
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  for (const Watched& range : watched) mprotect(range.start, range.pages.size() * page_bytes, PROT_NONE);
}

void fake_cuda_stop_counting(FakeTraffic* traffic) {
  *traffic = {{}, {}, atomics};
  for (const Watched& range : watched) {
    mprotect(range.start, range.pages.size() * page_bytes, PROT_READ | PROT_WRITE);
    for (const Use use : range.pages) {
      if (use != kUntouched)
        (use == kRead ? traffic->read : traffic->written)[range.gpu] += static_cast<long>(page_bytes);
    }
  }
  watched.clear();
}
