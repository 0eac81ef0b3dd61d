// The transport over libfabric.
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "connections.hpp"
#include "port.hpp"
#include "transfers.hpp"

namespace kshmem::ofi {
namespace {

constexpr std::size_t kLargestInjected = 4096;
// Where there are connections, an address is the port's socket address, padded to this, and then theirs.
constexpr std::size_t kPortAddressBytes = 48;

struct Domains {
  std::shared_ptr<const Domain> main, connected;  // as in Choice
  bool has_nic, operands_by_value;

  explicit Domains(Choice choice)
      : main(std::make_shared<Domain>(std::move(choice.info))),
        connected(choice.connected ? std::make_shared<Domain>(std::move(choice.connected)) : nullptr),
        has_nic(choice.has_nic),
        operands_by_value(connected && takes_operands_by_value(connected)) {}

  // Threads share a domain only where the provider has promised that they may. One that copies would lock it for that.
  Domains for_sibling() const {
    Domains copy = *this;
    if (!has_nic || main->info().domain_attr->threading != FI_THREAD_SAFE)
      copy.main = std::make_shared<Domain>(copy_of(main->info()));
    return copy;
  }
};

class Endpoint final : public Transport {
 public:
  Endpoint(Domains domains, const Buffers& buffers) : domains_(std::move(domains)), operations_(3 * buffers.in_flight) {
    for (Operation& operation : operations_) idle_.push_back(&operation);
    if (domains_.connected) connections_ = std::make_unique<Connections>(domains_.connected, buffers.in_flight);
    if (!connections_ || !buffers.memory.empty()) open_port(buffers);
    facts_ = connections_ ? facts_of(*domains_.connected, domains_.connected->info()) : facts_of_port();
    facts_.has_nic = domains_.has_nic;
  }

  // While it closes a connection, rxm would take in a late message, such as an acknowledgement, on that very
  // connection.
  ~Endpoint() override {
    if (!port_ || !connections_) return;
    fi_cq_msg_entry entry{};
    for (std::size_t turn = 0; turn < operations_.size(); ++turn) fi_cq_read(port_->queue(), &entry, 1);
  }

  std::string description() const override { return domains_.main->description(); }
  const Facts& facts() const override { return facts_; }
  std::unique_ptr<Transport> sibling(const Buffers& buffers) const override {
    return std::make_unique<Endpoint>(connections_ && buffers.memory.empty() ? domains_ : domains_.for_sibling(),
                                      buffers);
  }

  std::string address() const override {
    std::string address = port_ ? port_->address() : "";
    if (!connections_) return address;
    address.resize(kPortAddressBytes);
    return address + connections_->address();
  }

  void set_peers(AddressBook addresses) override {
    if (connections_) connections_->set_peers(addresses, kPortAddressBytes);
    if (port_) port_->set_peers(std::move(addresses));
  }

  bool send(int pe, std::span<const char> message, std::uint32_t label, void* tag) override {
    fid_ep* endpoint = port_->endpoint();
    if (message.size() > std::min(port_->info().tx_attr->inject_size, kLargestInjected)) {
      return start("fi_tsend", tag, pe, [&](void* context) {
        return fi_tsend(endpoint, message.data(), message.size(), descriptor_, port_->peer(pe), label, context);
      });
    }
    const ssize_t status = fi_tinject(endpoint, message.data(), message.size(), port_->peer(pe), label);
    if (status == -FI_EAGAIN) return false;
    check(status, "fi_tinject");
    injected_.push_back(tag);
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t label, void* tag) override {
    return start("fi_trecv", tag, -1, [&](void* context) {
      return fi_trecv(port_->endpoint(), buffer.data(), buffer.size(), descriptor_, FI_ADDR_UNSPEC, label, 0, context);
    });
  }

  bool transfer(const Transfer& transfer, void* tag) override {
    fid_ep* endpoint = connections_ ? connections_->endpoint(transfer.pe) : port_->endpoint();
    return endpoint != nullptr && start(call_for(transfer), tag, transfer.pe, [&](void* context) {
             return connections_ ? post_transfer(endpoint, 0, domains_.connected->info(), transfer, context,
                                                 domains_.operands_by_value)
                                 : post_transfer(endpoint, port_->peer(transfer.pe), port_->info(), transfer, context);
           });
  }

