#include "table.hpp"

#include <algorithm>
#include <atomic>

namespace kshmem {
namespace {

static_assert(kTeamSlots == 64, "a set of slots is one word");

bool evenly_spaced(const std::vector<int>& pes) {
  return pes.size() < 3 ||
         std::ranges::adjacent_find(pes, [&](int a, int b) { return b - a != pes[1] - pes[0]; }) == pes.end();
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

TeamTable::TeamTable(const Node& node) : node_(node), lists_(kTeamSlots * sizeof(int) * node.leaders().size()) {
  teams_[kWorldSlot] = describe(0, 1, node.n_pes());
  fill(kSharedSlot, node.pes(), 0);
  fill(kNodeSlot, node.pes(), 0);
  fill(kSameRankSlot, of_the_same_rank(node), 0);
}

Team TeamTable::describe(int start, int stride, int size, const int* list) const {
  Team team{start, size == 1 ? 1 : stride, size, 0, 1, list};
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

u64 TeamTable::free_slots() const {
  const std::lock_guard lock(mutex_);
  return ~taken_;
}

bool TeamTable::hold(u32 slot) {
  const std::lock_guard lock(mutex_);
  return (std::exchange(taken_, taken_ | u64{1} << slot) >> slot & 1) == 0;
}

void TeamTable::fill(u32 slot, const std::vector<int>& pes, int contexts_promised) {
  const std::lock_guard lock(mutex_);
  const auto size = static_cast<int>(pes.size());
  promised_[slot] = contexts_promised;
  if (evenly_spaced(pes)) {
    teams_[slot] = describe(pes[0], size > 1 ? pes[1] - pes[0] : 1, size);
    return;
  }
  int* list = reinterpret_cast<int*>(lists_.data()) + slot * node_.leaders().size();
  std::ranges::copy(pes, list);
  teams_[slot] = describe(0, 1, size, list);
}

void TeamTable::empty(u32 slot) {
  const std::lock_guard lock(mutex_);
  teams_[slot] = {};
}

void TeamTable::release(u32 slot) {
  const std::lock_guard lock(mutex_);
  teams_[slot] = {};
  taken_ &= ~(u64{1} << slot);
  std::erase_if(contexts_, [&](const auto& context) { return context.second == slot; });
}

u64 TeamTable::create_context(u32 slot) {
  const std::lock_guard lock(mutex_);
  return contexts_.emplace(++last_context_ << 8 | (slot + 1), slot).first->first;
}

bool TeamTable::destroy_context(u64 handle) {
  const std::lock_guard lock(mutex_);
  return contexts_.erase(handle) != 0;
}

}  // namespace kshmem
