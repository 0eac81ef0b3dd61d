#include "gpu_links.hpp"

#include <set>

#include "src/diagnostics/messages.hpp"

namespace kshmem {

GpuLinks::GpuLinks(Gpu& gpu, const Node& node, const Settings& settings, int passed_over)
    : gpu_(gpu), node_(node), settings_(settings), candidates_(node.pes()) {
  const Gpu::Facts facts = gpu.facts();
  const std::string mine = text(gpu.absence().empty(), ' ', facts.kind != DeviceMemory::Kind::host, ' ',
                                gpu.fixed() != nullptr, ' ', passed_over, ' ', facts.identity);
  for (const std::string& theirs : node.bootstrap().allgather(mine)) {
    const int machine = node.machines()[members_.size()];
    Member& member = members_.emplace_back();
    std::istringstream(theirs) >> member.has_gpu >> member.is_real >> member.is_fixed >> member.passed_over >>
        member.identity;
    if (member.has_gpu) ++sharers_[{machine, member.identity}];
  }
  warn_of_sharing();
  // Nodes that are only pretended, or that all have the same GPU, need no fabric.
  const bool several_gpus = sharers_.size() > 1 && std::ranges::any_of(members_, &Member::is_real);
  if (several_gpus && !node.whole_job() && settings.node_size == 0 && !settings.forbids_direct()) find_fabric();
}

int GpuLinks::sharers_of(int pe) const {
  return members_[pe].has_gpu ? sharers_.at({node_.machines()[pe], members_[pe].identity}) : 1;
}

bool GpuLinks::shares_gpu_with(int pe) const {
  return node_.same_machine(pe) && members_[pe].identity == members_[node_.my_pe()].identity;
}

int GpuLinks::first_without_gpu() const {
  const auto found = std::ranges::find(members_, false, &Member::has_gpu);
  return found != members_.end() ? static_cast<int>(found - members_.begin()) : -1;
}

// The first PE that shares speaks for the job.
void GpuLinks::warn_of_sharing() const {
  for (int pe = 0; pe < node_.my_pe(); ++pe) {
    if (sharers_of(pe) > 1) return;
  }
  if (sharers() == 1) return;
  const auto in_use = std::ranges::count(sharers_, node_.machines()[node_.my_pe()],
                                         [](const auto& entry) { return entry.first.first; });
  bool left_some_idle = false;
  for (int pe = 0; pe < node_.n_pes(); ++pe)
    left_some_idle = left_some_idle || (shares_gpu_with(pe) && members_[pe].passed_over >= in_use);
  if (left_some_idle) {
    say("warning", -1,
        text(sharers(),
             " PEs share a GPU while others are idle, because the program had made it current before kshmem chose. "
             "Until a device is set, any call such as cudaMalloc takes GPU 0, so first set the one numbered by the "
             "PE's rank on its node"));
  } else if (gpu_.facts().takes_turns) {
    say("warning", -1,
        text(sharers(),
             " PEs share a GPU without MPS, so their kernels take turns and each exchange costs milliseconds. "
             "Start the job with oshrun, which sets up MPS, or give each PE its own GPU"));
  }
}

// A node joins a fabric only as a whole, so that all who may map each other have the same candidates.
void GpuLinks::find_fabric() {
  const auto pes_in_my_fabric = [&](const std::string& mine) {
    std::vector<std::string> all = node_.bootstrap().allgather(mine);
    const std::vector<int>& leaders = node_.leaders();
    std::set<int> divided;
    for (int pe = 0; pe < node_.n_pes(); ++pe) {
      if (all[pe].empty() || all[pe] != all[leaders[pe]]) divided.insert(leaders[pe]);
    }
    std::map<std::string, std::set<int>> nodes;
    std::vector<int> pes;
    for (int pe = 0; pe < node_.n_pes(); ++pe) {
      if (divided.contains(leaders[pe])) continue;
      nodes[all[pe]].insert(leaders[pe]);
      if (all[pe] == mine) pes.push_back(pe);
    }
    job_uses_fabric_ = std::ranges::any_of(nodes, [](const auto& entry) { return entry.second.size() > 1; });
    return divided.contains(leaders[node_.my_pe()]) ? node_.pes() : pes;
  };
  const std::string fabric = gpu_.fabric();
  const bool spans_nodes = pes_in_my_fabric(fabric) != node_.pes();
  if (!job_uses_fabric_) return;
  if (spans_nodes) fabric_problem_ = attempt([&] { gpu_.use_fabric(true); });
  candidates_ = pes_in_my_fabric(spans_nodes && fabric_problem_.empty() ? fabric : "");
  if (candidates_ == node_.pes()) gpu_.use_fabric(false);
}

void GpuLinks::give_up_fabric(const std::string& why) {
  gpu_.use_fabric(false);
  candidates_ = node_.pes();
  fabric_problem_ = why;
  job_uses_fabric_ = false;
}

Sharing GpuLinks::sharing() {
  Sharing sharing;
  sharing.fixed_bytes = settings_.gpu_heap_size != 0 ? settings_.gpu_heap_size : gpu_.capacity() / 8 / sharers();
  if (settings_.path == "proxy") return sharing;
  sharing.pes = candidates_;
  sharing.terms = [this](int pe) { return terms_for(pe); };
  if (sharers_.size() > 1) sharing.prove = [this](const Segment& heap) { return prove(heap); };
  sharing.by_handles = job_uses_fabric_ || std::ranges::any_of(members_, &Member::is_fixed);
  return sharing;
}

Sharing::Terms GpuLinks::terms_for(int pe) {
  const Member &mine = members_[node_.my_pe()], &theirs = members_[pe];
  if (mine.has_gpu != theirs.has_gpu) return {Access::none, "only one of the two has a GPU"};
  if (mine.is_fixed != theirs.is_fixed) return {Access::none, "the two GPUs' runtimes share memory in different ways"};
  if (!mine.has_gpu) return {};
  Link& link = links_[pe] = node_.leaders()[pe] != node_.pes().front() ? Link{Access::atomics, "NVLink"}
                            : shares_gpu_with(pe)                      ? Link{Access::atomics, "one GPU"}
                                                                       : gpu_.link_to(theirs.identity);
  if (link.access == Access::none) return {link.access, link.limit};
  return {settings_.peer_atomics ? link.access : Access::stores};
}

// Drivers map peers that the bus then cannot reach, as where an IOMMU drops the writes. So each PE reads a word from
// each peer's heap and writes one there. Nothing uses the heaps yet.
std::map<int, std::string> GpuLinks::prove(const Segment& heap) const {
  const int me = node_.my_pe();
  const auto token = [](int writer, int owner) { return stir(u64{1} << 62 | static_cast<u64>(writer) << 31 | owner); };
  const auto place_of = [&](int pe) { return std::ranges::lower_bound(candidates_, pe) - candidates_.begin(); };
  const auto word_of = [&](int writer, int owner) { return heap.of(owner) + place_of(writer) * sizeof(u64); };
  std::vector<int> peers;
  std::ranges::copy_if(candidates_, std::back_inserter(peers),
                       [&](int pe) { return pe != me && heap.mapped(pe) && !shares_gpu_with(pe); });
  std::vector<u64> words(candidates_.size());
  words[place_of(me)] = token(me, me);
  if (!peers.empty()) gpu_.copy(heap.base, words.data(), words.size() * sizeof(u64));
  node_.bootstrap().barrier();

  std::map<int, std::string> failures;
  for (const int pe : peers) {
    const std::string problem = attempt([&] {
      const u64 sent = token(me, pe);
      u64 seen = 0;
      gpu_.copy(word_of(me, pe), &sent, sizeof(sent));
      gpu_.copy(&seen, word_of(pe, pe), sizeof(seen));
      if (seen != token(pe, pe)) throw Error("a trial read of it gave wrong data");
    });
    if (!problem.empty()) failures[pe] = problem;
  }
  node_.bootstrap().barrier();
  if (!peers.empty()) gpu_.copy(words.data(), heap.base, words.size() * sizeof(u64));
  for (const int pe : peers) {
    if (words[place_of(pe)] != token(pe, me)) failures.try_emplace(pe, "its trial write did not arrive");
  }
  for (auto& [pe, failure] : failures)
    failure += " (over PCIe, turn the bridges' ACS off and put the IOMMU in passthrough mode)";
  return failures;
}

std::string GpuLinks::loss(const Segment& heap, const VaReservation& reservation) const {
  const auto with_cure = [&](int pe, const std::string& loss) {
    return to(pe).cure.empty() ? loss : text(loss, ". Cure: ", to(pe).cure);
  };
  for (const int pe : candidates_) {
    if (heap.mapped(pe)) continue;
    const std::string why = reservation.rejection(pe), limit = to(pe).limit;
    return with_cure(pe, text("the GPU heap of PE ", pe, " cannot be mapped: ", why,
                              to(pe).cure.empty() || limit == why ? "" : ", and " + limit, "; the proxy takes over"));
  }
  for (int pe = 0; pe < node_.n_pes() && settings_.node_size == 0; ++pe) {
    if (heap.mapped(pe) || !node_.same_machine(pe) || !members_[pe].is_real || !members_[node_.my_pe()].is_real)
      continue;
    return text("PE ", pe, " is on the same machine as PE ", node_.my_pe(),
                " but has another host name or network namespace, so their GPUs meet only by proxy. Cure: start one "
                "container for each machine, or give the containers the host's name and network");
  }
  if (!fabric_problem_.empty())
    return text("NVLink joins this job's nodes but cannot be used between them, so the proxy takes over: ",
                fabric_problem_);
  for (const int pe : candidates_) {
    if (to(pe).access == Access::stores && settings_.peer_atomics)
      return with_cure(pe, text("puts and gets to PE ", pe, " go direct, but atomics by proxy: ", to(pe).limit));
  }
  return {};
}

}  // namespace kshmem
