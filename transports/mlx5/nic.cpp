// The mlx5 plug-in. Verbs would put a queue pair's rings in host memory, so they are made through DevX.
#include <bit>
#include <map>

#include "port.hpp"

namespace kshmem::mlx5 {
namespace {

// A request fails after 7 more tries, each of 4.096 us * 2^20. A smaller timeout fails on large fabrics under load.
constexpr unsigned kAckTimeout = 20, kRetries = 7, kRnrTimer = 12, kLogLargestMessage = 30;
// MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED, which rdma-core 44 lacks and refuses.
constexpr std::uint32_t kDedicatedUncached = 1U << 31;

unsigned log2_of(int count) { return std::bit_width(static_cast<unsigned>(std::max(count, 1))) - 1; }

[[noreturn]] void throw_refusal(const char* step, const Reply& reply) {
  const int code = errno;
  const std::string verdict =
      text(" (status ", reply.get(reply::kStatus), ", syndrome 0x", std::hex, reply.get(reply::kSyndrome), ')');
  errno = code;
  throw_system_error("the firmware refused ", step, verdict);
}

class Nic final : public GdaNic {
 public:
  explicit Nic(const Options& options) : port_(options), domain_(owned(ibv_alloc_pd(port_.context()), "ibv_alloc_pd")) {
    mlx5dv_pd inside{};
    mlx5dv_obj object{};
    object.pd = {domain_.get(), &inside};
    check(mlx5dv_init_obj(&object, MLX5DV_OBJ_PD), "mlx5dv_init_obj");
    domain_number_ = inside.pdn;
    check(mlx5dv_devx_query_eqn(port_.context(), 0, &event_queue_), "mlx5dv_devx_query_eqn");
  }

  const Facts& facts() const override { return port_.facts(); }
  std::string address() const override { return port_.address(); }

