"""One Triton kernel gathers the rows of A from all PEs and multiplies them by B, each band as soon as it has arrived.

torchrun --nproc-per-node 2 allgather_matmul.py

Without a GPU, set TRITON_INTERPRET=1 and KSHMEM_PLATFORM=cpu.
"""

import torch
import triton.language as tl  # type: ignore[import-untyped]
from torch.utils.dlpack import from_dlpack

import kshmem
import kshmem.triton as device

ROWS, COLUMNS, DEPTH = 256, 256, 256  # each PE has so many rows of A
TILE, ROUNDS = 64, 3


@device.jit
def allgather_matmul(
    own_a: tl.tensor,
    all_a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    signals: tl.tensor,
    tickets: tl.tensor,
    turn: tl.tensor,
    BANDS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Each PE has BANDS bands of TILE rows. The first programs send one each, and the others compute a tile of C."""
    me, pes = device.my_pe(), device.n_pes()
    # Tasks go by the order in which programs start, so those that wait never keep a sender off the GPU.
    task = tl.atomic_add(tickets, 1)
    if task < pes * BANDS:
        band = me * BANDS + task % BANDS
        source = own_a + task % BANDS * TILE * DEPTH
        to = (me + task // BANDS) % pes
        device.put_signal(all_a + band * TILE * DEPTH, source, TILE * DEPTH, signals + band, turn, to)
    else:
        tile = task - pes * BANDS
        step = tile // (COLUMNS // TILE)
        band = (me + pes - step // BANDS) % pes * BANDS + step % BANDS  # in the order in which they come
        device.wait_until(signals + band, "==", turn)

        rows = band * TILE + tl.arange(0, TILE)[:, None]
        columns = tile % (COLUMNS // TILE) * TILE + tl.arange(0, TILE)[None, :]
        product = tl.zeros((TILE, TILE), tl.float32)
        for first in range(0, DEPTH, TILE):
            inner = first + tl.arange(0, TILE)
            left = tl.load(all_a + rows * DEPTH + inner[None, :])
            product = tl.dot(left, tl.load(b + inner[:, None] * COLUMNS + columns), product)
        tl.store(c + rows * COLUMNS + columns, product)


def matrix(seed: int, rows: int, columns: int) -> torch.Tensor:
    """Its numbers are small integers, so that the product is exact."""
    return torch.randint(-4, 5, (rows, columns), generator=torch.Generator().manual_seed(seed)).half()


def main() -> None:
    kshmem.init()
    me, pes, bands = kshmem.my_pe(), kshmem.n_pes(), ROWS // TILE
    own_a = from_dlpack(kshmem.empty((ROWS, DEPTH), torch.float16, "gpu"))
    all_a = from_dlpack(kshmem.empty((pes * ROWS, DEPTH), torch.float16, "gpu"))
    signals = from_dlpack(kshmem.zeros(pes * bands, torch.int64, "gpu"))
    place = all_a.device
    if place.type == "cuda":
        torch.cuda.set_device(place)
    b = matrix(me, DEPTH, COLUMNS)
    c = torch.empty(pes * ROWS, COLUMNS, device=place)

    for turn in range(1, ROUNDS + 1):
        a = matrix(1000 * turn, pes * ROWS, DEPTH)
        own_a.copy_(a[me * ROWS : (me + 1) * ROWS])
        tickets = torch.zeros(1, dtype=torch.int32, device=place)
        programs = pes * bands * (1 + COLUMNS // TILE)
        allgather_matmul[(programs,)](own_a, all_a, b.to(place), c, signals, tickets, turn, bands, COLUMNS, DEPTH, TILE)
        assert torch.equal(c.cpu(), a.float() @ b.float()), f"the product is wrong in round {turn}"
        kshmem.barrier()  # the next round overwrites all_a
    if me == 0:
        print(f"allgather_matmul: on {place.type}, {ROUNDS} products of {pes * ROWS} rows from {pes} PEs are right")


if __name__ == "__main__":
    main()
