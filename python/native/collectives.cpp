// Teams, and the collectives on them.
#include "queue.hpp"

namespace kshmem::python {
namespace {

shmem_team_t team_from(uintptr_t handle) { return reinterpret_cast<shmem_team_t>(handle); }
uintptr_t handle_of(shmem_team_t team) { return reinterpret_cast<uintptr_t>(team); }

// The calls of one collective, whatever the type of its elements.
struct CollectiveCalls {
  int (*on_host)(shmem_team_t, void*, const void*, size_t) = nullptr;
  int (*on_stream)(shmem_team_t, void*, const void*, size_t, shmemx_stream_t) = nullptr;
};

template <class T, auto OnHost, auto OnStream>
CollectiveCalls untyped() {
  return {[](shmem_team_t team, void* dest, const void* source, size_t count) {
            return OnHost(team, static_cast<T*>(dest), static_cast<const T*>(source), count);
          },
          [](shmem_team_t team, void* dest, const void* source, size_t count, shmemx_stream_t stream) {
            return OnStream(team, static_cast<T*>(dest), static_cast<const T*>(source), count, stream);
          }};
}

constexpr std::array kReductions{"sum", "prod", "min", "max", "and", "or", "xor"};
constexpr int kSum = 0, kFirstBitwise = 4;

struct Reductions {
  std::array<CollectiveCalls, kReductions.size()> reduce, scatter;
  CollectiveCalls inclusive_scan, exclusive_scan;
};

// clang-format off
#define KSHMEM_CALLS(P, N, T, name) untyped<T, P##N##name, shmemx##N##name##_on_stream>()
#define KSHMEM_ARITHMETIC(P, N, T, B) \
  KSHMEM_CALLS(P, N, T, _sum##B), KSHMEM_CALLS(P, N, T, _prod##B), KSHMEM_CALLS(P, N, T, _min##B), \
  KSHMEM_CALLS(P, N, T, _max##B)
#define KSHMEM_BITWISE(P, N, T, B) \
  KSHMEM_ARITHMETIC(P, N, T, B), KSHMEM_CALLS(P, N, T, _and##B), KSHMEM_CALLS(P, N, T, _or##B), \
  KSHMEM_CALLS(P, N, T, _xor##B)
#define KSHMEM_ROW(OPS, P, N, T) \
  Reductions{{OPS(P, N, T, _reduce)}, {OPS(shmemx, N, T, _reducescatter)}, KSHMEM_CALLS(P, N, T, _sum_inscan), \
             KSHMEM_CALLS(P, N, T, _sum_exscan)}

// From Type::int8 to Type::float64.
const Reductions& reductions_of(Type type) {
  static const std::array rows{
      KSHMEM_ROW(KSHMEM_BITWISE, shmem, _int8, int8_t), KSHMEM_ROW(KSHMEM_BITWISE, shmem, _int16, int16_t),
      KSHMEM_ROW(KSHMEM_BITWISE, shmem, _int32, int32_t), KSHMEM_ROW(KSHMEM_BITWISE, shmem, _int64, int64_t),
      KSHMEM_ROW(KSHMEM_BITWISE, shmem, _uint8, uint8_t), KSHMEM_ROW(KSHMEM_BITWISE, shmem, _uint16, uint16_t),
      KSHMEM_ROW(KSHMEM_BITWISE, shmem, _uint32, uint32_t), KSHMEM_ROW(KSHMEM_BITWISE, shmem, _uint64, uint64_t),
      KSHMEM_ROW(KSHMEM_ARITHMETIC, shmemx, _half, shmemx_half),
      KSHMEM_ROW(KSHMEM_ARITHMETIC, shmemx, _bfloat16, shmemx_bfloat16),
      KSHMEM_ROW(KSHMEM_ARITHMETIC, shmem, _float, float), KSHMEM_ROW(KSHMEM_ARITHMETIC, shmem, _double, double)};
  return rows.at(static_cast<size_t>(type) - static_cast<size_t>(Type::int8));
}
// clang-format on
#undef KSHMEM_CALLS
#undef KSHMEM_ARITHMETIC
#undef KSHMEM_BITWISE
#undef KSHMEM_ROW

// The arguments that all collectives have.
struct Collective {
  Collective(const char* name, nb::handle dest, nb::handle source, uintptr_t handle, nb::handle on)
      : call(name),
        to(call, "dest", dest, Operand::written),
        from(call, "source", source, Operand::read),
        team(team_from(handle)),
        members(call.ask([&] { return shmem_team_n_pes(team); })),
        stream(on) {
    to.require_symmetric();
    from.require_symmetric();
  }

  void require_apart() const {
    if (to.data != from.data && to.data < from.data + from.bytes() && from.data < to.data + to.bytes())
      call.fail(PyExc_ValueError, "dest and source overlap; they must begin at the same element, or lie apart");
  }

  void run(const CollectiveCalls& calls, size_t count) const {
    require_apart();
    Queue(call, stream, {&to, &from})
        .run([&] { calls.on_host(team, to.data, from.data, count); },
             [&](shmemx_stream_t on) { calls.on_stream(team, to.data, from.data, count, on); });
  }

  // A complex sum is a real one of twice the length.
  template <class Choose>
  void reduce(int op, const Choose& choose) const {
    Type type = to.type;
    if (type == Type::boolean && op >= kFirstBitwise) type = Type::uint8;
    if (type == Type::complex64 && op == kSum) type = Type::float32;
    if (type == Type::complex128 && op == kSum) type = Type::float64;
    if (type < Type::int8 || type > Type::float64 || choose(reductions_of(type)).on_host == nullptr)
      call.fail(PyExc_TypeError, '"', kReductions.at(op), "\" is not defined for dtype ", facts(to.type).name);
    run(choose(reductions_of(type)), to.bytes() / facts(type).bytes);
  }

  const Call call;
  const Operand to, from;
  shmem_team_t team;
  size_t members;
  nb::handle stream;
};

void broadcast(nb::handle dest, nb::handle source, int root, uintptr_t team, nb::handle stream) {
  const Collective c("broadcast", dest, source, team, stream);
  c.to.require_like(c.from);
  c.require_apart();
  Queue(c.call, stream, {&c.to, &c.from})
      .run([&] { shmem_broadcastmem(c.team, c.to.data, c.from.data, c.to.bytes(), root); },
           [&](shmemx_stream_t on) {
             shmemx_broadcastmem_on_stream(c.team, c.to.data, c.from.data, c.to.bytes(), root, on);
           });
}

void all_gather(nb::handle dest, nb::handle source, uintptr_t team, nb::handle stream) {
  const Collective c("all_gather", dest, source, team, stream);
  c.to.require_like(c.from, c.members);
  const size_t bytes = c.from.bytes();
  const size_t rank = shmem_team_my_pe(c.team);
  if (rank == 0 || c.from.data != c.to.data + rank * bytes)
    return c.run({shmem_fcollectmem, shmemx_fcollectmem_on_stream}, bytes);
  // The source is this member's own part of the result, as NCCL's users have it. In the library's in-place form, it
  // is the first part on every member.
  const int me = job().my_pe;
  Queue(c.call, stream, {&c.to})
      .run(
          [&] {
            shmem_getmem(c.to.data, c.from.data, bytes, me);
            shmem_fcollectmem(c.team, c.to.data, c.to.data, bytes);
          },
          [&](shmemx_stream_t on) {
            shmemx_getmem_on_stream(c.to.data, c.from.data, bytes, me, on);
            shmemx_fcollectmem_on_stream(c.team, c.to.data, c.to.data, bytes, on);
          });
}

void all_to_all(nb::handle dest, nb::handle source, uintptr_t team, nb::handle stream) {
  const Collective c("all_to_all", dest, source, team, stream);
  c.to.require_like(c.from);
  if (c.to.count % c.members != 0)
    c.call.fail(PyExc_ValueError, "the ", c.to.count, " elements cannot be split evenly among ", c.members, " PEs");
  c.run({shmem_alltoallmem, shmemx_alltoallmem_on_stream}, c.to.bytes() / c.members);
}

void all_reduce(nb::handle dest, nb::handle source, int op, uintptr_t team, nb::handle stream) {
  const Collective c("all_reduce", dest, source, team, stream);
  c.to.require_like(c.from);
  c.reduce(op, [=](const Reductions& all) { return all.reduce.at(op); });
}

void reduce_scatter(nb::handle dest, nb::handle source, int op, uintptr_t team, nb::handle stream) {
  const Collective c("reduce_scatter", dest, source, team, stream);
  c.from.require_like(c.to, c.members);
  c.reduce(op, [=](const Reductions& all) { return all.scatter.at(op); });
}

void scan(nb::handle dest, nb::handle source, bool exclusive, uintptr_t team, nb::handle stream) {
  const Collective c("scan", dest, source, team, stream);
  c.to.require_like(c.from);
  c.reduce(kSum, [=](const Reductions& all) { return exclusive ? all.exclusive_scan : all.inclusive_scan; });
}

void barrier(uintptr_t handle, nb::handle stream) {
  const Call call("barrier");
  const Queue queue(call, stream);
  if (!queue.on_stream()) complete_everything(call);
  queue.run([&] { shmemx_team_barrier(team_from(handle)); },
            [&](shmemx_stream_t on) { shmemx_team_barrier_on_stream(team_from(handle), on); });
}

uintptr_t split_strided(uintptr_t parent, int start, int stride, int size) {
  shmem_team_t team = SHMEM_TEAM_INVALID;
  Call("split_strided").run([&] {
    shmem_team_split_strided(team_from(parent), start, stride, size, nullptr, 0, &team);
  });
  return handle_of(team);
}

nb::tuple split_2d(uintptr_t parent, int width) {
  shmem_team_t row = SHMEM_TEAM_INVALID, column = SHMEM_TEAM_INVALID;
  Call("split_2d").run([&] { shmem_team_split_2d(team_from(parent), width, nullptr, 0, &row, nullptr, 0, &column); });
  return nb::make_tuple(handle_of(row), handle_of(column));
}

void destroy_team(uintptr_t team) {
  const Call call("destroy");
  await_current_stream(call);
  call.run([&] { shmem_team_destroy(team_from(team)); });
}

}  // namespace

void define_collectives(nb::module_& module) {
  nb::list ops;
  for (const char* op : kReductions) ops.append(op);
  module.attr("REDUCTIONS") = ops;
  module.attr("TEAM_WORLD") = handle_of(SHMEM_TEAM_WORLD);
  module.attr("TEAM_SHARED") = handle_of(SHMEM_TEAM_SHARED);
  define(module, "broadcast", broadcast);
  define(module, "all_gather", all_gather);
  define(module, "all_to_all", all_to_all);
  define(module, "all_reduce", all_reduce);
  define(module, "reduce_scatter", reduce_scatter);
  define(module, "scan", scan);
  define(module, "barrier", barrier);
  module.def("split_strided", split_strided);
  module.def("split_2d", split_2d);
  module.def("destroy_team", destroy_team);
  module.def("team_my_pe",
             [](uintptr_t team) { return Call("my_pe").ask([=] { return shmem_team_my_pe(team_from(team)); }); });
  module.def("team_n_pes",
             [](uintptr_t team) { return Call("n_pes").ask([=] { return shmem_team_n_pes(team_from(team)); }); });
  module.def("translate_pe", [](uintptr_t from, int pe, uintptr_t to) {
    return Call("translate").ask([=] { return shmem_team_translate_pe(team_from(from), pe, team_from(to)); });
  });
}

}  // namespace kshmem::python
