// The handlers here run while the program's allocator may be locked for the fork, so they allocate nothing. They make
// raw system calls, since a library that hooks the memory calls takes locks that no thread of the child will release.
#include "fork.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <mutex>

#include "src/support/pages.hpp"

namespace kshmem {
namespace {

// It needs no constructor, and so is there before any has run.
struct ForkState {
  std::mutex mutex;    // held from before a fork until after it
  bool first = false;  // no fork handler was registered before these
  const Image* image = nullptr;
  int file = -1;
  bool pinned = false;

  // Of the fork that is under way.
  pid_t parent = 0;
  char* copy = nullptr;
  struct sigaction program_action{};
  sigset_t program_mask{};

  bool hides() const { return pinned || !first; }
};
constinit ForkState forking;

template <class Visit>
void for_each_range(Visit visit) {
  for (const Image::Part& part : forking.image->parts) {
    if (part.kind == Image::Kind::variables) visit(part.offset, part.bytes);
  }
}

// Reading a hole of shared memory would fill it, so a file is asked where its data lies.
void copy_range(u64 offset, u64 bytes) {
  struct stat facts{};
  const bool sparse =
      forking.file >= 0 && fstat(forking.file, &facts) == 0 && static_cast<u64>(facts.st_size) == forking.image->bytes;
  for (u64 at = offset, end = offset + bytes, hole = end; at < end; at = hole) {
    if (sparse) {
      at = static_cast<u64>(lseek(forking.file, static_cast<off_t>(at), SEEK_DATA));
      if (at >= end) return;
      hole = std::min(end, static_cast<u64>(lseek(forking.file, static_cast<off_t>(at), SEEK_HOLE)));
    }
    copy_pages(forking.copy + at, forking.image->start + at, hole - at);
  }
}

void advise(int advice) {
  for_each_range([&](u64 offset, u64 bytes) { syscall(SYS_madvise, forking.image->start + offset, bytes, advice); });
}

// In the child. Returns false if it has been done already.
bool put_copy_in_place() {
  if (forking.image == nullptr) return false;
  for_each_range([](u64 offset, u64 bytes) {
    if (forking.copy != nullptr && syscall(SYS_mremap, forking.copy + offset, bytes, bytes,
                                           MREMAP_MAYMOVE | MREMAP_FIXED, forking.image->start + offset) != -1)
      return;
    constexpr std::string_view kMessage = "kshmem: error: fork: no memory for the child's global variables\n";
    syscall(SYS_write, STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(1);
  });
  syscall(SYS_munmap, forking.copy, forking.image->bytes);
  forking.image = nullptr;
  return true;
}

// A child has no variables until the copy is in place. So an earlier handler that touches one comes here first.
void on_fault(int signal, siginfo_t* details, void* context) {
  if (getpid() != forking.parent && put_copy_in_place()) return;
  const struct sigaction& program = forking.program_action;
  if (program.sa_handler == SIG_DFL || program.sa_handler == SIG_IGN) {
    sigaction(signal, &program, nullptr);  // the fault comes again
  } else if ((program.sa_flags & SA_SIGINFO) != 0) {
    program.sa_sigaction(signal, details, context);
  } else {
    program.sa_handler(signal);
  }
}

void before_fork() {
  forking.mutex.lock();
  forking.parent = forking.image != nullptr ? getpid() : 0;
  if (forking.parent == 0) return;
  const long copy = syscall(SYS_mmap, nullptr, forking.image->bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
  forking.copy = copy != -1 ? reinterpret_cast<char*>(copy) : nullptr;
  if (forking.copy != nullptr) for_each_range(copy_range);
  if (!forking.hides()) return;
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &forking.program_action);
  sigaddset(&action.sa_mask, SIGSEGV);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, &forking.program_mask);
  advise(MADV_DONTFORK);
}

void after_fork() {
  if (forking.parent != 0 && forking.hides()) {
    sigaction(SIGSEGV, &forking.program_action, nullptr);
    pthread_sigmask(SIG_SETMASK, &forking.program_mask, nullptr);
  }
  forking.mutex.unlock();
}

void in_parent() {
  const int saved = errno;
  if (forking.parent != 0 && forking.hides()) advise(MADV_DOFORK);
  if (forking.parent != 0 && forking.copy != nullptr) syscall(SYS_munmap, forking.copy, forking.image->bytes);
  after_fork();
  errno = saved;
}

void in_child() {
  put_copy_in_place();
  after_fork();
}

// The handlers that are registered first run last before a fork, and first after it, so all others see the variables
// as they would without this library. It is linked with -z initfirst for that, and then runs before the C library has
// learnt its environment. If it is loaded with dlopen, other handlers may be there already.
__attribute__((constructor)) void register_fork_handlers() {
  forking.first = environ == nullptr && program_invocation_name[0] == '\0';
  pthread_atfork(before_fork, in_parent, in_child);
}

}  // namespace

void copy_variables_at_fork(const Image& image, int file, bool pinned, const std::function<void()>& change) {
  const std::lock_guard lock(forking.mutex);
  change();
  forking.image = &image;
  forking.file = file;
  forking.pinned |= pinned;
}

// It reads across the red zones that ASan puts between variables.
__attribute__((no_sanitize("address", "thread"))) void copy_pages(char* to, const char* from, u64 bytes) noexcept {
  auto* dest = reinterpret_cast<volatile u64*>(to);
  const auto* source = reinterpret_cast<const volatile u64*>(from);
  for (u64 i = 0; i < bytes / sizeof(u64); ++i) {
    if (const u64 word = source[i]; word != 0) dest[i] = word;
  }
}

}  // namespace kshmem
