// Puts, gets and collectives on tiles: pieces of tensors with up to two dimensions. They work on every path.
#pragma once

#include "../group.hpp"
#include "nvshmem.hpp"

namespace kshmem {

// Sizes and strides count elements.
struct Tile {
  char* data;
  long long size[2], stride[2];

  KSHMEM_DEVICE u64 elements() const { return size[0] > 0 && size[1] > 0 ? static_cast<u64>(size[0] * size[1]) : 0; }
};

// Where a tile starts in its tensor and where the tensor ends, in the first `dimensions`.
struct TileBounds {
  int dimensions;
  long long start[2], boundary[2];
};

// What is to be moved: `slices` strided transfers, each a step further on. There are several only if the two tiles have
// no contiguous dimension in common.
struct TileRuns {
  char* to;
  const char* from;
  Strides strides;
  u64 slices, dest_step, source_step;

  // Part `index` of `parts`.
  KSHMEM_DEVICE TileRuns share(u32 parts, u32 index) const {
    const bool by_runs = strides.blocks > 1;
    const Range part = by_runs ? cut(strides.blocks, parts, index, 1) : cut(strides.bytes, parts, index, 128);
    TileRuns mine = *this;
    mine.to += part.begin * (by_runs ? strides.dest : 1);
    mine.from += part.begin * (by_runs ? strides.source : 1);
    (by_runs ? mine.strides.blocks : mine.strides.bytes) = part.bytes;
    if (part.bytes == 0) mine.slices = 0;
    return mine;
  }
};

// The warps of a warpgroup each take a share by themselves, which leaves the block's named barriers to the program.
template <class Agent, u32 Threads = 0>
struct TileGroup {
  Agent agent;

  KSHMEM_DEVICE static u32 parts() { return Threads == 0 ? 1 : device::Warp::count_in_run<kRun>(); }
  KSHMEM_DEVICE static u32 index() { return Threads == 0 ? 0 : device::thread_rank() % kRun / platform::warp_width(); }
  KSHMEM_DEVICE void barrier(TeamHandle team) const {
    if constexpr (Threads == 0) {
      calls::sync_team<Pattern::barrier>(agent, team);
    } else {
      calls::barrier_of_warps<Threads>(agent, team);
    }
  }

