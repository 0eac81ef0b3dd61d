// Channels lose nothing, refuse what is malformed, and cost little.
#include <criterion/criterion.h>
#include <malloc.h>

#include "fake_job.hpp"
#include "src/channel/proxy_threads.hpp"

using namespace kshmem;
using namespace kshmem::fake;

namespace {

constexpr int kPes = 3;

// Each PE has a third of the next one's memory for each channel, and keeps a copy of what it should hold.
bool exercise(Channel& channel, int me, u32 number) {
  constexpr u64 kRegion = kHeapBytes / 3;
  const Address region = make_address(kHostHeap, kRegion * (1 + number));
  std::mt19937_64 random(2 * me + number);
  const int pe = (me + 1) % kPes;
  std::vector<char> model(kRegion), data(kRegion);
  for (int step = 0; step < 300; ++step) {
    const u64 bytes = 1 + random() % (u64{1} << (random() % 23)),
              offset = random() % (step % 2 == 0 ? 64 : kRegion - bytes);
    std::fill_n(data.begin(), bytes, static_cast<char>(step));
    std::fill_n(&model[offset], bytes, static_cast<char>(step));
    channel.put(pe, region + offset, on_host(data.data()), bytes, Completion::blocking);
    channel.fence();
    channel.amo(0, Command::amo(Atomic::add, 8), make_address(kHostHeap, 0), 1, 0, {}, Completion::deferred);
    if (step % 60 != 59) continue;
    channel.get(pe, region, on_host(data.data()), kRegion, Completion::deferred);
    channel.quiet();
    if (data != model) return false;
  }
  return true;
}

}  // namespace

Test(channel, loses_and_reorders_nothing_when_every_pe_floods_the_next, .timeout = 120) {
  for (const u32 threads : {1, 3}) {
    Network network;
    std::deque<Pe> pes;
    std::deque<ProxyThreads> proxies;
    for (int pe = 0; pe < kPes; ++pe) pes.emplace_back(network, pe, kPes, 1);
    for (Pe& pe : pes)
      proxies.emplace_back(pe.channels, ProxyThreads::Handlers{nullptr, [](const char*) { std::abort(); }}, threads);
    std::atomic<int> right = 0;
    {
      std::deque<std::jthread> callers;
      for (int pe = 0; pe < kPes; ++pe) {
        for (const u32 number : {0, 1})
          callers.emplace_back([&, pe, number] { right += exercise(pes[pe].channels[number], pe, number) ? 1 : 0; });
      }
    }
    cr_expect(right == 2 * kPes);
    cr_expect(*reinterpret_cast<u64*>(pes[0].host_heap.data()) == u64{300} * 2 * kPes);
  }
}

Test(channel, stays_failed_so_that_no_late_reply_reaches_a_caller_that_has_left, .timeout = 60) {
  Network network;
  Pe pe(network, 0, 1);
  pe.host_heap.data()[0] = 7;
  char result = 0;
  network.port(0).fails_once = true;
  const auto get = [&] {
    pe.channels[0].get(0, make_address(kHostHeap, 0), on_host(&result), 1, Completion::blocking);
  };
  cr_expect(attempt(get) == "the link has failed");
  for (int turn = 0; turn < 100; ++turn) cr_assert(attempt([&] { pe.channels.progress(); }) == "the link has failed");
  cr_expect(attempt(get) == "the link has failed" && result == 0);
}

Test(channel, contexts_get_the_channel_that_the_fewest_share, .timeout = 60) {
  Network network;
  Pe pe(network, 0, 1, 2), without(network, 1, 2, 0);
  const std::vector<u32> given{pe.channels.assign(), pe.channels.assign(), pe.channels.assign(), pe.channels.assign()};
  cr_expect((given == std::vector<u32>{1, 2, 1, 2}));
  pe.channels.give_back(2);
  cr_expect(pe.channels.assign() == 2 && without.channels.assign() == 0);
}

Test(channel, a_request_past_the_end_is_refused_and_writes_nothing, .timeout = 60) {
  Network network;
  Pe pe(network, 0, kPes);
  pe.spaces[kHostHeap].size = 4096;
  char data[16] = "0123456789abcde";
  const std::string problem = attempt([&] {
    pe.channels[0].put(0, make_address(kHostHeap, 4088), on_host(data), sizeof(data), Completion::blocking);
    pe.channels[0].quiet();
  });
  cr_expect(problem.find("lies outside symmetric memory") != std::string::npos, "%s", problem.c_str());
  cr_expect(pe.host_heap.data()[4088] == 0 && pe.host_heap.data()[4096] == 0);
}

