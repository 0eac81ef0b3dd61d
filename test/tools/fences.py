#!/usr/bin/env python3
"""Checks in the GPUs' assembly that no path reaches a signal, a doorbell or a read without the fence before it."""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().with_suffix(".cu")
NEVER = "(?!)"
EVERY_FUNCTION = r"\w+"


@dataclass(frozen=True)
class Rule:
    """Regular expressions. In `function`, a `fence` lies on every path to a `target`, from the start or from `data`."""

    what: str
    function: str
    fence: str
    target: str
    data: str = NEVER
    from_start: bool = True


@dataclass(frozen=True)
class Syntax:
    body: str  # with NAME for the function's
    comment: str
    branch: str
    end: str  # of a path, unless it is a branch that is taken


PTX = Syntax(
    body=r"^\.[^\n]*\bNAME\([^;{]*\{$(.*?)^\}$",
    comment="//",
    branch=r"(?:@\S+\s+)?bra(?:\.uni)?\s+(\S+);",
    end=r"bra|ret;|exit;|trap;|\w+4fail\w+,",
)
AMD = Syntax(
    body=r"^NAME: +; @(.*?)^\.Lfunc_end", comment=";", branch=r"s_c?branch\w* (\S+)", end=r"s_branch|s_endpgm|s_setpc"
)

SYSTEM_FENCE = r"fence\.(acq_rel|sc|release)\.sys|membar\.sys"
DEVICE_FENCE = r"fence\.(acq_rel|release)\.gpu"
GDA_WORD = r"\w+3gda14try_write_word\w+"
PTX_SIGNAL = r"(red|atom)\.\w+\.sys\.global\.add"
PTX_STORE = r"st\.relaxed\.sys\.global\."
PTX_RULES = [
    Rule("a signal", "put_then_signal", SYSTEM_FENCE, PTX_SIGNAL, r"st\.(global|v2|u)"),
    Rule("a block's signal", "block_put_then_signal", SYSTEM_FENCE, PTX_SIGNAL, r"st\.(global|v2|u)"),
    Rule("a plan's doorbells", r"\w+plans6arrive\w+", SYSTEM_FENCE, r"(st|red|atom)\.\w+\.sys"),
    Rule("a store after a fence", "fence_then_store", SYSTEM_FENCE, r"st\.global\.u8"),
    Rule("a store after a quiet", "quiet_then_store", SYSTEM_FENCE, r"st\.global\.u8"),
    Rule("a load after a quiet", "quiet_then_load", r"fence\.sc\.sys|membar\.sys", r"ld\.global\.[ub]16"),
    Rule("a NIC's doorbell", r"\w+3gda4post\w+", DEVICE_FENCE, rf"{PTX_STORE}u64", rf"{PTX_STORE}(v2|u32)"),
    Rule("a word's doorbell", GDA_WORD, DEVICE_FENCE, rf"{PTX_STORE}u64", rf"{PTX_STORE}(v2|u32)"),
    Rule("a word's doorbell record and turn", GDA_WORD, DEVICE_FENCE, rf"{PTX_STORE}u32", rf"{PTX_STORE}(v2|u64)"),
    # A word that is not mapped is fetched, and take_answer or the gda path acquires it.
    Rule("a read after a wait", "wait_then_read", r"ld\.acquire\.sys|\w+(take_answer|gda3amo)\w+,", r"ld\.global\.u64"),
]


@dataclass(frozen=True)
class AmdGpu:
    """Its instructions that write the L2 cache back, that wait for stores, and that follow a load which acquires."""

    write_back: str | None
    wait: str
    acquire: str
    lanes: int = 64

    def rules(self) -> list[Rule]:
        write, signal = r"(global|flat)_(store|atomic)", r"(global|flat)_atomic_add_(x2|u64)"
        data = r"(global|flat)_store"
        rules = [
            Rule("a signal, after its data", "put_then_signal", self.wait, signal, data),
            Rule("a block's signal, after its data", "block_put_then_signal", self.wait, signal, data),
            Rule("a block's barriers", "block_put_then_signal", self.wait, r"s_barrier(_signal|$)", data, False),
            Rule("a load after a quiet", "quiet_then_load", self.wait, r"global_load_(ushort|u16|d16)", data),
        ]
        if self.write_back:
            rules += [
                Rule("a signal, after a write-back", "put_then_signal", self.write_back, signal),
                Rule("a plan's doorbells", r"\w+plansL6arrive\w+", self.write_back, write),
                Rule("writes, once a write-back is done", EVERY_FUNCTION, self.wait, write, self.write_back, False),
            ]
        return rules


