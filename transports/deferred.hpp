// What the triggered path needs of a network: work that is queued ahead, starts when a counter reaches its threshold,
// and adds one to that counter once it has been delivered. One thread at a time uses it. Failures are thrown.
#pragma once

#include "transport.hpp"

namespace kshmem {

class DeferredQueue {
 public:
  struct Facts {
    std::string description, device;
    bool in_hardware;
    bool in_order;     // work for one PE that shares a threshold takes effect in the order queued
    bool has_atomics;  // that are atomic with the CPU's
    std::size_t counters;
    std::size_t entries;  // for all PEs of the NIC together. Using more may hang it.
    std::size_t largest_transfer;
  };

  struct Work {
    enum class Kind { write, read, add, bit_and, bit_or, bit_xor };
    Kind kind;
    int pe;
    const Transport::LocalRegion* local;
    char* data;  // it is read when the work starts
    const Transport::Region* remote;
    std::uint64_t offset;
    std::size_t bytes;
  };

  DeferredQueue() = default;
  DeferredQueue(const DeferredQueue&) = delete;
  DeferredQueue& operator=(const DeferredQueue&) = delete;
  virtual ~DeferredQueue() = default;

  virtual const Facts& facts() const = 0;
  virtual std::string address() const = 0;
  virtual void set_peers(AddressBook addresses) = 0;
  virtual std::unique_ptr<Transport::LocalRegion> register_memory(const DeviceMemory& memory, bool to_others) = 0;
  virtual std::unique_ptr<Transport::Region> unpack_rkey(std::string_view key) = 0;

  // A store to its first word adds to the counter. It is empty if there is no such page.
  virtual std::span<char> doorbell(std::size_t counter) = 0;
  // Returns false if it should be tried again. The work is known to be over once the counter reads `over`.
  virtual bool queue(std::size_t counter, std::uint64_t threshold, std::uint64_t over, const Work& work) = 0;
  virtual void add(std::size_t counter, std::uint64_t value) = 0;
  virtual std::uint64_t read(std::size_t counter) = 0;
  // Gives back the entries of work that is over.
  virtual void reap(std::size_t counter) = 0;
  // Work that fails adds to this instead.
  virtual std::uint64_t failures(std::size_t counter) const = 0;
  virtual std::string last_failure() const = 0;
  // All of its work must be over.
  virtual void reset(std::size_t counter) = 0;
  // Makes progress, for other PEs' work too.
  virtual void poll() = 0;
};

}  // namespace kshmem

// The further entry point of a transport plug-in that has one. The caller owns the result.
extern "C" __attribute__((visibility("default"))) kshmem::DeferredQueue* kshmem_open_deferred(
    const kshmem::Transport::Options& options);
