"""Checks that a PyTorch model and a .cfg compute the same function, in fp32 on the CPU."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

BOUND = 1e-3  # on the logits' relative error
IMAGES = 4


def normalised(pixels: Tensor, cfg: str) -> Tensor:
    def setting(name: str, usual: str) -> Tensor:
        found = re.search(rf"^{name}=(.*)$", cfg, re.MULTILINE)
        numbers = [float(text) for text in (found[1] if found else usual).split(",")]
        return torch.tensor(numbers)[:, None, None]

    return (pixels - setting("mean", "0")) / setting("std", "1")


def randomise(model: nn.Module, x: Tensor) -> None:
    """Fresh weights hide whole blocks. These do not, and give logits of a moderate size."""
    for name, tensor in model.named_parameters():
        if name.endswith("bias"):
            tensor.normal_(0, 0.1)
        elif tensor.squeeze().dim() > 1:
            tensor.normal_(0, (2 / tensor[0].numel()) ** 0.5)
        elif tensor.requires_grad:
            tensor.uniform_(0.3, 1)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(x)
    spread = model.eval()(x).std()
    for tensor in [m for m in model.modules() if isinstance(m, nn.Linear)][-1].parameters():
        tensor.div_(spread)


def fastnet_logits(model: nn.Module, cfg: str, pixels: Tensor, classes: int) -> Tensor:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def fastnet(*arguments: str) -> str:
            done = subprocess.run(
                ["fastnet", *arguments], cwd=folder, capture_output=True, text=True, check=False
            )
            if done.returncode != 0:
                sys.exit(f"fastnet {' '.join(arguments)} failed:\n{done.stderr}")
            return done.stdout

        (folder / "net.cfg").write_text(re.sub(r"testViews=\d+", "", cfg))
        save_file(model.state_dict(), folder / "weights.safetensors")
        files = [f"{i}.png" for i in range(len(pixels))]
        for image, file in zip(pixels, files, strict=True):
            Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy()).save(folder / file)
        sizes = ["--input", "x".join(map(str, pixels.shape[1:])), "--classes", str(classes)]
        fastnet("import", "net.cfg", "weights.safetensors", "run", *sizes)
        answer = json.loads(fastnet("predict", "run", *files, "--device", "cpu", "--json"))
    return torch.tensor([item["probabilities"] for item in answer["predictions"]]).log()


def check(
    model: nn.Module, config: Path, shape: list[int], prepare: Callable[[Tensor], Tensor]
) -> float:
    """Overwrites the model's weights. Returns the error, or exits if that is too large."""
    torch.manual_seed(0)
    cfg = config.read_text()
    # Noise alone would look the same in every image to the last layers.
    blotches = nn.functional.interpolate(torch.rand(IMAGES, shape[0], 3, 3), shape[1:])
    pixels = (178 * blotches + 77 * torch.rand(IMAGES, *shape)).byte()
    x = prepare(normalised(pixels, cfg))
    with torch.no_grad():
        randomise(model, x)
        theirs = model(x)
    ours = fastnet_logits(model, cfg, pixels, theirs.shape[1])
    ours, theirs = (logits - logits.mean(1, keepdim=True) for logits in (ours, theirs))
    error = float((ours - theirs).norm() / theirs.norm())
    if not error <= BOUND:
        sys.exit(f"{config.name} and its peer are not one function: logits differ by {error:.1e}")
    return error
