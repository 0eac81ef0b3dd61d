// Misuses that a call can detect. Kernels and host code report them alike, and the host puts them into words.
#pragma once

#include "types.hpp"

namespace kshmem {

// Each comes with two numbers, named beside it.
enum class Fault : u32 {
  none,
  bad_pe,          // the PE, the number of PEs
  not_symmetric,   // the pointer
  past_end,        // the pointer, the length
  misaligned,      // the pointer, the alignment needed
  null_buffer,     // the length
  bad_team,        // the handle
  bad_context,     // the handle
  bad_comparison,  // the value given
  bad_signal_op,   // the value given
  bad_stride,      // the stride, the least allowed
  bad_root,        // the root, the size of the team
  bad_plan,        // the handle, whether its memory has been freed
  other_program,   // the pointer, the PE
  no_gpu_heap,
  global_exit,       // no misuse, but it ends the job the same way: the status
  lanes_share_lock,  // the lock, how many
  proxy_left_out,    // the PE, or -1 for a fence or quiet
  tile_outside,      // the tile's coordinate, the tensor's boundary
  tile_shapes,       // the elements that the source gives, and those that the destination has
  bad_flag,          // the value given
};

// Where a kernel leaves a fault for the host. It writes `fault` last.
struct Mailbox {
  u32 fault;
  u64 first, second;
  char call[96];
};

}  // namespace kshmem
