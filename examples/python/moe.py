"""A mixture-of-experts layer whose experts are spread over the ranks. Tokens reach them by uneven all-to-alls.

Its output and its gradients are checked against a layer that has all experts.

torchrun --nproc-per-node 2 moe.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed._functional_collectives import all_to_all_single_autograd

import kshmem.torch  # noqa: F401 - it adds the backend

TOKENS, WIDTH, EXPERTS_A_RANK, CHOICES = 512, 128, 4, 2


def route(router: nn.Module, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each token, the weights and the numbers of its experts."""
    scores, chosen = router(tokens).topk(CHOICES)
    return scores.softmax(-1), chosen


def spread_layer(router: nn.Module, own_experts: list[nn.Module], tokens: torch.Tensor) -> torch.Tensor:
    ranks, world = dist.get_world_size(), dist.group.WORLD
    assert world is not None
    weights, chosen = route(router, tokens)
    by_expert = chosen.flatten().argsort()

    # Each rank learns how many tokens each other has for each of its experts.
    sent = chosen.flatten().bincount(minlength=ranks * EXPERTS_A_RANK)
    received = torch.empty_like(sent)
    dist.all_to_all_single(received, sent)
    sent_rows, received_rows = (counts.view(ranks, -1).sum(1).tolist() for counts in (sent, received))

    arrived = all_to_all_single_autograd(tokens[by_expert // CHOICES], received_rows, sent_rows, world)
    runs = torch.split(arrived, received.tolist())  # by sender, and then by expert
    results = torch.cat([own_experts[place % EXPERTS_A_RANK](run) for place, run in enumerate(runs)])
    returned: torch.Tensor = all_to_all_single_autograd(results, sent_rows, received_rows, world)
    return (returned[by_expert.argsort()].view(-1, CHOICES, WIDTH) * weights[..., None]).sum(1)


def whole_layer(router: nn.Module, experts: list[nn.Module], tokens: torch.Tensor) -> torch.Tensor:
    weights, chosen = route(router, tokens)
    results = torch.stack([expert(tokens) for expert in experts], dim=1)
    return (results.take_along_dim(chosen[..., None], dim=1) * weights[..., None]).sum(1)


def main() -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group("kshmem")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    router = nn.Linear(WIDTH, ranks * EXPERTS_A_RANK).to(device)
    experts: list[nn.Module] = [
        nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)).to(device)
        for _ in range(ranks * EXPERTS_A_RANK)
    ]
    torch.manual_seed(1 + rank)
    tokens = torch.randn(TOKENS + 37 * rank, WIDTH, device=device, requires_grad=True)

    output = spread_layer(router, experts[rank * EXPERTS_A_RANK : (rank + 1) * EXPERTS_A_RANK], tokens)
    expected = whole_layer(router, experts, tokens)
    torch.testing.assert_close(output, expected)
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), tokens) for result in (output, expected)))
    if rank == 0:
        print(f"moe: on {device.type}, {len(experts)} experts on {ranks} ranks give the right output and gradients")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
