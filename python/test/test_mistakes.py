"""Bad input raises an exception that names the cause, and the job goes on. Ctrl-C and uncaught exceptions."""

import os
import signal
import threading

import numpy as np
import pes
import pytest
from pes import EMULATED, on_pes

import kshmem


def expect(cases):
    for kind, words, call, *arguments in cases:
        with pytest.raises(kind, match=words):
            call(*arguments)


@on_pes(2, EMULATED)
def test_one_pe_makes_mistakes_and_the_job_goes_on():
    for device in ("cpu", "gpu"):
        data, more, freed = (kshmem.zeros(count, "float32", device) for count in (4, 7, 4))
        flags, small = kshmem.zeros(2, "uint64", device), kshmem.zeros(1, "int8", device)
        kshmem.free(freed)
        private, frozen = np.ones(4, "float32"), np.frombuffer(bytes(16), "float32")
        mistakes = [
            (ValueError, "put: PE 2 is out of range; use 0 to 1", kshmem.put, data, private, 2),
            (ValueError, "get: PE -1 is out of range", kshmem.get, data, data, -1),
            (ValueError, "PE 9 is out of range", kshmem.put, data[:0], data[:0], 9),
            (ValueError, "PE 9 is out of range", kshmem.peer, data, 9),
            (ValueError, "PE 9 is out of range", kshmem.atomic_fetch, data[0], 9),
            (ValueError, "PE 9 is out of range", kshmem.put_signal, data, private, flags[0], 1, 9),
            (ValueError, "PE 1099511627776 is out of range", kshmem.put, data, private, 2**40),
            (TypeError, "a PE is an integer, not '1'", kshmem.put, data, private, "1"),
            (ValueError, "dest is not symmetric", kshmem.put, private, data, 1),
            (ValueError, "dest is not symmetric", kshmem.put, kshmem.peer(data, 1), data, 1),
            (ValueError, "source is not symmetric", kshmem.get, data, private, 1),
            (ValueError, "source is not symmetric", kshmem.all_reduce, data, private),
            (ValueError, "source is not contiguous", kshmem.put, data, np.ones(8, "float32")[::2], 1),
            (ValueError, "dest is not contiguous", kshmem.put, np.asarray(data).reshape(2, 2).T, data, 1),
            (ValueError, "dest is read-only", kshmem.get, frozen, data, 1),
            (ValueError, "dest has 4 elements, and must have 7", kshmem.put, data, more, 1),
            (ValueError, "dest has 7 elements, and must have 8", kshmem.all_gather, more, data),
            (ValueError, "source has 7 elements, and must have 8", kshmem.reduce_scatter, data, more),
            (ValueError, "cannot be split evenly among 2", kshmem.all_to_all, more, more),
            (ValueError, "overlap", kshmem.all_reduce, more[1:], more[:-1]),
            (TypeError, "dest has dtype float32, and source has float64", kshmem.put, data, np.ones(4), 1),
            (TypeError, "source must be an array.*list", kshmem.put, data, [1, 2, 3, 4], 1),
            (TypeError, "source must be an array.*NoneType", kshmem.put, data, None, 1),
            (TypeError, "source must be an array", kshmem.put, data, private.astype(">f4"), 1),
            (ValueError, "source has been freed", kshmem.put, data, freed[:], 1),
            (ValueError, "has been freed", kshmem.free, freed),
            (ValueError, "not a whole allocation", kshmem.free, data[:2]),
            (ValueError, "root 2 is not in the team", kshmem.broadcast, data, data, 2),
            (ValueError, "'mean' is no reduction; use one of 'sum'", kshmem.all_reduce, data, data, "mean"),
            (TypeError, '"xor" is not defined for dtype float32', kshmem.all_reduce, data, data, "xor"),
            (TypeError, "must have uint64 or int64", kshmem.put_signal, data, private, data[0], 1, 1),
            (ValueError, "signal has 2 elements, and must have 1", kshmem.signal_op, flags, 1, 1),
            (OverflowError, "-1 does not fit uint64", kshmem.signal_op, flags[0], -1, 1),
            (TypeError, "must be an integer, not 0.5", kshmem.atomic_op, flags[0], 0.5, 1),
            (TypeError, "dtype int8", kshmem.atomic_op, small, 1, 1),
            (TypeError, "needs integers", kshmem.atomic_compare_swap, data[0], 0, 1, 1),
            (ValueError, "'=' is no comparison", kshmem.wait_until, flags, "=", 1),
            (TypeError, "dtype float32; use integers", kshmem.wait_until, data, "==", 1),
            (TypeError, "no values to compare", lambda word: word != 1, flags[0]),
            (TypeError, "is no stream", kshmem.synchronize, "default"),
            (TypeError, "None is no kshmem.Team", kshmem.barrier, None),
            (ValueError, "do not fit a team of 2", kshmem.TEAM_WORLD.split_strided, 0, 1, 3),
            (ValueError, "predefined", kshmem.TEAM_WORLD.destroy),
            (ValueError, "negative", kshmem.empty, (2, -1)),
            (TypeError, "is no shape", kshmem.empty, 2.5),
            (TypeError, "no dtype 'float31'", kshmem.empty, 1, "float31"),
            (ValueError, "'tpu' is no device", kshmem.empty, 1, "int8", "tpu"),
            (ValueError, "this PE uses GPU 0, not GPU 3", kshmem.empty, 1, "int8", "cuda:3"),
        ]
        expect(mistakes if kshmem.my_pe() == 0 else [])
        expect([(MemoryError, "asked for", kshmem.zeros, 2**55, "int8", device)])
        kshmem.barrier()
        assert not np.asarray(data).any() and not np.asarray(flags).any()
        np.asarray(data)[:] = 1
        kshmem.all_reduce(data, data)
        assert (np.asarray(data) == 2).all()


