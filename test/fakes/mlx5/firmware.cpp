// The firmware's commands. The fields are those of Linux's mlx5_ifc.h, and of UCX's where Linux omits a umem's.
#include <endian.h>

#include <bit>

#include "nic.hpp"

namespace model {
namespace {

enum Opcode { kCreateCq = 0x400, kCreateQp = 0x500, kRst2Init = 0x502, kInit2Rtr = 0x503, kRtr2Rts = 0x504 };
enum Status : u8 { kBadOpcode = 0x2, kBadParameter = 0x3, kBadResource = 0x5, kBadState = 0x10, kBadLength = 0x50 };

// Where the contexts start, in bits.
constexpr unsigned kCqc = 0x80, kQpc = 0xc0, kPath = kQpc + 0xc0;

void refuse_unless(bool holds, const std::string& cause, Status status = kBadParameter) {
  if (!holds) throw Refusal(EREMOTEIO, cause, status);
}

class Command {
 public:
  Command(Port& port, const Message& message) : port_(port), bits_(message.command) {}

  // Clears the field, so that what no step has taken is left to be found.
  u64 take(unsigned at, unsigned width) {
    u64 value = 0;
    for (; width > 0; ++at, --width) {
      const u8 mask = 0x80 >> at % 8;
      value = value << 1 | ((bits_[at / 8] & mask) != 0 ? 1 : 0);
      bits_[at / 8] &= ~mask;
    }
    return value;
  }

  template <class Bytes>
  Bytes take_bytes(unsigned at) {
    Bytes bytes{};
    for (unsigned byte = 0; byte < bytes.size(); ++byte) bytes[byte] = take(at + 8 * byte, 8);
    return bytes;
  }

  template <class Kind>
  std::shared_ptr<Kind> take_object(const char* name, unsigned at, unsigned width) {
    auto object = port_.find<Kind>(take(at, width));
    refuse_unless(object != nullptr, text(name, " names no such object"), kBadResource);
    return object;
  }

  Span take_span(const std::string& name, unsigned valid_at, unsigned umem_at, unsigned offset_at, u64 bytes) {
    refuse_unless(take(valid_at, 1) == 1, name + " is not in a umem, which DevX requires");
    const Span span{take_object<Memory>((name + "'s umem").c_str(), umem_at, 32), take(offset_at, 64), bytes};
    refuse_unless(span.offset <= span.memory->size && bytes <= span.memory->size - span.offset,
                  name + " exceeds its umem");
    refuse_unless(span.offset % std::min(bytes, kPageBytes) == 0, name + " is misaligned");
    refuse_unless(span.memory->writable, name + "'s umem is not writable");
    for (const auto& [number, object] : port_.objects) {
      if (const auto* queue = dynamic_cast<CompletionQueue*>(object.get()))
        taken_.insert(taken_.end(), {queue->ring, queue->record});
      if (const auto* pair = dynamic_cast<QueuePair*>(object.get()))
        taken_.insert(taken_.end(), {pair->ring, pair->record});
    }
    for (const Span& other : taken_) {
      require(other.memory != span.memory || other.offset >= span.offset + bytes ||
                  span.offset >= other.offset + other.bytes,
              name, " overlaps another ring or record");
    }
    taken_ = {span};
    return span;
  }

  void finish() const {
    for (unsigned byte = 0; byte < bits_.size(); ++byte) {
      if (bits_[byte] != 0)
        refuse_unless(false, text("bit 0x", std::hex, 8 * byte + std::countl_zero(bits_[byte]),
                                  " means nothing in this command"));
    }
  }

