"""Compiles CuPy kernels that make device calls. docs/pytorch.md is the manual."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cupy  # type: ignore[import-untyped]

from ._modules import initialize_module, require_cuda
from ._runtime import get_include


def compile_options(options: Sequence[str] = ()) -> tuple[str, ...]:
    """NVRTC's options for code that includes shmemx.h or nvshmem.h, followed by the caller's."""
    if isinstance(options, str):
        raise TypeError(f"options must be a sequence of texts, such as ({options!r},)")
    has_standard = any(option.startswith(("-std", "--std")) for option in options)
    # CuPy's cache does not look into headers, and would serve kernels that were compiled for an earlier installation.
    installed = Path(get_include(), "nvshmem.h").stat().st_mtime_ns
    return (
        f"-I{get_include()}",
        f"-DKSHMEM_INSTALLED={installed}",
        *(() if has_standard else ("--std=c++17",)),
        *options,
    )


def raw_module(code: str, *, options: Sequence[str] = (), name_expressions: Sequence[str] | None = None) -> Any:
    """A `cupy.RawModule` for this PE's GPU, whose kernels may make device calls until `kshmem.finalize`."""
    all_options = compile_options(options)
    with cupy.cuda.Device(require_cuda("CuPy")):
        module = cupy.RawModule(code=code, options=all_options, name_expressions=name_expressions)
        initialize_module(module.module.ptr)
    return module
