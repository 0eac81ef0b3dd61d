#include "shared_memory.hpp"

#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>

#include "src/support/limits.hpp"
#include "src/support/pages.hpp"

namespace kshmem {
namespace {

// A segment travels as an empty file, whose name is this and the segment's id.
std::string segment_prefix() {
  struct stat ipc{};
  stat("/proc/self/ns/ipc", &ipc);
  return text("kshmem-segment-", ipc.st_ino, '-');
}

Descriptor make_file(const std::string& name, u64 bytes) {
  Descriptor file(memfd_create(name.c_str(), MFD_CLOEXEC));
  if (!file || fchmod(file.get(), 0600) != 0 || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
    throw_system_error("cannot create ", size_text(bytes), " of shared memory");
  return file;
}

// A segment can only be attached whole. The raw calls pass by libraries that hook these and lose mremap's last
// argument.
void map_segment(char* at, u64 bytes, int id, u64 offset) {
  shmid_ds facts{};
  const long whole = shmctl(id, IPC_STAT, &facts) == 0 ? syscall(SYS_shmat, id, nullptr, 0) : -1;
  if (whole == -1 || syscall(SYS_mremap, whole + offset, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, at) == -1)
    throw_system_error("cannot map ", size_text(bytes), " of shared memory");
  if (offset != 0) syscall(SYS_munmap, whole, offset);
  if (offset + bytes < facts.shm_segsz) syscall(SYS_munmap, whole + offset + bytes, facts.shm_segsz - offset - bytes);
}

Descriptor create_segment(char* at, u64 bytes, u64 limit) {
  const int id = shmget(IPC_PRIVATE, bytes, 0600 | SHM_NORESERVE);
  if (id < 0) {
    throw_system_error("cannot create ", size_text(bytes), " of shared memory: ulimit -f allows files of only ",
                       size_text(limit), ", so raise it; System V memory was refused too");
  }
  const std::string problem = attempt([&] { map_segment(at, bytes, id, 0); });
  shmctl(id, IPC_RMID, nullptr);  // Linux lets others attach it for as long as anybody has
  if (!problem.empty()) throw Error(problem);
  return make_file(text(segment_prefix(), id), 0);
}

}  // namespace

Descriptor create_shared_memory(char* at, u64 bytes) {
  if (const auto limit = soft_limit(RLIMIT_FSIZE); limit && bytes > *limit) return create_segment(at, bytes, *limit);
  Descriptor file = make_file("kshmem", bytes);
  SharedMemory(file.get()).map(at, bytes);
  return file;
}

SharedMemory::SharedMemory(int fd) : fd_(fd) {
  if (struct stat facts{}; fstat(fd, &facts) != 0 || facts.st_size != 0) return;
  const std::string name = std::filesystem::read_symlink(text("/proc/self/fd/", fd)), prefix = segment_prefix();
  const std::size_t start = name.find(prefix);
  if (start == std::string::npos) {
    throw Error(name.find("-segment-") == std::string::npos
                    ? "its memory cannot be shared"
                    : "its ulimit -f leaves only System V memory, and it is in another IPC namespace");
  }
  segment_ = std::stoi(name.substr(start + prefix.size()));
}

void SharedMemory::map(char* at, u64 bytes, u64 offset) const {
  if (segment_ >= 0) return map_segment(at, bytes, segment_, offset);
  // Raw, since a sanitizer would forget what it knows of the global variables that lay there.
  if (syscall(SYS_mmap, at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd_, offset) == -1)
    throw_system_error("cannot map ", size_text(bytes), " of shared memory");
}

}  // namespace kshmem
