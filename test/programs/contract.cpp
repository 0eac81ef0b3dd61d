// What every transport must do, tried with two of them in one process. Run it in the build folder.
//   contract PLUGIN PROVIDER [cuda|rocr]    the last passes host memory off as a GPU's, for the fake fabric
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <utility>

#include "expect.h"
#include "src/channel/am/stripes.hpp"
#include "src/support/backoff.hpp"
#include "src/support/pages.hpp"

using namespace kshmem;

namespace {

using Kind = Transport::Transfer::Kind;

constexpr std::size_t kSlots = 8, kSlotBytes = 260 << 10;

struct End {
  Pages memory{kSlots * kSlotBytes};
  std::unique_ptr<Transport> transport;
  std::deque<Transport::Event> events;

  std::span<char> slot(std::size_t index) const { return {memory.data() + index * kSlotBytes, kSlotBytes}; }
};

class Pair {
 public:
  Pair(const std::string& plugin, const std::string& provider, int stripes) {
    void* library = dlopen((".libs/kshmem_" + plugin + ".so").c_str(), RTLD_NOW);
    if (library == nullptr) throw Error(dlerror());
    auto* open = reinterpret_cast<decltype(&kshmem_open_transport)>(dlsym(library, "kshmem_open_transport"));
    std::vector<std::unique_ptr<Transport>> made[2];
    for (int i = 0; i <= stripes; ++i) {
      for (int pe = 0; pe < 2; ++pe) {
        const Transport::Buffers buffers{{ends[pe].memory.data(), ends[pe].memory.size()}, kSlots};
        made[pe].emplace_back(i == 0 ? std::unique_ptr<Transport>(
                                           open({provider, true, 2, buffers, Transport::Transfers::always, nullptr}))
                                     : made[pe][0]->sibling(buffers));
      }
      for (auto& mine : made) mine[i]->set_peers(AddressBook({made[0][i]->address(), made[1][i]->address()}));
    }
    for (int pe = 0; pe < 2; ++pe) {
      ends[pe].transport = std::move(made[pe].back());
      made[pe].pop_back();
      if (stripes != 0) ends[pe].transport = add_stripes(std::move(ends[pe].transport), std::move(made[pe]), pe, true);
    }
  }

  template <class Done>
  void until(Done done) {
    const auto deadline = Clock::now() + std::chrono::seconds(20);
    for (Backoff backoff; !done(); backoff.pause()) {
      EXPECT(Clock::now() < deadline);
      for (End& end : ends) {
        Transport::Event events[4];
        end.events.insert(end.events.end(), events, events + end.transport->poll(events));
      }
    }
  }

  std::deque<Transport::Event> await(int pe, std::size_t count) {
    until([&] { return ends[pe].events.size() >= count; });
    EXPECT(ends[pe].events.size() == count);
    return std::exchange(ends[pe].events, {});
  }

