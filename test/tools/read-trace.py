"""Checks a trace, and prints a line for each span: the PE, the track, the name, the arguments, and whether it ended."""

import json
import sys
from pathlib import Path

text = Path(sys.argv[1]).read_text(encoding="ascii")
finished = text.endswith("]\n")
events = json.loads(text if finished else text.removesuffix(",\n") + "]")
assert events[0]["name"] == "kshmem_trace"
print("format", events[0]["args"]["format"], "finished" if finished else "cut short")

names, open_spans = {}, {}


def show(event, state):
    track = names.get((event["pid"], event["tid"]), "host")
    print(names[event["pid"], 0], track, event["name"], json.dumps(event.get("args", {})), state, sep=" | ")


for event in events:
    track = event["pid"], event.get("tid")
    if event["ph"] == "M":
        names[track] = event["args"].get("name")
    elif event["ph"] == "B":
        assert track not in open_spans
        open_spans[track] = event
    elif event["ph"] == "E":
        assert event["ts"] >= open_spans[track]["ts"]
        show(open_spans.pop(track), "ended")
    else:
        assert event["ph"] == "X" and event["dur"] >= 0
        show(event, "ended")
for event in open_spans.values():
    show(event, "open")
