"""Checks that a file made today has all that the release's has.

formats.py info|trace|report STORED_FILE NEW_FILE
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path


def members(value: object, path: str = "") -> Iterator[str]:
    if not isinstance(value, dict):
        yield f"{path}: {type(value).__name__}"
        return
    yield f"{path}: object"
    for key, member in value.items():
        yield from members(member, f"{path}/{key}")


def of_info(text: str) -> Iterable[str]:
    survey = json.loads(text)
    return [f"format {survey['format']}", *members(survey)]


def of_trace(text: str) -> Iterable[str]:
    """The kinds of event. What the proxy has done by the end is a matter of timing."""
    events = json.loads(text)
    kinds = {f"{e['ph']} {e.get('name', '')} {member}" for e in events if e["ph"] != "X" for member in members(e)}
    return [f"format {events[0]['args']['format']}", *kinds]


def of_report(text: str) -> Iterable[str]:
    return re.findall(r"[0-9][0-9.,]*", text)


def main() -> int:
    contents = {"info": of_info, "trace": of_trace, "report": of_report}[sys.argv[1]]
    stored, new = (Counter(contents(Path(name).read_text(encoding="utf-8"))) for name in sys.argv[2:])
    for lost in sorted(stored - new):
        print("lost:", lost)
    return 0 if stored and not stored - new else 1


if __name__ == "__main__":
    sys.exit(main())
