"""The comparison as text."""

from __future__ import annotations

from views import Entry, Files, by_work, figure, notes


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def cell(entry: Entry) -> str:
    if not entry.row.right:
        return "WRONG DATA"
    mark = "*" if entry.run.emulated else ""
    return f"{figure(entry.row.median)}{mark} {entry.change}".strip() + f" [{entry.row.cores:.1f}]"


def render(files: Files) -> str:
    works = by_work(files)
    modes = list(dict.fromkeys(entry.run.mode for entries in works.values() for entry in entries))
    grid = [["", "host", *modes]]
    for title, entries in works.items():
        cells: dict[str, dict[str, str]] = {}
        for entry in entries:
            cells.setdefault(f"{entry.run.host} {entry.file}".strip(), {})[entry.run.mode] = cell(entry)
        for index, (host, of_mode) in enumerate(cells.items()):
            grid.append(["" if index else title, host, *(of_mode.get(mode, "-") for mode in modes)])
    widths = [max(len(line[column]) for line in grid) for column in range(len(grid[0]))]

    lines = []
    for name, results in files.items():
        lines += [f"{name}, of {results.date}"]
        lines += [f"  {key}: {value}" for key, value in [*results.machine.items(), *notes(results)]] + [""]
    if works:
        for line in grid:
            padded = (text.ljust(widths[i]) if i < 2 else text.rjust(widths[i]) for i, text in enumerate(line))
            lines.append("  ".join(padded))
        lines += ["", "Medians. In brackets: the CPU cores that one PE kept busy."]
    if any(entry.run.emulated for entries in works.values() for entry in entries):
        lines.append("* Emulated on the CPU, so it says nothing about the hardware.")
    return "".join(printable(line) + "\n" for line in lines)