 private:
  Port& port_;
  std::array<u8, kCommandBytes> bits_;
  std::vector<Span> taken_;
};

u32 create_cq(Port& port, Command& command) {
  auto queue = std::make_shared<CompletionQueue>();
  const u64 log_size = command.take(kCqc + 0x63, 5);
  refuse_unless(log_size <= 22, "log_cq_size is too large");
  refuse_unless(command.take(kCqc + 0x8, 3) == 0, "cqe_sz is not 64 bytes");
  refuse_unless(command.take(kCqc + 0xa0, 32) == kEventQueue, "c_eqn names no such object", kBadResource);
  queue->depth = u64{1} << log_size;
  queue->ignores_overrun = command.take(kCqc + 0xe, 1) == 1;
  queue->page = command.take_object<Page>("uar_page", kCqc + 0x68, 24);
  queue->ring = command.take_span("the completion ring", 0x2e0, 0x2c0, 0x280, queue->depth * sizeof(mlx5_cqe64));
  queue->record = command.take_span("the doorbell record", kCqc + 0x6, kCqc + 0x20, kCqc + 0x1c0, 8);
  command.take(kCqc + 0xc3, 5);  // log_page_size, which a umem has of its own
  command.finish();
  return port.objects.emplace(port.unused_number(24), std::move(queue)).first->first;
}

void take_migration_state(Command& command) {
  refuse_unless(command.take(kQpc + 0x13, 2) == 3, "pm_state is not migrated");
}

u32 create_qp(Port& port, Command& command) {
  auto pair = std::make_shared<QueuePair>(port);
  refuse_unless(command.take(kQpc + 0x8, 8) == 0, "st is not RC");
  take_migration_state(command);
  refuse_unless(command.take(kQpc + 0x565, 3) == 3, "rq_type asks for a receive queue, which the model lacks");
  refuse_unless(command.take(kQpc + 0x58, 2) < 3, "ts_format is unknown");
  pair->depth = u64{1} << command.take(kQpc + 0x51, 4);
  pair->domain = command.take_object<Domain>("pd", kQpc + 0x28, 24);
  pair->page = command.take_object<Page>("uar_page", kQpc + 0x68, 24);
  pair->completions = command.take_object<CompletionQueue>("cqn_snd", kQpc + 0x3e8, 24);
  pair->receive_completions = command.take_object<CompletionQueue>("cqn_rcv", kQpc + 0x4e8, 24);
  pair->ring = command.take_span("the send ring", 0x860, 0x840, 0x800, pair->depth * MLX5_SEND_WQE_BB);
  pair->record = command.take_span("the doorbell record", kQpc + 0x683, kQpc + 0x720, kQpc + 0x500, 8);
  command.take(kQpc + 0x88, 24);  // user_index
  command.take(kQpc + 0xa3, 5);   // log_page_size
  command.finish();
  pair->connection = port.settings.verbs ? connect_by_verbs(*pair) : connect_in_model(*pair);
  port.pairs.push_back(pair.get());
  port.objects.emplace(pair->number, pair);
  return pair->number;
}

// RST2INIT sets them all, and a later command those that its opt_param_mask names.
void take_rights(const Port& port, Command& command, ibv_qp_attr& attributes) {
  struct Right {
    unsigned at, option, flag;
  };
  const u64 options = attributes.qp_state == IBV_QPS_INIT ? ~u64{0} : command.take(0x80 + 28, 3) << 1;
  const u64 atomic_mode = command.take(kQpc + 0x48c, 4);
  for (const Right right : {Right{0x490, 1 << 1, IBV_ACCESS_REMOTE_READ}, Right{0x491, 1 << 3, IBV_ACCESS_REMOTE_WRITE},
                            Right{0x492, 1 << 2, IBV_ACCESS_REMOTE_ATOMIC}}) {
    const bool granted = command.take(kQpc + right.at, 1) == 1;
    if ((options & right.option) == 0) continue;
    attributes.qp_access_flags = (attributes.qp_access_flags & ~right.flag) | (granted ? right.flag : 0);
    if (!granted || right.flag != IBV_ACCESS_REMOTE_ATOMIC) continue;
    refuse_unless(!port.settings.no_atomics, "rae is set, and the device has no atomics");
    refuse_unless(atomic_mode >= 1 && atomic_mode <= 8, "rae is set without an atomic_mode");
  }
}

u8 take_port(Command& command) {
  refuse_unless(command.take(kPath + 0x10, 16) == 0, "pkey_index names no partition");
  refuse_unless(command.take(kPath + 0x128, 8) == 1, "vhca_port_num names no port");
  return 1;
}

Mac take_path(const Settings& settings, Command& command, ibv_ah_attr& path) {
  path.port_num = take_port(command);
  // RoCE always has a GRH, and there the bit is reserved.
  path.is_global = settings.roce ? 1 : command.take(kPath + 0x28, 1);
  if (path.is_global != 0) {
    std::ranges::copy(command.take_bytes<Gid>(kPath + 0x80), path.grh.dgid.raw);
    path.grh.sgid_index = command.take(kPath + 0x48, 8);
    path.grh.hop_limit = command.take(kPath + 0x58, 8);
    path.grh.traffic_class = command.take(kPath + 0x64, 8);
    path.grh.flow_label = command.take(kPath + 0x6c, 20);
    refuse_unless(settings.verbs || path.grh.sgid_index < (settings.roce ? kRoceGids : 1),
                  "src_addr_index names no GID");
  }
  if (!settings.roce) {
    path.dlid = command.take(kPath + 0x30, 16);
    path.sl = command.take(kPath + 0x124, 4);
    refuse_unless(path.dlid != 0 && path.dlid < 0xc000, "rlid is not a unicast LID");
    return {};
  }
  path.sl = command.take(kPath + 0x121, 3);
  path.grh.traffic_class |= command.take(kPath + 0x10a, 6) << 2;
  const u64 udp_port = command.take(kPath + 0x110, 16);
  refuse_unless(udp_port >= 0xc000 || !is_roce_v2(path.grh.sgid_index), "udp_sport is below RoCE v2's range");
  return command.take_bytes<Mac>(kPath + 0x130);
}

u8 take_most_reads(const Settings& settings, Command& command, const char* name, unsigned at) {
  const u64 log = command.take(kQpc + at, 3);
  refuse_unless(settings.verbs || log <= kLogMostReads, text(name, " is more than the device has"));
  return 1 << log;
}

void modify_qp(Port& port, Command& command, u32 object, ibv_qp_state from, ibv_qp_state to) {
  const auto pair = command.take_object<QueuePair>("qpn", 0x48, 24);
  if (pair->number != object) throw Refusal(EINVAL, "qpn is not that of the object");
  refuse_unless(pair->attributes.qp_state == from, "the queue pair is in another state", kBadState);
  ibv_qp_attr attributes = pair->attributes;
  attributes.qp_state = to;
  take_rights(port, command, attributes);
  if (to == IBV_QPS_INIT) {
    take_migration_state(command);
    attributes.port_num = take_port(command);
  } else if (to == IBV_QPS_RTR) {
    const u64 mtu = command.take(kQpc + 0x40, 3);
    refuse_unless(mtu >= IBV_MTU_256 && mtu <= (port.settings.verbs ? IBV_MTU_4096 : mtu_of(port.settings)),
                  "mtu is not one that the port has");
    attributes.path_mtu = static_cast<ibv_mtu>(mtu);  // NOLINT(*EnumCastOutOfRange)
    pair->log_largest_message = command.take(kQpc + 0x43, 5);
    refuse_unless(pair->log_largest_message <= 30, "log_msg_max is too large");
    attributes.dest_qp_num = command.take(kQpc + 0xa8, 24);
    attributes.max_dest_rd_atomic = take_most_reads(port.settings, command, "log_rra_max", 0x488);
    attributes.min_rnr_timer = command.take(kQpc + 0x4a3, 5);
    attributes.rq_psn = command.take(kQpc + 0x4a8, 24);
    pair->next_hop = take_path(port.settings, command, attributes.ah_attr);
  } else {
    command.take(kQpc + 0x380, 4);  // log_ack_req_freq
    attributes.max_rd_atomic = take_most_reads(port.settings, command, "log_sra_max", 0x388);
    attributes.retry_cnt = command.take(kQpc + 0x38d, 3);
    attributes.rnr_retry = command.take(kQpc + 0x390, 3);
    attributes.sq_psn = command.take(kQpc + 0x3c8, 24);
    attributes.timeout = command.take(kPath + 0x40, 5);
  }
  command.finish();
  std::swap(pair->attributes, attributes);
  try {
    pair->connection->modify();
  } catch (const Refusal&) {
    pair->attributes = attributes;
    throw;
  }
}

}  // namespace

// A message names an object if it comes from mlx5dv_devx_obj_modify.
void execute_command(Port& port, Message& message) {
  Command command(port, message);
  message.command = {};
  refuse_unless(message.bytes >= kCommandBytes, "the command is too short", kBadLength);
  const u64 opcode = command.take(0, 16);
  if (const u32 object = message.number; object != 0) {
    if (opcode == kRst2Init) return modify_qp(port, command, object, IBV_QPS_RESET, IBV_QPS_INIT);
    if (opcode == kInit2Rtr) return modify_qp(port, command, object, IBV_QPS_INIT, IBV_QPS_RTR);
    if (opcode == kRtr2Rts) return modify_qp(port, command, object, IBV_QPS_RTR, IBV_QPS_RTS);
  }
  refuse_unless(message.number == 0 && (opcode == kCreateCq || opcode == kCreateQp),
                "the opcode is not one for this call", kBadOpcode);
  message.number = opcode == kCreateCq ? create_cq(port, command) : create_qp(port, command);
  const u32 number = htobe32(message.number);
  std::memcpy(&message.command[8], &number, sizeof(number));
}

}  // namespace model
