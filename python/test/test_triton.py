"""Triton kernels link with the bitcode down to a cubin, which needs no GPU, and give right results when interpreted."""

import importlib
import re
import sys
from pathlib import Path

import pytest
import triton
import triton.language as tl
import triton_kernels
from pes import EMULATED, on_pes
from triton.backends.compiler import GPUTarget

import kshmem
import kshmem.triton as device

HOPPER = GPUTarget("cuda", 90, 32)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def linked(kernel, signature, constants=None, libraries=None):
    source = triton.compiler.ASTSource(kernel, {**signature, **dict.fromkeys(constants or (), "constexpr")}, constants)
    compiled = triton.compile(source, HOPPER, {"extern_libs": libraries or device.extern_libs()})
    ptx = compiled.asm["ptx"]
    # Nothing is left undefined, and no call whose declaration LLVM had to mend has been dropped or made indirect.
    assert not re.search(r"\.extern \.func|\.callprototype|\.func.* nvshmem", ptx)
    assert re.search(r"\.visible \.const .* kshmem_device_state\[", ptx)
    assert b"kshmem_device_state" in compiled.asm["cubin"]
    return compiled


def calls_in(compiled):
    """A call that can fail keeps its name, for the message."""
    return set(re.findall(r'c"(nvshmem\w+)\\00"', compiled.asm["llir"]))


def test_transfers_and_atomics_link():
    calls = calls_in(linked(triton_kernels.transfers, triton_kernels.SIGNATURE))
    assert {"nvshmemx_putmem_signal_block", "nvshmemx_getmem_nbi_block", "nvshmem_int64_wait_until"} <= calls
    calls = calls_in(linked(triton_kernels.atomics, triton_kernels.SIGNATURE))
    assert {"nvshmem_int64_atomic_swap", "nvshmem_float_atomic_fetch_add"} <= calls


def test_collectives_link():
    calls = calls_in(linked(triton_kernels.collectives, triton_kernels.SIGNATURE))
    assert {"nvshmemx_barrier_block", "nvshmemx_fcollectmem_block", "nvshmemx_float_sum_reducescatter_block"} <= calls


def test_the_fused_example_links_and_keeps_its_tensor_cores_pipelined(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "examples" / "python")
    monkeypatch.setenv("TRITON_DUMP_PTXAS_LOG", "1")
    kernel = importlib.import_module("allgather_matmul").allgather_matmul
    pointers = {"own_a": "*fp16", "all_a": "*fp16", "b": "*fp16", "c": "*fp32", "signals": "*i64", "tickets": "*i32"}
    compiled = linked(kernel, {**pointers, "turn": "i32"}, {"BANDS": 4, "COLUMNS": 256, "DEPTH": 256, "TILE": 64})
    assert "wgmma" in compiled.asm["ptx"] and compiled.metadata.shared > 0
    log = capsys.readouterr().out
    assert "registers" in log and "serialized" not in log and "smem" not in log


@on_pes(2, env={**EMULATED, "TRITON_INTERPRET": "1"})
def test_interpreted_kernels_give_right_results():
    triton_kernels.run_on_two_pes()


@pytest.fixture
def pytorch_kernels(monkeypatch):
    # PyTorch defines its wrappers only where it finds a GPU.
    monkeypatch.setattr(importlib.import_module("torch.utils._triton"), "has_triton", lambda: True)
    monkeypatch.setattr(triton.knobs.runtime, "jit_post_compile_hook", None)
    device.serve_pytorch()
    return importlib.import_module("pytorch_kernels")


@pytest.mark.parametrize(("library", "by_block"), [("libkshmem_triton.bc", True), ("libnvshmem_device.bc", False)])
def test_only_tritons_copy_has_the_block_make_a_threads_collective(pytorch_kernels, library, by_block):
    path = Path(kshmem.get_library_dir(), library)
    ptx = linked(pytorch_kernels.only_a_barrier, {}, libraries={"libnvshmem_device": str(path)}).asm["ptx"]
    assert bool(re.search(r"\bbar(rier)?\.sync\b", ptx)) == by_block


def test_the_wrappers_of_pytorch_link_unchanged(pytorch_kernels):
    kernel = pytorch_kernels.every_wrapper
    assert kernel.extern_libs == device.extern_libs()
    signature = {"data": "*fp32", "signal": "*i64", "flag": "*i32", "count": "i32"}
    compiled = linked(kernel.jit_func, signature, libraries=kernel.extern_libs)
    moves = {f"nvshmemx_{name}_block" for name in ("putmem", "getmem", "putmem_signal", "alltoallmem", "broadcastmem")}
    others = {f"nvshmem_{name}" for name in ("int_wait_until", "signal_wait_until", "barrier_all", "float_sum_reduce")}
    assert moves | others | {"nvshmemx_signal_op"} <= calls_in(compiled)


@device.jit
def misuse(floats, halves, CASE: tl.constexpr):
    if CASE == 0:
        device.put(floats, halves, 1, 0)
    elif CASE == 1:
        device.put(floats + tl.arange(0, 4), floats, 1, 0)
    elif CASE == 2:
        device.put(floats, floats, 1.5, 0)
    elif CASE == 3:
        device.signal_op(floats, 1, 0)
    elif CASE == 4:
        device.all_reduce(halves, halves, 1, "xor")
    elif CASE == 5:
        device.all_reduce(halves, halves, 1, "mean")
    else:
        device.atomic_op(halves, 1, 0)


MISUSES = ["pointers to one type", "takes scalars", "given fp32 where it takes int64", "a signal of uint64"]
MISUSES += ["pointers to integers", "one of sum, prod", "32 or 64 bits, not to fp16"]


@pytest.mark.parametrize(("case", "message"), list(enumerate(MISUSES)))
def test_a_wrong_argument_is_named_when_the_kernel_is_compiled(case, message):
    with pytest.raises(triton.CompilationError) as caught:
        linked(misuse, {"floats": "*fp32", "halves": "*fp16"}, {"CASE": case})
    assert message in f"{caught.value} {caught.value.__cause__}"


class Driver:
    """Stands in for Triton's CUDA driver, and notes what is launched."""

    def __init__(self):
        self.launched, self.utils = [], self

    def get_current_device(self):
        return 0

    def get_current_stream(self, _device):
        return 0

    def get_current_target(self):
        return HOPPER

    def get_device_properties(self, _device):
        return {"max_shared_mem": 1 << 16}

    def load_binary(self, name, *_):
        return f"module of {name}", name, 0, 0, 1024

    def launcher_cls(self, *_):
        return lambda _x, _y, _z, _stream, function, *_: self.launched.append(function)


@device.jit
def with_calls(out):
    tl.store(out, device.my_pe())


@triton.jit
def without_calls(out):
    tl.store(out, 1)


def test_a_launch_links_the_kernel_and_initializes_its_module_once(monkeypatch):
    driver, initialized, out = Driver(), [], triton.MockTensor(tl.int32)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    hooks = sys.modules["kshmem.triton._kernels"]
    monkeypatch.setattr(hooks, "initialize_module", initialized.append)
    without_calls[(1,)](out)
    with pytest.raises(RuntimeError, match=r"call kshmem.init\(\) before"):
        with_calls[(1,)](out)
    monkeypatch.setattr(hooks, "require_cuda", lambda _: 0)
    for _ in range(2):
        with_calls[(1,)](out)
    assert driver.launched == ["without_calls", "with_calls", "with_calls"]
    assert initialized == ["module of with_calls"]
