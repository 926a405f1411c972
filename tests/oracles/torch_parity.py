"""Compares a .cfg network with a PyTorch model, through the `fastnet` command.

Fresh weights hide whole blocks, so every tensor is randomised and the running statistics are
calibrated. Dropout and stochastic depth are off. Errors are relative L2 against PyTorch in float64.
"""

import copy
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torchvision.ops import StochasticDepth

Pixels = npt.NDArray[np.uint8]
Errors = dict[str, tuple[float, float]]

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
SMOOTHING = 0.1
BOUNDS = {"logits": 1e-4, "onnx": 1e-4, "gradients": 1e-3, "worst tensor": 1e-2, "statistics": 1e-4}

# One step from rest leaves -RATE times the gradient in the checkpoint's velocity.
RATE = 2**-20
ONE_STEP = f"""
[DEFAULT]
optimizer=sgd
epsW={RATE}
epsB={RATE}
momW=0.9
momB=0.9
wc=0
warmup=0
enable=false
"""


@dataclass
class Results:
    logits: Tensor  # in testing, less each example's mean, which probabilities do not show
    gradients: dict[str, Tensor]  # in training
    statistics: dict[str, Tensor]  # the running ones, after that step


def fastnet(folder: Path, *arguments: str) -> str:
    done = subprocess.run(
        ["fastnet", *arguments], check=False, cwd=folder, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise RuntimeError(f"fastnet {' '.join(arguments)}:\n{done.stderr}")
    return done.stdout


def random_images(count: int, height: int, width: int) -> Pixels:
    """Blotches under noise. Noise alone would look the same in every image to the last layers."""
    blotches = nn.functional.interpolate(torch.rand(count, 3, 3, 3), (height, width))
    images = 0.7 * blotches + 0.3 * torch.rand(count, 3, height, width)
    return np.ascontiguousarray((255 * images).byte().permute(0, 2, 3, 1).numpy())


def normalised(images: Pixels) -> Tensor:
    x = (torch.from_numpy(images).double() / 255 - torch.tensor(MEAN)) / torch.tensor(STD)
    return x.permute(0, 3, 1, 2).contiguous()


@torch.no_grad()
def randomise(model: nn.Module, images: Pixels) -> None:
    for name, tensor in model.named_parameters():
        if name.endswith("bias"):
            tensor.normal_(0, 0.1)
        elif tensor.squeeze().dim() > 1:
            tensor.normal_(0, (2 / tensor[0].numel()) ** 0.5)
        else:
            tensor.uniform_(0.3, 1)
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, nn.BatchNorm2d)}
    for module in model.modules():
        if isinstance(module, nn.Dropout | StochasticDepth):
            module.p = 0.0
    for norm in momenta:
        norm.momentum = 1.0
    model.train()(normalised(images).float())
    for norm, momentum in momenta.items():
        norm.momentum = momentum


def centred(logits: Tensor) -> Tensor:
    return logits.double() - logits.double().mean(1, keepdim=True)


def run_torch(model: nn.Module, x: Tensor, labels: Tensor) -> Results:
    model = copy.deepcopy(model).to(x)
    with torch.no_grad():
        logits = centred(model.eval()(x)).cpu()
    loss = nn.functional.cross_entropy(
        model.train()(x), labels.to(x.device), label_smoothing=SMOOTHING
    )
    names, tensors = zip(*model.named_parameters(), strict=True)
    return Results(
        logits,
        {name: g.cpu() for name, g in zip(names, torch.autograd.grad(loss, tensors), strict=True)},
        {name: t.cpu() for name, t in model.named_buffers() if t.is_floating_point()},
    )


