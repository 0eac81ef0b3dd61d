"""Checks that each function of the first release is still declared with its type, and still exported if it was.

Run it in the build folder, with the records to check: exported, inline or kernels.

A line of functions-*.txt is a function type and the names that have it, with braces as in the shell. An indented line
continues the one before. The lines after "for TYPENAME..." hold for each of those, with @ in a name and T in a type.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SONAME, SYMBOL_VERSION = "libkshmem.so.0", "KSHMEM_0"
C_TYPES = {
    **{name: name for name in ("float", "double", "char", "short", "int", "long")},
    **{f"u{name}": f"unsigned {name}" for name in ("char", "short", "int", "long")},
    "schar": "signed char",
    "longlong": "long long",
    "ulonglong": "unsigned long long",
    "longdouble": "long double",
    "half": "shmemx_half",
    "bfloat16": "shmemx_bfloat16",
    "complexf": "float _Complex",
    "complexd": "double _Complex",
}
# What the release's headers and kshmem-info call. A kernel's binary must load before it can be told to rebuild.
HOOKS = "kshmem_{module_add,module_remove,use_gpu,connect_gpu,multiprocessors,fail,warn,survey}"
# The templates and C++ names that have no one function type.
KERNEL_NAMES = (
    "shmemx::{Stream,BlockShape,launch,launch_cooperative,resident_blocks,synchronize,create_stream,destroy_stream}",
    "shmemx::{malloc_private,free_private,copy,dynamic_shared,with_lock}",
    "::nvshmemx_collective_launch{,_query_gridsize}",
)


def expand(pattern: str) -> list[str]:
    match = re.fullmatch(r"(.*?)\{(.*?)\}(.*)", pattern)
    if not match:
        return [pattern]
    return [match[1] + choice + rest for choice in match[2].split(",") for rest in expand(match[3])]


def recorded(record: str) -> Iterator[tuple[str, str]]:
    """Yields each name with its type."""
    text = (Path(__file__).parent / f"functions-{record}.txt").read_text(encoding="ascii")
    typenames = [""]
    for line in re.sub(r"\n +", " ", text).splitlines():
        if line.startswith("for "):
            typenames = line.split()[1:]
        elif line and not line.startswith("#"):
            signature, _, patterns = line.rpartition(":")
            for typename in typenames:
                typed = re.sub(r"\bT\b", C_TYPES.get(typename, f"{typename}_t"), signature)
                for pattern in patterns.split():
                    yield from ((name, typed) for name in expand(pattern.replace("@", typename)))


def are_declared(record: str, functions: list[tuple[str, str]]) -> bool:
    lines = [f"#include <{header}.h>" for header in ("pshmem", "shmemx", "nvshmem")]
    lines.append("template <class Function> using Pointer = Function*;")
    lines += [f"static_assert(sizeof(static_cast<Pointer<{signature}>>({name})));" for name, signature in functions]
    options = []
    if record == "kernels":
        options = ["--gpu=cpu"]
        lines += [f"namespace probe {{ using {name}; }}" for pattern in KERNEL_NAMES for name in expand(pattern)]
    command = ["bin/oshc++", *options, "-std=c++17", "-fsyntax-only", "-Wfatal-errors", "-x", "c++", "-"]
    return subprocess.run(command, input="\n".join(lines), text=True).returncode == 0


def are_exported(names: list[str]) -> bool:
    table = subprocess.run(["nm", "-D", "--defined-only", f".libs/{SONAME}"], check=True, stdout=subprocess.PIPE)
    exported = set(re.findall(rf"(\w+)@@?{SYMBOL_VERSION}$", table.stdout.decode(), re.M))
    if lost := sorted(set(names) - exported):
        print(f"{SONAME} no longer exports, at {SYMBOL_VERSION}:", *lost)
    return not lost


def main() -> int:
    kept = len(sys.argv) > 1
    for record in sys.argv[1:]:
        functions = list(recorded(record))
        print(f"{record}: {len(functions)} functions")
        kept &= bool(functions) and are_declared(record, functions)
        if record == "exported":
            kept &= are_exported([name for name, _ in functions] + expand(HOOKS))
    return 0 if kept else 1


if __name__ == "__main__":
    sys.exit(main())
