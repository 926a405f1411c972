"""Traces a model, imports its weights, and checks the result against the model."""

import copy
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastnet import _core, source_tensors
from fastnet.convert.tracer import logits_of, trace
from fastnet.model import Model

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
TOLERANCE = 1e-3  # of the logits' norm; rounding in fp32 gives about 1e-6


def write_run(
    model: torch.nn.Module,
    folder: Path,
    shape: tuple[int, int, int],
    mean: Sequence[float] | float | None,
    std: Sequence[float] | float | None,
    classes: Sequence[str] | None,
) -> Path:
    """Works in `folder`, and returns the run that it made there."""
    model = copy.deepcopy(_unwrapped(model)).cpu().float().eval()
    means = _per_channel(model, "mean", mean, shape[0])
    stds = _per_channel(model, "std", std, shape[0])
    pixels = np.random.default_rng(0).integers(0, 256, (2, *shape[1:], shape[0]), dtype=np.uint8)
    images = torch.from_numpy((pixels - means) / stds).float().permute(0, 3, 1, 2).contiguous()

    network, head = trace(model, images)
    text, logits_layer = network.text(head, type(model).__name__, means.tolist(), stds.tolist())
    (folder / "net.cfg").write_text(text, encoding="utf-8")
    with torch.inference_mode():
        logits = logits_of(model(images)).numpy()
    weights = {name: tensor.detach().numpy() for name, tensor in network.weights(head).items()}
    if not weights:
        raise _core.InputError(
            "the model's logits depend on no parameter, so there is nothing to train"
        )
    names = _class_names(model, classes, logits.shape[1])
    _core.import_network(str(folder), weights, "x".join(map(str, shape)), names)

    run = folder / "run"
    converted = Model(run, device="cpu", precision="fp32")
    _compare(converted.features(pixels, logits_layer), logits)
    have = converted.state_dict()
    rest = model.state_dict()  # whose modules' versions stay with it: MNASNet asks for its own
    for name in [name for name in rest if name in have and have[name].shape == rest[name].shape]:
        del rest[name]
    torch.save(rest, run / source_tensors.FILE)
    return run


def _unwrapped(model: torch.nn.Module) -> torch.nn.Module:
    if not isinstance(model, torch.nn.Module):
        raise _core.InputError(f"from_torch takes a torch.nn.Module, not a {type(model).__name__}")
    if isinstance(model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        return _unwrapped(model.module)
    return _unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def _per_channel(model: torch.nn.Module, key: str, given: Any, channels: int) -> NDArray[Any]:
    """On the scale of bytes."""
    if given is None:
        given = getattr(model, "pretrained_cfg", {}).get(key, IMAGENET[key])
        if len(given) != channels:
            given = float(np.mean(given))
    values = np.atleast_1d(np.asarray(given, dtype=np.float64))
    if values.shape not in ((1,), (channels,)) or (key == "std" and not (values > 0).all()):
        raise _core.InputError(
            f"{key}={given}: give one number, or one for each of {channels} channels; a std is above 0"
        )
    return 255 * np.broadcast_to(values, channels)


def _class_names(model: torch.nn.Module, given: Sequence[str] | None, count: int) -> list[str]:
    if given is None:
        labels = getattr(getattr(model, "config", None), "id2label", None) or {}
        given = [labels.get(i, str(i)) for i in range(count)]
    if len(given) != count:
        raise _core.InputError(
            f"the model has {count} outputs, but there are {len(given)} class names"
        )
    # Classes are matched by name, and ImageNet has two cranes.
    seen: Counter[str] = Counter()
    names = []
    for name in map(str, given):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _compare(ours: NDArray[Any], theirs: NDArray[Any]) -> None:
    if not np.isfinite(theirs).all():
        raise _core.InputError("the model's own outputs are not finite; check its weights")
    difference = np.linalg.norm(ours.astype(np.float64) - theirs)
    size = np.linalg.norm(theirs.astype(np.float64))
    if not difference <= TOLERANCE * size:
        raise _core.InputError(
            f"the converted network's logits differ from the model's by {difference:.3g}, against a"
            f" norm of {size:.3g}; the model may branch on its input, or change a view in place"
        )
