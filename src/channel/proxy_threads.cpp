#include "proxy_threads.hpp"

#include "src/support/thread.hpp"

namespace kshmem {
namespace {

constexpr std::chrono::milliseconds kIdleBeforeDormant{10};
constexpr std::chrono::microseconds kLeftToHost{100}, kLongestLeftToHost{1000};

}  // namespace

class ProxyThreads::Worker {
 public:
  Worker(ProxyThreads& all, u32 number, u32 count) : all_(all), number_(number) {
    const auto channels = all.channels_.all();
    for (u32 index = 0; index < channels.size(); ++index) {
      if (number == (index == 0 || count == 1 ? 0 : 1 + (index - 1) % (count - 1))) mine_.push_back(&*channels[index]);
    }
  }

  void run(const std::stop_token& stop) {
    std::atomic<u32>& wakeups = all_.channels_.wakeups();
    const std::stop_callback on_stop(stop, [&] {
      ++wakeups;
      wakeups.notify_all();
    });
    Backoff backoff(all_.channels_.own_cores());
    for (u32 passes = 0;; ++passes) {
      const u32 seen = wakeups.load(std::memory_order_acquire);
      if (stop.stop_requested()) return;
      if (std::ranges::none_of(mine_, &Channel::awake)) {
        for (Channel* channel : mine_) channel->leave_to_host(false);
        tell_of_work(Clock::time_point::max());
        wakeups.wait(seen);
        backoff.reset();
        looked_ = Clock::now();
        continue;
      }
      if (number_ == 0) read_mailbox();
      const Company company = look_for_company();
      if (company == Company::drives_all) {
        leave_all_to_host();
      } else {
        left_for_ = kLeftToHost;
      }
      const bool slow = company == Company::drives_all || backoff.sleeps();
      if (serve(slow) || company == Company::launches_kernels) {
        backoff.reset();
      } else {
        backoff.pause();
      }
      if (slow || passes % 256 == 0) let_idle_channels_doze();
    }
  }

 private:
  enum class Company : u8 { none, drives_all, launches_kernels };

  // With no kernels to answer, it leaves a channel for a while to a host thread that is driving it anyway.
  Company look_for_company() {
    Company company = Company::drives_all;
    for (std::size_t i = 0; i < mine_.size(); ++i) {
      Channel& channel = *mine_[i];
      if (channel.left_to_host()) {
        channel.leave_to_host(Clock::now() < left_until_[i]);
      } else if (channel.driven()) {
        if (channel.serves_kernels() && channel.transport() != nullptr) company = Company::launches_kernels;
        channel.leave_to_host(!channel.serves_kernels());
        left_until_[i] = Clock::now() + kLeftToHost;
      }
      if (company == Company::drives_all && channel.awake() && !channel.left_to_host()) company = Company::none;
    }
    return company;
  }

  // Where the two share a core, waking costs the host as much as a round trip. So the sleeps grow while nearly all of
  // them end with the host in a call or a wait. Each is a small part of that time, since the host may leave at any
  // moment.
  void leave_all_to_host() {
    std::this_thread::sleep_for(host_was_in_library_ ? left_for_ : kLeftToHost);
    const bool waits = number_ == 0 && all_.channels_.waiters().load(std::memory_order_relaxed) != 0;
    host_was_in_library_ = !all_.channels_.own_cores() && (waits || std::ranges::any_of(mine_, &Channel::has_callers));
    left_for_ = std::clamp(host_was_in_library_ ? left_for_ * 17 / 16 : left_for_ / 2, kLeftToHost, kLongestLeftToHost);
    for (Channel* channel : mine_) channel->leave_to_host(false);
  }

  void read_mailbox() const {
    Mailbox* mailbox = all_.mailbox_;
    if (mailbox == nullptr || observe(mailbox->fault) == 0) return;
    all_.handlers_.kernel_fault(mailbox->call, static_cast<Fault>(mailbox->fault), mailbox->first, mailbox->second);
  }

  void tell_of_work(Clock::time_point now) {
    constexpr std::chrono::microseconds kLeastGap{50};
    if (work_from_ != work_to_ && now - work_to_ > kLeastGap)
      all_.handlers_.worked(number_, std::exchange(work_from_, work_to_), work_to_);
  }

  bool serve(bool slow) {
    const bool traced = all_.handlers_.worked != nullptr;
    const Clock::time_point before = traced ? Clock::now() : Clock::time_point{};
    if (traced) tell_of_work(before);
    bool moved = number_ == 0 && all_.channels_.serve_as_first(false, slow);
    for (Channel* channel : mine_)
      moved |= number_ != 0 && channel->awake() && !channel->left_to_host() && channel->serve();
    if (traced && moved) {
      if (work_from_ == work_to_) work_from_ = before;
      work_to_ = Clock::now();
    }
    return moved;
  }

  void let_idle_channels_doze() {
    const Clock::time_point now = Clock::now();
    if (now - looked_ < kIdleBeforeDormant) return;
    looked_ = now;
    for (Channel* channel : mine_) channel->doze_if_idle();
  }

  ProxyThreads& all_;
  u32 number_;
  std::vector<Channel*> mine_;
  std::array<Clock::time_point, kMaxRings + 1> left_until_{};
  std::chrono::microseconds left_for_ = kLeftToHost;
  bool host_was_in_library_ = false;
  Clock::time_point looked_;
  Clock::time_point work_from_, work_to_;  // alike between two stretches
};

ProxyThreads::ProxyThreads(Channels& channels, Handlers handlers, u32 most)
    : channels_(channels), handlers_(std::move(handlers)) {
  const u32 count = std::min(most, static_cast<u32>(channels.all().size()));
  channels.set_other_threads(count > 1);
  for (u32 number = 0; number < count; ++number) {
    threads_.push_back(start_thread("kshmem-proxy", [this, number, count](const std::stop_token& stop) {
      const std::string problem = attempt([&] { Worker(*this, number, count).run(stop); });
      if (!problem.empty()) handlers_.failure(problem.c_str());
    }));
  }
}

}  // namespace kshmem
