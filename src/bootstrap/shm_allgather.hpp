// A file in memory through which the PEs of one machine gather. PMIx keeps all that it has ever carried, and sends it
// again with each gather, so a program that often starts anew would grow and slow down.
#pragma once

#include <string>

#include "src/support/descriptor.hpp"

namespace kshmem {

class ShmAllgather {
 public:
  // Each of these two throws if it cannot be had.
  static ShmAllgather make();
  static ShmAllgather open(const std::string& address);
  // Only of the one that was made.
  std::string address() const;

  // A barrier must come between the two. Nobody can then be more than a round ahead, so a PE has two places.
  void write(int pe, unsigned round, const std::string& bytes) const;
  std::string read(int pe, unsigned round) const;

 private:
  explicit ShmAllgather(Descriptor file) : file_(std::move(file)) {}

  Descriptor file_;
};

}  // namespace kshmem
