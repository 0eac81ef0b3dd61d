// The transport over libfabric.
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "port.hpp"

namespace kshmem::ofi {
namespace {

constexpr std::size_t kLargestInjected = 4096;

class Endpoint final : public Transport {
 public:
  explicit Endpoint(const Options& options)
      : operations_(3 * options.in_flight), port_(choose_device(options), 2 * operations_.size()) {
    for (Operation& operation : operations_) idle_.push_back(&operation);
    if ((port_.info().domain_attr->mr_mode & FI_MR_LOCAL) == 0 && !in_hardware()) return;
    auto region = port_.registrar().register_memory(
        {options.memory.data(), options.memory.size(), DeviceMemory::Kind::host, 0, -1}, FI_SEND | FI_RECV);
    descriptor_ = region->descriptor;
    registers_ = true;
    port_.keep(std::move(region));
  }

  std::string description() const override { return port_.description(); }
  std::string address() const override { return port_.address(); }
  void set_peers(AddressBook addresses) override { port_.set_peers(std::move(addresses)); }

  bool send(int pe, std::span<const char> message, std::uint32_t label, void* tag) override {
    if (message.size() > std::min(port_.info().tx_attr->inject_size, kLargestInjected)) {
      return start("fi_tsend", tag, pe, [&](void* context) {
        return fi_tsend(port_.endpoint(), message.data(), message.size(), descriptor_, port_.peer(pe), label, context);
      });
    }
    const ssize_t status = fi_tinject(port_.endpoint(), message.data(), message.size(), port_.peer(pe), label);
    if (status == -FI_EAGAIN) return false;
    check(status, "fi_tinject");
    injected_.push_back(tag);
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t label, void* tag) override {
    return start("fi_trecv", tag, -1, [&](void* context) {
      return fi_trecv(port_.endpoint(), buffer.data(), buffer.size(), descriptor_, FI_ADDR_UNSPEC, label, 0, context);
    });
  }

  bool transfer(const Transfer& transfer, void* tag) override {
    const Key& key = static_cast<const RemoteKey*>(transfer.remote)->key;
    const iovec here{transfer.data, transfer.bytes};
    const fi_rma_iov there{key.base + transfer.offset, transfer.bytes, key.key};
    void* descriptor =
        transfer.local != nullptr ? static_cast<const MemoryRegion*>(transfer.local)->descriptor : nullptr;
    return start(transfer.write ? "fi_writemsg" : "fi_readmsg", tag, transfer.pe, [&](void* context) {
      const fi_msg_rma message{&here, &descriptor, 1, port_.peer(transfer.pe), &there, 1, context, 0};
      // A plain write completes before it arrives.
      return transfer.write ? fi_writemsg(port_.endpoint(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                            : fi_readmsg(port_.endpoint(), &message, FI_COMPLETION);
    });
  }

  std::size_t poll(std::span<Event> events) override {
    std::size_t filled = 0;
    for (; !injected_.empty() && filled + 1 < events.size(); injected_.pop_back())
      events[filled++] = {injected_.back(), 0};
    std::array<fi_cq_msg_entry, 32> entries;  // NOLINT(*-member-init): filled by the call
    const ssize_t count = fi_cq_read(port_.queue(), entries.data(), std::min(entries.size(), events.size() - filled));
    if (count == -FI_EAVAIL) filled += read_failure(events[filled]);
    if (count == -FI_EAGAIN || count == -FI_EAVAIL) return filled;
    check(count, "fi_cq_read");
    for (const fi_cq_msg_entry& entry : std::span(entries).first(static_cast<std::size_t>(count)))
      events[filled++] = finish(entry.op_context, entry.len, nullptr);
    return filled;
  }

  bool in_hardware() const override { return port_.in_hardware(); }
  bool suits_hosts() const override { return (port_.info().caps & FI_RMA) != 0 && !registers_; }
  std::size_t largest_transfer() const override { return port_.info().ep_attr->max_msg_size; }

  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) override {
    if ((port_.info().caps & FI_RMA) == 0) throw std::runtime_error("the provider has no transfers (FI_RMA)");
    return port_.registrar().register_memory(memory, FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
  }

  std::unique_ptr<Region> unpack_rkey(int /*pe*/, std::string_view key) override { return unpack(key); }

 private:
  struct Operation {
    fi_context2 context;  // the provider's own, while the operation runs
    void* tag;
    int pe;
  };

  template <class Post>
  bool start(const char* call, void* tag, int pe, Post post) {
    if (idle_.empty()) return false;
    idle_.back()->tag = tag;
    idle_.back()->pe = pe;
    const ssize_t status = post(idle_.back());
    if (status == -FI_EAGAIN) return false;
    check(status, call);
    idle_.pop_back();
    return true;
  }

  Event finish(void* context, std::size_t bytes, const char* failure) {
    idle_.push_back(static_cast<Operation*>(context));
    return {idle_.back()->tag, bytes, failure, idle_.back()->pe};
  }

  // The failure of an injected send has no context. Its sender learns of it by asking what has arrived.
  std::size_t read_failure(Event& event) {
    fi_cq_err_entry entry{};
    check(fi_cq_readerr(port_.queue(), &entry, 0), "fi_cq_readerr");
    if (entry.op_context == nullptr) return 0;
    event = finish(entry.op_context, 0, fi_strerror(entry.err));
    return 1;
  }

  std::vector<Operation> operations_;
  std::vector<Operation*> idle_;
  std::vector<void*> injected_;  // libfabric reports no completion for these
  Port port_;
  void* descriptor_ = nullptr;
  bool registers_ = false;  // the buffers of messages
};

}  // namespace
}  // namespace kshmem::ofi

kshmem::Transport* kshmem_open_transport(const kshmem::Transport::Options& options) {
  return new kshmem::ofi::Endpoint(options);
}
