#include "shm_allgather.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "src/support/error.hpp"

namespace kshmem {
namespace {

// The file is sparse, so its places can be far larger than any message.
off_t place_of(int pe, unsigned round) { return (off_t{2} * pe + round % 2) << 32; }

void require_whole(ssize_t moved, std::size_t wanted) {
  if (moved != static_cast<ssize_t>(wanted)) throw_system_error("cannot reach the other PEs of this machine");
}

}  // namespace

ShmAllgather ShmAllgather::make() {
  std::random_device random;
  Descriptor file(memfd_create(text("kshmem-", random(), '-', random()).c_str(), MFD_CLOEXEC));
  if (!file || fchmod(file.get(), 0600) != 0) throw_system_error("cannot create a file in memory");
  return ShmAllgather(std::move(file));
}

// The path, and the file's random name. In another namespace the path may lead to something else.
std::string ShmAllgather::address() const {
  const std::string path = text("/proc/", getpid(), "/fd/", file_.get());
  return path + ' ' + std::filesystem::read_symlink(path).string();
}

ShmAllgather ShmAllgather::open(const std::string& address) {
  if (rlimit size{}; getrlimit(RLIMIT_FSIZE, &size) != 0 || size.rlim_cur != RLIM_INFINITY)
    throw Error("files are limited");
  const std::string path = address.substr(0, address.find(' '));
  if (path + ' ' + std::filesystem::read_symlink(path).string() != address) throw Error(path, " is another file");
  Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) throw_system_error("cannot open ", path);
  return ShmAllgather(std::move(file));
}

void ShmAllgather::write(int pe, unsigned round, const std::string& bytes) const {
  const auto length = static_cast<std::uint32_t>(bytes.size());
  const std::string entry = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + bytes;
  require_whole(pwrite(file_.get(), entry.data(), entry.size(), place_of(pe, round)), entry.size());
}

std::string ShmAllgather::read(int pe, unsigned round) const {
  std::uint32_t length = 0;
  require_whole(pread(file_.get(), &length, sizeof(length), place_of(pe, round)), sizeof(length));
  std::string bytes(length, '\0');
  require_whole(pread(file_.get(), bytes.data(), length, place_of(pe, round) + off_t{sizeof(length)}), length);
  return bytes;
}

}  // namespace kshmem
