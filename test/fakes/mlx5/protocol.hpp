// What the library in a PE and the NIC say to each other over their socket, and the addresses that both know.
#pragma once

#include <infiniband/mlx5dv.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "settings.hpp"
#include "src/support/descriptor.hpp"

namespace model {

using kshmem::Descriptor;

enum class Call { open, close, add_domain, add_region, add_umem, add_page, command, destroy };

// How the NIC reaches a range: through the kernel, or by the file or CUDA allocation that comes with the message.
struct Backing {
  enum Kind { process, file, cuda } kind = process;
  u64 offset = 0, whole_bytes = 0;
  int gpu = 0;
};

constexpr std::size_t kCommandBytes = 0x110, kReplyBytes = 0x10;

// The answer is the same message, with its results filled in.
struct Message {
  Call call = Call::open;
  int error = 0;
  u32 number = 0, rkey = 0, access = 0;  // `number` names an object; that of a port is its LID
  u64 address = 0, bytes = 0, iova = 0;
  Backing backing{};
  Settings settings{};
  std::array<u8, kCommandBytes> command{};
};

inline bool send_message(int socket, Message& message, int fd = -1) {
  iovec body{&message, sizeof(message)};
  alignas(cmsghdr) char room[CMSG_SPACE(sizeof(fd))]{};
  msghdr header{nullptr, 0, &body, 1, room, fd < 0 ? 0 : sizeof(room), 0};
  if (cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    *rights = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) == sizeof(message);
}

inline bool receive_message(int socket, Message& message, Descriptor& file) {
  iovec body{&message, sizeof(message)};
  int fd = -1;
  alignas(cmsghdr) char room[CMSG_SPACE(sizeof(fd))]{};
  msghdr header{nullptr, 0, &body, 1, room, sizeof(room), 0};
  if (TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC)) != sizeof(message)) return false;
  if (cmsghdr* rights = CMSG_FIRSTHDR(&header)) std::memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
  file = Descriptor(fd);
  return true;
}

// A UAR page has two BlueFlame registers that libmlx5 hands out.
constexpr std::size_t kPageBytes = 4096, kRegisters[] = {0x800, 0xa00};
constexpr u32 kEventQueue = 0x17, kLogMostReads = 4;

using Gid = std::array<u8, 16>;
using Mac = std::array<u8, 6>;

// A RoCE port has a link-local GID and an IPv4 one, each for v1 and then for v2. InfiniBand has only the first.
constexpr u32 kRoceGids = 4, kRoutedGid = 3;
inline bool is_roce_v2(u32 index) { return index % 2 == 1; }
inline Gid gid_of(u16 lid, u32 index) {
  const u8 high = lid >> 8, low = lid & 0xff;
  if (index < 2) return {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 0xff, 0xfe, 0, high, low};
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, high, low};
}
inline Mac next_hop_to(const Gid& gid) { return {2, 0x5a, gid[12], gid[13], gid[14], gid[15]}; }
inline ibv_mtu mtu_of(const Settings& settings) { return settings.roce ? IBV_MTU_1024 : IBV_MTU_4096; }

// Is the NIC for `first` and for all that connect to `listener`, until none is left. Either may be missing.
__attribute__((visibility("default"))) void serve(Descriptor listener, Descriptor first);

}  // namespace model
