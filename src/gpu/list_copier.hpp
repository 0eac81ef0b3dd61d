// A copier that gathers runs of copies into lists, so that they cost one launch and not a driver call each. The copy
// engines get the very large copies, the lone small ones, and a list whose kernel does not start in time.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <vector>

#include "disjoint_ranges.hpp"
#include "gpu.hpp"
#include "src/support/backoff.hpp"
#include "src/support/pages.hpp"

namespace kshmem {

class ListCopier final : public GpuCopier {
 public:
  // It and its siblings are made and destroyed by the application's threads, since they pin memory.
  using Pin = std::function<std::shared_ptr<void>(std::span<char> memory)>;
  // Whether a kernel of any context can address some GPU memory. That of cudaMalloc belongs to one context.
  using Reaches = std::function<bool(const void* gpu)>;
  ListCopier(std::unique_ptr<GpuCopier> engines, Reaches reaches, Pin pin);
  ~ListCopier() override;

  void write(void* gpu, const void* pinned, u64 bytes) override { add(kInward, Kind::small, gpu, pinned, bytes); }
  void copy(void* gpu, const void* other_gpu, u64 bytes) override { add(kInward, Kind::within, gpu, other_gpu, bytes); }
  void read(void* pinned, const void* gpu, u64 bytes) override { add(kOutward, Kind::small, pinned, gpu, bytes); }
  void mark(Queue queue, u64* pinned_word, u64 value) override;
  void poll() override;

  void serve_inbox(Control* control, Pinned* pinned) override { engines_->serve_inbox(control, pinned); }
  bool serve_inbox_promptly(Control* control, Pinned* pinned, u64* done, u64 value) override {
    return engines_->serve_inbox_promptly(control, pinned, done, value);
  }
  void launch_list(Queue queue, CopyList::Launch launch) override { engines_->launch_list(queue, launch); }
  void admit_network_writes() override { engines_->admit_network_writes(); }
  std::unique_ptr<GpuCopier> sibling(bool own_queues) const override {
    return std::make_unique<ListCopier>(engines_->sibling(own_queues), reaches_, pin_);
  }

 private:
  enum class Kind : u8 { small, large, within, mark };
  struct Entry {
    Kind kind;
    char* to;  // a mark's word
    const char* from;
    u64 bytes;  // a mark's value
  };
  // A queue's work is done in order, so either its list or the engines are at work.
  struct Side {
    std::deque<Entry> waiting;
    std::size_t listed = 0;  // the first so many of those are in the list
    CopyList::Launch launch{};
    bool launched = false;  // and its kernel has yet to end
    Clock::time_point deadline;
    bool unmarked = false;  // of the engines' work, as are these
    u64* last_mark = nullptr;
    u64 last_value = 0, own_marks = 0;
  };
  struct Shared {
    CopyList lists[2];
    alignas(128) u64 marks[2];
  };

  Shared& shared() const { return *reinterpret_cast<Shared*>(pages_.data()); }
  void add(Queue queue, Kind kind, void* to, const void* from, u64 bytes);
  void give_to_engines(Queue queue, const Entry& entry);
  bool engines_are_idle(Queue queue);
  bool kernel_has_ended(Queue queue);
  static u64 weight_of_first(const Side& side, std::size_t count);
  std::size_t without_overlap(const Side& side, std::size_t count);
  void launch(Queue queue, std::size_t count);
  bool finish_list(Queue queue);
  void advance(Queue queue);

  std::unique_ptr<GpuCopier> engines_;
  Reaches reaches_;
  Pin pin_;
  Pages pages_{sizeof(Shared)};
  std::shared_ptr<void> pinned_;
  Side sides_[2];
  DisjointRanges destinations_;
};

}  // namespace kshmem
