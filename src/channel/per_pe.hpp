// State for each PE that is made on first use, so that a PE that is never talked to costs one pointer.
#pragma once

#include <memory>
#include <vector>

namespace kshmem {

template <class T>
class PerPe {
 public:
  explicit PerPe(int n_pes) : items_(static_cast<std::size_t>(n_pes)) {}

  T& operator[](int pe) {
    auto& item = items_[pe];
    if (!item) [[unlikely]]
      item = std::make_unique<T>();
    return *item;
  }
  bool has(int pe) const { return items_[pe] != nullptr; }

 private:
  std::vector<std::unique_ptr<T>> items_;
};

}  // namespace kshmem
