// Atomics, which the host makes on either heap.
#include "queue.hpp"

namespace kshmem::python {
namespace {

// They are null for a type that lacks the operation.
template <class T>
struct AtomicCalls {
  void (*update)(T*, T, int) = nullptr;
  T (*fetch_update)(T*, T, int) = nullptr;
};

template <class T>
struct AtomicsOf {
  T (*fetch)(const T*, int);
  T (*compare_swap)(T*, T, T, int);
  std::array<AtomicCalls<T>, kAtomicOps.size()> by_op;
};

// Calls `action(atomics, word)` with those of the word's type.
template <class Action>
nb::object with_atomics(const Call& call, const Operand& word, const Action& action) {
  const auto act = [&](auto atomics, auto* at) {
    if (word.on_gpu) await_current_stream(call, word.framework);
    return action(atomics, at);
  };
#define KSHMEM_PAIR(P, N, op) {P##_##N##_atomic_##op, P##_##N##_atomic_fetch_##op}
#define KSHMEM_SWAPS(N) {shmem_##N##_atomic_set, shmem_##N##_atomic_swap}
#define KSHMEM_INTEGER(N)                                                                                  \
  case Type::N:                                                                                            \
    return act(AtomicsOf<N##_t>{shmem_##N##_atomic_fetch,                                                  \
                                shmem_##N##_atomic_compare_swap,                                           \
                                {{KSHMEM_SWAPS(N), KSHMEM_PAIR(shmem, N, add), KSHMEM_PAIR(shmem, N, and), \
                                  KSHMEM_PAIR(shmem, N, or), KSHMEM_PAIR(shmem, N, xor)}}},                \
               word.word<N##_t>());
#define KSHMEM_REAL(which, T)                                                                                     \
  case Type::which:                                                                                               \
    return act(AtomicsOf<T>{shmem_##T##_atomic_fetch, nullptr, {{KSHMEM_SWAPS(T), KSHMEM_PAIR(shmemx, T, add)}}}, \
               word.word<T>());
  switch (word.type) {
    KSHMEM_INTEGER(int32)
    KSHMEM_INTEGER(uint32)
    KSHMEM_INTEGER(int64)
    KSHMEM_INTEGER(uint64)
    KSHMEM_REAL(float32, float)
    KSHMEM_REAL(float64, double)
    default:
      call.fail(PyExc_TypeError, "the word has dtype ", facts(word.type).name,
                "; use integers or floats of 32 or 64 bits");
  }
#undef KSHMEM_PAIR
#undef KSHMEM_SWAPS
#undef KSHMEM_INTEGER
#undef KSHMEM_REAL
}

nb::object atomic_fetch(nb::handle array, nb::handle target) {
  const Call call("atomic_fetch");
  const int pe = call.pe(target);
  const Operand word(call, "the word", array, Operand::read);
  return with_atomics(
      call, word, [&](auto atomics, auto* at) { return nb::cast(call.ask([&] { return atomics.fetch(at, pe); })); });
}

nb::object atomic_update(nb::handle array, int op, nb::handle value, nb::handle target, bool fetches) {
  const Call call(fetches ? "atomic_fetch_op" : "atomic_op");
  const int pe = call.pe(target);
  const Operand word(call, "the word", array, Operand::written);
  return with_atomics(call, word, [&](auto atomics, auto* at) -> nb::object {
    const auto calls = atomics.by_op.at(op);
    if (calls.update == nullptr)
      call.fail(PyExc_TypeError, '"', kAtomicOps.at(op), "\" needs integers, not ", facts(word.type).name);
    const auto operand = element_from<std::remove_pointer_t<decltype(at)>>(call, value, word.type);
    if (fetches) return nb::cast(call.ask([&] { return calls.fetch_update(at, operand, pe); }));
    call.run([&] { calls.update(at, operand, pe); });
    if (word.on_gpu) call.run(shmem_quiet);  // for what the program puts on the stream next
    return nb::none();
  });
}

nb::object atomic_compare_swap(nb::handle array, nb::handle expected, nb::handle value, nb::handle target) {
  const Call call("atomic_compare_swap");
  const int pe = call.pe(target);
  const Operand word(call, "the word", array, Operand::written);
  return with_atomics(call, word, [&](auto atomics, auto* at) {
    using T = std::remove_pointer_t<decltype(at)>;
    if (atomics.compare_swap == nullptr) call.fail(PyExc_TypeError, "it needs integers, not ", facts(word.type).name);
    const T before = element_from<T>(call, expected, word.type), after = element_from<T>(call, value, word.type);
    return nb::cast(call.ask([&] { return atomics.compare_swap(at, before, after, pe); }));
  });
}

}  // namespace

void define_atomics(nb::module_& module) {
  nb::list ops;
  for (const char* op : kAtomicOps) ops.append(op);
  module.attr("ATOMIC_OPS") = ops;
  define(module, "atomic_fetch", atomic_fetch);
  define(module, "atomic_update", atomic_update);
  define(module, "atomic_compare_swap", atomic_compare_swap);
}

}  // namespace kshmem::python
