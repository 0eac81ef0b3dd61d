// An array of any library, as the argument of a call.
#pragma once

#include "job.hpp"
#include "types.hpp"

namespace kshmem::python {

// As in kshmem/_frameworks.py.
enum class Framework { kshmem, torch, cupy, jax, other };

// The base of kshmem.Array: elements that lie in a row in symmetric memory, or in a peer's copy of it.
struct Region {
  char* data;
  size_t count;
  Type type;
  bool on_gpu;
  unsigned serial;
  std::shared_ptr<Block> block;  // null if another library has allocated it

  // Raises if its memory has been freed.
  void require_live(const char* call, const char* role) const;
};

class Operand {
 public:
  enum Use { read, written };

  // Raises unless it is a contiguous array that can be used so.
  Operand(const Call& call, const char* role, nb::handle object, Use use);

  size_t bytes() const { return count * facts(type).bytes; }
  const Operand& require_symmetric() const;
  // Raises unless it has the other's type, and `times` as many elements.
  void require_like(const Operand& other, size_t times = 1) const;
  // Raises unless it is one symmetric element.
  template <class T>
  T* word() const {
    require_word();
    return reinterpret_cast<T*>(data);
  }
  // The same, and it must be of 64-bit integers.
  uint64_t* signal() const;
  uint64_t signal_value(nb::handle number) const;

  char* data = nullptr;
  size_t count = 0;
  Type type = Type::uint8;
  Framework framework = Framework::kshmem;
  bool on_gpu = false, symmetric = false;

 private:
  void from_torch(nb::handle tensor);
  void from_cupy(nb::handle array);
  void from_dlpack(nb::handle object, Use use);
  void place_on_gpu(int device);
  void require_word() const;
  [[noreturn]] void refuse_strides() const;

  const Call& call_;
  const char* role_;
  nb::ndarray<nb::ro> exported_;  // keeps the memory of an array that has come by DLPack or as a buffer
};

}  // namespace kshmem::python
