"""Transfers, signals, atomics, teams, collectives and plans, on both heaps and both paths."""

import array
import functools
import threading

import numpy as np
import pytest
from pes import EMULATED, OVER_TCP, on_pes

import kshmem

on_both_paths = pytest.mark.parametrize("env", [{}, OVER_TCP], ids=["direct", "tcp"])
HEAPS = ("cpu", "gpu")


def neighbours():
    me, count = kshmem.my_pe(), kshmem.n_pes()
    return me, (me + 1) % count, (me - 1) % count


def holding(values, device, dtype="int64"):
    """A NumPy view of a symmetric array, which every PE has filled."""
    view = np.asarray(kshmem.empty(np.shape(values), dtype, device))
    view[...] = values
    kshmem.barrier()
    return view


@on_both_paths
@on_pes(3, EMULATED)
def test_puts_gets_and_signals(env):
    me, after, before = neighbours()
    for device in HEAPS:
        for count in (0, 1, 100_000):
            own = holding(np.arange(count) + me, device)
            dest = kshmem.zeros((5, count), "int64", device)
            signal = kshmem.zeros(2, "uint64", device)
            kshmem.put(dest[0], own, after)
            kshmem.put(dest[1], own.copy(), after)
            kshmem.put(dest[2], array.array("q", own.tolist()), after)
            kshmem.put(dest[3], own.copy(), after, blocking=False)
            kshmem.quiet()
            kshmem.put_signal(dest[4], own, signal[0], 2**63 + 5, after)
            kshmem.wait_until(signal[0], "==", 2**63 + 5)
            assert (np.asarray(dest) == np.arange(count) + before).all()

            got = np.zeros((2, count), "int64")
            kshmem.get(got[0], own, after)
            assert (got[0] == np.arange(count) + after).all()
            kshmem.get(got[1], own, before, blocking=False)
            kshmem.fence()
            for pe in range(3):
                kshmem.signal_op(signal[1], me + 1, pe, op="add")
            kshmem.quiet()
            assert (got[1] == np.arange(count) + before).all()
            kshmem.wait_until(signal[1], "==", 6)


@on_pes(2, {**EMULATED, "KSHMEM_SHUFFLE": "1"})
def test_a_fence_keeps_a_signal_behind_the_data():
    _, after, _ = neighbours()
    for device, stream in (("cpu", None), ("gpu", 0)):
        turns = holding(np.arange(1, 21), device)
        data, signal = holding([0] * 20, device), holding([0], device)
        for turn in range(20):
            kshmem.put(data[turn : turn + 1], turns[turn : turn + 1], after, blocking=False, stream=stream)
            kshmem.fence()
            kshmem.signal_op(signal, 1, after, op="add", stream=stream)
            kshmem.wait_until(signal, ">", turn)
            assert data[turn] == turn + 1


@on_pes(2, EMULATED)
def test_waits_compare_as_their_dtype_does():
    for device in HEAPS:
        for dtype in ("int16", "int32", "int64", "uint16", "uint32", "uint64"):
            low = -1 if dtype[0] == "i" else 0
            high = int(np.iinfo(dtype).max)
            words = holding([low, high], device, dtype)
            for comparison, of_low in {"==": 0, "!=": 1, ">": 0, ">=": 0, "<": 1, "<=": 1}.items():
                assert kshmem.test(words[:1], comparison, 1) == of_low, (dtype, comparison)
            assert kshmem.test(words, ">=", low) and kshmem.test(words, "<=", high) and not kshmem.test(words, ">", low)
            assert (kshmem.wait_until_any(words, "<", 1), kshmem.wait_until_any(words, ">", 1)) == (0, 1)
            kshmem.wait_until(words, "!=", 1)


@on_pes(2, EMULATED)
def test_calls_on_a_named_stream_return_before_they_are_done():
    me = kshmem.my_pe()
    data, total, go = holding([me + 1], "gpu"), holding([0], "gpu"), kshmem.zeros(1, "uint64", "gpu")
    kshmem.wait_until(go, "==", 1, stream=0)
    kshmem.all_reduce(total, data, stream=0)
    kshmem.quiet(stream=0)
    kshmem.barrier(stream=0)
    assert total[0] == 0
    np.asarray(go)[0] = 1
    kshmem.synchronize(0)
    assert total[0] == 3


@on_both_paths
@on_pes(3, EMULATED)
def test_atomics(env):
    me, after, _ = neighbours()
    for device in HEAPS:
        for dtype in ("int32", "uint32", "int64", "uint64", "float32", "float64"):
            total, word = kshmem.zeros(1, dtype, device), holding([12], device, dtype)
            kshmem.atomic_op(total, me + 1, 0)
            assert kshmem.atomic_fetch_op(word, 2, after) == 12
            assert kshmem.atomic_fetch_op(word, 6, after, op="set") == 14
            if "int" in dtype:
                assert [kshmem.atomic_fetch_op(word, 3, after, op=op) for op in ("and", "or", "xor")] == [6, 2, 3]
                assert [kshmem.atomic_compare_swap(word, 0, value, after) for value in (9, 5)] == [0, 9]
            last = 0.5 if "float" in dtype else int(np.iinfo(dtype).min or np.iinfo(dtype).max)
            kshmem.atomic_op(word, last, after, op="set")
            kshmem.barrier()
            assert (word[0], kshmem.atomic_fetch(word, me), kshmem.atomic_fetch(total, 0)) == (last, last, 6)


