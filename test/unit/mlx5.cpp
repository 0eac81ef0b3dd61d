// The bytes of kernels' requests, against the encoders and the structures of rdma-core.
#include "device/abi/mlx5.hpp"

#include <criterion/criterion.h>

#include <cstring>
#include <random>

#include "device/abi/gda.hpp"

using namespace kshmem;

#if __has_include(<infiniband/mlx5dv.h>)
#include <infiniband/mlx5dv.h>

namespace {

template <class Theirs>
bool same(const Vector& ours, const Theirs& theirs) {
  static_assert(sizeof(Theirs) == sizeof(Vector));
  return std::memcmp(&ours, &theirs, sizeof(ours)) == 0;
}

}  // namespace

Test(mlx5, segments_are_what_rdma_core_encodes) {
  static_assert(sizeof(wqe::Request) == MLX5_SEND_WQE_BB);
  const std::pair<u32, u8> opcodes[] = {{wqe::kWrite, MLX5_OPCODE_RDMA_WRITE},
                                        {wqe::kRead, MLX5_OPCODE_RDMA_READ},
                                        {wqe::kCompareSwap, MLX5_OPCODE_ATOMIC_CS},
                                        {wqe::kFetchAdd, MLX5_OPCODE_ATOMIC_FA}};
  std::mt19937_64 random(1);
  for (int turn = 0; turn < 1000; ++turn) {
    const u64 address = random(), other = random();
    const auto index = static_cast<u32>(random()), key = static_cast<u32>(random());
    const u32 pair = random() % (1 << 24), bytes = random() % (1U << 31), segments = 3 + turn % 2;
    const bool fenced = random() % 2 != 0;
    const auto [ours, theirs] = opcodes[random() % 4];

    mlx5_wqe_ctrl_seg control{};
    mlx5dv_set_ctrl_seg(&control, static_cast<u16>(index), theirs, 0, pair,
                        MLX5_WQE_CTRL_CQ_UPDATE | (fenced ? MLX5_WQE_CTRL_FENCE : 0), segments, 0, 0);
    cr_assert(same(wqe::control(wqe::header(index, ours, pair, segments), fenced), control));
    mlx5_wqe_data_seg data{};
    mlx5dv_set_data_seg(&data, bytes, key, address);
    cr_assert(same(wqe::data(address, key, bytes), data));
    cr_assert(same(wqe::remote(address, key), mlx5_wqe_raddr_seg{htobe64(address), htobe32(key), 0}));
    cr_assert(same(wqe::operands(address, other), mlx5_wqe_atomic_seg{htobe64(address), htobe64(other)}));
    cr_assert_eq(wqe::record(index), htobe32(index & 0xffff));
  }
}

Test(mlx5, inline_data_follows_its_length_and_fills_whole_segments) {
  const u64 value = 0x1122334455667788;
  for (u32 bytes = 1; bytes <= kGdaPiece; ++bytes) {
    wqe::Request request{};
    request.segments[2] = wqe::inline_data(bytes, value);
    mlx5_wqe_inl_data_seg length{};
    std::memcpy(&length, &request.segments[2], sizeof(length));
    cr_assert_eq(be32toh(length.byte_count), bytes | MLX5_INLINE_SEG);
    cr_assert_eq(std::memcmp(request.inline_bytes(), &value, sizeof(value)), 0);
    const auto end = static_cast<u32>(address_bits(request.inline_bytes()) + bytes - address_bits(&request));
    cr_assert_eq(wqe::segments_of_inline(bytes), (end + 15) / 16);
    cr_assert_leq(end, sizeof(request));
  }
}

Test(mlx5, completions_are_read_as_rdma_core_lays_them_out) {
  const auto ours = [](const auto& theirs) {
    static_assert(sizeof(theirs) == sizeof(wqe::Entry));
    wqe::Entry entry{};
    std::memcpy(&entry, &theirs, sizeof(entry));
    return entry;
  };
  mlx5_cqe64 done{};
  for (const u32 lap : {0, 1, 2, 7}) {
    done.op_own = MLX5_CQE_REQ << 4;
    mlx5dv_set_cqe_owner(&done, lap & 1);
    cr_assert(wqe::Entry::succeeded(ours(done).status, lap) && !wqe::Entry::succeeded(ours(done).status, lap + 1));
    cr_assert(!ours(done).failed() && !wqe::Entry::succeeded(wqe::Entry::kUnused, lap));
  }
  const wqe::Entry unused{{}, 0, wqe::Entry::kUnused};
  std::memcpy(&done, &unused, sizeof(done));
  cr_assert(mlx5dv_get_cqe_opcode(&done) == MLX5_CQE_INVALID && !unused.failed());

  mlx5_err_cqe error{};
  error.op_own = MLX5_CQE_REQ_ERR << 4;
  error.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
  error.vendor_err_synd = 0x88;
  error.s_wqe_opcode_qpn = htobe32(MLX5_OPCODE_RDMA_READ << 24 | 0x123456);
  const wqe::Entry entry = ours(error);
  cr_assert(entry.failed() && !wqe::Entry::succeeded(entry.status, 0));
  cr_assert(entry.syndrome() == wqe::Entry::kFlushed && entry.vendor_syndrome() == 0x88 &&
            entry.opcode() == wqe::kRead);
  static_assert(offsetof(GdaQueue, send_record) == offsetof(GdaQueue, receive_record) + MLX5_SND_DBR * sizeof(u32));
}
#else
Test(mlx5, segments_are_what_rdma_core_encodes) { cr_skip_test("rdma-core's headers are not installed"); }
#endif

Test(gda, cursors_tell_what_is_outstanding_across_their_wrap) {
  for (const u32 start : {0U, ~0U - 2}) {
    const GdaCursors cursors{start + 5, start + 1, 0, 0};
    cr_assert(cursors.awaits(start + 5) && cursors.awaits(start + 2));
    cr_assert(!cursors.awaits(start + 1) && !cursors.awaits(start) && !cursors.awaits(start + (1U << 31) + 9));
  }
}
