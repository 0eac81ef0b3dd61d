// One long wait of this PE, on the host or in a kernel, and the words for it.
#pragma once

#include <chrono>
#include <span>
#include <string>

#include "peer_status.hpp"

namespace kshmem {

using Seconds = std::chrono::duration<double>;

struct Wait {
  std::string call;
  Side side;
  Stall stall;
  Seconds age;
  u64 identity;

  // See PeerStatus::Root.
  u32 root_rank() const;
  // As in "shmem_barrier_all in a kernel".
  std::string place() const { return side == kInKernel ? call + " in a kernel" : call; }
};

// What it waits for and what it sees, as far as the stall itself tells.
std::string awaited(const Stall& stall);
// As in "of 40 bytes from root 1". Empty if the call's name says it all.
std::string describe(CollSignature signature);
// As in "PEs 0, 2 and 4".
std::string name_pes(std::span<const int> pes, std::size_t count);
std::string name_members(const Team& team);

}  // namespace kshmem
