"""Other libraries' arrays and streams as arguments."""

import sys
import types

import pytest
from pes import EMULATED, on_pes

import kshmem
from kshmem import _frameworks


@on_pes(2, EMULATED)
def test_pytorchs_tensors():
    import torch

    me = kshmem.my_pe()
    for device in (torch.device("cpu"), torch.device("cuda", 0)):
        for dtype in (torch.bfloat16, torch.int64, torch.bool, torch.complex64, torch.float8_e4m3fn):
            array = kshmem.zeros((2, 3), dtype, device)
            tensor = torch.from_dlpack(array)
            assert (tensor.dtype, tensor.shape, tensor.data_ptr()) == (dtype, (2, 3), array.data_ptr())
            kshmem.put(tensor[me], torch.ones(3).to(dtype), 1 - me)
            kshmem.barrier()
            assert tensor.to(torch.complex64).real.tolist() == [[me] * 3, [1 - me] * 3]
            kshmem.free(tensor)
        halves = torch.from_dlpack(kshmem.empty(4, torch.bfloat16, device)).fill_(1.5 + me)
        kshmem.all_reduce(halves, torch.nn.Parameter(halves))
        assert halves.tolist() == [4] * 4
        kshmem.barrier()
        assert torch.from_dlpack(kshmem.peer(halves[1:], 1 - me)).tolist() == [4] * 3

    complex_array = kshmem.empty(1, torch.complex64)
    for kind, words, dest, source in [
        (ValueError, "dest is not symmetric", halves.clone(), halves),
        (ValueError, "source is not contiguous", halves[:2], halves[::2]),
        (ValueError, "source is on the device meta", halves, halves.to("meta")),
        (ValueError, "conjugated", complex_array, torch.ones(1, dtype=torch.complex64).conj()),
        (TypeError, "dtype bfloat16, and source has float32", halves, torch.ones(4)),
    ]:
        with pytest.raises(kind, match=words):
            kshmem.put(dest, source, 0)


@on_pes(1, {"JAX_PLATFORMS": "cpu"})
def test_jax_views_an_array_and_is_only_a_source():
    import jax.numpy as jnp

    array = kshmem.zeros(4, jnp.bfloat16, jnp.ones(1).device)
    kshmem.put(array, jnp.ones(4, jnp.bfloat16), 0)
    view = jnp.from_dlpack(array)
    assert (view.tolist(), view.unsafe_buffer_pointer()) == ([1] * 4, array.data_ptr())
    with pytest.raises(ValueError, match="read-only"):
        kshmem.get(view, array, 0)


def test_the_current_stream_is_that_of_the_arrays_framework(monkeypatch):
    """With stand-ins for the frameworks, since they have no streams without a GPU."""
    space, streams = types.SimpleNamespace, {"torch": 0, "cupy": 22}
    raw = space(_cuda_getCurrentRawStream=lambda device: streams["torch"])
    monkeypatch.setitem(sys.modules, "torch", space(cuda=space(is_initialized=lambda: True), _C=raw))
    monkeypatch.setitem(sys.modules, "cupy", space(cuda=space(get_current_stream=lambda device: space(ptr=22))))
    frameworks = (_frameworks.TORCH, _frameworks.CUPY, _frameworks.KSHMEM)
    assert [_frameworks.current_stream(one, 0) for one in frameworks] == [0, 22, 22]
    streams["torch"] = 11
    assert [_frameworks.current_stream(one, 0) for one in frameworks] == [11, 22, 11]
    for stream in (5, space(cuda_stream=5), space(ptr=5), space(__cuda_stream__=lambda: (0, 5))):
        assert _frameworks.handle_of_stream(stream) == 5
