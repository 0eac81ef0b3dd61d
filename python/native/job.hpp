// What the module knows between init and finalize. The GIL guards it.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "call.hpp"

namespace kshmem::python {

enum class Platform { none, emulated, cuda, hip };

// One allocation.
struct Block {
  size_t bytes;
  bool freed = false;
};

struct Job {
  static constexpr uint64_t kMarks = 64;

  bool running = false;
  unsigned serial = 0;  // of this init, so that an array from an earlier one is known
  int my_pe = 0, n_pes = 0;
  unsigned long main_thread = 0;
  std::map<char*, std::shared_ptr<Block>> blocks;
  std::vector<nb::object> in_flight;  // the local buffers of transfers that have not been completed

  uint64_t* marks = nullptr;  // words in the host heap, by which a stream tells that it has come so far
  uint64_t last_mark = 0;
  bool knows_gpu = false;
  Platform platform = Platform::none;
  int device = -1;
};

Job& job();
// Whether the GPU heap has been set up, by this package or by another user of the library.
bool has_gpu_heap();
// Binds the PE to its GPU, and fills in the job's platform and device.
const Job& job_with_gpu(const Call& call);

void define_job(nb::module_& module);
void define_memory(nb::module_& module);
void define_transfers(nb::module_& module);
void define_atomics(nb::module_& module);
void define_collectives(nb::module_& module);
void define_plans(nb::module_& module);

}  // namespace kshmem::python
