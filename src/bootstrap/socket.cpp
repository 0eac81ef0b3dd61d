#include "socket.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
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

// A signal does not restart the clock, or a profiler's would keep it from ever running out.
bool await_any(std::span<pollfd> watched, int milliseconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(milliseconds);
  for (;;) {
    const int ready = poll(watched.data(), watched.size(), milliseconds);
    if (ready >= 0 || errno != EINTR) return ready > 0;
    if (milliseconds > 0)
      milliseconds = std::max<int>(0, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count());
  }
}

bool await_event(int fd, short event, int milliseconds) {
  pollfd watched{fd, event, 0};
  return await_any({&watched, 1}, milliseconds);
}

constexpr std::size_t kAbstractNameAt = offsetof(sockaddr_un, sun_path) + 1;

}  // namespace

std::uint64_t random_word() {
  std::uint64_t word = 0;
  if (getrandom(&word, sizeof(word), 0) != sizeof(word)) throw_system_error("cannot get random bytes");
  return word;
}

SocketAddress SocketAddress::local(std::uint64_t number) {
  SocketAddress result{};
  result.bytes.sin6_family = AF_UNIX;
  const std::string name = text("kshmem-", std::hex, number);
  name.copy(reinterpret_cast<char*>(&result.bytes) + kAbstractNameAt, name.size());
  return result;
}

bool SocketAddress::is_loopback() const {
  if (bytes.sin6_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&bytes.sin6_addr);
  return ntohl(value_of<sockaddr_in>(bytes_of(bytes)).sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

std::string SocketAddress::name() const {
  if (is_local()) return text("the local socket @", bytes_of(bytes).c_str() + kAbstractNameAt);
  char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
  getnameinfo(generic(), sizeof(bytes), host, sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
  return text(host, " port ", port);
}

SocketAddress SocketAddress::with_port(int port) const {
  SocketAddress result = *this;
  result.bytes.sin6_port = htons(static_cast<std::uint16_t>(port));  // both families keep it there
  return result;
}

std::vector<SocketAddress> resolve(const std::string& host, int port) {
  addrinfo hints{}, *first = nullptr;
  hints.ai_socktype = SOCK_STREAM;
  if (const int status = getaddrinfo(host.c_str(), nullptr, &hints, &first); status != 0)
    throw Error("cannot find the host ", std::quoted(host), ": ", gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<SocketAddress> addresses;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    const std::string_view bytes(reinterpret_cast<const char*>(one->ai_addr), one->ai_addrlen);
    addresses.push_back(value_of<SocketAddress>(bytes).with_port(port));
  }
  return addresses;
}

bool send_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t step = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (step < 0 && errno != EINTR) return false;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(step, 0)));
  }
  return true;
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

// A connection may lie idle from init to finalize, and firewalls forget those that carry nothing.
Socket::Socket(int fd) : file_(fd) {
  if (!file_ && errno == EMFILE) throw Error("cannot open a socket: too many open files; raise ulimit -n");
  if (!file_) throw_system_error("cannot open a socket");
  const int on = 1, idle_seconds = 120;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof(idle_seconds));
  setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
}

Socket Socket::listen(SocketAddress address) {
  Socket result(socket(address.generic()->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;  // a known port can then be had again right after a job
  if (address.bytes.sin6_port != 0) setsockopt(result.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(result.descriptor(), address.generic(), sizeof(address)) != 0 ||
      ::listen(result.descriptor(), SOMAXCONN) != 0) {
    throw_system_error("cannot listen on ", address.name());
  }
  return result;
}

Socket Socket::connect(SocketAddress address, int milliseconds) {
  // A local connection is made at once, unless the listener's queue is full, and that cannot be polled for.
  const int flags = SOCK_STREAM | SOCK_CLOEXEC | (address.is_local() ? 0 : SOCK_NONBLOCK);
  Socket result(socket(address.generic()->sa_family, flags, 0));
  const int fd = result.descriptor();
  int code = EINTR;
  while (code == EINTR) code = ::connect(fd, address.generic(), sizeof(address)) == 0 ? 0 : errno;
  if (code == EINPROGRESS) {
    socklen_t length = sizeof(code);
    code = ETIMEDOUT;
    if (await_event(fd, POLLOUT, milliseconds)) getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &length);
  }
  if (code == 0 && result.leads_to_another_user()) code = EACCES;
  if (code != 0) throw Error("cannot connect to ", address.name(), ": ", std::generic_category().message(code));
  fcntl(fd, F_SETFL, 0);
  return result;
}

std::optional<Socket> Socket::accept_any(std::span<const Socket> listeners, int milliseconds) {
  std::vector<pollfd> watched;
  for (const Socket& listener : listeners) watched.push_back({listener.descriptor(), POLLIN, 0});
  if (!await_any(watched, milliseconds)) return std::nullopt;
  const auto ready = std::ranges::find_if(watched, [](const pollfd& one) { return one.revents != 0; });
  const int fd = accept4(ready->fd, nullptr, nullptr, SOCK_CLOEXEC);
  if (fd < 0 && (errno == EINTR || errno == ECONNABORTED || errno == EAGAIN)) return std::nullopt;
  Socket visitor(fd);
  if (visitor.leads_to_another_user()) return std::nullopt;
  return visitor;
}

// Only a local socket can tell.
bool Socket::leads_to_another_user() const {
  ucred peer{};
  socklen_t length = sizeof(peer);
  return address().is_local() &&
         (getsockopt(descriptor(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.uid != geteuid());
}

SocketAddress Socket::address() const {
  SocketAddress result{};
  socklen_t length = sizeof(result);
  if (getsockname(descriptor(), result.generic(), &length) != 0) throw_system_error("cannot name a socket");
  return result;
}

bool Socket::send(std::string_view message) const {
  return send_all(descriptor(), bytes_of(std::uint64_t{message.size()}).append(message));
}

bool Socket::read(void* to, std::size_t bytes, int milliseconds) const {
  for (std::size_t done = 0; done < bytes;) {
    if (!await_event(descriptor(), POLLIN, milliseconds)) return false;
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
