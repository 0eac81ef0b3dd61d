// Cells, records and 16-bit numbers keep their bits, malformed ones are refused, and teams' memory does not overlap.
#include <criterion/criterion.h>

#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "device/abi/team.hpp"
#include "device/collectives/arithmetic.hpp"
#include "src/channel/am/wire.hpp"
#include "src/support/error.hpp"

using namespace kshmem;

Test(cell, carries_all_64_bits_and_is_not_marked_while_torn, .timeout = 30) {
  std::mt19937_64 random(2);
  for (int turn = 0; turn < 10000; ++turn) {
    const u64 mark = turn % 2 == 0 ? Cell::kMark : 0, address = random() >> 1, a = random(), b = random();
    const int pe = static_cast<int>(random() >> 33);
    const Command command = Command::amo(Atomic::float_add, 8, Command::kFetch | Command::kOrdered);
    Cell cell = Cell::make(mark, command, pe, address, a, b);
    cr_assert(cell.marked(mark) && cell.command().bits == command.bits && cell.pe() == pe);
    cr_assert(cell.address() == address && cell.a() == a && cell.b() == b);
    cell.word[turn / 2 % 4] = Cell::make(mark ^ Cell::kMark, command, pe, address, a, b).word[turn / 2 % 4];
    cr_assert(!cell.marked(mark));
  }
}

Test(wire, a_record_is_refused_or_lies_within_its_bytes, .timeout = 30) {
  std::mt19937_64 random(3);
  int accepted = 0, refused = 0;
  for (int turn = 0; turn < 20000; ++turn) {
    const Command command =
        Command::amo(static_cast<Atomic>(random() % 11), random() % 9, random() % 2 * Command::kFetch);
    const wire::Record record{static_cast<wire::Kind>(random() % 8), static_cast<u16>(command.bits),
                              static_cast<u32>(random() >> (32 + random() % 32)), random() % 32};
    std::vector<char> bytes(random() % 96);
    std::copy_n(reinterpret_cast<const char*>(&record), std::min(bytes.size(), sizeof(record)), bytes.begin());
    wire::Decoded decoded{};
    if (!attempt([&] { decoded = wire::decode_record(bytes); }).empty()) {
      ++refused;
      continue;
    }
    ++accepted;
    cr_assert(decoded.length >= sizeof(record) && decoded.length <= bytes.size());
    const u32 data_bytes = decoded.kind == wire::Kind::run ? decoded.run().bytes() : decoded.bytes;
    if (decoded.data != nullptr) cr_assert(decoded.data + data_bytes <= bytes.data() + bytes.size());
    if (decoded.kind == wire::Kind::amo) cr_assert(decoded.bytes <= 8 && decoded.address % decoded.bytes == 0);
  }
  cr_assert(accepted > 1000 && refused > 1000);
}

Test(half, every_value_comes_back_and_ties_go_to_even, .timeout = 30) {
  for (u16 bits = 0; bits < 0x7bff; ++bits) {
    const float value = platform::from_half(bits), above = platform::from_half(bits + 1), middle = (value + above) / 2;
    cr_assert(value < above && platform::to_half(value) == bits && platform::to_half(-value) == (bits | 0x8000));
    cr_assert(platform::to_half(middle) == bits + bits % 2, "%x", bits);
    cr_assert(platform::to_half(std::nextafter(middle, 0.0F)) == bits);
  }
  cr_assert(platform::from_half(0x3c00) == 1.0F && platform::from_half(1) == std::ldexp(1.0F, -24));
  cr_assert(platform::to_half(65520.0F) == 0x7c00 && std::isnan(platform::from_half(platform::to_half(NAN))));
  cr_assert(Format<Number::bf16>::narrow(257.0F) == 0x4380 && Format<Number::bf16>::narrow(259.0F) == 0x4382);
}

Test(team_area, no_two_slots_share_scratch_memory, .timeout = 30) {
  constexpr u32 kSlots = kLargeSlots + 9;
  std::vector<char> areas(TeamArea::offset(kSlots) + kStagingBytes);
  std::map<char*, u32> rooms;
  for (u32 slot = 0; slot < kSlots; ++slot) {
    for (const u32 bytes : {slot < kLargeSlots ? kLargeScratch : kSmallScratch, TeamArea::staging_bytes(slot)}) {
      const Team team{0, 1, 2, 0, 1, bytes, nullptr};
      if (bytes != 0) cr_assert(rooms.emplace(TeamArea::scratch_of(areas.data(), kSlots, slot, team), bytes).second);
    }
  }
  const char* end = areas.data();
  for (const auto& [begin, bytes] : rooms) {
    cr_assert(begin >= end && (begin - areas.data()) % 128 == 0);
    end = begin + bytes;
  }
  cr_assert(end == areas.data() + areas.size());
}
