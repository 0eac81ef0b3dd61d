"""The calls that kernels make. A program, which is a block of threads, makes each once, and passes scalars."""

from __future__ import annotations

import triton.language as tl  # type: ignore[import-untyped]

from kshmem._names import COMPARISONS, SIGNAL_OPS

from ._extern import Call, Value, builtin, constant

TEAM_WORLD = tl.constexpr(0)

_BITWISE = ("and", "or", "xor")


def _signal(call: Call, signal: Value, value: Value, op: Value) -> tuple[Value, Value, Value]:
    call.type_name(call.element(signal), "u?int64", "a signal of uint64 or int64")
    code = SIGNAL_OPS[call.choice("op", op, list(SIGNAL_OPS))]
    return call.address(signal), call.number(value, tl.uint64), call.number(code)


def _data(call: Call, dest: Value, source: Value, count: Value) -> tuple[Value, Value, Value]:
    return call.address(dest), call.address(source), call.bytes(count, dest, source)


def _nbi(blocking: Value) -> str:
    if not isinstance(constant(blocking), bool):
        raise TypeError("blocking must be the constant True or False")
    return "" if constant(blocking) else "_nbi"


@builtin
def my_pe(team: Value = None, _semantic: Value = None) -> Value:
    """This PE's number in the job, or in a team."""
    call = Call("my_pe", _semantic)
    if constant(team) is None:
        return call.make("nvshmem_my_pe", result=tl.int32, pure=True)
    return call.make("nvshmem_team_my_pe", call.number(team), result=tl.int32)


@builtin
def n_pes(team: Value = None, _semantic: Value = None) -> Value:
    call = Call("n_pes", _semantic)
    if constant(team) is None:
        return call.make("nvshmem_n_pes", result=tl.int32, pure=True)
    return call.make("nvshmem_team_n_pes", call.number(team), result=tl.int32)


@builtin
def translate_pe(team: Value, pe: Value, to: Value = TEAM_WORLD, _semantic: Value = None) -> Value:
    """The number in the other team of this team's `pe`, or -1."""
    call = Call("translate_pe", _semantic)
    return call.make("nvshmem_team_translate_pe", *map(call.number, (team, pe, to)), result=tl.int32)


@builtin
def peer(pointer: Value, pe: Value, _semantic: Value = None) -> Value:
    """A pointer to that PE's copy, for `tl.load` and `tl.store`. It is null if the PE's memory is not mapped here."""
    call = Call("peer", _semantic)
    return call.make("nvshmem_ptr", call.address(pointer), call.number(pe), result=pointer.type)


@builtin
def put(dest: Value, source: Value, count: Value, pe: Value, blocking: Value = True, _semantic: Value = None) -> None:
    """Copies `count` elements into that PE's `dest`. They have arrived after `quiet` or `barrier`."""
    call = Call("put", _semantic)
    call.make(f"nvshmemx_putmem{_nbi(blocking)}_block", *_data(call, dest, source, count), call.number(pe))


@builtin
def get(dest: Value, source: Value, count: Value, pe: Value, blocking: Value = True, _semantic: Value = None) -> None:
    """Copies `count` elements from that PE's `source`. Without `blocking`, they are there after `quiet`."""
    call = Call("get", _semantic)
    call.make(f"nvshmemx_getmem{_nbi(blocking)}_block", *_data(call, dest, source, count), call.number(pe))


@builtin
def put_signal(
    dest: Value,
    source: Value,
    count: Value,
    signal: Value,
    value: Value,
    pe: Value,
    op: Value = "set",
    blocking: Value = True,
    _semantic: Value = None,
) -> None:
    """A put, and once its data has arrived, a `signal_op` on the same PE."""
    call = Call("put_signal", _semantic)
    arguments = (*_data(call, dest, source, count), *_signal(call, signal, value, op), call.number(pe))
    call.make(f"nvshmemx_putmem_signal{_nbi(blocking)}_block", *arguments)


@builtin
def signal_op(signal: Value, value: Value, pe: Value, op: Value = "set", _semantic: Value = None) -> None:
    """Sets or adds to that PE's `signal`."""
    call = Call("signal_op", _semantic)
    call.make("nvshmemx_signal_op_once", *_signal(call, signal, value, op), call.number(pe))


@builtin
def wait_until(pointer: Value, comparison: Value, value: Value, _semantic: Value = None) -> None:
    """Waits until this PE's symmetric integer compares so with `value`. Later loads see what came before it."""
    call = Call("wait_until", _semantic)
    element = call.element(pointer)
    name = call.type_name(element, "u?int(32|64)", "integers of 32 or 64 bits")
    code = COMPARISONS[call.choice("comparison", comparison, list(COMPARISONS))]
    call.make(f"nvshmem_{name}_wait_until_once", call.address(pointer), call.number(code), call.number(value, element))


