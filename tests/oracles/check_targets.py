"""Makes a multi-label task and a regression from Fashion-MNIST, and follows each through fastnet.

    check_targets.py FASHION_MNIST DEVICE

Each must learn under mpirun, resume bit for bit, score as scikit-learn does on the same
predictions, and predict the same through ONNX Runtime. It writes into the working directory.
"""

import gzip
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from PIL import Image
from sklearn import metrics  # type: ignore[import-untyped]

TRAIN, TEST = 3000, 500
NETWORK = """[DEFAULT]
type=conv
channels=auto
filterSize=3
stride=2
initW=he
optimizer=adamw
epsW=cosine[base=0.004]
epsB=cosine[base=0.004]
momW=0.9
momB=0.9
wc=0.01
[image]
type=data
dataIdx=0
mean=73
std=90
[label]
type=data
dataIdx=1
[conv1]
inputs=image
filters=8
neuron=relu
[conv2]
filters=16
neuron=relu
[hidden]
type=fc
outputs=64
neuron=relu
[head]
type=fc
outputs={outputs}
initW=0.01
[probs]
type=softmax
[loss]
type=cost.logreg
inputs=label,probs
coeff=1
"""


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def pairs(images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two garments side by side, labelled with the kinds of both."""
    count = TRAIN + TEST
    hot = np.eye(10, dtype=int)[labels[: 2 * count]]
    return np.concatenate([images[:count], images[count : 2 * count]], 2), hot[:count] | hot[count:]


def turned(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Garments turned by up to 45 degrees, with that angle and their mean brightness."""
    angles = np.random.default_rng(0).uniform(-45, 45, TRAIN + TEST)
    pictures = [Image.fromarray(images[i]).rotate(angle) for i, angle in enumerate(angles)]
    pixels = np.stack([np.asarray(picture) for picture in pictures])
    return pixels, np.stack([angles, pixels.mean(axis=(1, 2))], 1).round(2)


def write_table(folder: Path, pixels: np.ndarray, targets: np.ndarray) -> None:
    (folder / "images").mkdir(parents=True)
    rows = [["file", "split", *(f"t{i}" for i in range(targets.shape[1]))]]
    for i, (image, row) in enumerate(zip(pixels, targets, strict=True)):
        Image.fromarray(image).save(folder / f"images/{i}.png")
        rows.append([f"{i}.png", "train" if i < TRAIN else "test", *map(str, row)])
    (folder / "labels.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    (folder / "net.cfg").write_text(NETWORK.format(outputs=targets.shape[1]))


def label_scores(truth: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    return {
        "mean_average_precision": metrics.average_precision_score(truth, given),
        "f1_micro": metrics.f1_score(truth, given > 0.5, average="micro"),
        "f1_macro": metrics.f1_score(truth, given > 0.5, average="macro"),
        "subset_accuracy": metrics.accuracy_score(truth, given > 0.5),
    }


def number_scores(truth: np.ndarray, given: np.ndarray) -> dict[str, Any]:
    return {
        "mean_absolute_error": metrics.mean_absolute_error(truth, given),
        "mean_squared_error": metrics.mean_squared_error(truth, given),
        "r2": metrics.r2_score(truth, given),
    }


def check(name: str, pixels: np.ndarray, targets: np.ndarray, device: str) -> dict[str, Any]:
    folder = Path(name)
    write_table(folder, pixels, targets)

    def fastnet(arguments: str, ranks: int = 0) -> str:
        mpirun = f"mpirun --oversubscribe --bind-to none -n {ranks}" if ranks else ""
        command = f"{mpirun} fastnet {arguments}".split()
        return subprocess.check_output(command, cwd=folder, text=True)

    compute = f"--device {device} --threads 1"
    train = f"train net.cfg --data labels.csv --target t* --batch-size 32 {compute}"
    fastnet(f"{train} --epochs 5 --checkpoint-dir run", ranks=3)
    exact = f"{train} --mode sync --deterministic --epochs 1"
    fastnet(f"{exact} --checkpoint-dir whole", ranks=2)
    fastnet(f"{exact} --checkpoint-dir halves --stop-after 20", ranks=2)
    fastnet(f"{exact} --checkpoint-dir halves", ranks=2)
    for file in ("latest/weights.safetensors", "latest/state.safetensors"):
        assert (folder / "whole" / file).read_bytes() == (folder / "halves" / file).read_bytes()

    compute += " --precision fp32 --json"
    ours: dict[str, Any] = json.loads(fastnet(f"eval run {compute}"))
    files = " ".join(f"images/{i}.png" for i in range(TRAIN, TRAIN + TEST))
    key, score = ("values", number_scores) if name == "numbers" else ("probabilities", label_scores)
    rows = json.loads(fastnet(f"predict run {files} {compute}"))["predictions"]
    given = np.array([row[key] for row in rows])
    for figure, theirs in score(targets[TRAIN:], given).items():
        print(f"{name}: {figure} is {ours[figure]:.6f}, and {theirs:.6f} in scikit-learn")
        np.testing.assert_allclose(ours[figure], theirs, rtol=1e-5)

    fastnet("export run net.onnx")
    session = onnxruntime.InferenceSession(folder / "net.onnx", providers=["CPUExecutionProvider"])
    exported = session.run([key], {"image": pixels[TRAIN:, None].astype(np.float32)})[0]
    np.testing.assert_allclose(exported, given, atol=1e-3)
    return ours


def main(fashion: Path, device: str) -> None:
    images = read_idx(fashion / "train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read_idx(fashion / "train-labels-idx1-ubyte.gz", 8)
    assert check("labels", *pairs(images, labels), device)["mean_average_precision"] > 0.7
    assert check("numbers", *turned(images), device)["r2"] > 0.8


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
