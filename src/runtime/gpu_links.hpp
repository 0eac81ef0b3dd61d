// Which GPU each PE has, and what joins this PE's to the others'. It sets the terms on which the GPU heap is shared.
#pragma once

#include "src/gpu/gpu.hpp"
#include "src/memory/va_reservation.hpp"

namespace kshmem {

class GpuLinks {
 public:
  // Collective. `passed_over` is how many other GPUs this PE sees, if it was the program that chose this one.
  GpuLinks(Gpu& gpu, const Node& node, const Settings& settings, int passed_over);

  // The PEs that have this PE's GPU, with itself.
  int sharers() const { return sharers_of(node_.my_pe()); }
  bool shares_gpu_with(int pe) const;
  bool job_has_gpu() const { return !sharers_.empty(); }
  // -1 if every PE has a GPU.
  int first_without_gpu() const;

  // It refers to this object.
  Sharing sharing();
  // Whether any PE would map the heaps of other nodes.
  bool job_uses_fabric() const { return job_uses_fabric_; }
  // On all PEs alike: keeps the sharing within the nodes.
  void give_up_fabric(const std::string& why);

  // Its medium is empty for a PE that was not tried.
  Link to(int pe) const { return links_.contains(pe) ? links_.at(pe) : Link{}; }
  // What this PE has lost of its machine's links, with the cure, or nothing.
  std::string loss(const Segment& heap, const VaReservation& reservation) const;

 private:
  struct Member {
    bool has_gpu, is_real, is_fixed;
    int passed_over;
    std::string identity;
  };

  int sharers_of(int pe) const;
  void warn_of_sharing() const;
  void find_fabric();
  Sharing::Terms terms_for(int pe);
  std::map<int, std::string> prove(const Segment& heap) const;

  Gpu& gpu_;
  const Node& node_;
  const Settings& settings_;
  std::vector<Member> members_;
  std::map<std::pair<int, std::string>, int> sharers_;  // by machine and identity
  std::vector<int> candidates_;
  std::map<int, Link> links_;
  std::string fabric_problem_;
  bool job_uses_fabric_ = false;
};

}  // namespace kshmem