@builtin
def fence(_semantic: Value = None) -> None:
    """Has the program's later stores, puts, signals and atomics reach each PE after its earlier ones."""
    Call("fence", _semantic).make("nvshmem_fence_once")


@builtin
def quiet(_semantic: Value = None) -> None:
    """Waits until the program's transfers and atomics are complete."""
    Call("quiet", _semantic).make("nvshmem_quiet_once")


def _atomic(call: Call, name: str, fetches: bool, pointer: Value, operands: tuple[Value, ...], pe: Value) -> Value:
    element = call.element(pointer)
    if name.endswith((*_BITWISE, "compare_swap")):
        type_name = call.type_name(element, "u?int(32|64)", "integers of 32 or 64 bits")
    else:
        type_name = call.type_name(element, "(u?int|fp)(32|64)", "numbers of 32 or 64 bits")
    arguments = (call.address(pointer), *(call.number(operand, element) for operand in operands), call.number(pe))
    return call.make(f"nvshmem_{type_name}_atomic_{name}_once", *arguments, result=element if fetches else None)


@builtin
def atomic_op(pointer: Value, value: Value, pe: Value, op: Value = "add", _semantic: Value = None) -> None:
    """Updates that PE's word with "set", "add", "and", "or" or "xor"."""
    call = Call("atomic_op", _semantic)
    _atomic(call, call.choice("op", op, ("set", "add", *_BITWISE)), False, pointer, (value,), pe)


@builtin
def atomic_fetch_op(pointer: Value, value: Value, pe: Value, op: Value = "add", _semantic: Value = None) -> Value:
    """As `atomic_op`, and returns what the word held before."""
    call = Call("atomic_fetch_op", _semantic)
    name = call.choice("op", op, ("set", "add", *_BITWISE))
    return _atomic(call, "swap" if name == "set" else f"fetch_{name}", True, pointer, (value,), pe)


@builtin
def atomic_fetch(pointer: Value, pe: Value, _semantic: Value = None) -> Value:
    return _atomic(Call("atomic_fetch", _semantic), "fetch", True, pointer, (), pe)


@builtin
def atomic_compare_swap(pointer: Value, expected: Value, value: Value, pe: Value, _semantic: Value = None) -> Value:
    """Stores `value` if the word holds `expected`, and returns what it held."""
    return _atomic(Call("atomic_compare_swap", _semantic), "compare_swap", True, pointer, (expected, value), pe)


@builtin
def barrier(team: Value = TEAM_WORLD, _semantic: Value = None) -> None:
    """A `quiet`, and then a wait for all members. One program of each member makes a collective call."""
    call = Call("barrier", _semantic)
    call.make("nvshmemx_barrier_block", call.number(team))


@builtin
def broadcast(
    dest: Value, source: Value, count: Value, root: Value, team: Value = TEAM_WORLD, _semantic: Value = None
) -> None:
    call = Call("broadcast", _semantic)
    call.make("nvshmemx_broadcastmem_block", call.number(team), *_data(call, dest, source, count), call.number(root))


@builtin
def all_gather(dest: Value, source: Value, count: Value, team: Value = TEAM_WORLD, _semantic: Value = None) -> None:
    """Fills `dest` with `count` elements of each member's `source`."""
    call = Call("all_gather", _semantic)
    call.make("nvshmemx_fcollectmem_block", call.number(team), *_data(call, dest, source, count))


@builtin
def all_to_all(dest: Value, source: Value, count: Value, team: Value = TEAM_WORLD, _semantic: Value = None) -> None:
    """Both arrays have `count` elements for each member."""
    call = Call("all_to_all", _semantic)
    call.make("nvshmemx_alltoallmem_block", call.number(team), *_data(call, dest, source, count))


def _reduce(call: Call, pattern: str, dest: Value, source: Value, count: Value, op: Value, team: Value) -> None:
    name, element = call.choice("op", op, ("sum", "prod", "min", "max", *_BITWISE)), call.element(dest, source)
    if name in _BITWISE:
        type_name = call.type_name(element, "u?int(8|16|32|64)", "integers")
    else:
        type_name = call.type_name(element, "u?int8|(u?int|fp|bf)(16|32|64)", "integers, or floats of 16 bits or more")
    arguments = (call.number(team), call.address(dest), call.address(source), call.number(count, tl.int64))
    call.make(f"nvshmemx_{type_name}_{name}_{pattern}_block", *arguments)


@builtin
def all_reduce(
    dest: Value, source: Value, count: Value, op: Value = "sum", team: Value = TEAM_WORLD, _semantic: Value = None
) -> None:
    _reduce(Call("all_reduce", _semantic), "reduce", dest, source, count, op, team)


@builtin
def reduce_scatter(
    dest: Value, source: Value, count: Value, op: Value = "sum", team: Value = TEAM_WORLD, _semantic: Value = None
) -> None:
    """`source` has `count` elements for each member, and member i gets the reduction of part i."""
    _reduce(Call("reduce_scatter", _semantic), "reducescatter", dest, source, count, op, team)
