// Bad commands and calls. The plug-in's pass through here on their way to the model, and one thing in them is changed.
#include <csignal>

#include "link.hpp"
#include "transports/mlx5/command.hpp"

#define NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace test {
namespace {

using kshmem::mlx5::Command;
using kshmem::mlx5::Field;
using kshmem::mlx5::Opcode;

// The bits are flipped in the field of each such command after the first `spared`.
struct Change {
  Opcode opcode;
  Field field;
  u64 bits;
  int spared = 0;
};

struct Interception {
  Change change{Opcode::create_cq, {}, 0};
  unsigned rights_withheld = 0;
  std::size_t bytes_withheld = 0;
  ibv_pd* domain = nullptr;
  mlx5dv_devx_umem* umem = nullptr;
  mlx5dv_devx_uar* uar = nullptr;
  std::vector<mlx5dv_devx_obj*> objects;
} intercepted;

Command changed(const void* in) {
  Command command = *static_cast<const Command*>(in);
  Change& change = intercepted.change;
  if (command.get(kshmem::mlx5::header::kOpcode) != static_cast<u32>(change.opcode) || change.spared-- > 0)
    return command;
  kshmem::mlx5::Fields<Command::size()> flips;
  flips.set(change.field, change.bits);
  for (std::size_t byte = 0; byte < Command::size(); ++byte) command.data()[byte] ^= flips.data()[byte];
  return command;
}

// What is not refused must fail in the first atomic.
void use_a_link() {
  Link link;
  link.atomic();
  link.ring();
  EXPECT(link.poll() != 0);
}

void add_changes(std::vector<Case>& cases) {
  namespace cq = kshmem::mlx5::cq;
  namespace qp = kshmem::mlx5::qp;
  using enum Opcode;
  const auto add = [&](const char* cause, Change change, const char* link = "infiniband") {
    cases.push_back({cause, cause, [=] { set("LINK", link), intercepted.change = change, use_a_link(); }});
  };
  add("log_cq_size is too large", {create_cq, cq::kLogSize, 16});
  add("the completion ring exceeds its umem", {create_cq, cq::kUmemOffset, 1 << 16});
  add("the completion ring is misaligned", {create_cq, cq::kUmemOffset, 64});
  add("is not in a umem", {create_cq, cq::kUmemValid, 1});
  add("cqe_sz", {create_cq, {cq::kContext + 0x8, 3}, 1});
  add("c_eqn names no", {create_cq, cq::kEventQueue, 1});
  add("uar_page names no", {create_cq, cq::kUarPage, 1});
  add("bit 0x87 means nothing", {create_cq, {0x87, 1}, 1});
  add("the opcode is not one", {create_cq, kshmem::mlx5::header::kOpcode, 1});
  add("st is not RC", {create_qp, {qp::kContext + 0x8, 8}, 1});
  add("pm_state", {create_qp, qp::kPmState, 1});
  add("rq_type", {create_qp, qp::kRqType, 3});
  add("pd names no", {create_qp, qp::kPd, 1});
  add("cqn_snd names no", {create_qp, qp::kCqnSnd, 1});
  add("cqn_rcv names no", {create_qp, qp::kCqnRcv, 1});
  add("record's umem names no", {create_qp, qp::kDbrUmemId, 1});
  add("the doorbell record is misaligned", {create_qp, qp::kDbrAddress, 4});
  add("qpn names no", {rst2init_qp, qp::kNumber, 1});
  add("in another state", {rst2init_qp, kshmem::mlx5::header::kOpcode, 1});
  add("vhca_port_num", {rst2init_qp, qp::kPort, 3});
  add("pkey_index", {rst2init_qp, {qp::kPath + 0x10, 16}, 1});
  add("mtu is not one", {init2rtr_qp, qp::kMtu, 7}, "roce");
  add("log_msg_max", {init2rtr_qp, qp::kLogMsgMax, 1});
  add("log_rra_max is more", {init2rtr_qp, qp::kLogRraMax, 1});
  add("without an atomic_mode", {init2rtr_qp, qp::kAtomicMode, 1});
  add("not a unicast LID", {init2rtr_qp, qp::kRlid, 0xc000});
  add("src_addr_index", {init2rtr_qp, qp::kSrcAddrIndex, 4}, "roce");
  add("udp_sport", {init2rtr_qp, qp::kUdpSport, 0x8000}, "roce");
  add("bit 0x1a8 means nothing", {init2rtr_qp, qp::kGrh, 1}, "roce");
  add("log_sra_max is more than the device", {rtr2rts_qp, qp::kLogSraMax, 1});

  add("leads to no port", {init2rtr_qp, qp::kRlid, 0x1000});
  add("rmac is not", {init2rtr_qp, qp::kRmac, 1}, "roce");
  add("no such queue pair", {init2rtr_qp, qp::kRemoteQpn, 1});
  add("another MTU", {init2rtr_qp, qp::kMtu, 1, 1});
  add("another PSN", {rtr2rts_qp, {qp::kContext + 0x3c8, 24}, 1});
  add("more than the peer's log_rra_max", {init2rtr_qp, qp::kLogRraMax, 4});
  add("queue pair does not allow", {init2rtr_qp, qp::kRae, 1});
  add("does not allow this access", {init2rtr_qp, qp::kOptional, 1 << 2});
}

void overrun_the_completions() {
  intercepted.change = {Opcode::create_cq, kshmem::mlx5::cq::kIgnoreOverrun, 1};
  for (Link link;; link.finish()) link.write();
}

void refuse_the_first_timestamp_format() {
  intercepted.change = {Opcode::create_qp, kshmem::mlx5::qp::kTsFormat, 2};
  Link link;
  link.write();
  link.finish();
}

void destroy_what_is_in_use() {
  const End end(true, -1);
  EXPECT(mlx5dv_devx_obj_destroy(intercepted.objects.front()) == EBUSY);
  EXPECT(mlx5dv_devx_umem_dereg(intercepted.umem) == EBUSY && ibv_dealloc_pd(intercepted.domain) == EBUSY);
}

void free_a_uar_that_is_in_use() {
  const End end(true, -1);
  mlx5dv_devx_free_uar(intercepted.uar);
}

}  // namespace

