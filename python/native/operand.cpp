// PyTorch's and CuPy's arrays are read through their attributes, since their __dlpack__ takes several microseconds.
#include "operand.hpp"

#include <nvshmem.h>

#include <algorithm>

namespace kshmem::python {
namespace {

struct Lookups {
  static nb::object intern(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

  nb::object frameworks = framework_helper("FRAMEWORK_OF_CLASS"), types = framework_helper("TYPE_OF_DTYPE");
  nb::object dtype = intern("dtype"), data_ptr = intern("data_ptr"), numel = intern("numel"), is_cpu = intern("is_cpu"),
             is_cuda = intern("is_cuda"), get_device = intern("get_device"), is_contiguous = intern("is_contiguous");
};

// Not a static with an initializer, whose lock could be held while another thread takes the GIL.
const Lookups& lookups() {
  static const Lookups* instance = nullptr;
  if (instance == nullptr) instance = new Lookups;
  return *instance;
}

template <class Enum>
Enum look_up(nb::handle table, nb::handle key) {
  return static_cast<Enum>(nb::cast<int>(table[key]));
}

char* address_from(nb::handle number) { return reinterpret_cast<char*>(nb::cast<uintptr_t>(number)); }

bool is_contiguous(const nb::ndarray<nb::ro>& array) {
  int64_t expected = 1;
  for (size_t axis = array.ndim(); axis-- > 0; expected *= static_cast<int64_t>(array.shape(axis))) {
    if (array.shape(axis) != 1 && array.stride(axis) != expected) return array.size() == 0;
  }
  return true;
}

}  // namespace

void Region::require_live(const char* call, const char* role) const {
  if (!job().running || serial != job().serial)
    raise(PyExc_ValueError, call, ": ", role, " was freed by kshmem.finalize");
  if (block && block->freed) raise(PyExc_ValueError, call, ": ", role, " has been freed");
}

Operand::Operand(const Call& call, const char* role, nb::handle object, Use use) : call_(call), role_(role) {
  if (const Region* region = nullptr; nb::try_cast(object, region, false) && region != nullptr) {
    region->require_live(call.name(), role);
    data = region->data;
    count = region->count;
    type = region->type;
    on_gpu = region->on_gpu;
  } else {
    framework = look_up<Framework>(lookups().frameworks, object.type());
    if (framework == Framework::torch) {
      from_torch(object);
    } else if (framework == Framework::cupy) {
      from_cupy(object);
    } else {
      from_dlpack(object, use);
    }
  }
  symmetric = shmem_addr_accessible(data, job().my_pe) != 0;
  // An emulated GPU's heap is host memory to the frameworks.
  if (symmetric && !on_gpu) on_gpu = nvshmem_ptr(data, job().my_pe) != nullptr;
}

void Operand::from_torch(nb::handle tensor) {
  const Lookups& names = lookups();
  if (!nb::cast<bool>(tensor.attr(names.is_cpu))) {
    if (!nb::cast<bool>(tensor.attr(names.is_cuda)))
      call_.fail(PyExc_ValueError, role_, " is on the device ", nb::str(nb::handle(tensor.attr("device"))).c_str(),
                 "; use the CPU or this PE's GPU");
    place_on_gpu(nb::cast<int>(tensor.attr(names.get_device)()));
  }
  if (!nb::cast<bool>(tensor.attr(names.is_contiguous)())) refuse_strides();
  type = look_up<Type>(names.types, tensor.attr(names.dtype));
  if (facts(type).code == TypeFacts::Code::Complex && nb::cast<bool>(tensor.attr("is_conj")()))
    call_.fail(PyExc_ValueError, role_, " is a conjugated view; call resolve_conj() on it");
  data = address_from(tensor.attr(names.data_ptr)());
  count = nb::cast<size_t>(tensor.attr(names.numel)());
}

void Operand::from_cupy(nb::handle array) {
  const nb::object memory = array.attr("data");
  place_on_gpu(nb::cast<int>(memory.attr("device_id")));
  if (!nb::cast<bool>(array.attr("flags").attr("c_contiguous"))) refuse_strides();
  type = look_up<Type>(lookups().types, array.attr(lookups().dtype));
  data = address_from(memory.attr("ptr"));
  count = nb::cast<size_t>(array.attr("size"));
}

void Operand::from_dlpack(nb::handle object, Use use) {
  nb::ndarray<> writable;
  if (use == written && framework != Framework::jax && nb::try_cast(object, writable, false) && writable.is_valid()) {
    exported_ = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(object, exported_, false) || !exported_.is_valid()) {
    call_.fail(PyExc_TypeError, role_, " must be an array of numbers that has DLPack or the buffer protocol, not this ",
               nb::inst_name(object).c_str());
  } else if (use == written) {
    call_.fail(PyExc_ValueError, role_, " is read-only");
  }
  const int place = exported_.device_type();
  if (place == nb::device::cuda::value || place == nb::device::rocm::value) {
    place_on_gpu(exported_.device_id());
  } else if (place != nb::device::cpu::value && place != nb::device::cuda_host::value &&
             place != nb::device::rocm_host::value) {
    call_.fail(PyExc_ValueError, role_, " is on a device of DLPack's type ", place, "; use the CPU or this PE's GPU");
  }
  if (!is_contiguous(exported_)) refuse_strides();
  const auto* found = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](const TypeFacts& one) { return one.dlpack() == exported_.dtype(); });
  if (found == kTypes.end()) call_.fail(PyExc_TypeError, role_, " has a dtype that kshmem does not know");
  type = static_cast<Type>(found - kTypes.begin());
  data = static_cast<char*>(const_cast<void*>(exported_.data()));
  count = exported_.size();
}

