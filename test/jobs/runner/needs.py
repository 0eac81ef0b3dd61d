"""What tests need of the build and the machine, and why one is skipped."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .model import Result, Test


@dataclass(frozen=True)
class Need:
    """An entry of [needs] in common.toml."""

    why: str
    any_file: list[str] = field(default_factory=list)
    command: str = ""
    variable: str = ""
    implied_by: str = ""

    def is_met(self) -> bool:
        return (
            any(Path(file).exists() for file in self.any_file)
            or bool(self.command and shutil.which(self.command))
            or bool(self.variable and os.environ.get(self.variable))
        )


def unmet(names: Iterable[str], needs: Mapping[str, Need]) -> list[Need]:
    return [needs[name] for name in dict.fromkeys(names) if not needs[name].is_met()]


def skip(name: str, reason: str, allowed: bool = False) -> Result:
    if os.environ.get("KSHMEM_TEST_NO_SKIP") and not allowed:
        return Result(name, "failed", f"{reason}, and KSHMEM_TEST_NO_SKIP is set")
    return Result(name, "skipped", reason)


def skip_if_lacking(test: Test, needs: Mapping[str, Need]) -> Result | None:
    # A job inherits the runner's environment, so a setting there implies the same needs as one of its own.
    settings = dict(os.environ) | dict(setting.split("=", 1) for setting in test.settings)
    words = [*(f"{name}={value}" for name, value in settings.items()), *test.command, *test.launcher]
    implied = [
        name
        for name, need in needs.items()
        if test.launcher and need.implied_by and any(re.fullmatch(need.implied_by, word) for word in words)
    ]
    lacking = unmet([*implied, *test.needs], needs)
    if not lacking:
        return None
    # A test that runs only when a variable asks for it is not missing from the run.
    return skip(test.name, "; ".join(need.why for need in lacking), any(need.variable for need in lacking))
