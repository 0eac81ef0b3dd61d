// The bootstrap's connections, which carry whole messages: over TCP, or over local sockets within a host.
#pragma once

#include <sys/socket.h>

#include <netinet/in.h>
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/support/descriptor.hpp"

namespace kshmem {

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// From the start of the bytes.
template <class T>
T value_of(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

// Throws if the system has none to give.
std::uint64_t random_word();

struct SocketAddress {
  sockaddr_in6 bytes;  // or a sockaddr_in, or the start of a sockaddr_un

  // An abstract name, which leaves no file behind. Only processes of one user can connect through it.
  static SocketAddress local(std::uint64_t number = random_word());

  sockaddr* generic() { return reinterpret_cast<sockaddr*>(&bytes); }
  const sockaddr* generic() const { return reinterpret_cast<const sockaddr*>(&bytes); }
  bool is_local() const { return bytes.sin6_family == AF_UNIX; }
  bool is_loopback() const;
  std::string name() const;
  SocketAddress with_port(int port) const;
  // Another of the same kind on the same host, at which nobody listens yet.
  SocketAddress sibling() const { return is_local() ? local() : with_port(0); }
};

// Throws unless it finds at least one.
std::vector<SocketAddress> resolve(const std::string& host, int port);

// False if the other end is gone.
bool send_all(int fd, std::string_view bytes);

// Of the first device that is up and that `wanted`, the value of KSHMEM_ID_INTERFACE, allows. Loopback comes last.
SocketAddress choose_address(const std::string& wanted);

class Socket {
 public:
  Socket() = default;
  static Socket listen(SocketAddress address);
  // A limit of -1 leaves it to the system.
  static Socket connect(SocketAddress address, int milliseconds = -1);
  // None if nobody has come within that time.
  std::optional<Socket> accept(int milliseconds) const { return accept_any({this, 1}, milliseconds); }
  static std::optional<Socket> accept_any(std::span<const Socket> listeners, int milliseconds);

  SocketAddress address() const;
  int descriptor() const { return file_.get(); }

  // False if the other end is gone.
  bool send(std::string_view message) const;
  // None if the other end is gone, the message is longer than `most`, or it stalls for longer than a limit that is not
  // -1.
  std::optional<std::string> receive(std::size_t most, int milliseconds) const;

  template <class T>
  bool send_value(const T& value) const {
    return send(bytes_of(value));
  }
  // For a first message, which a stranger may never send.
  template <class T>
  std::optional<T> receive_value() const {
    const auto message = receive(sizeof(T), 2000);
    if (!message || message->size() != sizeof(T)) return std::nullopt;
    return value_of<T>(*message);
  }

 private:
  explicit Socket(int fd);
  bool leads_to_another_user() const;
  bool read(void* to, std::size_t bytes, int milliseconds) const;

  Descriptor file_;
};

}  // namespace kshmem
