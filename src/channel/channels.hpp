// A PE's channels. The default context always has one. Where other PEs are reached over a transport, there is a second
// for that context's bulk transfers, and further ones that contexts and queue pairs share out.
#pragma once

#include "channel.hpp"

namespace kshmem {

// A higher layer that has work to do between the turns of the default channel.
class ChannelClient {
 public:
  ChannelClient() = default;
  ChannelClient(const ChannelClient&) = delete;
  ChannelClient& operator=(const ChannelClient&) = delete;
  virtual ~ChannelClient() = default;

  // Any thread may call it, holding no lock. Returns whether anything happened.
  virtual bool advance() = 0;
  // See Executor::LeaseHandler. The caller holds the default channel's lock.
  virtual const rma::Registry::PackedKey& lease(int pe, u32 id, Address address, u64 bytes) = 0;
};

class Channels {
 public:
  Channels(int my_pe, int n_pes, const Spaces& spaces, int cores = 0);

  // By the number in a handle. The default context's stands in for one that the job lacks.
  Channel& operator[](u32 number) const { return *all_[number != 0 && number < count() ? number + 1 : 0]; }
  u32 count() const { return std::max(size_.load(std::memory_order_acquire), 2U) - 1; }
  // The bulk channel too, which comes second.
  std::span<const std::unique_ptr<Channel>> all() const { return {all_.data(), size_.load(std::memory_order_acquire)}; }
  bool has_transport() const { return all_[0]->transport() != nullptr; }
  bool own_cores() const { return common_.own_cores; }
  bool waiter_has_core() const { return common_.waiter_has_core; }

  // Set-up.
  using Connect = std::function<std::unique_ptr<Transport>(const am::BufferPool& buffers, Channel::Role role)>;
  void open_default(const Connect& connect);
  // Adds the bulk channel and those for contexts. If `connect` throws, it keeps the ones that it has by then.
  void open_others(u32 for_contexts, const Connect& connect);
  void use_transport_for(int pe);
  // From then on, the host is taken to store to no other PE's memory until it says so.
  void shuffle(u64 seed);
  void expect_stores() { common_.stores.store(true, std::memory_order_relaxed); }
  // Each channel gets a sibling of the copier. It may be called again, with one that is isolated.
  void use_copier(GpuCopier& copier, bool isolated, Pinned& pinned, Control* control);
  void detach_gpu();
  void set_client(ChannelClient* client) { client_.store(client, std::memory_order_release); }

  // Registered memory. These are in channels_rma.cpp.
  // One endpoint for each channel, before anything is registered. PEs of a host begin at different rails, by `rank`.
  void add_rail(std::vector<std::unique_ptr<Transport>> endpoints, int rank);
  void open_bounce_buffers();
  // Returns its keys, or throws.
  std::string register_memory(const DeviceMemory& memory);
  void make_symmetric(const char* start, Address address, AddressBook keys);
  void deregister_memory(const char* start);
  void use_for(u32 space, rma::Use use);
  rma::Use use_of(u32 space) const { return uses_[space]; }
  // In a small job, connects to every remote PE on every rail, so that no operation has to wait for that.
  void connect_ahead();
  // The NIC then reaches a buffer of the program's in place, if it can. Null removes all.
  void add_buffer(const DeviceMemory& memory);
  void remove_buffer(const void* start);

  void allow_atomics(u32 space) { atomics_[space] = true; }
  bool has_atomics(u32 space) const { return atomics_[space]; }
  // Has the NIC carry out a block's atomics, if it can. All PEs come to the same.
  void hint_atomics(Address block, u64 bytes);
  rma::HintedBlocks& hinted() { return common_.hinted; }
  const rma::HintedBlocks& hinted() const { return common_.hinted; }

  std::vector<rma::Traffic> traffic() const;  // by rail
  // For people.
  std::string describe_rails(u32 space) const;
  std::vector<std::string> statistics() const;

  // A new context gets the channel that the fewest share.
  u32 assign();
  void give_back(u32 number);

  // On the default context, a quiet completes all channels.
  void fence(u32 number);
  void quiet(u32 number);
  void quiet(u32 number, int pe);
  // Whether those have nothing to do.
  bool settled() const {
    return !has_rounds_.load(std::memory_order_acquire) &&
           std::ranges::all_of(all(), [](const auto& channel) { return channel->settled(); });
  }
  // Before the first learnt slot opens. Its rounds pass the proxy by, so from then on a fence is a quiet.
  void expect_rounds();

  // The PEs that owe an answer on any channel.
  std::vector<int> debtors() const;

  // For a host thread that waits: it does the first proxy thread's work once. Returns whether anything happened.
  bool progress() { return in_use_.load(std::memory_order_relaxed) && serve_as_first(true, false); }
  std::atomic<u32>& waiters() { return waiters_; }  // how many such threads there are
  // That work: the client, the default channel, those that no other thread serves, and now and then a dormant one.
  bool serve_as_first(bool by_host, bool all_dormant);
  void set_other_threads(bool exist) { other_threads_.store(exist, std::memory_order_relaxed); }
  std::atomic<u32>& wakeups() { return common_.wakeups; }

 private:
  void await_learnt_slots();
  void for_each_rma(const std::function<void(Channel::Rma)>& step) const;

  Channel::Common common_;
  std::array<std::unique_ptr<Channel>, kMaxRings + 1> all_;
  std::atomic<u32> size_ = 1, waiters_ = 0;
  std::atomic<bool> in_use_ = false, has_rounds_ = false, other_threads_ = false;
  std::atomic<ChannelClient*> client_ = nullptr;
  Pinned* pinned_ = nullptr;
  std::vector<int> remote_pes_;
  std::optional<u64> seed_;
  std::mutex mutex_;
  std::array<u32, kMaxRings> sharers_{};
  std::array<rma::Use, kSpaces> uses_{};
  std::array<bool, kSpaces> atomics_{};
  std::vector<const char*> buffers_;
};

}  // namespace kshmem
