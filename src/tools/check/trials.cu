#include <shmemx.h>

#include <algorithm>
#include <vector>

#include "trials.hpp"

namespace kshmem::check {
namespace {

#ifdef KSHMEM_CPU_KERNELS
constexpr bool kEmulated = true;
#else
constexpr bool kEmulated = false;
#endif

// A block has several warps, so that the one that signals is not the only one to store.
constexpr unsigned kWords = 512, kThreads = kEmulated ? 8 : 256, kAdders = kEmulated ? 2 : 32;
constexpr size_t kLarge = kEmulated ? 1 << 20 : 32 << 20;

using Total = unsigned long long;

struct Words {
  uint64_t met[2], signal, mark, counter;
  Total tickets, errors;
};

struct Area {
  uint64_t data[kWords], source[kWords], fetched[kWords];
  Words words;
};

// The partners wait for each other, and swap one bit. Neither can be two rounds ahead.
__device__ bool meet(Words* words, uint64_t round, bool bit, int partner) {
  uint64_t* word = &words->met[round % 2];
  shmem_uint64_p(word, 2 * round + (bit ? 1 : 0), partner);
  return shmem_signal_wait_until(word, SHMEM_CMP_GE, 2 * round) % 2 != 0;
}

__device__ void fill(uint64_t* words, uint64_t value) {
  for (unsigned i = threadIdx.x; i < kWords; i += blockDim.x) words[i] = value;
  __syncthreads();
}

__device__ void expect(Area* area, const uint64_t* words, uint64_t value) {
  __syncthreads();
  for (unsigned i = threadIdx.x; i < kWords; i += blockDim.x) {
    if (words[i] != value) atomicAdd(&area->words.errors, Total{1});
  }
  __syncthreads();
}

// Data must be there when its flag is, whichever call orders the two. A quiet also frees the source of a put, and
// delivers a get.
__global__ void pass_messages(Area* area, Trial trial, bool with_fences, int partner, uint64_t round, uint64_t end) {
  const bool leader = threadIdx.x == 0;
  for (; round < end; ++round) {
    fill(area->source, round);
    if (trial == Trial::signal) {
      const bool adds = round % 2 != 0;
      shmemx_putmem_signal_block(area->data, area->source, sizeof(area->data), &area->words.signal, adds ? 1 : round,
                                 adds ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET, partner);
    } else {
      shmemx_putmem_nbi_block(area->data, area->source, sizeof(area->data), partner);
      if (leader && trial == Trial::quiet) shmem_quiet();
      if (leader && trial == Trial::fence && with_fences) shmem_fence();
      __syncthreads();
      if (trial == Trial::quiet) fill(area->source, 0);
      if (leader) shmem_uint64_p(&area->words.signal, round, partner);
    }
    if (leader) shmem_signal_wait_until(&area->words.signal, SHMEM_CMP_GE, round);
    expect(area, area->data, round);
    if (trial == Trial::quiet) shmemx_getmem_nbi_block(area->fetched, area->data, sizeof(area->data), partner);
    if (leader) shmem_quiet();
    if (trial == Trial::quiet) expect(area, area->fetched, round);
    if (leader) meet(&area->words, round, false, partner);
    __syncthreads();
  }
}

// Each stores to the other and then loads its own word, so at least one must see the other's store.
__global__ void store_then_load(Words* words, bool with_fences, int partner, uint64_t round, uint64_t end) {
  for (; round < end; ++round) {
    shmem_uint64_p(&words->mark, round, partner);
    if (with_fences) shmem_quiet();
    const bool stale = *static_cast<volatile uint64_t*>(&words->mark) < round;
    if (meet(words, round, stale, partner) && stale) ++words->errors;
  }
}

// The word's own GPU and the other draw tickets from it at once.
__global__ void draw_tickets(Words* words, int owner, uint64_t rounds) {
  Total sum = 0;
  for (uint64_t round = 0; round < rounds; ++round) sum += shmem_uint64_atomic_fetch_add(&words->counter, 1, owner);
  atomicAdd(&words->tickets, sum);
}

__global__ void bounce(Words* words, bool serves, int partner, uint64_t round, uint64_t end) {
  for (; round < end; ++round) {
    if (serves) shmem_uint64_p(&words->mark, round, partner);
    shmem_signal_wait_until(&words->mark, SHMEM_CMP_GE, round);
    if (!serves) shmem_uint64_p(&words->mark, round, partner);
  }
}

std::vector<char> pattern(size_t bytes, uint64_t seed) {
  std::vector<char> values(bytes);
  for (size_t i = 0; i < bytes; ++i) values[i] = static_cast<char>((i + seed) * 0x9e3779b97f4a7c15 >> 56);
  return values;
}

std::vector<char> read(const char* gpu, size_t bytes) {
  std::vector<char> values(bytes);
  shmemx::copy(values.data(), gpu, bytes);
  return values;
}

template <class T>
T* or_fail(void* memory) {
  if (memory == nullptr) shmem_global_exit(1);  // the library has said why
  return static_cast<T*>(memory);
}

class KernelTrials final : public Trials {
 public:
  explicit KernelTrials(bool with_fences) : with_fences_(with_fences) {}
  KernelTrials(const KernelTrials&) = delete;
  KernelTrials& operator=(const KernelTrials&) = delete;
  ~KernelTrials() override {
    for (void* block : std::initializer_list<void*>{area_, source_, dest_, on_host_}) shmem_free(block);
  }

