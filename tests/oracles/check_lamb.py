"""Repeats a few updates with timm's LAMB and PyTorch's moving average, and compares the weights.

Reads the JSON file that tests/optim/recipes_test.cpp writes.
"""

import json
import sys

import torch
from timm.optim import Lamb
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        run = json.load(file)

    def tensors_of(flat: list[float]) -> list[torch.Tensor]:
        return [torch.tensor(flat[at : at + size]) for at, size, _ in run["tensors"]]

    model = torch.nn.ParameterList(tensors_of(run["first"]))
    decays = [decay for _, _, decay in run["tensors"]]
    groups = [{"params": [p], "weight_decay": d} for p, d in zip(model, decays, strict=True)]
    optimizer = Lamb(groups, lr=0.01, max_grad_norm=None)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(run["ema"]))
    for gradient in run["gradients"]:
        for parameter, part in zip(model, tensors_of(gradient), strict=True):
            parameter.grad = part
        optimizer.step()
        average.update_parameters(model)

    for name, theirs in (("weights", model), ("average", average.module)):
        torch.testing.assert_close(tensors_of(run[name]), list(theirs), rtol=1e-4, atol=1e-6)
    print("all agree")


if __name__ == "__main__":
    main()
