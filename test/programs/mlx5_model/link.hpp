// Two ports of the model, opened by the mlx5 plug-in, with a queue pair between them. Requests are made with the
// encoders of mlx5dv.h.
#pragma once

#include <dlfcn.h>
#include <infiniband/mlx5dv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "../expect.h"
#include "transports/gda.hpp"

namespace test {

using u8 = std::uint8_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr u32 kDepth = 512;
constexpr u64 kWords = 1 << 17;

struct Wqe {
  mlx5_wqe_ctrl_seg control;
  mlx5_wqe_raddr_seg remote;
  union {
    mlx5_wqe_data_seg data;
    mlx5_wqe_inl_data_seg inline_header;
    mlx5_wqe_atomic_seg operands;
  };
  mlx5_wqe_data_seg result;
};

struct Rings {
  Wqe requests[kDepth];
  mlx5_cqe64 completions[kDepth];
  alignas(64) u32 send_record[2];
  alignas(64) u32 completion_record[2];
  alignas(64) u8 spare[256];
};

struct Memory {
  Rings rings;
  alignas(4096) u64 words[kWords];
};

// The model maps memory that has a file, and reaches the rest through the kernel.
inline Memory* allocate(bool with_file) {
  const int file = with_file ? memfd_create("test", 0) : -1;
  EXPECT(!with_file || ftruncate(file, sizeof(Memory)) == 0);
  void* start = mmap(nullptr, sizeof(Memory), PROT_READ | PROT_WRITE,
                     with_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
  EXPECT(start != MAP_FAILED);
  return static_cast<Memory*>(start);
}

inline kshmem::DeviceMemory range(void* start, std::size_t bytes) {
  return {static_cast<char*>(start), bytes, kshmem::DeviceMemory::Kind::host, 0, -1};
}

struct End {
  End(bool with_file, int gid)
      : memory(allocate(with_file)), nic(kshmem_open_gda({[](auto&) { return 0; }, gid, 0, 0})) {
    for (mlx5_cqe64& entry : rings.completions) entry.op_own = MLX5_CQE_INVALID << 4;
    keys = nic->register_memory(range(words, sizeof(memory->words)));
    nic->hold_queues_in(range(&rings, sizeof(rings)));
    pair = nic->create_queue_pair({kDepth, offsetof(Rings, requests), offsetof(Rings, completions),
                                   offsetof(Rings, send_record), offsetof(Rings, completion_record)});
  }
  void connect(const End& peer) const { nic->connect(pair.number, peer.nic->address(), peer.pair.number); }

  Memory* memory;
  Rings& rings = memory->rings;
  u64* words = memory->words;
  std::unique_ptr<kshmem::GdaNic> nic;
  kshmem::GdaNic::Keys keys{};
  kshmem::GdaNic::QueuePair pair{};
};

inline u64 address(const void* pointer) { return reinterpret_cast<u64>(pointer); }

// Requests go from `here` to `there`, and name words by their indices.
struct Link {
  explicit Link(bool connected = true, bool with_files = true, int gid = -1)
      : here(with_files, gid), there(with_files, gid) {
    if (connected) here.connect(there);
    if (connected) there.connect(here);
  }

  Wqe& post(u8 opcode, u8 segments, u64 remote) {
    Wqe& request = here.rings.requests[posted % kDepth] = {};
    mlx5dv_set_ctrl_seg(&request.control, posted++, opcode, 0, here.pair.number, MLX5_WQE_CTRL_CQ_UPDATE, segments, 0,
                        0);
    request.remote = {htobe64(address(there.words + remote)), htobe32(there.keys.remote), 0};
    return request;
  }
  Wqe& transfer(u8 opcode, u64 remote, u64 local, u32 bytes) {
    Wqe& request = post(opcode, 3, remote);
    mlx5dv_set_data_seg(&request.data, bytes, here.keys.local, address(here.words + local));
    return request;
  }
  Wqe& write(u64 remote = 0, u64 local = 0, u32 bytes = 8) {
    return transfer(MLX5_OPCODE_RDMA_WRITE, remote, local, bytes);
  }
  Wqe& read(u64 remote = 0, u64 local = 0, u32 bytes = 8) {
    return transfer(MLX5_OPCODE_RDMA_READ, remote, local, bytes);
  }
  Wqe& write_inline(u64 remote, const void* data, u32 bytes) {
    Wqe& request = post(MLX5_OPCODE_RDMA_WRITE, 2 + (4 + bytes + 15) / 16, remote);
    request.inline_header.byte_count = htobe32(bytes | MLX5_INLINE_SEG);
    std::memcpy(reinterpret_cast<char*>(&request) + offsetof(Wqe, inline_header) + 4, data, bytes);
    return request;
  }
  Wqe& atomic(u8 opcode = MLX5_OPCODE_ATOMIC_FA, u64 swap_add = 1, u64 compare = 0) {
    Wqe& request = post(opcode, 4, 0);
    request.operands = {htobe64(swap_add), htobe64(compare)};
    mlx5dv_set_data_seg(&request.result, 8, here.keys.local, address(here.words));
    return request;
  }

  u64 last_doorbell() const {
    u64 value = 0;
    std::memcpy(&value, &here.rings.requests[(posted - 1) % kDepth], sizeof(value));
    return value;
  }
  // The releases pair with the NIC's loads of the doorbell and the record.
  void ring(u32 record, u64 doorbell) const {
    __atomic_store_n(&here.rings.send_record[MLX5_SND_DBR], htobe32(record), __ATOMIC_RELEASE);
    __atomic_store_n(static_cast<u64*>(here.pair.doorbell), doorbell, __ATOMIC_RELEASE);
  }
  void ring() const { ring(posted & 0xffff, last_doorbell()); }

  // The acquire pairs with the NIC's store of the entry's last word.
  bool is_complete(u32 index) const {
    const u8 last = __atomic_load_n(&here.rings.completions[index % kDepth].op_own, __ATOMIC_ACQUIRE);
    return last >> 4 != MLX5_CQE_INVALID && (last & MLX5_CQE_OWNER_MASK) == index / kDepth % 2;
  }
  // Waits for the next completion, and returns its syndrome.
  u8 poll() {
    while (!is_complete(polled)) usleep(10);
    mlx5_err_cqe entry;
    std::memcpy(&entry, &here.rings.completions[polled % kDepth], sizeof(entry));
    const u32 opcode = be32toh(here.rings.requests[polled % kDepth].control.opmod_idx_opcode) & 0xff;
    EXPECT(be16toh(entry.wqe_counter) == (polled++ & 0xffff));
    EXPECT(be32toh(entry.s_wqe_opcode_qpn) == (opcode << 24 | here.pair.number));
    EXPECT(entry.op_own >> 4 == (entry.syndrome != 0 ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ));
    return entry.syndrome;
  }
  void finish() {
    ring();
    while (polled != posted) EXPECT(poll() == 0);
  }

  End here, there;
  u32 posted = 0, polled = 0;
};

// It runs in a process of its own, whose error output must have `prints` in it.
struct Case {
  enum Links { model, also_verbs };
  std::string name, prints;
  std::function<void()> body;
  Links links = model;
  int signal = 0;
};

void add_transfers(std::vector<Case>& cases);
void add_faults(std::vector<Case>& cases);
void add_commands(std::vector<Case>& cases);

inline void set(const char* setting, const char* value) {
  setenv((std::string("FAKE_MLX5_") + setting).c_str(), value, 1);
}
inline bool uses_verbs() {
  const char* link = std::getenv("FAKE_MLX5_LINK");
  return link != nullptr && std::string(link) == "verbs";
}

}  // namespace test
