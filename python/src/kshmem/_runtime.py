"""Where the package keeps the runtime, and how other code gets to use it."""

from __future__ import annotations

import ctypes
import os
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
    ctypes.CDLL(str(PREFIX / "lib" / "libkshmem.so.0"), os.RTLD_GLOBAL)
