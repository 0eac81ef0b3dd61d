// The transport over UCX: one worker, with an endpoint for each PE that has been talked to.
#include <optional>
#include <stdexcept>
#include <utility>

#include "nic_atomics.hpp"

namespace kshmem::ucx {
namespace {

struct MemoryRegion final : Transport::LocalRegion {
  std::shared_ptr<const Context> context;
  ucp_mem_h registration = nullptr;
  ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
  std::optional<NicAtomics::Registration> for_atomics;
  MemoryRegion() = default;
  MemoryRegion(const MemoryRegion&) = delete;
  MemoryRegion& operator=(const MemoryRegion&) = delete;
  ~MemoryRegion() override {
    if (registration != nullptr) ucp_mem_unmap(context->handle.get(), registration);
  }
};

// A key is this, then UCT's key if there is one, and then UCP's.
struct KeyHead {
  std::uint64_t base, bytes_for_atomics;
};

struct RemoteKey final : Transport::Region {
  std::uint64_t base = 0;
  Owned<ucp_rkey> key;
  std::optional<NicAtomics::Key> for_atomics;
};

class Worker final : public Transport {
 public:
  Worker(std::shared_ptr<const Context> context, const Buffers& buffers)
      : operations_(3 * buffers.in_flight), context_(std::move(context)) {
    for (Operation& operation : operations_) idle_.push_back(&operation);
    ucp_worker_params_t parameters{};
    parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    worker_ = opened<ucp_worker>("ucp_worker_create",
                                 [&](auto out) { return ucp_worker_create(context_->handle.get(), &parameters, out); });
    // Otherwise UCX would register a buffer for each message, or copy it.
    if (context_->facts.has_nic && !buffers.memory.empty())
      buffers_ = map({buffers.memory.data(), buffers.memory.size(), DeviceMemory::Kind::host, 0, -1});
  }

  // Destroying the worker closes its endpoints without a word to the other ends, which may be gone.
  ~Worker() override {
    drain();  // or UCX would warn of a late message that finds no buffer
    for (const Operation& operation : operations_) {
      if (operation.receiving != nullptr) ucp_request_cancel(worker_.get(), operation.receiving);
    }
    drain();
  }

  std::string description() const override { return context_->description; }
  const Facts& facts() const override { return context_->facts; }
  std::unique_ptr<Transport> sibling(const Buffers& buffers) const override {
    return std::make_unique<Worker>(context_, buffers);
  }

  std::string address() const override {
    ucp_address_t* address = nullptr;
    std::size_t length = 0;
    check(ucp_worker_get_address(worker_.get(), &address, &length), "ucp_worker_get_address");
    std::string bytes(reinterpret_cast<const char*>(address), length);
    ucp_worker_release_address(worker_.get(), address);
    return bytes;
  }

  void set_peers(AddressBook addresses) override {
    addresses_ = std::move(addresses);
    endpoints_.assign(addresses_.size(), nullptr);
    const std::string mine = address();
    for (int pe = 0; pe < static_cast<int>(addresses_.size()); ++pe) {
      if (addresses_.is(pe, mine)) self_ = pe;
    }
    if (context_->for_atomics)
      atomics_ = std::make_unique<NicAtomics>(*context_, worker_.get(), self_, [this](int pe) { return endpoint(pe); });
  }

  bool send(int pe, std::span<const char> message, std::uint32_t label, void* tag) override {
    if (idle_.empty()) return false;
    Operation& operation = take(tag, pe, 1);
    ucp_request_param_t parameters = parameters_for(operation, UCS_MEMORY_TYPE_HOST);
    // A worker reaches itself through the GPU's copy transport too, and a rendezvous would take that even for host
    // memory.
    if (pe == self_) parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
    track(operation, ucp_tag_send_nbx(endpoint(pe), message.data(), message.size(), label, &parameters));
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t label, void* tag) override {
    if (idle_.empty()) return false;
    Operation& operation = take(tag, -1, 1);
    ucp_request_param_t parameters = parameters_for(operation, UCS_MEMORY_TYPE_HOST);
    parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;  // so that the length always comes by the callback
    parameters.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* info, void* data) {
      if (status == UCS_OK) static_cast<Operation*>(data)->bytes = info->length;
      on_completion(request, status, data);
    };
    void* request = ucp_tag_recv_nbx(worker_.get(), buffer.data(), buffer.size(), label, ~ucp_tag_t{0}, &parameters);
    if (UCS_PTR_IS_PTR(request) && operation.parts != 0) operation.receiving = request;
    track(operation, request);
    return true;
  }

