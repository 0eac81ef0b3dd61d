"""The process group gives what gloo gives."""

import itertools

import pytest
import torch
import torch.distributed as dist
from pes import EMULATED, OVER_TCP, on_pes
from ranks import DEVICE, join, rendezvous, run_cases  # noqa: F401
from torch.distributed import ReduceOp

# So small that the longer tensors go in many pieces.
BUFFER_BYTES = 48 << 10
# Ranks 0 and 1 map each other, and reach rank 2 over TCP.
TWO_NODES = {**OVER_TCP, "KSHMEM_PATH": "auto", "KSHMEM_NODE_SIZE": "2"}
LENGTHS = (0, 1, 1000, 30_011)


class Side:
    """One of the two groups that are compared. Both make the same tensors, which differ from rank to rank."""

    def __init__(self, group, device):
        self.group, self.device = group, device
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self._random = torch.Generator().manual_seed(dist.get_rank())

    def data(self, *shape, dtype=torch.float32):
        """Small integers, on which every reduction is exact."""
        least, most = (0, 1) if dtype in (torch.bool, torch.uint8) else (-3, 3)
        return torch.randint(least, most + 1, shape, generator=self._random).to(self.device, dtype)

    def peer(self, step):
        return (self.rank + step) % self.size


def all_reduce_of_each_type_and_operator(side):
    reals = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    integers = (torch.int8, torch.uint8, torch.int32, torch.int64)
    cases = [
        *itertools.product(reals + integers, (ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX)),
        *itertools.product((*integers, torch.bool), (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)),
        (torch.bool, ReduceOp.MAX),
        (torch.complex64, ReduceOp.SUM),
    ]
    for dtype, op in cases:
        dist.all_reduce(tensor := side.data(77, dtype=dtype), op, side.group)
        yield tensor


def averages(side):
    for dtype in (torch.float16, torch.float32):
        tensor = side.data(50, dtype=dtype) * side.size * 4096  # the sum overflows in float16
        if dist.get_backend(side.group) == "gloo":
            dist.all_reduce(total := tensor.double(), group=side.group)
            tensor = (total / side.size).to(dtype)
        else:
            dist.all_reduce(tensor, ReduceOp.AVG, side.group)
        yield tensor


def rooted_collectives(side):
    for length, root in zip(LENGTHS, itertools.cycle(reversed(range(side.size)))):
        is_root = side.rank == root
        dist.broadcast(tensor := side.data(length), group=side.group, group_src=root)
        yield tensor
        dist.reduce(tensor := side.data(length), group=side.group, group_dst=root)
        yield tensor if is_root else None
        parts = [side.data(length) for _ in range(side.size)] if is_root else None
        dist.scatter(tensor := side.data(length), parts, group=side.group, group_src=root)
        yield tensor
        dist.gather(side.data(length), parts, group=side.group, group_dst=root)
        yield parts


def collectives_of_equal_parts(side):
    for length in LENGTHS:
        dist.all_reduce(tensor := side.data(length), group=side.group)
        yield tensor
        dist.all_gather(parts := [side.data(length) for _ in range(side.size)], side.data(length), side.group)
        yield parts
        dist.all_gather_into_tensor(tensor := side.data(side.size * length), side.data(length), side.group)
        yield tensor
        dist.reduce_scatter_tensor(tensor := side.data(length), side.data(side.size * length), group=side.group)
        yield tensor
        parts = [side.data(length) for _ in range(side.size)]
        dist.reduce_scatter(tensor := side.data(length), parts, ReduceOp.MAX, side.group)
        yield tensor
        dist.all_to_all_single(tensor := side.data(side.size * length), side.data(side.size * length), group=side.group)
        yield tensor


def uneven_all_to_all(side):
    random = torch.Generator().manual_seed(5)
    for most in (1, 3, 40, 4000, 4000):
        rows = torch.randint(0, most + 1, (side.size, side.size), generator=random)
        rows[0] = rows[:, 0] = most // 3  # one rank sees equal parts
        sent, received = rows[side.rank].tolist(), rows[:, side.rank].tolist()
        output, source = side.data(sum(received), 3), side.data(sum(sent), 3)
        if most == 40 and dist.get_backend(side.group) != "gloo":
            dist.all_to_all(list(output.split(received)), list(source.split(sent)), side.group)
        else:
            dist.all_to_all_single(output, source, received, sent, side.group)
        yield output


