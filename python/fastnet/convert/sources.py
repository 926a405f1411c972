"""Models by name, from torchvision, timm and Hugging Face."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fastnet._core import InputError

State = dict[str, torch.Tensor]


@dataclass
class Source:
    model: torch.nn.Module
    input: Sequence[int] = (3, 224, 224)
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    classes: Sequence[str] | None = None


def load_source(name: str, weights: Path | None, pretrained: bool) -> Source:
    library, _, model = name.partition(":")
    loaders = {"torchvision": _torchvision, "timm": _timm, "hf": _hugging_face}
    if library not in loaders:
        library, model = ("timm", f"hf-hub:{name}") if name.startswith("timm/") else ("hf", name)
    state = _read_state(weights) if weights else None
    classes = _class_count(state) if state else None
    try:
        source = loaders[library](model, pretrained and not weights, classes)
    except (ValueError, RuntimeError, OSError) as error:
        raise InputError(f"{name}: {error}") from error
    if state is not None:
        try:
            source.model.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(f"{weights}: does not fit {name}: {error}") from error
    return source


def _read_state(path: Path) -> State:
    try:
        state: Any = (
            torch.load(path, map_location="cpu", weights_only=True)
            if path.suffix != ".safetensors"
            else _read_safetensors(path)
        )
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(
            f"{path}: is not a file of tensors alone, and no other kind is safe to load; save it"
            " with torch.save(model.state_dict(), ...)"
        ) from error
    # Training scripts save the weights beside the optimizer's state.
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, dict) and isinstance(state.get(key), dict):
            state = state[key]
    if not isinstance(state, dict) or not state or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path}: holds no state_dict")
    for prefix in ("_orig_mod.", "module.", "model.", "_orig_mod."):
        if all(key.startswith(prefix) for key in state):
            state = {key.removeprefix(prefix): value for key, value in state.items()}
    return dict(state)


def _read_safetensors(path: Path) -> State:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return dict(load_file(path))
    except SafetensorError as error:
        raise InputError(f"{path}: {error}") from error


def _class_count(state: State) -> int | None:
    """From the head's last weights, since a fine-tuned model has other classes."""
    heads = ("fc.", "classifier.", "head.", "last_linear.", "classif.")
    names = [name for name in state if name.startswith(heads) and state[name].dim() > 1]
    return state[max(names)].shape[0] if names else None


def _torchvision(name: str, pretrained: bool, classes: int | None) -> Source:
    from torchvision import models

    weights = models.get_model_weights(name).DEFAULT
    options = {"weights": weights} if pretrained else {"num_classes": classes or 1000}
    transform = weights.transforms()
    side = transform.crop_size[0]
    names = weights.meta["categories"] if classes in (None, 1000) else None
    model = models.get_model(name, **options)
    return Source(model, (3, side, side), transform.mean, transform.std, names)


def _timm(name: str, pretrained: bool, classes: int | None) -> Source:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset

    model = timm.create_model(name, pretrained=pretrained, num_classes=classes)
    config = model.pretrained_cfg
    names = config.get("label_names")
    if not names and (subset := infer_imagenet_subset(model)):
        names = [each.split(",")[0] for each in ImageNetInfo(subset).label_descriptions()]
    return Source(model, config.get("input_size", (3, 224, 224)), classes=names)


def _hugging_face(name: str, pretrained: bool, classes: int | None) -> Source:
    from transformers import AutoConfig, AutoImageProcessor
    from transformers import AutoModelForImageClassification as Classifier

    config = AutoConfig.from_pretrained(name)
    if classes:
        config.num_labels = classes
    model = Classifier.from_pretrained(name) if pretrained else Classifier.from_config(config)
    processor = AutoImageProcessor.from_pretrained(name)
    size = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    shape = (3, *(size.get(side) or size.get("shortest_edge") for side in ("height", "width")))
    return Source(model, shape, processor.image_mean, processor.image_std)
