// PEs in one process, whose channels talk over a fake transport and deliver to a fake GPU. The transport delays,
// reorders and pushes back as much as its contract allows, and a test can hold up any part.
#pragma once

#include <map>
#include <random>

#include "device/word.hpp"
#include "src/channel/channels.hpp"

namespace kshmem::fake {

constexpr u64 kHeapBytes = 24 << 20;

// A message moves only into a posted buffer, so a sender's buffers stay taken until then.
struct Network {
  struct Parcel {
    int from;
    std::span<const char> message;
    void* tag;
  };
  struct Port {
    std::deque<Parcel> parcels;
    std::deque<std::pair<std::span<char>, void*>> posted;
    std::vector<Transport::Event> events;
    std::vector<std::pair<Transport::Transfer, void*>> transfers;
    bool held = false, fails_once = false;
  };
  std::mutex mutex;
  std::mt19937 random{4};
  std::map<std::pair<int, int>, Port> ports;  // by PE and by the channel's place in Channels::all()
  bool transfers_held = false, orders_writes = false;
  int transfers_started = 0;
  u64 bytes_sent = 0;

  Port& port(int pe, int channel = 0) { return ports[{pe, channel}]; }
};

class Endpoint final : public Transport {
 public:
  Endpoint(Network& network, int pe, int channel) : network_(network), pe_(pe), channel_(channel) {
    facts_.domain = &network;
    facts_.suits_hosts = true;
    facts_.largest_transfer = 1 << 20;
    facts_.orders_writes = network.orders_writes;
  }
  std::string description() const override { return "fake"; }
  std::string address() const override { return {}; }
  void set_peers(AddressBook /*addresses*/) override {}
  const Facts& facts() const override { return facts_; }
  std::unique_ptr<Transport> sibling(const Buffers& /*buffers*/) const override { throw Error("it has none"); }

  std::unique_ptr<LocalRegion> register_memory(const DeviceMemory& memory) override {
    auto region = std::make_unique<LocalRegion>();
    region->key = std::to_string(address_bits(memory.start));
    return region;
  }
  std::unique_ptr<Region> unpack_rkey(int /*pe*/, std::string_view key) override {
    auto region = std::make_unique<Remote>();
    region->start = reinterpret_cast<char*>(std::stoull(std::string(key)));
    return region;
  }

  bool transfer(const Transfer& transfer, void* tag) override {
    const std::lock_guard lock(network_.mutex);
    ++network_.transfers_started;
    network_.port(pe_, channel_).transfers.emplace_back(transfer, tag);
    return true;
  }

  bool send(int pe, std::span<const char> message, std::uint32_t /*label*/, void* tag) override {
    const std::lock_guard lock(network_.mutex);
    if (network_.random() % 3 == 0) return false;
    network_.bytes_sent += message.size();
    network_.port(pe, channel_).parcels.push_back({pe_, message, tag});
    return true;
  }

  bool receive(std::span<char> buffer, std::uint32_t /*label*/, void* tag) override {
    const std::lock_guard lock(network_.mutex);
    Network::Port& port = network_.port(pe_, channel_);
    if (port.posted.size() >= 4) return false;
    port.posted.emplace_back(buffer, tag);
    return true;
  }

  std::size_t poll(std::span<Event> events) override {
    const std::lock_guard lock(network_.mutex);
    Network::Port& port = network_.port(pe_, channel_);
    if (std::exchange(port.fails_once, false)) throw Error("the link has failed");
    if (port.held) return 0;
    for (; !port.parcels.empty() && !port.posted.empty(); port.parcels.pop_front(), port.posted.pop_front()) {
      const Network::Parcel& parcel = port.parcels.front();
      std::ranges::copy(parcel.message, port.posted.front().first.begin());
      port.events.push_back({port.posted.front().second, parcel.message.size()});
      network_.port(parcel.from, channel_).events.push_back({parcel.tag, 0});
    }
    if (network_.orders_writes && !network_.transfers_held) std::ranges::reverse(port.transfers);
    for (; !port.transfers.empty() && !network_.transfers_held; port.transfers.pop_back()) {
      const auto& [transfer, tag] = port.transfers.back();
      char* there = static_cast<const Remote*>(transfer.remote)->start + transfer.offset;
      const bool write = transfer.kind == Transfer::Kind::write;
      std::memcpy(write ? there : transfer.data, write ? transfer.data : there, transfer.bytes);
      port.events.push_back({tag, 0});
    }
    if (port.events.empty() || network_.random() % 2 == 0) return 0;
    std::swap(port.events[network_.random() % port.events.size()], port.events.back());
    events[0] = port.events.back();
    port.events.pop_back();
    return 1;
  }

 private:
  struct Remote : Region {
    char* start = nullptr;
  };

  Network& network_;
  int pe_, channel_;
  Facts facts_;
};

struct GpuState {
  bool held[GpuCopier::kQueues] = {};
  int writes_started = 0, lists_launched = 0, flushes = 0;
  std::vector<Command> served;  // the inbox's entries so far
};

class Copier final : public GpuCopier {
 public:
  explicit Copier(GpuState& gpu) : gpu_(gpu) {}

