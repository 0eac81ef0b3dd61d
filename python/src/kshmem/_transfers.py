"""Puts, gets, signals, waits and their ordering.

A call with an array on the GPU goes on the current stream, or on `stream`. Any other is made by the host.
"""

from __future__ import annotations

from . import _core
from ._names import COMPARISONS, SIGNAL_OPS, AnyArray, Comparison, SignalOp, Stream


def put(dest: AnyArray, source: AnyArray, pe: int, *, blocking: bool = True, stream: Stream = None) -> None:
    """Copies `source` into that PE's copy of the symmetric `dest`. It has arrived after `quiet` or `barrier`.

    Without `blocking`, the host must also leave `source` unchanged until then.
    """
    _core.put(dest, source, pe, bool(blocking), stream)


def get(dest: AnyArray, source: AnyArray, pe: int, *, blocking: bool = True, stream: Stream = None) -> None:
    """Copies that PE's copy of the symmetric `source` into `dest`.

    Without `blocking`, the host may read `dest` only after `quiet` or `barrier`.
    """
    _core.get(dest, source, pe, bool(blocking), stream)


def put_signal(
    dest: AnyArray,
    source: AnyArray,
    signal: AnyArray,
    value: int,
    pe: int,
    *,
    op: SignalOp = "set",
    stream: Stream = None,
) -> None:
    """A put, and once its data has arrived, a `signal_op` on the same PE."""
    _core.put_signal(dest, source, signal, value, SIGNAL_OPS[op], pe, stream)


def signal_op(signal: AnyArray, value: int, pe: int, *, op: SignalOp = "set", stream: Stream = None) -> None:
    """Sets or adds to that PE's `signal`, which is one symmetric uint64 or int64."""
    _core.signal_op(signal, value, SIGNAL_OPS[op], pe, stream)


def wait_until(array: AnyArray, comparison: Comparison, value: int, *, stream: Stream = None) -> None:
    """Waits until each of this PE's symmetric integers in `array` has compared so with `value`."""
    _core.wait_until(array, COMPARISONS[comparison], value, stream)


def wait_until_any(array: AnyArray, comparison: Comparison, value: int) -> int:
    """The host waits until one element compares so, and gets its index in the flattened array."""
    return _core.wait_until_any(array, COMPARISONS[comparison], value)


def test(array: AnyArray, comparison: Comparison, value: int) -> bool:
    """Whether all elements compare so at this moment. It waits for no stream."""
    return _core.test(array, COMPARISONS[comparison], value)


def fence(*, stream: Stream = None) -> None:
    """Has later puts, signals and atomics reach each PE after the earlier ones, and does not wait.

    It orders the host's calls among themselves, and the stream's among themselves. Between the two, use `quiet`.
    """
    _core.fence(stream)


def quiet(*, stream: Stream = None) -> None:
    """Waits until the transfers of the host and of the current stream are complete.

    With `stream`, or while a graph is captured, it is the stream that waits, for its own.
    """
    _core.quiet(stream)


def synchronize(stream: Stream = None) -> None:
    """Waits for the work on a stream, by default the current one. Ctrl-C ends this wait, unlike the framework's."""
    _core.synchronize(stream)
