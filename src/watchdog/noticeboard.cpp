#include "noticeboard.hpp"

namespace kshmem {
namespace {

constexpr u64 kOffset = offsetof(HostHead, notice);
constexpr u64 kSilentRounds = 4;

// A notice that was never posted is all zeros, and is whole too.
u64 check_of(const Notice& notice) {
  std::array<u64, sizeof(Notice) / sizeof(u64)> words{};
  std::memcpy(words.data(), &notice, sizeof(words));
  u64 check = 0;
  for (const u64 word : std::span(words).subspan(1)) check = stir(check + word);
  return check;
}

}  // namespace

void Noticeboard::post(Notice notice) {
  notice.check = check_of(notice);
  const auto write = [&] { std::memcpy(heap_.base + kOffset, &notice, sizeof(notice)); };
  if (!engine_.has_transport()) return write();
  engine_.unless_blocked(write);  // the proxy reads it for others
}

const Notice* Noticeboard::latest(int pe) {
  Reading& reading = readings_[pe];
  if (std::exchange(reading.asked, round_) != round_) {
    Notice copy{};
    const char* mapped = heap_.of(pe);
    if (mapped != nullptr) std::memcpy(&copy, mapped + kOffset, sizeof(copy));
    if (mapped != nullptr ||
        engine_.peek(pe, make_address(kHostHeap, kOffset), {reinterpret_cast<char*>(&copy), sizeof(copy)})) {
      reading.answered = round_;
      if (copy.check == check_of(copy)) {
        if (reading.notice && reading.notice->beat != copy.beat) reading.renewed = round_;
        reading.notice = copy;
      }
    } else if (reading.answered == 0) {
      reading.answered = round_;
    }
  }
  return reading.notice ? &*reading.notice : nullptr;
}

const Notice* Noticeboard::live(int pe) {
  const Notice* notice = latest(pe);
  return readings_[pe].renewed == round_ ? notice : nullptr;
}

bool Noticeboard::silent(int pe) const {
  const auto found = readings_.find(pe);
  return found != readings_.end() && found->second.asked - found->second.answered >= kSilentRounds;
}

}  // namespace kshmem
