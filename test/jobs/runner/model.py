"""What a test is, and how it can end."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TEST_FOLDER = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Test:
    """A job of the tables, or a tool check, which has no launcher."""

    name: str
    command: tuple[str, ...]
    launcher: tuple[str, ...] = ()
    other_programs: tuple[tuple[int, tuple[str, ...]], ...] = ()  # PEs with no GPU: how many, and their command
    settings: tuple[str, ...] = ()
    statuses: tuple[int, ...] = (0,)
    prints: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    slow: bool = False
    mostly_waits: bool = False


@dataclass(frozen=True)
class Result:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    reason: str = ""
    output: str = ""
    seconds: float = 0
