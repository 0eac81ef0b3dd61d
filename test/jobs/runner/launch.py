"""Runs one test, and judges how it ended."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from .leftovers import Leftovers
from .model import TEST_FOLDER, Result, Test
from .needs import skip

SECONDS_TO_END = 5
SKIP_STATUS = 77  # of a tool check, whose last line then says why


def time_limit(test: Test) -> float:
    return float(os.environ.get("KSHMEM_TEST_TIMEOUT") or (120 if test.launcher else 150))


def command_line(test: Test) -> list[str]:
    if not test.launcher:
        return list(test.command)
    # Each PE has its own limit too, in case the launcher does not take it along.
    limit = ["timeout", "--foreground", "-s", "KILL", f"{time_limit(test):g}"]
    words = [*test.launcher, *limit, *shlex.split(os.environ.get("KSHMEM_TEST_TOOL", "")), *test.command]
    for pes, command in test.other_programs:
        words += [":", "-n", str(pes), "--no-gpu", *limit, *command]
    return words


def wait_or_end(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """Returns the status as a shell would, or None if the time ran out."""
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.terminate()
        try:
            process.wait(SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        return None
    return status if status >= 0 else 128 - status


def untidy_end(leftovers: Leftovers, output: str) -> str:
    """A program in trouble says when that began, and its time to end counts from then."""
    trouble = re.search(r"trouble at ([0-9]+)", output)
    since = int(trouble[1]) / 1e6 if trouble else time.time()
    while (left := leftovers.find()) and time.time() < since + SECONDS_TO_END:
        time.sleep(0.05)
    if left:
        return f"it has left {', '.join(left)}"
    taken = time.time() - since
    return f"it took {taken:.1f} s to end" if taken > SECONDS_TO_END else ""


def mismatch(pattern: str, output: str) -> str:
    word, _, rest = pattern.partition(" ")
    expression = rest if word in ("once", "never") else pattern
    count = sum(1 for line in output.split("\n") if re.search(expression, line))
    if {"once": count == 1, "never": count == 0}.get(word, count > 0):
        return ""
    return f"{count} lines match /{pattern}/" if count else f"no line matches /{pattern}/"


def run(test: Test) -> Result:
    start = time.monotonic()
    mark = f"KSHMEM_TEST_JOB={os.getpid()}/{test.name}"
    leftovers = Leftovers(mark)
    settings = dict(setting.split("=", 1) for setting in (*test.settings, mark))
    # The output goes to a file, since a process that is left behind would keep a pipe open.
    with (
        tempfile.NamedTemporaryFile("ab", prefix="kshmem-test.") as log,
        tempfile.TemporaryDirectory(prefix="kshmem-test.", ignore_cleanup_errors=True) as folder,
    ):
        # A user's runs of mpirun share a folder, and one that ends can remove it under one that starts.
        own = {"KSHMEM_TEST_SOURCES": str(TEST_FOLDER), "OMPI_MCA_orte_tmpdir_base": folder}
        process = subprocess.Popen(
            ["sh", "-c", 'KSHMEM_TEST_LAUNCHER=$$ exec "$@"', "sh", *command_line(test)],
            env={**os.environ, **own, **settings},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        status = wait_or_end(process, time_limit(test) + SECONDS_TO_END)
        untidy = untidy_end(leftovers, Path(log.name).read_text(errors="replace") if test.launcher else "")
        if untidy:
            leftovers.kill_processes()
        output = Path(log.name).read_text(errors="replace")

    if status == SKIP_STATUS and not test.launcher:
        reason = output.strip().rpartition("\n")[2]
        return skip(test.name, reason, allowed=reason.startswith("KSHMEM_TEST_"))  # it waits for a variable
    problems = []
    if status is None:
        problems.append(f"it did not end within {time_limit(test):g} s")
    elif status not in test.statuses:
        problems.append(f"it ended with {status}, not {' or '.join(map(str, test.statuses))}")
    problems += [*(mismatch(pattern, output) for pattern in test.prints), untidy]
    reason = "; ".join(filter(None, problems))
    return Result(test.name, "failed" if reason else "passed", reason, output, time.monotonic() - start)
