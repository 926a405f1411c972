"""Trains torchvision's ResNet-18 by a recipe file of fastnet's, and prints its test accuracy.

The DataLoader's workers deliver bytes. The GPU normalises and mixes them, and computes in bf16,
channels last, with fused SGD. What the file leaves to configs/resnet18.cfg is a constant here.
"""

import argparse
import json
import math
import os
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader
from torchvision import datasets, models
from torchvision.transforms import InterpolationMode, v2

Recipe = dict[str, Any]

MEAN = [123.675, 116.28, 103.53]
STD = [58.395, 57.12, 57.375]
MOMENTUM = 0.9
WEIGHT_DECAY = 1e-4
WARMUP = 0.05
LABEL_SMOOTHING = 0.1


def make_loaders(data: Path, recipe: Recipe, workers: int) -> tuple[DataLoader, DataLoader]:
    training = [
        v2.RandomResizedCrop(recipe["train-size"]),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
        v2.PILToTensor(),
        v2.RandomErasing(recipe["erase"], value=[round(level) for level in MEAN], inplace=True),
    ]
    side = int(recipe["input"].split("x")[-1])
    testing = [v2.Resize(recipe["resize"]), v2.CenterCrop(side), v2.PILToTensor()]

    def loader(split: str, transforms: list[v2.Transform]) -> DataLoader:
        return DataLoader(
            datasets.ImageFolder(data / split, v2.Compose(transforms)),
            recipe["batch-size"],
            shuffle=split == "train",
            num_workers=workers,
            pin_memory=True,
            persistent_workers=True,
        )

    return loader("train", training), loader("val", testing)


def make_optimizer(model: nn.Module, lr: float) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.ndim == 1]},
    ]
    return torch.optim.SGD(groups, lr, MOMENTUM, nesterov=True, fused=True)


class Normalize(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(STD).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        images = images.to(self.mean.device, non_blocking=True)
        return (images.contiguous(memory_format=torch.channels_last) - self.mean) / self.std


def train(loader: DataLoader, recipe: Recipe, device: str, compiled: bool) -> nn.Module:
    """Gives the moving average of the model."""
    classes = len(loader.dataset.classes)
    model = models.resnet18(num_classes=classes, zero_init_residual=True)
    model.to(device, memory_format=torch.channels_last)
    ema = get_ema_multi_avg_fn(recipe["ema"])
    average = AveragedModel(model, multi_avg_fn=ema, use_buffers=True)
    forward = torch.compile(model) if compiled else model
    normalize = Normalize().to(device)
    mixup = v2.MixUp(alpha=float(recipe["mixup"]), num_classes=classes)
    cutmix = v2.CutMix(alpha=float(recipe["cutmix"]), num_classes=classes)
    mix = v2.RandomChoice([mixup, cutmix])

    steps = recipe["epochs"] * len(loader)
    optimizer = make_optimizer(model, recipe["lr"])
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: (
            min(1, (step + 1) / (WARMUP * steps)) * math.cos(math.pi / 2 * step / steps) ** 2
        ),
    )
    for _ in range(recipe["epochs"]):
        for images, labels in loader:
            inputs, targets = mix(normalize(images), labels.to(device, non_blocking=True))
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                logits = forward(inputs)
                loss = nn.functional.cross_entropy(logits, targets, label_smoothing=LABEL_SMOOTHING)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            average.update_parameters(model)
    return average


@torch.inference_mode()
def accuracy(model: nn.Module, loader: DataLoader, device: str) -> float:
    model.eval()
    normalize = Normalize().to(device)
    right = torch.zeros((), device=device)
    for images, labels in loader:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            predicted = model(normalize(images)).argmax(1)
        right += (predicted == labels.to(device, non_blocking=True)).sum()
    return float(right) / len(loader.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()

    recipe = yaml.safe_load(args.config.read_text()) | {"epochs": args.epochs}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    training, testing = make_loaders(args.data, recipe, args.workers)
    model = train(training, recipe, device, args.compile)
    print(json.dumps({"test_accuracy": accuracy(model, testing, device)}))


if __name__ == "__main__":
    main()
