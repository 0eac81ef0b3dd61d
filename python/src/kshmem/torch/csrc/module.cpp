// The compiled part of kshmem.torch. It is one file to the compiler, since PyTorch's headers take most of the time.
#include <pybind11/chrono.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "backend.hpp"
#include "symmetric_memory.hpp"

// As PyTorch declares it, in a header that would bring in all of its Python bindings.
PYBIND11_DECLARE_HOLDER_TYPE(T, c10::intrusive_ptr<T>, true)

namespace kshmem::pytorch {
namespace {

namespace py = pybind11;

template <class Call>
void on_host(const Call& call) {
  const py::gil_scoped_release released;
  Calls(Mode::host, nullptr, Duration::zero()).make(call);
}

uint64_t make_team_id() {
  nvshmemx_team_uniqueid_t id = 0;
  on_host([&] { nvshmemx_team_get_uniqueid(&id); });
  return id;
}

nvshmem_team_t join_team(uint64_t id, int rank, int size) {
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  const nvshmem_team_config_t config{0, 0, id};
  on_host([&] { nvshmemx_team_init(&team, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, size, rank); });
  return team;
}

bool is_multithreaded() {
  int level = 0;
  nvshmem_query_thread(&level);
  return level == NVSHMEM_THREAD_MULTIPLE;
}

c10::intrusive_ptr<Backend> make_backend(nvshmem_team_t team, uintptr_t host_memory, uintptr_t gpu_memory, int gpu,
                                         bool emulated, size_t staging_bytes, Duration timeout) {
  const py::gil_scoped_release released;
  return c10::make_intrusive<Backend>(team, reinterpret_cast<char*>(host_memory), reinterpret_cast<char*>(gpu_memory),
                                      gpu, emulated, staging_bytes, timeout);
}

// PyTorch has no other symmetric memory for the CPU, and chooses among those for the GPU by name.
void register_symmetric_memory() {
  symm::register_allocator(c10::kCPU, c10::make_intrusive<Allocator>(c10::kCPU));
  symm::register_availability("KSHMEM", c10::make_intrusive<Allocator>(c10::kCUDA));
}

}  // namespace
}  // namespace kshmem::pytorch

PYBIND11_MODULE(kshmem_torch, module) {
  using namespace kshmem::pytorch;
  Patience::main_thread() = py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
      .def(py::init(&make_backend))
      .def("is_retired", &Backend::is_retired);
  module.def("quiesce", &Backend::quiesce, py::call_guard<py::gil_scoped_release>());
  module.def("workspace_bytes", &Workspace::bytes_for);
  module.def("make_team_id", &make_team_id);
  module.def("join_team", &join_team);
  module.def("is_multithreaded", &is_multithreaded);
  module.def("register_symmetric_memory", &register_symmetric_memory);
}