  std::size_t poll(std::span<Event> events) override {
    std::size_t filled = 0;
    for (; !injected_.empty() && filled + 1 < events.size(); injected_.pop_back())
      events[filled++] = {injected_.back(), 0};
    if (port_) filled += read_queue(port_->queue(), events.subspan(filled));
    if (!connections_) return filled;
    connections_->advance();
    return filled < events.size() ? filled + read_queue(connections_->queue(), events.subspan(filled)) : filled;
  }

  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) override {
    constexpr std::uint64_t kAccess = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    if (connections_) return Registrar{domains_.connected, nullptr}.register_memory(memory, kAccess);
    if ((port_->info().caps & FI_RMA) == 0) throw std::runtime_error("the provider has no transfers (FI_RMA)");
    if (memory.kind != DeviceMemory::Kind::host && !port_->spares_gpu_runtime())
      throw std::runtime_error("the provider would copy GPU memory with CUDA calls, since the NIC cannot reach it");
    return port_->registrar().register_memory(memory, kAccess);
  }

  std::unique_ptr<Region> unpack_rkey(int /*pe*/, std::string_view key) override { return unpack(key); }

 private:
  struct Operation {
    fi_context2 context;  // the provider's own, while the operation runs
    void* tag;
    int pe;
  };

  bool needs_descriptors() const { return domains_.has_nic || (port_->info().domain_attr->mr_mode & FI_MR_LOCAL) != 0; }

  void open_port(const Buffers& buffers) {
    port_ = std::make_unique<Port>(domains_.main, 2 * operations_.size(), !buffers.for_bulk || !domains_.has_nic);
    if (!needs_descriptors() || buffers.memory.empty()) return;
    auto region = port_->registrar().register_memory(
        {buffers.memory.data(), buffers.memory.size(), DeviceMemory::Kind::host, 0, -1}, FI_SEND | FI_RECV);
    descriptor_ = region->descriptor;
    port_->keep(std::move(region));
  }

  Facts facts_of_port() const {
    Facts facts = facts_of(*domains_.main, port_->info());
    if ((port_->info().domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) facts.domain = this;
    facts.offloads = facts.offloads && !port_->emulates_writes();
    facts.has_atomics = facts.has_atomics && !port_->emulates_atomics();
    facts.suits_hosts = (port_->info().caps & FI_RMA) != 0 && !needs_descriptors();
    return facts;
  }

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

  std::size_t read_queue(fid_cq* queue, std::span<Event> events) {
    std::array<fi_cq_msg_entry, 32> entries;  // NOLINT(*-member-init): filled by the call
    const ssize_t count = fi_cq_read(queue, entries.data(), std::min(entries.size(), events.size()));
    if (count == -FI_EAGAIN) return 0;
    if (count == -FI_EAVAIL) return read_failure(queue, events.front());
    check(count, "fi_cq_read");
    std::ranges::transform(std::span(entries).first(static_cast<std::size_t>(count)), events.begin(),
                           [&](const fi_cq_msg_entry& entry) { return finish(entry.op_context, entry.len, nullptr); });
    return static_cast<std::size_t>(count);
  }

  // The failure of an injected send has no context. Its sender learns of it by asking what has arrived.
  std::size_t read_failure(fid_cq* queue, Event& event) {
    fi_cq_err_entry entry{};
    check(fi_cq_readerr(queue, &entry, 0), "fi_cq_readerr");
    if (entry.op_context == nullptr) return 0;
    event = finish(entry.op_context, 0, fi_strerror(entry.err));
    return 1;
  }

  Domains domains_;
  std::vector<Operation> operations_;
  std::vector<Operation*> idle_;
  std::vector<void*> injected_;  // libfabric reports no completion for these
  std::unique_ptr<Port> port_;
  std::unique_ptr<Connections> connections_;
  void* descriptor_ = nullptr;  // of the messages' buffers
  Facts facts_;
};

}  // namespace
}  // namespace kshmem::ofi

kshmem::Transport* kshmem_open_transport(const kshmem::Transport::Options& options) {
  return new kshmem::ofi::Endpoint(kshmem::ofi::Domains(kshmem::ofi::choose_device(options)), options.buffers);
}
