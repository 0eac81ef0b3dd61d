"""CuPy compiles kernels that make device calls. Loading them takes a GPU, and is left to on_gpu.py."""

import pytest
from cupy._core import core
from cupy.cuda import compiler
from pes import EMULATED, on_pes

import kshmem.cupy

RING = """
#include <nvshmem.h>

extern "C" __global__ void ring(int* word) {
  nvshmem_int_p(word, 100 + nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}
"""


def test_the_options_let_cupy_compile_a_kernel(monkeypatch):
    # CuPy would ask the GPU.
    monkeypatch.setattr(compiler, "_get_arch_for_options_for_nvrtc", lambda _: ("-arch=sm_90", "cubin"))
    options = core.assemble_cupy_compiler_options(kshmem.cupy.compile_options())
    cubin, _ = compiler.compile_using_nvrtc(RING, options, cache_in_memory=True)
    assert b"kshmem_device_state" in cubin


def test_the_callers_options_are_kept():
    options = kshmem.cupy.compile_options(["-std=c++20", "-DA=1"])
    assert options[-2:] == ("-std=c++20", "-DA=1") and "c++17" not in " ".join(options)
    with pytest.raises(TypeError, match="sequence of texts"):
        kshmem.cupy.compile_options("-DA=1")


@on_pes(1, env=EMULATED, init=False)
def test_a_module_needs_a_job_on_cuda():
    with pytest.raises(RuntimeError, match=r"call kshmem.init\(\) before"):
        kshmem.cupy.raw_module(RING)
    kshmem.init()
    with pytest.raises(RuntimeError, match="only with CUDA, and this PE's platform is cpu"):
        kshmem.cupy.raw_module(RING)
