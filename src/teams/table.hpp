// This PE's teams and contexts. A team has a slot on each of its members, which is the same on all if one is free on
// all.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "device/abi/team.hpp"
#include "src/bootstrap/node.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/support/pages.hpp"

namespace kshmem {

class TeamTable {
 public:
  // A member of a new team, and its slot for that.
  struct Seat {
    int pe;
    u32 slot;
  };

  TeamTable(const Node& node, const Settings& settings);

  // What the areas and the staging memory take of each heap.
  static u64 area_bytes(const Node& node, const Settings& settings);

  u32 slots() const { return static_cast<u32>(teams_.size()); }
  // Its size is 0 if the slot holds none.
  const Team& operator[](u64 slot) const { return teams_[slot]; }
  const Hierarchy& hierarchy(u32 slot) const { return reinterpret_cast<const Hierarchy*>(lists_.data())[slot]; }
  // These three are for a thread that runs beside those that make and destroy teams.
  Team copy_of(u32 slot) const;
  bool has_same_slot_on_all(u32 slot) const;
  u32 steps_in(u32 slot, TeamSignals& signals) const;
  int contexts_promised(u32 slot) const { return details_[slot].contexts_promised; }
  // Where the hierarchies are kept, and the members of teams that need a list. Kernels read them too.
  std::span<char> lists() const { return {lists_.data(), lists_.size()}; }

  // The team of these PEs, as this PE sees it. Its rank is -1 if this PE is not among them.
  Team describe(int start, int stride, int size, const Member* list = nullptr) const;

  // A bit for each of the 64 slots from `first` on.
  u64 free_slots(u32 first) const;
  // Only teams that span nodes use staging memory, so others leave its slots to them while any other is free.
  bool wants_staging(const std::vector<Seat>& members) const;
  u64 best_of(u64 free, u32 first, bool wants_staging) const;
  // Threads may create teams at the same time, so a slot is first held, and filled once all members hold theirs.
  bool hold(u32 slot);
  std::optional<u32> hold_any();
  void fill(u32 slot, const std::vector<Seat>& members, int contexts_promised);
  // The same for a slot that every PE keeps for that team.
  void predefine(u32 slot, const std::vector<int>& pes);
  void empty(u32 slot);
  // Its contexts go with it, and it returns their handles.
  std::vector<u64> release(u32 slot);

  u64 create_context(u32 slot, u32 channel);
  // Returns whether there was such a context.
  bool destroy_context(u64 handle);

 private:
  struct Details {
    bool taken = false, same_slot_on_all = true;
    int contexts_promised = 0;
  };

  // `list` has room for the members, and is used if they need one.
  Team team_of(u32 slot, const std::vector<Seat>& members, Member* list) const;
  Hierarchy hierarchy_of(u32 slot, const std::vector<Seat>& members, Member* lists) const;

  const Node& node_;
  bool by_proxy_;  // even within a node
  bool has_staging_;
  mutable std::mutex mutex_;
  Pages lists_;
  std::vector<Team> teams_;
  std::vector<Details> details_;
  u64 last_context_ = 0;
  std::map<u64, u32> contexts_;
};

}  // namespace kshmem
