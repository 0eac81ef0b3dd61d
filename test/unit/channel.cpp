// Engines that talk over a fake transport, which delays, reorders and pushes back as much as its contract allows.
#include "src/channel/channel.hpp"

#include <criterion/criterion.h>
#include <malloc.h>

#include <map>
#include <random>

#include "src/channel/proxy_threads.hpp"

using namespace kshmem;

namespace {

constexpr int kPes = 3;
constexpr u64 kBytes = 24 << 20;

// A message moves only into a posted buffer, so a sender's buffers stay taken until then.
struct Wires {
  struct Parcel {
    int from;
    std::span<const char> message;
    void* tag;
  };
  struct Port {
    std::deque<Parcel> parcels;
    std::deque<std::pair<std::span<char>, void*>> posted;
    std::vector<Transport::Event> events;
  };
  std::mutex mutex;
  std::mt19937 random{4};
  std::map<int, Port> ports;
};

class Unruly final : public Transport {
 public:
  Unruly(Wires& wires, int pe) : wires_(wires), pe_(pe) {}
  std::string description() const override { return "fake"; }
  std::string address() const override { return {}; }
  void set_peers(AddressBook /*addresses*/) override {}
  bool in_hardware() const override { return false; }
  std::size_t largest_transfer() const override { return 0; }
  bool transfer(const Transfer& /*transfer*/, void* /*tag*/) override { throw Error("it only has messages"); }
  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& /*memory*/) override {
    throw Error("it only has messages");
  }
  std::unique_ptr<Region> unpack_rkey(int /*pe*/, std::string_view /*key*/) override {
    throw Error("it only has messages");
  }

  bool send(int pe, std::span<const char> message, std::uint32_t /*label*/, void* tag) override {
    const std::lock_guard lock(wires_.mutex);
    if (wires_.random() % 3 == 0) return false;
    wires_.ports[pe].parcels.push_back({pe_, message, tag});
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t /*label*/, void* tag) override {
    const std::lock_guard lock(wires_.mutex);
    if (wires_.ports[pe_].posted.size() >= 4) return false;
    wires_.ports[pe_].posted.emplace_back(buffer, tag);
    return true;
  }

  std::size_t poll(std::span<Event> events) override {
    const std::lock_guard lock(wires_.mutex);
    Wires::Port& port = wires_.ports[pe_];
    for (; !port.parcels.empty() && !port.posted.empty(); port.parcels.pop_front(), port.posted.pop_front()) {
      const Wires::Parcel& parcel = port.parcels.front();
      std::ranges::copy(parcel.message, port.posted.front().first.begin());
      port.events.push_back({port.posted.front().second, parcel.message.size()});
      wires_.ports[parcel.from].events.push_back({parcel.tag, 0});
    }
    if (port.events.empty() || wires_.random() % 2 == 0) return 0;
    std::swap(port.events[wires_.random() % port.events.size()], port.events.back());
    events[0] = port.events.back();
    port.events.pop_back();
    return 1;
  }

 private:
  Wires& wires_;
  int pe_;
};

struct Pe {
  Pe(Wires& wires, int pe, int n_pes = kPes) : channel(pe, n_pes, spaces) {
    Segment& heap = spaces[kHostHeap];
    heap.base = heap.first_slot = memory.data();
    heap.slots.assign(n_pes, -1);
    heap.slots[pe] = 0;
    heap.size = kBytes;
    for (int other = 0; other < n_pes; ++other) channel.use_transport_for(other);
    channel.set_transport(std::make_unique<Unruly>(wires, pe));
  }

  Pages memory{kBytes};
  Spaces spaces;
  Channel channel;
};

Local local(void* data) { return {static_cast<char*>(data), false}; }

// Each PE has a third of the next one's memory to itself, and keeps a copy of what it should hold.
bool exercise(Channel& channel, int me) {
  constexpr u64 kRegion = kBytes / 3;
  std::mt19937_64 random(me);
  const int pe = (me + 1) % kPes;
  std::vector<char> model(kRegion), data(kRegion);
  for (int step = 0; step < 300; ++step) {
    const u64 bytes = 1 + random() % (u64{1} << (random() % 23)),
              offset = random() % (step % 2 == 0 ? 64 : kRegion - bytes);
    std::fill_n(data.begin(), bytes, static_cast<char>(step));
    std::fill_n(&model[offset], bytes, static_cast<char>(step));
    channel.put(pe, make_address(kHostHeap, kRegion + offset), local(data.data()), bytes, Completion::blocking);
    channel.fence();
    channel.amo(0, Command::amo(Atomic::add, 8), make_address(kHostHeap, 0), 1, 0, {}, Completion::deferred);
    if (step % 60 != 59) continue;
    channel.get(pe, make_address(kHostHeap, kRegion), local(data.data()), kRegion, Completion::deferred);
    channel.quiet();
    if (data != model) return false;
  }
  return true;
}

}  // namespace

