#include "refusal.hpp"

#include "src/runtime/process.hpp"

namespace kshmem {
namespace {

static_assert(SHMEMX_ERROR_ARGUMENT == int(Refusal::argument) && SHMEMX_ERROR_RESOURCE == int(Refusal::resource) &&
              SHMEMX_ERROR_STATE == int(Refusal::state) && SHMEMX_ERROR_INTERRUPTED == int(Refusal::interrupted));

// A handler may be slow to ask, as Python's is, and a wait that is about to end is better left to end.
constexpr std::chrono::milliseconds kAskAfter{100}, kAskEvery{20};

// They are a thread's own, so that one library's handler never hides the mistakes of another in the same process.
struct ThreadHandlers {
  shmemx_error_handler_t error;
  shmemx_interrupt_handler_t interrupt;
  Clock::time_point asked;
};
constinit thread_local ThreadHandlers thread_handlers{};

}  // namespace

void refuse_call(const char* call, Refusal::Kind kind, const std::string& cause) {
  if (thread_handlers.error.function == nullptr) Process::get().fail(call, cause);
  throw Refusal(kind, cause);
}

bool tell_handler(const char* call, Refusal::Kind kind, const char* cause) noexcept {
  const shmemx_error_handler_t handler = thread_handlers.error;
  if (handler.function != nullptr) handler.function(kind, call, cause, handler.user);
  return handler.function != nullptr;
}

void allow_interrupt(const char* call, Stall::Kind waiting_for, Clock::duration waited) {
  const shmemx_interrupt_handler_t handler = thread_handlers.interrupt;
  if (handler.function == nullptr || waited < kAskAfter || Clock::now() - thread_handlers.asked < kAskEvery) return;
  thread_handlers.asked = Clock::now();
  if (handler.function(handler.user) == 0) return;
  // In any other wait, this PE has already told others that it takes part.
  if (waiting_for != Stall::word && waiting_for != Stall::words && waiting_for != Stall::round)
    Process::get().abandoned_call = call;
  refuse_call(call, Refusal::interrupted, "the wait was interrupted");
}

void require_in_step(const char* call) {
  if (const char* abandoned = Process::get().abandoned_call.load(std::memory_order_relaxed)) {
    refuse_call(call, Refusal::state,
                text(abandoned, " was interrupted, so this PE is out of step with the others; the job can only end"));
  }
}

shmemx_error_handler_t calls::set_handler(const HostAgent& /*agent*/, shmemx_error_handler_t handler) noexcept {
  return std::exchange(thread_handlers.error, handler);
}

shmemx_interrupt_handler_t calls::set_handler(const HostAgent& /*agent*/, shmemx_interrupt_handler_t handler) noexcept {
  return std::exchange(thread_handlers.interrupt, handler);
}

}  // namespace kshmem
