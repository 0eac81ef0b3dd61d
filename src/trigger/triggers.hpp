// The triggered path of one PE: it chooses the backends by trying them, and holds the plans and the learnt calls.
#pragma once

#include "plans.hpp"
#include "src/net/network.hpp"

namespace kshmem {

// "in hardware" or "emulated", for a backend that works.
std::string nature_of(const Verdict& backend);

class Triggers {
 public:
  Triggers(TriggerContext::Parts parts, const VaReservation& reservation);

  // Collective. `transport` is the job's, if it has one. Throws on every PE if a backend was asked for and fails.
  void choose_backends(const NetworkRequest& request, const std::string& transport);
  // Whether ordinary calls are armed.
  bool learns() const { return learns_; }
  const std::vector<Verdict>& verdicts() const { return verdicts_; }

  Plans& plans() { return plans_; }
  void heap_has_grown() { context_.note_chunks(reservation_.chunks()); }
  // Before memory is freed.
  void retire_touching(Address address, u64 bytes, Plans::Ending ending = Plans::Ending::freed);
  // Retires everything, while the other PEs still answer.
  void wind_up();
  // Ends its threads.
  void halt();
  // Lines for people, after wind_up.
  void say_statistics() const;

 private:
  std::string try_queue();
  std::string try_nic(const NetworkRequest& request, const std::string& provider);

  TriggerContext context_;
  const VaReservation& reservation_;
  std::mutex mutex_;
  TriggerBackends backends_;
  Learner learner_;
  Plans plans_;
  std::vector<Verdict> verdicts_;
  bool learns_ = false;
};

}  // namespace kshmem
