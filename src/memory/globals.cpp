#include "globals.hpp"

#include <fcntl.h>

#include "fork.hpp"
#include "shared_memory.hpp"
#include "src/support/pages.hpp"

namespace kshmem {

std::vector<Chunk> Globals::variables() const {
  std::vector<Chunk> ranges;
  for (const Image::Part& part : image_.parts) {
    if (part.kind == Image::Kind::variables) ranges.push_back({part.offset, part.bytes});
  }
  return ranges;
}

void Globals::move_into_shared_memory(char* view) {
  Descriptor file = create_shared_memory(view, image_.bytes);
  const SharedMemory memory(file.get());
  copy_variables_at_fork(image_, file.get(), false, [&] {
    for (const Image::Part& part : image_.parts) {
      if (part.kind == Image::Kind::constants) continue;
      copy_pages(view + part.offset, start() + part.offset, part.bytes);
      if (part.kind == Image::Kind::variables) memory.map(start() + part.offset, part.bytes, part.offset);
    }
  });
  file_ = std::move(file);
  // Shared pages lose nothing by this. It makes a library that hooks the call, such as MPI, drop its registrations of
  // the pages that are gone.
  for (const auto [offset, bytes] : variables()) madvise(start() + offset, bytes, MADV_DONTNEED);
}

// They are the same on every PE of one executable, so each view takes them from this process's own.
void Globals::map_constants(char* view) const {
  const Descriptor executable = open_executable();
  for (const Image::Part& part : image_.parts) {
    if (part.kind != Image::Kind::constants) continue;
    char* at = view + part.offset;
    if (executable && mmap(at, part.bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED, executable.get(),
                           static_cast<off_t>(part.file_offset)) != MAP_FAILED)
      continue;
    if (mmap(at, part.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
      throw_system_error("cannot map ", size_text(part.bytes), " for the program's constants");
    copy_pages(at, start() + part.offset, part.bytes);
  }
}

Descriptor Globals::create(char* at, u64 bytes) {
  if (!wanted_) return Descriptor();
  if (!file_) move_into_shared_memory(at);
  attach(at, bytes, file_.get());
  Descriptor copy(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw_system_error("cannot share the global variables");
  return copy;
}

void Globals::attach(char* at, u64 bytes, int fd) {
  SharedMemory(fd).map(at, bytes);
  map_constants(at);
}

void Globals::expect_pinning() const {
  copy_variables_at_fork(image_, file_.get(), true, [] {});
}

}  // namespace kshmem
