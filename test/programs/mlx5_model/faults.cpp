// Bad requests and doorbells: those that hardware would report complete with errors, and the others end the PE.
#include <csignal>

#include "link.hpp"

namespace test {
namespace {

using Step = std::function<void(Link&)>;

void flip(__be32& field, u32 bits) { field ^= htobe32(bits); }
void flip_index(Wqe& request, u32 bits) { request.control.opmod_idx_opcode ^= htobe32(bits); }
void flip_qpn_ds(Wqe& request, u32 bits) { request.control.qpn_ds ^= htobe32(bits); }

// The step posts the bad request. It and the next must fail, and the next must not be carried out.
void expect_error(Link& link, u8 syndrome, const Step& step) {
  step(link);
  const u64 value = 1;
  link.write_inline(9, &value, 8);
  link.ring();
  while (link.polled + 2 < link.posted) EXPECT(link.poll() == 0);
  const u8 found = link.poll();
  std::snprintf(test_note, sizeof(test_note), "syndrome 0x%x", found);
  // Soft-RoCE gives this syndrome for a wrong lkey and a misaligned atomic.
  EXPECT(found == syndrome || (uses_verbs() && found == MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR));
  EXPECT(link.poll() == MLX5_CQE_SYNDROME_WR_FLUSH_ERR && link.there.words[9] == 0);
}

void add_errors(std::vector<Case>& cases) {
  constexpr u8 kLocal = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, kRemote = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR,
               kLength = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, kOpcode = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR,
               kNoAnswer = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
  const auto add = [&](const char* name, const char* cause, u8 syndrome, const Step& step) {
    const auto body = [=] {
      Link link;
      expect_error(link, syndrome, step);
    };
    cases.push_back({name, cause, body, Case::also_verbs});
  };
  add("a wrong lkey", "names no region", kLocal, [](Link& link) { flip(link.write().data.lkey, 1); });
  add("a wrong rkey", "names no region", kRemote, [](Link& link) { flip(link.write().remote.rkey, 1); });
  add("a source out of bounds", "exceeds", kLocal, [](Link& link) { link.write(0, kWords - 1, 9); });
  add("a target out of bounds", "exceeds", kRemote, [](Link& link) { link.write(kWords - 1, 0, 9); });
  add("a byte count of 0", "2147483648 bytes", kLength, [](Link& link) { link.write(0, 0, 0); });
  add("an atomic of 4 bytes", "4 bytes", kLength, [](Link& link) { link.atomic().result.byte_count = htobe32(4); });
  add("a misaligned atomic", "misaligned", MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR,
      [](Link& link) { link.atomic().remote.raddr ^= htobe64(4); });
  add("an unknown opcode", "lacks this opcode", kOpcode, [](Link& link) { link.post(0x3f, 3, 0); });

  const auto add_with = [&](const char* name, const char* cause, u8 syndrome, const char* setting, const char* value,
                            int gid, const Step& step) {
    cases.push_back({name, cause, [=] {
                       set(setting, value);
                       Link link(true, true, gid);
                       expect_error(link, syndrome, step);
                     }});
  };
  const Step write = [](Link& link) { link.write(); };
  add_with("an atomic without atomics", "lacks this opcode", kOpcode, "QUIRKS", "no-atomics", -1,
           [](Link& link) { link.atomic(); });
  add_with("an injected error", "asks for it", 0x14, "ERROR", "0:2:0x14", -1,
           [](Link& link) { link.read(), link.write(); });
  add_with("a link-local GID", "leads to no port", kNoAnswer, "LINK", "roce", 1, write);
  add_with("a GID of RoCE v1", "leads to no port", kNoAnswer, "LINK", "roce", 2, write);

  cases.push_back({"a peer that is not ready", "not ready to receive", [=] {
                     Link link(false);
                     link.here.connect(link.there);
                     expect_error(link, kNoAnswer, write);
                   }});
  cases.push_back({"a connection that is not mutual", "connected elsewhere", [=] {
                     Link link(false);
                     link.here.connect(link.there);
                     link.there.connect(link.there);
                     expect_error(link, kNoAnswer, write);
                   }});
}

void change_a_fetched_request(Link& link) {
  link.write();
  Wqe& second = link.write();
  link.ring();
  link.poll();
  second.remote.raddr ^= htobe64(8);
}

void ring_for_two_queue_pairs(Link& link) {
  link.write();
  link.finish();
  constexpr u64 kSpare = offsetof(Rings, spare);
  const auto other = link.here.nic->create_queue_pair({1, kSpare, kSpare + 64, kSpare + 128, kSpare + 192});
  link.ring(1, htobe64(u64{other.number} << 8));
}

void add_breaches(std::vector<Case>& cases) {
  const auto add = [&](const char* breach, const Step& step, bool connected = true, bool with_files = true) {
    const auto body = [=] {
      Link link(connected, with_files);
      step(link);
      pause();
    };
    cases.push_back({breach, breach, body, Case::model, SIGABRT});
  };
  // The bad request is not the last, so that the doorbell is good.
  const auto add_request = [&](const char* breach, const Step& step) {
    add(breach, [=](Link& link) { step(link), link.write(), link.ring(); });
  };
  add_request("request 0 has the index 512", [](Link& link) { flip_index(link.write(), kDepth << 8); });
  add_request("has an opmod", [](Link& link) { flip_index(link.write(), 1 << 24); });
  add_request("the qpn of another", [](Link& link) { flip_qpn_ds(link.write(), 1 << 8); });
  add_request("a ds of 4 for 3", [](Link& link) { flip_qpn_ds(link.write(), 7); });
  add_request("a ds of 3 for 4", [](Link& link) { flip_qpn_ds(link.write_inline(0, "thirteen bytes", 13), 7); });
  add_request("longer than one block", [](Link& link) {
    link.post(MLX5_OPCODE_RDMA_WRITE, 5, 0).inline_header = {htobe32(MLX5_INLINE_SEG | 29)};
  });
  add_request("only a write can have inline", [](Link& link) { flip(link.read().data.byte_count, MLX5_INLINE_SEG); });
  add_request("unknown bits in fm_ce_se", [](Link& link) { link.write().control.fm_ce_se |= 1; });
  add_request("was not initialized", [](Link& link) { link.here.rings.completions[7].op_own = 0; });

  add("is behind the doorbell", [](Link& link) { link.write(), link.ring(0, link.last_doorbell()); });
  add("went backwards", [](Link& link) { link.write(), link.finish(), link.ring(0, link.last_doorbell()); });
  add("more than 16 bits", [](Link& link) { link.write(), link.ring(0x10001, link.last_doorbell()); });
  add("the send ring is overrun", [](Link& link) { link.write(), link.ring(kDepth + 1, link.last_doorbell()); });
  add("not the first 8 bytes", [](Link& link) { link.write(), link.ring(1, link.last_doorbell() ^ htobe64(1)); });
  add("names no queue pair", [](Link& link) { link.write(), link.ring(1, link.last_doorbell() ^ htobe64(1 << 8)); });
  add("not ready to send", [](Link& link) { link.write(), link.ring(); }, false);
  add("no longer mapped", [](Link& link) { munmap(link.there.words, 4096), link.write(), link.ring(); }, true, false);
  add("share a doorbell register", ring_for_two_queue_pairs);
  add("overlaps another ring", [](Link& link) { link.here.nic->create_queue_pair({1, 0, 64, 128, 192}); });
  cases.push_back({"a request that is changed", "request 1 was changed before it completed",
                   [] {
                     set("DELAY", "500000");
                     Link link;
                     change_a_fetched_request(link);
                     pause();
                   },
                   Case::model, SIGABRT});
}

}  // namespace

void add_faults(std::vector<Case>& cases) {
  add_errors(cases);
  add_breaches(cases);
}

}  // namespace test
