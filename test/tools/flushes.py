#!/usr/bin/env python3
"""Checks that on gfx90a every path to a signal or a doorbell writes the cache back, and that a wait invalidates it.

Run it in the build folder.
"""

import re
import subprocess
import sys
from pathlib import Path

WRITE_BACK = "buffer_wbl2"
ACQUIRE = r"_load_dwordx2 .* glc\ns_waitcnt vmcnt\(0\).*\nbuffer_invl2\nbuffer_wbinvl1_vol"
# What is checked, the function, and the instructions that must come after the write-back.
RULES = [
    ("a signal", "put_then_signal", r"(global|flat)_atomic_add_x2"),
    ("a plan's bells and doorbell", r"\w+plansL6arrive\w+", r"(global|flat)_(store|atomic)"),
]


def body_of(function, assembly):
    text = re.search(rf"^{function}:(.*?)^\.Lfunc_end", assembly, re.M | re.S).group(1)
    return [line.split(";")[0].strip() for line in text.splitlines()]


def reached_without(operation, lines):
    seen, starts = set(), [0]
    while starts:
        at = starts.pop()
        while at < len(lines) and at not in seen and not lines[at].startswith(operation):
            seen.add(at)
            if re.match(r"s_c?branch", lines[at]):
                starts.append(lines.index(lines[at].split()[-1] + ":"))
            if re.match(r"s_branch|s_endpgm|s_setpc", lines[at]):
                break
            at += 1
    return [lines[at] for at in sorted(seen)]


def main():
    source = Path(__file__).parent / "../programs/hip/flushes.cu"
    command = ["bin/oshc++", "--gpu=hip", "--offload-arch=gfx90a", "-O2", "--cuda-device-only", "-w", "-S"]
    assembly = subprocess.run([*command, source, "-o", "-"], check=True, stdout=subprocess.PIPE, text=True).stdout
    acquires = len(re.findall(ACQUIRE, "\n".join(body_of("wait_then_read", assembly))))
    print(f"a wait: {acquires} loads are followed by an invalidation of both caches")
    failed = acquires == 0
    for what, function, target in RULES:
        lines = body_of(function, assembly)
        early, every = (
            [line for line in reached_without(stop, lines) if re.match(target, line)] for stop in (WRITE_BACK, "none")
        )
        print(f"{what}: {len(every) - len(early)} of {len(every)} instructions come only after {WRITE_BACK}")
        failed = failed or bool(early) or not every
    return failed


sys.exit(main())
