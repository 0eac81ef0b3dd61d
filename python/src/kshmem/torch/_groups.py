"""Makes process groups: it starts kshmem, and gives each group a team and a workspace in the symmetric heaps.

Only all PEs together can allocate, and a subgroup is made by its members alone. So the first group, which has all
ranks, allocates the workspaces of all later ones.
"""

from __future__ import annotations

import atexit
import dataclasses
import hashlib
import json
import os
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore

import kshmem
from kshmem import _core

from ._compiled import compiled

_LEAST_BYTES_A_RANK = 256


@dataclasses.dataclass(frozen=True)
class Options:
    """The `pg_options` of the first group, which all ranks give alike."""

    groups: int = 8
    """How many groups a rank can be in at a time."""
    buffer_bytes: int = 16 << 20
    """The most that a collective moves in one step. Each group takes one and a half times this in each heap."""
    _emulated_streams: bool = dataclasses.field(default=False, repr=False)
    """For tests on the CPU platform: CPU tensors take the GPU heap and the stream calls."""

    def __post_init__(self) -> None:
        for name in ("groups", "buffer_bytes"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}")


@dataclasses.dataclass
class _Team:
    pes: list[int]
    id: int
    handle: int
    backend: Any = None  # the last that it has served


class _Meeting:
    """Gathers a value from each member of a new group, through PyTorch's store."""

    def __init__(self, request: Any) -> None:
        self.rank: int = request.group_rank
        self.size: int = request.group_size
        # A store outlives its groups, and a later one can have the same name.
        members = hashlib.sha256(repr((self.size, request.global_ranks_in_group)).encode()).hexdigest()[:16]
        turn = (request.store.add(members, 1) - 1) // self.size
        self._store = PrefixStore(f"{members}/{turn}", request.store)

    def gather(self, topic: str, value: object) -> list[Any]:
        self._store.set(f"{topic}/{self.rank}", json.dumps(value))
        return [json.loads(text) for text in self._store.multi_get([f"{topic}/{rank}" for rank in range(self.size)])]


class _Pool:
    def __init__(self, meeting: _Meeting, options: Options) -> None:
        views = meeting.gather("options", [dataclasses.astuple(options), torch.cuda.is_available()])
        if any(given != views[0][0] for given, _ in views):
            raise ValueError(f"all ranks must give the same pg_options, and not all have this rank's {options}")
        self.options = options
        self.staging_bytes = options.buffer_bytes - options.buffer_bytes % _LEAST_BYTES_A_RANK
        if self.staging_bytes < _LEAST_BYTES_A_RANK * meeting.size:
            raise ValueError(f"buffer_bytes must be at least {_LEAST_BYTES_A_RANK * meeting.size} for so many ranks")
        _start(meeting)
        self.serial = _core.serial()
        shape = (options.groups, compiled().workspace_bytes(self.staging_bytes, meeting.size))
        self.on_host = kshmem.empty(shape, "uint8", "cpu")
        has_gpu = all(available for _, available in views) and kshmem.gpu_platform() in ("cuda", "hip")
        uses_gpu = all(meeting.gather("gpu", has_gpu or options._emulated_streams))
        self.on_gpu = kshmem.empty(shape, "uint8", "gpu") if uses_gpu else None
        self.users: list[Any] = [None] * options.groups
        # Destroying a team is collective, and destroying a group need not be. So teams stay for later groups.
        self.teams: list[_Team] = []
        atexit.register(self._at_exit, os.getpid())

    def _at_exit(self, pid: int) -> None:
        if os.getpid() == pid:  # a forked child has none of the threads
            compiled().quiesce([user for user in self.users if user is not None])

    def make_backend(self, meeting: _Meeting, timeout: object) -> Any:
        offer = {
            "pe": kshmem.my_pe(),
            "workspaces": [place for place, user in enumerate(self.users) if user is None or user.is_retired()],
            "teams": [[team.pes, team.id] for team in self.teams if team.backend.is_retired()],
            "id": compiled().make_team_id(),
        }
        offers = meeting.gather("offer", offer)
        free = set.intersection(*(set(one["workspaces"]) for one in offers))
        if not free:
            raise RuntimeError(
                f"kshmem has room for {self.options.groups} process groups at a time. Destroy one, or give the first "
                "pg_options=kshmem.torch.Options(groups=...)"
            )
        place, team = min(free), self._team(meeting, offers)
        self.users[place] = team.backend = compiled().Backend(
            team.handle,
            self.on_host[place].data_ptr(),
            0 if self.on_gpu is None else self.on_gpu[place].data_ptr(),
            -1 if self.on_gpu is None else kshmem.gpu_device(),
            self.options._emulated_streams,
            self.staging_bytes,
            timeout,
        )
        return team.backend

    def _team(self, meeting: _Meeting, offers: list[Any]) -> _Team:
        pes = [one["pe"] for one in offers]
        for team in self.teams:
            if all([pes, team.id] in one["teams"] for one in offers):
                return team
        team_id = offers[0]["id"]
        self.teams.append(_Team(pes, team_id, compiled().join_team(team_id, meeting.rank, meeting.size)))
        return self.teams[-1]


def _start(meeting: _Meeting) -> None:
    if not kshmem.is_initialized():
        ids = meeting.gather("id", kshmem.get_unique_id().hex() if meeting.rank == 0 else "")
        kshmem.init(unique_id=bytes.fromhex(ids[0]), rank=meeting.rank, size=meeting.size, multithreaded=True)
    if kshmem.n_pes() != meeting.size:
        raise RuntimeError(f"kshmem has {kshmem.n_pes()} PEs, but torch.distributed has {meeting.size} ranks")
    if not compiled().is_multithreaded():
        raise RuntimeError("the backend has threads of its own; pass multithreaded=True to kshmem.init")


_pool: _Pool | None = None


def make_backend(request: Any, options: object) -> Any:
    """What torch.distributed calls on each member of a new group."""
    global _pool
    if options is not None and not isinstance(options, Options):
        raise TypeError(f"pg_options must be a kshmem.torch.Options, not {type(options).__name__}")
    compiled()
    if _pool is not None and (not kshmem.is_initialized() or _pool.serial != _core.serial()):
        _pool = None
    if _pool is None and dist.is_initialized() and request.group_size != dist.get_world_size():
        raise RuntimeError("the first kshmem group must have all ranks; call dist.new_group(backend='kshmem') first")
    if _pool is not None and options not in (None, _pool.options):
        raise ValueError(f"only the first kshmem group takes pg_options, and it has set {_pool.options}")
    meeting = _Meeting(request)
    _pool = _pool or _Pool(meeting, options or Options())
    return _pool.make_backend(meeting, request.timeout)
