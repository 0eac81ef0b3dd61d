// What the runtime needs of a network: reliable messages between PEs, and transfers between registered memory.
// One thread at a time uses a transport. Failures are thrown as std::runtime_error, with the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device_memory.hpp"

namespace kshmem {

// Every PE's address, in one piece of memory.
class AddressBook {
 public:
  AddressBook() = default;
  explicit AddressBook(const std::vector<std::string>& addresses) {
    for (const std::string& address : addresses) {
      starts_.push_back(static_cast<std::uint32_t>(bytes_.size()));
      bytes_.append(address).resize((bytes_.size() + 8) / 8 * 8);  // aligned, and ending in a zero
    }
    starts_.shrink_to_fit();
    bytes_.shrink_to_fit();
  }
  std::size_t size() const { return starts_.size(); }
  const char* operator[](int pe) const { return bytes_.data() + starts_[pe]; }
  bool is(int pe, std::string_view address) const { return bytes_.compare(starts_[pe], address.size(), address) == 0; }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> starts_;
};

struct NetworkDevice {
  std::string name;
  std::string bus{};  // as in 0000:3b:00.0; may be empty
};

class Transport {
 public:
  // When to prepare for transfers of GPU memory, which may cost messages some speed. With `never`, for none at all.
  enum class Transfers { never, with_nic, always };

  // What one endpoint needs for itself.
  struct Buffers {
    std::span<char> memory;  // those of all messages lie in here; it is empty if there will be only transfers
    std::size_t in_flight;   // at most this many sends, this many receives, and this many transfers
    bool for_bulk = false;   // bandwidth matters more than the order of writes
  };

  struct Options {
    std::string provider;
    bool one_host;  // every PE is on this machine, so nothing should leave it
    int n_pes;
    Buffers buffers;
    Transfers transfers;
    std::function<std::size_t(const std::vector<NetworkDevice>&)> choose;  // it is called if there are RDMA NICs
  };

  // What the provider's attributes say. The runtime relies on those about the NIC only after a trial.
  struct Facts {
    std::string device;
    const void* domain = nullptr;  // endpoints for which this is equal can use each other's local regions
    bool has_nic = false;          // if not, the library copies, and calls the GPU's runtime to do so
    bool offloads = false;         // transfers need nothing of the target's CPU, once the two are connected
    bool has_atomics = false;      // of that kind
    bool orders_writes = false;    // writes to one PE land in the order in which they were posted
    // Though it copies, transfers are the fastest way between hosts, and take any host memory, with no local region.
    bool suits_hosts = false;
    std::size_t largest_transfer = 0;
    std::size_t least_gpu_transfer = 1;  // for less, it would copy this PE's GPU memory with the GPU's runtime
  };

  // A send's buffer may be reused, a receive's has been filled with `bytes` bytes, or a transfer is over.
  struct Event {
    void* tag;
    std::size_t bytes;
    const char* failure = nullptr;
    int pe = -1;  // the other end of a send that has failed
  };

  // Registered memory of this PE's, and the means to reach another's. Neither may outlive the transport.
  struct Region {
    Region() = default;
    Region(const Region&) = delete;
    Region& operator=(const Region&) = delete;
    virtual ~Region() = default;
  };
  struct LocalRegion : Region {
    std::string key;  // for unpack_rkey()
    std::string way;  // for people: how it was registered
  };

  // An atomic's `data`. It works on an aligned word of 8 bytes.
  struct AtomicWords {
    std::uint64_t operand, expected, old;
  };

  struct Transfer {
    enum class Kind : std::uint8_t { write, read, fetch_add, compare_swap };
    Kind kind;
    int pe;
    const LocalRegion* local;
    char* data;
    const Region* remote;
    std::uint64_t offset;  // into the remote region
    std::size_t bytes;
    bool more = false;  // another to that PE is posted at once, so the two may share a doorbell
  };

  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  // For people: the provider and the device in use.
  virtual std::string description() const = 0;
  virtual const Facts& facts() const = 0;
  // Another endpoint on the same device, for another thread. It shares what it can, and may outlive this one.
  virtual std::unique_ptr<Transport> sibling(const Buffers& buffers) const = 0;
  virtual std::string address() const = 0;
  // Connections are made on first use.
  virtual void set_peers(AddressBook addresses) = 0;

  // These return false when they should be tried again after a poll. A message goes into a buffer with its label. One
  // sender's messages take up those in the order sent, but their events may come in any order.
  virtual bool send(int pe, std::span<const char> message, std::uint32_t label, void* tag) = 0;
  virtual bool receive(std::span<char> buffer, std::uint32_t label, void* tag) = 0;
  // A transfer is over once its data has arrived. It keeps no order, but as Facts::orders_writes says.
  virtual bool transfer(const Transfer& transfer, void* tag) = 0;

  // Makes progress, and returns how many events it has filled in. There must be room for two.
  virtual std::size_t poll(std::span<Event> events) = 0;

  // Ends any threads of its own. It is not polled afterwards.
  virtual void halt() {}

  virtual std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) = 0;
  virtual std::unique_ptr<Region> unpack_rkey(int pe, std::string_view key) = 0;
};

// Passes every call on, for a layer that changes only some.
class TransportWrapper : public Transport {
 public:
  explicit TransportWrapper(std::unique_ptr<Transport> inner) : inner_(std::move(inner)) {}

  std::string description() const override { return inner_->description(); }
  std::string address() const override { return inner_->address(); }
  void set_peers(AddressBook addresses) override { inner_->set_peers(std::move(addresses)); }
  bool receive(std::span<char> buffer, std::uint32_t label, void* tag) override {
    return inner_->receive(buffer, label, tag);
  }
  bool transfer(const Transfer& transfer, void* tag) override { return inner_->transfer(transfer, tag); }
  void halt() override { inner_->halt(); }
  const Facts& facts() const override { return inner_->facts(); }
  std::unique_ptr<Transport> sibling(const Buffers& buffers) const override { return inner_->sibling(buffers); }
  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) override {
    return inner_->register_memory(memory);
  }
  std::unique_ptr<Region> unpack_rkey(int pe, std::string_view key) override { return inner_->unpack_rkey(pe, key); }

 protected:
  Transport& inner() const { return *inner_; }

 private:
  std::unique_ptr<Transport> inner_;
};

}  // namespace kshmem

// The entry point of a transport plug-in. The caller owns the result.
extern "C" __attribute__((visibility("default"))) kshmem::Transport* kshmem_open_transport(
    const kshmem::Transport::Options& options);
