"""The results of one comparison, and the JSON file that keeps them. kshmem-bench(1) describes its format."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

FORMAT = "kshmem-bench"
VERSION = 1

T = TypeVar("T")


class Refusal(Exception):
    """A cause for the user to read."""


@dataclass(frozen=True)
class Row:
    work: str
    bytes: int
    unit: str
    median: float
    least: float
    most: float
    cores: float
    right: bool

    @property
    def name(self) -> str:
        for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 1)):
            if self.bytes >= size and self.bytes % size == 0:
                return f"{self.work}, {self.bytes // size} {unit}"
        return self.work


@dataclass(frozen=True)
class Run:
    mode: str
    host: str
    path: str
    emulated: bool
    failure: str
    rows: list[Row]


@dataclass(frozen=True)
class Results:
    date: str
    machine: dict[str, str]
    runs: list[Run]


class Fields:
    """Takes checked values out of a JSON object. `where` names it in a refusal."""

    def __init__(self, value: object, where: str) -> None:
        if not isinstance(value, dict):
            raise Refusal(f"{where or 'the file'} is not a JSON object")
        self.values: dict[str, object] = value
        self.prefix = f"{where}." if where else ""

    def get(self, key: str, kind: type[T], description: str) -> T:
        if key not in self.values:
            raise Refusal(f"{self.prefix}{key} is missing")
        value = self.values[key]
        if not isinstance(value, kind):
            raise Refusal(f"{self.prefix}{key} is not {description}")
        return value

    def text(self, key: str) -> str:
        return self.get(key, str, "text").encode(errors="replace").decode()

    def flag(self, key: str) -> bool:
        return self.get(key, bool, "true or false")

    def number(self, key: str) -> float:
        value = self.get(key, object, "")
        if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 <= value < 1e100:
            raise Refusal(f"{self.prefix}{key} is not a number from 0 up")
        return float(value)

    def objects(self, key: str) -> list[Fields]:
        return [Fields(one, f"{self.prefix}{key}[{i}]") for i, one in enumerate(self.get(key, list, "a list"))]


def parse_row(row: Fields) -> Row:
    median, least, most, cores = (row.number(key) for key in ("median", "least", "most", "cores"))
    if not least <= median <= most:
        raise Refusal(f"{row.prefix}median does not lie between least and most")
    size = math.floor(row.number("bytes"))
    return Row(row.text("work"), size, row.text("unit"), median, least, most, cores, row.flag("right"))


def parse_run(run: Fields) -> Run:
    rows = [parse_row(row) for row in run.objects("rows")]
    return Run(run.text("mode"), run.text("host"), run.text("path"), run.flag("emulated"), run.text("failure"), rows)


def parse(content: bytes) -> Results:
    if not content.strip():
        raise Refusal("the file is empty")
    try:
        top = Fields(json.loads(content), "")
    except (ValueError, RecursionError) as error:
        raise Refusal(f"it is not JSON, or is cut short: {error}") from error
    if top.values.get("format") != FORMAT:
        raise Refusal("it was not written by kshmem-bench compare")
    version = top.number("version")
    if version != VERSION:
        raise Refusal(f"it has format version {version:g}, and this kshmem reads only {VERSION}; use a newer one")
    machine = Fields(top.get("machine", object, ""), "machine")
    facts = {key.encode(errors="replace").decode(): machine.text(key) for key in machine.values}
    return Results(top.text("date"), facts, [parse_run(run) for run in top.objects("runs")])


def load(path: Path) -> Results:
    try:
        return parse(path.read_bytes())
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from error
    except Refusal as error:
        raise Refusal(f"{path}: {error}") from error


def as_json(results: Results) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **asdict(results)}, indent=1) + "\n"
