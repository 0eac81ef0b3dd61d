#include "channels.hpp"

namespace kshmem {
namespace {

// Polling an endpoint may be a system call, which the default channel's latency would pay for.
constexpr u32 kPollsPerDormant = 8;

}  // namespace

Channels::Channels(int my_pe, int n_pes, const Spaces& spaces, int cores)
    : common_{my_pe, n_pes, spaces, cores >= 2, cores >= 1} {
  common_.lease = [this](int pe, u32 id, Address address, u64 bytes) -> const auto& {
    static constexpr rma::Registry::PackedKey kNone;
    ChannelClient* client = client_.load(std::memory_order_acquire);
    return client != nullptr ? client->lease(pe, id, address, bytes) : kNone;
  };
  // A thread with a channel of its own leaves the others alone, unless there are too few proxy threads for them.
  common_.assist = [this](const Channel& waited_on) {
    const bool others = other_threads_.load(std::memory_order_relaxed);
    if (others && &waited_on != all_[0].get()) return false;
    const bool bulk_moved = others && waited_on.has_forwarded() && all_[1]->serve();
    return serve_as_first(true, false) || bulk_moved;
  };
  all_[0] = std::make_unique<Channel>(common_, Channel::Role::default_context);
}

void Channels::open_default(const Connect& connect) {
  all_[0]->set_transport(connect(all_[0]->buffers(), Channel::Role::default_context));
  in_use_ = true;
}

void Channels::open_others(u32 for_contexts, const Connect& connect) {
  for (u32 index = size_; index < 2 + for_contexts; size_.store(++index, std::memory_order_release)) {
    const auto role = index == 1 ? Channel::Role::bulk : Channel::Role::context;
    auto channel = std::make_unique<Channel>(common_, role);
    channel->set_transport(connect(channel->buffers(), role));
    for (const int pe : remote_pes_) channel->use_transport_for(pe);
    if (role == Channel::Role::bulk) all_[0]->forward_bulk_to(*channel);
    if (role == Channel::Role::context && seed_) channel->shuffle(stir(*seed_ + index));
    all_[index] = std::move(channel);
  }
}

void Channels::use_transport_for(int pe) {
  remote_pes_.push_back(pe);
  for (const auto& channel : all()) channel->use_transport_for(pe);
}

void Channels::shuffle(u64 seed) {
  seed_ = stir(seed) + static_cast<u64>(common_.my_pe);
  for (u32 number = 0; number < count(); ++number) (*this)[number].shuffle(stir(*seed_ + number));
  common_.stores = false;
  in_use_ = true;
}

// A driver has few hardware queues, so the contexts' channels share theirs.
void Channels::use_copier(GpuCopier& copier, bool isolated, Pinned& pinned, Control* control) {
  pinned_ = &pinned;
  common_.waiter_has_core = common_.own_cores;
  const std::unique_ptr<GpuCopier> of_contexts = count() > 1 ? copier.sibling(true) : nullptr;
  common_.inbox.attach(copier.sibling(false), pinned, control);
  for (u32 index = 0; index < all().size(); ++index)
    all_[index]->set_copier(index > 1 ? of_contexts->sibling(false) : copier.sibling(index == 1), isolated);
}

void Channels::detach_gpu() {
  for (const auto& channel : all()) channel->detach_gpu();
  common_.inbox.detach();
}

u32 Channels::assign() {
  if (count() == 1) return 0;
  const std::lock_guard lock(mutex_);
  u32* least = std::min_element(&sharers_[1], sharers_.data() + count());
  ++*least;
  return static_cast<u32>(least - sharers_.data());
}

void Channels::give_back(u32 number) {
  const std::lock_guard lock(mutex_);
  if (number != 0) --sharers_[number];
}

void Channels::await_learnt_slots() {
  if (!has_rounds_.load(std::memory_order_acquire)) return;
  for (Doorbells& doorbells : std::span(pinned_->doorbells, kLearntSlots)) {
    const u64 round = observe(doorbells.fired);
    if (observe(doorbells.done) < round) all_[0]->drive_until([&] { return observe(doorbells.done) >= round; });
  }
}

void Channels::fence(u32 number) {
  Channel& channel = (*this)[number];
  await_learnt_slots();
  if (channel.settled()) return;
  if (has_rounds_.load(std::memory_order_acquire)) return channel.quiet();
  channel.fence();
}

void Channels::quiet(u32 number) {
  if (number >= count()) number = 0;
  await_learnt_slots();
  for (u32 one = number; one < (number == 0 ? count() : number + 1); ++one) {
    if (Channel& channel = (*this)[one]; !channel.settled()) channel.quiet();
  }
}

void Channels::quiet(u32 number, int pe) {
  if (number >= count()) number = 0;
  await_learnt_slots();
  for (u32 one = number; one < (number == 0 ? count() : number + 1); ++one) {
    if (Channel& channel = (*this)[one]; !channel.settled()) channel.quiet(pe);
  }
}

void Channels::expect_rounds() {
  if (!has_rounds_.exchange(true)) quiet(0);
}

std::vector<int> Channels::debtors() const {
  std::vector<int> pes;
  for (const auto& channel : all()) std::ranges::copy(channel->backlog().pes, std::back_inserter(pes));
  std::ranges::sort(pes);
  pes.erase(std::ranges::unique(pes).begin(), pes.end());
  return pes;
}

bool Channels::serve_as_first(bool by_host, bool all_dormant) {
  ChannelClient* client = client_.load(std::memory_order_acquire);
  bool moved = client != nullptr && client->advance();
  if (by_host) all_[0]->stir();
  if (by_host || !all_[0]->left_to_host()) moved |= all_[0]->serve();
  const auto others = all().subspan(1);
  if (others.empty()) return moved;
  static thread_local u32 polls = 0;
  const std::size_t due = ++polls % kPollsPerDormant == 0 ? polls / kPollsPerDormant % others.size() : others.size();
  for (std::size_t i = 0; i < others.size(); ++i) {
    Channel& channel = *others[i];
    const bool awake = channel.awake();
    if (awake ? other_threads_.load(std::memory_order_relaxed) : !all_dormant && i != due) continue;
    if (awake && by_host) channel.stir();
    if (by_host || !channel.left_to_host()) moved |= channel.serve();
  }
  return moved;
}

}  // namespace kshmem
