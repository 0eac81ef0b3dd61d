// The collectives whose parts are equal. Each copies a piece into the staging buffer, makes one collective call of the
// library and copies the result out. It never waits on the host for a stream, so it can be captured in a graph.
#pragma once

#include <algorithm>
#include <vector>

#include "reductions.hpp"
#include "workspace.hpp"

namespace kshmem::pytorch {

// One address for each member.
using Parts = std::vector<char*>;

inline Parts parts_of(void* whole, size_t bytes, int count) {
  Parts parts;
  for (int i = 0; i < count; ++i) parts.push_back(static_cast<char*>(whole) + static_cast<size_t>(i) * bytes);
  return parts;
}

class Collectives {
 public:
  Collectives(Calls& calls, const Workspace& space) : calls_(calls), space_(space) {}

  // A member that wants no result gives no destination.
  void all_reduce(char* dest, const char* source, size_t bytes, const Reduction& reduction) {
    in_pieces(bytes, 1, [&](size_t at, size_t piece) {
      calls_.copy(front(), source + at, piece);
      reduction.all(calls_, space_.team, front(), front(), piece / reduction.element);
      if (dest != nullptr) calls_.copy(dest + at, front(), piece);
    });
  }

  void broadcast(char* data, size_t bytes, int root) {
    in_pieces(bytes, 1, [&](size_t at, size_t piece) {
      if (space_.rank == root) calls_.copy(front(), data + at, piece);
      calls_.either(nvshmem_broadcastmem, nvshmemx_broadcastmem_on_stream, space_.team, front(), front(), piece, root);
      if (space_.rank != root) calls_.copy(data + at, front(), piece);
    });
  }

  void all_gather(const Parts& dests, const char* source, size_t bytes) {
    char* own = behind_parts(members() + 1);
    in_pieces(bytes, members() + 1, [&](size_t at, size_t piece) {
      calls_.copy(own, source + at, piece);
      calls_.either(nvshmem_fcollectmem, nvshmemx_fcollectmem_on_stream, space_.team, front(), own, piece);
      unpack(dests, at, front(), piece);
    });
  }

  void reduce_scatter(char* dest, const Parts& sources, size_t bytes, const Reduction& reduction) {
    char* own = behind_parts(members() + 1);
    in_pieces(bytes, members() + 1, [&](size_t at, size_t piece) {
      pack(front(), sources, at, piece);
      reduction.scatter(calls_, space_.team, own, front(), piece / reduction.element);
      calls_.copy(dest + at, own, piece);
    });
  }

  void all_to_all(const Parts& dests, const Parts& sources, size_t bytes) {
    char* arrived = behind_parts(2 * members());
    in_pieces(bytes, 2 * members(), [&](size_t at, size_t piece) {
      pack(front(), sources, at, piece);
      calls_.either(nvshmem_alltoallmem, nvshmemx_alltoallmem_on_stream, space_.team, arrived, front(), piece);
      unpack(dests, at, arrived, piece);
    });
  }

 private:
  size_t members() const { return static_cast<size_t>(space_.size); }
  char* front() const { return space_.staging; }
  // What follows one piece for each member, when so many pieces share the staging buffer.
  char* behind_parts(size_t buffers) const { return front() + members() * share_of(space_.staging_bytes, buffers); }

  template <class Step>
  void in_pieces(size_t bytes, size_t buffers, const Step& step) const {
    const size_t most = share_of(space_.staging_bytes, buffers);
    for (size_t at = 0; at < bytes; at += most) step(at, std::min(most, bytes - at));
  }

  // Pieces that adjoin, as those of one small tensor do, make one run and so take one copy.
  template <class Copy>
  static void in_runs(const Parts& parts, size_t piece, const Copy& copy) {
    for (size_t first = 0, end = 1; first < parts.size(); first = end++) {
      while (end < parts.size() && parts[end] == parts[end - 1] + piece) ++end;
      copy(parts[first], first * piece, (end - first) * piece);
    }
  }
  void pack(char* to, const Parts& parts, size_t at, size_t piece) {
    in_runs(parts, piece, [&](char* part, size_t place, size_t bytes) { calls_.copy(to + place, part + at, bytes); });
  }
  void unpack(const Parts& parts, size_t at, const char* from, size_t piece) {
    in_runs(parts, piece, [&](char* part, size_t place, size_t bytes) { calls_.copy(part + at, from + place, bytes); });
  }

  Calls& calls_;
  const Workspace& space_;
};

}  // namespace kshmem::pytorch
