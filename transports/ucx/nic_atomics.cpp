#include "nic_atomics.hpp"

namespace kshmem::ucx {
namespace {

// The low half of such a tag is its sender. That of any other message is its label.
constexpr ucp_tag_t kHandshake = ucp_tag_t{1} << 63;
constexpr ucp_tag_t kJoined = ucp_tag_t{1} << 62;

}  // namespace

NicAtomics::Registration::Registration(const Context& context, const DeviceMemory& memory)
    : domain_(context.domain_for_atomics.get()) {
  uct_md_attr_t attributes{};
  check(uct_md_query(domain_, &attributes), "uct_md_query");
  if (uct_md_mem_reg(domain_, memory.start, memory.bytes, UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_HIDE_ERRORS,
                     &handle_) != UCS_OK) {
    handle_ = nullptr;
    if (memory.kind == DeviceMemory::Kind::host) throw std::runtime_error("uct_md_mem_reg failed");
    return;  // GPU memory needs a peer-memory module here, and without one it only has no atomics
  }
  key_.resize(attributes.rkey_packed_size);
  if (uct_md_mkey_pack(domain_, handle_, key_.data()) != UCS_OK) key_.clear();
}

NicAtomics::Registration::~Registration() {
  if (handle_ != nullptr) uct_md_mem_dereg(domain_, handle_);
}

NicAtomics::Key::Key(const Context& context, std::string_view packed) : component_(context.for_atomics->component) {
  check(uct_rkey_unpack(component_, std::string(packed).data(), &bundle_), "uct_rkey_unpack");
}

NicAtomics::NicAtomics(const Context& context, ucp_worker* worker, int my_pe, std::function<ucp_ep*(int)> endpoint)
    : interface_(context.domain_for_atomics.get(), *context.for_atomics),
      worker_(worker),
      my_pe_(my_pe),
      ucp_endpoint_(std::move(endpoint)) {
  uct_iface_progress_enable(interface_.handle(), UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

NicAtomics::Link& NicAtomics::link_to(int pe) {
  Link& link = links_[pe];
  if (link.endpoint) return link;
  uct_ep_params_t parameters{};
  parameters.field_mask = UCT_EP_PARAM_FIELD_IFACE;
  parameters.iface = interface_.handle();
  link.endpoint = opened<uct_ep>("uct_ep_create", [&](auto out) { return uct_ep_create(&parameters, out); });
  const std::size_t device_bytes = interface_.attributes().device_addr_len;
  link.address.resize(device_bytes + interface_.attributes().ep_addr_len);
  check(uct_iface_get_device_address(interface_.handle(), reinterpret_cast<uct_device_addr_t*>(link.address.data())),
        "uct_iface_get_device_address");
  check(uct_ep_get_address(link.endpoint.get(), reinterpret_cast<uct_ep_addr_t*>(link.address.data() + device_bytes)),
        "uct_ep_get_address");
  return link;
}

void NicAtomics::tell(int pe, const Link& link) {
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  void* request =
      ucp_tag_send_nbx(ucp_endpoint_(pe), link.address.data(), link.address.size(),
                       kHandshake | (link.joined ? kJoined : 0) | static_cast<ucp_tag_t>(my_pe_), &parameters);
  if (UCS_PTR_IS_PTR(request)) return ucp_request_free(request);  // it goes on, from memory that stays
  check(UCS_PTR_STATUS(request), "ucp_tag_send_nbx");
}

// Each end tells the other when it has joined, and is ready once it has both done and heard that.
void NicAtomics::hear(ucp_tag_message_h message, const ucp_tag_recv_info_t& info) {
  std::string theirs(info.length, '\0');
  ucp_request_param_t parameters{};
  parameters.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  void* request = ucp_tag_msg_recv_nbx(worker_, theirs.data(), theirs.size(), message, &parameters);
  if (UCS_PTR_IS_PTR(request)) {
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker_);
    ucp_request_free(request);
  }
  const auto pe = static_cast<int>(info.sender_tag & 0x7fffffff);
  Link& link = link_to(pe);
  if (theirs.size() != link.address.size()) throw std::runtime_error("a queue pair's address has the wrong length");
  link.ready |= (info.sender_tag & kJoined) != 0;
  if (link.joined) return;
  check(uct_ep_connect_to_ep(
            link.endpoint.get(), reinterpret_cast<const uct_device_addr_t*>(theirs.data()),
            reinterpret_cast<const uct_ep_addr_t*>(theirs.data() + interface_.attributes().device_addr_len)),
        "uct_ep_connect_to_ep");
  link.joined = true;
  tell(pe, link);
}

bool NicAtomics::connected(int pe) {
  if (!links_.contains(pe)) tell(pe, link_to(pe));
  return links_[pe].ready;
}

ucs_status_t NicAtomics::post(const Transport::Transfer& transfer, std::uint64_t address, const Key& key,
                              uct_completion_t* done) {
  if (!connected(transfer.pe)) return UCS_ERR_NO_RESOURCE;
  auto* words = reinterpret_cast<Transport::AtomicWords*>(transfer.data);
  uct_ep* endpoint = links_[transfer.pe].endpoint.get();
  if (transfer.kind == Transport::Transfer::Kind::fetch_add)
    return uct_ep_atomic64_fetch(endpoint, UCT_ATOMIC_OP_ADD, words->operand, &words->old, address, key.value(), done);
  return uct_ep_atomic_cswap64(endpoint, words->expected, words->operand, address, key.value(), &words->old, done);
}

void NicAtomics::advance() {
  ucp_tag_recv_info_t info{};
  while (ucp_tag_message_h message = ucp_tag_probe_nb(worker_, kHandshake, kHandshake, 1, &info)) hear(message, info);
  // uct_worker_progress is inline, over a struct that differs between releases.
  if (!links_.empty()) uct_iface_progress(interface_.handle());
}

}  // namespace kshmem::ucx
