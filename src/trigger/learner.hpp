// Arms the ordinary calls that kernels wish for, and retires those that they have stopped making. It has a thread of
// its own, because both wait for other PEs and for the GPU's driver.
#pragma once

#include <array>

#include "switchboard.hpp"

namespace kshmem {

// Rounds that have been fired, by the engine's name.
using Tally = std::map<std::string, u64>;

class Learner {
 public:
  // Whoever arms or retires holds `mutex`.
  Learner(const Site& site, Switchboard& board, std::mutex& mutex) : site_(site), board_(board), mutex_(mutex) {}

  void start(std::vector<TriggerEngine*> engines);
  void halt() { thread_ = {}; }

  // These need the mutex. The second returns whether it had any.
  void retire_touching(Address address, u64 bytes);
  bool retire_one_of(const TriggerEngine& engine) { return retire_idlest(&engine, {}); }
  const Tally& tally() const { return tally_; }

 private:
  struct Learnt {
    TriggerEngine* engine = nullptr;  // null for a free lane
    u64 hash = 0;
    Program program;
    u64 origin = 0, seen = 0;  // rounds go on counting from one use of a lane to the next
    Clock::time_point used;
  };

  std::optional<Program> program_for(const Cue& cue) const;
  void set_tags(u32 index, u8 tag, u8 word_tag) const;
  bool arm(TriggerEngine& engine, const Wish& wish, const Program& program);
  bool grant(const Wish& wish);
  bool retire_idlest(const TriggerEngine* engine, Clock::duration least_idle);
  void retire(u32 index);
  bool look();

  const Site& site_;
  Switchboard& board_;
  std::mutex& mutex_;
  std::vector<TriggerEngine*> engines_;
  std::array<Learnt, kLearntLanes> lanes_;
  std::map<const TriggerEngine*, Clock::time_point> full_until_;
  Tally tally_;
  std::jthread thread_;
};

}  // namespace kshmem
