"""Resets, stalls and heals the TCP connections between the PEs of a random program, at random.

    link-faults.py TRANSPORT SEED...

It changes the firewall, so it runs only in a network namespace that has nothing but the loopback device. Each run must
end right, or with an error that names a link. It prints a line for each.
"""

import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PES = 3
SECONDS_OF_TROUBLE = 3.0
SECONDS_TO_END = 60
# The faults of a run follow from its seed, so that a few seeds in a row show each kind alone and all together.
MIXES = (("stall",), ("reset",), ("stall", "reset", "reject"), ("stall", "cut"))
NAMES_A_LINK = re.compile(r"^kshmem: error: .*(the link from PE \d+ to PE \d+.*)", re.MULTILINE)

Connection = tuple[int, int]  # its two ports


def run(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def connections(pes: set[int]) -> dict[Connection, int]:
    """Those with a PE at both ends, which leaves the launcher's out, and the bytes that each has carried."""
    ends: dict[Connection, int] = {}
    for line in run("ss", "-tnpiHO", "state", "established").splitlines():
        found = re.search(r":(\d+) +\S+:(\d+) .*?pid=(\d+)", line)
        sent = re.search(r"bytes_sent:(\d+)", line)
        if found and int(found[3]) in pes:
            ends[int(found[1]), int(found[2])] = int(sent[1]) if sent else 0
    return {(a, b): sent + ends[b, a] for (a, b), sent in ends.items() if a < b and (b, a) in ends}


def set_firewall(faults: dict[Connection, tuple[str, float]]) -> None:
    rules = "".join(
        f"tcp sport {a} tcp dport {b} {'tcp flags != rst reject with tcp reset' if kind == 'reject' else 'drop'};"
        for ports, (kind, _) in faults.items()
        for a, b in (ports, ports[::-1])
    )
    run("nft", f"flush ruleset; table inet faults {{ chain in {{ type filter hook input priority 0; {rules} }}; }}")


def make_trouble(job: subprocess.Popen[bytes], pes: set[int], seed: int) -> Counter[str]:
    """Goes on until all faults that heal have healed. A cut stays."""
    chance = random.Random(seed)
    made: Counter[str] = Counter()
    faults: dict[Connection, tuple[str, float]] = {}
    before = connections(pes)
    end = time.monotonic() + SECONDS_OF_TROUBLE
    while job.poll() is None and (time.monotonic() < end or any(kind != "cut" for kind, _ in faults.values())):
        time.sleep(chance.uniform(0.1, 0.5))
        now, carried = time.monotonic(), connections(pes)
        busy = sorted(ports for ports, sent in carried.items() if sent != before.get(ports) and ports not in faults)
        before = carried
        faults = {ports: (kind, until) for ports, (kind, until) in faults.items() if kind == "cut" or until > now}
        if busy and now < end:
            kind, ports = chance.choice(MIXES[seed % len(MIXES)]), chance.choice(busy)
            made[kind] += 1
            if kind == "reset":
                run("ss", "-KtnH", "sport", "=", f":{ports[0]}", "dport", "=", f":{ports[1]}")
            else:
                faults[ports] = kind, now + chance.uniform(0.1, 1.5)
        set_firewall(faults)
    return made


def pes_of(folder: Path, job: subprocess.Popen[bytes]) -> set[int]:
    """Their process ids, once the program is past its start."""
    while job.poll() is None and (folder / "log").read_text().count("GPU heap: ") < 2 * PES:
        time.sleep(0.05)
    return {int(word) for word in (folder / "pes").read_text().split()}


def try_seed(transport: str, seed: int, folder: Path) -> str:
    settings = {
        "KSHMEM_TRANSPORT": transport,
        "KSHMEM_NODE_SIZE": "1",
        "KSHMEM_LINK_TIMEOUT": "8" if "cut" in MIXES[seed % len(MIXES)] else "30",
        "SHMEM_DEBUG": "1",
        "UCX_TLS": "tcp,self",
    }
    program = f'echo $$ >>"$0"; exec cpu/test/programs/random/program {seed} 2 {SECONDS_OF_TROUBLE + 1}'
    with (folder / "log").open("w") as log:
        job = subprocess.Popen(
            ["bin/oshrun", "-n", str(PES), "sh", "-c", program, str(folder / "pes")],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        made = make_trouble(job, pes_of(folder, job), seed)
        job.wait(SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        sys.exit(f"seed {seed} hangs after {dict(made)}:\n{(folder / 'log').read_text()}")
    finally:
        job.terminate()
        set_firewall({})
    output = (folder / "log").read_text()
    error = NAMES_A_LINK.search(output)
    if made and job.returncode == 0 and "rounds match the model" in output:
        return f"{dict(made)}: right"
    # A link that has only stalled is no reason to end.
    if job.returncode == 1 and error and "FAILED" not in output and set(made) - {"stall"}:
        return f"{dict(made)}: {error[1]}"
    sys.exit(f"seed {seed} has ended wrongly, with status {job.returncode}, after {dict(made)}:\n{output}")


def main() -> None:
    if len(sys.argv) < 3 or any(
        name != "lo" and "UP" in run("ip", "link", "show", name) for _, name in socket.if_nameindex()
    ):
        sys.exit(__doc__)
    for seed in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{sys.argv[1]}, seed {seed}: {try_seed(sys.argv[1], int(seed), Path(folder))}", flush=True)


main()
