#include "status_exchange.hpp"

namespace kshmem {
namespace {

constexpr u64 kOffset = offsetof(HostHead, status);
constexpr u64 kSilentRounds = 4;

// A status that was never posted is all zeros, and is whole too.
u64 check_of(const PeerStatus& status) {
  std::array<u64, sizeof(PeerStatus) / sizeof(u64)> words{};
  std::memcpy(words.data(), &status, sizeof(words));
  u64 check = 0;
  for (const u64 word : std::span(words).subspan(1)) check = stir(check + word);
  return check;
}

}  // namespace

void StatusExchange::post(PeerStatus status) {
  status.check = check_of(status);
  const auto write = [&] { std::memcpy(heap_.base + kOffset, &status, sizeof(status)); };
  if (channel_.transport() == nullptr) return write();
  channel_.unless_blocked(write);  // the proxy reads it for others
}

const PeerStatus* StatusExchange::latest(int pe) {
  Reading& reading = readings_[pe];
  if (std::exchange(reading.asked, round_) != round_) {
    PeerStatus copy{};
    const char* mapped = heap_.of(pe);
    if (mapped != nullptr) std::memcpy(&copy, mapped + kOffset, sizeof(copy));
    if (mapped != nullptr ||
        channel_.peek(pe, make_address(kHostHeap, kOffset), {reinterpret_cast<char*>(&copy), sizeof(copy)})) {
      reading.answered = round_;
      if (copy.check == check_of(copy)) {
        if (reading.status && reading.status->beat != copy.beat) reading.renewed = round_;
        reading.status = copy;
      }
    } else if (reading.answered == 0) {
      reading.answered = round_;
    }
  }
  return reading.status ? &*reading.status : nullptr;
}

const PeerStatus* StatusExchange::live(int pe) {
  const PeerStatus* status = latest(pe);
  return readings_[pe].renewed == round_ ? status : nullptr;
}

bool StatusExchange::silent(int pe) const {
  const auto found = readings_.find(pe);
  return found != readings_.end() && found->second.asked - found->second.answered >= kSilentRounds;
}

}  // namespace kshmem
