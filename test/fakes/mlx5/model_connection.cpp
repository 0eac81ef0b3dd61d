// A reliable connection between two ports of the model. It checks requests in order, as a responder does, and then
// holds back some reads and atomics: without a fence, InfiniBand lets a write pass both, and an atomic pass a read.
#include <endian.h>
#include <sys/file.h>

#include <bit>

#include "nic.hpp"

namespace model {
namespace {

// Hardware takes longer still to give up on a PE that has ended. So the job ends with that PE's cause, not with this.
constexpr auto kRetryTime = std::chrono::seconds(3);
constexpr u64 kPieceBytes = 256 << 10;

struct Failure {
  u8 syndrome;
  std::string cause;
};

void fail_unless(bool holds, u8 syndrome, const char* cause) {
  if (!holds) throw Failure{syndrome, cause};
}

Span resolve(const QueuePair& pair, u32 lkey, u64 address, u64 bytes, u32 access, u8 syndrome) {
  const auto region = pair.port.find<Region>(lkey);
  fail_unless(region && region->domain == pair.domain, syndrome, "the key names no region of the protection domain");
  fail_unless((region->access & access) == access, syndrome, "the region does not allow this access");
  const u64 offset = address - region->iova, size = region->memory->size;
  fail_unless(offset <= size && bytes <= size - offset, syndrome, "the range exceeds the region");
  return {region->memory, offset, bytes};
}

u16 destination_of(const QueuePair& pair) {
  const ibv_ah_attr& path = pair.attributes.ah_attr;
  return pair.port.settings.roce ? path.grh.dgid.raw[14] << 8 | path.grh.dgid.raw[15] : path.dlid;
}

bool leads_to(const QueuePair& pair, const Port& port) {
  const ibv_ah_attr& path = pair.attributes.ah_attr;
  const bool roce = pair.port.settings.roce;
  if (destination_of(pair) != port.lid || roce != port.settings.roce) return false;
  if (path.is_global != 0 && std::bit_cast<Gid>(path.grh.dgid.raw) != gid_of(port.lid, roce ? kRoutedGid : 0))
    return false;
  return !roce || (path.grh.sgid_index == kRoutedGid && path.grh.hop_limit > 1);
}

void copy(const Span& to, const Span& from) {
  static std::array<char, kPieceBytes> piece;
  for (u64 done = 0, bytes = 0; done < to.bytes; done += bytes) {
    bytes = std::min(to.bytes - done, kPieceBytes - (to.offset + done) % 8);
    from.read(done, piece.data(), bytes);
    to.write(done, piece.data(), bytes);
  }
}

class ModelConnection final : public Connection {
 public:
  explicit ModelConnection(QueuePair& pair) : pair_(pair) { pair.number = pair.port.unused_number(24); }

  bool start(Request& request) override {
    if (is_retrying() || (request.fenced && !release())) return false;
    Transfer transfer;
    try {
      transfer = admit(request);
    } catch (const Failure& failure) {
      pair_.fail(request, failure.syndrome, failure.cause);
      return true;
    }
    const bool is_behind = std::ranges::any_of(
        held_, [&](const Transfer& earlier) { return !request.is_atomic() || earlier.request->is_atomic(); });
    const bool is_write = request.opcode == MLX5_OPCODE_RDMA_WRITE;
    if (!is_write && (is_behind || pair_.port.random() % 2 == 0)) {
      held_.push_back(transfer);
      return true;
    }
    return carry_out(transfer);
  }

  void progress() override {
    if (pair_.port.random() % 4 != 0) release();
  }

 private:
  struct Transfer {
    Request* request = nullptr;
    Span local, remote;
  };

  Port* peer_port() const {
    const auto found = pair_.port.nic.ports.find(destination_of(pair_));
    return found == pair_.port.nic.ports.end() ? nullptr : &found->second;
  }

  bool is_retrying() {
    if (!has_reached_ || peer_port() != nullptr) return false;
    if (deadline_ == Clock::time_point()) deadline_ = Clock::now() + kRetryTime;
    return Clock::now() < deadline_;
  }

