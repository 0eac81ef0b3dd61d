"""Atomics on one symmetric element of 32 or 64 bits. The host makes them, on the GPU heap after the current stream."""

from __future__ import annotations

from typing import Any

from . import _core
from ._names import ATOMIC_OPS, AnyArray, AtomicOp

# An int or a float, as the word's dtype says.
Number = Any


def atomic_fetch(word: AnyArray, pe: int) -> Number:
    """The value of that PE's word."""
    return _core.atomic_fetch(word, pe)


def atomic_op(word: AnyArray, value: float, pe: int, *, op: AtomicOp = "add") -> None:
    """Updates that PE's word. It is complete after `quiet` or `barrier`. Floats have only "set" and "add"."""
    _core.atomic_update(word, ATOMIC_OPS[op], value, pe, False)


def atomic_fetch_op(word: AnyArray, value: float, pe: int, *, op: AtomicOp = "add") -> Number:
    """Updates that PE's word, and returns its old value. With "set" it is a swap."""
    return _core.atomic_update(word, ATOMIC_OPS[op], value, pe, True)


def atomic_compare_swap(word: AnyArray, expected: int, value: int, pe: int) -> int:
    """Sets that PE's word to `value` if it is `expected`, and returns its old value."""
    return _core.atomic_compare_swap(word, expected, value, pe)
