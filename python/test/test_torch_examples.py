"""The examples, started as their readers would. Each checks its own results."""

import sys
from pathlib import Path

import pytest
from pes import EMULATED, OVER_TCP, finish, start
from ranks import rendezvous  # noqa: F401

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "python"


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("data_parallel", {}),
        ("moe", OVER_TCP),
        ("allgather_matmul", {**EMULATED, "TRITON_INTERPRET": "1"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_example_checks_its_results_under_torchrun(name, env):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", EXAMPLES / f"{name}.py"]
    assert f"{name}: on cpu" in finish(start(command, {**env, "CUDA_VISIBLE_DEVICES": ""}))