  const QueuePair& reach_peer() {
    constexpr u8 kNoAnswer = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    const ibv_qp_attr& mine = pair_.attributes;
    const Port* port = peer_port();
    if (port == nullptr || !leads_to(pair_, *port)) throw Failure{kNoAnswer, "the address path leads to no port"};
    has_reached_ = true;
    const QueuePair* peer = port->find<QueuePair>(mine.dest_qp_num).get();
    if (peer == nullptr) throw Failure{kNoAnswer, "the peer has no such queue pair"};
    const ibv_qp_attr& theirs = peer->attributes;
    fail_unless(theirs.qp_state >= IBV_QPS_RTR, kNoAnswer, "the peer is not ready to receive");
    fail_unless(theirs.dest_qp_num == pair_.number && leads_to(*peer, pair_.port), kNoAnswer,
                "the peer is connected elsewhere");
    fail_unless(theirs.rq_psn == mine.sq_psn, kNoAnswer, "the peer expects another PSN");
    fail_unless(theirs.path_mtu == mine.path_mtu, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, "the peer has another MTU");
    return *peer;
  }

  Transfer admit(Request& request) {
    constexpr u8 kInvalid = MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, kDenied = MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    const bool is_write = request.opcode == MLX5_OPCODE_RDMA_WRITE;
    Transfer transfer{&request, {}, {}};
    if (!request.is_inline && request.bytes != 0) {
      transfer.local = resolve(pair_, request.lkey, request.local, request.bytes, is_write ? 0 : IBV_ACCESS_LOCAL_WRITE,
                               MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
    }
    const QueuePair& peer = reach_peer();
    const u32 right = is_write              ? IBV_ACCESS_REMOTE_WRITE
                      : request.is_atomic() ? IBV_ACCESS_REMOTE_ATOMIC
                                            : IBV_ACCESS_REMOTE_READ;
    fail_unless((peer.attributes.qp_access_flags & right) != 0, kDenied,
                "the peer's queue pair does not allow this access");
    fail_unless(is_write || pair_.attributes.max_rd_atomic <= peer.attributes.max_dest_rd_atomic, kInvalid,
                "log_sra_max is more than the peer's log_rra_max");
    fail_unless(!request.is_atomic() || request.remote % 8 == 0, kInvalid, "the atomic is misaligned");
    if (request.bytes != 0)
      transfer.remote =
          resolve(peer, request.rkey ^ peer.port.rkey_mask, request.remote, request.bytes, right, kDenied);
    return transfer;
  }

  // Returns whether none is held any more.
  bool release() {
    while (!held_.empty() && carry_out(held_.front())) held_.pop_front();
    return held_.empty();
  }

  bool carry_out(const Transfer& transfer) {
    Request& request = *transfer.request;
    if (request.is_atomic()) return request.done = update(transfer);
    if (request.opcode == MLX5_OPCODE_RDMA_READ) {
      copy(transfer.local, transfer.remote);
    } else if (request.is_inline && request.bytes != 0) {
      transfer.remote.write(0, request.inline_data(), request.bytes);
    } else {
      copy(transfer.remote, transfer.local);
    }
    return request.done = true;
  }

  // It is atomic with the fake fabric's atomics and not with a CPU's. A stopped PE may hold the lock, so it never
  // waits.
  bool update(const Transfer& transfer) const {
    const Request& request = *transfer.request;
    const Port* port = peer_port();
    const int lock = port != nullptr ? port->atomics_lock.get() : -1;
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
    u64 old = 0;
    transfer.remote.read(0, &old, sizeof(old));
    const u64 swapped = old == request.compare ? request.swap_add : old;
    const u64 value = request.opcode == MLX5_OPCODE_ATOMIC_FA ? old + request.swap_add : swapped;
    if (value != old) transfer.remote.write(0, &value, sizeof(value));
    flock(lock, LOCK_UN);
    if (pair_.port.settings.big_endian_results) old = htobe64(old);
    transfer.local.write(0, &old, sizeof(old));
    return true;
  }

  QueuePair& pair_;
  std::deque<Transfer> held_;
  bool has_reached_ = false;
  Clock::time_point deadline_;
};

}  // namespace

std::unique_ptr<Connection> connect_in_model(QueuePair& pair) { return std::make_unique<ModelConnection>(pair); }

}  // namespace model
