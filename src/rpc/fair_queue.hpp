// Calls that wait their turn. The next is from the caller who has had the least time, however many it has queued.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "src/support/backoff.hpp"

namespace kshmem::rpc {

class FairQueue {
 public:
  // A caller saves up no time while it is away.
  void push(int pe, unsigned slot) {
    Account& account = accounts_[pe];
    if (account.slots.empty()) account.used = std::max(account.used, least_used_);
    account.slots.push_back(slot);
    ++waiting_;
  }

  std::optional<unsigned> pop() {
    if (waiting_ == 0) return std::nullopt;
    const auto rank = [](const auto& entry) { return std::pair(entry.second.slots.empty(), entry.second.used); };
    Account& next = std::ranges::min_element(accounts_, {}, rank)->second;
    least_used_ = next.used;
    const unsigned slot = next.slots.front();
    next.slots.pop_front();
    --waiting_;
    return slot;
  }

  void charge(int pe, Clock::duration time) { accounts_[pe].used += time; }

 private:
  struct Account {
    Clock::duration used{};
    std::deque<unsigned> slots;
  };

  std::map<int, Account> accounts_;
  Clock::duration least_used_{};
  std::size_t waiting_ = 0;
};

}  // namespace kshmem::rpc