@on_both_paths
@on_pes(3, EMULATED)
def test_collectives_agree_with_numpy(env):
    me = kshmem.my_pe()
    ops = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
    bitwise = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    cases = {"float16": ops, "float32": ops, "float64": ops, "bool": bitwise, "complex64": {"sum": np.add}}
    cases |= {"complex128": {"sum": np.add}} | dict.fromkeys(integers, ops | bitwise)
    for device in HEAPS:
        for dtype, functions in cases.items():
            everyones = np.random.default_rng(1).integers(-4, 5, (3, 3, 4)).astype(dtype)
            if "complex" in dtype:
                everyones *= 1 + 2j
            source, dest = holding(everyones[me], device, dtype), holding(everyones[0], device, dtype)
            for op, function in functions.items():
                expected = functools.reduce(function, everyones)
                kshmem.all_reduce(dest, source, op)
                assert np.array_equal(dest, expected), (dtype, op)
                kshmem.reduce_scatter(dest[0], source, op)
                assert np.array_equal(dest[0], expected[me]), (dtype, op)
            for exclusive in (False, True) if "sum" in functions else ():
                kshmem.scan(dest, source, exclusive=exclusive)
                assert np.array_equal(dest, everyones[: me + 1 - exclusive].sum(0, dtype)), dtype
            kshmem.broadcast(dest, source, 2)
            assert np.array_equal(dest, everyones[2])
            kshmem.all_gather(dest, source[1])
            assert np.array_equal(dest, everyones[:, 1])
            kshmem.all_to_all(dest, source)
            assert np.array_equal(dest, everyones[:, me])
        in_place = holding(np.arange(300_000) + me, device)
        kshmem.all_reduce(in_place, in_place)
        assert np.array_equal(in_place, 3 * np.arange(300_000) + 3)
        for count in (2, 100_000):
            parts = in_place[: 3 * count].reshape(3, count)
            parts[:] = -1
            parts[me] = me
            kshmem.all_gather(parts, parts[me])
            assert (parts.T == [0, 1, 2]).all()


@on_pes(4, EMULATED)
def test_teams():
    me = kshmem.my_pe()
    odd = kshmem.TEAM_WORLD.split_strided(1, 2, 2)
    row, column = kshmem.TEAM_WORLD.split_2d(2)
    assert (odd is None) == (me % 2 == 0)
    assert (row.my_pe(), column.my_pe(), row.n_pes(), kshmem.TEAM_SHARED.n_pes()) == (me % 2, me // 2, 2, 4)
    for device in HEAPS:
        mine, total = holding([10**me], device), holding([0], device)
        kshmem.all_reduce(total, mine, team=row)
        assert total[0] == (11, 1100)[me // 2]
        if odd:
            kshmem.broadcast(total, mine, 1, team=odd)
            assert total[0] == 1000
    if odd:
        assert (odd.translate(1, kshmem.TEAM_WORLD), kshmem.TEAM_WORLD.translate(2, odd)) == (3, None)
        kshmem.barrier(odd)
        odd.destroy()
        with pytest.raises(ValueError, match="destroyed"):
            odd.my_pe()


@on_both_paths
@on_pes(2, EMULATED)
def test_a_plan_reads_its_data_anew_in_each_round(env):
    me, after, _ = neighbours()
    source, dest, got = (holding([0] * 1000, "gpu") for _ in range(3))
    constant, (signal, gate, count, old) = holding([7 + me] * 1000, "gpu"), holding([[0]] * 4, "gpu")
    plan = kshmem.Plan()
    plan.put(dest, source, after)
    plan.get(got, constant, after)
    plan.atomic_op(count, 5, after, fetch=old)
    plan.signal_op(signal, 100, after, op="round")
    plan.commit(gate=gate)
    assert plan.engine
    for turn in range(1, 4):
        source[:] = 10 * turn + me
        kshmem.signal_op(gate, turn, me)
        assert not plan.test(turn)
        plan.fire()
        kshmem.wait_until(signal, "==", 100 + turn)
        plan.wait()
        assert plan.test(turn) and (dest == 10 * turn + after).all() and (got == 7 + after).all()
        assert old[0] == 5 * (turn - 1)
        kshmem.barrier()
    with pytest.raises(ValueError, match="committed"):
        plan.put(dest, source, after)
    plan.destroy()
    with pytest.raises(ValueError, match="destroyed"):
        plan.fire()


@on_pes(2, init=False)
def test_other_threads_run_while_one_waits():
    kshmem.init(multithreaded=True)
    _, after, _ = neighbours()
    flag = kshmem.zeros(1, "uint64")
    # If the wait kept the GIL, neither PE's timer would ever run.
    timer = threading.Timer(0.2, kshmem.signal_op, (flag, 1, after))
    timer.start()
    kshmem.wait_until(flag, "==", 1)
    timer.join()
