// Puts, gets, signals, waits, and their ordering.
#include "queue.hpp"

namespace kshmem::python {
namespace {

void put(nb::handle dest, nb::handle source, nb::handle target, bool blocking, nb::handle stream) {
  const Call call("put");
  const int pe = call.pe(target);
  const Operand to(call, "dest", dest, Operand::written), from(call, "source", source, Operand::read);
  to.require_symmetric().require_like(from);
  const Queue queue(call, stream, {&to, &from});
  queue.run([&] { (blocking ? shmem_putmem : shmem_putmem_nbi)(to.data, from.data, to.bytes(), pe); },
            [&](shmemx_stream_t on) { shmemx_putmem_on_stream(to.data, from.data, to.bytes(), pe, on); });
  if (!blocking && !from.symmetric && !queue.on_stream()) job().in_flight.push_back(nb::borrow(source));
}

void get(nb::handle dest, nb::handle source, nb::handle target, bool blocking, nb::handle stream) {
  const Call call("get");
  const int pe = call.pe(target);
  const Operand to(call, "dest", dest, Operand::written), from(call, "source", source, Operand::read);
  to.require_like(from.require_symmetric());
  const Queue queue(call, stream, {&from, &to});
  queue.run([&] { (blocking ? shmem_getmem : shmem_getmem_nbi)(to.data, from.data, to.bytes(), pe); },
            [&](shmemx_stream_t on) { shmemx_getmem_on_stream(to.data, from.data, to.bytes(), pe, on); });
  if (!blocking && !to.symmetric && !queue.on_stream()) job().in_flight.push_back(nb::borrow(dest));
}

void put_signal(nb::handle dest, nb::handle source, nb::handle signal, nb::handle value, int op, nb::handle target,
                nb::handle stream) {
  const Call call("put_signal");
  const int pe = call.pe(target);
  const Operand to(call, "dest", dest, Operand::written), from(call, "source", source, Operand::read),
      flag(call, "signal", signal, Operand::written);
  to.require_symmetric().require_like(from);
  uint64_t* word = flag.signal();
  const uint64_t bits = flag.signal_value(value);
  Queue(call, stream, {&to, &from, &flag})
      .run([&] { shmem_putmem_signal(to.data, from.data, to.bytes(), word, bits, op, pe); },
           [&](shmemx_stream_t on) {
             shmemx_putmem_signal_on_stream(to.data, from.data, to.bytes(), word, bits, op, pe, on);
           });
}

void signal_op(nb::handle signal, nb::handle value, int op, nb::handle target, nb::handle stream) {
  const Call call("signal_op");
  const int pe = call.pe(target);
  const Operand flag(call, "signal", signal, Operand::written);
  uint64_t* word = flag.signal();
  const uint64_t bits = flag.signal_value(value);
  Queue(call, stream, {&flag})
      .run([&] { op == SHMEM_SIGNAL_ADD ? shmem_signal_add(word, bits, pe) : shmem_signal_set(word, bits, pe); },
           [&](shmemx_stream_t on) { shmemx_signal_op_on_stream(word, bits, op, pe, on); });
}

template <class T>
struct WaitCalls {
  void (*wait)(T*, size_t, const int*, int, T);
  void (*wait_on_stream)(T*, size_t, const int*, int, T, shmemx_stream_t);
  int (*test)(T*, size_t, const int*, int, T);
  size_t (*wait_for_any)(T*, size_t, const int*, int, T);
};

// Calls `action(calls, words, value)` with those of the array's type.
template <class Action>
auto with_wait_calls(const Call& call, const Operand& words, nb::handle value, const Action& action) {
  words.require_symmetric();
#define KSHMEM_CASE(which, N, T)                                                                  \
  case Type::which:                                                                               \
    return action(WaitCalls<T>{shmem_##N##_wait_until_all, shmemx_##N##_wait_until_all_on_stream, \
                               shmem_##N##_test_all, shmem_##N##_wait_until_any},                 \
                  reinterpret_cast<T*>(words.data), element_from<T>(call, value, words.type));
  switch (words.type) {
    KSHMEM_CASE(int16, short, short)
    KSHMEM_CASE(uint16, ushort, unsigned short)
    KSHMEM_CASE(int32, int32, int32_t)
    KSHMEM_CASE(uint32, uint32, uint32_t)
    KSHMEM_CASE(int64, int64, int64_t)
    KSHMEM_CASE(uint64, uint64, uint64_t)
    default:
      call.fail(PyExc_TypeError, "the array has dtype ", facts(words.type).name, "; use integers of 16, 32 or 64 bits");
  }
#undef KSHMEM_CASE
}

void wait_until(nb::handle array, int comparison, nb::handle value, nb::handle stream) {
  const Call call("wait_until");
  const Operand words(call, "the array", array, Operand::read);
  with_wait_calls(call, words, value, [&](auto calls, auto* first, auto wanted) {
    Queue(call, stream, {&words})
        .run([&] { calls.wait(first, words.count, nullptr, comparison, wanted); },
             [&](shmemx_stream_t on) { calls.wait_on_stream(first, words.count, nullptr, comparison, wanted, on); });
  });
}

size_t wait_until_any(nb::handle array, int comparison, nb::handle value) {
  const Call call("wait_until_any");
  const Operand words(call, "the array", array, Operand::read);
  if (words.count == 0) call.fail(PyExc_ValueError, "the array has no elements");
  return with_wait_calls(call, words, value, [&](auto calls, auto* first, auto wanted) {
    return call.ask([&] { return calls.wait_for_any(first, words.count, nullptr, comparison, wanted); });
  });
}

bool test(nb::handle array, int comparison, nb::handle value) {
  const Call call("test");
  const Operand words(call, "the array", array, Operand::read);
  return with_wait_calls(call, words, value, [&](auto calls, auto* first, auto wanted) {
    return call.ask([&] { return calls.test(first, words.count, nullptr, comparison, wanted); }) != 0;
  });
}

// Streams have no fence but their quiet.
void fence(nb::handle stream) {
  const Call call("fence");
  call.run(shmem_fence);
  if (stream.is_none() && !has_gpu_heap()) return;
  shmemx_stream_t on = stream.is_none() ? current_stream(call, Framework::kshmem) : Queue(call, stream).stream();
  call.run([&] { shmemx_quiet_on_stream(on); });
}

void quiet(nb::handle stream) {
  const Call call("quiet");
  const Queue queue(call, stream);
  if (!queue.on_stream()) return complete_everything(call);
  queue.run([] {}, shmemx_quiet_on_stream);
}

void synchronize(nb::handle stream) {
  const Call call("synchronize");
  if (stream.is_none()) return await_current_stream(call);
  await_stream(call, Queue(call, stream).stream());
}

}  // namespace

void define_transfers(nb::module_& module) {
  module.attr("COMPARISONS") =
      nb::make_tuple(SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT, SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE);
  module.attr("SIGNAL_OPS") = nb::make_tuple(SHMEM_SIGNAL_SET, SHMEM_SIGNAL_ADD, SHMEMX_SIGNAL_ROUND);
  define(module, "put", put);
  define(module, "get", get);
  define(module, "put_signal", put_signal);
  define(module, "signal_op", signal_op);
  define(module, "wait_until", wait_until);
  define(module, "wait_until_any", wait_until_any);
  define(module, "test", test);
  define(module, "quiet", quiet);
  define(module, "synchronize", synchronize);
  define(module, "fence", fence);
}

}  // namespace kshmem::python
