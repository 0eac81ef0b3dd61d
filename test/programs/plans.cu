// Plans do the same on every path and engine. It prints the engines that they got, for the table of jobs to check.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>

#include "harness.hpp"

using namespace test;

namespace {

class Plan {
 public:
  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan() {
    settle();
    shmemx_plan_destroy(handle_);
  }
  operator shmemx_plan_t() const { return handle_; }  // NOLINT(*-explicit-*): it stands for its handle
  shmemx_plan_t handle() const { return handle_; }

  void commit(const char* label = nullptr) const {
    shmemx_plan_commit(handle_);
    if (label != nullptr && me() == 0) std::printf("%s: engine %s\n", label, shmemx_plan_engine(handle_));
  }

 private:
  shmemx_plan_t handle_ = shmemx_plan_create();
};

struct FireAndWait {
  __device__ static void plain(shmemx_plan_t plan) { shmemx_plan_wait(plan, shmemx_plan_fire(plan)); }
  __device__ static void warp(shmemx_plan_t plan) { shmemx_plan_wait_warp(plan, shmemx_plan_fire_warp(plan)); }
  __device__ static void block(shmemx_plan_t plan) {
    const uint64_t round = shmemx_plan_fire_block(plan);
    while (shmemx_plan_test_block(plan, round) == 0) {
    }
  }
};

// With kHost, a stream fires and the host waits.
void fire_and_wait(Scope scope, shmemx_plan_t plan) {
  if (scope > kStream) {
    shmemx::launch(call_in_kernel<FireAndWait, shmemx_plan_t>, 1, scope == kThread ? dim3(1) : dim3(25, 4), nullptr,
                   scope, plan);
  } else {
    shmemx_plan_fire_on_stream(plan, nullptr);
    if (scope == kStream) shmemx_plan_wait_on_stream(plan, SHMEMX_ALL_ROUNDS, nullptr);
  }
  shmemx::synchronize();
  if (scope == kHost) shmemx_plan_wait(plan, SHMEMX_ALL_ROUNDS);
}

std::vector<uint8_t> bytes_of(int seed, size_t count) {
  std::vector<uint8_t> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<uint8_t>(noise(seed, i));
  return values;
}

void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(30)); }

TEST(every_scope_fires_and_the_payload_is_read_then) {
  for (const Space space : kSpaces) {
    constexpr size_t kCount = 70001;
    const Array<uint8_t> source(kCount, space), put(kCount, space), got(kCount, space);
    const Array<uint64_t> signal(1, space);
    const Plan plan;
    shmemx_plan_putmem_signal(plan, put.data(), source.data(), kCount, signal.data(), 100, SHMEMX_SIGNAL_ROUND, next());
    shmemx_plan_uint8_get(plan, got.data(), source.data(), kCount, next());
    shmemx_plan_putmem(plan, nullptr, nullptr, 0, next());
    plan.commit(space == kGpuHeap ? "transfers" : nullptr);
    EXPECT(shmemx_plan_test(plan, SHMEMX_ALL_ROUNDS) == 1 && shmemx_plan_test(plan, 1) == 0);
    int round = 0;
    for (const Scope scope : kScopes) {
      note("space", space, "scope", scope);
      source.write(bytes_of(++round * pes() + me(), kCount));
      settle();
      fire_and_wait(scope, plan);
      EXPECT(got.read() == bytes_of(round * pes() + next(), kCount));
      settle();
      EXPECT(put.read() == bytes_of(round * pes() + previous(), kCount));
      EXPECT(signal.read()[0] == 100U + round);
    }
  }
}

TEST(atomics_take_effect_once_a_round) {
  const Array<uint64_t> words(4), fetched(1);
  const Array<uint32_t> narrow(2);
  const Plan updates, fetching;
  for (int pe = 0; pe < pes(); ++pe) {
    shmemx_plan_uint64_atomic_add(updates, words + 0, 3, pe);
    shmemx_plan_uint64_atomic_xor(updates, words + 1, uint64_t{1} << me(), pe);
    shmemx_plan_signal_op(updates, words + 2, 2, SHMEM_SIGNAL_ADD, pe);
  }
  shmemx_plan_uint32_atomic_set(updates, narrow + 0, 7 + me(), next());
  shmemx_plan_uint64_atomic_fetch_add(fetching, fetched.data(), words + 3, 10, next());
  updates.commit("updates");
  fetching.commit("fetching");
  uint64_t round = 0;
  for (const Scope scope : kScopes) {
    fire_and_wait(scope, updates);
    fire_and_wait(scope, fetching);
    EXPECT(fetched.read()[0] == 10 * round++);
  }
  settle();
  const auto all = static_cast<uint64_t>(pes());
  EXPECT(words.read() == std::vector<uint64_t>{15 * all, (uint64_t{1} << all) - 1, 10 * all, 50});
  EXPECT(narrow.read() == std::vector<uint32_t>{7U + previous(), 0});
}

