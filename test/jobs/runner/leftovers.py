"""Finds what a test has left behind: processes, the files of shm endpoints, and MPS folders."""

import contextlib
import os
import signal
from pathlib import Path


def processes_with(setting: str) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if os.fsencode(setting) in (path / "environ").read_bytes().split(b"\0"):
                found.append(int(path.name))
    return found


def shm_files() -> set[Path]:
    return set(Path("/dev/shm").glob(f"[0-9]*:{os.geteuid()}:*"))


def mps_folders() -> set[Path]:
    return set(Path("/tmp").glob("kshmem-mps.*"))


class Leftovers:
    """Made before the test starts. Every process of the test inherits `mark`, a setting."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.older = shm_files() | mps_folders()

    def find(self) -> list[str]:
        # Files that a live process uses may be those of another test.
        files = [file for file in shm_files() - self.older if not Path("/proc", file.name.split(":")[0]).exists()]
        files += [path for path in mps_folders() - self.older if not processes_with(f"CUDA_MPS_PIPE_DIRECTORY={path}")]
        return [f"process {pid}" for pid in processes_with(self.mark)] + [str(file) for file in files]

    def kill_processes(self) -> None:
        for pid in processes_with(self.mark):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
