// Engines that talk over a fake transport, which delays, reorders and pushes back as much as its contract allows.
#include "src/proxy/engine.hpp"

#include <criterion/criterion.h>

#include <random>

#include "src/proxy/service.hpp"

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
  Port ports[kPes];
};

class Unruly final : public Transport {
 public:
  Unruly(Wires& wires, int pe) : wires_(wires), pe_(pe) {}
  std::string description() const override { return "fake"; }
  std::string address() const override { return {}; }
  void set_peers(std::vector<std::string> /*addresses*/) override {}

  bool send(int pe, std::span<const char> message, void* tag) override {
    const std::lock_guard lock(wires_.mutex);
    if (wires_.random() % 3 == 0) return false;
    wires_.ports[pe].parcels.push_back({pe_, message, tag});
    return true;
  }

  bool receive(std::span<char> buffer, void* tag) override {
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
  Pe(Wires& wires, int pe) : engine(pe, kPes, spaces) {
    Segment& heap = spaces[kHostHeap];
    heap.base = heap.first_slot = memory.data();
    heap.slots.assign(kPes, -1);
    heap.slots[pe] = 0;
    heap.size = kBytes;
    for (int other = 0; other < kPes; ++other) engine.use_transport_for(other);
    engine.set_transport(std::make_unique<Unruly>(wires, pe));
  }

  Pages memory{kBytes};
  Spaces spaces;
  Engine engine;
};

Local local(void* data) { return {static_cast<char*>(data), false}; }

// Each PE has a third of the next one's memory to itself, and keeps a copy of what it should hold.
bool exercise(Engine& engine, int me) {
  constexpr u64 kRegion = kBytes / 3;
  std::mt19937_64 random(me);
  const int pe = (me + 1) % kPes;
  std::vector<char> model(kRegion), data(kRegion);
  for (int step = 0; step < 300; ++step) {
    const u64 bytes = 1 + random() % (u64{1} << (random() % 23)),
              offset = random() % (step % 2 == 0 ? 64 : kRegion - bytes);
    std::fill_n(data.begin(), bytes, static_cast<char>(step));
    std::fill_n(&model[offset], bytes, static_cast<char>(step));
    engine.put(pe, make_address(kHostHeap, kRegion + offset), local(data.data()), bytes, Completion::blocking);
    engine.fence();
    engine.word(0, Command::word(Atomic::add, 8), make_address(kHostHeap, 0), 1, 0, {}, Completion::deferred);
    if (step % 60 != 59) continue;
    engine.get(pe, make_address(kHostHeap, kRegion), local(data.data()), kRegion, Completion::deferred);
    engine.quiet();
    if (data != model) return false;
  }
  return true;
}

}  // namespace

Test(engine, loses_and_reorders_nothing_when_every_pe_floods_the_next, .timeout = 60) {
  Wires wires;
  std::deque<Pe> pes;
  std::deque<Service> services;
  for (int pe = 0; pe < kPes; ++pe) pes.emplace_back(wires, pe);
  for (Pe& pe : pes) services.emplace_back(pe.engine, Service::Handlers{nullptr, [](const char*) { std::abort(); }});
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kPes);
    for (int pe = 0; pe < kPes; ++pe) threads.emplace_back([&, pe] { right += exercise(pes[pe].engine, pe) ? 1 : 0; });
  }
  cr_expect(right == kPes);
  cr_expect(*reinterpret_cast<u64*>(pes[0].memory.data()) == u64{300} * kPes);
}

Test(engine, a_request_past_the_end_is_refused_and_writes_nothing, .timeout = 60) {
  Wires wires;
  Pe pe(wires, 0);
  pe.spaces[kHostHeap].size = 4096;
  char data[16] = "0123456789abcde";
  const std::string problem = attempt([&] {
    pe.engine.put(0, make_address(kHostHeap, 4088), local(data), sizeof(data), Completion::blocking);
    pe.engine.quiet();
  });
  cr_expect(problem.find("lies outside symmetric memory") != std::string::npos, "%s", problem.c_str());
  cr_expect(pe.memory.data()[4088] == 0 && pe.memory.data()[4096] == 0);
}
