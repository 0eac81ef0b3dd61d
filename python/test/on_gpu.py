"""The tests of the Triton, CuPy and PyTorch parts that take a GPU. pytest runs them only when this file is named."""

import importlib

import cupy
import torch
import torch.distributed as dist
import triton_kernels
from pes import on_pes
from ranks import join, rendezvous  # noqa: F401
from test_cupy import RING

import kshmem.cupy
import kshmem.triton


@on_pes(2)
def test_triton_kernels_give_right_results():
    triton_kernels.run_on_two_pes()


@on_pes(2)
def test_the_wrappers_of_pytorch_give_right_results():
    me, count = kshmem.my_pe(), 1024
    data = torch.from_dlpack(kshmem.zeros((8, count), torch.float32, "gpu"))
    signals = torch.from_dlpack(kshmem.zeros(2, torch.int64, "gpu"))
    flag = torch.from_dlpack(kshmem.zeros(1, torch.int32, "gpu"))
    torch.cuda.set_device(data.device)
    rows = torch.arange(2.0 * count, device="cuda").view(2, count)
    data[0] = rows[me]
    kshmem.triton.serve_pytorch()
    importlib.import_module("pytorch_kernels").every_wrapper[(1,)](data, signals, flag, count)
    assert all(torch.equal(row, rows[1 - me]) for row in data[1:5]) and torch.equal(data[5], rows[1])
    assert torch.equal(data[6], rows.view(2, 2, -1)[:, me].flatten()) and torch.equal(data[7], rows.sum(0))


@on_pes(2)
def test_a_cupy_kernel_reaches_its_neighbour():
    word = kshmem.zeros(1, "int32", "gpu")
    cupy.cuda.Device(kshmem.gpu_device()).use()
    kshmem.cupy.raw_module(RING).get_function("ring")((1,), (1,), (cupy.from_dlpack(word),))
    kshmem.barrier()
    assert cupy.from_dlpack(word).item() == 101 - kshmem.my_pe()


@on_pes(2, init=False)
def test_a_graph_replays_collectives_and_transfers():
    rank = join(2)
    source, dealt, received = (torch.zeros(rows, device="cuda") for rows in (3, 2 + 2 * rank, 3))

    def step():
        dist.all_reduce(source)
        dist.all_to_all_single(dealt, source, [1 + rank] * 2, [1, 2], async_op=True).wait()
        batch = [dist.P2POp(dist.isend, source, 1 - rank), dist.P2POp(dist.irecv, received, 1 - rank)]
        dist.batch_isend_irecv(batch)[0].wait()

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    for turn in range(5):
        source.fill_(turn + rank)
        graph.replay()
        assert torch.cat([source, dealt, received]).unique().tolist() == [2 * turn + 1]
    dist.destroy_process_group()
