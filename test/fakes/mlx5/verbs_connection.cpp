// A queue pair that is backed by a real one, which then judges the keys, the rights and the connection.
#include "nic.hpp"

namespace model {
namespace {

void check_verbs(int error, const char* call) {
  constexpr u8 kBadParameter = 0x3;
  if (error != 0) throw Refusal(EREMOTEIO, text(call, " failed: ", std::strerror(error)), kBadParameter);
}

u8 syndrome_of(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_LOC_LEN_ERR: return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    case IBV_WC_LOC_PROT_ERR: return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    case IBV_WC_WR_FLUSH_ERR: return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    case IBV_WC_BAD_RESP_ERR: return MLX5_CQE_SYNDROME_BAD_RESP_ERR;
    case IBV_WC_LOC_ACCESS_ERR: return MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR;
    case IBV_WC_REM_INV_REQ_ERR: return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    case IBV_WC_REM_ACCESS_ERR: return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    case IBV_WC_REM_OP_ERR: return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
    case IBV_WC_RETRY_EXC_ERR: return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    case IBV_WC_RNR_RETRY_EXC_ERR: return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
    default: return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
  }
}

ibv_wr_opcode opcode_of(const Request& request) {
  switch (request.opcode) {
    case MLX5_OPCODE_RDMA_WRITE: return IBV_WR_RDMA_WRITE;
    case MLX5_OPCODE_RDMA_READ: return IBV_WR_RDMA_READ;
    case MLX5_OPCODE_ATOMIC_FA: return IBV_WR_ATOMIC_FETCH_AND_ADD;
    default: return IBV_WR_ATOMIC_CMP_AND_SWP;
  }
}

class VerbsConnection final : public Connection {
 public:
  explicit VerbsConnection(QueuePair& pair) : pair_(pair) {
    ibv_pd* domain = pair.domain->real;
    completions_.reset(ibv_create_cq(domain->context, static_cast<int>(pair.depth), nullptr, nullptr, 0));
    check_verbs(completions_ ? 0 : errno, "ibv_create_cq");
    const ibv_qp_cap room{static_cast<u32>(pair.depth), 1, 1, 1, MLX5_SEND_WQE_BB};
    ibv_qp_init_attr attributes{nullptr, completions_.get(), completions_.get(), nullptr, room, IBV_QPT_RC, 1};
    real_.reset(ibv_create_qp(domain, &attributes));
    check_verbs(real_ ? 0 : errno, "ibv_create_qp");
    pair.number = real_->qp_num;
  }

  void modify() override {
    constexpr int kInit = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    constexpr int kReceive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                             IBV_QP_MIN_RNR_TIMER;
    constexpr int kSend =
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    const ibv_qp_state state = pair_.attributes.qp_state;
    const int fields = state == IBV_QPS_INIT ? kInit : state == IBV_QPS_RTR ? kReceive : kSend;
    check_verbs(ibv_modify_qp(real_.get(), &pair_.attributes, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | fields),
                "ibv_modify_qp");
  }

  bool start(Request& request) override {
    ibv_sge piece{request.is_inline ? reinterpret_cast<u64>(request.inline_data()) : request.local, request.bytes,
                  request.lkey};
    ibv_send_wr work{}, *refused = nullptr;
    work.wr_id = reinterpret_cast<u64>(&request);
    work.sg_list = &piece;
    work.num_sge = request.bytes != 0 ? 1 : 0;
    work.opcode = opcode_of(request);
    work.send_flags = (request.fenced ? IBV_SEND_FENCE : 0) | (request.is_inline ? IBV_SEND_INLINE : 0);
    if (request.opcode == MLX5_OPCODE_ATOMIC_FA) {
      work.wr.atomic = {request.remote, request.swap_add, 0, request.rkey};
    } else if (request.opcode == MLX5_OPCODE_ATOMIC_CS) {
      work.wr.atomic = {request.remote, request.compare, request.swap_add, request.rkey};
    } else {
      work.wr.rdma = {request.remote, request.rkey};
    }
    const int error = ibv_post_send(real_.get(), &work, &refused);
    if (error == ENOMEM) return false;
    if (error != 0)
      pair_.fail(request, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, text("ibv_post_send: ", std::strerror(error)));
    return true;
  }

  void progress() override {
    for (ibv_wc completion; ibv_poll_cq(completions_.get(), 1, &completion) == 1;) {
      Request& request = *reinterpret_cast<Request*>(completion.wr_id);
      request.done = true;
      if (completion.status != IBV_WC_SUCCESS)
        pair_.fail(request, syndrome_of(completion.status), ibv_wc_status_str(completion.status));
    }
  }

 private:
  QueuePair& pair_;
  std::unique_ptr<ibv_cq, int (*)(ibv_cq*)> completions_{nullptr, ibv_destroy_cq};
  std::unique_ptr<ibv_qp, int (*)(ibv_qp*)> real_{nullptr, ibv_destroy_qp};
};

}  // namespace

std::unique_ptr<Connection> connect_by_verbs(QueuePair& pair) { return std::make_unique<VerbsConnection>(pair); }

}  // namespace model
