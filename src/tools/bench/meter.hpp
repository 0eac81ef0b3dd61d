// Times a row on the host's clock, checks its data, and counts the CPU time that it takes.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <thread>

#include "stage.hpp"

namespace bench {

inline double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// Keeps so many threads spinning.
class Load {
 public:
  explicit Load(unsigned threads) {
    while (threads_.size() < threads) {
      threads_.emplace_back([this] {
        while (!over_.load(std::memory_order_relaxed)) {
        }
      });
    }
  }
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;
  ~Load() {
    over_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

  double cpu_seconds() {
    double sum = 0;
    for (std::thread& thread : threads_) {
      if (clockid_t clock{}; pthread_getcpuclockid(thread.native_handle(), &clock) == 0) sum += seconds_on(clock);
    }
    return sum;
  }

 private:
  std::atomic<bool> over_{false};
  std::vector<std::thread> threads_;
};

struct Result {
  double median, least, most;
  double cores;  // kept busy by the PE that used most
  bool right;
};

class Meter {
 public:
  // The first PE of each machine keeps every core of it busy. A brief meter shows only that the rows work.
  Meter(const Stage& stage, bool busy, bool brief)
      : stage_(stage),
        load_(busy && nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) == 0 ? std::thread::hardware_concurrency() : 0),
        brief_(brief) {}

  // Collective.
  Result measure(const Group& group, const Row& row) {
    const double least = group.least_seconds;
    time(row, row.run, 1);
    uint64_t rounds = 2;
    for (double took = 0; !brief_ && (took = time(row, row.run, rounds).wall) < least;)
      rounds = static_cast<uint64_t>(static_cast<double>(rounds) * std::clamp(1.2 * least / took, 1.5, 16.0));
    for (int i = 0; i < group.warm_ups && !brief_; ++i) time(row, row.run, rounds);

    std::vector<double> values(brief_ ? 1 : 5);
    Times sum{};
    bool right = true;
    for (double& value : values) {
      const Times times = time(row, row.run, rounds);
      right = is_right(row, rounds) && right;
      sum = {sum.wall + times.wall, sum.cpu + times.cpu};
      const double each = times.wall / static_cast<double>(rounds);
      value = !row.halves.empty() ? overlap(row, rounds, times.wall) : row.amount == 0 ? each * 1e6 : row.amount / each;
    }
    std::sort(values.begin(), values.end());
    return {values[values.size() / 2], values.front(), values.back(), std::max(0.0, stage_.largest(sum.cpu) / sum.wall),
            right};
  }

 private:
  struct Times {
    double wall, cpu;  // the slowest PE's, and this PE's
  };

  double cpu_seconds() { return seconds_on(CLOCK_PROCESS_CPUTIME_ID) - load_.cpu_seconds(); }

  // The final wait for the stream spins, but a program need not, so it counts for nothing.
  Times time(const Row& row, const Run& run, uint64_t rounds) {
    stage_.sweep(true, prepare, row.elements + 4, stage_.me);
    stage_.settle();
    const double cpu = cpu_seconds(), start = seconds_on(CLOCK_MONOTONIC);
    run(rounds);
    const double own = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    library::synchronize(stage_.stream);
    const double wall = seconds_on(CLOCK_MONOTONIC) - start;
    const double used = cpu_seconds() - cpu - (seconds_on(CLOCK_THREAD_CPUTIME_ID) - own);
    stage_.settle();
    return {stage_.largest(wall), used};
  }

  bool is_right(const Row& row, uint64_t rounds) const {
    if (row.check) row.check(rounds);
    uint64_t mistakes = 0;
    library::copy(&mistakes, stage_.b.words + kMistakes, sizeof(mistakes), stage_.stream);
    return stage_.largest(static_cast<double>(mistakes)) == 0;
  }

  // How much of the shorter half is hidden behind the other.
  double overlap(const Row& row, uint64_t rounds, double together) {
    const double first = time(row, row.halves[0], rounds).wall, second = time(row, row.halves[1], rounds).wall;
    return std::clamp(100 * (first + second - together) / std::min(first, second), 0.0, 100.0);
  }

  Stage stage_;
  Load load_;
  bool brief_;
};

}  // namespace bench
