"""Where the package keeps the runtime, and how other code gets to use it."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

from . import _core

# In an editable install, the compiled parts are not beside this file.
PREFIX = Path(_core.__file__).resolve().parent / "runtime"


def get_include() -> str:
    """The folder with shmem.h and nvshmem.h."""
    return str(PREFIX / "include")


def get_library_dir() -> str:
    """The folder with the libkshmem that this package uses."""
    return str(PREFIX / "lib")


def serve_nvshmem4py() -> None:
    """Makes nvshmem4py run on kshmem. It must come before the first call of nvshmem4py."""
    # nvshmem4py looks among the global symbols before it opens NVSHMEM. PyTorch asks for NVSHMEM's symbol version, and
    # so never gets these.
    ctypes.CDLL(str(PREFIX / "lib" / "libkshmem.so.0"), os.RTLD_GLOBAL)
    core = sys.modules.get("nvshmem.core")
    if core is not None and "kshmem" not in core.get_name():
        raise RuntimeError("nvshmem4py has already chosen NVSHMEM; call kshmem.serve_nvshmem4py() before importing it")
