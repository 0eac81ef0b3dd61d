"""Trains a small model with DistributedDataParallel over kshmem, and checks the losses against those over gloo.

torchrun --nproc-per-node 2 data_parallel.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import kshmem.torch  # noqa: F401 - it adds the backend

STEPS, BATCH, FEATURES, HIDDEN = 30, 64, 32, 256


def train(group: dist.ProcessGroup | None, device: torch.device) -> torch.Tensor:
    """Returns each step's loss, averaged over the ranks."""
    torch.manual_seed(0)
    truth = torch.randn(FEATURES, 1) / FEATURES**0.5
    # From here on the ranks differ: in their data, and in their weights until rank 0's are broadcast.
    torch.manual_seed(1 + dist.get_rank())
    layers = nn.Sequential(
        nn.Linear(FEATURES, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 1)
    )
    model = DistributedDataParallel(layers.to(device), process_group=group, bucket_cap_mb=0.1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    losses = torch.zeros(STEPS, device=device)
    for step in range(STEPS):
        inputs = torch.randn(BATCH, FEATURES)
        loss = nn.functional.mse_loss(model(inputs.to(device)), (inputs @ truth).to(device))
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        losses[step] = loss.detach()
    dist.all_reduce(losses, group=group)
    return losses.cpu() / dist.get_world_size()


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group("kshmem")

    losses = train(None, device)
    torch.testing.assert_close(losses, train(dist.new_group(backend="gloo"), device), rtol=1e-4, atol=0)
    assert losses[-1] < losses[0] / 4, "the model has not learnt"
    if dist.get_rank() == 0:
        print(f"data_parallel: on {device.type}, the loss fell from {losses[0]:.4f} to {losses[-1]:.4f}, as with gloo")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
