// What kshmem-check has two PEs do to each other. It is the only part with kernels, and is built for each platform.
#pragma once

#include <cstdint>
#include <memory>

namespace kshmem::check {

enum class Trial : int { fence, signal, quiet, later_load, atomics, transfers, round_trip, bandwidth };
constexpr int kTrials = 8;

class Trials {
 public:
  Trials() = default;
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;
  virtual ~Trials() = default;

  virtual bool emulated() const = 0;
  // That a round of Trial::bandwidth sends.
  virtual std::uint64_t bytes_of_a_round() const = 0;

  // Before a trial. No PE may go on until its partner has returned from this.
  virtual void reset() = 0;
  // Both partners call it alike, with rounds that count from 1. It returns when this PE's operations are complete.
  virtual void run(Trial trial, int partner, std::uint64_t first_round, std::uint64_t rounds) = 0;
  // Once both have returned from that: how often this PE has seen wrong data since the reset.
  virtual std::uint64_t errors(Trial trial, int partner, std::uint64_t rounds) = 0;
  // Collective. Returns the number of wrong results.
  virtual std::uint64_t run_collectives() = 0;
};

// Collective, as is the destructor.
std::unique_ptr<Trials> make_trials(bool with_fences);

}  // namespace kshmem::check
