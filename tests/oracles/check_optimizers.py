"""Repeats a few updates with PyTorch's optimizers, timm's LAMB and PyTorch's moving average.

Reads the JSON file that tests/optim/recipes_test.cpp writes. An update may accumulate several
batches, which need not have as many samples.
"""

import json
import sys
from functools import partial
from typing import Any

import torch
from timm.optim import Lamb
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "nesterov": partial(torch.optim.SGD, momentum=0.9, nesterov=True),
    "adamw": partial(torch.optim.AdamW),
    "lamb": partial(Lamb, max_grad_norm=None),
}


def check(run: dict[str, Any]) -> None:
    def tensors_of(flat: list[float]) -> list[torch.Tensor]:
        return [torch.tensor(flat[at : at + size]) for at, size, _ in run["tensors"]]

    model = torch.nn.ParameterList(tensors_of(run["first"]))
    decays = [decay for _, _, decay in run["tensors"]]
    groups = [{"params": [p], "weight_decay": d} for p, d in zip(model, decays, strict=True)]
    optimizer = OPTIMIZERS[run["optimizer"]](groups, lr=0.01)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(run["ema"]))
    for gradients in run["updates"]:
        optimizer.zero_grad()
        for gradient, samples in zip(gradients, run["samples"], strict=True):
            share = samples / sum(run["samples"])
            torch.autograd.backward(list(model), [share * part for part in tensors_of(gradient)])
        optimizer.step()
        average.update_parameters(model)

    print(run["optimizer"], "with batches of", run["samples"], file=sys.stderr)
    for name, theirs in (("weights", model), ("average", average.module)):
        torch.testing.assert_close(tensors_of(run[name]), list(theirs), rtol=1e-4, atol=1e-6)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        for run in json.load(file):
            check(run)
    print("all agree")


if __name__ == "__main__":
    main()
