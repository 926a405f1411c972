#!/usr/bin/env python3
"""Trains ResNet-18 on Imagenette with fastnet and with PyTorch, by the same recipe and in turns.

Needs `. scripts/env`, torchvision and PyYAML. Prints each run's test accuracy and its wall time
from the start of the process to its end, and then the means.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
NET = ROOT / "configs/resnet18.cfg"
RECIPE = ROOT / "configs/resnet18-imagenette.yaml"
PEER = ROOT / "scripts/peers/torch_recipe.py"


class Result(NamedTuple):
    accuracy: float
    seconds: float

    def __str__(self) -> str:
        return f"{self.accuracy:7.2%}{self.seconds:8.1f} s"


def timed(command: list[object]) -> Result:
    start = time.perf_counter()
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if finished.returncode != 0:
        raise SystemExit(finished.stderr)
    return Result(json.loads(finished.stdout)["test_accuracy"], seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/CLASS/ and val/CLASS/")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="give PyTorch torch.compile")
    args = parser.parse_args()

    results: dict[str, list[Result]] = {"fastnet": [], "PyTorch": []}
    for seed in range(args.seeds):
        flags = ["--config", RECIPE, "--data", args.data, "--epochs", args.epochs, "--seed", seed]
        with tempfile.TemporaryDirectory() as run:
            commands = {
                "fastnet": ["fastnet", "train", NET, *flags, "--checkpoint-dir", run, "--json"],
                "PyTorch": [sys.executable, PEER, *flags, *(["--compile"] if args.compile else [])],
            }
            for name, command in commands.items():
                results[name].append(timed(command))
                print(f"{name}, seed {seed}: {results[name][-1]}", flush=True)

    ours, theirs = (Result(*map(statistics.mean, zip(*r, strict=True))) for r in results.values())
    print(f"fastnet, mean:   {ours}\nPyTorch, mean:   {theirs}")
    print(f"fastnet takes {ours.seconds / theirs.seconds:.2f} of PyTorch's time")


if __name__ == "__main__":
    main()
