#include "modules.hpp"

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

std::string Modules::platform() const {
  const std::lock_guard lock(mutex_);
  return modules_.empty() ? "" : modules_.front()->platform;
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

void Modules::withdraw() {
  const std::lock_guard lock(mutex_);
  state_ = {};
  write_all();
  gpu_ = nullptr;
}

}  // namespace kshmem
