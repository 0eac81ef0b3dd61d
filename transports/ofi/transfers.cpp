#include "transfers.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <thread>

#include "connections.hpp"

namespace kshmem::ofi {
namespace {

using Kind = Transport::Transfer::Kind;

constexpr std::size_t kLargestInline = 256;
constexpr std::size_t kLeastUsefulOrder = 1 << 20;

bool has_atomic(const Domain& domain, fi_op op, std::uint64_t form) {
  fi_atomic_attr attributes{};
  return fi_query_atomic(domain.handle(), FI_UINT64, op, &attributes, form) == 0;
}

ssize_t post_atomic(fid_ep* endpoint, fi_addr_t peer, const Transport::Transfer& transfer, const fi_rma_ioc& word,
                    void* descriptor, void* context, bool by_value) {
  auto* words = reinterpret_cast<Transport::AtomicWords*>(transfer.data);
  const void* operand = by_value ? reinterpret_cast<void*>(words->operand) : &words->operand;
  const void* expected = by_value ? reinterpret_cast<void*>(words->expected) : &words->expected;
  if (transfer.kind == Kind::fetch_add) {
    return fi_fetch_atomic(endpoint, operand, 1, descriptor, &words->old, descriptor, peer, word.addr, word.key,
                           FI_UINT64, FI_SUM, context);
  }
  return fi_compare_atomic(endpoint, operand, 1, descriptor, expected, descriptor, &words->old, descriptor, peer,
                           word.addr, word.key, FI_UINT64, FI_CSWAP, context);
}

}  // namespace

Transport::Facts facts_of(const Domain& domain, const fi_info& endpoint) {
  Transport::Facts facts;
  facts.device = endpoint.domain_attr->name;
  facts.domain = &domain;
  facts.largest_transfer = endpoint.ep_attr->max_msg_size;
  if (!has_nic(endpoint) || (endpoint.caps & FI_RMA) == 0) return facts;
  facts.offloads = true;
  facts.has_atomics = (endpoint.caps & FI_ATOMIC) != 0 && has_atomic(domain, FI_SUM, FI_FETCH_ATOMIC) &&
                      has_atomic(domain, FI_CSWAP, FI_COMPARE_ATOMIC);
  facts.orders_writes = (endpoint.tx_attr->msg_order & FI_ORDER_RMA_WAW) != 0 &&
                        endpoint.ep_attr->max_order_waw_size >= std::min(kLeastUsefulOrder, facts.largest_transfer);
  if (facts.orders_writes)
    facts.largest_transfer = std::min(facts.largest_transfer, endpoint.ep_attr->max_order_waw_size);
  // What fits a command is copied into it, whatever the flags.
  if (endpoint.ep_attr->type == FI_EP_RDM)
    facts.least_gpu_transfer = std::min(endpoint.tx_attr->inject_size, kLargestInline) + 1;
  return facts;
}

ssize_t post_transfer(fid_ep* endpoint, fi_addr_t peer, const fi_info& info, const Transport::Transfer& transfer,
                      void* context, bool by_value) {
  const Key& key = static_cast<const RemoteKey*>(transfer.remote)->key;
  const auto* local = static_cast<const MemoryRegion*>(transfer.local);
  void* descriptor = local != nullptr ? local->descriptor : nullptr;
  if (transfer.kind != Kind::write && transfer.kind != Kind::read)
    return post_atomic(endpoint, peer, transfer, {key.base + transfer.offset, 1, key.key}, descriptor, context,
                       by_value);

  const iovec here{transfer.data, transfer.bytes};
  const fi_rma_iov there{key.base + transfer.offset, transfer.bytes, key.key};
  const fi_msg_rma message{&here, &descriptor, 1, peer, &there, 1, context, 0};
  const bool nic = has_nic(info);
  const std::uint64_t flags = FI_COMPLETION | (nic && transfer.more ? FI_MORE : 0);
  if (transfer.kind == Kind::read) return fi_readmsg(endpoint, &message, flags);
  const bool inlined = nic && local != nullptr && !local->on_gpu &&
                       transfer.bytes <= std::min(info.tx_attr->inject_size, kLargestInline);
  // A plain write completes before it arrives.
  return fi_writemsg(endpoint, &message, flags | FI_DELIVERY_COMPLETE | (inlined ? FI_INJECT : 0));
}

bool takes_operands_by_value(const std::shared_ptr<const Domain>& connected) {
  if (fi_version() >= FI_VERSION(2, 2) || !facts_of(*connected, connected->info()).has_atomics) return false;
  std::array<Transport::AtomicWords, 2> words{};
  char* start = reinterpret_cast<char*>(words.data());
  const auto region = Registrar{connected, nullptr}.register_memory(
      {start, sizeof(words), DeviceMemory::Kind::host, 0, -1}, FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
  const auto key = unpack(region->key);
  Connections loop(connected, 2);
  loop.set_peers(AddressBook({loop.address()}), 0);
  const Transport::Transfer add_zero{Kind::fetch_add,      0, region.get(), start, key.get(), sizeof(words[0]),
                                     sizeof(std::uint64_t)};
  fi_context2 context{};
  fi_cq_msg_entry entry{};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  for (bool posted = false; fi_cq_read(loop.queue(), &entry, 1) == -FI_EAGAIN; std::this_thread::yield()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the NIC cannot reach itself");
    loop.advance();
    posted = posted || (loop.endpoint(0) != nullptr &&
                        post_transfer(loop.endpoint(0), 0, connected->info(), add_zero, &context) == 0);
  }
  return words[1].operand == reinterpret_cast<std::uintptr_t>(&words[0].operand);
}

const char* call_for(const Transport::Transfer& transfer) {
  if (transfer.kind == Kind::write) return "fi_writemsg";
  if (transfer.kind == Kind::read) return "fi_readmsg";
  return transfer.kind == Kind::fetch_add ? "fi_fetch_atomic" : "fi_compare_atomic";
}

}  // namespace kshmem::ofi
