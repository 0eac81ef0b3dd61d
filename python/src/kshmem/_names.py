"""The types of arguments, and the numbers by which the compiled module knows their values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NoReturn

from . import _core

# A kshmem.Array, a PyTorch tensor, an array of CuPy, JAX or NumPy, or anything else with DLPack or the buffer protocol.
AnyArray = Any
# None, "current", a stream of PyTorch or CuPy, an object with __cuda_stream__, or a handle as an integer.
Stream = Any

Comparison = Literal["==", "!=", ">", ">=", "<", "<="]
SignalOp = Literal["set", "add"]
AtomicOp = Literal["set", "add", "and", "or", "xor"]
Reduction = Literal["sum", "prod", "min", "max", "and", "or", "xor"]


class Choices(dict[str, int]):
    """A table that says what may be looked up in it when something else is."""

    def __init__(self, what: str, names: Iterable[str], numbers: Iterable[int] | None = None) -> None:
        names = list(names)
        super().__init__(zip(names, range(len(names)) if numbers is None else numbers))
        self._what = what

    def __missing__(self, name: object) -> NoReturn:
        raise ValueError(f"{name!r} is no {self._what}; use one of {', '.join(map(repr, self))}")


COMPARISONS = Choices("comparison", ("==", "!=", ">", ">=", "<", "<="), _core.COMPARISONS)
SIGNAL_OPS = Choices("signal operation", ("set", "add"), _core.SIGNAL_OPS)
PLAN_SIGNAL_OPS = Choices("signal operation", ("set", "add", "round"), _core.SIGNAL_OPS)
ATOMIC_OPS = Choices("atomic operation", _core.ATOMIC_OPS)
REDUCTIONS = Choices("reduction", _core.REDUCTIONS)
