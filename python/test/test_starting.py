"""The ways to start, and the installed package."""

import importlib.metadata
import os
import sys
import sysconfig
from pathlib import Path

import pes
import pytest

import kshmem

RING = Path(__file__).with_name("ring.py")
SCRIPTS = Path(sysconfig.get_path("scripts"))
OF_TWO = ["PE 0 of 2 got 101", "PE 1 of 2 got 100"]


def ring_lines(output):
    return sorted(line for line in output.splitlines() if line.startswith("PE "))


def test_the_manuals_first_program():
    manual = Path(__file__).parents[2] / "docs" / "python.md"
    program = manual.read_text().split("```python\n")[1].split("```")[0]
    assert pes.run(program).count("has [1 1 1 1]") == 2


def test_alone():
    assert pes.finish(pes.start(pes.python(RING), {"LD_LIBRARY_PATH": ""})) == "PE 0 of 1 got 100\n"


def test_under_mpirun():
    command = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 2, *pes.python(RING)]
    assert ring_lines(pes.finish(pes.start(command))) == OF_TWO


def test_oshrun_stays_in_the_virtual_environment():
    path = {"PATH": f"{SCRIPTS}:{os.environ['PATH']}"}
    assert ring_lines(pes.finish(pes.start([SCRIPTS / "oshrun", "-n", 2, "python3", RING], path))) == OF_TWO


def test_under_torchrun_from_a_process_group_and_from_its_variables():
    options = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, RING, "group"]
    assert ring_lines(pes.finish(pes.start(command))) == OF_TWO


def test_from_communicators_that_split_the_launchers_job():
    assert ring_lines(pes.run(RING, "comm", pes=3)) == ["PE 0 of 1 got 100", *OF_TWO]


def test_from_a_unique_id(monkeypatch):
    monkeypatch.setenv("KSHMEM_ID_INTERFACE", "lo")
    unique_id = kshmem.get_unique_id().hex()
    processes = [pes.start(pes.python(RING, "id", unique_id, rank)) for rank in range(2)]
    assert [pes.finish(process).strip() for process in processes] == OF_TWO


def test_the_package_has_the_librarys_version_and_its_compiler_links_it(tmp_path):
    assert importlib.metadata.version("kshmem") == kshmem.__version__
    assert (Path(kshmem.get_include()) / "shmem.h").is_file()
    source = tmp_path / "name.c"
    source.write_text(
        '#include <shmem.h>\n#include <stdio.h>\nint main() { shmem_init(); printf("%d", shmem_n_pes()); }'
    )
    pes.finish(pes.start([SCRIPTS / "oshcc", source, "-o", tmp_path / "name"]))
    assert pes.finish(pes.start([tmp_path / "name"])) == "1"


@pytest.mark.parametrize("order", ["torch, kshmem", "kshmem, torch"])
def test_beside_nvidias_library_in_both_orders(order):
    program = f"""
        import ctypes, sys
        for name in "{order}".split(", "):
            __import__(name)
            if name == "kshmem":
                sys.modules[name].serve_nvshmem4py()
        import kshmem, nvshmem.core
        kshmem.init()
        kshmem.barrier()
        name = ctypes.create_string_buffer(256)
        ctypes.CDLL("libnvshmem_host.so.3").nvshmem_info_get_name(name)
        print("PyTorch has", name.value.decode())
        print("nvshmem4py has", nvshmem.core.get_name(), "and", nvshmem.bindings.n_pes(), "PE")
    """
    output = pes.run(program, pes=1)
    assert "PyTorch has NVSHMEM v3" in output
    assert f"nvshmem4py has kshmem {kshmem.__version__}" in output and "and 1 PE" in output
