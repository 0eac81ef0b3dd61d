"""Compiles csrc/ against the user's PyTorch, whose C++ interface changes with each release, and keeps the result."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

import torch

import kshmem

_SOURCES = Path(__file__).parent / "csrc"
_NAME = "kshmem_torch"


def _command() -> list[str]:
    pytorch = Path(torch.__file__).parent
    # conda's PyTorch takes pybind11 from the environment.
    headers = [pytorch / "include", kshmem.get_include(), sysconfig.get_path("include"), Path(sys.prefix, "include")]
    return [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *(f"-isystem{folder}" for folder in headers),
        str(_SOURCES / "module.cpp"),
        *(f"-L{pytorch / 'lib'}", f"-L{kshmem.get_library_dir()}"),
        *("-lkshmem", "-ltorch_cpu", "-lc10", "-ldl"),
    ]


def _place() -> Path:
    """It does not depend on the compiler or on folders, so that one machine can compile for others."""
    digest = hashlib.sha256(f"{kshmem.__version__} {torch.__version__} {torch.version.git_version}".encode())
    for source in sorted(_SOURCES.glob("*.?pp")):
        digest.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torch_extensions")
    folder = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or cache, "kshmem", digest.hexdigest()[:16])
    return folder / f"{_NAME}{sysconfig.get_config_var('EXT_SUFFIX')}"


def _compile(library: Path) -> None:
    print(f"kshmem: compiling for PyTorch {torch.__version__}, which is needed only once", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        output = Path(scratch, library.name)
        command = [*_command(), "-o", str(output)]
        try:
            subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise RuntimeError(
                "kshmem.torch cannot be compiled. It needs Python's headers and a C++20 compiler, which CXX may name.\n"
                f"{shlex.join(command)}\n{getattr(error, 'output', error)}"
            ) from None
        output.replace(library)


def build() -> Path:
    """Of the processes that come at the same time, one compiles and the others wait."""
    if torch.__version__ < "2.11.0.dev0":
        raise RuntimeError(f"kshmem.torch needs PyTorch 2.11 or later, and this is {torch.__version__}")
    library = _place()
    if library.exists():
        return library
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        lock = (library.parent / "lock").open("w")
    except OSError as error:
        raise RuntimeError(f"kshmem.torch cannot keep its compiled part: {error}; set TORCH_EXTENSIONS_DIR") from None
    # Some network file systems have no locks. Each process then compiles, which is only slower.
    with lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            _compile(library)
    return library


@functools.cache
def compiled() -> Any:
    spec = importlib.util.spec_from_file_location(_NAME, build())
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
