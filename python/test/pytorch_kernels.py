"""Kernels that know only PyTorch's own wrappers of NVSHMEM. `kshmem.triton.serve_pytorch` comes before this."""

import torch.distributed._symmetric_memory._nvshmem_triton as nvshmem
import triton
import triton.language as tl


@triton.jit
def only_a_barrier():
    nvshmem.barrier_all()


@nvshmem.requires_nvshmem
@triton.jit
def every_wrapper(data, signal, flag, count):
    """For two PEs. `data` has rows of `count`, of which the first is full."""
    equal, set_to, world = 0, 9, 0
    pe = (nvshmem.my_pe() + 1) % nvshmem.n_pes()
    nvshmem.barrier_all()
    nvshmem.put(data + count, data, count, pe)
    nvshmem.fence()
    nvshmem.signal_op(signal.to(tl.int64), tl.full((), 1, tl.int64), set_to, pe)
    nvshmem.get(data + 2 * count, data, count, pe)
    nvshmem.get_nbi(data + 3 * count, data, count, pe)
    nvshmem.putmem_signal_block(data + 4 * count, data, 4 * count, signal + 1, count, set_to, pe)
    nvshmem.quiet()
    nvshmem.wait_until(flag, equal, 0)
    nvshmem.signal_wait_until(signal, equal, tl.full((), 1, tl.int64))
    nvshmem.signal_wait_until(signal + 1, equal, count)
    nvshmem.sync_all()
    nvshmem.broadcast(world, data + 5 * count, data, count, 1)
    nvshmem.alltoall(world, data + 6 * count, data, count // 2)
    nvshmem.reduce(world, data + 7 * count, data, count, "sum")
