// The transport over libfabric: one reliable datagram endpoint with one completion queue.
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "fabric.hpp"

namespace kshmem::ofi {
namespace {

template <class T, class Open>
Owned<T> opened(const char* call, Open open) {
  T* object = nullptr;
  check(open(&object), call);
  return Owned<T>(object);
}

class Endpoint final : public Transport {
 public:
  explicit Endpoint(const Options& options) : operations_(2 * options.in_flight), info_(choose_device(options)) {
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
    check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_ep_bind(endpoint_.get(), &table_->fid, 0), "fi_ep_bind");
    check(fi_enable(endpoint_.get()), "fi_enable");
    if ((info_->domain_attr->mr_mode & FI_MR_LOCAL) != 0) register_buffers(options.memory);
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

  void set_peers(std::vector<std::string> addresses) override {
    addresses_ = std::move(addresses);
    peers_.assign(addresses_.size(), FI_ADDR_NOTAVAIL);
    // These providers turn away, or mistake, a sender that they have not been told of.
    if (info_->addr_format != FI_ADDR_STR) return;
    for (std::size_t pe = 0; pe < peers_.size(); ++pe) peer(static_cast<int>(pe));
  }

  bool send(int pe, std::span<const char> message, void* tag) override {
    return start("fi_send", tag, [&](void* context) {
      return fi_send(endpoint_.get(), message.data(), message.size(), descriptor_, peer(pe), context);
    });
  }

  bool receive(std::span<char> buffer, void* tag) override {
    return start("fi_recv", tag, [&](void* context) {
      return fi_recv(endpoint_.get(), buffer.data(), buffer.size(), descriptor_, FI_ADDR_UNSPEC, context);
    });
  }

  std::size_t poll(std::span<Event> events) override {
    std::array<fi_cq_msg_entry, 32> entries;  // NOLINT(*-member-init): filled by the call
    const ssize_t count = fi_cq_read(queue_.get(), entries.data(), std::min(entries.size(), events.size()));
    if (count == -FI_EAGAIN) return 0;
    if (count == -FI_EAVAIL) throw_failed_operation();
    check(count, "fi_cq_read");
    for (std::size_t i = 0; i < static_cast<std::size_t>(count); ++i) {
      auto* operation = static_cast<Operation*>(entries[i].op_context);
      events[i] = {operation->tag, entries[i].len};
      idle_.push_back(operation);
    }
    return static_cast<std::size_t>(count);
  }

 private:
  struct Operation {
    fi_context2 context;  // the provider's own, while the operation runs
    void* tag;
  };

  void register_buffers(std::span<char> memory) {
    region_ = opened<fid_mr>("fi_mr_reg", [&](auto out) {
      return fi_mr_reg(domain_.get(), memory.data(), memory.size(), FI_SEND | FI_RECV, 0, 0, 0, out, nullptr);
    });
    if ((info_->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
      check(fi_mr_bind(region_.get(), &endpoint_->fid, 0), "fi_mr_bind");
      check(fi_mr_enable(region_.get()), "fi_mr_enable");
    }
    descriptor_ = fi_mr_desc(region_.get());
  }

  fi_addr_t peer(int pe) {
    fi_addr_t& known = peers_[pe];
    if (known == FI_ADDR_NOTAVAIL && fi_av_insert(table_.get(), addresses_[pe].data(), 1, &known, 0, nullptr) != 1) {
      throw std::runtime_error("fi_av_insert refused the address of PE " + std::to_string(pe));
    }
    return known;
  }

  template <class Post>
  bool start(const char* call, void* tag, Post post) {
    if (idle_.empty()) return false;
    idle_.back()->tag = tag;
    const ssize_t status = post(idle_.back());
    if (status == -FI_EAGAIN) return false;
    check(status, call);
    idle_.pop_back();
    return true;
  }

  [[noreturn]] void throw_failed_operation() const {
    fi_cq_err_entry entry{};
    check(fi_cq_readerr(queue_.get(), &entry, 0), "fi_cq_readerr");
    throw std::runtime_error(std::string((entry.flags & FI_RECV) != 0 ? "a receive" : "a send") + " over " +
                             description() + " failed: " + fi_strerror(entry.err) + "; has another PE ended?");
  }

  std::vector<Operation> operations_;
  std::vector<Operation*> idle_;
  Owned<fi_info> info_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_cq> queue_;
  Owned<fid_av> table_;
  Owned<fid_mr> region_;
  Owned<fid_ep> endpoint_;
  void* descriptor_ = nullptr;
  std::vector<std::string> addresses_;
  std::vector<fi_addr_t> peers_;
};

}  // namespace
}  // namespace kshmem::ofi

kshmem::Transport* kshmem_open_transport(const kshmem::Transport::Options& options) {
  return new kshmem::ofi::Endpoint(options);
}
