// Symmetric allocation, views of it, and their export by DLPack.
#include <nanobind/stl/vector.h>

#include "queue.hpp"

namespace kshmem::python {
namespace {

void require_gpu(const Call& call, int wanted) {
  const Job& known = job_with_gpu(call);
  if (known.platform == Platform::none) {
    call.fail(PyExc_RuntimeError,
              "this PE has no GPU that kshmem can use; kshmem-info says why, and KSHMEM_PLATFORM=cpu emulates one");
  }
  if (wanted >= 0 && wanted != known.device) {
    call.fail(PyExc_ValueError, "this PE uses GPU ", known.device, ", not GPU ", wanted,
              "; make that the current device before the first use of the GPU heap");
  }
}

Region allocate(size_t count, int type, bool on_gpu, int device, bool zeroed) {
  const Call call(zeroed ? "zeros" : "empty");
  if (on_gpu) require_gpu(call, device);
  // An array with no elements still has an address, by which it is freed.
  const size_t bytes = std::max<size_t>(1, count * facts(static_cast<Type>(type)).bytes);
  auto* data = static_cast<char*>(call.ask([&] {
    if (on_gpu) return zeroed ? shmemx_calloc_gpu(bytes, 1) : shmemx_malloc_gpu(bytes);
    return zeroed ? shmem_calloc(bytes, 1) : shmem_malloc(bytes);
  }));
  const auto& block = job().blocks[data] = std::make_shared<Block>(Block{bytes});
  return {data, count, static_cast<Type>(type), on_gpu, job().serial, block};
}

void free_array(nb::handle array) {
  const Call call("free");
  const Operand whole(call, "the array", array, Operand::read);
  const auto found = job().blocks.find(whole.data);
  if (found == job().blocks.end() || found->second->bytes != std::max<size_t>(1, whole.bytes()))
    call.fail(PyExc_ValueError, "the array is not a whole allocation from kshmem.empty or kshmem.zeros");
  const std::shared_ptr<Block> block = found->second;
  complete_everything(call);
  call.run([&] { shmem_free(whole.data); });
  block->freed = true;
  job().blocks.erase(whole.data);
}

std::shared_ptr<Block> block_around(char* data) {
  auto found = job().blocks.upper_bound(data);
  if (found == job().blocks.begin()) return nullptr;
  --found;
  return data < found->first + found->second->bytes ? found->second : nullptr;
}

// None if it is not mapped.
nb::object peer_region(nb::handle array, nb::handle target) {
  const Call call("peer");
  const int pe = call.pe(target);
  const Operand own(call, "the array", array, Operand::read);
  own.require_symmetric();
  auto* data = static_cast<char*>(call.ask([&] { return shmem_ptr(own.data, pe); }));
  if (data == nullptr) return nb::none();
  return nb::cast(Region{data, own.count, own.type, own.on_gpu, job().serial, block_around(own.data)});
}

std::pair<int, int> dlpack_device(const Region& region) {
  region.require_live("device", "the array");
  if (!region.on_gpu) return {nb::device::cpu::value, 0};
  const Job& known = job_with_gpu(Call("device"));
  if (known.platform == Platform::emulated) return {nb::device::cpu::value, 0};
  return {known.platform == Platform::hip ? nb::device::rocm::value : nb::device::cuda::value, known.device};
}

// The result keeps `owner` alive.
nb::ndarray<nb::array_api> export_region(const Region& region, const std::vector<size_t>& shape, nb::handle owner) {
  const auto [kind, device] = dlpack_device(region);
  return {region.data, shape.size(), shape.data(), owner, nullptr, facts(region.type).dlpack(), kind, device};
}

}  // namespace

void define_memory(nb::module_& module) {
  nb::list types;
  for (const TypeFacts& type : kTypes) types.append(nb::make_tuple(type.name, type.bytes));
  module.attr("TYPES") = types;

  nb::class_<Region>(module, "Region")
      .def("__init__",
           [](Region* part, const Region& whole, size_t offset, size_t count, int type) {
             new (part)
                 Region{whole.data + offset, count, static_cast<Type>(type), whole.on_gpu, whole.serial, whole.block};
           })
      .def_ro("_on_gpu", &Region::on_gpu)
      .def_prop_ro("_type", [](const Region& region) { return static_cast<int>(region.type); })
      .def_prop_ro("_address",
                   [](const Region& region) {
                     region.require_live("data_ptr", "the array");
                     return reinterpret_cast<uintptr_t>(region.data);
                   })
      .def("_dlpack_device",
           [](const Region& region) {
             const auto [kind, device] = dlpack_device(region);
             return nb::make_tuple(kind, device);
           })
      .def("_export", export_region, nb::rv_policy::reference);

  module.def("allocate", allocate);
  define(module, "free", free_array);
  define(module, "peer", peer_region);
  define(
      module, "is_symmetric", +[](nb::handle array) {
        const Call call("is_symmetric");
        return Operand(call, "the array", array, Operand::read).symmetric;
      });
}

}  // namespace kshmem::python
