"""kshmem-bench compare and kshmem-bench report. The first argument is the folder of kshmem's tools."""

from __future__ import annotations

import argparse
import io
import os
import platform
import shlex
import signal
import sys
from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path

import collect
import page
import table
from results import Refusal, Results, Run, as_json, load


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def read(text: str) -> list[str]:
        words = list(dict.fromkeys(text.lower().replace(",", " ").split()))
        if not words or not set(words) <= set(known):
            raise argparse.ArgumentTypeError(f'"{text}" is not valid; use some of {", ".join(known)}')
        return words

    return read


def seconds(text: str) -> float:
    value = float(text.strip().removesuffix("s"))
    if not 0 < value < 1e9:
        raise ValueError(text)
    return value


def command(text: str) -> list[str]:
    words = shlex.split(text)
    if not words:
        raise ValueError(text)
    return words


def read_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="kshmem-bench")
    commands = parser.add_subparsers(dest="command", required=True)
    one = commands.add_parser("compare", description="Runs the same work in each mode, on an idle and a busy host.")
    one.add_argument("-o", "--output", metavar="NAME", help="write NAME.json and NAME.html; by default a dated name")
    one.add_argument("--modes", type=some_of(collect.PATHS), default=list(collect.PATHS), help=",".join(collect.PATHS))
    one.add_argument("--hosts", type=some_of(collect.HOSTS), default=list(collect.HOSTS), help=",".join(collect.HOSTS))
    one.add_argument("--launcher", type=command, metavar="COMMAND", help='what starts 2 PEs; by default "oshrun -n 2"')
    one.add_argument("--timeout", type=seconds, default=300, metavar="SECONDS", help="for each job; by default 300")
    one.add_argument("--brief", action="store_true", help="check that it works, with times that mean little")
    other = commands.add_parser("report", description="Shows saved results. Later files are compared with the first.")
    other.add_argument("files", type=Path, nargs="+", metavar="FILE.json")
    other.add_argument("--html", type=Path, metavar="FILE", help="also draw the page")
    for subparser in (one, other):
        subparser.add_argument("--force", action="store_true", help="replace files that exist")
    return parser.parse_args(words)


def check_target(path: Path, force: bool) -> None:
    if path.is_dir() or (path.exists() and not force):
        raise Refusal(f"{path} exists; choose another name" + ("" if path.is_dir() else ", or add --force"))
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise Refusal(f"cannot write {path}: {path.parent} is no folder that can be written to")


def write(path: Path, text: str) -> None:
    draft = path.with_name(f".kshmem-bench.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise Refusal(f"cannot write {path}: {error.strerror}") from error


def compare(tools: Path, options: argparse.Namespace) -> int:
    now = datetime.now().astimezone()
    name = (options.output or f"kshmem-bench-{now:%Y%m%d-%H%M%S}").removesuffix(".json").removesuffix(".html")
    saved, drawn = Path(f"{name}.json"), Path(f"{name}.html")
    for path in (saved, drawn):
        check_target(path, options.force)
    launcher = collect.Launcher(options.launcher or [str(tools / "oshrun"), "-n", "2"], tools, options.timeout)
    machine = {
        "started on": f"{platform.node()}, {os.cpu_count()} cores",
        "launcher": shlex.join(options.launcher or ["oshrun", "-n", "2"]),
    }
    if options.brief:
        machine["brief"] = "the times mean little"
    runs: list[Run] = []
    results = Results(now.isoformat(timespec="seconds"), machine, runs)
    for mode in options.modes:
        sections = collect.survey(launcher, mode)
        if not isinstance(sections, str):
            machine.update(kshmem=sections["build"]["version"], GPU=sections["GPU"]["name"])
        for host in options.hosts:
            print(f"[{len(runs) + 1}/{len(options.modes) * len(options.hosts)}] {mode}, {host} host", file=sys.stderr)
            runs.append(collect.measure(launcher, mode, host, sections, options.brief))
            # After each run, so that an interruption loses only one.
            if any(run.rows for run in runs):
                write(saved, as_json(results))
                write(drawn, page.render({saved.name: results}))
    if not any(run.rows for run in runs):
        raise Refusal(f"nothing could be measured: {runs[0].failure}")
    print(table.render({saved.name: results}), f"Wrote {saved} and {drawn}.", sep="")
    return 1 if any(run.failure and run.path for run in runs) else 0


def report(options: argparse.Namespace) -> int:
    distinct = len({path.name for path in options.files}) == len(options.files)
    files = {path.name if distinct else str(path): load(path) for path in options.files}
    if options.html:
        if options.html.exists() and any(options.html.samefile(path) for path in options.files):
            raise Refusal(f"{options.html} holds results; choose another name for the page")
        check_target(options.html, options.force)
        write(options.html, page.render(files))
    print(table.render(files), end="")
    return 0


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    options = read_arguments(sys.argv[2:])
    try:
        return compare(Path(sys.argv[1]), options) if options.command == "compare" else report(options)
    except Refusal as refusal:
        print(f"kshmem-bench: {table.printable(str(refusal))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nkshmem-bench: interrupted; the runs that had ended are saved", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
