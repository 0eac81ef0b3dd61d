"""What the tests of kshmem.torch share. The ranks are PEs of pes.py, which meet in a file."""

import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from pes import TIMEOUT

import kshmem.torch

# Where the tensors of kshmem's side of a comparison are. gloo's are on the CPU.
DEVICE = os.environ.get("KSHMEM_TEST_DEVICE", "cpu")


@pytest.fixture(autouse=True)
def rendezvous(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KSHMEM_TEST_STORE", str(tmp_path / "store"))
    if "TORCH_EXTENSIONS_DIR" not in os.environ:
        # The ranks of the first test compile it, as quickly as it can be.
        monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path_factory.getbasetemp() / "compiled"))
        monkeypatch.setenv("CXXFLAGS", "-O0 -Wall -Wextra -Werror")


def join(size, backend="kshmem", **options):
    """Makes the default group, and returns this process's rank."""
    rank = int(os.environ["PMIX_RANK"])
    if DEVICE == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    # It has no count of users, so that a later default group finds the keys of an earlier one, as under torchrun.
    store = dist.FileStore(os.environ["KSHMEM_TEST_STORE"], -1)
    given = kshmem.torch.Options(**options) if options else None
    dist.init_process_group(backend, None, timedelta(seconds=TIMEOUT), size, rank, store, pg_options=given)
    return rank


def run_cases(cases, *arguments):
    """Starting PyTorch takes seconds, so one job runs many cases."""
    for case in cases:
        print(f"rank {dist.get_rank()}: {case.__name__}", flush=True)
        case(*arguments)
