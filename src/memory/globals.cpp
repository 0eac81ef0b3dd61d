#include "globals.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>

#include <algorithm>
#include <span>

namespace kshmem {
namespace {

struct Bounds {
  u64 start = 0, end = 0;
};

// The pages that are still writable once the loader has protected its own. The first object is the main program.
int find_data(dl_phdr_info* program, std::size_t /*size*/, void* result) {
  const u64 page = page_size();
  const std::span headers(program->dlpi_phdr, program->dlpi_phnum);
  u64 protected_end = 0;
  for (const auto& header : headers) {
    if (header.p_type == PT_GNU_RELRO)
      protected_end = (program->dlpi_addr + header.p_vaddr + header.p_memsz) / page * page;
  }
  auto& bounds = *static_cast<Bounds*>(result);
  for (const auto& header : headers) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_W) == 0) continue;
    const u64 start = std::max((program->dlpi_addr + header.p_vaddr) / page * page, protected_end);
    const u64 end = round_up<u64>(program->dlpi_addr + header.p_vaddr + header.p_memsz, page);
    if (start >= end) continue;
    if (bounds.end == 0) bounds = {start, end};
    if (start <= bounds.end) bounds.end = end;
  }
  return 1;
}

// This and the raw system calls below read across the red zones that ASan puts between variables.
__attribute__((no_sanitize("address", "thread"))) bool is_zero(const char* page, u64 bytes) {
  const auto* words = reinterpret_cast<const volatile u64*>(page);
  for (u64 i = 0; i < bytes / sizeof(u64); ++i) {
    if (words[i] != 0) return false;
  }
  return true;
}

bool transfer_all(long call, int fd, char* memory, u64 bytes, u64 offset) {
  for (u64 done = 0; done < bytes;) {
    const long step = syscall(call, fd, memory + done, bytes - done, offset + done);
    if (step <= 0 && errno != EINTR) return false;
    done += static_cast<u64>(std::max(step, 0L));
  }
  return true;
}

}  // namespace

Globals::Globals() : HostBacking(1) {
  Bounds bounds;
  dl_iterate_phdr(find_data, &bounds);
  start_ = reinterpret_cast<char*>(bounds.start);
  bytes_ = bounds.end - bounds.start;
}

// Pages of zeros stay holes, so a large array that is still untouched costs no memory.
void Globals::move_into_file() {
  Descriptor file = make_memory_file(bytes_);
  const u64 page = page_size();
  for (u64 at = 0; at < bytes_; at += page) {
    if (!is_zero(start_ + at, page) && !transfer_all(SYS_pwrite64, file.get(), start_ + at, page, at)) {
      throw_system_error("cannot copy the global variables into shared memory");
    }
  }
  if (syscall(SYS_mmap, start_, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(), 0L) == -1) {
    throw_system_error("cannot share the global variables");
  }
  file_ = std::move(file);
}

Descriptor Globals::create(char* at, u64 bytes) {
  if (!wanted_) return Descriptor();
  if (!file_) move_into_file();
  attach(at, bytes, file_.get());
  return Descriptor(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
}

void Globals::before_fork() noexcept {
  if (!file_ || !attempt([&] { copy_ = std::make_unique<Pages>(bytes_); }).empty()) return;
  for (off_t data = 0, hole = 0; (data = lseek(file_.get(), hole, SEEK_DATA)) >= 0;) {
    hole = lseek(file_.get(), data, SEEK_HOLE);
    if (!transfer_all(SYS_pread64, file_.get(), copy_->data() + data, static_cast<u64>(hole - data),
                      static_cast<u64>(data))) {
      return copy_.reset();
    }
  }
}

void Globals::after_fork(bool child) noexcept {
  if (child && file_) {
    if (!copy_ || mremap(copy_->data(), bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, start_) == MAP_FAILED) {
      constexpr std::string_view kMessage = "kshmem: error: fork: no memory for the child's global variables\n";
      [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
      _exit(1);
    }
    file_ = Descriptor();
  }
  copy_.reset();
}

}  // namespace kshmem
