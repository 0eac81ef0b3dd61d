"""Collectives. Both arrays are symmetric, and may be the same. Those on the GPU go on the current stream."""

from __future__ import annotations

from . import _core
from ._names import REDUCTIONS, AnyArray, Reduction, Stream
from ._teams import TEAM_WORLD, Team, handle_of


def barrier(team: Team = TEAM_WORLD, *, stream: Stream = None) -> None:
    """A `quiet`, and then a wait for all members.

    With `stream`, or while a graph is captured, it is the stream that waits. All members must then do the same.
    """
    _core.barrier(handle_of(team), stream)


def broadcast(dest: AnyArray, source: AnyArray, root: int, *, team: Team = TEAM_WORLD, stream: Stream = None) -> None:
    """Copies the `source` of the member `root` into every member's `dest`."""
    _core.broadcast(dest, source, root, handle_of(team), stream)


def all_gather(dest: AnyArray, source: AnyArray, *, team: Team = TEAM_WORLD, stream: Stream = None) -> None:
    """Fills `dest` with all members' `source`, in their order. `source` may be this member's own part of `dest`."""
    _core.all_gather(dest, source, handle_of(team), stream)


def all_to_all(dest: AnyArray, source: AnyArray, *, team: Team = TEAM_WORLD, stream: Stream = None) -> None:
    """Both arrays have an equal part for each member. Part j of member i's `source` becomes part i of j's `dest`."""
    _core.all_to_all(dest, source, handle_of(team), stream)


def all_reduce(
    dest: AnyArray, source: AnyArray, op: Reduction = "sum", *, team: Team = TEAM_WORLD, stream: Stream = None
) -> None:
    """Combines all members' `source`, element by element, into every member's `dest`."""
    _core.all_reduce(dest, source, REDUCTIONS[op], handle_of(team), stream)


def reduce_scatter(
    dest: AnyArray, source: AnyArray, op: Reduction = "sum", *, team: Team = TEAM_WORLD, stream: Stream = None
) -> None:
    """As `all_reduce`, but member i gets only part i of the result."""
    _core.reduce_scatter(dest, source, REDUCTIONS[op], handle_of(team), stream)


def scan(
    dest: AnyArray, source: AnyArray, *, exclusive: bool = False, team: Team = TEAM_WORLD, stream: Stream = None
) -> None:
    """Gives each member the sum of `source` over the members up to itself, or with `exclusive` before itself."""
    _core.scan(dest, source, bool(exclusive), handle_of(team), stream)
