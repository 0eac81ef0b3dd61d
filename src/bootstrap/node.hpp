// Which PEs share a node, and the socket over which they hand each other file descriptors.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "bootstrap.hpp"
#include "src/support/descriptor.hpp"

namespace kshmem {

// The same for PEs that run on one kernel and can reach each other's abstract sockets, and so can share memory.
std::string host_identity();

class Node {
 public:
  // Collective. A `node_size` above 0 splits real nodes into runs of that many PEs.
  Node(Bootstrap& bootstrap, int node_size);

  Bootstrap& bootstrap() const { return bootstrap_; }
  int my_pe() const { return bootstrap_.rank(); }
  int n_pes() const { return bootstrap_.size(); }

  // The PEs of this node, in order.
  const std::vector<int>& pes() const { return pes_; }
  // For every PE, the first PE of its node.
  const std::vector<int>& leaders() const { return leaders_; }
  bool whole_job() const { return static_cast<int>(pes_.size()) == n_pes(); }

  // The same for the real host, whatever `node_size` is.
  const std::string& host() const { return host_; }
  int pes_on_host() const { return pes_on_host_; }
  bool one_host() const { return pes_on_host_ == n_pes(); }
  int rank_on_host() const { return rank_on_host_; }
  // For every PE, the first PE on its kernel. Containers are hosts of their own, but have the same machine's GPUs.
  const std::vector<int>& machines() const { return machines_; }
  bool same_machine(int pe) const { return machines_[pe] == machines_[my_pe()]; }
  int rank_on_machine() const {
    return static_cast<int>(std::count(machines_.begin(), machines_.begin() + my_pe(), machines_[my_pe()]));
  }
  // This PE's share of the machine's cores, however the launcher has bound the PEs.
  int cores() const { return cores_; }

  // Whether a PE's processor is of this one's architecture. PEs that differ in it are never of one node.
  bool same_architecture(int pe) const { return !foreign_[pe]; }
  bool one_architecture() const { return std::ranges::find(foreign_, true) == foreign_.end(); }

  // Collective over the node. Returns each PE's descriptor in the order of pes(), and none for this PE.
  // The PEs must agree on something between two exchanges, so that their messages cannot mix.
  std::vector<Descriptor> exchange(int fd) const;

 private:
  Bootstrap& bootstrap_;
  Descriptor socket_;
  std::string host_;
  std::vector<int> pes_, leaders_, machines_;
  std::vector<bool> foreign_;
  std::vector<std::string> sockets_;
  int pes_on_host_ = 0, rank_on_host_ = 0, cores_ = 0;
};

}  // namespace kshmem
