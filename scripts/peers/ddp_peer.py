"""PyTorch's side of scripts/compare_hosts.py: DistributedDataParallel over gloo, under mpirun.

Its layers have the sizes and the sleeps of fastnet's, and rank 0 prints the batches per second.
"""

import json
import os
import random
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

WARM_UP_STEPS = 3  # it regroups its buckets after the first


class Timer:
    """A busy machine wakes a sleeper late, so each sleep is shortened by the last one's excess."""

    owed = 0.0

    @classmethod
    def sleep(cls, seconds: float) -> None:
        cls.owed += seconds
        start = time.monotonic()
        time.sleep(max(0.0, cls.owed))
        cls.owed -= time.monotonic() - start


class Sleep(torch.autograd.Function):
    """Passes its input on after a third of its time, and gives gradients after the rest."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, seconds: float) -> torch.Tensor:
        ctx.shape, ctx.seconds = weight.shape, seconds
        Timer.sleep(seconds / 3)
        return x.clone()

    @staticmethod
    def backward(ctx: Any, *dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        Timer.sleep(ctx.seconds * 2 / 3)
        return dy[0], torch.full(ctx.shape, 1e-4), None


class Sleeper(torch.nn.Module):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(torch.zeros(size) for size in sizes)

    def forward(self, x: torch.Tensor, step_seconds: float) -> torch.Tensor:
        for weight in self.weights:
            x = Sleep.apply(x, weight, step_seconds / len(self.weights))
        return x


def main() -> None:
    task = json.loads(sys.argv[1])
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{task['store']}", rank=rank, world_size=size)
    model = DistributedDataParallel(
        Sleeper(task["sizes"]), bucket_cap_mb=task["bucket_mb"], gradient_as_bucket_view=True
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    start = 0.0
    for step in range(WARM_UP_STEPS + task["steps"]):
        if step == WARM_UP_STEPS:
            start = time.monotonic()
        slow = step >= WARM_UP_STEPS and random.random() < task["straggler_probability"]
        seconds = task["step_seconds"] * (task["straggler_factor"] if slow else 1)
        optimizer.zero_grad()
        model(torch.zeros(1), seconds).sum().backward()
        optimizer.step()
    if rank == 0:
        print(size * task["steps"] / (time.monotonic() - start))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
