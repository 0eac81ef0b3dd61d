"""Joining and leaving the job."""

from __future__ import annotations

import contextlib
import io
import operator
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import TracebackType
from typing import Any, NoReturn

from . import _core
from ._arrays import viewed_pages


def get_unique_id() -> bytes:
    """An id for `init`. One process makes it, sends it to the others by any means, and stays until all have joined."""
    return _core.make_unique_id()


def _share_id_by_group(group: Any) -> tuple[bytes, int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not isinstance(group, distributed.ProcessGroup):
        raise TypeError(f"{group!r} is no process group of torch.distributed that this process is in")
    rank = distributed.get_rank(group)
    sent = [get_unique_id() if rank == 0 else b""]
    distributed.broadcast_object_list(sent, distributed.get_global_rank(group, 0), group)
    return sent[0], rank, distributed.get_world_size(group)


def _share_id_by_communicator(comm: Any) -> tuple[bytes, int, int]:
    # The library never sees the communicator, so it need not be built with the same MPI as mpi4py.
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise TypeError(f"{comm!r} is no intracommunicator of mpi4py that this process is in")
    return comm.bcast(get_unique_id() if comm.rank == 0 else None), comm.rank, comm.size


def _checked_id(unique_id: object, rank: int | None, size: int | None) -> tuple[bytes, int, int]:
    if unique_id is None or rank is None or size is None:
        raise TypeError("unique_id, rank and size must be given together")
    if not isinstance(unique_id, (bytes, bytearray)) or len(unique_id) != _core.UNIQUE_ID_BYTES or not any(unique_id):
        raise ValueError(f"unique_id must be the {_core.UNIQUE_ID_BYTES} bytes that kshmem.get_unique_id returned")
    if not 0 <= operator.index(rank) < operator.index(size):
        raise ValueError(f"rank {rank} does not fit a job of size {size}")
    return bytes(unique_id), rank, size


@contextlib.contextmanager
def _ctrl_c_ends_the_process() -> Iterator[None]:
    """Init cannot be left half done, and Python's handler would run only when it has returned."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _end_the_job_on_uncaught_exceptions() -> None:
    """Python's own exit would first wait for threads and for MPI_Finalize, which may wait for the other PEs."""
    show, pid, serial = sys.excepthook, os.getpid(), _core.serial()

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        show(kind, error, traceback)
        interactive = hasattr(sys, "ps1") or sys.flags.inspect
        if is_initialized() and (os.getpid(), _core.serial()) == (pid, serial) and not interactive:
            print(f"kshmem: error: PE {my_pe()}: an uncaught {kind.__name__} ends the job", file=sys.stderr)
            # torch.distributed's hook collects what the earlier one writes, and would print it only afterwards.
            if isinstance(sys.stderr, io.StringIO):
                print(sys.stderr.getvalue(), end="", file=sys.__stderr__, flush=True)
            global_exit(128 + signal.SIGINT if issubclass(kind, KeyboardInterrupt) else 1)

    sys.excepthook = hook


def init(
    group: object = None,
    *,
    comm: object = None,
    unique_id: bytes | None = None,
    rank: int | None = None,
    size: int | None = None,
    multithreaded: bool = False,
) -> None:
    """Collective. Joins the job.

    With no argument, the PEs are the processes of the launcher, or this one alone, and a second call does nothing.
    Otherwise they are the members of a `torch.distributed` process group, those of an mpi4py communicator, or `size`
    processes that have the same `unique_id`. With `multithreaded`, several threads may be in calls at the same time.
    """
    by_id = unique_id is not None or rank is not None or size is not None
    ways = (group is not None) + (comm is not None) + by_id
    if ways > 1:
        raise TypeError("give only one of group, comm and unique_id")
    if is_initialized():
        if ways:
            raise RuntimeError("kshmem is initialized already; call kshmem.finalize() before joining another job")
        return
    with _ctrl_c_ends_the_process():
        if group is not None:
            members = _share_id_by_group(group)
        elif comm is not None:
            members = _share_id_by_communicator(comm)
        else:
            members = _checked_id(unique_id, rank, size) if by_id else (b"", 0, 0)
        _core.init(*members, bool(multithreaded), threading.main_thread().ident or 0)
    if n_pes() > 1:
        _end_the_job_on_uncaught_exceptions()


def finalize() -> None:
    """Collective. Leaves the job and frees all arrays. A program that ends without error need not call it.

    Other libraries' views of the host heap become private memory. Those of the GPU heap must not be used again.
    """
    if is_initialized():
        _core.finalize(viewed_pages())


def is_initialized() -> bool:
    return _core.is_initialized()


def my_pe() -> int:
    return _core.my_pe()


def n_pes() -> int:
    return _core.n_pes()


def gpu_platform() -> str:
    """One of "cuda", "hip", "cpu" if a GPU is emulated, and "none"."""
    return _core.gpu_platform()


def gpu_device() -> int:
    """The number of this PE's GPU, or -1. The first use of the GPU, such as this, settles on the current device."""
    return _core.gpu_device()


def global_exit(status: int = 0) -> NoReturn:
    """Ends all PEs at once. Python's exit handlers do not run."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
    _core.global_exit(status)
