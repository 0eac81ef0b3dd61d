#include "vigil.hpp"

namespace kshmem {

void Vigil::note(const Stall& stall) {
  const Caller* caller = Caller::innermost;
  if (caller == nullptr) return;
  Vigils& vigils = caller->vigils_;
  const std::lock_guard lock(vigils.mutex_);
  if (std::exchange(vigils_, &vigils) == nullptr) {
    entry_ = vigils.entries_.insert(vigils.entries_.end(),
                                    {caller->call_, stall, std::chrono::steady_clock::now(), ++vigils.serial_});
  }
  entry_->stall = stall;
}

void Vigil::end() {
  const std::lock_guard lock(vigils_->mutex_);
  vigils_->entries_.erase(entry_);
}

}  // namespace kshmem
