"""Runs the benchmarks' group `exchange` in one mode, and finds out what that mode ran on."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from results import Fields, Refusal, Row, Run, parse_row

PATHS = {"host-driven": "auto", "direct": "direct", "proxy": "proxy", "triggered": "triggered", "gda": "gda"}
HOSTS = ("idle", "busy")

Survey = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Launcher:
    command: list[str]
    tools: Path
    patience: float

    def launch(self, mode: str, tool: str, arguments: list[str], take_line: Callable[[str], None]) -> str:
        """Returns the cause of a failure, or nothing."""
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                job = subprocess.Popen(
                    [*self.command, str(self.tools / tool), *arguments],
                    env={**os.environ, "KSHMEM_PATH": PATHS[mode]},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                    errors="replace",
                )
            except OSError as error:
                raise Refusal(f"cannot start the launcher {self.command[0]}: {error.strerror}") from error
            watchdog = threading.Timer(self.patience, job.terminate)
            watchdog.start()
            try:
                for line in job.stdout or ():
                    take_line(line)
                status = job.wait()
                late = watchdog.finished.is_set()
            finally:
                watchdog.cancel()
                job.terminate()
                job.wait()
            errors.seek(0)
            return f"it did not end within {self.patience:g} s" if late else cause(status, errors.read())


def cause(status: int, errors: str) -> str:
    if status == 0:
        return ""
    lines = [line for line in errors.splitlines() if line.strip("- ")]
    ours = [line for line in lines if line.startswith(("kshmem: error", "kshmem-bench:"))]
    return (ours or lines or [f"it ended with status {status}"])[0]


def survey(launcher: Launcher, mode: str) -> Survey | str:
    """What kshmem-info says in this mode, or why it cannot."""
    lines: list[str] = []
    failure = launcher.launch(mode, "kshmem-info", ["--json"], lines.append)
    if failure:
        return failure
    try:
        sections: Survey = json.JSONDecoder().raw_decode("".join(lines[lines.index("{\n") :]))[0]
    except ValueError:
        return "kshmem-info printed no JSON; does the launcher change what programs print?"
    return sections if "PE 1" in sections["routes from PE 0"] else "the launcher started one PE, and this needs two"


def describe_path(sections: Survey, mode: str) -> tuple[str, bool]:
    """The way to PE 1, and whether any of it is emulated."""
    route = sections["routes from PE 0"]["PE 1"]
    emulated = sections["GPU"]["platform"] == "cpu"
    if mode == "host-driven":
        where = "within the node" if route["path"] == "direct" else f"over {route['transport']}"
        return f"host calls {where}", emulated
    if mode == "gda" and route["path"] == "gda":
        return f"{route['way']}; {sections['kernels driving the NIC']['gda']['detail']}", emulated
    if mode != "triggered":
        return route["way"], emulated
    # The queue engine reaches only the PEs of the node.
    name, nature = next(
        (name, engine["nature"])
        for name, engine in sections["triggered engines"].items()
        if engine["verdict"] == "works" and (route["host spaces"] == "mapped" or name != "queue")
    )
    return f"engine {name}, {nature}; {route['way']}", emulated or nature == "emulated"


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def measure(launcher: Launcher, mode: str, host: str, sections: Survey | str, brief: bool) -> Run:
    if isinstance(sections, str):
        return Run(mode, host, "", False, sections, [])
    rows: list[Row] = []

    def take_line(line: str) -> None:
        if line.startswith('{"number"'):
            row = Fields(json.loads(line), "row")
            rows.append(parse_row(row))
            show_progress(f"  {len(rows)} of {row.number('of'):g} rows")

    flags = {"--busy": host == "busy", "--host-driven": mode == "host-driven", "--brief": brief, "--json-lines": True}
    arguments = [flag for flag, wanted in flags.items() if wanted]
    failure = launcher.launch(mode, "kshmem-bench", [*arguments, "exchange:"], take_line)
    show_progress("")
    if not all(row.right for row in rows):
        failure = "the data was wrong"
    path, emulated = describe_path(sections, mode)
    return Run(mode, host, path, emulated, failure or ("" if rows else "it printed no rows"), rows)
