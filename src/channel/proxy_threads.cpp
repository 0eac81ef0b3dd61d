#include "proxy_threads.hpp"

#include "src/support/thread.hpp"

namespace kshmem {

ProxyThread::ProxyThread(Channel& channel, Handlers handlers)
    : channel_(channel),
      handlers_(std::move(handlers)),
      thread_(start_thread("kshmem-proxy", [this](const std::stop_token& stop) { run(stop); })) {}

bool ProxyThread::serve_and_tell() {
  constexpr std::chrono::microseconds kLeastGap{50};
  const Clock::time_point before = Clock::now();
  if (work_from_ != work_to_ && before - work_to_ > kLeastGap)
    handlers_.worked(std::exchange(work_from_, work_to_), work_to_);
  if (!channel_.serve()) return false;
  if (work_from_ == work_to_) work_from_ = before;
  work_to_ = Clock::now();
  return true;
}

void ProxyThread::run(const std::stop_token& stop) {
  const std::string problem = attempt([&] {
    for (Backoff backoff(channel_.own_cores()); !stop.stop_requested();) {
      Mailbox* mailbox = mailbox_;
      if (mailbox != nullptr && observe(mailbox->fault) != 0) {
        handlers_.kernel_fault(mailbox->call, static_cast<Fault>(mailbox->fault), mailbox->first, mailbox->second);
      }
      // With no kernels to answer, it leaves the core and the lock to a host thread that is driving anyway.
      const bool driven = channel_.driven();
      if (mailbox == nullptr && driven) std::this_thread::sleep_for(std::chrono::microseconds(100));
      if ((handlers_.worked ? serve_and_tell() : channel_.serve()) ||
          (driven && mailbox != nullptr && channel_.has_transport())) {
        backoff.reset();
      } else {
        backoff.pause();
      }
    }
  });
  if (!problem.empty()) handlers_.failure(problem.c_str());
}

}  // namespace kshmem
