#include "table.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace kshmem {
namespace {

bool evenly_spaced(const std::vector<TeamTable::Seat>& members) {
  const auto uneven = [&](auto one, auto next) { return next.pe - one.pe != members[1].pe - members[0].pe; };
  return std::ranges::adjacent_find(members, uneven) == members.end();
}

std::vector<int> of_the_same_rank(const Node& node) {
  const auto rank = std::ranges::find(node.pes(), node.my_pe()) - node.pes().begin();
  std::vector<int> pes, seen(node.leaders().size());
  for (int pe = 0; pe < node.n_pes(); ++pe) {
    if (seen[node.leaders()[pe]]++ == rank) pes.push_back(pe);
  }
  return pes;
}

u32 slots_for(const Settings& settings) {
  return std::max(kLargeSlots, kPredefinedSlots + kSelfSlots + settings.max_teams);
}

bool has_staging(const Node& node, const Settings& settings) { return !node.whole_job() || settings.forbids_direct(); }

// The room that a slot needs for its team, for its row and column, which share one member, and for its members' nodes.
u64 list_entries(const Node& node) { return 2 * node.leaders().size() + 1 + (node.leaders().size() + 1) / 2; }

}  // namespace

u64 TeamTable::area_bytes(const Node& node, const Settings& settings) {
  return TeamArea::offset(slots_for(settings)) + (has_staging(node, settings) ? kStagingBytes : 0);
}

TeamTable::TeamTable(const Node& node, const Settings& settings)
    : node_(node),
      by_proxy_(settings.forbids_direct()),
      has_staging_(has_staging(node, settings)),
      lists_(slots_for(settings) * (sizeof(Hierarchy) + sizeof(Member) * list_entries(node))),
      teams_(slots_for(settings)),
      details_(teams_.size()) {
  std::vector<int> all(node.leaders().size());
  std::iota(all.begin(), all.end(), 0);
  predefine(kWorldSlot, all);
  predefine(kSharedSlot, node.pes());
  predefine(kNodeSlot, node.pes());
  predefine(kSameRankSlot, of_the_same_rank(node));
  for (u32 slot = kFirstSelfSlot; is_self_slot(slot); ++slot) predefine(slot, {node.my_pe()});
}

void TeamTable::predefine(u32 slot, const std::vector<int>& pes) {
  std::vector<Seat> members;
  members.reserve(pes.size());
  for (const int pe : pes) members.push_back({pe, slot});
  fill(slot, members, 0);
}

Team TeamTable::describe(int start, int stride, int size, const Member* list) const {
  Team team{start, size == 1 ? 1 : stride, size, 0, 1, kLargeScratch, list};
  team.rank = team.member(node_.my_pe());
  const auto node_of = [&](int member) { return node_.leaders()[team.pe(member)]; };
  int run = 1;
  while (run < size && node_of(run) == node_of(0)) ++run;
  bool even = size % run == 0;
  for (int member = run; even && member < size; ++member) even = node_of(member) == node_of(member - member % run);
  team.node_size = even && !(by_proxy_ && run == size) ? run : 1;
  return team;
}

Team TeamTable::copy_of(u32 slot) const {
  const std::lock_guard lock(mutex_);
  return teams_[slot];
}

u32 TeamTable::steps_in(u32 slot, TeamSignals& signals) const {
  const std::lock_guard lock(mutex_);
  const auto load = [](u64& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); };
  if (teams_[slot].size == 0) return 0;
  return TeamSignals::steps(load(signals.sum), load(signals.exchanges));
}

bool TeamTable::has_same_slot_on_all(u32 slot) const {
  const std::lock_guard lock(mutex_);
  return details_[slot].same_slot_on_all;
}

u64 TeamTable::free_slots(u32 first) const {
  const std::lock_guard lock(mutex_);
  u64 free = 0;
  for (u32 slot = first; slot < std::min(first + 64, slots()); ++slot)
    free |= u64{details_[slot].taken ? 0U : 1U} << (slot - first);
  return free;
}

bool TeamTable::wants_staging(const std::vector<Seat>& members) const {
  const auto apart = [&](Seat one, Seat next) {
    return by_proxy_ || node_.leaders()[one.pe] != node_.leaders()[next.pe];
  };
  return std::ranges::adjacent_find(members, apart) != members.end();
}

u64 TeamTable::best_of(u64 free, u32 first, bool wants_staging) const {
  if (wants_staging || !has_staging_) return free;
  u64 without = free;
  for (u32 bit = 0; bit < 64; ++bit) without &= ~(u64{TeamArea::staging_bytes(first + bit) != 0 ? 1U : 0U} << bit);
  return without != 0 ? without : free;
}