def views_and_parameters(side):
    whole = side.data(40, 30)
    if dist.get_backend(side.group) == "gloo":
        dist.all_reduce(part := whole.T[::2].contiguous(), group=side.group)
        whole.T[::2] = part
    else:
        dist.all_reduce(whole.T[::2], group=side.group)
    yield whole
    whole = side.data(side.size, 9001)
    dist.all_gather_into_tensor(whole.view(-1), whole[side.rank], side.group)
    yield whole
    with torch.no_grad():
        dist.broadcast(weight := side.data(5, 7).requires_grad_(), group=side.group, group_src=0, async_op=True).wait()
    yield weight.detach()


def asynchronous_calls(side):
    tensors = [side.data(length) for length in LENGTHS * 2]
    works = [dist.all_reduce(tensor, group=side.group, async_op=True) for tensor in tensors]
    dist.all_reduce(behind := side.data(9), group=side.group)
    yield behind
    yield works[-1].get_future().then(lambda done: done.value()[0] * 2).wait()
    for work in works:
        work.wait()
    yield tensors
    dist.barrier(side.group, async_op=True).wait()
    dist.all_gather_object(names := [None] * side.size, "x" * side.rank, side.group)
    yield [len(name) for name in names]


def batches_of_transfers(side):
    for _ in range(2):
        received = [side.data(length) for length in LENGTHS[1:]]
        batch = [dist.P2POp(dist.irecv, tensor, group=side.group, group_peer=side.peer(-1)) for tensor in received]
        for length in LENGTHS[1:]:
            batch.append(dist.P2POp(dist.isend, side.data(length), group=side.group, group_peer=side.peer(1)))
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        yield received
        # Lone transfers between the same ranks come before and after a batch.
        for length in LENGTHS[1:]:
            tensor = side.data(length)
            if side.rank > 0:
                dist.recv(tensor, group=side.group, group_src=side.rank - 1, tag=7)
            if side.rank + 1 < side.size:
                dist.send(tensor + 1, group=side.group, group_dst=side.rank + 1, tag=7)
            yield tensor


def transfers_beside_a_collective(side):
    inboxes = {step: side.data(30_011) for step in range(1, side.size)}
    works = [dist.isend(side.data(30_011), group=side.group, group_dst=side.peer(step)) for step in inboxes]
    dist.all_reduce(tensor := side.data(30_011), group=side.group)
    works += [dist.irecv(inbox, group=side.group, group_src=side.peer(-step)) for step, inbox in inboxes.items()]
    for work in works:
        work.wait()
    yield [tensor, *inboxes.values()]


CASES = [
    all_reduce_of_each_type_and_operator,
    averages,
    rooted_collectives,
    collectives_of_equal_parts,
    uneven_all_to_all,
    views_and_parameters,
    asynchronous_calls,
    batches_of_transfers,
]


def compared(case):
    def compare(ours, gloo):
        results, expected = list(case(Side(ours, DEVICE))), list(case(Side(gloo, "cpu")))
        assert results
        torch.testing.assert_close(results, expected, rtol=0, atol=0, check_device=False)

    compare.__name__ = case.__name__
    return compare


@pytest.mark.parametrize(
    ("env", "emulated_streams"),
    [({}, False), (TWO_NODES, False), ({**EMULATED, **TWO_NODES}, True)],
    ids=["one-node", "two-nodes", "emulated-streams"],
)
@on_pes(3, init=False)
def test_every_call_gives_what_gloo_gives(env, emulated_streams):
    rank = join(3, buffer_bytes=BUFFER_BYTES, _emulated_streams=emulated_streams)
    # On streams, lone sends that wait can hold up the receives behind them, so there such transfers need a batch.
    on_streams = emulated_streams or DEVICE != "cpu"
    cases = [compared(case) for case in CASES + [transfers_beside_a_collective] * (not on_streams)]
    run_cases(cases, dist.group.WORLD, dist.new_group(backend="gloo"))
    for members in ([0, 2], [0, 1], [1]):
        ours, gloo = dist.new_group(members), dist.new_group(members, backend="gloo")
        if rank in members:
            run_cases(cases[2:] if len(members) > 1 else cases[2:6], ours, gloo)
    dist.destroy_process_group()
