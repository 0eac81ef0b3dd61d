// The buffers in which batches travel. Those for sending come in two sizes and are shared out so that no PE, however
// slow, can hold them all.
#pragma once

#include <algorithm>
#include <vector>

#include "src/channel/op.hpp"
#include "src/support/pages.hpp"
#include "wire.hpp"

namespace kshmem {

// What the events of a transport point to.
struct EventTag {
  enum class Kind : u8 { send, receive, transfer };
  Kind kind = Kind::send;
};

namespace am {

struct Batch : EventTag {
  char* data = nullptr;
  u32 capacity = 0, bytes = 0;
  int pe = 0;                            // the other end
  u64 read_ticket = 0;                   // it may leave once the copier has read this far,
  u32 transfers = 0;                     // and none of the network's own transfers that it announces is left
  CompletionCounter* counted = nullptr;  // the latest that waits for its acknowledgement
  wire::Header header{};

  u32 room() const { return capacity - bytes; }
  template <class T>
  void append(const T& value) {
    std::memcpy(data + bytes, &value, sizeof(T));
    bytes += sizeof(T);
  }
};

class BufferPool {
 public:
  enum Size : u8 { kSmall, kLarge, kSizes };
  static constexpr u32 kSmallBytes = 8 << 10;

  // A channel has `large` buffers to send in and `receiving` to receive in, and small ones in step with the PEs.
  BufferPool(int n_pes, std::size_t large, std::size_t receiving)
      : small_(std::min<std::size_t>(64 + 2 * static_cast<std::size_t>(n_pes), 1024)),
        memory_(small_ * kSmallBytes + (large + receiving) * wire::kBatchBytes),
        batches_(small_ + large + receiving) {
    char* next = memory_.data();
    for (std::size_t i = 0; i < batches_.size(); next += batches_[i++].capacity) {
      batches_[i].kind = i < small_ + large ? EventTag::Kind::send : EventTag::Kind::receive;
      batches_[i].data = next;
      batches_[i].capacity = i < small_ ? kSmallBytes : wire::kBatchBytes;
    }
    // The last to be given back is the first to be taken, so a light load touches few pages.
    std::for_each(batches_.rbegin(), batches_.rend(), [&](Batch& batch) { give_back(batch); });
    sending_bytes_ = small_ * kSmallBytes + large * wire::kBatchBytes;
  }

  std::span<char> memory() const { return {memory_.data(), memory_.size()}; }
  std::span<char> memory_for_sending() const { return memory().first(round_up(sending_bytes_, page_size())); }
  std::size_t count() const { return batches_.size(); }
  static Size size_of(const Batch& batch) { return batch.capacity == kSmallBytes ? kSmall : kLarge; }

  // Null unless more are free than the PE has `held` already, beside `reserved`.
  Batch* take(Size size, u32 held, u32 reserved = 0) {
    std::vector<Batch*>& free = free_[size];
    if (free.size() <= std::size_t{held} + reserved) return nullptr;
    Batch* batch = free.back();
    free.pop_back();
    return batch;
  }
  void give_back(Batch& batch) {
    (batch.kind == EventTag::Kind::send ? free_[size_of(batch)] : unposted).push_back(&batch);
  }

  std::vector<Batch*> unposted;  // for receiving

 private:
  std::size_t small_, sending_bytes_ = 0;
  Pages memory_;
  std::vector<Batch> batches_;
  std::vector<Batch*> free_[kSizes];
};

}  // namespace am
}  // namespace kshmem
