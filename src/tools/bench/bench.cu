// kshmem-bench: times each row on the host's clock, checks its data, and prints the median of five runs.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "kernels.hpp"
#ifndef KSHMEM_BENCH_NVSHMEM
#include "plans.hpp"
#endif

namespace bench {
namespace {

constexpr const char* kUsage =
    "usage: kshmem-bench [TEXT...]\n"
    "Runs the rows whose names contain one of the texts, or all. KSHMEM_PATH and KSHMEM_TRANSPORT choose the path.\n";
constexpr size_t kMiB = (1 << 20) / sizeof(uint32_t);  // in elements
constexpr size_t kLarge = library::kEmulated ? kMiB : 64 * kMiB, kHuge = library::kEmulated ? 4 * kMiB : 512 * kMiB;

struct Row {
  std::string name;
  const char* unit;  // "us" for the time of a round, else a rate
  double amount;     // of a round, in the unit's numerator: GB or millions
  size_t elements;   // that it touches
  std::function<void(uint64_t rounds)> run;
  std::function<void()> check;
  double least_seconds = 0.004;  // of each run
  bool busy_host = false;
};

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

 private:
  std::atomic<bool> over_{false};
  std::vector<std::thread> threads_;
};

class Bench {
 public:
  Bench() {
    b_ = {static_cast<uint32_t*>(library::allocate((kHuge + 4) * sizeof(uint32_t))),
          static_cast<uint32_t*>(library::allocate((kHuge + 4) * sizeof(uint32_t))),
          static_cast<uint64_t*>(library::allocate(kWords * sizeof(uint64_t)))};
    shared_ = static_cast<double*>(library::allocate(2 * sizeof(double)));
    stream_ = library::create_stream();
  }

  bool allocated() const {
    return b_.source != nullptr && b_.dest != nullptr && b_.words != nullptr && shared_ != nullptr;
  }

  std::vector<Row> rows() {
    add_latencies();
    add_bandwidths();
    add_collectives();
    add_host_calls();
    add_triggered();
    return rows_;
  }

  // Returns whether the data was right.
  bool measure(const Row& row) {
    const Load load(row.busy_host && me_ == 0 ? std::thread::hardware_concurrency() : 0);
    time(row, 1);
    uint64_t rounds = 1;
    while (rounds < 1000000 && largest(time(row, rounds)) < row.least_seconds) rounds *= 4;
    std::vector<double> values(5);
    bool right = true;
    for (double& value : values) {
      const double each = largest(time(row, rounds)) / static_cast<double>(rounds);
      value = row.amount == 0 ? each * 1e6 : row.amount / each;
      if (row.check) row.check();
      uint64_t mistakes = 0;
      library::copy(&mistakes, b_.words + kMistakes, sizeof(mistakes), stream_);
      right = largest(static_cast<double>(mistakes)) == 0 && right;
    }
    std::sort(values.begin(), values.end());
    if (me_ == 0) {
      std::printf("%-44s %10.2f %-5s (%.2f to %.2f)%s\n", row.name.c_str(), values[2], row.unit, values[0], values[4],
                  right ? "" : "  WRONG DATA");
      std::fflush(stdout);
    }
    return right;
  }

 private:
  template <class... Parameters, class... Arguments>
  void launch(bool here, void (*kernel)(Parameters...), unsigned grid, unsigned block, Arguments... arguments) {
    if (here) library::launch(kernel, grid, block, stream_, b_, arguments...);
  }

  void settle() {
    library::synchronize(stream_);
    SHMEM(barrier_all)();
  }

