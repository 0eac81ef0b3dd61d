// A PE's registered memory, as the NIC reaches it while the PE may be stopped.
#pragma once

#include <memory>
#include <stdexcept>

#include "protocol.hpp"

namespace model {

// What the firmware knows by a number. It is in use while another object points to it.
struct Object {
  virtual ~Object() = default;
};

// A fault that hardware would not report. It ends the PE.
struct Breach : std::runtime_error {
  using runtime_error::runtime_error;
};

// A call that the driver or the firmware turns down.
struct Refusal : std::runtime_error {
  Refusal(int error, const std::string& cause, u8 status = 0) : runtime_error(cause), error(error), status(status) {}
  int error;
  u8 status;
};

// The process that owns some memory has ended, and its socket has yet to say so.
struct Ended {};

// Aligned words are read and written whole, and a write has landed when it returns.
struct Memory : Object {
  virtual void read(u64 offset, void* to, u64 bytes) = 0;
  virtual void write(u64 offset, const void* from, u64 bytes) = 0;
  u64 size = 0;
  bool writable = false;
};

struct Span {
  std::shared_ptr<Memory> memory;
  u64 offset = 0, bytes = 0;

  void read(u64 at, void* to, u64 count) const { memory->read(offset + at, to, count); }
  void write(u64 at, const void* from, u64 count) const { memory->write(offset + at, from, count); }
};

class Mapping {
 public:
  Mapping(const Descriptor& file, u64 offset, u64 bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();
  char* start() const { return pages_ + skipped_; }

 private:
  u64 skipped_, bytes_;
  char* pages_;
};

// In the PE: fills in the backing of the message's range, and returns the file to send with it, if any.
Descriptor export_memory(Message& range);
// In the NIC.
std::shared_ptr<Memory> import_memory(const Message& range, const Descriptor& file, pid_t owner);

// The same for CUDA's memory, in a build that has CUDA.
Descriptor export_from_cuda(Message& range);
std::shared_ptr<Memory> import_from_cuda(const Backing& backing, const Descriptor& file);

}  // namespace model
