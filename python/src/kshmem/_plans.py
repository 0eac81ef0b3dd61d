"""Plans: operations that the host records once, and that the GPU fires any number of times."""

from __future__ import annotations

from typing import Literal

from . import _core
from ._names import ATOMIC_OPS, PLAN_SIGNAL_OPS, AnyArray, AtomicOp, Stream


class Plan:
    """Record operations, `commit`, and then `fire`. All arrays are symmetric, and no other PE takes part.

    Each firing is a round, counted from 1, which reads the data as it is then. A round's signals and atomics follow its
    puts to the same PE. A plan stays until `destroy` or `finalize`.
    """

    def __init__(self) -> None:
        self._handle = _core.create_plan()
        self._serial = _core.serial()

    @property
    def handle(self) -> int:
        """Its shmemx_plan_t, by which a kernel fires it."""
        if self._serial != _core.serial():
            raise ValueError("the plan was destroyed by kshmem.finalize")
        return self._handle

    @property
    def engine(self) -> str:
        """What carries out a committed plan."""
        return _core.plan_engine(self.handle)

    def put(self, dest: AnyArray, source: AnyArray, pe: int) -> None:
        _core.record_transfer(self.handle, True, dest, source, pe)

    def get(self, dest: AnyArray, source: AnyArray, pe: int) -> None:
        _core.record_transfer(self.handle, False, dest, source, pe)

    def signal_op(self, signal: AnyArray, value: int, pe: int, *, op: Literal["set", "add", "round"] = "set") -> None:
        """With "round", the signal is set to `value` plus the round's number."""
        _core.record_signal(self.handle, signal, value, PLAN_SIGNAL_OPS[op], pe)

    def atomic_op(self, word: AnyArray, value: int, pe: int, *, op: AtomicOp = "add", fetch: AnyArray = None) -> None:
        """An atomic on an integer. Its old value goes to `fetch`."""
        _core.record_atomic(self.handle, word, ATOMIC_OPS[op], value, pe, fetch)

    def commit(self, *, threshold: int = 1, gate: AnyArray = None) -> None:
        """Ends the recording. A round goes after `threshold` firings, and round r once the signal `gate` is >= r."""
        _core.commit_plan(self.handle, threshold, gate)

    def fire(self, *, stream: Stream = None) -> None:
        """Fires it on the current stream, or on `stream`."""
        _core.fire_plan(self.handle, "current" if stream is None else stream)

    def wait(self, round: int | None = None, *, stream: Stream = None) -> None:
        """Waits for a round to complete, by default for all that have been fired.

        With `stream`, or while a graph is captured, it is the stream that waits.
        """
        _core.await_plan(self.handle, _core.ALL_ROUNDS if round is None else round, stream)

    def test(self, round: int | None = None) -> bool:
        """Whether that round is complete, or all that the GPU has fired so far."""
        return _core.test_plan(self.handle, _core.ALL_ROUNDS if round is None else round)

    def destroy(self) -> None:
        _core.destroy_plan(self.handle)