  double time(const Row& row, uint64_t rounds) {
    launch(true, prepare, library::kEmulated ? 1 : 256, 256, row.elements + 4, me_);
    settle();
    const auto start = std::chrono::steady_clock::now();
    row.run(rounds);
    library::synchronize(stream_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    settle();
    return elapsed.count();
  }

  double largest(double value) {
    library::copy(shared_, &value, sizeof(value), stream_);
    SHMEMX(double_max_reduce_on_stream)(CONSTANT(TEAM_WORLD), shared_ + 1, shared_, 1, stream_);
    library::copy(&value, shared_ + 1, sizeof(value), stream_);
    return value;
  }

  // On PE `at`, the destination must hold the sum of some PEs' sources.
  std::function<void()> holds(int at, size_t count, int first, int pes = 1, size_t shift = 0) {
    return [=] {
      launch(at < 0 || me_ == at, verify, library::kEmulated ? 1 : 256, 256, size_t{0}, count, first, pes, shift);
    };
  }

  void add_latencies() {
    if (pes_ > 1) {
      // Each wait ends only on the right value.
      rows_.push_back({"p + wait_until round trip", "us", 0, 0,
                       [=](uint64_t n) { launch(me_ < 2, p_round_trip, 1, 1, n, me_); }, nullptr});
      rows_.push_back({"8 B put-with-signal round trip", "us", 0, 2,
                       [=](uint64_t n) { launch(me_ < 2, signal_round_trip, 1, 1, n, me_); }, holds(1, 2, 0)});
    }
    for (const size_t count : {2, 256}) {
      rows_.push_back({count == 2 ? "8 B put + quiet" : "1 KiB put + quiet", "us", 0, count,
                       [=](uint64_t n) { launch(me_ == 0, put_and_quiet, 1, 1, n, count, peer_); },
                       holds(peer_, count, 0)});
    }
    rows_.push_back(
        {"fetch-add", "us", 0, 0, [=](uint64_t n) { launch(me_ == 0, fetch_add, 1, 1, n, peer_); }, nullptr});
  }

  void add_copy(bool put, unsigned grid, unsigned block, size_t shift = 0) {
    const size_t count = grid == 1 ? kLarge : kHuge;
    rows_.push_back({std::string(put ? "block put, " : "block get, ") + std::to_string(grid) + " x " +
                         std::to_string(block) + (shift != 0 ? ", source off by 4 B" : ""),
                     "GB/s", static_cast<double>(count * sizeof(uint32_t)) / 1e9, count,
                     [=](uint64_t n) {
                       launch(me_ == 0, put ? stream_blocks<true> : stream_blocks<false>, grid, block, n, count, shift,
                              peer_);
                     },
                     holds(put ? peer_ : 0, count, put ? 0 : peer_, 1, shift)});
  }

  void add_bandwidths() {
    constexpr uint32_t kScattered = library::kEmulated ? 1 << 16 : 1 << 20;
    rows_.push_back({"scattered 8 B p, 32 x 256", "M/s", kScattered / 1e6, size_t{2} * kScattered,
                     [=](uint64_t n) { launch(me_ == 0, scatter, 32, 256, n, kScattered, peer_); },
                     holds(peer_, size_t{2} * kScattered, 0)});
    constexpr size_t kPut = library::kEmulated ? kMiB : 16 * kMiB;
    rows_.push_back({library::kEmulated ? "1 MiB puts by one block" : "16 MiB puts by one block", "GB/s",
                     kPut * sizeof(uint32_t) / 1e9, kPut,
                     [=](uint64_t n) { launch(me_ == 0, stream_blocks<true>, 1, 256, n, kPut, size_t{0}, peer_); },
                     holds(peer_, kPut, 0)});
    add_copy(true, 1, 32);
    add_copy(true, 1, 256);
    add_copy(true, 32, 256);
    add_copy(false, 32, 256);
    add_copy(true, 32, 1024);
    add_copy(true, 32, 256, 1);
  }

  void add_collectives() {
    const int next = (me_ + 1) % pes_;
    rows_.push_back({"barrier_all, thread", "us", 0, 0,
                     [=](uint64_t n) { launch(true, barriers<false>, 1, 1, n, next); }, nullptr});
    rows_.push_back({"barrier_all, block", "us", 0, 0,
                     [=](uint64_t n) { launch(true, barriers<true>, 1, 256, n, next); }, nullptr});
    for (const size_t count : {1, 16384}) {
      rows_.push_back({count == 1 ? "block sum-reduce, 4 B" : "block sum-reduce, 64 KiB", "us", 0, count,
                       [=](uint64_t n) { launch(true, reductions, 1, 256, n, count); }, holds(-1, count, 0, pes_)});
    }
    constexpr size_t kEach = 1024;
    rows_.push_back({"block alltoall, 4 KiB a peer", "us", 0, kEach * pes_,
                     [=](uint64_t n) { launch(true, exchanges, 1, 256, n, kEach); },
                     [=] {
                       for (int pe = 0; pe < pes_; ++pe)
                         launch(true, verify, 1, 256, kEach * pe, kEach, pe, 1, kEach * me_);
                     }});
  }

  void add_repeated(const char* name, size_t count, const std::function<void(uint64_t)>& call,
                    std::function<void()> check = nullptr) {
    rows_.push_back({name, "us", 0, count,
                     [=](uint64_t n) {
                       for (uint64_t i = 1; i <= n; ++i) call(i);
                     },
                     std::move(check)});
  }

  void add_host_calls() {
    add_repeated("barrier on a stream", 0, [=](uint64_t) { SHMEMX(barrier_all_on_stream)(stream_); });
    if (pes_ > 1) {
      add_repeated(
          "put-with-signal + wait on a stream", 2,
          [=](uint64_t i) {
            if (me_ == 1) SHMEMX(signal_wait_until_on_stream)(b_.words + kFlag, CONSTANT(CMP_GE), i, stream_);
            if (me_ < 2)
              SHMEMX(putmem_signal_on_stream)(b_.dest, b_.source, 8, b_.words + kFlag, i, CONSTANT(SIGNAL_SET), 1 - me_,
                                              stream_);
            if (me_ == 0) SHMEMX(signal_wait_until_on_stream)(b_.words + kFlag, CONSTANT(CMP_GE), i, stream_);
          },
          holds(1, 2, 0));
    }
    for (const size_t count : {size_t{1}, kLarge / 4}) {
      add_repeated(
          count == 1           ? "sum-reduce on a stream, 4 B"
          : library::kEmulated ? "sum-reduce on a stream, 256 KiB"
                               : "sum-reduce on a stream, 16 MiB",
          count,
          [=](uint64_t) {
            SHMEMX(uint32_sum_reduce_on_stream)(CONSTANT(TEAM_WORLD), b_.dest, b_.source, count, stream_);
          },
          holds(-1, count, 0, pes_));
    }
    add_repeated("host barrier_all", 0, [](uint64_t) { SHMEM(barrier_all)(); });
    add_repeated("GPU-heap malloc + free", 0, [](uint64_t) { SHMEM(free)(library::allocate(4096)); });
  }

#ifdef KSHMEM_BENCH_NVSHMEM
  void add_triggered() {}
#else
  // A plan is made when its row first runs, and the next row's takes its place.
  shmemx_plan_t plan_for(size_t count) {
    if (planned_ == count) return plan_;
    shmemx_plan_destroy(plan_);
    plan_ = shmemx_plan_create();
    shmemx_plan_uint32_put(plan_, b_.dest, b_.source, count, peer_);
    shmemx_plan_commit(plan_);
    planned_ = count;
    return plan_;
  }

  void add_triggered() {
    for (const size_t count : {size_t{2}, kMiB}) {
      rows_.push_back({count == 2 ? "plan, fire to done, 8 B" : "plan, fire to done, 1 MiB", "us", 0, count,
                       [=](uint64_t n) { launch(me_ == 0, fire_and_wait, 1, 256, n, plan_for(count)); },
                       holds(peer_, count, 0)});
    }
    constexpr size_t kHalo = 8192;
    constexpr int kWork = library::kEmulated ? 0 : 8000;
    for (const bool busy : {false, true}) {
      if (pes_ == 1 || (busy && library::kEmulated)) continue;
      // The runs are long, since a busy host may be a time slice late in seeing their end.
      rows_.push_back(
          {busy ? "halo step, 32 KiB, busy host" : "halo step, 32 KiB, idle host", "us", 0, 2 * kHalo,
           [=](uint64_t n) { launch(me_ < 2, halo_steps, 1, library::kEmulated ? 32 : 256, n, kHalo, kWork, me_); },
           holds(1, 2 * kHalo, 0), 0.08, busy});
    }
  }

  shmemx_plan_t plan_ = SHMEMX_PLAN_INVALID;
  size_t planned_ = 0;
#endif

  const int me_ = SHMEM(my_pe)(), pes_ = SHMEM(n_pes)(), peer_ = 1 % pes_;
  Buffers b_{};
  double* shared_ = nullptr;
  library::Stream stream_ = nullptr;
  std::vector<Row> rows_;
};

int run(const std::vector<std::string>& wanted) {
  Bench bench;
  if (!bench.allocated()) return 1;
  const bool first = SHMEM(my_pe)() == 0;
  std::vector<Row> rows = bench.rows();
  const auto unwanted = [&](const Row& row) {
    return std::none_of(wanted.begin(), wanted.end(),
                        [&](const std::string& text) { return row.name.find(text) != std::string::npos; });
  };
  if (!wanted.empty()) rows.erase(std::remove_if(rows.begin(), rows.end(), unwanted), rows.end());
  if (rows.empty()) {
    if (first) std::fprintf(stderr, "kshmem-bench: no row's name contains \"%s\"\n%s", wanted[0].c_str(), kUsage);
    return 2;
  }
  if (first) {
    std::printf("# %s, %d PEs%s\n", library::kName, SHMEM(n_pes)(),
                library::kEmulated ? ". The GPU is EMULATED on the CPU: these figures say nothing about GPUs" : "");
  }
  bool right = true;
  for (const Row& row : rows) right = bench.measure(row) && right;
  return right ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const std::vector<std::string> wanted(argv + 1, argv + argc);
  if (!wanted.empty() && wanted[0] == "--help") return std::fputs(bench::kUsage, stdout) < 0 ? 1 : 0;
  library::start();
  const int status = bench::run(wanted);
  SHMEM(finalize)();
  return status;
}
