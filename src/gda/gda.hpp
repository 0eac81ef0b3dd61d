// The host's part of the gda path: it connects the queue pairs that kernels drive, and keeps their keys up to date.
#pragma once

#include "completions.hpp"
#include "doorbells.hpp"
#include "src/channel/channels.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/memory/heap.hpp"
#include "transports/gda.hpp"

namespace kshmem {

class Gda {
 public:
  struct Parts {
    const Node& node;
    const Settings& settings;
    Gpu& gpu;
    std::string gpu_address;
    Heap& heap;
    char* base;  // of the GPU heap
    Channels& channels;
  };

  // Collective. Takes a chunk of the heap for the queues. Throws on every PE or on none.
  explicit Gda(Parts parts);

  const GdaState& state() const { return state_; }
  bool reaches(int pe) const { return state_.peer(pe, parts_.node.n_pes()) < state_.peers; }
  GdaCompletions& completions() { return *completions_; }
  // Whether any PE's host relays its doorbells.
  bool relayed() const { return !why_relayed_.empty(); }
  std::string description() const;

  // Collective, once the plug-in's kernels have the state, which this may then change. Has a kernel use every queue.
  void run_trial();
  // Collective. Gives kernels the keys of the chunks that the heap has grown by.
  void catch_up();
  // And tells them of the blocks whose atomics are the NIC's.
  void update_hints();

 private:
  int first_peer_of(int pe) const;
  // The number that the other end has for one of this PE's queues.
  u32 remote_queue(u32 queue) const;
  void open_nic();
  Chunk lay_out();
  void connect(Chunk chunk);
  GdaNic::Keys add_keys(std::size_t index);
  bool check_trial(u32 queue, u64 first_value) const;

  Parts parts_;
  GdaState state_{};
  std::unique_ptr<GdaNic> nic_;
  std::unique_ptr<GdaDoorbells> doorbells_;
  std::unique_ptr<GdaCompletions> completions_;
  std::size_t chunks_ = 0;  // that have keys
  bool out_of_keys_ = false, as_dmabuf_ = false, has_atomics_ = false;
  std::string why_relayed_;
};

}  // namespace kshmem
