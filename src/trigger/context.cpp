#include "context.hpp"

#include <algorithm>

namespace kshmem {

bool Program::touches(Address address, u64 bytes) const {
  const auto overlaps = [&](Address other, u64 length) { return other < address + bytes && address < other + length; };
  return (gate && overlaps(*gate, sizeof(u64))) || std::ranges::any_of(steps, [&](const Step& step) {
           const u64 length = length_of(step);
           return overlaps(step.remote, length) ||
                  ((!step.is_amo() || step.command.fetches()) && overlaps(step.local, length));
         });
}

void TriggerContext::write(void* gpu, const void* from, u64 bytes) const {
  parts_.channels[0].put(parts_.node.my_pe(), address_of(gpu),
                         {const_cast<char*>(static_cast<const char*>(from)), false}, bytes, Completion::blocking);
}

void TriggerContext::read(void* to, const void* gpu, u64 bytes, int pe) const {
  parts_.channels[0].get(pe, address_of(gpu), {static_cast<char*>(to), false}, bytes, Completion::blocking);
}

u64 TriggerContext::update(void* gpu, Atomic op, u64 operand, u32 size) const {
  u64 old = 0;
  parts_.channels[0].amo(parts_.node.my_pe(), Command::amo(op, size, Command::kFetch), address_of(gpu), operand, 0,
                         {reinterpret_cast<char*>(&old), false}, Completion::blocking);
  return old;
}

bool TriggerContext::await(Clock::duration patience, const std::function<bool()>& done) const {
  const Clock::time_point start = Clock::now();
  for (Backoff backoff; !done(); backoff.pause()) {
    if (Clock::now() - start > patience) return done();
    if (parts_.channels.progress()) backoff.reset();
  }
  return true;
}

void TriggerContext::note_chunks(const std::vector<VaReservation::Chunk>& chunks) {
  const std::lock_guard lock(mutex_);
  if (chunks.size() != chunks_.size()) chunks_ = chunks;
}

std::optional<VaReservation::Chunk> TriggerContext::chunk_at(Address address) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(chunks_, [&](VaReservation::Chunk chunk) {
    return address - make_address(kGpuHeap, chunk.offset) < chunk.bytes;
  });
  return found != chunks_.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Step> TriggerContext::pieces(const Program& program, u64 largest) const {
  const auto room_at = [&](Address address) {
    const auto chunk = chunk_at(address);
    return chunk ? chunk->offset + chunk->bytes - offset_of(address) : 0;
  };
  std::vector<Step> result;
  for (Step step : program.steps) {
    if (step.is_amo()) {
      if (room_at(step.remote) == 0) return {};
      result.push_back(step);
      continue;
    }
    for (u64 left = step.amount; left != 0;
         left -= step.amount, step.remote += step.amount, step.local += step.amount) {
      step.amount = std::min({left, largest, room_at(step.remote), room_at(step.local)});
      if (step.amount == 0) return {};
      result.push_back(step);
    }
  }
  return result;
}

}  // namespace kshmem
