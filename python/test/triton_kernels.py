"""Kernels that make every call of kshmem.triton. They are compiled for a GPU, and run on one or interpreted."""

import torch
import triton
import triton.language as tl

import kshmem
import kshmem.triton as device

SIGNATURE = {"data": "*fp32", "words": "*i64", "seen": "*fp64", "team": "i32"}


@triton.jit
def neighbour():
    return (device.my_pe() + 1) % device.n_pes()


@device.jit
def transfers(data, words, seen, team):
    """`data` has rows of 8, of which the first is full."""
    pe = neighbour()
    device.put(data + 8, data, 8, pe)
    device.fence()
    device.signal_op(words, 2, pe, "add")
    device.put_signal(data + 16, data, 8, words + 1, 1 << 40, pe)
    device.get(data + 24, data, 8, pe, blocking=False)
    device.quiet()
    device.wait_until(words, "==", 2)
    device.wait_until(words + 1, ">", 1 << 39)
    tl.store(seen, tl.load(data + 8) + tl.load(data + 16))
    tl.store(seen + 1, tl.load(device.peer(data, device.my_pe()) + 1))
    tl.store(seen + 2, device.translate_pe(team, device.my_pe(team)) + 10 * device.n_pes(team))


@device.jit
def atomics(data, words, seen, team):
    pe = neighbour()
    # Each thread of the program stores one of these, so all must have been given the result.
    tl.store(seen + 128 + tl.arange(0, 128), device.atomic_fetch_op(words + 2, -(5 << 33), pe, "set"))
    tl.store(seen + 256 + tl.arange(0, 128), device.atomic_fetch_op(words + 2, 1, pe))
    device.atomic_op(words + 3, 6, pe, "xor")
    device.quiet()
    tl.store(seen + 3, device.atomic_compare_swap(words + 3, 6, 9, pe))
    tl.store(seen + 4, device.atomic_fetch(words + 3, pe))
    device.atomic_fetch_op(data + 32, 0.25, pe)
    tl.store(seen + 5, device.atomic_fetch(data + 32, pe))


@device.jit
def collectives(data, words, seen, team):
    device.barrier(team)
    device.broadcast(data + 40, data, 8, 0, team)
    device.all_gather(data + 48, data, 4)
    device.all_to_all(data + 56, data, 4)
    device.all_reduce(data + 64, data, 8)
    device.reduce_scatter(data + 72, data, 4)


def run_on_two_pes():
    me = kshmem.my_pe()
    data = torch.from_dlpack(kshmem.zeros((10, 8), torch.float32, "gpu"))
    words = torch.from_dlpack(kshmem.zeros(4, torch.int64, "gpu"))
    seen = torch.full((384,), -1, dtype=torch.float64, device=data.device)
    if data.is_cuda:
        torch.cuda.set_device(data.device)
    reversed_team = kshmem.TEAM_WORLD.split_strided(1, -1, 2)
    rows = torch.arange(16.0).view(2, 8).to(data.device) + 1
    data[0] = rows[me]
    for kernel in (transfers, atomics, collectives):
        kshmem.barrier()
        kernel[(1,)](data, words, seen, device.team_handle(reversed_team))
    kshmem.barrier()

    theirs, halves = rows[1 - me], rows[:, 4 * me : 4 * me + 4]
    assert all(torch.equal(row, theirs) for row in data[1:4])
    assert seen[:6].tolist() == [2 * theirs[0].item(), rows[me, 1].item(), me + 20, 6, 9, 0.25]
    assert (seen[128:256] == 0).all() and (seen[256:] == -(5 << 33)).all()
    assert words.tolist() == [2, 1 << 40, 1 - (5 << 33), 9]
    assert torch.equal(data[5], rows[1]) and torch.equal(data[6], rows[:, :4].flatten())
    assert torch.equal(data[7], halves.flatten())
    assert torch.equal(data[8], rows.sum(0)) and torch.equal(data[9, :4], halves.sum(0))
