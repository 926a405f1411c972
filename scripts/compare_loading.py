#!/usr/bin/env python3
"""Times configs/imagenet.cfg on JPEG folders and on a packed file, beside PyTorch's DataLoader.

Needs a GPU, `. scripts/env`, torchvision and scikit-image, and 5 GB in the temporary folder.
Prints images a second. The DataLoader only delivers batches to the GPU, and trains nothing.
With --augmented it times configs/resnet50.cfg instead, with every augmentation and with none.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import skimage.data
import torch
from PIL import Image
from torchvision import datasets
from torchvision.io import decode_image
from torchvision.transforms import v2

NET = Path(__file__).resolve().parents[1] / "configs/imagenet.cfg"
RESNET = NET.with_name("resnet50.cfg")
EVERY_AUGMENTATION = (
    "--crop resized --vflip --augment rand --jitter 0.4 --hue 0.1 --erase 0.25"
    " --mixup 0.2 --cutmix 1"
)
CORES = len(os.sched_getaffinity(0))
CLASSES = 1000
IMAGES_PER_CLASS = 20
BATCH = 128


def write_photographs(folder: Path) -> None:
    """500x375 cuts of real photographs at quality 92. Each class links to one of them."""
    sources = (skimage.data.astronaut, skimage.data.coffee, skimage.data.rocket)
    photographs = [Image.fromarray(source()) for source in sources]

    def write_class(label: int) -> None:
        rng = random.Random(label)
        photograph = rng.choice(photographs)
        x, y = rng.randint(0, photograph.width - 500), rng.randint(0, photograph.height - 375)
        first = folder / f"train/{label}/0.jpg"
        first.parent.mkdir(parents=True)
        photograph.crop((x, y, x + 500, y + 375)).save(first, quality=92)
        for i in range(1, IMAGES_PER_CLASS):
            first.with_stem(str(i)).hardlink_to(first)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_class, range(CLASSES)))


def fastnet(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = ["fastnet", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return result


def report(name: str, rate: float, remark: str = "") -> None:
    print(f"{name:34}{rate:8.0f}  {remark}", flush=True)


def report_training(name: str, data: Path, steps: int, flags: str, net: Path = NET) -> None:
    """The median over the second half of the run, so that start-up and first reads are left out."""
    with tempfile.TemporaryDirectory() as run:
        flags += "" if "--crop" in flags else " --crop random"
        flags += f" --input 3x224x224 --mirror --rate-scale 0.01 --stop-after {steps}"
        flags += f" --report-every 50 --save-every {steps} --test-every {10 * steps}"
        log = fastnet("train", net, "--data", data, "--checkpoint-dir", run, *flags.split()).stderr
        lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
        rate = statistics.median(r["images_per_second"] for r in lines if r["step"] > steps / 2)
    method = next((line for line in log.splitlines() if "images are streamed" in line), "")
    report(name, rate, method)


def report_data_loader(folder: Path, decoder: str) -> None:
    """A worker for each core, and bytes rather than floats. The first batches are left out."""
    crop = [v2.Resize(256), v2.RandomCrop(224), v2.RandomHorizontalFlip()]
    if decoder == "Pillow":
        images = datasets.ImageFolder(folder / "train", v2.Compose([*crop, v2.PILToTensor()]))
    else:
        images = datasets.ImageFolder(folder / "train", v2.Compose(crop), loader=decode_image)
    loader = torch.utils.data.DataLoader(images, BATCH, True, num_workers=CORES, pin_memory=True)
    arrivals = []
    for batch, _ in itertools.islice(loader, 8 * CORES):
        batch.cuda(non_blocking=True)
        arrivals.append(time.perf_counter())
    warm = arrivals[2 * CORES - 1 :]
    report(f"DataLoader, {decoder}", BATCH * (len(warm) - 1) / (warm[-1] - warm[0]))


def report_bench(net: Path) -> None:
    bench = fastnet("bench", net, "--input", "3x224x224", "--classes", CLASSES, "--json")
    report("fastnet bench", json.loads(bench.stdout)["images_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--augmented", action="store_true")
    augmented = parser.parse_args().augmented
    with tempfile.TemporaryDirectory() as scratch:
        folder, packed = Path(scratch, "photographs"), Path(scratch, "packed")
        write_photographs(folder)
        report_bench(RESNET if augmented else NET)
        if augmented:
            flags = f"--resident-mb 0 {EVERY_AUGMENTATION}"
            report_training("JPEG folders, augmented", folder, 250, flags, RESNET)
            return
        report_training("JPEG folders", folder, 400, "--resident-mb 0")
        report_training(
            "JPEG folders, --gpu-loading off", folder, 200, "--resident-mb 0 --gpu-loading off"
        )
        fastnet("pack", folder, packed)
        report_training("packed file", packed, 800, "--resident-mb 0")
        report_training("packed file, resident", packed, 400, "")
        report_data_loader(folder, "Pillow")
        report_data_loader(folder, "torchvision.io")


if __name__ == "__main__":
    main()