  End ends[2];
};

void fill(std::span<char> message, std::uint32_t number) {
  std::iota(message.begin(), message.end(), static_cast<char>(number));
  const std::uint32_t head[] = {0, 0, number};
  std::memcpy(message.data(), head, sizeof(head));
}

void messages_take_up_buffers_in_order(Pair& pair, bool receive_first) {
  constexpr std::size_t kSizes[kSlots] = {16, kSlotBytes, 40, 4104, 200 << 10, 184, 17 << 10, 100 << 10};
  auto& [from, to] = pair.ends;
  for (std::size_t i = 0; i < kSlots; ++i) fill(from.slot(i).first(kSizes[i]), i + (receive_first ? 0 : 20));
  std::size_t sent = 0;
  const auto send_more = [&] {
    if (sent < kSlots && pair.ends[0].transport->send(1, pair.ends[0].slot(sent).first(kSizes[sent]), 0, nullptr))
      ++sent;
    return sent == kSlots;
  };
  // A transport may turn sends away until there are buffers for them.
  int tries = receive_first ? 0 : 200;
  pair.until([&] { return tries-- == 0 || send_more(); });
  for (std::size_t i = 0; i < kSlots; ++i)
    pair.until([&] { return pair.ends[1].transport->receive(pair.ends[1].slot(i), 0, pair.ends[1].slot(i).data()); });
  pair.until(send_more);
  for (const Transport::Event& event : pair.await(1, kSlots)) {
    const auto i = static_cast<std::size_t>(static_cast<char*>(event.tag) - to.memory.data()) / kSlotBytes;
    EXPECT(event.bytes == kSizes[i] && std::memcmp(event.tag, from.slot(i).data(), event.bytes) == 0);
  }
  pair.await(0, kSlots);
}

void labels_keep_messages_apart_and_a_pe_can_send_to_itself(Pair& pair) {
  End& end = pair.ends[0];
  for (const std::uint32_t label : {0, 1})
    pair.until([&] { return end.transport->receive(end.slot(label), label, nullptr); });
  for (const std::uint32_t label : {1, 0}) {
    fill(end.slot(2 + label).first(64), 7 + label);
    pair.until([&] { return end.transport->send(0, end.slot(2 + label).first(64), label, nullptr); });
  }
  pair.await(0, 4);
  EXPECT(end.slot(0)[63] == 7 + 63 && end.slot(1)[63] == 8 + 63);
}

void a_transfer_has_arrived_when_it_is_over(Pair& pair, DeviceMemory::Kind kind) {
  constexpr std::size_t kBytes = 1 << 20;
  const Pages here(2 * kBytes), there(2 * kBytes);
  Transport& transport = *pair.ends[0].transport;
  const auto local = transport.register_memory({here.data(), here.size(), kind, 3, 0});
  const auto theirs = pair.ends[1].transport->register_memory({there.data(), there.size(), kind, 3, -1});
  const auto remote = transport.unpack_rkey(1, theirs->key);
  std::printf("registered %s and %s\n", local->way.c_str(), theirs->way.c_str());
  for (const std::size_t bytes :
       {kind == DeviceMemory::Kind::host ? 9 : std::max<std::size_t>(9, transport.facts().least_gpu_transfer),
        std::size_t{5000}, kBytes - 100}) {
    fill({here.data(), kBytes}, bytes);
    for (const bool write : {true, false}) {
      char* data = here.data() + (write ? 13 : kBytes);
      pair.until([&] {
        return transport.transfer({write ? Kind::write : Kind::read, 1, local.get(), data, remote.get(), 77, bytes},
                                  data);
      });
      const Transport::Event event = pair.await(0, 1).front();
      EXPECT(event.tag == data && event.failure == nullptr);
      EXPECT(std::memcmp(write ? there.data() + 77 : data, here.data() + 13, bytes) == 0);
      EXPECT(there.data()[76] == 0 && there.data()[77 + bytes] == 0);
    }
  }
}

// The pair is closed afterwards.
void messages_may_be_left_unread(Pair& pair) {
  auto& [from, to] = pair.ends;
  for (std::size_t i = 0; i < 4; ++i) to.transport->receive(to.slot(i), 0, nullptr);
  for (std::size_t i = 0; i < 4; ++i) from.transport->send(1, from.slot(i).first(16), 0, nullptr);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

// Returns whether it says that it has them.
bool atomics_fetch_the_old_value(Pair& pair) {
  Transport& transport = *pair.ends[0].transport;
  if (!transport.facts().has_atomics) return false;
  const Pages here(1), there(1);
  const auto local = transport.register_memory({here.data(), here.size(), DeviceMemory::Kind::host, 0, -1});
  const auto theirs =
      pair.ends[1].transport->register_memory({there.data(), there.size(), DeviceMemory::Kind::host, 0, -1});
  const auto remote = transport.unpack_rkey(1, theirs->key);
  const auto apply = [&](Kind kind, std::uint64_t operand, std::uint64_t expected) {
    const auto* words = new (here.data()) Transport::AtomicWords{operand, expected, 0};
    pair.until([&] { return transport.transfer({kind, 1, local.get(), here.data(), remote.get(), 24, 8}, nullptr); });
    EXPECT(pair.await(0, 1).front().failure == nullptr);
    return words->old;
  };
  EXPECT(apply(Kind::fetch_add, 255, 0) == 0 && apply(Kind::fetch_add, 2, 0) == 255);
  EXPECT(apply(Kind::compare_swap, 9, 256) == 257 && apply(Kind::compare_swap, 9, 257) == 257);
  EXPECT(there.data()[24] == 9 && there.data()[25] == 0);
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  using Memory = DeviceMemory::Kind;
  const Memory kind = argc == 3 ? Memory::host : std::string(argv[3]) == "cuda" ? Memory::cuda : Memory::rocr;
  const std::string problem = attempt([&] {
    for (const int stripes : {0, 2}) {
      Pair pair(argv[1], argv[2], stripes);
      messages_take_up_buffers_in_order(pair, true);
      messages_take_up_buffers_in_order(pair, false);
      if (stripes == 0) labels_keep_messages_apart_and_a_pe_can_send_to_itself(pair);
      a_transfer_has_arrived_when_it_is_over(pair, kind);
      if (stripes == 0 && atomics_fetch_the_old_value(pair)) std::printf("it has atomics\n");
      if (!pair.ends[0].transport->facts().has_nic) continue;
      messages_may_be_left_unread(pair);
      break;  // a NIC gets no stripes
    }
  });
  std::printf("%s\n", problem.empty() ? "the contract is kept" : problem.c_str());
  return problem.empty() ? 0 : 1;
}