void Operand::place_on_gpu(int device) {
  const Job& known = job_with_gpu(call_);
  if (known.platform == Platform::none || known.platform == Platform::emulated)
    call_.fail(PyExc_ValueError, role_, " is on a GPU, and kshmem uses none on this PE; kshmem-info says why");
  if (device != known.device)
    call_.fail(PyExc_ValueError, role_, " is on GPU ", device, ", but this PE uses GPU ", known.device);
  on_gpu = true;
}

void Operand::refuse_strides() const {
  call_.fail(PyExc_ValueError, role_, " is not contiguous; use a copy whose elements lie in a row, in C order");
}

const Operand& Operand::require_symmetric() const {
  if (!symmetric && count != 0)
    call_.fail(PyExc_ValueError, role_, " is not symmetric; use this PE's array from kshmem.empty, or a view of it");
  return *this;
}

void Operand::require_like(const Operand& other, size_t times) const {
  if (type != other.type) {
    call_.fail(PyExc_TypeError, role_, " has dtype ", facts(type).name, ", and ", other.role_, " has ",
               facts(other.type).name, "; they must be the same");
  }
  if (count == other.count * times) return;
  call_.fail(PyExc_ValueError, role_, " has ", count, " elements, and must have ", other.count * times,
             times == 1 ? ": as many as " : ": for each PE of the team, as many as ", other.role_);
}

void Operand::require_word() const {
  if (count != 1) call_.fail(PyExc_ValueError, role_, " has ", count, " elements, and must have 1; pass a slice");
  require_symmetric();
}

uint64_t Operand::signal_value(nb::handle number) const {
  return type == Type::int64 ? static_cast<uint64_t>(element_from<int64_t>(call_, number, type))
                             : element_from<uint64_t>(call_, number, type);
}

uint64_t* Operand::signal() const {
  if (type != Type::uint64 && type != Type::int64)
    call_.fail(PyExc_TypeError, role_, " has dtype ", facts(type).name, ", and must have uint64 or int64");
  return word<uint64_t>();
}

}  // namespace kshmem::python
