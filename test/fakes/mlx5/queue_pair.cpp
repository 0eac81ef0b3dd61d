// A queue pair's rings: its doorbell, the requests that are fetched and decoded, and the completions that are written.
#include <endian.h>

#include <bit>

#include "nic.hpp"

namespace model {
namespace {

constexpr u32 kSegmentBytes = 16;

template <class Segment>
Segment segment(const Request& request, unsigned index) {
  Segment found;
  std::memcpy(&found, &request.block[index * kSegmentBytes], sizeof(found));
  return found;
}

bool is_known(const Request& request) {
  return request.is_atomic() || request.opcode == MLX5_OPCODE_RDMA_WRITE || request.opcode == MLX5_OPCODE_RDMA_READ;
}

// Returns how many segments the request should have.
u32 decode_operands(Request& request, u32 segments) {
  const auto remote = segment<mlx5_wqe_raddr_seg>(request, 1);
  request.remote = be64toh(remote.raddr);
  request.rkey = be32toh(remote.rkey);
  if (segments == 2 && !request.is_atomic()) return 2;  // it moves no bytes
  if (request.is_atomic()) {
    const auto operands = segment<mlx5_wqe_atomic_seg>(request, 2);
    request.swap_add = be64toh(operands.swap_add);
    request.compare = be64toh(operands.compare);
  }
  const u32 last = request.is_atomic() ? 3 : 2;
  const u32 count = be32toh(segment<mlx5_wqe_inl_data_seg>(request, last).byte_count);
  request.is_inline = (count & MLX5_INLINE_SEG) != 0;
  if (request.is_inline) {
    require(request.opcode == MLX5_OPCODE_RDMA_WRITE, "only a write can have inline data");
    request.bytes = count & ~MLX5_INLINE_SEG;
    return last + (sizeof(mlx5_wqe_inl_data_seg) + request.bytes + kSegmentBytes - 1) / kSegmentBytes;
  }
  const auto data = segment<mlx5_wqe_data_seg>(request, last);
  request.bytes = count == 0 ? 1U << 31 : count;  // as the hardware reads it
  request.lkey = be32toh(data.lkey);
  request.local = be64toh(data.addr);
  return last + 1;
}

void decode(Request& request, u16 index, u32 pair) {
  const auto control = segment<mlx5_wqe_ctrl_seg>(request, 0);
  const u32 first = be32toh(control.opmod_idx_opcode), second = be32toh(control.qpn_ds), segments = second & 0xff;
  require(static_cast<u16>(first >> 8) == index, "request ", index, " has the index ", static_cast<u16>(first >> 8));
  require(second >> 8 == pair, "request ", index, " has the qpn of another queue pair");
  require(first >> 24 == 0, "request ", index, " has an opmod");
  // Of the fence modes 1 only waits for changes to keys, and 2 to 4 wait for reads and atomics.
  const int fence = control.fm_ce_se >> 5, others = control.fm_ce_se & 0x1f;
  require(fence <= 4 && (others == 0 || others == MLX5_WQE_CTRL_CQ_UPDATE), "request ", index,
          " has unknown bits in fm_ce_se");
  request.opcode = first & 0xff;
  request.fenced = fence >= 2;
  request.signaled = others != 0;
  if (!is_known(request)) return;
  const u32 needed = decode_operands(request, segments);
  require(segments == needed, "request ", index, " has a ds of ", segments, " for ", needed, " segments");
  require(segments * kSegmentBytes <= MLX5_SEND_WQE_BB, "request ", index, " is longer than one block");
}

// The NIC writes the owner bit 0 on the first lap, so an entry with that bit and a valid opcode would seem to be new.
void inspect(CompletionQueue& queue) {
  if (std::exchange(queue.inspected, true)) return;
  std::vector<mlx5_cqe64> entries(queue.depth);
  queue.ring.read(0, entries.data(), queue.ring.bytes);
  for (mlx5_cqe64& entry : entries) {
    require(mlx5dv_get_cqe_opcode(&entry) == MLX5_CQE_INVALID || mlx5dv_get_cqe_owner(&entry) == 1,
            "the completion ring was not initialized as invalid or the hardware's");
  }
}

u32 read_record(const Span& record, unsigned index) {
  u32 value = 0;
  record.read(index * sizeof(value), &value, sizeof(value));
  return be32toh(value);
}

using Block = decltype(Request::block);

std::vector<Block> read_blocks(const QueuePair& pair, u64 first, u64 count) {
  std::vector<Block> blocks(count);
  const u64 place = first % pair.depth, before_end = std::min(count, pair.depth - place);
  if (before_end > 0) pair.ring.read(place * sizeof(Block), blocks.data(), before_end * sizeof(Block));
  if (before_end < count) pair.ring.read(0, &blocks[before_end], (count - before_end) * sizeof(Block));
  return blocks;
}

}  // namespace

// Like the hardware, it fetches all that the record announces, which may be more than this doorbell is for.
void QueuePair::ring_doorbell(u64 value) {
  require(attributes.qp_state == IBV_QPS_RTS, "a doorbell was rung for a queue pair that is not ready to send");
  inspect(*completions);
  const u32 announced = read_record(record, MLX5_SND_DBR);
  require(announced <= 0xffff, "the doorbell record has more than 16 bits");
  const u16 added = announced - (completed_ + requests.size()), index = be64toh(value) >> 40;
  const u16 age = announced - 1 - index;
  require(added <= 0x8000, "the doorbell record went backwards");
  require(age < 0x8000, "the doorbell record, ", announced, ", is behind the doorbell for request ", index);
  require(requests.size() + added <= depth, "the send ring is overrun: ", requests.size() + added, " are outstanding");
  fetch(added);
  require(age < depth && doorbells_[index % depth] == value, "the doorbell is not the first 8 bytes of request ",
          index);

  Counts& counts = port.counts;
  ++counts.doorbells;
  counts.most_rung = std::max<u64>(counts.most_rung, added);
  counts.most_outstanding = std::max(counts.most_outstanding, requests.size());
}

void QueuePair::fetch(u64 count) {
  doorbells_.resize(depth);
  u64 index = completed_ + requests.size();
  for (const Block& block : read_blocks(*this, index, count)) {
    Request& request = requests.emplace_back();
    request.block = block;
    decode(request, index, number);
    doorbells_[index++ % depth] = segment<u64>(request, 0);
  }
}

bool QueuePair::take_turn() {
  const Clock::time_point now = Clock::now();
  if (now < resume_) return false;
  // A pause comes before the work, so that sources are read late and results land late.
  const u64 draw = port.random() % 1024;
  if (draw < 128) {
    resume_ = now + std::chrono::microseconds(draw < 2 ? 500 : draw / 8);
    return false;
  }
  const u64 before = started_ + completed_;
  if (port.settings.delay != 0) resume_ = now + std::chrono::microseconds(port.settings.delay);
  for (u64 allowed = port.settings.delay != 0 ? 1 : 1 + draw % 64; allowed > 0; --allowed, ++started_)
    if (started_ == completed_ + requests.size() || !start(requests[started_ - completed_])) break;
  connection->progress();
  complete(std::ranges::find(requests, false, &Request::done) - requests.begin());
  return started_ + completed_ != before;
}

bool QueuePair::start(Request& request) {
  Counts& counts = port.counts;
  if (failed_) {
    request.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    return request.done = true;
  }
  if (counts.requests + 1 == port.settings.failing_request) {
    fail(request, port.settings.syndrome, "FAKE_MLX5_ERROR asks for it");
  } else if (!is_known(request) || (request.is_atomic() && port.settings.no_atomics)) {
    fail(request, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, "the device lacks this opcode");
  } else if (request.is_atomic() ? request.bytes != 8 : request.bytes > u64{1} << log_largest_message) {
    fail(request, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, text("it cannot have ", request.bytes, " bytes"));
  } else if (port.settings.roce && next_hop != next_hop_to(std::bit_cast<Gid>(attributes.ah_attr.grh.dgid.raw))) {
    fail(request, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, "rmac is not the next hop to the peer's GID");
  } else if (!connection->start(request)) {
    return false;
  }
  ++counts.requests;
  counts.writes += request.opcode == MLX5_OPCODE_RDMA_WRITE ? 1 : 0;
  counts.inline_writes += request.is_inline ? 1 : 0;
  counts.reads += request.opcode == MLX5_OPCODE_RDMA_READ ? 1 : 0;
  counts.atomics += request.is_atomic() ? 1 : 0;
  return true;
}

void QueuePair::fail(Request& request, u8 syndrome, const std::string& cause) {
  if (!failed_) port.say(text("a request fails with syndrome 0x", std::hex, +syndrome, ": ", cause));
  request.syndrome = syndrome;
  request.done = failed_ = true;
}

void QueuePair::complete(u64 count) {
  for (const Block& block : read_blocks(*this, completed_, count)) {
    Request& request = requests.front();
    require(block == request.block, "request ", static_cast<u16>(completed_), " was changed before it completed");
    if (flushing_) request.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    flushing_ = request.syndrome != 0;
    if (request.signaled || flushing_) write_completion(request);
    requests.pop_front();
    port.counts.laps = std::max(port.counts.laps, ++completed_ / depth);
  }
}

void QueuePair::write_completion(const Request& request) {
  CompletionQueue& queue = *completions;
  require(queue.ignores_overrun || ((queue.produced - read_record(queue.record, 0)) & 0xffffff) < queue.depth,
          "the completion ring is overrun");
  mlx5_cqe64 entry{};
  if (request.syndrome != 0) {
    mlx5_err_cqe error{};
    error.syndrome = request.syndrome;
    entry = std::bit_cast<mlx5_cqe64>(error);
  } else if (request.opcode != MLX5_OPCODE_RDMA_WRITE) {
    entry.byte_cnt = htobe32(request.bytes);
  }
  entry.sop_drop_qpn = htobe32(u32{request.opcode} << 24 | number);
  entry.wqe_counter = htobe16(completed_);
  entry.op_own = (request.syndrome != 0 ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4 | (queue.produced / queue.depth & 1);

  // The last word comes last. The word before it is repeated with it, since a GPU is quicker to take two than one.
  const u64 place = queue.produced++ % queue.depth * sizeof(entry), tail = offsetof(mlx5_cqe64, timestamp);
  queue.ring.write(place, &entry, offsetof(mlx5_cqe64, sop_drop_qpn));
  queue.ring.write(place + tail, reinterpret_cast<const char*>(&entry) + tail, sizeof(entry) - tail);
}

}  // namespace model
