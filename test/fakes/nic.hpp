// The fakes' NIC. It reaches another process's registered memory through the kernel, so that process may be stopped.
// Like a real one's, its atomics are atomic with each other and not with a CPU's.
#pragma once

#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

namespace nic {

// What a key leads to, in the process that has registered the memory.
struct alignas(64) Window {
  static constexpr std::uint64_t kOpen = 0x6e65706f2079656b;
  std::uint64_t state = 0;
  char* start = nullptr;
  std::size_t bytes = 0;
  std::uint64_t base = 0;  // the address by which its first byte is known
  int device = 0;
  const std::atomic<std::uint64_t>* polls = nullptr;  // of what would have to serve it, if writes were emulated

  std::uint64_t key() const {
    return static_cast<std::uint64_t>(getpid()) << 42 | reinterpret_cast<std::uintptr_t>(this) >> 6;
  }
};

inline pid_t owner_of(std::uint64_t key) { return static_cast<pid_t>(key >> 42); }

inline bool move(bool write, pid_t process, void* here, const void* there, std::size_t bytes) {
  const iovec local{here, bytes}, remote{const_cast<void*>(there), bytes};
  const ssize_t moved = (write ? process_vm_writev : process_vm_readv)(process, &local, 1, &remote, 1, 0);
  return moved == static_cast<ssize_t>(bytes);
}

inline std::optional<Window> window_of(std::uint64_t key) {
  Window window;
  const bool found = move(false, owner_of(key), &window, reinterpret_cast<void*>(key << 22 >> 16), sizeof(window));
  return found && window.state == Window::kOpen ? std::optional(window) : std::nullopt;
}

// Replaces the word with what `change` makes of it, and returns whether it could.
template <class Change>
bool update(pid_t process, char* word, std::uint64_t& old, Change change) {
  const int lock = open(("/proc/" + std::to_string(process)).c_str(), O_RDONLY | O_CLOEXEC);
  bool done = lock >= 0 && flock(lock, LOCK_EX) == 0 && move(false, process, &old, word, sizeof(old));
  std::uint64_t value = change(old);
  done = done && (value == old || move(true, process, &value, word, sizeof(value)));
  if (lock >= 0) close(lock);
  return done;
}

}  // namespace nic
