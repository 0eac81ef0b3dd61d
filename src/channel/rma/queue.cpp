#include "queue.hpp"

namespace kshmem {

void RmaQueue::add(const Load& load) {
  if (load.batch != nullptr) ++load.batch->transfers;
  if (load.outstanding != nullptr) ++*load.outstanding;
  loads_.push_back({load, load.trial ? 0 : (load.transfer.write ? sources_ : tracker_).open(), false});
}

bool RmaQueue::advance() {
  bool moved = false;
  for (Entry& entry : loads_) {
    if (entry.started || !aggregator_.completed(entry.load.transfer.pe, entry.load.after)) continue;
    try {
      entry.started = aggregator_.transport()->transfer(entry.load.transfer, &entry);
    } catch (const std::exception& error) {
      finish({&entry, 0, error.what()});
      return true;
    }
    if (!entry.started) break;
    moved = true;
  }
  return moved;
}

void RmaQueue::finish(const Transport::Event& event) {
  const auto* entry = static_cast<const Entry*>(event.tag);
  const Load& load = entry->load;
  if (event.failure != nullptr && !load.trial) {
    throw Error("a ", load.transfer.write ? "write to" : "read from", " the heap of PE ", load.transfer.pe,
                " failed: ", event.failure, "; has that PE ended? If not, try KSHMEM_REGISTER=off");
  }
  if (event.failure != nullptr) trial_failure_ = event.failure;
  if (load.on_gpu && !load.transfer.write && event.failure == nullptr) {
    const auto admit = [&] { copier_.admit_network_writes(); };
    if (load.trial) {
      trial_failure_ = attempt(admit);
    } else {
      admit();
    }
  }
  if (load.batch != nullptr) --load.batch->transfers;
  if (load.outstanding != nullptr) --*load.outstanding;
  if (!load.trial) (load.transfer.write ? sources_ : tracker_).close(entry->tracker_id);
  loads_.remove_if([&](const Entry& other) { return &other == entry; });
}

}  // namespace kshmem
