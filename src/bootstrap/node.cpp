#include "node.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <span>
#include <thread>

#include "src/diagnostics/wait_scope.hpp"
#include "src/support/cores.hpp"
#include "src/support/error.hpp"
#include "src/support/signals.hpp"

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

// In one message. The kernel allows 253, but beyond this many, mapping them costs far more than passing them.
constexpr std::size_t kMostDescriptors = 32;

// It carries the descriptors of a run of the node's PEs, and the place of the run's first.
struct Letter {
  std::uint32_t first = 0;
  iovec body{&first, sizeof(first)};
  alignas(cmsghdr) char control[CMSG_SPACE(kMostDescriptors * sizeof(int)) + CMSG_SPACE(sizeof(ucred))] = {};
  msghdr header{nullptr, 0, &body, 1, control, sizeof(control), 0};
};

void send_descriptors(int socket, std::string address, std::size_t first, std::span<const int> fds) {
  Letter letter;
  letter.first = static_cast<std::uint32_t>(first);
  letter.header.msg_name = address.data();
  letter.header.msg_namelen = static_cast<socklen_t>(address.size());
  letter.header.msg_controllen = CMSG_SPACE(fds.size_bytes());
  cmsghdr* part = CMSG_FIRSTHDR(&letter.header);
  part->cmsg_level = SOL_SOCKET;
  part->cmsg_type = SCM_RIGHTS;
  part->cmsg_len = CMSG_LEN(fds.size_bytes());
  std::memcpy(CMSG_DATA(part), fds.data(), fds.size_bytes());
  while (sendmsg(socket, &letter.header, 0) < 0) {
    // A user may have only as many descriptors on their way as ulimit -n allows, so the receivers must catch up.
    if (errno == ETOOMANYREFS) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    } else if (errno != EINTR) {
      throw_system_error("cannot pass memory to another PE of this node");
    }
  }
}

// Waits for a letter, and puts its descriptors in their places. Those from other users are dropped.
void receive_descriptors(int socket, std::vector<Descriptor>& all) {
  Letter letter;
  while (recvmsg(socket, &letter.header, MSG_CMSG_CLOEXEC) < 0) {
    if (errno != EINTR) throw_system_error("cannot receive memory from another PE of this node");
  }
  std::vector<Descriptor> received;
  bool ours = false;
  for (cmsghdr* part = CMSG_FIRSTHDR(&letter.header); part != nullptr; part = CMSG_NXTHDR(&letter.header, part)) {
    if (part->cmsg_type == SCM_RIGHTS) {
      std::vector<int> fds((part->cmsg_len - CMSG_LEN(0)) / sizeof(int));
      std::memcpy(fds.data(), CMSG_DATA(part), fds.size() * sizeof(int));
      for (const int fd : fds) received.emplace_back(fd);
    } else if (part->cmsg_type == SCM_CREDENTIALS) {
      ucred sender{};
      std::memcpy(&sender, CMSG_DATA(part), sizeof(sender));
      ours = sender.uid == getuid();
    }
  }
  if (!ours || letter.first + received.size() > all.size()) return;
  if ((letter.header.msg_flags & MSG_CTRUNC) != 0)
    throw Error("cannot receive memory from the other PEs of this node: too many open files; raise ulimit -n");
  std::ranges::move(received, all.begin() + letter.first);
}

// Its boot id, or all of it where that cannot be read.
std::string machine_in(const std::string& host) {
  const std::size_t end = host.rfind(' '), begin = host.rfind(' ', end - 1) + 1;
  return begin < end ? host.substr(begin, end - begin) : host;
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
  std::map<std::string, int> first_on;
  for (int pe = 0; pe < n_pes(); ++pe) {
    const std::string theirs = all[pe].substr(0, all[pe].find('\n'));
    const std::size_t gap = theirs.find(' ');
    foreign_.push_back(theirs.substr(0, gap) != mine);
    leaders_.push_back(first_of.try_emplace({theirs, node_size > 0 ? pe / node_size : 0}, pe).first->second);
    machines_.push_back(first_on.try_emplace(machine_in(theirs.substr(gap + 1)), pe).first->second);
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

// The node's first PE collects them and hands them out, so the messages grow with the PEs and not with their square.
std::vector<Descriptor> Node::exchange(int fd) const {
  const std::size_t count = pes_.size();
  const auto mine = static_cast<std::size_t>(std::ranges::find(pes_, my_pe()) - pes_.begin());
  std::vector<Descriptor> theirs(count);
  const WaitScope scope(Stall::bootstrap);
  const SignalsAllowed interruptible;
  if (mine != 0) send_descriptors(socket_.get(), sockets_.front(), mine, {&fd, 1});
  for (std::size_t place = mine == 0 ? 1 : 0; place < count; ++place) {
    while (!theirs[place]) receive_descriptors(socket_.get(), theirs);
  }
  theirs[mine] = Descriptor();
  if (mine != 0) return theirs;

  std::vector<int> fds(count);
  std::ranges::transform(theirs, fds.begin(), &Descriptor::get);
  fds.front() = fd;
  for (std::size_t place = 1; place < count; ++place) {
    for (std::size_t first = 0; first < count; first += kMostDescriptors) {
      send_descriptors(socket_.get(), sockets_[place], first,
                       std::span(fds).subspan(first, std::min(kMostDescriptors, count - first)));
    }
  }
  return theirs;
}

}  // namespace kshmem
