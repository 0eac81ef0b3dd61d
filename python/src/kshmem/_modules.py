"""Gives the job's state to GPU code that another library has compiled and loaded."""

from __future__ import annotations

import ctypes
import functools

from ._job import gpu_device, gpu_platform, is_initialized
from ._runtime import PREFIX


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(PREFIX / "lib" / "libkshmem.so.0"))


def require_cuda(compiler: str) -> int:
    """Returns the number of this PE's GPU."""
    if not is_initialized():
        raise RuntimeError(f"call kshmem.init() before the first {compiler} kernel that makes device calls")
    if gpu_platform() != "cuda":
        raise RuntimeError(
            f"{compiler} kernels can make device calls only with CUDA, and this PE's platform is {gpu_platform()}"
        )
    return gpu_device()


def initialize_module(module: int) -> None:
    """Takes a CUmodule."""
    if library().nvshmemx_cumodule_init(ctypes.c_void_p(module)) != 0:
        raise RuntimeError("kshmem cannot initialize the kernel's module; it has printed why")
