"""Times torch.distributed's all-reduce over kshmem and, in the same run, over NCCL, or over gloo if there is no GPU."""

import os
import statistics
import time

import torch
import torch.distributed as dist

import kshmem.torch  # noqa: F401

SIZES = {"8 KiB": 8 << 10, "256 KiB": 256 << 10, "16 MiB": 16 << 20}


def microseconds(group, tensor, calls):
    """Those of one call in a series, on the slowest rank."""
    dist.barrier()
    began = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor, group=group)
    if tensor.is_cuda:
        torch.cuda.synchronize()
    taken = torch.tensor(time.perf_counter() - began)
    dist.all_reduce(taken, dist.ReduceOp.MAX)
    return taken.item() / calls * 1e6


def main():
    device, peer = ("cuda", "nccl") if torch.cuda.is_available() else ("cpu", "gloo")
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo")
    groups = [dist.new_group(backend=name) for name in ("kshmem", peer)]
    report = [f"{'all-reduce, us':16}{'kshmem':>10}{peer:>10}  kshmem is faster by"]
    for name, size in SIZES.items():
        tensor = torch.empty(size // 4, device=device)
        for group in groups:
            dist.all_reduce(tensor.fill_(dist.get_rank() + 1), group=group)
            assert (tensor == sum(range(dist.get_world_size() + 1))).all(), f"{dist.get_backend(group)} is wrong"
        calls = max(3, int(20_000 / max(microseconds(group, tensor.zero_(), 3) for group in groups)))
        runs = [[microseconds(group, tensor, calls) for group in groups] for _ in range(7)]
        ours, theirs = map(statistics.median, zip(*runs))
        report.append(f"{name:16}{ours:10.1f}{theirs:10.1f}  {theirs / ours:.2f}")
    if dist.get_rank() == 0:
        print("\n".join(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
