import numpy as np
import pytest

NET = """
[DEFAULT]
epsW=0.01
epsB=0.01
momW=0.9
momB=0.9
wc=0

[image]
type=data
dataIdx=0
mean=128
std=64
[label]
type=data
dataIdx=1
[conv]
type=conv
inputs=image
channels=auto
filters=4
filterSize=3
initW=he
neuron=relu
[fc]
type=fc
outputs=3
[probs]
type=softmax
[loss]
type=cost.logreg
inputs=label,probs
coeff=1
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cfg").write_text(NET)


@pytest.fixture
def arrays():
    """Images whose class is their brightest channel."""
    labels = np.arange(96) % 3
    images = np.random.default_rng(0).integers(0, 128, (96, 8, 8, 3), dtype=np.uint8)
    images[np.arange(96), :, :, labels] += 100
    return images, labels


@pytest.fixture
def photos(arrays):
    from pathlib import Path

    from PIL import Image

    for i, (image, label) in enumerate(zip(arrays[0][:30], arrays[1], strict=False)):
        folder = Path("photos", ["red", "green", "blue"][label])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{i}.png")
    return "photos"
