"""The commands that pip installs. Each becomes the runtime's tool of that name."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from ._runtime import PREFIX


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    tool = str(PREFIX / "bin" / name)
    os.execv(tool, [tool, *sys.argv[1:]])


def kshmem_info() -> NoReturn:
    _become("kshmem-info")


def oshcc() -> NoReturn:
    _become("oshcc")


def oshcxx() -> NoReturn:
    _become("oshcxx")


def oshrun() -> NoReturn:
    _become("oshrun")