  bool transfer(const Transfer& transfer, void* tag) override {
    const auto* local = static_cast<const MemoryRegion*>(transfer.local);
    const auto* remote = static_cast<const RemoteKey*>(transfer.remote);
    const std::uint64_t there = remote->base + transfer.offset;
    const bool write = transfer.kind == Transfer::Kind::write, read = transfer.kind == Transfer::Kind::read;
    if (unflushed_ != nullptr && (!write || unflushed_->pe != transfer.pe)) flush();
    if (idle_.empty()) return false;
    if (!write && !read && atomics_) return post_to_nic(transfer, there, *remote, tag);
    ucp_ep* peer = endpoint(transfer.pe);
    Operation& operation = take(tag, transfer.pe, write ? 2 : 1);
    ucp_request_param_t parameters = parameters_for(operation, local->type);
    if (!write && !read) {
      track(operation, post_atomic(peer, transfer, there, *remote, parameters));
      return true;
    }
    name_registration(parameters, *local);
    if (read) {
      track(operation, ucp_get_nbx(peer, transfer.data, transfer.bytes, there, remote->key.get(), &parameters));
      return true;
    }
    track(operation, ucp_put_nbx(peer, transfer.data, transfer.bytes, there, remote->key.get(), &parameters));
    operation.flushed_with = std::exchange(unflushed_, &operation);
    if (!transfer.more) flush();
    return true;
  }

  std::size_t poll(std::span<Event> events) override {
    if (unflushed_ != nullptr) flush();
    ucp_worker_progress(worker_.get());
    if (atomics_) atomics_->advance();
    std::size_t filled = 0;
    for (; !finished_.empty() && filled < events.size(); finished_.pop_back()) {
      Operation* operation = finished_.back();
      const char* failure = operation->status == UCS_OK ? nullptr : ucs_status_string(operation->status);
      events[filled++] = {operation->tag, operation->bytes, failure, operation->pe};
      idle_.push_back(operation);
    }
    return filled;
  }

  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) override {
    std::unique_ptr<MemoryRegion> region = map(memory);
    const std::string for_atomics = context_->for_atomics ? region->for_atomics.emplace(*context_, memory).key() : "";
    void* packed = nullptr;
    std::size_t length = 0;
    check(ucp_rkey_pack(context_->handle.get(), region->registration, &packed, &length), "ucp_rkey_pack");
    const KeyHead head{reinterpret_cast<std::uint64_t>(memory.start), for_atomics.size()};
    region->key.assign(reinterpret_cast<const char*>(&head), sizeof(head))
        .append(for_atomics)
        .append(static_cast<const char*>(packed), length);
    ucp_rkey_buffer_release(packed);
    region->way = std::string("as ") + ucs_memory_type_names[region->type] + " memory";
    return region;
  }

  std::unique_ptr<Region> unpack_rkey(int pe, std::string_view key) override {
    KeyHead head{};
    key.remove_prefix(key.copy(reinterpret_cast<char*>(&head), sizeof(head)));
    if (key.size() <= head.bytes_for_atomics) throw std::runtime_error("a key of the wrong length arrived");
    auto remote = std::make_unique<RemoteKey>();
    remote->base = head.base;
    remote->key = opened<ucp_rkey>("ucp_ep_rkey_unpack", [&](auto out) {
      return ucp_ep_rkey_unpack(endpoint(pe), std::string(key.substr(head.bytes_for_atomics)).data(), out);
    });
    if (atomics_ && head.bytes_for_atomics != 0)
      remote->for_atomics.emplace(*context_, key.substr(0, head.bytes_for_atomics));
    return remote;
  }

 private:
  struct Operation {
    uct_completion_t of_uct;  // first, since its address is all that its callback gets
    Worker* owner;
    void* tag;
    int pe;
    int parts;  // that have yet to complete
    ucs_status_t status;
    std::size_t bytes;
    void* receiving;          // its request, if it must be cancelled at the end
    Operation* flushed_with;  // the put before it, if one flush completes both
  };

  void drain() {
    for (int turn = 0; turn < 1000 && ucp_worker_progress(worker_.get()) != 0; ++turn) {
    }
  }

  // UCX itself tries dma-buf and then peer memory.
  std::unique_ptr<MemoryRegion> map(const DeviceMemory& memory) const {
    auto region = std::make_unique<MemoryRegion>();
    region->context = context_;
    region->type = memory.kind == DeviceMemory::Kind::host   ? UCS_MEMORY_TYPE_HOST
                   : memory.kind == DeviceMemory::Kind::cuda ? UCS_MEMORY_TYPE_CUDA
                                                             : UCS_MEMORY_TYPE_ROCM;
    ucp_context_attr_t attributes{};
    attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
    check(ucp_context_query(context_->handle.get(), &attributes), "ucp_context_query");
    if (region->type != UCS_MEMORY_TYPE_HOST && (attributes.memory_types >> region->type & 1) == 0) {
      throw std::runtime_error(
          "this UCX takes no GPU memory; it must be built with CUDA or ROCm, and UCX_TLS must allow them");
    }
    ucp_mem_map_params_t parameters{};
    parameters.field_mask =
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    parameters.address = memory.start;
    parameters.length = memory.bytes;
    parameters.memory_type = region->type;
    check(ucp_mem_map(context_->handle.get(), &parameters, &region->registration), "ucp_mem_map");
    return region;
  }

