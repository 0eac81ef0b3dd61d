// The state of the NIC: a port for each context that is open for DevX, and the objects that were made through it.
#pragma once

#include <chrono>
#include <deque>
#include <random>
#include <vector>

#include "memory.hpp"

namespace model {

using Clock = std::chrono::steady_clock;
struct Port;
struct QueuePair;

template <class... Parts>
void require(bool holds, const Parts&... breach) {
  if (!holds) throw Breach(text(breach...));
}

struct Domain : Object {
  explicit Domain(ibv_pd* real) : real(real) {}
  ibv_pd* real;  // with FAKE_MLX5_LINK=verbs
};

struct Region : Object {
  std::shared_ptr<Domain> domain;
  std::shared_ptr<Memory> memory;
  u64 iova = 0;
  u32 access = 0;
};

struct Page : Object {
  explicit Page(const Descriptor& file) : mapping(file, 0, kPageBytes) {}
  Mapping mapping;
  u32 rung_for[std::size(kRegisters)]{};
};

struct CompletionQueue : Object {
  std::shared_ptr<Page> page;
  Span ring, record;
  u64 depth = 0, produced = 0;
  bool ignores_overrun = false, inspected = false;
};

struct Request {
  alignas(8) std::array<u8, MLX5_SEND_WQE_BB> block;  // as it was fetched
  u8 opcode, syndrome;
  bool signaled, fenced, is_inline, done;
  u32 bytes, lkey, rkey;
  u64 local, remote, swap_add, compare;

  bool is_atomic() const { return opcode == MLX5_OPCODE_ATOMIC_FA || opcode == MLX5_OPCODE_ATOMIC_CS; }
  const u8* inline_data() const {
    return &block[sizeof(mlx5_wqe_ctrl_seg) + sizeof(mlx5_wqe_raddr_seg) + sizeof(mlx5_wqe_inl_data_seg)];
  }
};

// What carries out a queue pair's requests. It marks each as done, or has the queue pair fail it.
class Connection {
 public:
  virtual ~Connection() = default;
  // After each change of the queue pair's state.
  virtual void modify() {}
  // In the order of the queue. Returns false to be offered the same request again.
  virtual bool start(Request& request) = 0;
  virtual void progress() = 0;
};

// Both set the queue pair's number.
std::unique_ptr<Connection> connect_in_model(QueuePair& pair);
std::unique_ptr<Connection> connect_by_verbs(QueuePair& pair);

struct QueuePair : Object {
  explicit QueuePair(Port& port) : port(port) {}

  void ring_doorbell(u64 value);
  // Starts and completes some requests, and returns whether it has.
  bool take_turn();
  void fail(Request& request, u8 syndrome, const std::string& cause);

  Port& port;
  u32 number = 0;
  std::shared_ptr<Domain> domain;
  std::shared_ptr<Page> page;
  std::shared_ptr<CompletionQueue> completions, receive_completions;
  Span ring, record;
  u64 depth = 0;
  // What the commands have set, in the terms of verbs.
  ibv_qp_attr attributes{};  // NOLINT(*invalid-enum-default-initialization)
  Mac next_hop{};
  u32 log_largest_message = 0;
  std::deque<Request> requests;  // fetched and not yet completed
  std::unique_ptr<Connection> connection;

 private:
  void fetch(u64 count);
  bool start(Request& request);
  void complete(u64 count);
  void write_completion(const Request& request);

  u64 started_ = 0, completed_ = 0;
  std::vector<u64> doorbells_;  // what would ring for the latest request in each place of the ring
  bool failed_ = false, flushing_ = false;
  Clock::time_point resume_;
};

struct Counts {
  u64 requests, writes, inline_writes, reads, atomics, doorbells, most_rung, most_outstanding, laps;
};

struct Nic {
  std::map<u16, Port> ports;  // by LID
  u16 next_lid = 0x101;
};

struct Port {
  Port(Nic& nic, u16 lid, Descriptor socket, pid_t process)
      : nic(nic), lid(lid), socket(std::move(socket)), process(process) {}

  // Does what the driver and the firmware would, and fills in the results.
  void answer(Message& message, Descriptor file);
  void say(const std::string& line) const;

  // Numbers are drawn at random, so that one of another kind or another port names nothing.
  u32 unused_number(unsigned bits);
  template <class Kind>
  std::shared_ptr<Kind> find(u32 number) const {
    const auto found = objects.find(number);
    return found == objects.end() ? nullptr : std::dynamic_pointer_cast<Kind>(found->second);
  }

  Nic& nic;
  u16 lid;
  Descriptor socket, log;
  Descriptor atomics_lock;  // the one that nic::update takes
  pid_t process;
  Settings settings{};
  std::mt19937_64 random;
  u32 rkey_mask = 0;  // a region's number is its lkey, and differs from its rkey in these bits
  std::map<u32, std::shared_ptr<Object>> objects;
  std::vector<Page*> pages;
  std::vector<QueuePair*> pairs;
  Counts counts{};
  bool breached = false;
};

// Carries out the firmware command in the message, and leaves the reply in its place.
void execute_command(Port& port, Message& message);

}  // namespace model