void add_commands(std::vector<Case>& cases) {
  add_changes(cases);
  const auto without = [](unsigned rights) { return [=] { intercepted.rights_withheld = rights, use_a_link(); }; };
  cases.insert(
      cases.end(),
      {
          {"the plug-in tries another timestamp format", "ts_format", refuse_the_first_timestamp_format},
          {"a region without atomics", "the region does not allow", without(IBV_ACCESS_REMOTE_ATOMIC),
           Case::also_verbs},
          {"a region without local writes", "need the right to write locally", without(IBV_ACCESS_LOCAL_WRITE)},
          {"a region that is not mapped", "is not mapped",
           [] { End(true, -1).nic->register_memory(range(nullptr, 8)); }},
          {"a short command", "too short", [] { intercepted.bytes_withheld = 16, use_a_link(); }},
          {"destroying what is in use", "still in use", destroy_what_is_in_use, Case::also_verbs},
          {"freeing a UAR that is in use", "a UAR was freed", free_a_uar_that_is_in_use, Case::model, SIGABRT},
          {"overrunning the completions", "completion ring is overrun", overrun_the_completions, Case::model, SIGABRT},
      });
}

}  // namespace test

mlx5dv_devx_obj* mlx5dv_devx_obj_create(ibv_context* context, const void* in, size_t bytes, void* out, size_t room) {
  bytes -= test::intercepted.bytes_withheld;
  return test::intercepted.objects.emplace_back(
      NEXT(mlx5dv_devx_obj_create)(context, test::changed(in).data(), bytes, out, room));
}

int mlx5dv_devx_obj_modify(mlx5dv_devx_obj* object, const void* in, size_t bytes, void* out, size_t room) {
  return NEXT(mlx5dv_devx_obj_modify)(object, test::changed(in).data(), bytes, out, room);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t bytes, uint64_t iova, unsigned rights) {
  test::intercepted.domain = domain;
  return NEXT(ibv_reg_mr_iova2)(domain, start, bytes, iova, rights & ~test::intercepted.rights_withheld);
}

mlx5dv_devx_umem* mlx5dv_devx_umem_reg(ibv_context* context, void* start, size_t bytes, uint32_t rights) {
  return test::intercepted.umem = NEXT(mlx5dv_devx_umem_reg)(context, start, bytes, rights);
}

mlx5dv_devx_uar* mlx5dv_devx_alloc_uar(ibv_context* context, uint32_t type) {
  return test::intercepted.uar = NEXT(mlx5dv_devx_alloc_uar)(context, type);
}
