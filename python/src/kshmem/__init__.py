"""Symmetric arrays, and puts, gets, signals, atomics and collectives on them. docs/python.md is the manual."""

from . import _core
from ._arrays import Array, empty, free, is_symmetric, peer, zeros
from ._atomics import atomic_compare_swap, atomic_fetch, atomic_fetch_op, atomic_op
from ._collectives import all_gather, all_reduce, all_to_all, barrier, broadcast, reduce_scatter, scan
from ._job import finalize, get_unique_id, global_exit, gpu_device, gpu_platform, init, is_initialized, my_pe, n_pes
from ._plans import Plan
from ._runtime import get_include, get_library_dir, serve_nvshmem4py
from ._teams import TEAM_SHARED, TEAM_WORLD, Team
from ._transfers import fence, get, put, put_signal, quiet, signal_op, synchronize, test, wait_until, wait_until_any

__version__ = _core.VERSION

__all__ = [
    "TEAM_SHARED",
    "TEAM_WORLD",
    "Array",
    "Plan",
    "Team",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "atomic_compare_swap",
    "atomic_fetch",
    "atomic_fetch_op",
    "atomic_op",
    "barrier",
    "broadcast",
    "empty",
    "fence",
    "finalize",
    "free",
    "get",
    "get_include",
    "get_library_dir",
    "get_unique_id",
    "global_exit",
    "gpu_device",
    "gpu_platform",
    "init",
    "is_initialized",
    "is_symmetric",
    "my_pe",
    "n_pes",
    "peer",
    "put",
    "put_signal",
    "quiet",
    "reduce_scatter",
    "scan",
    "serve_nvshmem4py",
    "signal_op",
    "synchronize",
    "test",
    "wait_until",
    "wait_until_any",
    "zeros",
]
