"""Backends for PyTorch. Importing this adds the process-group backend "kshmem". docs/pytorch.md is the manual."""

import torch.distributed

from ._groups import Options, make_backend
from ._symmetric_memory import use_symmetric_memory

__all__ = ["Options", "use_symmetric_memory"]

torch.distributed.Backend.register_backend("kshmem", make_backend, extended_api=True, devices=["cpu", "cuda"])
