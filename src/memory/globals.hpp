// The main program's global variables as a symmetric space. To share them, their pages are replaced with those of a
// memory file, once for the life of the process.
#pragma once

#include <memory>

#include "host_backing.hpp"
#include "src/support/pages.hpp"

namespace kshmem {

class Globals final : public HostBacking {
 public:
  Globals();

  char* start() const { return start_; }
  u64 capacity() const override { return bytes_; }
  u64 available() const override { return bytes_; }
  // A PE that is alone on its node leaves its variables as they are.
  void share(bool wanted) { wanted_ = wanted; }
  // Maps a second view of the variables, if they are shared.
  Descriptor create(char* at, u64 bytes) override;

  // A child must not share its parent's variables, so it gets a copy taken just before the fork.
  void before_fork() noexcept;
  void after_fork(bool child) noexcept;

 private:
  void move_into_file();

  char* start_ = nullptr;
  u64 bytes_ = 0;
  bool wanted_ = false;
  Descriptor file_;
  std::unique_ptr<Pages> copy_;
};

}  // namespace kshmem