bool TeamTable::hold(u32 slot) {
  const std::lock_guard lock(mutex_);
  return !std::exchange(details_[slot].taken, true);
}

std::optional<u32> TeamTable::hold_any() {
  const std::lock_guard lock(mutex_);
  const auto free = std::ranges::find(details_, false, &Details::taken);
  if (free == details_.end()) return std::nullopt;
  free->taken = true;
  return static_cast<u32>(free - details_.begin());
}

Team TeamTable::team_of(u32 slot, const std::vector<Seat>& members, Member* list) const {
  const auto size = static_cast<int>(members.size());
  if (std::ranges::count(members, slot, &Seat::slot) == size && evenly_spaced(members))
    return describe(members[0].pe, size > 1 ? members[1].pe - members[0].pe : 1, size);
  std::ranges::transform(members, list, [&](Seat seat) {
    return Member{seat.pe, static_cast<int>(TeamArea::offset(seat.slot) - TeamArea::offset(slot))};
  });
  return describe(0, 1, size, list);
}

Hierarchy TeamTable::hierarchy_of(u32 slot, const std::vector<Seat>& members, Member* lists) const {
  const Team& team = teams_[slot];
  auto* node_of = reinterpret_cast<int*>(lists + members.size() + 1);
  std::map<int, int> by_leader;
  std::vector<std::vector<int>> rows;  // of ranks
  for (int rank = 0; rank < team.size; ++rank) {
    node_of[rank] = by_leader.try_emplace(node_.leaders()[members[rank].pe], rows.size()).first->second;
    rows.resize(by_leader.size());
    rows[node_of[rank]].push_back(rank);
  }
  const auto nodes = static_cast<int>(rows.size());
  if (nodes == 1 || nodes == team.size) return Hierarchy::flat(team);

  // Block placement numbers the members row by row, and cyclic placement column by column.
  const auto gateways = static_cast<int>(std::ranges::min(rows, {}, &std::vector<int>::size).size());
  const auto numbered = [&](int across, int within) {
    for (int i = 0; i < nodes * gateways; ++i) {
      if (rows[i / gateways][i % gateways] != i / gateways * across + i % gateways * within) return false;
    }
    return nodes * gateways == team.size;
  };
  const bool by_rows = numbered(gateways, 1);

  std::vector<Seat> row, column;
  for (const int rank : rows[node_of[team.rank]]) row.push_back(members[rank]);
  Hierarchy levels{team_of(slot, row, lists), {}, nodes, gateways, 0, 1, by_rows || numbered(1, nodes), node_of};
  const int place = levels.row.rank;
  if (place >= gateways) return levels;
  for (const std::vector<int>& ranks : rows) column.push_back(members[ranks[place]]);
  levels.column = team_of(slot, column, lists + row.size());
  levels.first_slice = by_rows ? place : place * nodes;
  levels.slice_step = by_rows ? gateways : 1;
  return levels;
}

void TeamTable::fill(u32 slot, const std::vector<Seat>& members, int contexts_promised) {
  const std::lock_guard lock(mutex_);
  const bool same_slot = std::ranges::count(members, slot, &Seat::slot) == std::ssize(members);
  details_[slot] = {true, same_slot, contexts_promised};
  auto* hierarchies = reinterpret_cast<Hierarchy*>(lists_.data());
  Member* lists = reinterpret_cast<Member*>(hierarchies + slots()) + slot * list_entries(node_);
  Team& team = teams_[slot] = team_of(slot, members, lists);
  if (std::ranges::max(members, {}, &Seat::slot).slot >= kLargeSlots) team.scratch_bytes = kSmallScratch;
  if (same_slot && team.spans_nodes()) team.scratch_bytes = std::max(team.scratch_bytes, TeamArea::staging_bytes(slot));
  hierarchies[slot] = hierarchy_of(slot, members, lists + members.size());
}

void TeamTable::empty(u32 slot) {
  const std::lock_guard lock(mutex_);
  teams_[slot] = {};
}

std::vector<u64> TeamTable::release(u32 slot) {
  const std::lock_guard lock(mutex_);
  teams_[slot] = {};
  details_[slot] = {};
  std::vector<u64> handles;
  std::erase_if(contexts_, [&](const auto& context) {
    if (context.second == slot) handles.push_back(context.first);
    return context.second == slot;
  });
  return handles;
}

u64 TeamTable::create_context(u32 slot, u32 channel) {
  const std::lock_guard lock(mutex_);
  return contexts_.emplace(context_handle(++last_context_, channel, slot), slot).first->first;
}

bool TeamTable::destroy_context(u64 handle) {
  const std::lock_guard lock(mutex_);
  return contexts_.erase(handle) != 0;
}

}  // namespace kshmem