  bool emulated() const override { return kEmulated; }
  uint64_t bytes_of_a_round() const override { return kLarge; }

  void reset() override {
    const Words zeros{};
    shmemx::copy(&area_->words, &zeros, sizeof(zeros));
    host_errors_ = 0;
  }

  void run(Trial trial, int partner, uint64_t first, uint64_t rounds) override {
    const uint64_t end = first + rounds;
    switch (trial) {
      case Trial::later_load:
        shmemx::launch(store_then_load, 1, 1, nullptr, &area_->words, with_fences_, partner, first, end);
        break;
      case Trial::atomics:
        shmemx::launch(draw_tickets, 1, kAdders, nullptr, &area_->words, std::min(me_, partner), rounds);
        break;
      case Trial::transfers:
        for (uint64_t round = first; round < end; ++round) transfer(partner, round);
        break;
      case Trial::round_trip:
        shmemx::launch(bounce, 1, 1, nullptr, &area_->words, me_ <= partner, partner, first, end);
        break;
      case Trial::bandwidth:
        for (uint64_t round = first; round < end; ++round)
          shmemx_putmem_nbi_on_stream(dest_, source_, kLarge, partner, nullptr);
        break;
      default: shmemx::launch(pass_messages, 1, kThreads, nullptr, area_, trial, with_fences_, partner, first, end);
    }
    complete();
  }

  uint64_t errors(Trial trial, int partner, uint64_t rounds) override {
    Words mine{}, theirs{};
    shmemx::copy(&mine, &area_->words, sizeof(mine));
    if (trial != Trial::atomics || partner < me_) return mine.errors + host_errors_;
    if (partner != me_) shmem_getmem(&theirs, &area_->words, sizeof(theirs), partner);
    const uint64_t drawn = rounds * kAdders * (partner == me_ ? 1 : 2);
    return mine.counter == drawn && mine.tickets + theirs.tickets == drawn * (drawn - 1) / 2 ? 0 : 1;
  }

  uint64_t run_collectives() override {
    const int pes = shmem_n_pes();
    auto *dest = reinterpret_cast<int*>(dest_), *source = reinterpret_cast<int*>(source_);
    uint64_t wrong = 0;
    for (const size_t count : {size_t{3}, size_t{1001}, size_t{200003}}) {
      std::vector<int> values(count, me_ % 100 + 1);
      shmemx::copy(source, values.data(), count * sizeof(int));
      const auto count_wrong = [&](int expected) {
        shmemx::copy(values.data(), dest, count * sizeof(int));
        wrong += count - static_cast<size_t>(std::count(values.begin(), values.end(), expected));
        shmemx_barrier_all_on_stream(nullptr);
      };
      shmemx_barrier_all_on_stream(nullptr);
      shmemx_int_sum_reduce_on_stream(SHMEM_TEAM_WORLD, dest, source, count, nullptr);
      count_wrong(pes / 100 * 5050 + pes % 100 * (pes % 100 + 1) / 2);
      shmemx_int_broadcast_on_stream(SHMEM_TEAM_WORLD, dest, source, count, pes - 1, nullptr);
      count_wrong((pes - 1) % 100 + 1);
    }
    complete();
    return wrong;
  }

 private:
  static void complete() {
    shmemx_quiet_on_stream(nullptr);
    shmemx::synchronize();
  }

  // Data goes out one way and comes back another, at odd sizes and addresses. Only this PE uses that part of the
  // partner's memory, so the two need not meet.
  void transfer(int partner, uint64_t round) {
    const size_t sizes[] = {1, 13, 4099, 70001, 600011}, bytes = sizes[round % 5];
    char *there = dest_ + round % 7, *here = source_ + round % 3;
    std::vector<char> sent = pattern(bytes, round), back(bytes);
    shmemx::copy(here, sent.data(), bytes);
    shmemx_putmem_on_stream(there, here, bytes, partner, nullptr);
    complete();
    shmem_getmem(back.data(), there, bytes, partner);
    host_errors_ += back == sent ? 0 : 1;

    sent = pattern(bytes, ~round);
    shmem_putmem(there, sent.data(), bytes, partner);
    shmem_putmem(on_host_, sent.data(), bytes, partner);
    shmem_quiet();
    shmemx_getmem_on_stream(here, there, bytes, partner, nullptr);
    shmem_getmem(back.data(), on_host_, bytes, partner);
    host_errors_ += back == sent && read(here, bytes) == sent ? 0 : 1;
  }

  bool with_fences_;
  int me_ = shmem_my_pe();
  Area* area_ = or_fail<Area>(shmemx_malloc_gpu(sizeof(Area)));
  char *source_ = or_fail<char>(shmemx_malloc_gpu(kLarge)), *dest_ = or_fail<char>(shmemx_malloc_gpu(kLarge));
  char* on_host_ = or_fail<char>(shmem_malloc(1 << 20));
  uint64_t host_errors_ = 0;
};

}  // namespace

std::unique_ptr<Trials> make_trials(bool with_fences) { return std::make_unique<KernelTrials>(with_fences); }

}  // namespace kshmem::check
