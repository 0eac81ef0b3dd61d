#include "socket.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cstdint>
#include <memory>

#include "src/support/error.hpp"

namespace kshmem {
namespace {

bool allows(std::string wanted, std::string name) {
  if (wanted == "auto") return true;
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const bool exclude = wanted.starts_with('^');
  if (exclude) wanted.erase(0, 1);
  const bool whole = wanted.starts_with('=');
  std::istringstream list(wanted.substr(whole ? 1 : 0));
  for (std::string item; std::getline(list, item, ',');) {
    if (whole ? name == item : name.starts_with(item)) return !exclude;
  }
  return exclude;
}

// 0 for an address that cannot be used. Bridges for containers lead to no other machine.
int merit(const ifaddrs& device) {
  if (device.ifa_addr == nullptr || (device.ifa_flags & IFF_UP) == 0) return 0;
  const int family = device.ifa_addr->sa_family;
  if (family != AF_INET &&
      (family != AF_INET6 || IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<sockaddr_in6*>(device.ifa_addr)->sin6_addr))) {
    return 0;
  }
  const std::string_view name = device.ifa_name;
  const bool bridge = name.starts_with("docker") || name.starts_with("virbr") || (device.ifa_flags & IFF_RUNNING) == 0;
  return ((device.ifa_flags & IFF_LOOPBACK) != 0 ? 3 : bridge ? 1 : 5) + (family == AF_INET ? 1 : 0);
}

bool readable(int fd, int milliseconds) {
  pollfd watched{fd, POLLIN, 0};
  int ready = 0;
  while ((ready = poll(&watched, 1, milliseconds)) < 0 && errno == EINTR) {
  }
  return ready > 0;
}

}  // namespace

std::string SocketAddress::name() {
  char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
  getnameinfo(generic(), sizeof(bytes), host, sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
  return text(host, " port ", port);
}

SocketAddress SocketAddress::host() const {
  SocketAddress result = *this;
  result.bytes.sin6_port = 0;  // both families keep it there
  return result;
}

SocketAddress choose_address(const std::string& wanted) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_system_error("cannot list the network devices");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  SocketAddress address{};
  int best = 0;
  for (const ifaddrs* device = first; device != nullptr; device = device->ifa_next) {
    if (merit(*device) <= best || !allows(wanted, device->ifa_name)) continue;
    best = merit(*device);
    std::memcpy(&address, device->ifa_addr,
                device->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  }
  if (best == 0) throw Error("no network device that is up matches KSHMEM_ID_INTERFACE=", wanted);
  return address;
}

Socket::Socket(int fd) : file_(fd) {
  if (!file_) throw_system_error("cannot open a socket");
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

Socket Socket::listen(SocketAddress address) {
  Socket result(socket(address.generic()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(result.descriptor(), address.generic(), sizeof(address)) != 0 ||
      ::listen(result.descriptor(), SOMAXCONN) != 0) {
    throw_system_error("cannot listen on ", address.name());
  }
  return result;
}

Socket Socket::connect(SocketAddress address) {
  for (;;) {
    Socket result(socket(address.generic()->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (::connect(result.descriptor(), address.generic(), sizeof(address)) == 0) return result;
    const int code = errno;
    if (code != EINTR) throw Error("cannot connect to ", address.name(), ": ", std::generic_category().message(code));
  }
}

std::optional<Socket> Socket::accept(int milliseconds) const {
  if (!readable(descriptor(), milliseconds)) return std::nullopt;
  const int fd = accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC);
  if (fd < 0 && (errno == EINTR || errno == ECONNABORTED)) return std::nullopt;
  return Socket(fd);
}

SocketAddress Socket::address() const {
  SocketAddress result{};
  socklen_t length = sizeof(result);
  if (getsockname(descriptor(), result.generic(), &length) != 0) throw_system_error("cannot name a socket");
  return result;
}

bool Socket::send(std::string_view message) const {
  const std::uint64_t length = message.size();
  std::string whole(reinterpret_cast<const char*>(&length), sizeof(length));
  whole += message;
  for (std::size_t done = 0; done < whole.size();) {
    const ssize_t step = ::send(descriptor(), whole.data() + done, whole.size() - done, MSG_NOSIGNAL);
    if (step < 0 && errno != EINTR) return false;
    done += static_cast<std::size_t>(std::max<ssize_t>(step, 0));
  }
  return true;
}

bool Socket::read(void* to, std::size_t bytes, int milliseconds) const {
  for (std::size_t done = 0; done < bytes;) {
    if (!readable(descriptor(), milliseconds)) return false;
    const ssize_t step = recv(descriptor(), static_cast<char*>(to) + done, bytes - done, 0);
    if (step == 0 || (step < 0 && errno != EINTR)) return false;
    done += static_cast<std::size_t>(std::max<ssize_t>(step, 0));
  }
  return true;
}

std::optional<std::string> Socket::receive(std::size_t most, int milliseconds) const {
  std::uint64_t length = 0;
  if (!read(&length, sizeof(length), milliseconds) || length > most) return std::nullopt;
  std::string message(length, '\0');
  if (!read(message.data(), length, milliseconds)) return std::nullopt;
  return message;
}

}  // namespace kshmem
