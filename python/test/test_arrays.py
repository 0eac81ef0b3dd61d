"""Symmetric arrays, their views, and their life."""

import gc

import numpy as np
import pytest
from pes import EMULATED, OVER_TCP, on_pes

import kshmem


@on_pes(2, EMULATED)
def test_numpy_and_dlpack_view_the_same_memory():
    for device in ("cpu", "gpu", " CUDA:0"):
        for dtype in (np.float32, "int8", np.dtype("uint64"), bool, float, complex, "float16"):
            array = kshmem.zeros((3, 4), dtype, device)
            view = np.asarray(array)
            assert (view.shape, view.dtype, view.ctypes.data) == ((3, 4), np.dtype(dtype), array.data_ptr())
            assert (array.nbytes, array.device, len(array)) == (view.nbytes, "cpu" if device == "cpu" else "gpu", 3)
            assert not view.any()
            view[1] = 1
            assert np.array_equal(np.from_dlpack(array), view)
            assert np.from_dlpack(array).ctypes.data == array.data_ptr()
            assert kshmem.is_symmetric(view[1]) and not kshmem.is_symmetric(np.array(array))
            kshmem.free(view)
    assert (kshmem.gpu_platform(), kshmem.gpu_device()) == ("cpu", 0)


@on_pes(1)
def test_indices_and_shapes_are_numpys():
    array = kshmem.empty((4, 3, 2), "int32")
    view = np.asarray(array)
    view[...] = np.arange(24).reshape(4, 3, 2)
    for index in (1, -1, slice(1, 3), slice(3, 1), (2, 1), (2, slice(-2, None)), (3, 2, 1), np.int64(2), ()):
        assert np.array_equal(np.asarray(array[index]), view[index]), index
    assert np.array_equal(np.asarray(array.reshape(-1, 8)), view.reshape(-1, 8))
    assert array.reshape((24,)).shape == (24,)
    for index in (slice(None, None, 2), (slice(None), 0)):
        with pytest.raises(ValueError, match="contiguous"):
            array[index]
    for index in (4, -5, (0, 0, 0, 0)):
        with pytest.raises(IndexError):
            array[index]
    for shape in ((5, -1), (-2, -12), (25,)):
        with pytest.raises(ValueError, match="cannot take the shape"):
            array.reshape(shape)
    kshmem.free(kshmem.empty((0, 3)))


@on_pes(2, EMULATED)
def test_a_peers_copy_takes_loads_and_stores():
    me = kshmem.my_pe()
    for device in ("cpu", "gpu"):
        array = kshmem.zeros((2, 2), "int64", device)
        np.asarray(kshmem.peer(np.asarray(array)[1], 1 - me))[:] = 10 + me
        kshmem.barrier()
        assert np.asarray(array).tolist() == [[0, 0], [11 - me] * 2]
        theirs = kshmem.peer(array, 1 - me)
        kshmem.free(array)
        with pytest.raises(ValueError, match="has been freed"):
            np.asarray(theirs)


@on_pes(2, {**OVER_TCP, "KSHMEM_NODE_SIZE": "1"})
def test_a_peer_on_another_node_has_no_view():
    array = kshmem.empty(1)
    assert kshmem.peer(array, 1 - kshmem.my_pe()) is None
    assert kshmem.peer(array, kshmem.my_pe()).data_ptr() == array.data_ptr()
    assert kshmem.TEAM_SHARED.n_pes() == 1


@on_pes(2, EMULATED)
def test_garbage_collection_makes_no_collective_call():
    kept = [kshmem.zeros(8), kshmem.zeros(8, device="gpu"), kshmem.TEAM_WORLD.split_strided(0, 1, 2), kshmem.Plan()]
    first = kept[0].data_ptr()
    if kshmem.my_pe() == 0:
        kept.clear()
        gc.collect()
    assert kshmem.empty(8).data_ptr() != first
    kshmem.barrier()


@on_pes(2)
def test_views_outlive_finalize_and_arrays_say_so():
    array, team = kshmem.empty(5000, "int64"), kshmem.TEAM_WORLD.split_strided(0, 1, 2)
    view, theirs = np.asarray(array), np.asarray(kshmem.peer(array, 1 - kshmem.my_pe()))
    view[:] = me = kshmem.my_pe()
    kshmem.finalize()
    assert (view == me).all() and (theirs == 1 - me).all()
    with pytest.raises(RuntimeError, match="not initialized"):
        kshmem.my_pe()
    kshmem.init()
    with pytest.raises(ValueError, match="freed by kshmem.finalize"):
        kshmem.put(array, view, 0)
    with pytest.raises(ValueError, match="destroyed"):
        kshmem.barrier(team)
    assert not kshmem.is_symmetric(view) and (view == me).all()
