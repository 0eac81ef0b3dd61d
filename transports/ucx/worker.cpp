// The transport over UCX: one worker, with an endpoint for each PE that has been talked to.
#include <stdexcept>

#include "context.hpp"

namespace kshmem::ucx {
namespace {

struct MemoryRegion final : Transport::LocalRegion {
  ucp_context* context = nullptr;
  ucp_mem_h registration = nullptr;
  ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
  MemoryRegion() = default;
  MemoryRegion(const MemoryRegion&) = delete;
  MemoryRegion& operator=(const MemoryRegion&) = delete;
  ~MemoryRegion() override {
    if (registration != nullptr) ucp_mem_unmap(context, registration);
  }
};

struct RemoteKey final : Transport::Region {
  std::uint64_t base = 0;
  Owned<ucp_rkey> key;
};

class Worker final : public Transport {
 public:
  explicit Worker(const Options& options) : operations_(3 * options.in_flight), context_(open_context(options)) {
    for (Operation& operation : operations_) idle_.push_back(&operation);
    ucp_worker_params_t parameters{};
    parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker* worker = nullptr;
    check(ucp_worker_create(context_.handle.get(), &parameters, &worker), "ucp_worker_create");
    worker_.reset(worker);
    // Otherwise UCX would register a buffer for each message, or copy it.
    if (in_hardware())
      buffers_ = register_memory({options.memory.data(), options.memory.size(), DeviceMemory::Kind::host, 0, -1});
  }

  // Destroying the worker closes its endpoints without a word to the other ends, which may be gone.
  ~Worker() override {
    for (const Operation& operation : operations_) {
      if (operation.receiving != nullptr) ucp_request_cancel(worker_.get(), operation.receiving);
    }
    for (int turn = 0; turn < 1000 && ucp_worker_progress(worker_.get()) != 0; ++turn) {
    }
  }

  std::string description() const override {
    return std::string("UCX ") + ucp_get_version_string() + " with " + context_.transports;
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

  // A put is complete as soon as its source is free, so a flush follows it.
  bool transfer(const Transfer& transfer, void* tag) override {
    if (idle_.empty()) return false;
    const auto* remote = static_cast<const RemoteKey*>(transfer.remote);
    ucp_ep* peer = endpoint(transfer.pe);
    Operation& operation = take(tag, transfer.pe, transfer.write ? 2 : 1);
    ucp_request_param_t parameters = parameters_for(operation, static_cast<const MemoryRegion*>(transfer.local)->type);
    const std::uint64_t there = remote->base + transfer.offset;
    if (!transfer.write) {
      track(operation, ucp_get_nbx(peer, transfer.data, transfer.bytes, there, remote->key.get(), &parameters));
      return true;
    }
    track(operation, ucp_put_nbx(peer, transfer.data, transfer.bytes, there, remote->key.get(), &parameters));
    track(operation, ucp_ep_flush_nbx(peer, &parameters));
    return true;
  }

  std::size_t poll(std::span<Event> events) override {
    ucp_worker_progress(worker_.get());
    std::size_t filled = 0;
    for (; !finished_.empty() && filled < events.size(); finished_.pop_back()) {
      Operation* operation = finished_.back();
      const char* failure = operation->status == UCS_OK ? nullptr : ucs_status_string(operation->status);
      events[filled++] = {operation->tag, operation->bytes, failure, operation->pe};
      idle_.push_back(operation);
    }
    return filled;
  }

  bool in_hardware() const override { return context_.has_rdma; }
  std::size_t largest_transfer() const override { return ~std::size_t{0}; }

  // UCX itself tries dma-buf and then peer memory.
  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) override {
    auto region = std::make_unique<MemoryRegion>();
    region->context = context_.handle.get();
    region->type = memory.kind == DeviceMemory::Kind::host   ? UCS_MEMORY_TYPE_HOST
                   : memory.kind == DeviceMemory::Kind::cuda ? UCS_MEMORY_TYPE_CUDA
                                                             : UCS_MEMORY_TYPE_ROCM;
    ucp_context_attr_t attributes{};
    attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
    check(ucp_context_query(region->context, &attributes), "ucp_context_query");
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
    check(ucp_mem_map(region->context, &parameters, &region->registration), "ucp_mem_map");
    void* packed = nullptr;
    std::size_t length = 0;
    check(ucp_rkey_pack(region->context, region->registration, &packed, &length), "ucp_rkey_pack");
    const auto base = reinterpret_cast<std::uint64_t>(memory.start);
    region->key.assign(reinterpret_cast<const char*>(&base), sizeof(base))
        .append(static_cast<const char*>(packed), length);
    ucp_rkey_buffer_release(packed);
    region->way = std::string("as ") + ucs_memory_type_names[region->type] + " memory";
    return region;
  }

  std::unique_ptr<Region> unpack_rkey(int pe, std::string_view key) override {
    auto remote = std::make_unique<RemoteKey>();
    if (key.size() <= sizeof(remote->base)) throw std::runtime_error("a key of the wrong length arrived");
    key.copy(reinterpret_cast<char*>(&remote->base), sizeof(remote->base));
    ucp_rkey* unpacked = nullptr;
    check(ucp_ep_rkey_unpack(endpoint(pe), key.data() + sizeof(remote->base), &unpacked), "ucp_ep_rkey_unpack");
    remote->key.reset(unpacked);
    return remote;
  }

 private:
  struct Operation {
    Worker* owner;
    void* tag;
    int pe;
    int parts;  // that have yet to complete
    ucs_status_t status;
    std::size_t bytes;
    void* receiving;  // its request, if it must be cancelled at the end
  };

  Operation& take(void* tag, int pe, int parts) {
    Operation& operation = *idle_.back();
    idle_.pop_back();
    return operation = {this, tag, pe, parts, UCS_OK, 0, nullptr};
  }

  static void on_completion(void* request, ucs_status_t status, void* data) {
    Operation& operation = *static_cast<Operation*>(data);
    if (request != nullptr) ucp_request_free(request);
    if (status != UCS_OK) operation.status = status;
    operation.receiving = nullptr;
    if (--operation.parts == 0) operation.owner->finished_.push_back(&operation);
  }

  // Naming the memory's type keeps UCX from asking the GPU's runtime for it.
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
  Context context_;
  std::unique_ptr<LocalRegion> buffers_;
  Owned<ucp_worker> worker_;
  AddressBook addresses_;
  std::vector<ucp_ep*> endpoints_;
  int self_ = -1;
};

}  // namespace
}  // namespace kshmem::ucx

kshmem::Transport* kshmem_open_transport(const kshmem::Transport::Options& options) {
  return new kshmem::ucx::Worker(options);
}
