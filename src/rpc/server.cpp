#include "server.hpp"

#include "src/diagnostics/messages.hpp"
#include "src/runtime/process.hpp"
#include "src/support/thread.hpp"

namespace kshmem::rpc {
namespace {

char* pointer_to(const Spaces& spaces, const Region& region) {
  return region.bytes != 0 ? spaces[space_of(region.address)].base + offset_of(region.address) : nullptr;
}

bool suits(u64 registered, u64 bound) { return registered == SHMEMX_CALL_ANY_SIZE || registered == bound; }

}  // namespace

void Server::add(const Function& function) {
  const std::lock_guard lock(mutex_);
  if (function.launches && !stream_) stream_ = agent_.runtime().bind_gpu().gpu().open_stream();
  if (!functions_.emplace(function.name, function).second)
    throw Error("a function named \"", function.name, "\" is registered already");
}

bool Server::empty() const {
  const std::lock_guard lock(mutex_);
  return functions_.empty();
}

bool Server::launches() const {
  const std::lock_guard lock(mutex_);
  return stream_ != nullptr;
}

void Server::start(RpcMailbox& mailbox) {
  if (thread_.joinable()) return;
  // Replies must get through while the program's own threads are blocked in the GPU runtime.
  Runtime& runtime = agent_.runtime();
  if (GpuSession* session = runtime.gpu()) session->isolate();
  mailbox_ = &mailbox;
  thread_ = start_thread("kshmem-server", [this](const std::stop_token& stop) {
    if (const std::string problem = attempt([&] { run(stop); }); !problem.empty())
      Process::get().fail(agent_.call, problem);
  });
  std::atomic_ref(mailbox.serving).store(1);
}

void Server::stop() {
  if (is_own_thread()) return thread_.detach();  // a function has called exit
  thread_ = {};
}

void Server::run(const std::stop_token& stop) {
  Channels& channels = agent_.runtime().channels;
  for (Backoff backoff(channels.own_cores()); !stop.stop_requested();) {
    bool moved = answer_bells();
    moved |= tend_stream();
    moved |= run_on_host();
    if (moved) {
      backoff.reset();
      continue;
    }
    // Driving the channel spares the next call a change of threads, but would keep the proxy thread awake for good.
    if (backoff.sleeps() || !channels.progress()) backoff.pause();
  }
}

bool Server::answer_bells() {
  bool any = false;
  for (u32 slot = 0; slot < kSlots; ++slot) {
    const std::atomic_ref doorbell(mailbox_->doorbells[slot]);
    if (doorbell.load(std::memory_order_relaxed) == kNone) continue;
    // The acquire pairs with the release before the signal, and so covers the order or the inputs.
    const u64 ring = doorbell.exchange(kNone, std::memory_order_acquire);
    const auto bound = bindings_.find(slot);
    if (ring > kUnbind || (ring == kBind) != (bound == bindings_.end()))
      throw Error("the memory that shmemx_call_init allocated has been overwritten");
    any = true;
    if (ring == kBind) {
      bind(slot);
    } else if (ring == kUnbind) {
      vacate(slot, bindings_.extract(bound).mapped(), SHMEMX_CALL_OK);
    } else {
      (bound->second.function->launches ? for_gpu_ : for_host_).push(bound->second.pe, slot);
    }
  }
  return any;
}

void Server::bind(u32 slot) {
  Binding wanted{nullptr, static_cast<int>(std::atomic_ref(mailbox_->owners[slot]).load() - 1),
                 mailbox_->requests[slot]};
  if (!agent_.runtime().spaces.holds(wanted.request.reply, sizeof(u64)))
    throw Error("the memory that shmemx_call_init allocated has been overwritten");
  {
    const std::lock_guard lock(mutex_);
    const auto found = functions_.find({wanted.request.name, strnlen(wanted.request.name, sizeof(BindRequest::name))});
    if (found != functions_.end()) wanted.function = &found->second;
  }
  if (const int status = judge(wanted); status != SHMEMX_CALL_OK) return vacate(slot, wanted, status);
  reply(bindings_[slot] = wanted, SHMEMX_CALL_OK, 0);
}

int Server::judge(const Binding& wanted) const {
  const Function* function = wanted.function;
  if (function == nullptr) return SHMEMX_CALL_UNKNOWN_NAME;
  const BindRequest& request = wanted.request;
  if (!suits(function->input_bytes, request.input.bytes) || !suits(function->output_bytes, request.output.bytes))
    return SHMEMX_CALL_WRONG_SIZE;
  const Spaces& spaces = agent_.runtime().spaces;
  for (const Region& region : {request.input, request.output}) {
    if (region.bytes == 0) continue;
    if (!spaces.holds(region.address, region.bytes) || spaces.on_gpu(region.address) != function->launches)
      return SHMEMX_CALL_WRONG_MEMORY;
    for (const auto& [slot, other] : bindings_) {
      if (other.pe != wanted.pe && (region.overlaps(other.request.input) || region.overlaps(other.request.output)))
        return SHMEMX_CALL_REGION_IN_USE;
    }
  }
  return SHMEMX_CALL_OK;
}

void Server::vacate(u32 slot, const Binding& binding, int status) {
  std::atomic_ref(mailbox_->owners[slot]).store(0);
  reply(binding, status, 0);
}

bool Server::run_on_host() {
  const auto slot = for_host_.pop();
  if (!slot) return false;
  const Binding& binding = bindings_.at(*slot);
  const Clock::time_point since = Clock::now();
  const int status = call(binding);
  for_host_.charge(binding.pe, Clock::now() - since);
  reply(binding, status, status == SHMEMX_CALL_OK ? binding.request.output.bytes : 0);
  return true;
}

// One launch is on the stream at a time, so that the next can be chosen fairly and a failure has one owner.
bool Server::tend_stream() {
  std::optional<Launched> ended;
  if (launched_) {
    bool idle = true;
    const std::string problem = attempt([&] { idle = stream_->idle(); });
    if (!idle) return false;
    Launched& launch = ended.emplace(*launched_);
    launched_.reset();
    const Binding& binding = bindings_.at(launch.slot);
    if (!problem.empty()) launch.status = failure(binding, problem);
    for_gpu_.charge(binding.pe, Clock::now() - launch.since);
  }
  // First, so that the GPU works while the results travel.
  const auto next = for_gpu_.pop();
  if (next) {
    const Clock::time_point since = Clock::now();
    launched_ = {*next, call(bindings_.at(*next)), since};
  }
  if (!ended) return next.has_value();
  const Binding& binding = bindings_.at(ended->slot);
  reply(binding, ended->status, ended->status == SHMEMX_CALL_OK ? binding.request.output.bytes : 0);
  return true;
}

int Server::call(const Binding& binding) {
  Process& process = Process::get();
  const Function& function = *binding.function;
  const Span span(process.observers, function.launches ? "a served launch" : "a served function", binding.pe,
                  binding.request.input.bytes);
  const Spaces& spaces = agent_.runtime().spaces;
  const shmemx_call_request_t request{pointer_to(spaces, binding.request.input),
                                      binding.request.input.bytes,
                                      pointer_to(spaces, binding.request.output),
                                      binding.request.output.bytes,
                                      function.launches ? stream_->handle() : nullptr,
                                      function.user,
                                      binding.pe};
  const ThrowScope scope;
  try {
    if (function.launches) agent_.runtime().bind_gpu().gpu().enter();
    const int status = function.code(&request);
    const char* error = function.launches ? process.modules.take_error() : nullptr;
    if (error != nullptr && status == SHMEMX_CALL_OK) throw Error("a launch failed: ", error);
    return status >= 0 || status == SHMEMX_CALL_WRONG_SIZE ? status : SHMEMX_CALL_FAILED;
  } catch (const std::exception& error) {
    return failure(binding, error.what());
  }
}

// The caller gets only a status, so the cause is said here.
int Server::failure(const Binding& binding, const std::string& cause) {
  const std::string complaint = text("\"", binding.function->name, "\", called by PE ", binding.pe, ": ", cause);
  if (std::exchange(last_complaint_, complaint) != complaint) say("warning", agent_.world().rank, complaint);
  return SHMEMX_CALL_FAILED;
}

// The output is not written again until the caller has seen this reply, so nothing waits for the put.
void Server::reply(const Binding& binding, int status, u64 bytes) const {
  const Spaces& spaces = agent_.runtime().spaces;
  char* output = pointer_to(spaces, binding.request.output);
  auto* word = reinterpret_cast<uint64_t*>(pointer_to(spaces, {binding.request.reply, sizeof(u64)}));
  calls::put_signal<1, Completion::deferred>(agent_, output, output, binding.pe != agent_.world().rank ? bytes : 0,
                                             word, reply_of(static_cast<u32>(binding.request.serial), status),
                                             kSignalSet, binding.pe);
}

}  // namespace kshmem::rpc
