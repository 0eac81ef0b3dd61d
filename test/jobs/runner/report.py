"""Writes results for people, and as JUnit XML."""

import os
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from .model import Result

MOST_LINES = 40


def show(result: Result) -> None:
    lines = [line for line in result.output.splitlines() if line.strip("-")]
    if result.outcome == "passed":
        heading = f"ok      {result.name} ({result.seconds:.1f} s)"
        wanted = os.environ.get("KSHMEM_TEST_SHOW")
        lines = [line for line in lines if wanted and re.search(wanted, line)]
    elif result.outcome == "skipped":
        heading = f"skipped {result.name}: {result.reason}"
    else:
        heading = f"FAILED  {result.name}: {result.reason}.{' It printed:' if lines else ''}"
        if len(lines) > MOST_LINES:
            lines[MOST_LINES - 10 : -10] = [f"[{len(lines) - MOST_LINES} more lines]"]
    print(heading, *lines, sep="\n", flush=True)


def summarize(results: list[Result]) -> None:
    counts = Counter(result.outcome for result in results)
    if counts["failed"]:
        print("failed:", *(result.name for result in results if result.outcome == "failed"))
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")


def write_junit(path: Path, suite_name: str, results: list[Result]) -> None:
    def printable(text: str) -> str:
        return re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", "?", text)  # XML cannot hold these

    counts = Counter(result.outcome for result in results)
    totals = {"tests": str(len(results)), "failures": str(counts["failed"]), "skipped": str(counts["skipped"])}
    suite = ElementTree.Element("testsuite", totals, name=suite_name)
    for result in results:
        group = f"{suite_name}.{result.name.partition('/')[0]}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=result.name, time=f"{result.seconds:.3f}"
        )
        if result.outcome != "passed":
            tag = "failure" if result.outcome == "failed" else "skipped"
            ElementTree.SubElement(case, tag, message=printable(result.reason)).text = printable(result.output)
    ElementTree.indent(suite)
    ElementTree.ElementTree(suite).write(path, encoding="utf-8", xml_declaration=True)
