"""Making and destroying process groups, bad input, and symmetric memory."""

import gc
import signal
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric
from pes import finish, on_pes, run, start
from pytest import raises
from ranks import DEVICE, join, rendezvous, run_cases  # noqa: F401

import kshmem
import kshmem.torch


def ones(*shape, **options):
    return torch.ones(shape, device=DEVICE, **options)


def expect_to_work(group=None):
    dist.all_reduce(tensor := ones(3), group=group)
    assert tensor.tolist() == [dist.get_world_size(group)] * 3


def bad_arguments_raise_and_the_group_goes_on(rank):
    single = dist.all_to_all_single
    for error, message, call in [
        (TypeError, "no such reduction of Float", lambda: dist.all_reduce(ones(2), dist.ReduceOp.BAND)),
        (TypeError, "no such reduction of Int", lambda: dist.all_reduce(ones(2).int(), dist.ReduceOp.AVG)),
        (TypeError, "of Float8", lambda: dist.all_reduce(ones(2).to(torch.float8_e5m2))),
        (ValueError, "rank 5 is out of range", lambda: dist.broadcast(ones(2), 5)),
        (ValueError, "rank -1 is out of range", lambda: dist.send(ones(2), -1)),
        (ValueError, "rank 2 is out of range", lambda: dist.recv(ones(2), 2)),
        (ValueError, "list has 3 tensors", lambda: dist.all_gather([ones(2)] * 3, ones(2))),
        (ValueError, r"shape \[3\] must have 2 elements", lambda: dist.all_gather([ones(2), ones(3)], ones(2))),
        (ValueError, r"shape \[5\] must have 4 elements", lambda: dist.all_gather_into_tensor(ones(5), ones(2))),
        (TypeError, "Double and Float", lambda: dist.reduce_scatter_tensor(ones(2), ones(4).double())),
        (ValueError, "3 rows do not divide among 2", lambda: single(ones(3), ones(3))),
        (ValueError, "no dimensions", lambda: single(ones(), ones())),
        (ValueError, r"\[1, 2\] must be 2 numbers .* 4 rows", lambda: single(ones(4), ones(4), [1, 2], [2, 2])),
        (ValueError, r"\[-1, 5\] must be", lambda: single(ones(4), ones(4), [2, 2], [-1, 5])),
        (ValueError, r"\[4\] must be", lambda: single(ones(4), ones(4), [4], [4])),
        (ValueError, "sends itself 8 bytes, but expects 4", lambda: single(ones(2), ones(4))),
        ((TypeError, RuntimeError), "dense|[Ss]parse", lambda: dist.all_reduce(ones(2).to_sparse())),
        (RuntimeError, "does not support recvAnysource", lambda: dist.recv(ones(2))),
    ]:
        if rank == 0:
            with raises(error, match=message):
                call()
        expect_to_work()


def a_message_of_another_size_or_tag_stays_for_the_right_receive(rank):
    if rank == 0:
        return dist.send(torch.arange(3.0), 1, tag=4)
    with raises(ValueError, match="expects 8 bytes with tag 4 from rank 0, which has sent 12 with tag 4"):
        dist.recv(torch.empty(2), 0, tag=4)
    with raises(ValueError, match="with tag 5"):
        dist.recv(torch.empty(3), 0, tag=5)
    dist.recv(tensor := torch.empty(3), 0, tag=4)
    assert tensor.tolist() == [0, 1, 2]


def a_wait_ends_at_its_timeout_or_at_a_signal_and_can_be_made_again(rank):
    tensor = torch.tensor([rank + 1.0])
    if rank == 0:
        work = dist.irecv(tensor, 1)
        with raises(dist.DistBackendError, match="timed out"):
            work.wait(timedelta(milliseconds=1))
        assert not work.is_completed()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            work.wait()
    dist.barrier()
    work.wait() if rank == 0 else dist.send(tensor, 0)
    assert tensor.item() == 2


def a_callback_may_wait_for_a_further_collective(_rank):
    def again(done):
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    assert dist.all_reduce(ones(1), async_op=True).get_future().then(again).wait().item() == 4


def destroyed_groups_make_room_for_new_ones(_rank):
    groups = [dist.new_group(), dist.new_group()]
    with raises(RuntimeError, match="room for 3 process groups"):
        dist.new_group()
    for _ in range(70):  # more than there can be teams
        dist.destroy_process_group(old := groups.pop(0))
        groups.append(dist.new_group())
        expect_to_work(groups[-1])
    with raises(RuntimeError, match="has been destroyed"):
        old.allreduce([ones(1)])
    with raises(ValueError, match="only the first"):
        dist.new_group(pg_options=kshmem.torch.Options(groups=9))
    with raises(TypeError, match="must be a kshmem.torch.Options"):
        dist.new_group(pg_options={"groups": 9})


