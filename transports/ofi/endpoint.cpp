// The transport over libfabric: one reliable datagram endpoint with one completion queue.
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "regions.hpp"

namespace kshmem::ofi {
namespace {

constexpr std::size_t kLargestInjected = 4096;

class Endpoint final : public Transport {
 public:
  explicit Endpoint(const Options& options) : operations_(3 * options.in_flight), info_(choose_device(options)) {
    for (Operation& operation : operations_) idle_.push_back(&operation);
    fi_cq_attr queue_attributes{};
    queue_attributes.format = FI_CQ_FORMAT_MSG;
    queue_attributes.size = std::max<std::size_t>(1024, 2 * operations_.size());
    fi_av_attr table_attributes{};

    fabric_ = opened<fid_fabric>("fi_fabric", [&](auto out) { return fi_fabric(info_->fabric_attr, out, nullptr); });
    domain_ =
        opened<fid_domain>("fi_domain", [&](auto out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
    queue_ = opened<fid_cq>("fi_cq_open",
                            [&](auto out) { return fi_cq_open(domain_.get(), &queue_attributes, out, nullptr); });
    table_ = opened<fid_av>("fi_av_open",
                            [&](auto out) { return fi_av_open(domain_.get(), &table_attributes, out, nullptr); });
    endpoint_ =
        opened<fid_ep>("fi_endpoint", [&](auto out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
    int bound = fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV);
    if (bound == 0) bound = fi_ep_bind(endpoint_.get(), &table_->fid, 0);
    // Closing an endpoint that lacks either crashes ofi_rxm, so it is left open.
    if (bound != 0) [[maybe_unused]]
      const fid_ep* left_open = endpoint_.release();
    check(bound, "fi_ep_bind");
    if ((info_->caps & FI_HMEM) != 0 && in_hardware()) forbid_gpu_calls();
    check(fi_enable(endpoint_.get()), "fi_enable");
    if ((info_->domain_attr->mr_mode & FI_MR_LOCAL) == 0 && !in_hardware()) return;
    region_ = registrar().enrol({options.memory.data(), options.memory.size(), DeviceMemory::Kind::host, 0, -1},
                                FI_SEND | FI_RECV);
    descriptor_ = region_->descriptor;
  }

  // A region that is bound to the endpoint must close before it, and any other after the receives that use it.
  ~Endpoint() override {
    if ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) region_.reset();
  }

  std::string description() const override {
    return std::string("libfabric provider ") + info_->fabric_attr->prov_name + " on " + info_->domain_attr->name;
  }

  std::string address() const override {
    std::string name(512, '\0');
    std::size_t length = name.size();
    check(fi_getname(&endpoint_->fid, name.data(), &length), "fi_getname");
    return name.substr(0, length);
  }

  void set_peers(AddressBook addresses) override {
    addresses_ = std::move(addresses);
    peers_.assign(addresses_.size(), FI_ADDR_NOTAVAIL);
    // These providers turn away, or mistake, a sender that they have not been told of.
    if (info_->addr_format != FI_ADDR_STR) return;
    for (std::size_t pe = 0; pe < peers_.size(); ++pe) peer(static_cast<int>(pe));
  }

  bool send(int pe, std::span<const char> message, std::uint32_t label, void* tag) override {
    if (message.size() > std::min(info_->tx_attr->inject_size, kLargestInjected)) {
      return start("fi_tsend", tag, false, [&](void* context) {
        return fi_tsend(endpoint_.get(), message.data(), message.size(), descriptor_, peer(pe), label, context);
      });
    }
    const ssize_t status = fi_tinject(endpoint_.get(), message.data(), message.size(), peer(pe), label);
    if (status == -FI_EAGAIN) return false;
    check(status, "fi_tinject");
    injected_.push_back(tag);
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t label, void* tag) override {
    return start("fi_trecv", tag, false, [&](void* context) {
      return fi_trecv(endpoint_.get(), buffer.data(), buffer.size(), descriptor_, FI_ADDR_UNSPEC, label, 0, context);
    });
  }

  bool transfer(const Transfer& transfer, void* tag) override {
    const Key& key = static_cast<const Far*>(transfer.far)->key;
    const iovec here{transfer.data, transfer.bytes};
    const fi_rma_iov there{key.base + transfer.offset, transfer.bytes, key.key};
    void* descriptor = transfer.near != nullptr ? static_cast<const Near*>(transfer.near)->descriptor : nullptr;
    return start(transfer.write ? "fi_writemsg" : "fi_readmsg", tag, true, [&](void* context) {
      const fi_msg_rma message{&here, &descriptor, 1, peer(transfer.pe), &there, 1, context, 0};
      // A plain write completes before it arrives.
      return transfer.write ? fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
                            : fi_readmsg(endpoint_.get(), &message, FI_COMPLETION);
    });
  }

  std::size_t poll(std::span<Event> events) override {
    std::size_t filled = 0;
    for (; !injected_.empty() && filled + 1 < events.size(); injected_.pop_back())
      events[filled++] = {injected_.back(), 0};
    std::array<fi_cq_msg_entry, 32> entries;  // NOLINT(*-member-init): filled by the call
    const ssize_t count = fi_cq_read(queue_.get(), entries.data(), std::min(entries.size(), events.size() - filled));
    if (count == -FI_EAVAIL) events[filled++] = failed_operation();
    if (count == -FI_EAGAIN || count == -FI_EAVAIL) return filled;
    check(count, "fi_cq_read");
    for (const fi_cq_msg_entry& entry : std::span(entries).first(static_cast<std::size_t>(count)))
      events[filled++] = finish(entry.op_context, entry.len, nullptr);
    return filled;
  }

  bool in_hardware() const override { return is_hardware(info_->fabric_attr->prov_name); }
  bool suits_hosts() const override { return (info_->caps & FI_RMA) != 0 && !region_; }
  std::size_t largest_transfer() const override { return info_->ep_attr->max_msg_size; }

  std::unique_ptr<NearRegion> expose(const DeviceMemory& memory) override {
    if ((info_->caps & FI_RMA) == 0) throw std::runtime_error("the provider has no transfers (FI_RMA)");
    return registrar().enrol(memory, FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
  }

  std::unique_ptr<Region> reach(int /*pe*/, std::string_view key) override {
    auto far = std::make_unique<Far>();
    if (key.size() != sizeof(Key)) throw std::runtime_error("a key of the wrong length arrived");
    std::memcpy(&far->key, key.data(), sizeof(Key));
    return far;
  }

 private:
  struct Operation {
    fi_context2 context;  // the provider's own, while the operation runs
    void* tag;
    bool is_transfer;
  };

  Registrar registrar() const { return {*info_, domain_.get(), endpoint_.get()}; }

  // A provider that made CUDA calls of its own could block behind the very kernel that waits for them. One that does
  // not know these options makes none, or is not chosen unless the user asks.
  void forbid_gpu_calls() {
    const int required = FI_HMEM_P2P_REQUIRED;
    fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &required, sizeof(required));
#if FI_VERSION_GE(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18))
    const bool permitted = false;
    fi_setopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted, sizeof(permitted));
#endif
  }

  fi_addr_t peer(int pe) {
    fi_addr_t& known = peers_[pe];
    if (known == FI_ADDR_NOTAVAIL && fi_av_insert(table_.get(), addresses_[pe], 1, &known, 0, nullptr) != 1) {
      throw std::runtime_error("fi_av_insert refused the address of PE " + std::to_string(pe));
    }
    return known;
  }

  template <class Post>
  bool start(const char* call, void* tag, bool is_transfer, Post post) {
    if (idle_.empty()) return false;
    idle_.back()->tag = tag;
    idle_.back()->is_transfer = is_transfer;
    const ssize_t status = post(idle_.back());
    if (status == -FI_EAGAIN) return false;
    check(status, call);
    idle_.pop_back();
    return true;
  }

  Event finish(void* context, std::size_t bytes, const char* failure) {
    idle_.push_back(static_cast<Operation*>(context));
    return {idle_.back()->tag, bytes, failure};
  }

  Event failed_operation() {
    fi_cq_err_entry entry{};
    check(fi_cq_readerr(queue_.get(), &entry, 0), "fi_cq_readerr");
    if (entry.op_context != nullptr && static_cast<Operation*>(entry.op_context)->is_transfer) {
      return finish(entry.op_context, 0, fi_strerror(entry.err));
    }
    throw std::runtime_error(std::string((entry.flags & FI_RECV) != 0 ? "a receive" : "a send") + " over " +
                             description() + " failed: " + fi_strerror(entry.err) + "; has another PE ended?");
  }

  std::vector<Operation> operations_;
  std::vector<Operation*> idle_;
  std::vector<void*> injected_;  // libfabric reports no completion for these
  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_cq> queue_;
  Owned<fid_av> table_;
  std::unique_ptr<Near> region_;
  Owned<fid_ep> endpoint_;
  void* descriptor_ = nullptr;
  AddressBook addresses_;
  std::vector<fi_addr_t> peers_;
};

}  // namespace
}  // namespace kshmem::ofi

kshmem::Transport* kshmem_open_transport(const kshmem::Transport::Options& options) {
  return new kshmem::ofi::Endpoint(options);
}
