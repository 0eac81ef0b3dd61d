// This PE's teams and contexts. A team has the same slot on all its members.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <span>

#include "device/abi/team.hpp"
#include "src/bootstrap/node.hpp"
#include "src/support/pages.hpp"

namespace kshmem {

class TeamTable {
 public:
  explicit TeamTable(const Node& node);

  // Its size is 0 if the slot holds none.
  const Team& operator[](u64 slot) const { return teams_[slot]; }
  // These two are for a thread that runs beside those that make and destroy teams.
  Team copy_of(u32 slot) const;
  u32 steps_in(u32 slot, TeamSignals& signals) const;
  int contexts_promised(u32 slot) const { return promised_[slot]; }
  // Where the members of unevenly spaced teams are listed. Kernels read them too.
  std::span<char> lists() const { return {lists_.data(), lists_.size()}; }

  // The team of these PEs, as this PE sees it. Its rank is -1 if this PE is not among them.
  Team describe(int start, int stride, int size, const int* list = nullptr) const;

  // Threads may create teams at the same time, so a slot is first held, and filled once all members hold it.
  u64 free_slots() const;
  bool hold(u32 slot);
  void fill(u32 slot, const std::vector<int>& pes, int contexts_promised);
  void empty(u32 slot);
  // Its contexts go with it.
  void release(u32 slot);

  u64 create_context(u32 slot);
  // Returns whether there was such a context.
  bool destroy_context(u64 handle);

 private:
  const Node& node_;
  mutable std::mutex mutex_;
  Pages lists_;
  std::array<Team, kTeamSlots> teams_{};
  std::array<int, kTeamSlots> promised_{};
  u64 taken_ = (u64{1} << kPredefinedSlots) - 1;
  u64 last_context_ = 0;
  std::map<u64, u32> contexts_;
};

}  // namespace kshmem
