#include "gda.hpp"

#include <cstring>

#include "src/diagnostics/messages.hpp"
#include "src/net/endpoints.hpp"
#include "src/net/limits.hpp"
#include "src/net/nic_affinity.hpp"
#include "src/support/plugin.hpp"

namespace kshmem {
namespace {

constexpr std::chrono::seconds kTimeForGdaTrial{10};
static_assert(kGranule == u64{1} << GdaGranule::kShift);

// UCX names a port, as in mlx5_0:1, and libfabric only its device.
bool is_port_of(const std::string& port, const std::string& device) {
  return port == device || port.starts_with(device + ':');
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
T value_in(std::string_view bytes, std::size_t index) {
  T value{};
  if (bytes.size() < (index + 1) * sizeof(T)) throw Error("a PE has fewer queue pairs than this one");
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

}  // namespace

Gda::Gda(Parts parts) : parts_(std::move(parts)) {
  // The nearest PEs by rank, as many on each side, so that each is among the other's.
  const auto bound = parts_.settings.gda_queues, n_pes = static_cast<u32>(parts_.node.n_pes());
  state_.peers = n_pes <= bound ? n_pes : (bound - 1) / 2 * 2 + 1;
  state_.sets = std::min(parts_.channels.count(), bound / state_.peers);
  state_.first_peer = first_peer_of(parts_.node.my_pe());
  open_nic();
  connect(lay_out());
  while (chunks_ < parts_.heap.reservation().chunks().size()) {
    const GdaNic::Keys keys = add_keys(chunks_);
    state_.own_key = keys.local;
    as_dmabuf_ = keys.as_dmabuf;
  }
  const auto read = [this](void* to, const void* gpu, u64 bytes) {
    const Address address = make_address(kGpuHeap, address_bits(gpu) - address_bits(parts_.base));
    parts_.channels[0].get(parts_.node.my_pe(), address, {static_cast<char*>(to), false}, bytes, Completion::blocking);
  };
  completions_ = std::make_unique<GdaCompletions>(state_, parts_.node.n_pes(), read);
}

int Gda::first_peer_of(int pe) const {
  const int n_pes = parts_.node.n_pes(), peers = static_cast<int>(state_.peers);
  return peers == n_pes ? 0 : (pe - peers / 2 + n_pes) % n_pes;
}

u32 Gda::remote_queue(u32 queue) const {
  GdaState theirs = state_;
  theirs.first_peer = first_peer_of(state_.pe_of(queue, parts_.node.n_pes()));
  return queue - queue % state_.peers + theirs.peer(parts_.node.my_pe(), parts_.node.n_pes());
}

// The transport's NIC is known to reach the others, and only there would a kernel's atomics be atomic with the proxy's.
void Gda::open_nic() {
  const Transport* transport = parts_.channels[0].transport();
  const std::string device = transport != nullptr ? transport->facts().device : "";
  const auto choose = [&](const std::vector<NetworkDevice>& ports) {
    const auto same = std::ranges::find_if(ports, [&](const auto& port) { return is_port_of(port.name, device); });
    if (same != ports.end()) return static_cast<std::size_t>(same - ports.begin());
    const DeviceRanking ranking = rank_devices(ports, parts_.gpu_address);
    return ranking.order[static_cast<std::size_t>(parts_.node.rank_on_host()) % ranking.equals];
  };
  const Settings& settings = parts_.settings;
  Bootstrap& bootstrap = parts_.node.bootstrap();
  bootstrap.together([&] {
    const auto open = reinterpret_cast<decltype(&kshmem_open_gda)>(plugin_entry("mlx5", "kshmem_open_gda"));
    nic_.reset(open({choose, settings.gda_gid_index, settings.gda_service_level, settings.gda_traffic_class}));
    if (!parts_.gpu.facts().sees_network_writes)
      throw Error("this GPU's running kernels see a NIC's writes only once the host has flushed them");
  });
  has_atomics_ = bootstrap.all(parts_.channels.has_atomics(kGpuHeap) && nic_->facts().has_atomics &&
                               is_port_of(nic_->facts().device, device));
}

Chunk Gda::lay_out() {
  const u64 queues = u64{state_.sets} * state_.peers;
  const u64 cursors_at = queues * sizeof(GdaQueue), tables_at = cursors_at + queues * sizeof(GdaCursors);
  const u64 keys_at = tables_at + sizeof(GdaTables), bytes = keys_at + sizeof(u32) * GdaTables::kChunks * state_.peers;
  const Chunk chunk = parts_.heap.set_aside(bytes);
  char* start = parts_.base + chunk.offset;
  state_.queues = reinterpret_cast<GdaQueue*>(start);
  state_.cursors = reinterpret_cast<GdaCursors*>(start + cursors_at);
  state_.tables = reinterpret_cast<GdaTables*>(start + tables_at);
  state_.remote_keys = reinterpret_cast<u32*>(start + keys_at);
  return chunk;
}

void Gda::connect(Chunk chunk) {
  Gpu& gpu = parts_.gpu;
  std::vector<u32> numbers;
  const std::vector<std::string> all = exchange_or_throw(parts_.node, [&] {
    gpu.clear(state_.queues, chunk.bytes);
    with_device_memory(parts_.gpu, parts_.base, chunk, true,
                       [&](const DeviceMemory& memory) { nic_->hold_queues_in(memory); });
    const std::vector<wqe::Entry> unused(kGdaDepth, {{}, 0, wqe::Entry::kUnused});
    std::vector<u64*> registers;
    for (u32 queue = 0; queue < state_.sets * state_.peers; ++queue) {
      gpu.copy(state_.queues[queue].completions, unused.data(), sizeof(GdaQueue::completions));
      const u64 at = queue * sizeof(GdaQueue);
      const GdaNic::QueuePair pair = nic_->create_queue_pair(
          {kGdaDepth, at + offsetof(GdaQueue, requests), at + offsetof(GdaQueue, completions),
           at + offsetof(GdaQueue, receive_record), at + offsetof(GdaQueue, completion_record)});
      numbers.push_back(pair.number);
      registers.push_back(static_cast<u64*>(pair.doorbell));
    }
    doorbells_ = std::make_unique<GdaDoorbells>(gpu, std::move(registers), parts_.settings.gda_doorbell,
                                                parts_.channels.own_cores());
    state_.used = &doorbells_->used();
    return join({nic_->address(), bytes_of(numbers), bytes_of(std::vector{address_bits(parts_.base)})});
  });
  why_relayed_ = parts_.node.bootstrap().first_problem(doorbells_->why_relayed());
  parts_.node.bootstrap().together([&] {
    for (u32 queue = 0; queue < numbers.size(); ++queue) {
      const int pe = state_.pe_of(queue, parts_.node.n_pes());
      const std::vector<std::string> theirs = split(all[pe]);
      nic_->connect(numbers[queue], theirs.at(0), value_in<u32>(theirs.at(1), remote_queue(queue)));
      const GdaQueue::Link link{value_in<u64>(theirs.at(2), 0), doorbells_->for_kernels(queue), numbers[queue],
                                remote_queue(queue), pe};
      gpu.copy(&state_.queues[queue].link, &link, sizeof(link));
    }
  });
}

// Collective. The remote keys come first, since a kernel that finds the granule goes on to them.
GdaNic::Keys Gda::add_keys(std::size_t index) {
  const Chunk chunk = parts_.heap.reservation().chunks()[index];
  const u64 first = chunk.offset / kGranule, count = chunk.bytes / kGranule;
  if (index >= GdaTables::kChunks || first + count > GdaTables::kGranules) throw Error("the table of keys is full");
  GdaNic::Keys keys{};
  const std::vector<std::string> all = exchange_or_throw(parts_.node, [&] {
    const std::string problem = attempt([&] {
      keys = with_device_memory(parts_.gpu, parts_.base, chunk, true,
                                [&](const DeviceMemory& memory) { return nic_->register_memory(memory); });
    });
    if (problem.empty()) return bytes_of(std::vector{keys.remote});
    const std::string limit = locked_memory_limit(problem);
    throw Error(problem, limit.empty() ? "" : "; ", limit);
  });
  std::vector<u32> remote(state_.peers);
  for (u32 peer = 0; peer < state_.peers; ++peer)
    remote[peer] = value_in<u32>(all[state_.pe_of(peer, parts_.node.n_pes())], 0);
  parts_.gpu.copy(state_.remote_keys + index * state_.peers, remote.data(), remote.size() * sizeof(u32));
  std::vector<GdaGranule> granules;
  for (auto left = static_cast<u32>(count); left > 0; --left)
    granules.push_back(GdaGranule::of(keys.local, static_cast<u32>(index), left));
  parts_.gpu.copy(state_.tables->granules + first, granules.data(), granules.size() * sizeof(GdaGranule));
  chunks_ = index + 1;
  return keys;
}

// Kernels look only at the two ends of a range, so no chunk gets keys after one that has none.
void Gda::catch_up() {
  while (!out_of_keys_ && chunks_ < parts_.heap.reservation().chunks().size()) {
    const std::string problem = attempt([&] { add_keys(chunks_); });
    out_of_keys_ = !problem.empty();
    if (out_of_keys_ && parts_.node.my_pe() == 0) {
      say("note", -1,
          text("kernels reach the GPU heap beyond ", size_text(parts_.heap.reservation().chunks()[chunks_].offset),
               " by proxy, since it cannot be registered for them: ", problem));
    }
  }
}

// The proxy has the same NIC make the atomics on blocks that the table has no room for.
void Gda::update_hints() {
  std::array<u64, GdaTables::kHinted> hints{};
  std::size_t count = 0;
  for (const auto& [offset, bytes] : parts_.channels.hinted().blocks(kGpuHeap)) {
    if (has_atomics_ && count < hints.size() && bytes >= 8) hints[count++] = GdaTables::hint(offset, bytes);
  }
  parts_.gpu.copy(state_.tables->hinted, hints.data(), sizeof(hints));
}

// Returns whether the atomic's result has come big-endian.
bool Gda::check_trial(u32 queue, u64 first_value) const {
  u64 read = 0, fetched = 0;
  parts_.gpu.copy(&read, &state_.queues[queue].trial_read, sizeof(read));
  parts_.gpu.copy(&fetched, &state_.queues[queue].discarded, sizeof(fetched));
  const u64 written = first_value + queue;
  const int pe = state_.pe_of(queue, parts_.node.n_pes());
  if (read != written + (has_atomics_ ? 1 : 0))
    throw Error("a kernel has read other bytes from PE ", pe, " than it had written there");
  if (has_atomics_ && fetched != written && fetched != wqe::swapped(written))
    throw Error("a kernel's atomic on PE ", pe, " has fetched a wrong value");
  return has_atomics_ && fetched != written;
}

void Gda::run_trial() {
  constexpr u64 kFirstValue = 0x0123456789abcdef;
  constexpr u32 kThreads = 64;
  const u32 queues = state_.sets * state_.peers;
  Bootstrap& bootstrap = parts_.node.bootstrap();
  bootstrap.barrier();  // every PE has connected its queues and written its keys
  bootstrap.together([&] {
    if (!parts_.gpu.absence().empty()) return;
    StreamOp op{};
    op.kind = StreamOp::Kind::gda_trial;
    op.blocks = (queues + kThreads - 1) / kThreads;
    op.threads = kThreads;
    op.command = Command::amo(has_atomics_ ? Atomic::add : Atomic::store, sizeof(u64));
    op.signal.value = kFirstValue;
    const std::unique_ptr<WorkStream> stream = parts_.gpu.open_stream();
    parts_.gpu.launch(op, stream->handle());
    parts_.gpu.synchronize(stream->handle());
    completions_->await_trial(kTimeForGdaTrial);
    for (u32 queue = 0; queue < queues; ++queue) state_.swaps_results = check_trial(queue, kFirstValue);
  });
}

std::string Gda::description() const {
  const int beyond = parts_.node.n_pes() - static_cast<int>(state_.peers);
  return text(nic_->facts().description, "; ", state_.sets * state_.peers, " queue pairs to ", state_.peers, " PEs",
              beyond != 0 ? text(", and the other ", beyond, " by proxy") : "", "; the heap is registered ",
              as_dmabuf_ ? "as a dma-buf" : "by address", "; hinted atomics ",
              has_atomics_ ? "are the NIC's" : "go by proxy", "; ",
              relayed() ? "the host relays the doorbells, which is not CPU-free, since " + why_relayed_
                        : "kernels ring the doorbells");
}

}  // namespace kshmem
