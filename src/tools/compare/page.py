"""The comparison as one HTML page that needs no other file, with a bar chart for each work and size."""

from __future__ import annotations

from html import escape

from results import Results
from views import Entry, Files, by_work, figure, notes

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = {"host-driven": "#999999", "direct": "#0072b2", "proxy": "#e69f00", "triggered": "#009e73", "gda": "#d55e00"}

STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 78rem; margin: 2rem auto; padding: 0 1rem; }
h2 { font-size: 1.05rem; margin: 1.2rem 0 .3rem; overflow-wrap: anywhere; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; margin: 0; }
dt, small, .busy th { opacity: .75; }
dd { margin: 0; overflow-wrap: anywhere; }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(34rem, 100%), 1fr)); gap: 0 3rem; }
table { width: 100%; border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th { font-weight: normal; text-align: left; }
td { text-align: right; white-space: nowrap; padding-left: .6rem; }
.track { width: 42%; }
.track div { position: relative; height: .95rem; }
.bar, .range { position: absolute; print-color-adjust: exact; }
.bar { left: 0; height: 100%; min-width: 2px; }
.busy .bar { opacity: .55; }
.emulated .bar { background-image: repeating-linear-gradient(135deg, transparent 0 4px, Canvas 4px 6px); }
.range { top: 45%; height: 2px; background: CanvasText; }
.warning { border-left: 4px solid #d55e00; padding: .3rem .8rem; }
"""


def facts(name: str, results: Results) -> str:
    pairs = [("date", results.date), *results.machine.items(), *notes(results)]
    items = "".join(f"<dt>{escape(key)}</dt><dd>{escape(value)}</dd>" for key, value in pairs)
    return f"<h2>{escape(name)}</h2><dl>{items}</dl>"


def bar(entry: Entry, scale: float) -> str:
    run, row = entry.run, entry.row
    label = ", ".join(part for part in (run.mode, run.host, entry.file) if part)
    kinds = ("busy " if run.host == "busy" else "") + ("emulated" if run.emulated else "")
    least, most = (min(value / scale, 1) for value in (row.least, row.most))
    return (
        f'<tr class="{kinds}"><th>{escape(label)}{" <small>(emulated)</small>" if run.emulated else ""}</th>'
        f'<td class="track" title="{figure(row.least)} to {figure(row.most)}"><div>'
        f'<span class="bar" style="width:{min(row.median / scale, 1):.1%};'
        f'background-color:{COLOURS.get(run.mode, "#cc79a7")}"></span>'
        f'<span class="range" style="left:{least:.1%};width:{most - least:.1%}"></span></div></td>'
        f"<td>{figure(row.median) if row.right else 'WRONG DATA'} <small>{entry.change}</small></td>"
        f"<td><small>{row.cores:.1f} cores</small></td></tr>"
    )


def chart(title: str, entries: list[Entry]) -> str:
    is_share = entries[0].row.unit == "%"
    scale = 100 if is_share else max(entry.row.median for entry in entries) * 1.1 or 1
    modes = list(dict.fromkeys(entry.run.mode for entry in entries))
    ordered = sorted(entries, key=lambda entry: (modes.index(entry.run.mode), entry.run.host == "busy"))
    better = "less" if entries[0].row.unit == "us" else "more"
    bars = "\n".join(bar(entry, scale) for entry in ordered)
    return f"<section><h2>{escape(title)} <small>{better} is better</small></h2><table>\n{bars}</table></section>"


def render(files: Files) -> str:
    emulated = any(run.emulated for results in files.values() for run in results.runs)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>kshmem-bench: {escape(', '.join(files))}</title><style>{STYLE}</style>",
        "<h1>Ways to communicate, compared</h1>",
        "<p>Two PEs do the same work in each mode, on an idle host and while busy threads fill every core. A bar is "
        "the median, and the line on it the range. The cores are those that one PE kept busy.</p>",
        '<p class="warning">Hatched bars are emulated on the CPU. They say nothing about the hardware.</p>' * emulated,
        *(facts(name, results) for name, results in files.items()),
        "<main>",
        *(chart(title, entries) for title, entries in by_work(files).items()),
        "</main></html>",
    ]
    return "\n".join(parts) + "\n"