 private:
  static constexpr u32 kRun = Threads == 0 ? 1 : Threads;
};

namespace calls {

// The dimension along which elements are taken first.
KSHMEM_DEVICE int major_dimension(const Tile& source, const Tile& dest) {
  const auto contiguous = [&](int dimension) { return source.stride[dimension] == 1 && dest.stride[dimension] == 1; };
  return contiguous(1) && (!contiguous(0) || source.size[0] == 1) ? 1 : 0;
}

// Checks the call, and cuts the tile off at the tensor's boundary.
template <class Agent>
KSHMEM_DEVICE TileRuns runs_of(const Agent& agent, Tile source, const Tile& dest, const TileBounds& bounds, u64 size,
                               u64 flag) {
  if (flag != 0) agent.fail(Fault::bad_flag, flag, 0);
  if (source.elements() != dest.elements() || (source.elements() != 0 && source.size[0] != dest.size[0]))
    agent.fail(Fault::tile_shapes, source.elements(), dest.elements());
  if (source.elements() == 0) return {};
  KSHMEM_UNROLL
  for (int i = 0; i < 2; ++i) {
    if (i < bounds.dimensions) {
      if (bounds.start[i] < 0 || bounds.start[i] >= bounds.boundary[i])
        agent.fail(Fault::tile_outside, static_cast<u64>(bounds.start[i]), static_cast<u64>(bounds.boundary[i]));
      source.size[i] = smaller(source.size[i], bounds.boundary[i] - bounds.start[i]);
    }
    const long long least = smaller(source.stride[i], dest.stride[i]);
    if (source.size[i] > 1 && least < 1) agent.fail(Fault::bad_stride, static_cast<u64>(least), 1);
  }
  if (source.data == nullptr || dest.data == nullptr) agent.fail(Fault::null_buffer, source.elements() * size, 0);

  struct Dimension {
    u64 count, dest, source;
  };
  const auto dimension = [&](int i) {
    const auto count = static_cast<u64>(source.size[i]);
    return count == 1 ? Dimension{1, size, size}
                      : Dimension{count, times(static_cast<u64>(dest.stride[i]), size),
                                  times(static_cast<u64>(source.stride[i]), size)};
  };
  const bool swapped = major_dimension(source, dest) == 1;
  const Dimension inner = swapped ? dimension(1) : dimension(0), outer = swapped ? dimension(0) : dimension(1);
  if (inner.dest != size || inner.source != size)
    return {dest.data,   source.data, {inner.dest, inner.source, size, inner.count},
            outer.count, outer.dest,  outer.source};
  const u64 run = times(inner.count, size);
  if (outer.dest != run || outer.source != run)
    return {dest.data, source.data, {outer.dest, outer.source, run, outer.count}, 1, 0, 0};
  return {dest.data, source.data, {run, run, times(run, outer.count), 1}, 1, 0, 0};
}

template <class Agent>
KSHMEM_SLOW void move_runs(Agent agent, Direction direction, const TileRuns& runs, int pe) {
  KSHMEM_NO_UNROLL
  for (u64 i = 0; i < runs.slices; ++i)
    agent.strided(direction, runs.to + i * runs.dest_step, runs.from + i * runs.source_step, runs.strides, pe);
}

template <Direction Way, class Group>
KSHMEM_DEVICE int transfer_tile(const Group& group, const Tile& source, const Tile& dest, const TileBounds& bounds,
                                u64 size, int pe, u64 flag) {
  const TileRuns runs = runs_of(group.agent, source, dest, bounds, size, flag);
  move_runs(group.agent, Way, runs.share(group.parts(), group.index()), pe);
  return 0;
}

template <class Agent>
KSHMEM_DEVICE void put_to_all(const Agent& agent, const Team& team, const TileRuns& runs) {
  KSHMEM_NO_UNROLL
  for (int step = 0; step < team.size; ++step)
    move_runs(agent, Direction::put, runs, team.pe(member_after(team, step)));
}

// Only the member that has the data calls it.
template <class Group>
KSHMEM_DEVICE int broadcast_tile(const Group& group, TeamHandle team, const Tile& source, const Tile& dest,
                                 const TileBounds& bounds, u64 size, u64 flag) {
  const TileRuns runs = runs_of(group.agent, source, dest, bounds, size, flag);
  put_to_all(group.agent, team_of(group.agent, team), runs.share(group.parts(), group.index()));
  return 0;
}

// The members' tiles fill the destination along its major dimension first.
template <class Group>
KSHMEM_DEVICE int gather_tiles(const Group& group, TeamHandle handle, const Tile& source, const Tile& dest,
                               const TileBounds& bounds, u64 size, u64 flag) {
  const Team team = team_of(group.agent, handle);
  const u64 given = source.elements() * static_cast<u64>(team.size);
  if (given != dest.elements() ||
      (given != 0 && (dest.size[0] % source.size[0] != 0 || dest.size[1] % source.size[1] != 0)))
    group.agent.fail(Fault::tile_shapes, given, dest.elements());
  Tile mine{dest.data, {source.size[0], source.size[1]}, {dest.stride[0], dest.stride[1]}};
  if (given != 0 && dest.data != nullptr) {
    const bool swapped = major_dimension(dest, source) == 1;
    const long long across = swapped ? dest.size[1] / source.size[1] : dest.size[0] / source.size[0];
    const long long along = team.rank % across, down = team.rank / across;
    mine.data += static_cast<long long>(size) * ((swapped ? down : along) * source.size[0] * dest.stride[0] +
                                                 (swapped ? along : down) * source.size[1] * dest.stride[1]);
  }
  return broadcast_tile(group, handle, source, mine, bounds, size, flag);
}

// Each subgroup takes whole runs, if there are enough.
template <class Group, class Op>
KSHMEM_DEVICE void combine_runs(Op op, PeerArray from, PeerArray to, const Strides& strides) {
  const bool spread = strides.blocks >= Group::subgroups();
  KSHMEM_NO_UNROLL
  for (u64 i = spread ? Group::subgroup_index() : 0; i < strides.blocks; i += spread ? Group::subgroups() : 1) {
    const PeerArray sources{from.first + i * strides.source, from.pitch, from.count};
    const PeerArray dests{to.first + i * strides.dest, to.pitch, to.count};
    if (spread) {
      combine(typename Group::Subgroup{}, op, sources, dests, strides.bytes);
    } else {
      combine(Group{}, op, sources, dests, strides.bytes);
    }
  }
}

// For members that are not mapped. As many runs as fit come packed into `room`, from one member after another. Its
// first half holds the total.
template <class Agent, class Op>
KSHMEM_APART void reduce_runs_staged(Agent agent, Op op, const Team& from, const Team& to, const TileRuns& runs,
                                     char* room, u32 half) {
  const Strides& strides = runs.strides;
  const u64 length = smaller<u64>(strides.bytes, half), most = half / length;
  KSHMEM_NO_UNROLL
  for (u64 first = 0; first < strides.blocks; first += most) {
    KSHMEM_NO_UNROLL
    for (u64 at = 0; at < strides.bytes; at += length) {
      const u64 bytes = smaller(length, strides.bytes - at), blocks = smaller(most, strides.blocks - first);
      TileRuns in{room, runs.from + first * strides.source + at, {bytes, strides.source, bytes, blocks}, 1, 0, 0};
      KSHMEM_NO_UNROLL
      for (int member = 0; member < from.size; ++member, in.to = room + half) {
        move_runs(agent, Direction::get, in, from.pe(member));
        if (member != 0) combine_apart<typename Agent::Group>(op, PeerArray{room, half, 2}, room, bytes * blocks);
      }
      put_to_all(agent, to, {runs.to + first * strides.dest + at, room, {strides.dest, bytes, bytes, blocks}, 1, 0, 0});
    }
  }
}

enum class TileResult : u8 { pulled_by_all, pushed_to_all, pulled_by_root };

// To push, each member reduces a share and hands it out. That is also the only safe way to work in place.
template <class Op, class Group>
KSHMEM_DEVICE int reduce_tile(const Group& group, TileResult result, TeamHandle handle, const Tile& source,
                              const Tile& dest, const TileBounds& bounds, u64 size, int root, u64 flag) {
  const auto& agent = group.agent;
  const Team team = team_of(agent, handle);
  // PyTorch gives each member a root of its own, and one beyond the team to a member that is to get nothing.
  if (root < 0) agent.fail(Fault::bad_root, static_cast<u64>(root), static_cast<u64>(team.size));
  TileRuns runs = runs_of(agent, source, dest, bounds, size, flag);
  const bool pushed =
      result == TileResult::pushed_to_all || (result == TileResult::pulled_by_all && runs.to == runs.from);
  if (pushed) runs = runs.share(static_cast<u32>(team.size), static_cast<u32>(team.rank));
  runs = runs.share(group.parts(), group.index());
  if (result == TileResult::pulled_by_root && team.rank != root) runs.slices = 0;

  group.barrier(handle);
  KSHMEM_NO_UNROLL
  for (; runs.slices != 0; --runs.slices, runs.to += runs.dest_step, runs.from += runs.source_step) {
    agent.check(runs.from, runs.strides.extent(runs.strides.source));
    agent.check(runs.to, runs.strides.extent(runs.strides.dest));
    const PeerArray sources = agent.peer_array(team, runs.from);
    const PeerArray dests =
        pushed ? agent.peer_array(team, runs.to) : PeerArray{agent.addressable(runs.to) ? runs.to : nullptr, 0, 1};
    if (sources.first != nullptr && dests.first != nullptr) {
      combine_runs<typename decltype(group.agent)::Group>(Op{}, sources, dests, runs.strides);
      continue;
    }
    const u32 half = team.scratch_bytes / group.parts() / 32 * 16;
    char* room = agent.coll(team, static_cast<u32>(handle.slot)).scratch() + u64{2} * half * group.index();
    reduce_runs_staged(agent, Op{}, team, pushed ? team : team.self(), runs, room, half);
  }
  // Nobody changes its source or fills the scratch memory while another is still reading.
  group.barrier(handle);
  return 0;
}

// What a member pulls is there when its call returns, so then the others are not involved.
template <class Group>
KSHMEM_DEVICE int await_tiles(const Group& group, TeamHandle team, bool pushed, u64 flag) {
  if (flag != 0) group.agent.fail(Fault::bad_flag, flag, 0);
  if (pushed) group.barrier(team);
  return 0;
}

}  // namespace calls
}  // namespace kshmem
