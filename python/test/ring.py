"""Joins the job in the way that the first argument names, and passes a number round a ring."""

import os
import sys

import kshmem

way = sys.argv[1] if len(sys.argv) > 1 else "launcher"
if way == "comm":
    from mpi4py import MPI

    kshmem.init(comm=MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank % 2))
elif way == "id":
    kshmem.init(unique_id=bytes.fromhex(sys.argv[2]), rank=int(sys.argv[3]), size=2)
elif way == "group":
    import torch.distributed

    torch.distributed.init_process_group("gloo")
    kshmem.init(torch.distributed.group.WORLD)
    assert kshmem.my_pe() == torch.distributed.get_rank()
    kshmem.finalize()
    kshmem.init()  # from torchrun's variables
    torch.distributed.destroy_process_group()
else:
    kshmem.init()

me, count = kshmem.my_pe(), kshmem.n_pes()
word = kshmem.zeros(1, "uint64")
kshmem.signal_op(word, 100 + me, (me + 1) % count)
kshmem.wait_until(word, "!=", 0)
os.write(1, f"PE {me} of {count} got {kshmem.atomic_fetch(word, me)}\n".encode())
