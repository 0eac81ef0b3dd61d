// What Channels does for registered memory: it passes each change on to every channel.
#include "channels.hpp"

namespace kshmem {
namespace {

// Of one channel. Beyond these, a connection is made on first use.
constexpr std::size_t kMostConnectionsAhead = 64;

}  // namespace

void Channels::for_each_rma(const std::function<void(Channel::Rma)>& step) const {
  for (const auto& channel : all()) channel->with_rma(step);
}

void Channels::add_rail(std::vector<std::unique_ptr<Transport>> endpoints, int rank) {
  u32 index = 0;
  for_each_rma([&](Channel::Rma rma) {
    rma.queue.add_rail(std::move(endpoints[index]));
    rma.queue.set_home_rail(static_cast<u32>(rank) + index++);
  });
}

void Channels::open_bounce_buffers() {
  for_each_rma([](Channel::Rma rma) { rma.initiator.open_bounce_buffers(); });
}

std::string Channels::register_memory(const DeviceMemory& memory) {
  rma::Regions regions(memory);
  for_each_rma([&](Channel::Rma rma) { rma.registry.add(rma.queue.rails(), regions); });
  return regions.keys();
}

void Channels::make_symmetric(const char* start, Address address, AddressBook keys) {
  const auto shared = std::make_shared<const AddressBook>(std::move(keys));
  for_each_rma([&](Channel::Rma rma) { rma.registry.make_symmetric(start, address, shared); });
}

void Channels::deregister_memory(const char* start) {
  for_each_rma([&](Channel::Rma rma) { rma.registry.remove(start); });
}

void Channels::use_for(u32 space, rma::Use use) {
  uses_[space] = use;
  for_each_rma([&](Channel::Rma rma) {
    const bool copies_slowly =
        use == rma::Use::large && space != kGpuHeap && !rma.queue.rails()[0]->facts().suits_hosts;
    if (!copies_slowly) rma.initiator.use_for(space, use);
  });
}

void Channels::connect_ahead() {
  std::deque<CompletionCounter> connected;
  for_each_rma([&](Channel::Rma rma) {
    CompletionCounter& done = connected.emplace_back();
    if (remote_pes_.size() * rma.queue.rails().size() > kMostConnectionsAhead) return;
    for (const int pe : remote_pes_) rma.initiator.connect(pe, make_address(kHostHeap, 0), atomics_[kHostHeap], done);
  });
  for (const auto& channel : all()) channel->serve();
  for (std::size_t i = 0; i < connected.size(); ++i) all_[i]->drive_until([&] { return connected[i].done(); });
  for_each_rma([](Channel::Rma rma) { rma.queue.reset_traffic(); });
}

void Channels::add_buffer(const DeviceMemory& memory) {
  const bool on_gpu = memory.kind != DeviceMemory::Kind::host;
  if (on_gpu ? uses_[kGpuHeap] == rma::Use::none : uses_[kHostHeap] != rma::Use::all) return;
  const std::lock_guard lock(mutex_);
  bool known = false;
  all_[0]->with_rma([&](Channel::Rma rma) { known = rma.registry.holding(memory.start) != nullptr; });
  if (known) return;
  if (attempt([&] { register_memory(memory); }).empty()) return buffers_.push_back(memory.start);
  deregister_memory(memory.start);
}

void Channels::remove_buffer(const void* start) {
  const std::lock_guard lock(mutex_);
  std::erase_if(buffers_, [&](const char* buffer) {
    if (start != nullptr && buffer != start) return false;
    deregister_memory(buffer);
    return true;
  });
}

void Channels::hint_atomics(Address block, u64 bytes) {
  bool registered = atomics_[space_of(block)];
  all_[0]->with_rma([&](Channel::Rma rma) {
    for (Address at = block; registered && at < block + bytes;) {
      const rma::Registry::Range* chunk = rma.registry.at(at);
      registered = chunk != nullptr;
      if (registered) at = chunk->address + chunk->memory.bytes;
    }
  });
  if (registered) common_.hinted.add(block, bytes);
}

std::string Channels::describe_rails(u32 space) const {
  std::string devices;
  for (const rma::Traffic& rail : traffic()) devices += (devices.empty() ? "" : ", ") + rail.device;
  return text(
      "the NIC needs no CPU at the target, on ", devices, "; signals ",
      all_[0]->transport()->facts().orders_writes ? "follow their data as ordered writes" : "wait for their data",
      "; hinted atomics are ", atomics_[space] ? "the NIC's" : "the target's");
}

std::vector<rma::Traffic> Channels::traffic() const {
  std::vector<rma::Traffic> sums;
  for_each_rma([&](Channel::Rma rma) {
    sums.resize(rma.queue.traffic().size());
    for (auto sum = sums.begin(); const rma::Traffic& rail : rma.queue.traffic()) {
      *sum = {rail.device, sum->writes + rail.writes, sum->reads + rail.reads, sum->atomics + rail.atomics,
              sum->bytes + rail.bytes};
      ++sum;
    }
  });
  return sums;
}

std::vector<std::string> Channels::statistics() const {
  if (uses_[kHostHeap] != rma::Use::all) return {};
  std::vector<std::string> lines;
  for (const rma::Traffic& rail : traffic()) {
    lines.push_back(text("NIC ", rail.device, ": ", rail.writes, " writes, ", rail.reads, " reads, ", rail.atomics,
                         " atomics, ", rail.bytes, " bytes"));
  }
  u64 messages = 0;
  for_each_rma([&](Channel::Rma rma) { messages += rma.initiator.messages(); });
  lines.push_back(text("messages: ", messages, " operations went to another PE's CPU"));
  return lines;
}

}  // namespace kshmem