constexpr unsigned kBlocks = 12, kEach = 300;

__global__ void contribute(shmemx_plan_t plan, uint32_t* source, int seed, unsigned first) {
  const size_t start = size_t{first + blockIdx.x} * kEach;
  for (size_t i = start + threadIdx.x; i < start + kEach; i += blockDim.x) source[i] = noise(seed, i);
  shmemx_plan_fire_block(plan);
}

TEST(a_threshold_holds_a_round_until_the_last_block_has_arrived) {
  const Array<uint32_t> source(size_t{kBlocks} * kEach), dest(size_t{kBlocks} * kEach);
  const Array<uint64_t> signal(1);
  const Plan plan;
  shmemx_plan_uint32_put_signal(plan, dest.data(), source.data(), size_t{kBlocks} * kEach, signal.data(), 0,
                                SHMEMX_SIGNAL_ROUND, next());
  shmemx_plan_set_threshold(plan, kBlocks);
  plan.commit();
  for (int round = 1; round <= 4; ++round) {
    const unsigned early = round == 2 ? kBlocks - 1 : 0;
    if (early != 0) {
      shmemx::launch(contribute, early, 64, nullptr, plan.handle(), source.data(), round + me(), 0U);
      settle();
      linger();
      EXPECT(signal.read()[0] == 1 && shmemx_plan_test(plan, 2) == 0);
      settle();
    }
    shmemx::launch(contribute, kBlocks - early, 64, nullptr, plan.handle(), source.data(), round + me(), early);
    shmemx_signal_wait_until_on_stream(signal.data(), SHMEM_CMP_EQ, round, nullptr);
    const std::vector<uint32_t> arrived = dest.read();
    for (size_t i = 0; i < arrived.size(); ++i) EXPECT(arrived[i] == noise(round + previous(), i));
    shmemx_plan_wait(plan, round);
    settle();
  }
}

TEST(a_gate_holds_a_round_until_the_receiver_opens_it) {
  const Array<int> source(1), dest(1);
  const Array<uint64_t> clear(1);
  const Plan plan;
  shmemx_plan_int_put(plan, dest.data(), source.data(), 1, next());
  shmemx_plan_set_gate(plan, clear.data());
  plan.commit("gated");
  for (int round = 1; round <= 4; ++round) {
    const bool early = round % 2 == 1;
    note("round", round);
    source.write({round});
    if (early) {
      shmemx_plan_fire_on_stream(plan, nullptr);
      settle();
      linger();
      EXPECT(dest.read()[0] == round - 1 && shmemx_plan_test(plan, round) == 0);
      settle();
    }
    shmem_signal_set(clear.data(), round, previous());
    settle();
    if (!early) shmemx_plan_fire_on_stream(plan, nullptr);
    shmemx_plan_wait(plan, round);
    settle();
    EXPECT(dest.read()[0] == round);
  }
}

TEST(freeing_waits_for_a_gate_that_is_opened_late) {
  const Array<uint64_t> clear(1), signal(1);
  auto* source = static_cast<int*>(shmemx_calloc_gpu(2, sizeof(int)));
  const Plan plan;
  shmemx_plan_int_put_signal(plan, source + 1, source, 1, signal.data(), 0, SHMEMX_SIGNAL_ROUND, next());
  shmemx_plan_set_gate(plan, clear.data());
  plan.commit();
  if (me() == 0) shmemx_plan_fire_on_stream(plan, nullptr);
  settle();
  if (me() == 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1100));
    shmem_signal_set(clear.data(), 1, 0);
  }
  shmem_free(source);
  EXPECT(signal.read()[0] == (me() == 1 ? 1 : 0));
}

