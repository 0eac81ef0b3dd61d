#include "table.hpp"

#include <algorithm>
#include <atomic>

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

}  // namespace

TeamTable::TeamTable(const Node& node, u32 slots)
    : node_(node), lists_(slots * sizeof(Member) * node.leaders().size()), teams_(slots), details_(slots) {
  const auto predefine = [&](u32 slot, const std::vector<int>& pes) {
    std::vector<Seat> members;
    for (const int pe : pes) members.push_back({pe, slot});
    hold(slot);
    fill(slot, members, 0);
  };
  hold(kWorldSlot);
  teams_[kWorldSlot] = describe(0, 1, node.n_pes());
  predefine(kSharedSlot, node.pes());
  predefine(kNodeSlot, node.pes());
  predefine(kSameRankSlot, of_the_same_rank(node));
}

Team TeamTable::describe(int start, int stride, int size, const Member* list) const {
  Team team{start, size == 1 ? 1 : stride, size, 0, 1, kLargeScratch, list};
  team.rank = team.member(node_.my_pe());
  const auto node_of = [&](int member) { return node_.leaders()[team.pe(member)]; };
  int run = 1;
  while (run < size && node_of(run) == node_of(0)) ++run;
  bool even = size % run == 0;
  for (int member = run; even && member < size; ++member) even = node_of(member) == node_of(member - member % run);
  team.node_size = even ? run : 1;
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

void TeamTable::fill(u32 slot, const std::vector<Seat>& members, int contexts_promised) {
  const std::lock_guard lock(mutex_);
  const auto size = static_cast<int>(members.size());
  const bool same_slot = std::ranges::count(members, slot, &Seat::slot) == size;
  details_[slot] = {true, same_slot, contexts_promised};
  Team team{};
  if (same_slot && evenly_spaced(members)) {
    team = describe(members[0].pe, size > 1 ? members[1].pe - members[0].pe : 1, size);
  } else {
    Member* list = reinterpret_cast<Member*>(lists_.data()) + slot * node_.leaders().size();
    std::ranges::transform(members, list, [&](Seat seat) {
      return Member{seat.pe, static_cast<int>(TeamArea::offset(seat.slot) - TeamArea::offset(slot))};
    });
    team = describe(0, 1, size, list);
  }
  if (std::ranges::max(members, {}, &Seat::slot).slot >= kLargeSlots) team.scratch_bytes = kSmallScratch;
  teams_[slot] = team;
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