namespace {

// A batch of puts, words and gets within the first `limit` bytes, and then with a few bytes changed or cut off.
std::vector<char> mutated_batch(std::mt19937_64& random, u64 limit) {
  std::vector<char> bytes(4096);
  am::Batch batch{{}, bytes.data()};
  batch.append(wire::Header{1, wire::MessageClass::requests, 1, 0});
  for (u64 left = 1 + random() % 6; left > 0; --left) {
    const auto kind = static_cast<wire::Kind>(random() % 3);
    const Command add = Command::amo(Atomic::add, 8);
    batch.append(wire::Record{kind, static_cast<u16>(kind == wire::Kind::amo ? add.bits : 0), 8,
                              make_address(kHostHeap, random() % (limit / 8) * 8)});
    batch.append(random() | 1);
  }
  for (u64 left = random() % 3; left > 0; --left) bytes[random() % batch.bytes] ^= static_cast<char>(1 << random() % 8);
  if (bytes[0] == 0) bytes[0] = 2;  // from this PE itself, its replies would come back unasked
  bytes.resize(batch.bytes - (random() % 8 == 0 ? random() % batch.bytes : 0));
  return bytes;
}

std::size_t heap_in_use() {
  const struct mallinfo2 books = mallinfo2();
  return books.uordblks + books.hblkhd;
}

}  // namespace

Test(channel, a_malformed_batch_writes_nothing_and_no_batch_writes_out_of_bounds, .timeout = 60) {
  constexpr u64 kLimit = 256;
  std::mt19937_64 random(6);
  int refused = 0, wrote = 0;
  for (int turn = 0; turn < 4000; ++turn) {
    Network network;
    Pe pe(network, 0, kPes);
    pe.spaces[kHostHeap].size = kLimit;
    pe.spaces[kGpuHeap].size = 0;
    const std::vector<char> batch = mutated_batch(random, kLimit);
    network.port(0).parcels.push_back({1, batch, nullptr});
    const bool accepted = attempt([&] {
                            for (int i = 0; i < 40; ++i) pe.channels.progress();
                          }).empty();
    const std::string_view memory(pe.host_heap.data(), 8192);
    const std::size_t last = memory.find_last_not_of('\0');
    cr_assert(last == std::string_view::npos || (accepted && last < kLimit), "turn %d", turn);
    refused += accepted ? 0 : 1;
    wrote += last != std::string_view::npos ? 1 : 0;
  }
  cr_assert(refused > 500 && wrote > 500, "%d refused, %d wrote", refused, wrote);
}

// For one channel. docs/performance.md has these figures.
Test(channel, a_pe_costs_little_until_it_is_talked_to, .timeout = 60) {
  constexpr int kMany = 8192, kTalkedTo = 1000;
  Network network;
  for (int pe = 0; pe <= kTalkedTo; ++pe) network.port(pe).events.reserve(4);
  const Spaces spaces;
  const auto cost = [&](int n_pes) {
    const std::size_t before = heap_in_use();
    const Channels channels(0, n_pes, spaces);
    return heap_in_use() - before;
  };
  const std::size_t each = (cost(2 * kMany) - cost(kMany)) / kMany;

  Pe pe(network, 0, kMany);
  const std::size_t before = heap_in_use();
  for (u32 other = 1; other <= kTalkedTo; ++other) {
    const wire::Header nothing{other, wire::MessageClass::requests, 1, 0};
    network.port(0).parcels.push_back(
        {static_cast<int>(other), {reinterpret_cast<const char*>(&nothing), sizeof(nothing)}, nullptr});
    while (network.port(static_cast<int>(other)).parcels.empty()) pe.channels.progress();
    network.port(0).events.push_back({network.port(static_cast<int>(other)).parcels.front().tag, 0});
  }
  const std::size_t talking = (heap_in_use() - before) / kTalkedTo;
  cr_log_info("%zu bytes for each PE, and %zu more once it has been talked to", each, talking);
  cr_expect(each > 0 && each <= 48 && talking > 0 && talking <= 640, "%zu and %zu", each, talking);
}

Test(channel, an_acknowledgement_waits_for_the_answer_only_in_a_steady_exchange, .timeout = 30) {
  // Returns how many of 1,000 have waited, if all but every `period`th are answered at once.
  const auto waits = [](int period) {
    am::AckPiggyback piggyback;
    Clock::time_point now;
    int count = 0;
    for (int round = 1; round <= 1000; ++round) {
      piggyback.owe(now);
      count += piggyback.is_expected(now) ? 1 : 0;
      now += std::chrono::microseconds(round % period == 0 ? 100 : 2);
      cr_assert(round % period != 0 || !piggyback.is_expected(now));
      piggyback.request_left(now);
    }
    return count;
  };
  cr_expect(waits(1) == 0 && waits(5) == 0 && waits(8) == 0);
  cr_expect(waits(20) > 980 && waits(2000) > 980);
}