// These are more than any engine but the soft one has lanes for.
TEST(plans_fired_in_any_order_do_not_hold_each_other_up) {
  const std::vector<Plan> plans(56);
  const Array<uint64_t> signals(plans.size());
  for (size_t i = 0; i < plans.size(); ++i) {
    shmemx_plan_signal_op(plans[i], signals + i, 10 * i, SHMEMX_SIGNAL_ROUND, next());
    plans[i].commit(i == 0 ? "first of many" : i + 1 == plans.size() ? "last of many" : nullptr);
  }
  std::vector<size_t> order(plans.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::mt19937 random(me());
  for (int round = 1; round <= 2; ++round) {
    for (const size_t i : order) fire_and_wait(kThread, plans[i]);
    std::shuffle(order.begin(), order.end(), random);
  }
  settle();
  const std::vector<uint64_t> seen = signals.read();
  for (size_t i = 0; i < plans.size(); ++i) EXPECT(seen[i] == 10 * i + 2);
}

// Each round overwrites the last, so the data may be ahead of its signal, but never behind.
__global__ void fire_many(shmemx_plan_t plan, uint64_t* words, uint64_t rounds, int* line) {
  for (uint64_t round = 1; round <= rounds; ++round) {
    words[0] = round;
    CLAIM(line, shmemx_plan_fire(plan) == round);
    const uint64_t signalled = shmem_signal_fetch(words + 2);
    CLAIM(line, *static_cast<volatile uint64_t*>(words + 1) >= signalled);
    shmemx_plan_wait(plan, round);
  }
  CLAIM(line, shmem_signal_wait_until(words + 2, SHMEM_CMP_GE, rounds) == rounds && words[1] == rounds);
}

// The default is past what any engine arms ahead, and past the rewinding of a NIC's counter.
TEST(no_round_is_lost_when_firing_outruns_the_arming) {
  const char* given = std::getenv("KSHMEM_TEST_ROUNDS");
  const uint64_t rounds = given != nullptr ? std::strtoull(given, nullptr, 10) : 4500;
  const Array<uint64_t> words(3);
  const Verdict verdict(kThread);
  const Plan plan;
  shmemx_plan_uint64_put_signal(plan, words + 1, words + 0, 1, words + 2, 0, SHMEMX_SIGNAL_ROUND, next());
  plan.commit("long run");
  shmemx::launch(fire_many, 1, 1, nullptr, plan.handle(), words.data(), rounds, verdict.line());
  EXPECT_CLAIMS(verdict);
}

__global__ void fire_unheeding(shmemx_plan_t plan, int times) {
  for (int i = 0; i < times; ++i) shmemx_plan_fire(plan);
}

TEST(many_threads_fire_one_plan_without_waiting) {
  const Array<uint64_t> signal(1);
  const Plan plan;
  shmemx_plan_signal_op(plan, signal.data(), 0, SHMEMX_SIGNAL_ROUND, next());
  plan.commit();
  shmemx::launch(fire_unheeding, 2, 40, nullptr, plan.handle(), 3);
  shmemx_plan_wait_on_stream(plan, SHMEMX_ALL_ROUNDS, nullptr);
  settle();
  EXPECT(signal.read()[0] == 240);
}

// The plan of the last turn is still armed when the program finalizes.
TEST(rounds_that_were_armed_and_never_fired_write_nothing) {
  constexpr size_t kCount = 3 << 20;
  const Array<uint8_t> source(kCount);
  source.write(bytes_of(1, kCount));
  for (int turn = 0; turn < 5; ++turn) {
    note("turn", turn);
    auto* dest = static_cast<uint8_t*>(shmemx_calloc_gpu(kCount + 8, 1));
    shmemx_plan_t plan = shmemx_plan_create();
    shmemx_plan_putmem_signal(plan, dest + 8, source.data(), kCount, reinterpret_cast<uint64_t*>(dest), 1,
                              SHMEM_SIGNAL_SET, next());
    shmemx_plan_commit(plan);
    if (turn >= 2) fire_and_wait(kBlock, plan);
    settle();
    std::vector<uint8_t> bytes(kCount + 8);
    shmemx::copy(dest, bytes.data(), bytes.size());
    settle();
    if (turn % 2 == 0) shmemx_plan_destroy(plan);
    shmem_free(dest);
    EXPECT(shmemx_malloc_gpu(kCount + 8) == dest);
    if (turn % 2 != 0) shmemx_plan_destroy(plan);
    settle();
    shmemx::copy(bytes.data(), dest, bytes.size());
    EXPECT(bytes == std::vector<uint8_t>(kCount + 8));
    shmem_free(dest);
  }
  auto* word = static_cast<uint64_t*>(shmemx_malloc_gpu(8));
  shmemx_plan_t left_armed = shmemx_plan_create();
  shmemx_plan_signal_op(left_armed, word, 1, SHMEM_SIGNAL_SET, next());
  shmemx_plan_commit(left_armed);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv); }
