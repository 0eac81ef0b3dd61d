#include "modules.hpp"

#include <utility>

#include "src/support/error.hpp"

namespace kshmem {

void Modules::add(const kshmem_module* module) {
  const std::lock_guard lock(mutex_);
  if (module->abi != kDeviceAbi) {
    throw Error("kernels were compiled with the headers of another kshmem (device interface ", module->abi,
                ", and the library has ", kDeviceAbi, "); rebuild them");
  }
  if (!modules_.empty() && platform() != module->platform) {
    throw Error("the program has kernels for both ", platform(), " and ", module->platform,
                "; build all with one --gpu option");
  }
  modules_.push_back(module);
  if (gpu_ == nullptr) return;
  if (gpu_->write_state(module, state_) != nullptr) {
    behind_ = true;
  } else {
    catch_up();
  }
}

void Modules::remove(const kshmem_module* module) {
  const std::lock_guard lock(mutex_);
  std::erase(modules_, module);
}

// It will not hear of the heap growing, so it takes the whole reservation for the heap's size.
void Modules::write_once(Gpu& gpu, LoadedCode code) const {
  State state = state_;
  state.spaces[kGpuHeap].known = state.spaces[kGpuHeap].reserved;
  gpu.write_loaded_state(code, state);
}

void Modules::add(Gpu& gpu, LoadedCode code) {
  const std::lock_guard lock(mutex_);
  write_once(gpu, code);
  if (!connected_) waiting_.push_back(code);
}

void Modules::remove(LoadedCode code) {
  const std::lock_guard lock(mutex_);
  std::erase_if(waiting_, [&](LoadedCode other) { return other.handle == code.handle; });
}

std::string Modules::platform() const {
  const std::lock_guard lock(mutex_);
  return modules_.empty() ? "" : modules_.front()->platform;
}

const char* Modules::take_error() const {
  const std::lock_guard lock(mutex_);
  const char* found = nullptr;
  for (const kshmem_module* module : modules_) {
    if (const char* error = module->take_error()) found = error;
  }
  return found;
}

// A module that cannot be written has no code for this GPU, or its linker has dropped a state that nothing uses.
// The first shows at its launch, and the second is harmless.
void Modules::write_all() {
  const std::lock_guard lock(mutex_);
  behind_ = false;
  if (gpu_ == nullptr) return;
  for (const kshmem_module* module : modules_) gpu_->write_state(module, state_);
}

void Modules::publish(Gpu& gpu, const State& state) {
  const std::lock_guard lock(mutex_);
  if (const char* problem = gpu.write_state(nullptr, state)) throw Error("cannot write the device state: ", problem);
  gpu_ = &gpu;
  state_ = state;
  write_all();
}

void Modules::write_loaded() {
  const std::lock_guard lock(mutex_);
  connected_ = true;
  for (const LoadedCode code : std::exchange(waiting_, {})) write_once(*gpu_, code);
}

void Modules::withdraw() {
  const std::lock_guard lock(mutex_);
  state_ = unbound_state();
  write_all();
  waiting_.clear();
  connected_ = false;
  gpu_ = nullptr;
}

}  // namespace kshmem
