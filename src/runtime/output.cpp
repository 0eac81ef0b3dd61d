#include "output.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <future>
#include <numeric>

#include "src/support/thread.hpp"
#include "src/watchdog/peer_liveness.hpp"

namespace kshmem {
namespace {

// Returns false if no thread could be started for it. One that takes longer is left behind.
template <class Step>
bool run_for_at_most(Clock::duration time, Step step) {
  return attempt([&] {
           const auto done = std::make_shared<std::promise<void>>();
           const std::future<void> ended = done->get_future();
           start_thread("kshmem-flush", [done, step] {
             attempt(step);
             done->set_value();
           }).detach();
           ended.wait_for(time);
         })
      .empty();
}

// After sync_with_stdio(false) they have buffers of their own. <iostream> would give this library a static constructor.
void flush_cxx_streams() {
  const std::ios_base::Init constructed;
  for (const char* symbol : {"_ZSt4cout", "_ZSt4clog"}) {
    if (auto* stream = static_cast<std::ostream*>(dlsym(RTLD_DEFAULT, symbol))) stream->flush();
  }
}

void ask_and_wait(const Segment& heap, Channel& channel, int my_pe, u32 notice) {
  constexpr Address kLiveness = u64{kHostHeap} << kOffsetBits | offsetof(HostHead, liveness);
  std::vector<int> pes(heap.copies.size());
  std::iota(pes.begin(), pes.end(), 0);
  std::erase(pes, my_pe);
  const auto words_of = [&](int pe) -> LivenessWords& { return reinterpret_cast<HostHead*>(heap.of(pe))->liveness; };
  for (const int pe : pes) {
    if (heap.mapped(pe)) std::atomic_ref(words_of(pe).global_exit).store(notice);
  }
  for (const int pe : pes) {
    if (heap.mapped(pe)) continue;
    channel.amo(pe, Command::amo(Atomic::store, sizeof(u32)), kLiveness + offsetof(LivenessWords, global_exit), notice,
                0, {}, Completion::deferred);
  }
  const auto has_flushed = [&](int pe) {
    if (heap.mapped(pe)) return std::atomic_ref(words_of(pe).flushed).load() != 0;
    u32 flushed = 0;
    return channel.peek(pe, kLiveness + offsetof(LivenessWords, flushed),
                        {reinterpret_cast<char*>(&flushed), sizeof(flushed)}) &&
           flushed == LivenessWords::kFlushed;
  };
  // The caller may be the proxy thread.
  for (; std::erase_if(pes, has_flushed), !pes.empty(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    if (channel.transport() != nullptr) channel.serve();
  }
}

}  // namespace

void flush_output() noexcept {
  if (ftrylockfile(stdout) == 0) {
    const SignalsBlocked blocked;
    std::fflush(stdout);
    funlockfile(stdout);
  }
  // The C library comes to stdin last, whose lock a reading thread may hold for ever.
  run_for_at_most(std::chrono::seconds(1), [] {
    flush_cxx_streams();
    std::fflush(nullptr);
  });
}

void flush_output_of_job(const Spaces& spaces, Channel& channel, int my_pe, int status) noexcept {
  run_for_at_most(LivenessWords::kTimeToFlush, [&spaces, &channel, my_pe, status] {
    ask_and_wait(spaces[kHostHeap], channel, my_pe, LivenessWords::notice_of(status));
  });
}

}  // namespace kshmem
