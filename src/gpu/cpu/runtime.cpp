// The entry points of libkshmem_cpu.
#include <cstring>
#include <map>

#include "src/diagnostics/messages.hpp"
#include "src/diagnostics/settings.hpp"
#include "src/support/error.hpp"
#include "stream.hpp"

namespace {

using kshmem::cpu::Multiprocessor;
using kshmem::cpu::Stream;

class Machine {
 public:
  // Never destroyed: kernels may still be running when the program exits.
  static Machine& get() {
    static auto* machine = new Machine;
    return *machine;
  }

  const kshmem::Settings& settings() const { return settings_; }

  kshmem_cpu_stream* create() {
    auto stream = std::make_shared<Stream>(settings_.cpu_multiprocessors);
    auto* handle = reinterpret_cast<kshmem_cpu_stream*>(stream.get());
    const std::lock_guard lock(mutex_);
    streams_.emplace(handle, std::move(stream));
    return handle;
  }

  // Null for a handle that is not a stream's.
  std::shared_ptr<Stream> find(kshmem_cpu_stream* handle, bool remove = false) {
    const std::lock_guard lock(mutex_);
    const auto found = streams_.find(handle);
    if (found == streams_.end()) return nullptr;
    return remove && handle != nullptr ? streams_.extract(found).mapped() : found->second;
  }

  std::map<kshmem_cpu_stream*, std::shared_ptr<Stream>> all() {
    const std::lock_guard lock(mutex_);
    return streams_;
  }

 private:
  Machine() {
    const std::string problem = kshmem::attempt([&] { settings_ = kshmem::Settings::from_environment(); });
    if (!problem.empty()) {
      kshmem::say("error", -1, problem);
      std::_Exit(1);
    }
    streams_.emplace(nullptr, std::make_shared<Stream>(settings_.cpu_multiprocessors));
  }

  kshmem::Settings settings_;
  std::mutex mutex_;
  std::map<kshmem_cpu_stream*, std::shared_ptr<Stream>> streams_;
};

const char* refusal(dim3 grid, dim3 block, bool together) {
  const auto threads = static_cast<unsigned long long>(block.x) * block.y * block.z;
  const auto blocks = static_cast<unsigned long long>(grid.x) * grid.y * grid.z;
  if (threads == 0 || threads > 1024) return "a block must have from 1 to 1024 threads";
  if (blocks == 0) return "the grid is empty";
  if (together && blocks > static_cast<unsigned>(kshmem_cpu_multiprocessors())) return "too many blocks to run at once";
  return nullptr;
}

}  // namespace

extern "C" {

const kshmem_cpu_thread* kshmem_cpu_self() {
  const Multiprocessor* multiprocessor = Multiprocessor::current();
  return multiprocessor != nullptr ? multiprocessor->self() : nullptr;
}

void kshmem_cpu_yield() {
  if (Multiprocessor* multiprocessor = Multiprocessor::current()) multiprocessor->yield();
}

void kshmem_cpu_resume() {
  if (Multiprocessor* multiprocessor = Multiprocessor::current()) multiprocessor->resume();
}

unsigned kshmem_cpu_sync_block(bool vote) { return Multiprocessor::current()->sync_block(vote); }

const unsigned long long* kshmem_cpu_meet(unsigned long long lanes, unsigned long long value) {
  return Multiprocessor::current()->meet(lanes, value);
}

unsigned long long kshmem_cpu_converge() { return Multiprocessor::current()->converge(); }

const char* kshmem_cpu_launch(dim3 grid, dim3 block, size_t shared, kshmem_cpu_stream* stream, bool together,
                              void (*run)(void*), void (*discard)(void*), void* closure) {
  const auto found = Machine::get().find(stream);
  if (const char* problem = found ? refusal(grid, block, together) : "that is not a stream") {
    discard(closure);
    return problem;
  }
  const kshmem::Settings& settings = Machine::get().settings();
  found->enqueue({grid, block, shared, static_cast<unsigned>(settings.cpu_warp), settings.cpu_lock_step, run, closure},
                 discard);
  return nullptr;
}

int kshmem_cpu_multiprocessors() { return Machine::get().settings().cpu_multiprocessors; }

kshmem_cpu_stream* kshmem_cpu_stream_create() { return Machine::get().create(); }

const char* kshmem_cpu_stream_destroy(kshmem_cpu_stream* stream) {
  return Machine::get().find(stream, true) ? nullptr : "that is not a stream";
}

const char* kshmem_cpu_copy(void* to, const void* from, size_t bytes, kshmem_cpu_stream* stream) {
  const auto found = Machine::get().find(stream);
  if (found && bytes != 0) found->enqueue([=] { std::memmove(to, from, bytes); });
  return found ? nullptr : "that is not a stream";
}

const char* kshmem_cpu_synchronize(kshmem_cpu_stream* stream) {
  const auto found = Machine::get().find(stream);
  if (found) found->synchronize();
  return found ? nullptr : "that is not a stream";
}

bool kshmem_cpu_is_idle(kshmem_cpu_stream* stream) {
  const auto found = Machine::get().find(stream);
  return !found || found->idle();
}

void kshmem_cpu_synchronize_all() {
  for (const auto& [handle, stream] : Machine::get().all()) stream->synchronize();
}
}
