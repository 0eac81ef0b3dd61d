// What the runtime needs of a network: reliable messages between PEs. One thread at a time uses a transport.
// Failures are thrown as std::runtime_error, with the cause.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace kshmem {

class Transport {
 public:
  struct Options {
    std::string provider;
    bool one_host;           // every PE is on this machine, so nothing should leave it
    std::span<char> memory;  // all buffers lie in here
    std::size_t in_flight;   // at most this many sends, and this many receives
  };

  // A send's buffer may be reused, or a receive's has been filled with `bytes` bytes.
  struct Event {
    void* tag;
    std::size_t bytes;
  };

  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  // For people: the provider and the device in use.
  virtual std::string description() const = 0;
  virtual std::string address() const = 0;
  // Every PE's address, by rank. Connections are made on first use.
  virtual void set_peers(std::vector<std::string> addresses) = 0;

  // These return false when they should be tried again after a poll. One sender's messages take up the receive buffers
  // in the order sent, but their events may come in any order.
  virtual bool send(int pe, std::span<const char> message, void* tag) = 0;
  virtual bool receive(std::span<char> buffer, void* tag) = 0;

  // Makes progress, and returns how many events it has filled in.
  virtual std::size_t poll(std::span<Event> events) = 0;
};

}  // namespace kshmem

// The entry point of a transport plug-in. The caller owns the result.
extern "C" __attribute__((visibility("default"))) kshmem::Transport* kshmem_open_transport(
    const kshmem::Transport::Options& options);
