"""Expands the entries of tables/*.toml into the jobs of one platform."""

import itertools
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .model import TEST_FOLDER, Test
from .needs import Need

Keys = dict[str, Any]

PLATFORMS = {"cpu", "gpu", "cuda", "hip", "amd", "hip-on-nvidia"}
FIELDS = {"name", "run", "way", "pes", "variant", "launcher", "without_gpu", "status", "slow", "on"}
ADDED_UP = {"settings", "prints", "needs"}
LAUNCHERS = {
    "oshrun": "bin/oshrun -n {}",
    "no-mps": "bin/oshrun -n {} --no-mps",
    "mpirun": "mpirun --allow-run-as-root --oversubscribe -n {}",
}
# {name} or {VARIABLE:default}. Neither can be taken for a regular expression's count.
PLACEHOLDER = re.compile(r"\{([a-z_]+)\}|\{([A-Z_]+):([^{}]*)\}")


class TableError(Exception):
    pass


def read(path: Path) -> Keys:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except tomllib.TOMLDecodeError as error:
        raise TableError(f"{path}: {error}") from error


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def names_of(platform: str) -> list[str]:
    """Those by which a table may refer to the platform, the most specific first."""
    if platform == "hip":
        return ["amd" if Path("/dev/kfd").exists() else "hip-on-nvidia", "hip", "gpu"]
    return [platform] if platform == "cpu" else [platform, "gpu"]


def combinations(entry: Keys) -> Iterator[list[Keys]]:
    """For each job of the entry, the tables that give its keys. Later ones override earlier ones."""
    own = {key: value for key, value in entry.items() if key not in ("each", "over", "rows")}
    axes = [
        [item if isinstance(item, dict) else {key: item} for item in items]
        for key, items in entry.get("each", {}).items()
    ]
    axes.append(entry.get("rows", [{}]))
    axes.append([dict(zip(("way", "pes", "variant"), item.split("/"), strict=False)) for item in entry.get("over", [])])
    for chosen in itertools.product(*(axis for axis in axes if axis)):
        yield [own, *chosen]


class Tables:
    def __init__(self, platform: str, folder: Path = TEST_FOLDER / "jobs") -> None:
        self.folder = folder
        self.platform = platform
        self.platform_names = names_of(platform)
        self.common = read(folder / "common.toml")
        self.needs = {name: Need(**keys) for name, keys in self.common["needs"].items()}

    def jobs(self) -> list[Test]:
        jobs: dict[str, Test] = {}
        for path in sorted(self.folder.glob("tables/*.toml")):
            table = read(path)
            if unknown := table.keys() - {"job", "values"}:
                raise TableError(f"{path}: unknown section {min(unknown)}")
            values = {"platform": self.platform, "build": str(Path.cwd())} | self.common["values"]
            for number, entry in enumerate(table.get("job", []), 1):
                try:
                    for job in self.expand(entry, values | table.get("values", {})):
                        if jobs.setdefault(job.name, job) is not job:
                            raise TableError(f"two jobs are named {job.name}")
                except (TableError, ValueError, re.error) as error:
                    raise TableError(f"{path}: entry {number}: {error}") from error
        return list(jobs.values())

    def expand(self, entry: Keys, values: Keys) -> Iterator[Test]:
        referred_to = {match[1] for match in PLACEHOLDER.finditer(repr((entry, values, self.common)))}
        for layers in combinations(entry):
            if unknown := {key for layer in layers for key in layer} - FIELDS - ADDED_UP - referred_to:
                raise TableError(f"{min(unknown)} is no key of a job, and no text refers to it")
            conditions = [set(as_list(layer["on"])) for layer in layers if "on" in layer]
            if unknown := set().union(*conditions) - PLATFORMS:
                raise TableError(f"{min(unknown)} is no platform")
            if all(condition.intersection(self.platform_names) for condition in conditions):
                yield self.job(layers, values)

    def fill(self, text: object, values: Keys) -> str:
        def replace(match: re.Match[str]) -> str:
            if match[2]:
                return os.environ.get(match[2]) or match[3]
            value = values.get(match[1])
            if isinstance(value, dict):
                value = next((value[name] for name in self.platform_names if name in value), None)
            if value is None:
                raise TableError(f"{match[0]} has no value on {self.platform}")
            return self.fill(value, values)

        return PLACEHOLDER.sub(replace, str(text))

    def named(self, section: str, name: str) -> Keys:
        if name not in self.common[section]:
            raise TableError(f"common.toml has no {name} among its {section}")
        found = self.common[section][name]
        return found if isinstance(found, dict) else {"settings": found}

    def job(self, layers: list[Keys], values: Keys) -> Test:
        own = {key: value for layer in layers for key, value in layer.items()}
        if missing := {"run", "pes"} - own.keys():
            raise TableError(f"a job has no {min(missing)}")
        shared = [self.named(f"{key}s", self.fill(own[key], values | own)) for key in ("way", "variant") if key in own]
        keys = values | {key: value for layer in [*shared, own] for key, value in layer.items()}

        def words(text: object) -> tuple[str, ...]:
            # The build folder's name may have spaces.
            parts = shlex.split(self.fill(text, keys | {"build": "\0"}))
            return tuple(part.replace("\0", keys["build"]) for part in parts)

        def added_up(key: str) -> list[str]:
            return [item for layer in [*shared, *layers] for item in as_list(layer.get(key, []))]

        command = words(keys["run"])
        usual_name = Path(command[0]).name + "/{way}/{pes}" + ("/{variant}" if "variant" in own else "")
        name = self.fill(keys.get("name", usual_name), keys)
        prints = [self.fill(line, keys) for line in (added_up("prints") if "prints" in own else ["{all_passed}"])]
        for line in prints:
            re.compile(line)
        for need in added_up("needs"):
            self.named("needs", need)
        launcher = keys.get("launcher", "oshrun")
        if launcher not in LAUNCHERS:
            raise TableError(f"{launcher} is no launcher")
        slow = keys.get("slow", False)
        others = [words(other) for other in as_list(keys.get("without_gpu", []))]
        return Test(
            name=name,
            command=command,
            launcher=tuple(LAUNCHERS[launcher].format(int(self.fill(keys["pes"], keys))).split()),
            other_programs=tuple((int(other[0]), other[1:]) for other in others),
            settings=(f"KSHMEM_PLATFORM={self.platform}", *(w for text in added_up("settings") for w in words(text))),
            statuses=tuple(as_list(keys.get("status", 0))),
            prints=tuple(prints),
            needs=tuple(added_up("needs")),
            slow=slow if isinstance(slow, bool) else any(fnmatchcase(name, glob) for glob in as_list(slow)),
            mostly_waits=name.startswith("trouble/"),
        )
