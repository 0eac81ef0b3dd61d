// The module kshmem._core, and its init and finalize.
#include "job.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>
#include <nvshmem.h>
#include <sys/mman.h>

#include <cstring>

#include "queue.hpp"

namespace kshmem::python {
namespace {

nb::bytes make_unique_id() {
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  nvshmemx_get_uniqueid(&id);
  return nb::bytes(&id, sizeof(id));
}

// It starts as an NVSHMEM program does, since the interpreter's global variables must not be moved to shared memory.
void init(const nb::bytes& unique_id, int rank, int size, bool multithreaded, unsigned long main_thread) {
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  const bool by_id = unique_id.size() == sizeof(id);
  if (by_id) {
    std::memcpy(&id, unique_id.data(), sizeof(id));
    nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attributes);
  }
  Job started;
  {
    const nb::gil_scoped_release released;
    kshmem_nvshmem_init("kshmem.init", KSHMEM_VERSION, multithreaded ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SERIALIZED,
                        by_id ? NVSHMEMX_INIT_WITH_UNIQUEID : 0, &attributes);
    started.marks = static_cast<uint64_t*>(shmem_calloc(Job::kMarks, sizeof(uint64_t)));
  }
  started.running = true;
  started.serial = job().serial + 1;
  started.my_pe = shmem_my_pe();
  started.n_pes = shmem_n_pes();
  started.main_thread = main_thread;
  job() = std::move(started);
}

// A private copy of some pages, which takes their place once they have been unmapped.
class Survivor {
 public:
  Survivor(uintptr_t address, size_t bytes)
      : pages_(reinterpret_cast<void*>(address)), bytes_(bytes), copy_(map(nullptr, 0)) {
    if (copy_ != MAP_FAILED) std::memcpy(copy_, pages_, bytes_);
  }
  Survivor(const Survivor&) = delete;
  Survivor& operator=(const Survivor&) = delete;
  // The pages are still there if another user of the library keeps it running.
  ~Survivor() {
    if (copy_ == MAP_FAILED) return;
    if (map(pages_, MAP_FIXED_NOREPLACE) != pages_ ||
        mremap(copy_, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, pages_) == MAP_FAILED)
      munmap(copy_, bytes_);
  }

 private:
  void* map(void* at, int flags) const {
    return mmap(at, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  }

  void* pages_;
  size_t bytes_;
  void* copy_;
};

// `viewed` has the runs of pages to which other libraries' arrays still point.
void finalize(const std::vector<std::pair<uintptr_t, size_t>>& viewed) {
  const Call call("finalize");
  complete_everything(call);
  call.run(shmem_barrier_all);
  {
    std::vector<std::unique_ptr<Survivor>> survivors;
    survivors.reserve(viewed.size());
    for (const auto& [address, bytes] : viewed) survivors.push_back(std::make_unique<Survivor>(address, bytes));
    call.run([] { shmem_free(job().marks); });
    call.run(shmem_finalize);
  }
  job().running = false;
}

}  // namespace

// It is never destroyed, since it holds Python's objects.
Job& job() {
  static Job* const instance = new Job;
  return *instance;
}

bool has_gpu_heap() { return nvshmemx_init_status() == NVSHMEM_STATUS_IS_INITIALIZED; }

const Job& job_with_gpu(const Call& call) {
  if (job().knows_gpu) return job();
  const std::string name = call.ask(shmemx_gpu_platform);
  job().platform = name == "cuda"  ? Platform::cuda
                   : name == "hip" ? Platform::hip
                   : name == "cpu" ? Platform::emulated
                                   : Platform::none;
  if (job().platform != Platform::none) job().device = call.ask(shmemx_gpu_device);
  job().knows_gpu = true;
  return job();
}

void define_job(nb::module_& module) {
  module.attr("VERSION") = KSHMEM_VERSION;
  module.attr("UNIQUE_ID_BYTES") = sizeof(nvshmemx_uniqueid_t);
  module.def("make_unique_id", make_unique_id);
  module.def("init", init);
  module.def("finalize", finalize);
  module.def("is_initialized", [] { return job().running; });
  module.def("serial", [] { return job().serial; });
  module.def("my_pe", [] { return Call("my_pe"), job().my_pe; });
  module.def("n_pes", [] { return Call("n_pes"), job().n_pes; });
  module.def("gpu_platform", [] { return Call("gpu_platform").ask(shmemx_gpu_platform); });
  module.def("gpu_device", [] { return job_with_gpu(Call("gpu_device")).device; });
  module.def("global_exit", [](int status) { Call("global_exit").run([=] { shmem_global_exit(status); }); });
}

}  // namespace kshmem::python

NB_MODULE(_core, module) {  // NOLINT: the macro's own code
  using namespace kshmem::python;
  nb::set_leak_warnings(false);  // programs keep arrays in global variables
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(InLibrary::stop_others));
  define_job(module);
  define_memory(module);
  define_transfers(module);
  define_atomics(module);
  define_collectives(module);
  define_plans(module);
}
