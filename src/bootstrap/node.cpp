#include "node.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>

#include "src/diagnostics/wait_scope.hpp"
#include "src/support/cores.hpp"
#include "src/support/error.hpp"

namespace kshmem {
namespace {

// Under an emulator, that which is emulated.
std::string architecture() {
  utsname system{};
  uname(&system);
  return system.machine;
}

// The kernel picks an abstract name, so no file is left behind however the process ends.
std::string bind_somewhere(int socket) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  const int on = 1;
  if (socket < 0 || setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) != 0 ||
      bind(socket, generic, sizeof(sa_family_t)) != 0 || getsockname(socket, generic, &length) != 0) {
    throw_system_error("cannot open a socket to the other PEs of this node");
  }
  return {reinterpret_cast<const char*>(&address), length};
}

struct Letter {
  int pe = -1;
  iovec body{&pe, sizeof(pe)};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(ucred))] = {};
  msghdr header{nullptr, 0, &body, 1, control, sizeof(control), 0};
};

// False if the receiver's queue is full.
bool send_descriptor(int socket, std::string address, int pe, int fd) {
  Letter letter;
  letter.pe = pe;
  letter.header.msg_name = address.data();
  letter.header.msg_namelen = static_cast<socklen_t>(address.size());
  letter.header.msg_controllen = CMSG_SPACE(sizeof(int));
  cmsghdr* part = CMSG_FIRSTHDR(&letter.header);
  part->cmsg_level = SOL_SOCKET;
  part->cmsg_type = SCM_RIGHTS;
  part->cmsg_len = CMSG_LEN(sizeof(int));
  std::memcpy(CMSG_DATA(part), &fd, sizeof(fd));
  if (sendmsg(socket, &letter.header, MSG_DONTWAIT) >= 0) return true;
  if (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS) return false;
  throw_system_error("cannot pass memory to another PE of this node");
}

// Letters from other users are dropped.
std::optional<std::pair<int, Descriptor>> receive_descriptor(int socket) {
  Letter letter;
  if (recvmsg(socket, &letter.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0) {
    if (errno == EAGAIN || errno == EINTR) return std::nullopt;
    throw_system_error("cannot receive memory from another PE of this node");
  }
  Descriptor received;
  bool ours = false;
  for (cmsghdr* part = CMSG_FIRSTHDR(&letter.header); part != nullptr; part = CMSG_NXTHDR(&letter.header, part)) {
    if (part->cmsg_type == SCM_RIGHTS) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part), sizeof(fd));
      received = Descriptor(fd);
    } else if (part->cmsg_type == SCM_CREDENTIALS) {
      ucred sender{};
      std::memcpy(&sender, CMSG_DATA(part), sizeof(sender));
      ours = sender.uid == getuid();
    }
  }
  if (!ours) return std::nullopt;
  if (!received) throw Error("cannot receive memory from PE ", letter.pe, ": too many open files; raise ulimit -n");
  return std::pair{letter.pe, std::move(received)};
}

}  // namespace

std::string host_identity() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return text(name, ' ', boot, ' ', network.st_ino);
}

Node::Node(Bootstrap& bootstrap, int node_size)
    : bootstrap_(bootstrap), socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), host_(host_identity()) {
  const std::string mine = architecture(), place = text(mine, ' ', host_);
  const std::string my_cores = usable_cores();
  const std::vector<std::string> all =
      bootstrap.allgather(text(place, '\n', my_cores, '\n', bind_somewhere(socket_.get())));
  const auto socket_at = [&](int pe) { return all[pe].find('\n', all[pe].find('\n') + 1) + 1; };
  std::vector<std::string> cores_on_host;
  std::map<std::pair<std::string, int>, int> first_of;
  for (int pe = 0; pe < n_pes(); ++pe) {
    const std::string theirs = all[pe].substr(0, all[pe].find('\n'));
    const std::size_t gap = theirs.find(' ');
    foreign_.push_back(theirs.substr(0, gap) != mine);
    leaders_.push_back(first_of.try_emplace({theirs, node_size > 0 ? pe / node_size : 0}, pe).first->second);
    if (pe == my_pe()) rank_on_host_ = pes_on_host_;
    if (theirs.substr(gap + 1) != host_) continue;
    ++pes_on_host_;
    cores_on_host.push_back(all[pe].substr(theirs.size() + 1, socket_at(pe) - theirs.size() - 2));
  }
  cores_ = share_of_cores(my_cores, cores_on_host);
  for (int pe = 0; pe < n_pes(); ++pe) {
    if (leaders_[pe] != leaders_[my_pe()]) continue;
    pes_.push_back(pe);
    sockets_.push_back(all[pe].substr(socket_at(pe)));
  }
}

std::vector<Descriptor> Node::exchange(int fd) const {
  const std::size_t count = pes_.size();
  const auto place = [&](int pe) { return static_cast<std::size_t>(std::ranges::find(pes_, pe) - pes_.begin()); };
  std::vector<Descriptor> theirs(count);
  const WaitScope scope(Stall::bootstrap);
  // Queues are short, so sending and receiving take turns.
  for (std::size_t sent = 1, received = 1; sent < count || received < count;) {
    if (sent < count && send_descriptor(socket_.get(), sockets_[(place(my_pe()) + sent) % count], my_pe(), fd)) {
      ++sent;
    } else if (auto letter = receive_descriptor(socket_.get())) {
      const std::size_t from = place(letter->first);
      if (from == count || theirs[from]) continue;
      theirs[from] = std::move(letter->second);
      ++received;
    } else {
      pollfd readable{socket_.get(), POLLIN, 0};
      poll(&readable, 1, 1);
    }
  }
  return theirs;
}

}  // namespace kshmem
