// The ring through which kernels hand one channel's operations to its proxy thread.
#pragma once

#include "cell.hpp"

namespace kshmem {

// Ring 0 is the default context's.
constexpr u32 kMaxRings = 15;
constexpr u32 kRingCells = 1U << 17;
constexpr u32 kMaxInline = 4096;  // bytes of data in one message

// A message is one cell, and then its data.
KSHMEM_SHARED u32 cells_for(u32 bytes) { return 1 + (bytes + 31) / 32; }

// How far the host has come. Each is a count of cells that wraps.
struct alignas(16) Cursors {
  u32 reclaimed;  // cells before it may be written again
  u32 answered;   // no message after it has its answer yet, so only those before it are worth a look across the bus
  u32 completed;  // all operations before it have taken effect, and their results have arrived
  u32 sum;        // in the GPU's copy, of the others, so that one register tells whether any has moved
};

// The part in pinned memory.
struct HostRing {
  alignas(128) Cursors cursors;
  alignas(128) u32 used;  // set with each message, so that a host quiet knows whether to look at the tail
  alignas(128) u32 tail;  // where the host has it copied to
  // A message that starts near the end runs on into the spare cells, and leaves those at the start untouched.
  alignas(128) Cell cells[kRingCells + kMaxInline / sizeof(Cell)];
};

// The part in GPU memory.
struct GpuRing {
  alignas(128) u32 tail;
  alignas(128) Cursors cursors;  // a copy of the host's, so that one thread polls the bus and not every waiter
  u32 fences, fences_kept;       // for the triggered and gda paths: those posted, and those known to have taken effect
};

}  // namespace kshmem
