// Removes the file of an shm endpoint however this process ends. Peers open it by name at any time, so it cannot be
// removed ahead, and libfabric leaves it behind when a PE is killed or fails.
#pragma once

#include <string_view>

namespace kshmem::ofi {

class Sweeper {
 public:
  Sweeper() = default;
  Sweeper(const Sweeper&) = delete;
  Sweeper& operator=(const Sweeper&) = delete;
  ~Sweeper();

  // Does nothing for the address of another provider, or where there is no shell.
  void watch(std::string_view address);

 private:
  int pipe_ = -1;
};

}  // namespace kshmem::ofi
