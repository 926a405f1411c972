"""Checks the shipped networks against torchvision, and single layers against PyTorch.

Each line gives fastnet's errors, with PyTorch's own in float32 in brackets. torch_parity.py has the
method and the bounds.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
import torchvision
from torch_layers import LAYERS, SIZE, around
from torch_parity import compare, failures, may_be_a_kink

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
NETWORKS = sorted({cfg.stem for cfg in CONFIGS.glob("*.cfg")} & {*torchvision.models.list_models()})


def check(name: str, args: argparse.Namespace) -> bool:
    torch.set_num_threads(args.threads)
    if name in LAYERS:
        (cfg, model), size = around(name), SIZE
    else:
        # A data set of one batch cannot have 1000 classes.
        cfg = (CONFIGS / f"{name}.cfg").read_text().replace("outputs=1000", "outputs=10")
        model, size = torchvision.models.get_model(name, num_classes=10), (args.side, args.side)
    for seed in range(args.draws):
        try:
            with tempfile.TemporaryDirectory() as folder:
                errors = compare(Path(folder), cfg, model, size, args.batch_size, args.device, seed)
        except Exception as error:  # noqa: BLE001 (one failure must not hide the rest)
            print(f"FAILED {name}: {error!r}", flush=True)
            return False
        figures = ", ".join(f"{key} {ours:.0e} ({own:.0e})" for key, (ours, own) in errors.items())
        again = may_be_a_kink(errors) and seed + 1 < args.draws
        verdict = "ok" if not failures(errors) else "drawing again" if again else "FAILED"
        print(f"{verdict} {name}: {figures}", flush=True)
        if not again:
            break
    return not failures(errors)


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="networks, layer types, or `layers`; default: all")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--side", type=int, default=224, help="of the networks' images")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument(
        "--draws", type=int, default=3, help="of weights, if a ReLU may have flipped"
    )
    parser.add_argument("--jobs", type=int, default=min(cores, 4), help="checks to run at once")
    args = parser.parse_args()
    args.threads = max(1, cores // args.jobs // 2)

    asked = set(args.names or [*NETWORKS, "layers"])
    names = [name for name in reversed(NETWORKS) if name in asked]  # the slowest, VGG, first
    names += [layer for layer in LAYERS if asked & {"layers", layer.split()[0]}]
    if not names:
        parser.error(f"name layers or some of {', '.join(NETWORKS)}")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        results = list(pool.map(partial(check, args=args), names))
    print(f"{sum(results)} of {len(results)} match")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
