"""Links kernels with the bitcode, and initializes their modules as Triton loads them."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triton  # type: ignore[import-untyped]

from kshmem import Team, _core
from kshmem._modules import initialize_module, require_cuda
from kshmem._runtime import PREFIX
from kshmem._teams import handle_of


def extern_libs() -> dict[str, str]:
    """The option of that name for `triton.compile`, or for the launch of a kernel made with `triton.jit`."""
    bitcode = PREFIX / "lib" / "libkshmem_triton.bc"
    if not bitcode.exists():
        raise RuntimeError("kshmem was built without its bitcode; install a clang from 14 to 21, and kshmem again")
    return {"libnvshmem_device": str(bitcode)}


def jit(function: Callable[..., None] | None = None, **options: Any) -> Any:
    """`triton.jit` for a kernel that makes device calls, itself or in the functions that it calls."""
    if function is None:
        return functools.partial(jit, **options)
    if isinstance(function, triton.KernelInterface):
        raise TypeError("kshmem.triton.jit takes the place of triton.jit; use only one of them")
    kernel = triton.jit(function, **options)
    if triton.knobs.runtime.interpret:
        return kernel
    run, ours, serial = kernel.run, extern_libs(), _core.serial()

    def run_linked(*arguments: object, extern_libs: dict[str, str] | None = None, **keywords: object) -> object:
        nonlocal serial
        if serial != _core.serial():  # the loaded modules hold the state of an earlier job
            serial = _core.serial()
            kernel.device_caches.clear()
        return run(*arguments, extern_libs={**ours, **(extern_libs or {})}, **keywords)

    kernel.run = run_linked
    return kernel


def team_handle(team: Team) -> int:
    """The number by which a kernel names a team."""
    return handle_of(team) - _core.TEAM_WORLD


def serve_pytorch() -> None:
    """Makes PyTorch's `_nvshmem_triton` wrappers run on kshmem. It comes before the first `@requires_nvshmem`."""
    wrappers = importlib.import_module("torch.distributed._symmetric_memory._nvshmem_triton")
    wrappers.NvshmemLibFinder.found_device_lib_path = extern_libs()["libnvshmem_device"]
    # PyTorch's hook would hand each module to NVIDIA's library.
    vars(importlib.import_module("torch._C._distributed_c10d"))["_nvshmemx_cumodule_init"] = initialize_module


def _makes_device_calls(files: dict[str, str]) -> bool:
    return any(
        b"kshmem_device_state" in Path(path).read_bytes() for name, path in files.items() if name.endswith("bin")
    )


# Triton tries again to load a kernel if this raises, and not if the second does.
def _before_loading(_module: None, _function: None, _name: str, files: dict[str, str], _hash: str) -> None:
    if _makes_device_calls(files):
        require_cuda("Triton")


def _after_loading(module: int, _function: int, _name: str, files: dict[str, str], _hash: str) -> None:
    if _makes_device_calls(files):
        initialize_module(module)


triton.knobs.runtime.kernel_load_start_hook.add(_before_loading)
triton.knobs.runtime.kernel_load_end_hook.add(_after_loading)
