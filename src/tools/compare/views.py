"""Arranges the rows of one or more files by their work, for the table and for the page."""

from __future__ import annotations

from dataclasses import dataclass

from results import Results, Row, Run

# By the name under which each is shown.
Files = dict[str, Results]


@dataclass(frozen=True)
class Entry:
    file: str  # empty if there is only one
    run: Run
    row: Row
    change: str  # from the first file that has this row


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def unit_of(row: Row) -> str:
    return "µs" if row.unit == "us" else row.unit


def by_work(files: Files) -> dict[str, list[Entry]]:
    works: dict[str, list[Entry]] = {}
    first: dict[tuple[str, str, str], Row] = {}
    for name, results in files.items():
        for run in results.runs:
            for row in run.rows:
                title = f"{row.name} ({unit_of(row)})"
                base = first.setdefault((title, run.mode, run.host), row)
                change = "" if base is row or base.median == 0 else f"{row.median / base.median - 1:+.0%}"
                works.setdefault(title, []).append(Entry(name if len(files) > 1 else "", run, row, change))
    return works


def notes(results: Results) -> list[tuple[str, str]]:
    """For each mode, what it ran on and what went wrong."""
    lines = [(run.mode, run.path + (" (EMULATED)" if run.emulated else "")) for run in results.runs if run.path]
    lines += [
        (run.mode, f"FAILED with the host {run.host}: {run.failure}" if run.path else f"not measured: {run.failure}")
        for run in results.runs
        if run.failure
    ]
    return list(dict.fromkeys(lines))
