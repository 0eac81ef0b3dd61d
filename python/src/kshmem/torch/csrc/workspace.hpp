// The symmetric memory of one process group in one heap, through which ordinary tensors pass.
#pragma once

#include <vector>

#include "calls.hpp"

namespace kshmem::pytorch {

constexpr size_t kAlignment = 256;

// The room for each of so many buffers.
inline size_t share_of(size_t bytes, size_t buffers) {
  const size_t share = bytes / buffers;
  return share - share % (share >= kAlignment ? kAlignment : 16);
}

// Says of a member's two inboxes whether they hold data, and of this PE's two at that member whether they may.
struct MailFlags {
  uint64_t full[2], busy[2];
};

struct Workspace {
  static size_t bytes_for(size_t staging_bytes, int n_pes) {
    const size_t flags = 2 * sizeof(MailFlags) * static_cast<size_t>(n_pes);
    return staging_bytes + staging_bytes / 2 + (flags + kAlignment - 1) / kAlignment * kAlignment;
  }

  nvshmem_team_t team;
  int rank, size;
  std::vector<int> pes;  // by rank
  char* staging;         // for collectives
  size_t staging_bytes;

  // For sends and receives, which may be under way beside a collective.
  char* mailboxes() const { return staging + staging_bytes; }
  size_t mailbox_bytes() const { return staging_bytes / 2; }
  // Those of sends come first, by PE, so that a late acknowledgement in a destroyed group cannot be taken for one from
  // a member of the group that has its memory next. Those of collectives are by rank.
  MailFlags* send_flags() const { return reinterpret_cast<MailFlags*>(mailboxes() + mailbox_bytes()); }
  MailFlags* collective_flags() const { return send_flags() + nvshmem_n_pes(); }
};

}  // namespace kshmem::pytorch
