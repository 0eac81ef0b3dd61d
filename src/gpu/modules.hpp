// The program's translation units that hold kernels. Each has its own copy of the device state, which is kept written.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "gpu.hpp"

namespace kshmem {

class Modules {
 public:
  // Throws if the module was compiled against another version, or for another platform than the others.
  void add(const kshmem_module* module);
  void remove(const kshmem_module* module);

  // Code from the driver is written once, as soon as the GPU is connected, since the program may unload it without a
  // word.
  void add(Gpu& gpu, LoadedCode code);
  void remove(LoadedCode code);
  // Once the state has all that it will ever have.
  void write_loaded();

  // Empty if the program has no kernels.
  std::string platform() const;

  // Why a launch by this thread has failed, if the program has not asked. Each library may have its own GPU runtime.
  const char* take_error() const;

  // Writes the state into every module, now and as more are loaded.
  void publish(Gpu& gpu, const State& state);
  // Makes kernels fail with a message, where they would otherwise use memory that is gone.
  void withdraw();

  // A library linked with -rdc can be written only once it has been loaded whole, which is after it has been added.
  void catch_up() {
    if (behind_.load(std::memory_order_relaxed)) write_all();
  }

 private:
  void write_all();
  void write_once(Gpu& gpu, LoadedCode code) const;

  mutable std::recursive_mutex mutex_;
  std::vector<const kshmem_module*> modules_;
  std::vector<LoadedCode> waiting_;
  Gpu* gpu_ = nullptr;
  bool connected_ = false;
  State state_{};
  std::atomic<bool> behind_ = false;
};

}  // namespace kshmem
