// The main program's image as a symmetric space. To share its variables, their pages are replaced with shared ones,
// once for the life of the process. Its constants stay where they are, and can only be read.
#pragma once

#include "host_backing.hpp"
#include "program.hpp"
#include "segment.hpp"

namespace kshmem {

class Globals final : public HostBacking {
 public:
  Globals() : HostBacking(1) {}

  char* start() const { return image_.start; }
  u64 capacity() const override { return image_.bytes; }
  u64 available() const override { return image_.bytes; }
  // The ranges that hold variables, in order.
  std::vector<Chunk> variables() const;

  // A PE that is alone on its node leaves its variables as they are.
  void share(bool wanted) { wanted_ = wanted; }
  // Maps a second view of the image, if the variables are shared.
  Descriptor create(char* at, u64 bytes) override;
  void attach(char* at, u64 bytes, int fd) override;

  // To be called if a NIC may read and write the variables' pages.
  void expect_pinning() const;

 private:
  void move_into_shared_memory(char* view);
  void map_constants(char* view) const;

  const Image image_ = program_image();
  bool wanted_ = false;
  Descriptor file_;
};

}  // namespace kshmem