def run_fastnet(
    folder: Path, cfg: str, model: nn.Module, images: Pixels, labels: Tensor, device: str
) -> tuple[Results, Tensor]:
    """Also gives the logits of the exported network, from ONNX Runtime."""
    count, height, width, _ = images.shape
    shape = ["--input", f"3x{height}x{width}"]
    compute = ["--device", device, "--precision", "fp32", "--threads", str(torch.get_num_threads())]
    (folder / "net.cfg").write_text(cfg)
    save_file(model.state_dict(), folder / "weights.safetensors")
    importing = ["import", "net.cfg", "weights.safetensors", "start", "--strict", "--json"]
    report = json.loads(
        fastnet(folder, *importing, *shape, "--classes", str(int(labels.max()) + 1))
    )
    assert not report["missing"] and not report["unused"], report

    files = [f"{i}.png" for i in range(count)]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(folder / file)
    answer = json.loads(fastnet(folder, "predict", "start", *files, *compute, "--json"))
    predicted = [item["probabilities"] for item in answer["predictions"]]

    fastnet(folder, "export", "start", "net.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "net.onnx", options, ["CPUExecutionProvider"])
    exported = session.run(None, {"image": images.transpose(0, 3, 1, 2).astype(np.float32)})[0]
    del session

    (folder / "data").mkdir()
    for split in ("train", "test"):
        np.save(folder / f"data/{split}_images.npy", images)
        np.save(folder / f"data/{split}_labels.npy", labels.numpy())
    (folder / "step.cfg").write_text(cfg + ONE_STEP)
    training = "train step.cfg --data data --checkpoint-dir run --init-from start --rule shared"
    step = f"--crop centre --no-mirror --stop-after 1 --batch-size {count}"
    fastnet(folder, *training.split(), *step.split(), *shape, *compute)
    state = load_file(folder / "run/latest/state.safetensors")
    weights = load_file(folder / "run/latest/weights.safetensors")
    results = Results(
        centred(torch.tensor(predicted, dtype=torch.float64).log()),
        {name: state[f"velocity.{name}"] / -RATE for name, _ in model.named_parameters()},
        {name: weights[name] for name, t in model.named_buffers() if t.is_floating_point()},
    )
    return results, centred(torch.from_numpy(exported).double().log())


def norm(tensors: list[Tensor]) -> float:
    return float(sum(float(t.double().square().sum()) for t in tensors) ** 0.5)


def errors_of(found: Results, exact: Results) -> dict[str, float]:
    gaps = {name: norm([found.gradients[name] - g]) for name, g in exact.gradients.items()}
    sizes = {name: norm([g]) for name, g in exact.gradients.items()}
    whole = float(np.linalg.norm(list(sizes.values())))
    drifts = [found.statistics[name] - t for name, t in exact.statistics.items()]
    return {
        "logits": norm([found.logits - exact.logits]) / norm([exact.logits]),
        "gradients": float(np.linalg.norm(list(gaps.values()))) / whole,
        # A small tensor could be all wrong without moving the whole. Some are rightly zero.
        "worst tensor": max(gaps[name] / max(sizes[name], 1e-4 * whole) for name in gaps),
        "statistics": norm(drifts) / norm(list(exact.statistics.values())) if drifts else 0,
    }


def compare(
    folder: Path,
    cfg: str,
    model: nn.Module,
    size: tuple[int, int],
    batch: int,
    device: str,
    seed: int,
) -> Errors:
    """For each of BOUNDS, our error and PyTorch's own in float32."""
    torch.manual_seed(seed)
    torch.backends.cudnn.allow_tf32 = False
    images = random_images(2 * batch, *size)
    randomise(model, images)
    images = images[:batch]
    x = normalised(images).to(device)
    with torch.no_grad():
        classes = model.eval()(normalised(images[:1]).float()).shape[1]
    labels = torch.linspace(0, classes - 1, batch).long()

    exact = run_torch(model, x, labels)
    theirs = errors_of(run_torch(model, x.float(), labels), exact)
    found, exported = run_fastnet(folder, cfg, model, images, labels, device)
    errors = {name: (error, theirs[name]) for name, error in errors_of(found, exact).items()}
    errors["onnx"] = (norm([exported - exact.logits]) / norm([exact.logits]), theirs["logits"])
    return errors


def failures(errors: Errors) -> set[str]:
    return {name for name, (ours, own) in errors.items() if not ours <= max(BOUNDS[name], 2 * own)}


def may_be_a_kink(errors: Errors) -> bool:
    """Rounding that flips one late ReLU moves every gradient before it, in either program.

    That is a matter of luck, whereas a wrong gradient is wrong for any weights.
    """
    return bool(failures(errors)) and failures(errors) <= {"gradients", "worst tensor"}