  // Relaxed ordering is not asked for, since a signal counts on landing behind its data.
  Keys register_memory(const DeviceMemory& memory) override {
    const int rights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                       (facts().has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    const auto address = reinterpret_cast<std::uintptr_t>(memory.start);
    Owned<ibv_mr> region(memory.dmabuf < 0
                             ? nullptr
                             : ibv_reg_dmabuf_mr(domain_.get(), 0, memory.bytes, address, memory.dmabuf, rights));
    const bool as_dmabuf = region != nullptr;
    if (!as_dmabuf)
      region = owned(ibv_reg_mr_iova2(domain_.get(), memory.start, memory.bytes, address, rights), "ibv_reg_mr");
    const ibv_mr& kept = *regions_.emplace_back(std::move(region));
    return {kept.lkey, kept.rkey, as_dmabuf};
  }

  void hold_queues_in(const DeviceMemory& memory) override {
    if (memory.dmabuf >= 0) {
      constexpr std::uint64_t kAnyPageSize = ~std::uint64_t{4095};
      // A dma-buf's address is the offset into it.
      mlx5dv_devx_umem_in range{
          nullptr, memory.bytes, IBV_ACCESS_LOCAL_WRITE, kAnyPageSize, MLX5DV_UMEM_MASK_DMABUF, memory.dmabuf};
      memory_.reset(mlx5dv_devx_umem_reg_ex(port_.context(), &range));
    }
    if (!memory_) {
      memory_ = owned(mlx5dv_devx_umem_reg(port_.context(), memory.start, memory.bytes, IBV_ACCESS_LOCAL_WRITE),
                      "mlx5dv_devx_umem_reg");
    }
  }

  QueuePair create_queue_pair(const Layout& layout) override {
    Queues queues;
    queues.page.reset(mlx5dv_devx_alloc_uar(port_.context(), kDedicatedUncached));
    if (!queues.page)
      queues.page = owned(mlx5dv_devx_alloc_uar(port_.context(), MLX5DV_UAR_ALLOC_TYPE_BF), "mlx5dv_devx_alloc_uar");
    const std::uint32_t page = queues.page->page_id, memory = memory_->umem_id;
    const unsigned log_depth = log2_of(static_cast<int>(layout.depth));

    Command completions(Opcode::create_cq);
    completions.set(cq::kLogSize, log_depth).set(cq::kIgnoreOverrun, 1);
    completions.set(cq::kUarPage, page).set(cq::kEventQueue, event_queue_);
    completions.set(cq::kUmemValid, 1).set(cq::kUmemId, memory).set(cq::kUmemOffset, layout.completions);
    completions.set(cq::kDbrUmemValid, 1).set(cq::kDbrUmemId, memory).set(cq::kDbrAddress, layout.completion_record);
    const std::uint32_t cq_number = create(queues.completions, completions, "a completion queue");

    Command pair(Opcode::create_qp);
    pair.set(qp::kPmState, qp::kMigrated).set(qp::kPd, domain_number_).set(qp::kUarPage, page);
    pair.set(qp::kLogSqSize, log_depth).set(qp::kRqType, qp::kNoReceiveQueue);
    pair.set(qp::kCqnSnd, cq_number).set(qp::kCqnRcv, cq_number);
    pair.set(qp::kUmemValid, 1).set(qp::kUmemId, memory).set(qp::kUmemOffset, layout.requests);
    pair.set(qp::kDbrUmemValid, 1).set(qp::kDbrUmemId, memory).set(qp::kDbrAddress, layout.queue_record);
    // A NIC whose clock is real time needs this format, and firmware from before such clocks may refuse it.
    std::uint32_t number = 0;
    Command with_format = pair;
    with_format.set(qp::kTsFormat, qp::kDefaultTimestamps);
    if (!attempt([&] { number = create(queues.pair, with_format, "a queue pair"); }).empty())
      number = create(queues.pair, pair, "a queue pair");
    return {number, queues_.emplace(number, std::move(queues)).first->second.page->reg_addr};
  }

  void connect(std::uint32_t number, std::string_view address, std::uint32_t remote_number) override {
    Command init(Opcode::rst2init_qp);
    init.set(qp::kPmState, qp::kMigrated).set(qp::kPort, port_.number());
    modify(number, init, "to initialize a queue pair");

    Command receive(Opcode::init2rtr_qp);
    port_.set_path(receive, domain_.get(), address);
    receive.set(qp::kRemoteQpn, remote_number).set(qp::kLogMsgMax, kLogLargestMessage).set(qp::kMinRnrNak, kRnrTimer);
    receive.set(qp::kLogRraMax, log2_of(std::min(port_.device().max_qp_rd_atom, 128)));
    receive.set(qp::kOptional, qp::kSetsRights).set(qp::kRre, 1).set(qp::kRwe, 1);
    if (facts().has_atomics) receive.set(qp::kRae, 1).set(qp::kAtomicMode, qp::kStandardAtomics);
    modify(number, receive, "to connect a queue pair");

    Command send(Opcode::rtr2rts_qp);
    send.set(qp::kLogSraMax, log2_of(port_.most_reads(address)));
    send.set(qp::kAckTimeout, kAckTimeout).set(qp::kRetryCount, kRetries).set(qp::kRnrRetry, kRetries);
    modify(number, send, "to let a queue pair send");
  }

 private:
  struct Queues {
    Owned<mlx5dv_devx_uar> page;
    Owned<mlx5dv_devx_obj> completions, pair;
  };

  // Returns its number.
  std::uint32_t create(Owned<mlx5dv_devx_obj>& object, const Command& command, const char* what) const {
    Reply reply;
    object.reset(mlx5dv_devx_obj_create(port_.context(), command.data(), Command::size(), reply.data(), Reply::size()));
    if (!object) throw_refusal(what, reply);
    return reply.get(reply::kNumber);
  }

  void modify(std::uint32_t number, Command& command, const char* what) const {
    Reply reply;
    command.set(qp::kNumber, number);
    mlx5dv_devx_obj* pair = queues_.at(number).pair.get();
    errno = mlx5dv_devx_obj_modify(pair, command.data(), Command::size(), reply.data(), Reply::size());
    if (errno != 0) throw_refusal(what, reply);
  }

  Port port_;
  Owned<ibv_pd> domain_;
  std::uint32_t domain_number_ = 0, event_queue_ = 0;
  std::vector<Owned<ibv_mr>> regions_;
  Owned<mlx5dv_devx_umem> memory_;
  std::map<std::uint32_t, Queues> queues_;
};

}  // namespace
}  // namespace kshmem::mlx5

kshmem::GdaNic* kshmem_open_gda(const kshmem::GdaNic::Options& options) { return new kshmem::mlx5::Nic(options); }