@on_pes(1, {"KSHMEM_PLATFORM": "none"}, init=False)
def test_mistakes_before_init_and_with_no_gpu():
    unique_id = kshmem.get_unique_id()
    expect(
        [
            (RuntimeError, "not initialized", kshmem.empty, 1),
            (RuntimeError, "not initialized", kshmem.barrier),
            (TypeError, "no process group", kshmem.init, "world"),
            (TypeError, "no intracommunicator", lambda: kshmem.init(comm=0)),
            (TypeError, "only one of", lambda: kshmem.init("world", comm=0)),
            (TypeError, "together", lambda: kshmem.init(unique_id=unique_id)),
            (ValueError, "128 bytes", lambda: kshmem.init(unique_id=unique_id[1:], rank=0, size=1)),
            (ValueError, "rank 2 does not fit", lambda: kshmem.init(unique_id=unique_id, rank=2, size=2)),
        ]
    )
    kshmem.init()
    kshmem.init()
    expect(
        [
            (RuntimeError, "initialized already", lambda: kshmem.init(unique_id=unique_id, rank=0, size=1)),
            (RuntimeError, "no GPU.*KSHMEM_PLATFORM=cpu", kshmem.empty, 1, "int8", "gpu"),
            (RuntimeError, "allocate an array on the GPU", kshmem.Plan),
            (RuntimeError, "allocate an array on the GPU", lambda: kshmem.quiet(stream=0)),
        ]
    )
    assert (kshmem.gpu_platform(), kshmem.gpu_device()) == ("none", -1)


@on_pes(2, EMULATED)
def test_ctrl_c_ends_a_wait_and_the_job_goes_on():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for device in ("cpu", "gpu"):
        flag = kshmem.zeros(1, "uint64", device)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            kshmem.wait_until(flag, "==", 1)
        np.asarray(flag)[0] = 1
        kshmem.barrier()


def test_ctrl_c_in_a_collective_ends_the_job_with_a_traceback():
    program = """
        import kshmem, os, signal, threading, time
        kshmem.init()
        if kshmem.my_pe() == 1:
            time.sleep(600)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        kshmem.barrier()
    """
    output = pes.run(program, status=130)
    assert "Traceback" in output and "PE 0: an uncaught KeyboardInterrupt ends the job" in output


def test_an_uncaught_exception_ends_all_pes_although_threads_and_mpi_wait():
    program = """
        import contextlib, io, kshmem, sys, threading, time
        from mpi4py import MPI
        kshmem.init()

        def as_torch_distributed_does(*error, earlier=sys.excepthook):
            with contextlib.redirect_stderr(io.StringIO()) as collected:
                earlier(*error)
            print(collected.getvalue(), file=sys.stderr)

        sys.excepthook = as_torch_distributed_does
        if kshmem.my_pe() == 1:
            threading.Thread(target=time.sleep, args=(600,)).start()
            raise LookupError("on purpose")
        time.sleep(600)
    """
    output = pes.run(program, status=1)
    assert "LookupError: on purpose" in output and "PE 1: an uncaught LookupError ends the job" in output


def test_a_program_ends_well_while_daemon_threads_are_in_calls():
    program = """
        import kshmem, threading, time
        kshmem.init(multithreaded=True)
        flag = kshmem.zeros(1, "int64")

        def poll():
            while not kshmem.test(flag, "==", 1):
                pass

        threading.Thread(target=kshmem.wait_until, args=(flag, "==", 1), daemon=True).start()
        threading.Thread(target=poll, daemon=True).start()
        time.sleep(0.2)
    """
    assert pes.run(program) == ""
