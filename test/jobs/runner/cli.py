"""The command line: selects tests, and runs several at a time."""

import argparse
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatchcase
from pathlib import Path

from . import launch, report
from .model import TEST_FOLDER, Result, Test
from .needs import skip_if_lacking, unmet
from .table import TableError, Tables

CHECKS = "checks/"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="test/jobs/run",
        description="Runs jobs and tool checks from the build folder. They inherit the environment's settings.",
    )
    parser.add_argument("platform", choices=["cpu", "cuda", "hip"])
    parser.add_argument(
        "globs", nargs="*", metavar="GLOB", help=f"by default every job; '{CHECKS}*' is the tool checks"
    )
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="how many at a time; by default 1 on a GPU")
    parser.add_argument("--quick", action="store_true", help="leave out the slow ones, unless KSHMEM_TEST_ALL is set")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results there")
    parser.add_argument("--tables", type=Path, default=TEST_FOLDER / "jobs", metavar="FOLDER", help="of common.toml")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="print the names that --quick would run")
    instead.add_argument("--commands", action="store_true", help="print the command and the expectations of each")
    instead.add_argument("--has", nargs="+", metavar="NEED", help="say what is lacking of these, and then end with 77")
    options = parser.parse_intermixed_args()
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs takes a number from 1 up")
    return options


def tool_checks() -> list[Test]:
    script = str(TEST_FOLDER / "tools/checks")
    names = subprocess.run([script, "--list"], check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return [Test(CHECKS + name, (script, name)) for name in names]


def select(tables: Tables, globs: list[str]) -> list[Test]:
    checks = tool_checks() if any(glob.startswith(CHECKS) for glob in globs) else []
    jobs = tables.jobs()
    chosen = set()
    for glob in globs:
        names = {test.name for test in (checks if glob.startswith(CHECKS) else jobs) if fnmatchcase(test.name, glob)}
        if not names:
            raise TableError(f"no test on {tables.platform} matches {glob}")
        chosen |= names
    return [test for test in checks + jobs if test.name in chosen]


def within_time(tests: list[Test], tables: Tables, extent: str) -> list[Test]:
    """`extent` is the value of KSHMEM_TEST_ALL."""
    lists = [] if extent == "long" else ["long"] if extent else ["long", "slow"]
    globs = [glob for name in lists for glob in tables.common.get(name, [])]
    return [test for test in tests if (extent or not test.slow) and not any(fnmatchcase(test.name, g) for g in globs)]


def run_all(tests: list[Test], tables: Tables, at_once: int) -> list[Result]:
    def run(test: Test) -> Result:
        return skip_if_lacking(test, tables.needs) or launch.run(test)

    results = []
    # Those that mostly wait have deadlines, so they do not run beside busy ones. Twice as many of them fit.
    for waits, workers in ((False, at_once), (True, 1 if at_once == 1 else 2 * at_once)):
        pool = ThreadPoolExecutor(workers)
        try:
            for future in as_completed([pool.submit(run, test) for test in tests if test.mostly_waits == waits]):
                results.append(future.result())
                report.show(results[-1])
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def act(options: argparse.Namespace) -> int:
    tables = Tables(options.platform, options.tables)
    if options.has:
        for name in options.has:
            tables.named("needs", name)
        if lacking := unmet(options.has, tables.needs):
            print("; ".join(need.why for need in lacking))
        return launch.SKIP_STATUS if lacking else 0

    tests = select(tables, options.globs or ["*"])
    if options.quick or options.list:
        tests = within_time(tests, tables, os.environ.get("KSHMEM_TEST_ALL", ""))
    if options.list or options.commands:
        for test in tests:
            print(test.name)
            if options.commands:
                print("  ", shlex.join(["env", *test.settings, *launch.command_line(test)]))
                print("   status", *test.statuses, *(f"\n   prints {pattern}" for pattern in test.prints))
        return 0

    if not Path("bin/oshrun").exists():
        raise TableError("this is no build folder: it has no bin/oshrun")
    # A job on the CPU platform has several busy threads. On a GPU, jobs would hold up each other's kernels.
    usual = max(2, len(os.sched_getaffinity(0)) // 4) if options.platform == "cpu" else 1
    results = run_all(tests, tables, options.jobs or usual)
    if options.junit:
        report.write_junit(options.junit, options.platform, results)
    report.summarize(results)
    outcomes = {result.outcome for result in results}
    return 0 if "passed" in outcomes and "failed" not in outcomes else 1


def main() -> int:
    try:
        return act(parse())
    except TableError as error:
        print(f"test/jobs/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
