#!/usr/bin/env python3
"""Checks in the GPUs' assembly that no path reaches a signal, a doorbell or a read without the fence before it.

Run it in the build folder: fences.py ptx | gfx90a
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Rule:
    """Regular expressions. In `function`, a `fence` lies on every path to a `target`, from the start or from `data`."""

    what: str
    function: str
    fence: str
    target: str
    data: str = "(?!)"


@dataclass(frozen=True)
class Assembly:
    options: list[str]
    body: str  # with NAME for the function's
    comment: str
    branch: str
    end: str  # of a path, unless it is a branch that is taken
    rules: list[Rule]


SYSTEM_FENCE = r"fence\.(acq_rel|sc|release)\.sys|membar\.sys"
PTX = Assembly(
    options=["--gpu=cuda", "-arch=sm_90", "-ptx"],
    body=r"^\.[^\n]*\bNAME\([^;{]*\{$(.*?)^\}$",
    comment="//",
    branch=r"(?:@\S+\s+)?bra(?:\.uni)?\s+(\S+);",
    end=r"bra|ret;|exit;|trap;|\w+4fail\w+,",
    rules=[
        Rule("a signal", "put_then_signal", SYSTEM_FENCE, r"(red|atom)\.\w+\.sys\.global\.add", r"st\.(global|v2|u)"),
        Rule("a plan's doorbells", r"\w+plans6arrive\w+", SYSTEM_FENCE, r"(st|red|atom)\.\w+\.sys"),
        Rule("a store after a fence", "fence_then_store", SYSTEM_FENCE, r"st\.global\.u8"),
        Rule("a store after a quiet", "quiet_then_store", SYSTEM_FENCE, r"st\.global\.u8"),
        # The proxy fetches a word that is in a host space, and take_answer acquires its answer.
        Rule("a read after a wait", "wait_then_read", r"ld\.acquire\.sys|\w+take_answer\w+,", r"ld\.global\.u64"),
    ],
)
GFX90A = Assembly(
    options=["--gpu=hip", "--offload-arch=gfx90a", "--cuda-device-only", "-S"],
    body=r"^NAME:(.*?)^\.Lfunc_end",
    comment=";",
    branch=r"s_c?branch\w* (\S+)",
    end=r"s_branch|s_endpgm|s_setpc",
    rules=[
        Rule("a signal", "put_then_signal", "buffer_wbl2", r"(global|flat)_atomic_add_x2"),
        Rule("a plan's doorbells", r"\w+plansL6arrive\w+", "buffer_wbl2", r"(global|flat)_(store|atomic)"),
    ],
)
GFX90A_ACQUIRE = r"_load_dwordx2 .* glc\ns_waitcnt vmcnt\(0\).*\nbuffer_invl2\nbuffer_wbinvl1_vol"


def body_of(function: str, text: str, assembly: Assembly) -> list[str]:
    match = re.search(assembly.body.replace("NAME", function), text, re.M | re.S)
    if not match:
        sys.exit(f"the assembly has no function {function}")
    return [line.split(assembly.comment)[0].strip() for line in match[1].splitlines()]


def reached_without(fence: str, starts: list[int], lines: list[str], assembly: Assembly) -> set[int]:
    seen: set[int] = set()
    while starts:
        at = starts.pop()
        while at < len(lines) and at not in seen and not re.match(fence, lines[at]):
            seen.add(at)
            if branch := re.match(assembly.branch, lines[at]):
                starts.append(lines.index(branch[1] + ":"))
            if re.match(assembly.end, lines[at]):
                break
            at += 1
    return seen


def holds(rule: Rule, text: str, assembly: Assembly) -> bool:
    lines = body_of(rule.function, text, assembly)
    targets = {at for at in reached_without("(?!)", [0], lines, assembly) if re.match(rule.target, lines[at])}
    starts = [0, *(at for at, line in enumerate(lines) if re.match(rule.data, line))]
    early = targets & reached_without(rule.fence, starts, lines, assembly)
    print(f"{rule.what}: {len(targets - early)} of {len(targets)} instructions come only after the fence")
    return bool(targets) and not early


def main() -> int:
    assembly = {"ptx": PTX, "gfx90a": GFX90A}.get(" ".join(sys.argv[1:]))
    if not assembly:
        sys.exit(__doc__)
    command = ["bin/oshc++", *assembly.options, "-O2", "-w", str(Path(__file__).with_suffix(".cu")), "-o", "-"]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    verdicts = [holds(rule, text, assembly) for rule in assembly.rules]
    if assembly is GFX90A:
        acquires = len(re.findall(GFX90A_ACQUIRE, "\n".join(body_of("wait_then_read", text, assembly))))
        print(f"a wait: {acquires} loads are followed by an invalidation of both caches")
        verdicts.append(acquires > 0)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
