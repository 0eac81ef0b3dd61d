// The queue pairs through which kernels drive the NIC, and the keys of the GPU heap. All of it lies in GPU memory.
#pragma once

#include "mlx5.hpp"

namespace kshmem {

constexpr u32 kGdaDepth = 512;
// Bytes that fit in a request and in a result. It is a multiple of 8, so that pieces keep words whole.
constexpr u32 kGdaPiece = 24;

// Where the NIC leaves what a request fetches for memory that has no key.
struct alignas(32) GdaResult {
  u64 words[kGdaPiece / 8];
  u32 taken;  // from before the request is posted until its result has been read
};

// A request, its completion and its result have the same index.
struct alignas(kGdaDepth * sizeof(wqe::Request)) GdaQueue {
  wqe::Request requests[kGdaDepth];
  wqe::Entry completions[kGdaDepth];
  GdaResult results[kGdaDepth];
  alignas(128) u32 receive_record;
  u32 send_record;
  alignas(128) u64 completion_record;
  alignas(128) u64 discarded;  // what an atomic fetches that nobody wants
  u64 trial_written, trial_read;
  struct alignas(128) Link {
    u64 remote_heap;
    u64* doorbell;  // the NIC's register, or a pinned word that the host relays
    u32 queue_pair, remote_queue;
    int pe;
  } link;
};

// Each is a count of requests that wraps. Those of all queues lie side by side, so that a quiet finds the busy ones
// with few loads.
struct alignas(16) GdaCursors {
  u32 reserved, completed;
  u32 published;  // requests before it are written, and the thread that wrote the next may ring
  u32 atomics;    // the end of the last atomic that nobody waits for

  // Whether requests before `end` are not yet known to be complete.
  KSHMEM_SHARED bool awaits(u32 end) const { return reserved - end < reserved - completed; }
};

// What a kernel needs of one granule of the heap. It is 0 while that has no keys.
struct GdaGranule {
  static constexpr u32 kShift = 21, kMostInRequest = 512;
  u64 bits;

  KSHMEM_SHARED static GdaGranule of(u32 key, u32 chunk, u32 left) {
    return {key | u64{chunk} << 32 | u64{smaller(left, u32{kMostInRequest})} << 48};
  }
  KSHMEM_SHARED u32 local_key() const { return static_cast<u32>(bits); }
  KSHMEM_SHARED u32 chunk() const { return static_cast<u16>(bits >> 32); }
  // The bytes from an offset in it that one request may name.
  KSHMEM_SHARED u32 room_after(u64 offset) const {
    return static_cast<u32>((bits >> 48 << kShift) - offset % (u64{1} << kShift));
  }
};

struct GdaTables {
  static constexpr u32 kGranules = 1U << 18, kChunks = 2048, kHinted = 32;
  // The blocks whose atomics are the NIC's, as hint() packs them. A 0 ends the list.
  u64 hinted[kHinted];
  GdaGranule granules[kGranules];

  // Blocks begin at multiples of 256 bytes.
  KSHMEM_SHARED static u64 hint(u64 offset, u64 bytes) { return offset / 256 << 32 | smaller<u64>(bytes / 8, ~0U); }
  KSHMEM_SHARED static bool holds(u64 hint, u64 offset) { return (offset - (hint >> 32) * 256) / 8 < (hint & ~0U); }
};

// A PE has queues to the `peers` PEs from `first_peer` on, round the end of the job. It has several sets of them if
// there is room, which the channels share out. A queue's number is its set times `peers`, plus its peer.
struct GdaState {
  u32 peers, sets;  // 0 without this path
  int first_peer;
  u32 own_key;         // of the queues' memory
  bool swaps_results;  // the NIC leaves what an atomic fetches big-endian
  GdaQueue* queues;
  GdaCursors* cursors;
  GdaTables* tables;
  u32* remote_keys;  // by chunk, and then by peer
  u64* used;         // in pinned memory. It is set with each doorbell, so that a host quiet knows whether to look.

  // It is `peers` or more for a PE that has no queue.
  KSHMEM_SHARED u32 peer(int pe, int n_pes) const {
    return static_cast<u32>(pe - first_peer + (pe < first_peer ? n_pes : 0));
  }
  KSHMEM_SHARED int pe_of(u32 queue, int n_pes) const { return (first_peer + static_cast<int>(queue % peers)) % n_pes; }
  KSHMEM_SHARED u32 first_queue(u32 channel) const { return channel < sets ? channel * peers : (sets - 1) * peers; }
  // The default context's quiet covers all channels.
  KSHMEM_SHARED u32 end_of_quiet(u32 channel) const {
    return channel == 0 ? sets * peers : first_queue(channel) + peers;
  }
};

}  // namespace kshmem