VMCNT = r"s_waitcnt vmcnt\(0\)"
CDNA3 = AmdGpu("buffer_wbl2 sc0 sc1", VMCNT, rf"{VMCNT}.*\nbuffer_inv sc0 sc1")
AMD_GPUS = {
    "gfx90a": AmdGpu("buffer_wbl2", VMCNT, rf"{VMCNT}.*\nbuffer_invl2\nbuffer_wbinvl1_vol"),
    "gfx942": CDNA3,
    "gfx950": CDNA3,
    "gfx1030": AmdGpu(None, "s_waitcnt_vscnt null, 0x0", rf"{VMCNT}.*\nbuffer_gl._inv\nbuffer_gl._inv", lanes=32),
    "gfx1201": AmdGpu(
        "global_wb scope:SCOPE_SYS",
        r"s_wait_storecnt\w* 0x0",
        r"s_wait_loadcnt.*\nglobal_inv scope:SCOPE_SYS",
        lanes=32,
    ),
}


def clang_for(target: str, clang: str) -> list[str]:
    """hipcc's own clang knows few GPUs, so a current one is given the headers and the library of HIP 5.2."""
    library = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
    lanes = AMD_GPUS[target].lanes
    parts = ["ockl", "oclc_abi_version_500"]
    parts += ["oclc_isa_version_90a", "oclc_wavefrontsize64_on"] if lanes == 64 else []
    parts += ["oclc_isa_version_1030", "oclc_wavefrontsize64_off"] if lanes == 32 else []
    command = [clang, "-x", "hip", "-std=c++17", "--rocm-path=/usr", "--hip-version=5.2.21153", "-nogpulib"]
    for part in parts:
        command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(library / f"{part}.bc")]
    command += [f"-D__AMDGCN_WAVEFRONT_SIZE={lanes}", "-D__llvm_amdgcn_rcp_f16=", "-D__llvm_amdgcn_rcp_2f16="]
    return [*command, f"-I{SOURCE.parents[2]}", f"-I{SOURCE.parents[2]}/include"]


def assembly_for(target: str, clang: str | None) -> str:
    command = ["bin/oshc++", "--gpu=cuda", "-arch=sm_90", "-ptx"]
    if target != "ptx":
        command = clang_for(target, clang) if clang else ["bin/oshc++", "--gpu=hip"]
        command += [f"--offload-arch={target}", "--cuda-device-only", "-S"]
    command += ["-O2", "-w", str(SOURCE), "-o", "-"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def reached_without(fence: str, starts: list[int], lines: list[str], syntax: Syntax) -> set[int]:
    seen: set[int] = set()
    while starts:
        at = starts.pop()
        while at < len(lines) and at not in seen and not re.match(fence, lines[at]):
            seen.add(at)
            if branch := re.match(syntax.branch, lines[at]):
                starts.append(lines.index(branch[1] + ":"))
            if re.match(syntax.end, lines[at]):
                break
            at += 1
    return seen


def bodies_of(function: str, text: str, syntax: Syntax) -> list[list[str]]:
    bodies = re.findall(syntax.body.replace("NAME", function), text, re.M | re.S)
    return [[line.split(syntax.comment)[0].strip() for line in body.splitlines()] for body in bodies]


def a_wait_acquires(gpu: AmdGpu, text: str) -> bool:
    (lines,) = bodies_of("wait_then_read", text, AMD)
    loads = len(re.findall(rf"_load_(dwordx2|b64) .*\n{gpu.acquire}", "\n".join(lines)))
    print(f"  a wait: {loads} loads are followed by an invalidation of the caches{'' if loads else ', WRONG'}")
    return loads != 0


def holds(rule: Rule, text: str, syntax: Syntax) -> bool:
    targets = early = 0
    for lines in bodies_of(rule.function, text, syntax):
        found = {at for at in reached_without(NEVER, [0], lines, syntax) if re.match(rule.target, lines[at])}
        starts = [0] * rule.from_start + [at for at, line in enumerate(lines) if re.match(rule.data, line)]
        targets += len(found)
        early += len(found & reached_without(rule.fence, starts, lines, syntax))
    right = targets != 0 and early == 0
    print(f"  {rule.what}: {targets - early} of {targets} come only after the fence{'' if right else ', WRONG'}")
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=f"{__doc__} Run it in the build folder.")
    parser.add_argument("--clang", help="compile for AMD's GPUs with this, in place of the build's hipcc")
    parser.add_argument("targets", nargs="+", choices=["ptx", *AMD_GPUS])
    arguments = parser.parse_args()
    verdicts = []
    with ThreadPoolExecutor(2) as pool:
        texts = pool.map(lambda target: assembly_for(target, arguments.clang), arguments.targets)
        for target, text in zip(arguments.targets, texts, strict=True):
            print(target)
            if target == "ptx":
                verdicts += [holds(rule, text, PTX) for rule in PTX_RULES]
            else:
                verdicts += [holds(rule, text, AMD) for rule in AMD_GPUS[target].rules()]
                verdicts.append(a_wait_acquires(AMD_GPUS[target], text))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
