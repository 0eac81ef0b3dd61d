#include "hang_analyzer.hpp"

#include <ranges>

#include "kernel_waits.hpp"
#include "src/support/error.hpp"
#include "src/teams/internal_collective.hpp"

namespace kshmem {
namespace {

// Each member reads this many to either side of it. That covers a small team, and keeps a large one's traffic small.
constexpr int kReach = 8;
// A suspicion must outlast anything stale that it could rest on: a kernel's report, then a status, then a reading.
constexpr u64 kLooksToConfirm = KernelWaits::kFreshLooks + 3;
// Nobody knows who is meant to end a wait for a word, so a PE counts as idle only after this long.
constexpr Seconds kIdleAfter{1.5};
// A wait that is this old is likely to be meant, and is looked into less often.
constexpr Seconds kSettledAfter{5};

constexpr const char* kMakeTheSame =
    "All members of a team must make the same collective calls, in the same order and with the same sizes and root";

std::vector<int> neighbours(const Team& team) {
  std::vector<int> pes;
  for (int step = 1; step < team.size; ++step) {
    if (step == kReach + 1) step = std::max(step, team.size - kReach);
    pes.push_back(team.pe((team.rank + step) % team.size));
  }
  std::ranges::sort(pes);
  return pes;
}

std::span<const PeerStatus::Wait> waits_of(const PeerStatus& status) {
  return std::span(status.waits).first(std::min<std::size_t>(status.count, status.waits.size()));
}

bool is_last_finalize(const Wait& wait) {
  return wait.stall.kind() == Stall::collective && CollSignature{{wait.stall.wanted, wait.stall.seen}}.internal() ==
                                                       static_cast<u8>(InternalCollective::finalize);
}

// A stall holds only the low bits of a step.
bool has_begun(u32 steps, u32 step) {
  return reached(steps << (32 - Stall::kDetailBits), step << (32 - Stall::kDetailBits));
}

bool same_step(const PeerStatus::Wait& one, const PeerStatus::Wait& other) {
  return one.kind == other.kind && one.side == other.side && one.team == other.team && one.step == other.step;
}

std::string doing(const PeerStatus& status) {
  return status.count != 0 ? text("is in ", status.waits[0].call.data()) : "is not waiting in the library";
}

}  // namespace

Team HangAnalyzer::team_of(const PeerStatus::Wait& wait) const {
  if (wait.kind == Stall::collective)
    return context_.teams.copy_of(static_cast<u32>(wait.team % context_.teams.slots()));
  const SetCode set{wait.team};
  return context_.teams.describe(set.start(), set.stride(), set.size());
}

PeerStatus::Wait HangAnalyzer::entry_for(const Wait& wait) const {
  const Stall& stall = wait.stall;
  PeerStatus::Wait entry{stall.kind(), wait.side, false, 0, stall.subject, {stall.wanted, stall.seen}, {}};
  if (entry.kind == Stall::collective) {
    const char* areas = wait.side == kInKernel ? context_.spaces[kGpuHeap].base + sizeof(Control)
                                               : context_.spaces[kHostHeap].base + sizeof(HostHead);
    const auto slots = std::views::iota(0U, context_.teams.slots() - 1);
    entry.team = *std::ranges::lower_bound(slots, stall.subject - address_bits(areas), {}, TeamArea::offset);
    entry.step = stall.detail();
  }
  entry.disputed = entry.kind == Stall::active_set && stall.detail() != 0;
  std::string words = wait.place();
  if (entry.is_collective()) {
    words = wait.call + describe(CollSignature{entry.signature}) + words.substr(wait.call.size());
    if (entry.kind == Stall::active_set || entry.team != kWorldSlot) {
      words += text(" on the ", entry.kind == Stall::active_set ? "active set" : text("team ", entry.team), " of ",
                    name_members(team_of(entry)));
    }
  }
  words.copy(entry.call.data(), entry.call.size() - 1);
  return entry;
}

// The only way to ask every platform is to wait for it, which another thread does.
bool HangAnalyzer::gpu_is_idle(u64 identity) {
  Gpu* gpu = context_.gpu();
  if (gpu == nullptr) return true;
  if (gpu_probe_.valid() && gpu_probe_.wait_for(Seconds(0)) != std::future_status::ready) return false;
  if (std::exchange(probed_for_, identity) == identity) return true;
  gpu_probe_ = std::async(std::launch::async, [gpu] { gpu->synchronize(); });
  return false;
}

// A channel that cannot be asked is taken to have some.
bool HangAnalyzer::has_operations_under_way() const {
  return std::ranges::any_of(context_.channels.all(), [](const auto& channel) {
    return channel->transport() != nullptr && (!channel->unless_blocked([] {}) || channel->backlog().oldest != 0);
  });
}

PeerStatus HangAnalyzer::compose(const std::vector<Wait>& waits) {
  PeerStatus status{};
  status.beat = own_.beat + 1;
  status.one_thread = context_.one_thread;
  status.leaving = std::ranges::any_of(waits, is_last_finalize);
  status.idle = status.leaving;
  status.leaver = leaver_ = status.leaving ? context_.node.my_pe() + 1 : waits.empty() ? 0 : leaver_;
  for (const Wait& wait : waits) {
    if (status.count < status.waits.size()) status.waits[status.count++] = entry_for(wait);
    if (status.idle || leaver_ == 0 || !context_.one_thread) continue;
    const Stall::Kind kind = wait.stall.kind();
    if (kind == Stall::operations || kind == Stall::kernels || kind == Stall::driver)
      continue;  // they end by themselves
    status.idle = (wait.side == kInKernel || gpu_is_idle(wait.identity)) && wait.age >= kIdleAfter;
  }
  // They may be what ends another PE's wait, however long a link holds them up.
  const auto for_operations = [](const Wait& wait) { return wait.stall.kind() == Stall::operations; };
  if (status.idle && !status.leaving && (std::ranges::any_of(waits, for_operations) || has_operations_under_way()))
    status.idle = false;
  const auto root =
      std::ranges::max_element(waits, {}, [](const Wait& wait) { return std::pair{wait.root_rank(), wait.age}; });
  if (root != waits.end() && root->root_rank() != 0) {
    status.root = {root->root_rank(), static_cast<u32>(std::min(root->age.count() * 1000, 4e9)), {}, {}};
    root->place().copy(status.root.place.data(), status.root.place.size() - 1);
    (for_operations(*root) ? explain(*root) : awaited(root->stall))
        .copy(status.root.awaited.data(), status.root.awaited.size() - 1);
  }
  if (status.leaving) status.steps[kInKernel] = context_.kernel_steps;
  auto* head = reinterpret_cast<HostHead*>(context_.spaces[kHostHeap].base);
  for (u32 slot = 0; slot < kLargeSlots && !waits.empty(); ++slot)
    status.steps[kOnHost][slot] = context_.teams.steps_in(slot, TeamArea::of(head->team_areas(), slot)->signals);
  return status;
}

std::optional<HangAnalyzer::Suspicion> HangAnalyzer::dispute(const Wait& wait, int pe, const PeerStatus& theirs) const {
  const PeerStatus::Wait mine = entry_for(wait);
  const int me = context_.node.my_pe();
  const auto disagreement = [&](const PeerStatus::Wait& other, bool certain) {
    const std::string here = text("PE ", me, " is in ", mine.call.data()),
                      there = text("PE ", pe, " is in ", other.call.data());
    return Suspicion{{wait.place(), text("the PEs disagree: ", me < pe ? here : there, ", and ", me < pe ? there : here,
                                         ". ", kMakeTheSame)},
                     wait.identity,
                     certain};
  };
  const bool on_team = mine.kind == Stall::collective;
  // Slots are compared, so it has nothing to say of a team whose members have different ones.
  const auto comparable = [&](u64 slot) { return context_.teams.has_same_slot_on_all(static_cast<u32>(slot)); };
  if (on_team && !comparable(mine.team)) return std::nullopt;
  const bool absent = on_team && mine.team < kLargeSlots && !has_begun(theirs.steps[mine.side][mine.team], mine.step);
  for (const PeerStatus::Wait& other : waits_of(theirs)) {
    if (!other.is_collective()) continue;
    // The slot of another team may since have been given to a new one.
    if (same_step(mine, other) && !mine.same_signature(other) && (on_team || mine.disputed))
      return disagreement(other, on_team && mine.team < kPredefinedSlots);
    // Each waits for the other, on a team of its own.
    if (absent && mine.side == kOnHost && other.side == kOnHost && other.kind == Stall::collective &&
        other.team < kLargeSlots && comparable(other.team) && other.team != mine.team && own_.one_thread &&
        theirs.one_thread && team_of(other).size != 0 && team_of(other).member(pe) >= 0 &&
        !has_begun(own_.steps[kOnHost][other.team], other.step))
      return disagreement(other, false);
  }
  if (theirs.leaving && absent && !is_last_finalize(wait) && (mine.side == kInKernel || mine.team != kWorldSlot))
    return disagreement(theirs.waits[0], false);
  return std::nullopt;
}

// With a PE finalizing and all others idle, nobody is left to end any wait.
std::optional<HangAnalyzer::Suspicion> HangAnalyzer::desertion(const Wait& wait, int leaver) {
  const auto idle = [&](int pe) {
    const PeerStatus* status = pe != context_.node.my_pe() ? statuses_.live(pe) : &own_;
    return status != nullptr && status->idle;
  };
  if (!own_.idle || own_.leaving || !std::ranges::all_of(neighbours(context_.teams[kWorldSlot]), idle))
    return std::nullopt;
  int busy = 0;
  for (int pe = 0; pe < context_.node.n_pes(); ++pe) busy += idle(pe) ? 0 : 1;  // it asks all, whatever the first says
  if (busy != 0) return std::nullopt;
  return Suspicion{
      {wait.place(),
       text("PE ", leaver, ' ', doing(*statuses_.latest(leaver)), ", while PE ", context_.node.my_pe(), " waits for ",
            explain(wait), ". Every other PE is waiting or leaving too, so nobody is left to end that wait. ",
            "If a PE's own host or kernel is meant to, call shmem_barrier_all before any PE leaves")},
      static_cast<u64>(leaver),
      false};
}

std::optional<HangAnalyzer::Suspicion> HangAnalyzer::survey(const std::vector<Wait>& waits) {
  statuses_.turn();
  turned_at_ = looks_;
  for (const Wait& wait : waits) {
    const PeerStatus::Wait entry = entry_for(wait);
    for (const int pe : entry.is_collective() ? neighbours(team_of(entry)) : std::vector<int>{}) {
      const PeerStatus* theirs = statuses_.live(pe);
      if (auto found = theirs != nullptr ? dispute(wait, pe, *theirs) : std::nullopt) return found;
    }
  }
  std::optional<int> leaver;
  for (const int pe : neighbours(context_.teams[kWorldSlot])) {
    const PeerStatus* theirs = statuses_.live(pe);
    if (theirs != nullptr && theirs->leaver != 0) leaver_ = theirs->leaver;
    if (theirs != nullptr && theirs->leaving && !leaver) leaver = pe;
  }
  // A kernel's wait explains the host's.
  const auto in_kernel = std::ranges::find(waits, kInKernel, &Wait::side);
  return leaver ? desertion(in_kernel != waits.end() ? *in_kernel : waits.front(), *leaver) : std::nullopt;
}

std::optional<HangAnalyzer::Finding> HangAnalyzer::examine(const std::vector<Wait>& waits) {
  ++looks_;
  if (waits.empty() && own_.count == 0) return std::nullopt;
  statuses_.post(own_ = compose(waits));
  const bool suspicious = suspected_.last != 0 && looks_ - suspected_.last <= kLooksToConfirm;
  const bool settled = std::ranges::all_of(waits, [](const Wait& wait) { return wait.age > kSettledAfter; });
  if (waits.empty() || (settled && !suspicious && looks_ % 4 != 0)) return std::nullopt;
  const auto found = survey(waits);
  if (!found) return std::nullopt;
  if (!suspicious || suspected_.identity != found->identity) suspected_ = {found->identity, looks_, 0};
  suspected_.last = looks_;
  return found->certain || looks_ - suspected_.first >= kLooksToConfirm ? std::optional(found->finding) : std::nullopt;
}

std::optional<HangAnalyzer::Root> HangAnalyzer::root_of(const Wait& wait) {
  if (std::exchange(turned_at_, looks_) != looks_) statuses_.turn();
  const PeerStatus::Wait mine = entry_for(wait);
  std::optional<Root> best;
  bool elsewhere = false;
  const auto ask = [&](const Team& team) {
    for (int member = 0; member < team.size; ++member) {
      const int pe = team.pe(member);
      const PeerStatus* theirs = pe != context_.node.my_pe() ? statuses_.latest(pe) : nullptr;
      if (theirs == nullptr || theirs->count == 0) continue;
      const PeerStatus::Root& root = theirs->root;
      elsewhere |= std::ranges::none_of(waits_of(*theirs), [&](const auto& other) { return same_step(mine, other); });
      if (root.rank > wait.root_rank() &&
          (!best || std::pair{root.rank, root.age_ms} > std::pair{best->wait.rank, best->wait.age_ms}))
        best = {pe, root};
    }
  };
  if (mine.is_collective()) ask(team_of(mine));
  // A member that is in another collective may be held up by any PE.
  if (!best && (elsewhere || !mine.is_collective())) ask(context_.teams[kWorldSlot]);
  return best;
}

std::string HangAnalyzer::explain(const Wait& wait) {
  if (wait.stall.kind() == Stall::operations) {
    const std::vector<int> pes = context_.channels.debtors();
    return pes.empty() ? awaited(wait.stall)
                       : text("an answer from ", name_pes(pes, pes.size()), ", which may be stopped or cut off");
  }
  const PeerStatus::Wait mine = entry_for(wait);
  const Team team = mine.is_collective() ? team_of(mine) : context_.teams[kWorldSlot];
  std::map<std::string, std::vector<int>> others;
  for (const int pe : neighbours(team)) {
    const PeerStatus* theirs = statuses_.latest(pe);
    if (statuses_.silent(pe) || (theirs == nullptr && mine.is_collective())) {
      others["does not answer over the network"].push_back(pe);
    } else if (mine.is_collective() &&
               std::ranges::none_of(waits_of(*theirs), [&](const auto& other) { return same_step(mine, other); })) {
      others[doing(*theirs)].push_back(pe);
    }
  }
  std::string words = awaited(wait.stall);
  if (mine.is_collective()) {
    words = text("the other members to join it in ", mine.call.data());
    if (others.empty()) words += team.size > 2 * kReach + 1 ? "; those nearest to it have come" : "; all have come";
  }
  for (const auto& [what, pes] : others)
    words += text("; ", pes.size() > 1 ? "each of " : "", name_pes(pes, pes.size()), ' ', what);
  return words;
}

}  // namespace kshmem
