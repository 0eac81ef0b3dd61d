// Messages between pairs of members: sends and receives, and the collectives whose parts differ in size.
//
// A member has two inboxes for each other one, which a message's pieces take in turn. A piece is a put with a signal,
// and the receiver acknowledges it once it has copied it out. The flags end as they began, so a graph can be replayed,
// and only the two members of a pair need to know a size.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "workspace.hpp"

namespace kshmem::pytorch {

struct Message {
  int peer;
  char* data;
  size_t bytes;
  int tag = 0;
};
using Messages = std::vector<Message>;

class Exchange {
 public:
  static void point_to_point(Calls& calls, const Workspace& space, const Messages& sends, const Messages& receives) {
    Exchange(calls, space, false).run(sends, receives);
  }

  // All members call it. One message at most goes each way between two of them.
  static void collective(Calls& calls, const Workspace& space, Messages sends, Messages receives) {
    const auto is_own = [&](const Message& message) { return message.peer == space.rank; };
    const auto from = std::find_if(sends.begin(), sends.end(), is_own);
    const auto to = std::find_if(receives.begin(), receives.end(), is_own);
    if (from != sends.end() && to != receives.end()) calls.copy(to->data, from->data, to->bytes);
    for (Messages* messages : {&sends, &receives})
      std::erase_if(*messages, [&](const Message& message) { return is_own(message) || message.bytes == 0; });
    calls.fill(space.collective_flags(), 0, sizeof(MailFlags) * static_cast<size_t>(space.size));
    calls.sync(space.team);  // the members' staging buffers are free from here on
    Exchange(calls, space, true).run(sends, receives);
  }

 private:
  static constexpr int kSizeBits = 40;
  static constexpr uint64_t kTags = 1U << 23;

  struct Piece {
    const Message* message;
    size_t at, bytes;
    size_t inbox;
    // Flags that were cleared for this call spare the first pieces a wait, and the last ones an acknowledgement.
    bool waits, is_acknowledged;
  };
  using Pieces = std::map<int, std::vector<Piece>>;  // by how far the receiver's rank is ahead of the sender's

  Exchange(Calls& calls, const Workspace& space, bool collective)
      : calls_(calls),
        space_(space),
        collective_(collective),
        boxes_(collective ? space.staging : space.mailboxes()),
        box_bytes_(share_of(collective ? space.staging_bytes : space.mailbox_bytes(), 3 * space.pes.size())) {}

  // In each round all pieces are sent before any is awaited, and a send waits only for what an earlier round receives.
  void run(const Messages& sends, const Messages& receives) {
    const Pieces outgoing = cut(sends, 1), incoming = cut(receives, -1);
    for (size_t round = 0, left = 1; left != 0; ++round) {
      left = 0;
      for (const Pieces* side : {&outgoing, &incoming}) {
        for (const auto& [distance, pieces] : *side) {
          if (round >= pieces.size()) continue;
          side == &outgoing ? send(pieces[round]) : receive(pieces[round]);
          ++left;
        }
      }
    }
  }

  Pieces cut(const Messages& messages, int direction) const {
    Pieces pieces;
    for (const Message& message : messages) {
      const size_t count = std::max<size_t>(1, (message.bytes + box_bytes_ - 1) / box_bytes_);
      std::vector<Piece>& list = pieces[(direction * (message.peer - space_.rank) + space_.size) % space_.size];
      for (size_t i = 0; i < count; ++i) {
        list.push_back({&message, i * box_bytes_, std::min(box_bytes_, message.bytes - i * box_bytes_), i % 2,
                        !collective_ || i >= 2, !collective_ || i + 2 < count});
      }
    }
    return pieces;
  }

  void send(const Piece& piece) {
    const int peer = piece.message->peer;
    uint64_t* busy = &flags(peer).busy[piece.inbox];
    if (piece.waits) calls_.wait(busy, NVSHMEM_CMP_EQ, 0);
    if (piece.is_acknowledged) calls_.fill(busy, 1, sizeof(*busy));
    const char* source = piece.message->data + piece.at;
    // The proxy fetches from the GPU heap in bulk, but other GPU memory would go through the ring.
    if (calls_.on_stream() && nvshmem_ptr(boxes_, pe(peer)) == nullptr) {
      calls_.copy(box(peer, 2), source, piece.bytes);
      source = box(peer, 2);
    }
    calls_.put_signal(box(space_.rank, piece.inbox), source, piece.bytes, &flags(space_.rank).full[piece.inbox],
                      header(*piece.message), pe(peer));
  }

  void receive(const Piece& piece) {
    const Message& message = *piece.message;
    uint64_t* full = &flags(message.peer).full[piece.inbox];
    if (calls_.on_stream()) {
      calls_.wait(full, NVSHMEM_CMP_EQ, header(message));
    } else {
      calls_.wait(full, NVSHMEM_CMP_NE, 0);
      const uint64_t sent = nvshmem_signal_fetch(full);
      TORCH_CHECK_VALUE(sent == header(message), "rank ", space_.rank, " expects ", message.bytes, " bytes with tag ",
                        message.tag, " from rank ", message.peer, ", which has sent ", sent % (1ULL << kSizeBits),
                        " with tag ", (sent >> kSizeBits) % kTags, "; kshmem matches a pair's messages in their order");
    }
    calls_.copy(message.data + piece.at, box(message.peer, piece.inbox), piece.bytes);
    if (!piece.is_acknowledged) return;
    calls_.fill(full, 0, sizeof(*full));
    calls_.signal(&flags(space_.rank).busy[piece.inbox], 0, NVSHMEM_SIGNAL_SET, pe(message.peer));
  }

  // It is never zero.
  static uint64_t header(const Message& message) {
    return (kTags | static_cast<uint64_t>(message.tag) % kTags) << kSizeBits | message.bytes;
  }

  int pe(int rank) const { return space_.pes[static_cast<size_t>(rank)]; }
  MailFlags& flags(int rank) const {
    return collective_ ? space_.collective_flags()[rank] : space_.send_flags()[pe(rank)];
  }
  // The third is the outbox.
  char* box(int rank, size_t which) const { return boxes_ + (3 * static_cast<size_t>(rank) + which) * box_bytes_; }

  Calls& calls_;
  const Workspace& space_;
  bool collective_;
  char* boxes_;
  size_t box_bytes_;
};

}  // namespace kshmem::pytorch