@on_pes(2, init=False)
def test_groups_refuse_bad_input_and_go_on():
    rank = join(2, groups=3, buffer_bytes=4096)
    cases = [
        bad_arguments_raise_and_the_group_goes_on,
        a_message_of_another_size_or_tag_stays_for_the_right_receive,
        a_wait_ends_at_its_timeout_or_at_a_signal_and_can_be_made_again,
        a_callback_may_wait_for_a_further_collective,
        destroyed_groups_make_room_for_new_ones,
    ]
    run_cases(cases, rank)
    dist.destroy_process_group()
    join(2)
    expect_to_work()
    kshmem.finalize()
    with raises(RuntimeError, match="finalized"):
        dist.barrier()
    dist.destroy_process_group()


def peers_load_and_store_each_others_tensors(rank):
    tensor = symmetric.empty(4, 5, dtype=torch.int32, device=DEVICE).fill_(rank + 1)
    handle = symmetric.rendezvous(tensor, dist.group.WORLD)
    assert kshmem.is_symmetric(tensor) and symmetric.get_backend(tensor.device) == "KSHMEM"
    assert (handle.rank, handle.world_size, handle.buffer_size) == (rank, 2, 80)
    assert handle.buffer_ptrs[rank] == tensor.data_ptr() and not handle.get_signal_pad(1 - rank).view(torch.int32).any()
    theirs = handle.get_buffer(1 - rank, (4, 5), torch.int32)
    for turn in range(20):
        handle.barrier()
        assert (theirs == 2 - rank + turn).all()
        handle.barrier(channel=turn % 2)
        theirs += 1
    handle.barrier()
    if rank == 0:
        theirs.fill_(-7)
        handle.put_signal(1, channel=3)
    else:
        handle.wait_signal(0, channel=3)
        assert (tensor == -7).all()
        with raises(ValueError, match="rank 2 is out of range"):
            handle.put_signal(2)
        with raises(ValueError, match="channel 9999 is out of range"):
            handle.barrier(channel=9999)


def a_signal_is_taken_once(rank):
    handle = symmetric.rendezvous(symmetric.empty(1), dist.group.WORLD)
    handle.put_signal(1 - rank)
    handle.wait_signal(1 - rank)
    with raises(dist.DistBackendError, match="timed out"):
        handle.wait_signal(1 - rank, timeout_ms=1)


def memory_is_reused_only_when_all_ranks_have_dropped_it(rank):
    gc.collect()
    tensor = symmetric.empty(1 << 20, device=DEVICE)
    address = tensor.data_ptr()
    if rank == 0:
        del tensor
    second = symmetric.empty(1 << 20, device=DEVICE)
    assert second.data_ptr() != address
    tensor = None
    assert symmetric.empty(1 << 20, device=DEVICE).data_ptr() == address


def a_subgroup_has_its_own_ranks_and_other_tensors_are_refused(rank):
    group, tensor = dist.new_group([1]), symmetric.empty(3, device=DEVICE)
    if rank == 1:
        handle = symmetric.rendezvous(tensor, group)
        assert (handle.rank, handle.buffer_ptrs) == (0, [tensor.data_ptr()])
        handle.barrier()
    with raises(ValueError, match="not symmetric"):
        symmetric.rendezvous(ones(3), dist.group.WORLD)


def a_kshmem_group_can_join_a_job_of_another_backend(rank):
    if rank == 0:
        with raises(RuntimeError, match="must have all ranks"):
            dist.new_group([0], backend="kshmem")
    else:
        dist.new_group([0], backend="kshmem")
    expect_to_work(dist.new_group(backend="kshmem"))
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    expect_to_work(dist.new_group(backend="kshmem"))


@on_pes(2, init=False)
def test_symmetric_memory():
    with raises(RuntimeError, match="init_process_group before"):
        kshmem.torch.use_symmetric_memory()
    rank = join(2, "gloo")
    kshmem.torch.use_symmetric_memory()
    cases = [
        memory_is_reused_only_when_all_ranks_have_dropped_it,
        peers_load_and_store_each_others_tensors,
        a_signal_is_taken_once,
        a_subgroup_has_its_own_ranks_and_other_tensors_are_refused,
        a_kshmem_group_can_join_a_job_of_another_backend,
    ]
    run_cases(cases, rank)
    dist.destroy_process_group()


def test_a_program_may_end_with_calls_under_way():
    program = f"""
        import atexit, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        import ranks, torch, torch.distributed as dist
        atexit.register(lambda: print("ended:", unmatched.is_completed(), summed[-1].item(), flush=True))
        unmatched = dist.irecv(torch.zeros(3), 1 - ranks.join(2))
        dist.all_reduce(summed := torch.ones(1 << 20), async_op=True)
    """
    assert run(program, env={"PYTHONUNBUFFERED": ""}).count("ended: True 2.0") == 2


@pytest.mark.parametrize("options", [{"groups": 0}, {"groups": "8"}, {"buffer_bytes": 1e6}, {"groups": True}])
def test_options_are_whole_numbers(options):
    with raises(ValueError, match="whole number"):
        kshmem.torch.Options(**options)


def test_a_missing_compiler_is_named(tmp_path):
    settings = {"CXX": str(tmp_path / "no-compiler"), "TORCH_EXTENSIONS_DIR": str(tmp_path)}
    output = finish(start([sys.executable, "-m", "kshmem.torch"], settings), status=1)
    assert "needs Python's headers and a C++20 compiler" in output and "no-compiler" in output
