// The direct path's copy by TMA, for a block that has lent the library shared memory. The block's first thread drives
// it, and may leave stores on their way.
#pragma once

#include "../abi/state.hpp"
#include "../group.hpp"

namespace kshmem {
namespace device {
namespace tma {

// Enough to copy from or to the program's own shared memory, and enough to pass global memory through.
constexpr u32 kLeastLoan = 1 << 10, kLeastStagingLoan = 32 << 10;

#ifdef KSHMEM_HAS_TMA

// Below these sizes the threads' own loads and stores are sooner done.
constexpr u32 kLeastBytes = 1 << 10, kLeastStagedBytes = 8 << 10;
constexpr u32 kSlots = 6;

// It heads the lent memory.
struct Loan {
  u64 key;
  u64 barriers[kSlots];
  u32 parities;    // a bit for each barrier
  u32 slot_bytes;  // 0 if there is too little room to stage
};

// A variable in shared memory would take room from every kernel, so blocks list their loans in global memory.
KSHMEM_DEVICE u64 block_key() {
  const u64 block = (u64{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return (stir(stir(platform::grid_id()) + platform::shared_bytes()) | u64{1} << 63) ^ block;
}
KSHMEM_DEVICE LoanEntry& entry_for(u64 key) { return platform::state().control()->loans[key % kLoanEntries]; }

// Null if the block has none. An entry counts only if this block has written it, so a cache may answer. Two grids may
// have the same key, so the loan itself has the last word.
KSHMEM_DEVICE Loan* find_loan() {
  const u64 key = block_key();
  if (platform::load_cached(&entry_for(key).key) != key) return nullptr;
  auto* loan = reinterpret_cast<Loan*>(platform::load_cached(&entry_for(key).loan));
  return platform::is_shared(loan) && loan->key == key ? loan : nullptr;
}

KSHMEM_DEVICE bool may_have_loan() {
  return platform::shared_bytes() >= kLeastLoan && platform::state().control() != nullptr;
}
KSHMEM_DEVICE bool has_loan() { return may_have_loan() && find_loan() != nullptr; }

// A block whose entry is taken, or whose memory will not do, copies in the ordinary way.
KSHMEM_DEVICE void lend(void* memory, u64 bytes) {
  if (Block::rank() != 0 || !may_have_loan()) return;
  if (!platform::is_shared(memory) || address_bits(memory) % 16 != 0 || bytes < kLeastLoan) return;
  const u64 key = block_key();
  if (platform::atomic_compare_swap(&entry_for(key).key, u64{0}, key) != 0) return;
  Loan& loan = *static_cast<Loan*>(memory);
  loan.key = key;
  loan.parities = 0;
  loan.slot_bytes = bytes < kLeastStagingLoan ? 0 : static_cast<u32>(bytes - 256) / kSlots / 128 * 128;
  for (u64& barrier : loan.barriers) platform::open_tma_barrier(platform::shared_address(&barrier));
  platform::store_relaxed(&entry_for(key).loan, address_bits(memory));
}

KSHMEM_DEVICE void take_back() {
  Loan* loan = Block::rank() == 0 && may_have_loan() ? find_loan() : nullptr;
  if (loan == nullptr) return;
  platform::await_tma_stores();
  for (u64& barrier : loan->barriers) platform::close_tma_barrier(platform::shared_address(&barrier));
  LoanEntry& entry = entry_for(loan->key);
  loan->key = 0;
  platform::store_relaxed(&entry.loan, u64{0});
  platform::fence_device();  // pairs with the next block's swap
  platform::store_relaxed(&entry.key, u64{0});
}

// All slots but one are being loaded while that one is stored. One thread's instructions bound the speed, so the slots
// are unrolled.
KSHMEM_DEVICE void stage(Loan& loan, char* to, const char* from, u64 bytes) {
  const platform::SharedAddress barriers = platform::shared_address(loan.barriers),
                                slots = (platform::shared_address(&loan + 1) + 127) / 128 * 128;
  const u32 piece = loan.slot_bytes;
  u32 parities = loan.parities;
  auto unloaded = static_cast<long long>(bytes), unstored = unloaded;
  const auto next = [=](long long left) { return static_cast<u32>(smaller<long long>(piece, left)); };
  const auto load = [&](u32 slot) {
    if (unloaded > 0) platform::tma_load(slots + slot * piece, from, next(unloaded), barriers + 8 * slot);
    from += piece;
    unloaded -= piece;
  };
  platform::await_tma_sources<0>();
  KSHMEM_UNROLL
  for (u32 slot = 0; slot + 1 < kSlots; ++slot) load(slot);
  KSHMEM_NO_UNROLL
  while (unstored > 0) {
    KSHMEM_UNROLL
    for (u32 slot = 0; slot < kSlots; ++slot, to += piece, unstored -= piece) {
      if (unstored <= 0) break;
      platform::await_tma_load(barriers + 8 * slot, parities >> slot & 1);
      parities ^= 1U << slot;
      platform::tma_store(to, slots + slot * piece, next(unstored));
      platform::await_tma_sources<1>();
      load((slot + kSlots - 1) % kSlots);
    }
  }
  loan.parities = parities;
}

// For all of a block, which must then be synchronized.
KSHMEM_DEVICE void copy(Loan& loan, char* to, const char* from, u64 bytes, bool deferred) {
  platform::fence_for_tma();
  Block::sync();
  if (Block::rank() != 0) return;
  if (platform::is_shared(to)) {
    const platform::SharedAddress barrier = platform::shared_address(loan.barriers);
    platform::tma_load(platform::shared_address(to), from, static_cast<u32>(bytes), barrier);
    platform::await_tma_load(barrier, loan.parities & 1);
    loan.parities ^= 1;
  } else if (platform::is_shared(from)) {
    platform::tma_store(to, platform::shared_address(from), static_cast<u32>(bytes));
  } else {
    stage(loan, to, from, bytes);
  }
  if (!deferred) platform::await_tma_stores();
}

// Returns false, on all of the block, if the threads are to copy it themselves.
KSHMEM_APART bool copy_if_lent(char* to, const char* from, u64 bytes, bool deferred) {
  if (bytes < kLeastBytes) return false;
  const bool staged = !platform::is_shared(to) && !platform::is_shared(from);
  if ((address_bits(to) | address_bits(from) | bytes) % 16 != 0 || (staged && bytes < kLeastStagedBytes)) return false;
  Loan* loan = find_loan();
  if (loan == nullptr || (staged ? loan->slot_bytes == 0 : platform::is_shared(to) && platform::is_shared(from)))
    return false;
  copy(*loan, to, from, bytes, deferred);
  return true;
}

KSHMEM_DEVICE bool try_copy(Block /*group*/, char* to, const char* from, u64 bytes, bool deferred) {
  return platform::shared_bytes() >= kLeastLoan && copy_if_lent(to, from, bytes, deferred);
}

KSHMEM_DEVICE void complete() { platform::await_tma_stores(); }

#else

KSHMEM_DEVICE bool has_loan() { return false; }
KSHMEM_DEVICE void lend(void* /*memory*/, u64 /*bytes*/) {}
KSHMEM_DEVICE void take_back() {}
KSHMEM_DEVICE void complete() {}

#endif

// Several warps or threads would need the same memory at once.
template <class Group>
KSHMEM_DEVICE bool try_copy(Group /*group*/, char* /*to*/, const char* /*from*/, u64 /*bytes*/, bool /*deferred*/) {
  return false;
}

}  // namespace tma
}  // namespace device
}  // namespace kshmem