  Operation& take(void* tag, int pe, int parts) {
    Operation& operation = *idle_.back();
    idle_.pop_back();
    return operation = {{}, this, tag, pe, parts, UCS_OK, 0, nullptr, nullptr};
  }

  // A put is complete as soon as its source is free, so a flush follows each run of them.
  void flush() {
    Operation& last = *std::exchange(unflushed_, nullptr);
    ucp_request_param_t parameters = parameters_for(last, UCS_MEMORY_TYPE_HOST);
    parameters.cb.send = [](void* request, ucs_status_t status, void* data) {
      if (request != nullptr) ucp_request_free(request);
      for (auto* put = static_cast<Operation*>(data); put != nullptr; put = put->flushed_with)
        on_completion(nullptr, status, put);
    };
    void* request = ucp_ep_flush_nbx(endpoint(last.pe), &parameters);
    if (!UCS_PTR_IS_PTR(request)) parameters.cb.send(nullptr, UCS_PTR_STATUS(request), &last);
  }

  // For a compare-and-swap, UCP takes the new value where it leaves the old one.
  static void* post_atomic(ucp_ep* peer, const Transfer& transfer, std::uint64_t there, const RemoteKey& remote,
                           ucp_request_param_t parameters) {
    auto* words = reinterpret_cast<AtomicWords*>(transfer.data);
    const bool adds = transfer.kind == Transfer::Kind::fetch_add;
    words->old = words->operand;
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    parameters.datatype = ucp_dt_make_contig(sizeof(words->old));
    parameters.reply_buffer = &words->old;
    return ucp_atomic_op_nbx(peer, adds ? UCP_ATOMIC_OP_ADD : UCP_ATOMIC_OP_CSWAP,
                             adds ? &words->operand : &words->expected, 1, there, remote.key.get(), &parameters);
  }

  bool post_to_nic(const Transfer& transfer, std::uint64_t there, const RemoteKey& remote, void* tag) {
    if (!remote.for_atomics) throw std::runtime_error("that memory is not registered for the NIC's atomics");
    Operation& operation = take(tag, transfer.pe, 1);
    operation.of_uct = {[](uct_completion_t* done) { on_completion(nullptr, done->status, done); }, 1, UCS_OK};
    const ucs_status_t status = atomics_->post(transfer, there, *remote.for_atomics, &operation.of_uct);
    if (status == UCS_ERR_NO_RESOURCE) {
      idle_.push_back(&operation);
      return false;
    }
    if (status != UCS_INPROGRESS) on_completion(nullptr, status, &operation);
    return true;
  }

  // Without it, UCX asks the GPU's runtime about each buffer, whatever type it has been told.
  static void name_registration([[maybe_unused]] ucp_request_param_t& parameters,
                                [[maybe_unused]] const MemoryRegion& region) {
#if UCP_API_VERSION >= UCP_VERSION(1, 13)
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = region.registration;
#endif
  }

  static void on_completion(void* request, ucs_status_t status, void* data) {
    Operation& operation = *static_cast<Operation*>(data);
    if (request != nullptr) ucp_request_free(request);
    if (status != UCS_OK) operation.status = status;
    operation.receiving = nullptr;
    if (--operation.parts == 0) operation.owner->finished_.push_back(&operation);
  }

  // Naming host memory as such keeps UCX from asking the GPU's runtime about it.
  static ucp_request_param_t parameters_for(Operation& operation, ucs_memory_type_t type) {
    ucp_request_param_t parameters{};
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    parameters.cb.send = on_completion;
    parameters.user_data = &operation;
    parameters.memory_type = type;
    return parameters;
  }

  static void track(Operation& operation, void* request) {
    if (!UCS_PTR_IS_PTR(request)) on_completion(nullptr, UCS_PTR_STATUS(request), &operation);
  }

  ucp_ep* endpoint(int pe) {
    if (endpoints_[pe] != nullptr) return endpoints_[pe];
    ucp_ep_params_t parameters{};
    parameters.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    // With a handler, UCX fails the endpoint's operations instead of aborting the process.
    parameters.err_handler.cb = [](void* /*argument*/, ucp_ep* /*endpoint*/, ucs_status_t /*status*/) {};
    parameters.address = reinterpret_cast<const ucp_address_t*>(addresses_[pe]);
    check(ucp_ep_create(worker_.get(), &parameters, &endpoints_[pe]), "ucp_ep_create");
    return endpoints_[pe];
  }

  std::vector<Operation> operations_;
  std::vector<Operation*> idle_, finished_;
  std::shared_ptr<const Context> context_;
  std::unique_ptr<LocalRegion> buffers_;
  Owned<ucp_worker> worker_;
  std::unique_ptr<NicAtomics> atomics_;
  Operation* unflushed_ = nullptr;
  AddressBook addresses_;
  std::vector<ucp_ep*> endpoints_;
  int self_ = -1;
};

}  // namespace
}  // namespace kshmem::ucx

kshmem::Transport* kshmem_open_transport(const kshmem::Transport::Options& options) {
  return new kshmem::ucx::Worker(kshmem::ucx::open_context(options), options.buffers);
}
