"""Checks fastnet's files against outside libraries, going by the manual's account of the formats.

It runs in a folder that has a `net.cfg` with the layers conv1, fc2 and fc3.
"""

import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import yaml
from messy_images import messy_images, pillow_decode
from PIL import Image
from safetensors.numpy import load_file


def fastnet(arguments: str) -> None:
    subprocess.run(["fastnet", *arguments.split()], check=True, stdout=subprocess.DEVNULL)


def read_packed(path: Path) -> np.ndarray:
    """Every image, training split first."""
    data = path.read_bytes()
    magic, version, checksum, index = struct.unpack_from("<8sIIQ", data)
    assert (magic, version, checksum) == (b"FASTPACK", 2, zlib.crc32(data[index:]))
    channels, height, width = struct.unpack_from("<3i", data, index)
    size = channels * height * width
    alignment = 4096 if size >= 32768 else 64
    stride = -(-size // alignment) * alignment
    rows = np.frombuffer(data[4096:index], np.uint8).reshape(-1, stride)
    return rows[:, :size].reshape(-1, height, width, channels)


def check_images() -> None:
    """Photograph-sized files of every kind, decoded, scaled and cut to 256x256."""
    images = dict(sorted(messy_images(375, 500).items()))
    for split in ("train", "val"):
        folder = Path("photos", split, "all")
        folder.mkdir(parents=True)
        for name, data in images.items():
            (folder / name).write_bytes(data)
    fastnet("pack photos photos.pack")
    packed = read_packed(Path("photos.pack"))[: len(images)]
    for (name, data), ours in zip(images.items(), packed, strict=True):
        image = pillow_decode(data)
        width, height = (side * 256 // min(image.size) for side in image.size)
        scaled = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
        theirs = scaled[(height - 256) // 2 :, (width - 256) // 2 :][:256, :256]
        assert np.abs(ours.astype(int) - theirs).max() <= 1, name


def check_checkpoint() -> None:
    images = np.random.default_rng(0).integers(0, 256, (30, 3, 6, 8), dtype=np.uint8)
    Path("arrays").mkdir()
    for split in ("train", "test"):
        np.save(f"arrays/x_{split}.npy", images)
        np.save(f"arrays/y_{split}.npy", np.arange(30) % 3)
    fastnet("train net.cfg --data arrays --checkpoint-dir run --device cpu --output_dir features")

    step = Path("run/latest")
    text = (step / "manifest.yaml").read_bytes()
    manifest = yaml.safe_load(text)
    assert (manifest["format_version"], manifest["classes"]) == (1, ["0", "1", "2"])
    assert manifest["checksum"] == f"crc32:{zlib.crc32(text[: text.rindex(b'checksum: ')]):08x}"
    for name, checksum in manifest["checksums"].items():
        assert checksum == f"crc32:{zlib.crc32((step / name).read_bytes()):08x}", name

    # The forward pass in PyTorch's layout must give the features that fastnet wrote.
    weights = load_file(step / "weights.safetensors")
    mean = load_file(step / "state.safetensors")["input.mean"]
    np.testing.assert_allclose(mean, images.mean(axis=0), rtol=1e-6)
    windows = np.lib.stride_tricks.sliding_window_view(images - mean, (3, 3), axis=(2, 3))
    x = np.einsum("ncyxij,kcij->nkyx", windows, weights["conv1.weight"])
    x = np.maximum(x + weights["conv1.bias"][:, None, None], 0).reshape(30, -1)
    x = x @ weights["fc2.weight"].T + weights["fc2.bias"]
    features = np.load("features/test_features.npy")
    kept = 0.75  # testing scales by what dropout keeps
    np.testing.assert_allclose(features, x * kept, rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(np.load("features/test_labels.npy"), np.arange(30) % 3)


if __name__ == "__main__":
    check_images()
    check_checkpoint()
    print("all agree")
