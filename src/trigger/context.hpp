// What the parts of the triggered path share: this PE's slots, and the means to change them while kernels run.
#pragma once

#include <mutex>

#include "src/channel/channels.hpp"
#include "src/memory/va_reservation.hpp"

namespace kshmem {

// The bytes that it touches at either end.
inline u64 length_of(const Step& step) { return step.is_amo() ? step.command.size() : step.amount; }

// A backend cannot have what a slot needs. Unlike any other error, it leaves the job sound, and the proxy steps in.
struct CannotArm : Error {
  using Error::Error;
};

// For a step that only asks a driver for something, and so may fail without harm.
template <class Action>
auto arming_step(Action action) {
  try {
    return action();
  } catch (const std::exception& error) {
    throw CannotArm(error.what());
  }
}

// Returns what `arm` does, or false. Every other error goes on, and ends the job.
template <class Arm>
bool unless_it_cannot_arm(Arm arm) {
  try {
    return arm();
  } catch (const CannotArm&) {
    return false;
  }
}

// What one round does. Transfers come first.
struct Program {
  std::vector<Step> steps;
  std::optional<Address> gate;

  bool touches(Address address, u64 bytes) const;
};

class TriggerContext {
 public:
  struct Parts {
    Gpu& gpu;
    Channels& channels;
    const Node& node;
    const Spaces& spaces;
    Pinned& pinned;
    bool peers_are_direct;                        // those whose heaps are mapped
    std::function<void()> isolate;                // lets the proxy thread touch GPU memory
    std::function<void(const char* cause)> fail;  // ends the job, from any thread
  };

  explicit TriggerContext(Parts parts) : parts_(std::move(parts)) {}
  const Parts* operator->() const { return &parts_; }

  bool direct(int pe) const { return parts_.peers_are_direct && parts_.spaces[kGpuHeap].mapped(pe); }
  // These two point into GPU memory.
  Control* control() const { return reinterpret_cast<Control*>(parts_.spaces[kGpuHeap].base); }
  TriggerSlot* slot(u32 index) const { return &control()->triggers.slots[index]; }
  Doorbells& doorbells(u32 index) const { return parts_.pinned.doorbells[index]; }
  Address address_of(const void* gpu) const {
    return make_address(kGpuHeap, address_bits(gpu) - address_bits(control()));
  }

  // On this PE's GPU heap. Each takes effect before the next, and an update has when it returns the old value.
  void write(void* gpu, const void* from, u64 bytes) const;
  void read(void* to, const void* gpu, u64 bytes, int pe) const;
  u64 update(void* gpu, Atomic op, u64 operand, u32 size = 8) const;

  // Lends the proxy a hand meanwhile. Returns false if the time is up first.
  bool await(Clock::duration patience, const std::function<bool()>& done) const;

  void note_chunks(const std::vector<VaReservation::Chunk>& chunks);
  std::optional<VaReservation::Chunk> chunk_at(Address address) const;
  // Cuts transfers so that each lies in one chunk of the GPU heap at both ends. Empty if a step lies elsewhere.
  std::vector<Step> pieces(const Program& program, u64 largest) const;

 private:
  Parts parts_;
  mutable std::mutex mutex_;
  std::vector<VaReservation::Chunk> chunks_;
};

}  // namespace kshmem
