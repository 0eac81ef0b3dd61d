"""Teams: the sets of PEs on which collectives run."""

from __future__ import annotations

from . import _core


class Team:
    """`TEAM_WORLD`, `TEAM_SHARED`, or a part of one. It stays until `destroy` or `finalize`."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._serial = None if handle in (_core.TEAM_WORLD, _core.TEAM_SHARED) else _core.serial()

    @property
    def handle(self) -> int:
        """Its shmem_team_t. Its nvshmem_team_t is one less."""
        if self._serial is not None and self._serial != _core.serial():
            raise ValueError("the team has been destroyed")
        return self._handle

    def my_pe(self) -> int:
        """This PE's number in the team."""
        return _core.team_my_pe(self.handle)

    def n_pes(self) -> int:
        return _core.team_n_pes(self.handle)

    def translate(self, pe: int, to: Team) -> int | None:
        """The number in the other team of this team's `pe`, or None if it is no member there."""
        if not 0 <= pe < self.n_pes():
            raise ValueError(f"translate: PE {pe} is out of range; use 0 to {self.n_pes() - 1}")
        found = _core.translate_pe(self.handle, pe, handle_of(to))
        return None if found < 0 else found

    def split_strided(self, start: int, stride: int, size: int) -> Team | None:
        """Collective. The team of `size` members from `start` on. PEs that are not in it get None."""
        handle = _core.split_strided(self.handle, start, stride, size)
        return Team(handle) if handle else None

    def split_2d(self, width: int) -> tuple[Team, Team]:
        """Collective. With the members laid out in rows of `width`, the teams of this PE's row and of its column."""
        row, column = _core.split_2d(self.handle, width)
        return Team(row), Team(column)

    def destroy(self) -> None:
        """Collective."""
        _core.destroy_team(self.handle)
        self._serial = -1


def handle_of(team: Team) -> int:
    if not isinstance(team, Team):
        raise TypeError(f"{team!r} is no kshmem.Team; only a team's members may use it")
    return team.handle


TEAM_WORLD = Team(_core.TEAM_WORLD)
TEAM_SHARED = Team(_core.TEAM_SHARED)