  void write(void* gpu, const void* pinned, u64 bytes) override {
    ++gpu_.writes_started;
    copy(gpu, pinned, bytes);
  }
  void copy(void* gpu, const void* from, u64 bytes) override {
    work_[kInward].emplace_back([=] { std::memcpy(gpu, from, bytes); });
  }
  void read(void* pinned, const void* gpu, u64 bytes) override {
    work_[kOutward].emplace_back([=] { std::memcpy(pinned, gpu, bytes); });
  }
  void serve_inbox(Control* /*control*/, Pinned* pinned) override {
    work_[kHelper].emplace_back([this, pinned] {
      for (auto index = static_cast<u32>(gpu_.served.size());; ++index) {
        const Cell& cell = pinned->inbox[index % kInboxCells];
        if (!cell.marked(inbox_mark(index))) break;
        const Command command = gpu_.served.emplace_back(cell.command());
        pinned->inbox_results[index % kInboxCells] =
            apply<true>(command.op(), command.size(), reinterpret_cast<char*>(cell.address()), cell.a(), cell.b());
      }
      pinned->inbox_done = gpu_.served.size() | kServedByHelper;
    });
  }
  void launch_list(Queue /*queue*/, CopyList::Launch launch) override {
    ++gpu_.lists_launched;
    for (u32 block = 0; block < launch.blocks(); ++block)
      work_[kHelper].emplace_back([=] { copy_share(launch, block); });
  }
  void mark(Queue queue, u64* pinned_word, u64 value) override {
    work_[queue].emplace_back([=] { *pinned_word = value; });
  }
  void poll() override {
    for (u32 queue = 0; queue < kQueues; ++queue) {
      for (; !gpu_.held[queue] && !work_[queue].empty(); work_[queue].pop_front()) work_[queue].front()();
    }
  }
  void admit_network_writes() override { ++gpu_.flushes; }
  std::unique_ptr<GpuCopier> sibling(bool /*own_queues*/) const override { return std::make_unique<Copier>(gpu_); }

 private:
  // Backwards, since a list promises no order.
  static void copy_share(CopyList::Launch launch, u32 block) {
    CopyList& list = *launch.list;
    list.blocks[block].started = launch.serial;
    const bool offered = list.offered == launch.serial;
    for (u32 i = launch.items; offered && i-- > 0;) {
      if (i % launch.blocks() == block) std::memcpy(list.items[i].to, list.items[i].from, list.items[i].bytes);
    }
    list.blocks[block].finished = 2 * launch.serial + (offered ? 1 : 0);
  }

  GpuState& gpu_;
  std::deque<std::function<void()>> work_[kQueues];
};

struct Pe {
  // With a negative number of channels for contexts, it has only the default one.
  Pe(Network& network, int pe, int n_pes, int for_contexts = -1) : channels(pe, n_pes, spaces) {
    for (const u32 space : {kHostHeap, kGpuHeap}) {
      Segment& heap = spaces[space];
      heap.base = (space == kHostHeap ? host_heap : gpu_heap).data();
      heap.copies.assign(n_pes, nullptr);
      heap.copies[pe] = heap.base;
      heap.size = kHeapBytes;
      heap.on_gpu = space == kGpuHeap;
    }
    for (int other = 0; other < n_pes; ++other) channels.use_transport_for(other);
    const auto connect = [&, index = 0](const am::BufferPool& /*buffers*/, Channel::Role /*role*/) mutable {
      return std::make_unique<Endpoint>(network, pe, index++);
    };
    const Channels::Connect shared = connect;
    channels.open_default(shared);
    if (for_contexts >= 0) channels.open_others(for_contexts, shared);
  }

  void attach_gpu() {
    Copier copier(gpu);
    channels.use_copier(copier, true, *reinterpret_cast<Pinned*>(pinned.data()), nullptr);
  }
  Pages host_heap{kHeapBytes}, gpu_heap{kHeapBytes}, pinned{sizeof(Pinned)};
  GpuState gpu;
  Spaces spaces;
  Channels channels;
};

inline void register_heaps(std::deque<Pe>& pes, u32 space, rma::Use use) {
  std::vector<std::string> keys;
  keys.reserve(pes.size());
  for (Pe& pe : pes)
    keys.push_back(pe.channels.register_memory({pe.spaces[space].base, kHeapBytes, DeviceMemory::Kind::host, 0, -1}));
  for (Pe& pe : pes) {
    pe.channels.make_symmetric(pe.spaces[space].base, make_address(space, 0), AddressBook(keys));
    if (use == rma::Use::all) pe.channels.open_bounce_buffers();
    pe.channels.use_for(space, use);
  }
}

inline Local on_host(void* data) { return {static_cast<char*>(data), false}; }

}  // namespace kshmem::fake
