// TCP connections that carry whole messages, for start-up without a launcher.
#pragma once

#include <sys/socket.h>

#include <netinet/in.h>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "src/support/descriptor.hpp"

namespace kshmem {

struct SocketAddress {
  sockaddr_in6 bytes;  // or a sockaddr_in

  sockaddr* generic() { return reinterpret_cast<sockaddr*>(&bytes); }
  std::string name();
  // The same host, and any port.
  SocketAddress host() const;
};

// Of the first device that is up and that `wanted`, the value of KSHMEM_ID_INTERFACE, allows. Loopback comes last.
SocketAddress choose_address(const std::string& wanted);

class Socket {
 public:
  Socket() = default;
  static Socket listen(SocketAddress address);
  static Socket connect(SocketAddress address);
  // None if nobody has come within that time.
  std::optional<Socket> accept(int milliseconds) const;

  SocketAddress address() const;
  int descriptor() const { return file_.get(); }

  // False if the other end is gone.
  bool send(std::string_view message) const;
  // None if the other end is gone, the message is longer than `most`, or it stalls for longer than a limit that is not
  // -1.
  std::optional<std::string> receive(std::size_t most, int milliseconds) const;

  template <class T>
  bool send_value(const T& value) const {
    return send({reinterpret_cast<const char*>(&value), sizeof(T)});
  }
  // For a first message, which a stranger may never send.
  template <class T>
  std::optional<T> receive_value() const {
    const auto message = receive(sizeof(T), 2000);
    if (!message || message->size() != sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, message->data(), sizeof(T));
    return value;
  }

 private:
  explicit Socket(int fd);
  bool read(void* to, std::size_t bytes, int milliseconds) const;

  Descriptor file_;
};

}  // namespace kshmem
