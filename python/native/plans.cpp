// Recording, firing and awaiting plans.
#include "queue.hpp"

namespace kshmem::python {
namespace {

shmemx_plan_t plan_from(uintptr_t handle) { return reinterpret_cast<shmemx_plan_t>(handle); }

void record_transfer(uintptr_t plan, bool is_put, nb::handle dest, nb::handle source, nb::handle target) {
  const Call call(is_put ? "Plan.put" : "Plan.get");
  const int pe = call.pe(target);
  const Operand to(call, "dest", dest, Operand::written), from(call, "source", source, Operand::read);
  to.require_symmetric().require_like(from.require_symmetric());
  call.run(
      [&] { (is_put ? shmemx_plan_putmem : shmemx_plan_getmem)(plan_from(plan), to.data, from.data, to.bytes(), pe); });
}

void record_signal(uintptr_t plan, nb::handle signal, nb::handle value, int op, nb::handle target) {
  const Call call("Plan.signal_op");
  const int pe = call.pe(target);
  const Operand flag(call, "signal", signal, Operand::written);
  uint64_t* word = flag.signal();
  const uint64_t bits = flag.signal_value(value);
  call.run([&] { shmemx_plan_signal_op(plan_from(plan), word, bits, op, pe); });
}

// In the order of kAtomicOps.
template <class T>
using PlanAtomics = std::array<std::pair<void (*)(shmemx_plan_t, T*, T, int), void (*)(shmemx_plan_t, T*, T*, T, int)>,
                               kAtomicOps.size()>;

void record_atomic(uintptr_t plan, nb::handle array, int op, nb::handle value, nb::handle target, nb::handle fetch) {
  const Call call("Plan.atomic_op");
  const int pe = call.pe(target);
  const Operand word(call, "the word", array, Operand::written);
  const auto record = [&](const auto& atomics, auto* at) {
    using T = std::remove_pointer_t<decltype(at)>;
    const T operand = element_from<T>(call, value, word.type);
    if (fetch.is_none()) return call.run([&] { atomics.at(op).first(plan_from(plan), at, operand, pe); });
    const Operand old(call, "fetch", fetch, Operand::written);
    old.require_like(word);
    T* result = old.word<T>();
    call.run([&] { atomics.at(op).second(plan_from(plan), result, at, operand, pe); });
  };
#define KSHMEM_PAIR(N, op) {shmemx_plan_##N##_atomic_##op, shmemx_plan_##N##_atomic_fetch_##op}
#define KSHMEM_INTEGER(N)                                                                            \
  case Type::N:                                                                                      \
    return record(PlanAtomics<N##_t>{{{shmemx_plan_##N##_atomic_set, shmemx_plan_##N##_atomic_swap}, \
                                      KSHMEM_PAIR(N, add),                                           \
                                      KSHMEM_PAIR(N, and),                                           \
                                      KSHMEM_PAIR(N, or),                                            \
                                      KSHMEM_PAIR(N, xor)}},                                         \
                  word.word<N##_t>());
  switch (word.type) {
    KSHMEM_INTEGER(int32)
    KSHMEM_INTEGER(uint32)
    KSHMEM_INTEGER(int64)
    KSHMEM_INTEGER(uint64)
    default:
      call.fail(PyExc_TypeError, "the word has dtype ", facts(word.type).name, "; use integers of 32 or 64 bits");
  }
#undef KSHMEM_PAIR
#undef KSHMEM_INTEGER
}

void commit_plan(uintptr_t plan, int threshold, nb::handle gate) {
  const Call call("Plan.commit");
  call.run([&] { shmemx_plan_set_threshold(plan_from(plan), threshold); });
  if (!gate.is_none()) {
    const uint64_t* word = Operand(call, "gate", gate, Operand::read).signal();
    call.run([&] { shmemx_plan_set_gate(plan_from(plan), word); });
  }
  call.run([&] { shmemx_plan_commit(plan_from(plan)); });
}

void fire_plan(uintptr_t plan, nb::handle stream) {
  const Call call("Plan.fire");
  Queue(call, stream).run([] {}, [&](shmemx_stream_t on) { shmemx_plan_fire_on_stream(plan_from(plan), on); });
}

void await_plan(uintptr_t plan, uint64_t round, nb::handle stream) {
  const Call call("Plan.wait");
  const Queue queue(call, stream);
  if (!queue.on_stream()) await_current_stream(call);
  queue.run([&] { shmemx_plan_wait(plan_from(plan), round); },
            [&](shmemx_stream_t on) { shmemx_plan_wait_on_stream(plan_from(plan), round, on); });
}

void destroy_plan(uintptr_t plan) {
  const Call call("Plan.destroy");
  await_current_stream(call);
  call.run([&] { shmemx_plan_destroy(plan_from(plan)); });
}

}  // namespace

void define_plans(nb::module_& module) {
  module.attr("ALL_ROUNDS") = SHMEMX_ALL_ROUNDS;
  module.def("create_plan", [] {
    const Call call("Plan");
    if (!has_gpu_heap()) call.fail(PyExc_RuntimeError, "the GPU fires plans, so allocate an array on the GPU first");
    return reinterpret_cast<uintptr_t>(call.ask(shmemx_plan_create));
  });
  define(module, "record_transfer", record_transfer);
  define(module, "record_signal", record_signal);
  define(module, "record_atomic", record_atomic);
  define(module, "commit_plan", commit_plan);
  define(module, "fire_plan", fire_plan);
  define(module, "await_plan", await_plan);
  module.def("destroy_plan", destroy_plan);
  module.def("test_plan", [](uintptr_t plan, uint64_t round) {
    return Call("Plan.test").ask([=] { return shmemx_plan_test(plan_from(plan), round); }) != 0;
  });
  module.def("plan_engine", [](uintptr_t plan) {
    return Call("Plan.engine").ask([=] { return shmemx_plan_engine(plan_from(plan)); });
  });
}

}  // namespace kshmem::python