Test(channel, loses_and_reorders_nothing_when_every_pe_floods_the_next, .timeout = 60) {
  Wires wires;
  std::deque<Pe> pes;
  std::deque<ProxyThread> services;
  for (int pe = 0; pe < kPes; ++pe) pes.emplace_back(wires, pe);
  for (Pe& pe : pes)
    services.emplace_back(pe.channel, ProxyThread::Handlers{nullptr, [](const char*) { std::abort(); }});
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kPes);
    for (int pe = 0; pe < kPes; ++pe) threads.emplace_back([&, pe] { right += exercise(pes[pe].channel, pe) ? 1 : 0; });
  }
  cr_expect(right == kPes);
  cr_expect(*reinterpret_cast<u64*>(pes[0].memory.data()) == u64{300} * kPes);
}

Test(channel, a_request_past_the_end_is_refused_and_writes_nothing, .timeout = 60) {
  Wires wires;
  Pe pe(wires, 0);
  pe.spaces[kHostHeap].size = 4096;
  char data[16] = "0123456789abcde";
  const std::string problem = attempt([&] {
    pe.channel.put(0, make_address(kHostHeap, 4088), local(data), sizeof(data), Completion::blocking);
    pe.channel.quiet();
  });
  cr_expect(problem.find("lies outside symmetric memory") != std::string::npos, "%s", problem.c_str());
  cr_expect(pe.memory.data()[4088] == 0 && pe.memory.data()[4096] == 0);
}

namespace {

// A batch of puts, words and gets within the first `limit` bytes, and then with a few bytes changed or cut off.
std::vector<char> mutated_batch(std::mt19937_64& random, u64 limit) {
  std::vector<char> bytes(4096);
  Batch batch{bytes.data()};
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
    Wires wires;
    Pe pe(wires, 0);
    pe.spaces[kHostHeap].size = kLimit;
    const std::vector<char> batch = mutated_batch(random, kLimit);
    wires.ports[0].parcels.push_back({1, batch, nullptr});
    const bool accepted = attempt([&] {
                            for (int i = 0; i < 40; ++i) pe.channel.progress();
                          }).empty();
    const std::string_view memory(pe.memory.data(), 8192);
    const std::size_t last = memory.find_last_not_of('\0');
    cr_assert(last == std::string_view::npos || (accepted && last < kLimit), "turn %d", turn);
    refused += accepted ? 0 : 1;
    wrote += last != std::string_view::npos ? 1 : 0;
  }
  cr_assert(refused > 500 && wrote > 500, "%d refused, %d wrote", refused, wrote);
}

// docs/networks.md has these figures.
Test(channel, a_pe_costs_little_until_it_is_talked_to, .timeout = 60) {
  constexpr int kMany = 8192, kTalkedTo = 1000;
  Wires wires;
  for (int pe = 0; pe <= kTalkedTo; ++pe) wires.ports[pe].events.reserve(4);
  const Spaces spaces;
  const auto cost = [&](int n_pes) {
    const std::size_t before = heap_in_use();
    const Channel channel(0, n_pes, spaces);
    return heap_in_use() - before;
  };
  const std::size_t each = (cost(2 * kMany) - cost(kMany)) / kMany;

  Pe pe(wires, 0, kMany);
  const std::size_t before = heap_in_use();
  for (u32 other = 1; other <= kTalkedTo; ++other) {
    const wire::Header nothing{other, wire::MessageClass::requests, 1, 0};
    wires.ports[0].parcels.push_back(
        {static_cast<int>(other), {reinterpret_cast<const char*>(&nothing), sizeof(nothing)}, nullptr});
    while (wires.ports[other].parcels.empty()) pe.channel.progress();
    wires.ports[0].events.push_back({wires.ports[other].parcels.front().tag, 0});
  }
  const std::size_t talking = (heap_in_use() - before) / kTalkedTo;
  cr_log_info("%zu bytes for each PE, and %zu more once it has been talked to", each, talking);
  cr_expect(each > 0 && each <= 24 && talking > 0 && talking <= 320, "%zu and %zu", each, talking);
}
