// Host memory. The NIC maps what has a file behind it, and asks the kernel for the rest.
#include "memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <filesystem>
#include <fstream>

namespace model {
namespace {

// Calls `move` with the offset of each piece, and a value of the widest type that the piece is aligned for.
template <class Move>
void for_each_word(const char* start, u64 bytes, Move move) {
  for (u64 done = 0; done < bytes;) {
    const auto fits = [&](u64 width) {
      return bytes - done >= width && reinterpret_cast<u64>(start + done) % width == 0;
    };
    done += fits(8) ? move(done, u64{}) : fits(4) ? move(done, u32{}) : fits(2) ? move(done, u16{}) : move(done, u8{});
  }
}

class MappedMemory final : public Memory {
 public:
  MappedMemory(const Descriptor& file, u64 offset, u64 bytes) : mapping_(file, offset, bytes) {}

  // The loads pair with the PE's release of a doorbell record, and the stores with its acquire of a completion.
  void read(u64 offset, void* to, u64 bytes) override {
    const char* from = mapping_.start() + offset;
    for_each_word(from, bytes, [&]<class Word>(u64 at, Word word) {
      word = __atomic_load_n(reinterpret_cast<const Word*>(from + at), __ATOMIC_ACQUIRE);
      std::memcpy(static_cast<char*>(to) + at, &word, sizeof(word));
      return sizeof(word);
    });
  }
  void write(u64 offset, const void* from, u64 bytes) override {
    char* to = mapping_.start() + offset;
    for_each_word(to, bytes, [&]<class Word>(u64 at, Word word) {
      std::memcpy(&word, static_cast<const char*>(from) + at, sizeof(word));
      __atomic_store_n(reinterpret_cast<Word*>(to + at), word, __ATOMIC_RELEASE);
      return sizeof(word);
    });
  }

 private:
  Mapping mapping_;
};

// Here a word is only as whole as the kernel's copy leaves it.
class ProcessMemory final : public Memory {
 public:
  ProcessMemory(pid_t owner, u64 address) : owner_(owner), address_(address) {}

  void read(u64 offset, void* to, u64 bytes) override { move(process_vm_readv, offset, to, bytes); }
  void write(u64 offset, const void* from, u64 bytes) override {
    move(process_vm_writev, offset, const_cast<void*>(from), bytes);
  }

 private:
  void move(decltype(process_vm_readv)* call, u64 offset, void* here, u64 bytes) const {
    const iovec local{here, bytes}, remote{reinterpret_cast<void*>(address_ + offset), bytes};
    const ssize_t moved = call(owner_, &local, 1, &remote, 1, 0);
    if (moved < 0 && errno == ESRCH) throw Ended();
    if (moved != static_cast<ssize_t>(bytes)) throw Breach("registered memory is no longer mapped");
  }

  pid_t owner_;
  u64 address_;
};

// Only a privileged process may open a mapping's file by its addresses. Others need a descriptor that is still open.
Descriptor open_mapped_file(u64 start, u64 end, u64 inode) {
  if (Descriptor file{open(text("/proc/self/map_files/", std::hex, start, '-', end).c_str(), O_RDWR | O_CLOEXEC)})
    return file;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    struct stat facts{};
    if (read_symlink(entry.path(), closed).string().starts_with("/memfd:") && stat(entry.path().c_str(), &facts) == 0 &&
        facts.st_ino == inode)
      return Descriptor(open(entry.path().c_str(), O_RDWR | O_CLOEXEC));
  }
  return Descriptor();
}

}  // namespace

Mapping::Mapping(const Descriptor& file, u64 offset, u64 bytes)
    : skipped_(offset % sysconf(_SC_PAGESIZE)),
      bytes_(skipped_ + bytes),
      pages_(static_cast<char*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                                     static_cast<off_t>(offset - skipped_)))) {
  if (pages_ == MAP_FAILED) throw Refusal(ENOMEM, text("the model cannot map ", bytes, " bytes"));
}

Mapping::~Mapping() { munmap(pages_, bytes_); }

Descriptor export_memory(Message& range) {
#ifdef FAKE_MLX5_CUDA
  if (Descriptor file = export_from_cuda(range)) return file;
#endif
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    u64 start = 0, end = 0, offset = 0, inode = 0;
    char dash = 0;
    std::string rights, device;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights >> offset >> device >> std::dec >> inode;
    if (range.address < start || range.address + range.bytes > end || rights != "rw-s") continue;
    if (line.find("/memfd:") == std::string::npos) break;
    Descriptor file = open_mapped_file(start, end, inode);
    if (file) range.backing = {Backing::file, offset + range.address - start};
    return file;
  }
  return Descriptor();
}

std::shared_ptr<Memory> import_memory(const Message& range, const Descriptor& file, pid_t owner) {
  if (range.bytes == 0) throw Refusal(EINVAL, "the range is empty");
  std::shared_ptr<Memory> memory;
  if (range.backing.kind == Backing::file)
    memory = std::make_shared<MappedMemory>(file, range.backing.offset, range.bytes);
#ifdef FAKE_MLX5_CUDA
  if (range.backing.kind == Backing::cuda) memory = import_from_cuda(range.backing, file);
#endif
  if (!memory) {
    memory = std::make_shared<ProcessMemory>(owner, range.address);
    try {
      char byte = 0;
      for (const u64 offset : {u64{0}, range.bytes - 1}) memory->read(offset, &byte, 1);
    } catch (const Breach&) {
      throw Refusal(EFAULT, "the range is not mapped");
    }
  }
  memory->size = range.bytes;
  memory->writable = (range.access & IBV_ACCESS_LOCAL_WRITE) != 0;
  return memory;
}

}  // namespace model
