#include "connections.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace kshmem::ofi {
namespace {

// Looking for events is a system call.
constexpr std::chrono::microseconds kBetweenLooks{500};
// No message ever comes this way, but a queue cannot be empty.
constexpr std::size_t kUnusedQueue = 4;

}  // namespace

Connections::Connections(std::shared_ptr<const Domain> domain, std::size_t in_flight)
    : domain_(std::move(domain)), in_flight_(in_flight), listener_info_(copy_of(domain_->info())) {
  fi_eq_attr event_attributes{};
  event_attributes.wait_obj = FI_WAIT_UNSPEC;
  fi_cq_attr queue_attributes{};
  queue_attributes.format = FI_CQ_FORMAT_MSG;
  queue_attributes.size = std::max<std::size_t>(1024, 2 * in_flight);
  fid_fabric* fabric = domain_->fabric();
  events_ = opened<fid_eq>("fi_eq_open", [&](auto out) { return fi_eq_open(fabric, &event_attributes, out, nullptr); });
  queue_ = opened<fid_cq>("fi_cq_open",
                          [&](auto out) { return fi_cq_open(domain_->handle(), &queue_attributes, out, nullptr); });
  listener_ = opened<fid_pep>("fi_passive_ep",
                              [&](auto out) { return fi_passive_ep(fabric, listener_info_.get(), out, nullptr); });
  check(fi_pep_bind(listener_.get(), &events_->fid, 0), "fi_pep_bind");
  check(fi_listen(listener_.get()), "fi_listen");
}

void Connections::set_peers(AddressBook addresses, std::size_t offset) {
  addresses_ = std::move(addresses);
  offset_ = offset;
  outgoing_.resize(addresses_.size());
}

Owned<fid_ep> Connections::open(fi_info& info, Outgoing* outgoing) {
  info.tx_attr->size = std::min(info.tx_attr->size, outgoing != nullptr ? in_flight_ : kUnusedQueue);
  info.rx_attr->size = kUnusedQueue;
  auto endpoint =
      opened<fid_ep>("fi_endpoint", [&](auto out) { return fi_endpoint(domain_->handle(), &info, out, outgoing); });
  check(fi_ep_bind(endpoint.get(), &events_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint.get()), "fi_enable");
  return endpoint;
}

void Connections::connect(int pe, Outgoing& outgoing) {
  const Owned<fi_info> info = copy_of(domain_->info());
  std::free(info->dest_addr);
  info->dest_addrlen = info->src_addrlen;
  info->dest_addr = std::malloc(info->dest_addrlen);  // fi_freeinfo frees it
  if (info->dest_addr == nullptr) throw std::bad_alloc();
  std::memcpy(info->dest_addr, addresses_[pe] + offset_, info->dest_addrlen);
  outgoing.endpoint = open(*info, &outgoing);
  check(fi_connect(outgoing.endpoint.get(), info->dest_addr, nullptr, 0), "fi_connect");
}

fid_ep* Connections::endpoint(int pe) {
  std::unique_ptr<Outgoing>& outgoing = outgoing_[pe];
  if (!outgoing) [[unlikely]]
    connect(pe, *(outgoing = std::make_unique<Outgoing>()));
  if (!outgoing->failure.empty()) throw std::runtime_error(outgoing->failure);
  return outgoing->connected ? outgoing->endpoint.get() : nullptr;
}

void Connections::accept(Owned<fi_info> request) {
  check(fi_accept(incoming_.emplace_back(open(*request, nullptr)).get(), nullptr, 0), "fi_accept");
}

// Returns whether there was one.
bool Connections::handle_event() {
  alignas(fi_eq_cm_entry) char bytes[sizeof(fi_eq_cm_entry) + 256];  // with room for the other end's private data
  std::uint32_t event = 0;
  const ssize_t status = fi_eq_read(events_.get(), &event, bytes, sizeof(bytes), 0);
  if (status == -FI_EAGAIN) return false;
  const auto outgoing_of = [](const fid* endpoint) {
    return endpoint != nullptr && endpoint->fclass == FI_CLASS_EP ? static_cast<Outgoing*>(endpoint->context) : nullptr;
  };
  if (status == -FI_EAVAIL) {
    fi_eq_err_entry failure{};
    check(fi_eq_readerr(events_.get(), &failure, 0), "fi_eq_readerr");
    if (Outgoing* outgoing = outgoing_of(failure.fid))
      outgoing->failure = std::string("the connection failed: ") + fi_strerror(failure.err);
    return true;
  }
  check(status, "fi_eq_read");
  const auto* entry = reinterpret_cast<const fi_eq_cm_entry*>(bytes);
  if (event == FI_CONNREQ) {
    accept(Owned<fi_info>(entry->info));
  } else if (Outgoing* outgoing = outgoing_of(entry->fid)) {
    outgoing->connected = event == FI_CONNECTED;
    if (event == FI_SHUTDOWN) outgoing->failure = "the other end has closed the connection";
  }
  return true;
}

void Connections::advance() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return;
  next_look_ = now + kBetweenLooks;
  while (handle_event()) {
  }
}

}  // namespace kshmem::ofi
