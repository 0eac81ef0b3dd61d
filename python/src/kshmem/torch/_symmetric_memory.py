"""Chooses kshmem as the backend of torch.distributed._symmetric_memory."""

import functools
import os

import torch.distributed as dist
from torch._C._distributed_c10d import _SymmetricMemory

import kshmem

from ._compiled import compiled


@functools.cache
def _choose() -> None:
    compiled().register_symmetric_memory()
    _SymmetricMemory.set_backend("KSHMEM")
    # PyTorch's pool reuses a block as soon as this rank has dropped it, which need not be when the others have.
    os.environ.setdefault("TORCH_SYMMMEM_IMPLICIT_POOL", "0")


def use_symmetric_memory() -> None:
    """Collective. Has `torch.distributed._symmetric_memory.empty` allocate in kshmem's heaps, on the GPU and the CPU.

    It comes after `init_process_group`, with any backend, and before the first symmetric tensor.
    """
    if not dist.is_initialized():
        raise RuntimeError("call torch.distributed.init_process_group before use_symmetric_memory")
    _choose()
    if not kshmem.is_initialized():
        kshmem.init(dist.group.WORLD, multithreaded=True)
