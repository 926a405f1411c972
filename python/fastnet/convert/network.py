"""The layers that a trace has found, and their .cfg text."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

import torch

HEADER = """\
# {title}, converted from PyTorch.

[DEFAULT]
channels=auto
round=down
initW=he

# A recipe for fine-tuning. --optimizer, --lr and --set override it.
optimizer=adamw
epsW=cosine[base=0.0005]
epsB=cosine[base=0.0005]
warmup=0.1
momW=0.9
momB=0.9
wc=0.01
"""


@dataclass(eq=False)
class Layer:
    name: str
    type: str
    inputs: list[Layer]
    keys: dict[str, object] = field(default_factory=dict)
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)  # by their names in PyTorch

    def section(self, previous: Layer | None) -> str:
        keys: dict[str, object] = {"type": self.type}
        if self.inputs and self.inputs != [previous]:
            keys["inputs"] = [layer.name for layer in self.inputs]
        lines = [f"{key}={spell(value)}" for key, value in (keys | self.keys).items()]
        return "\n".join([f"[{self.name}]", *lines, ""])


def spell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.9g}"
    if isinstance(value, tuple):  # a height and a width
        return "x".join(map(spell, value if len(value) > 2 or value[0] != value[1] else value[:1]))
    return ",".join(map(spell, value)) if isinstance(value, list) else str(value)


class Network:
    def __init__(self) -> None:
        self.image = Layer("image", "data", [], {"dataIdx": 0, "crop": "resized", "mirror": True})
        self.layers = [self.image]

    def upstream(self, head: Layer) -> list[Layer]:
        """The layers that `head` depends on, in running order."""
        needed = {head}
        for layer in reversed(self.layers):
            if layer in needed:
                needed.update(layer.inputs)
        return [layer for layer in self.layers if layer in needed]

    def weights(self, head: Layer) -> dict[str, torch.Tensor]:
        return {k: v for layer in self.upstream(head) for k, v in layer.tensors.items()}

    def text(self, head: Layer, title: str, mean: list[float], std: list[float]) -> tuple[str, str]:
        """Returns the .cfg, and the name of the layer that gives the logits. Call it once."""
        self.image.keys |= {"mean": mean, "std": std}
        if "initW" not in head.keys and head.type in ("fc", "conv"):
            head.keys["initW"] = 0.01  # for a new head, which should start near zero
        label = Layer("label", "data", [], {"dataIdx": 1})
        probabilities = Layer("probabilities", "softmax", [head])
        loss = Layer("loss", "cost.logreg", [label, probabilities], {"coeff": 1})
        layers = _inline_activations([label, *self.upstream(head), probabilities, loss])
        _make_names_unique(layers)
        sections = [layer.section(layers[i - 1]) for i, layer in enumerate(layers)]
        return "\n".join([HEADER.format(title=title), *sections]), probabilities.inputs[0].name


def _inline_activations(layers: list[Layer]) -> list[Layer]:
    """An activation becomes the `neuron` key of a layer that nothing else reads."""
    readers = Counter(source for layer in layers for source in layer.inputs)
    merged: dict[Layer, Layer] = {}
    for layer in layers:
        alone = layer.type == "neuron" and readers[layer.inputs[0]] == 1
        layer.inputs = [merged.get(source, source) for source in layer.inputs]
        if alone and layer.inputs[0].type != "data" and "neuron" not in layer.inputs[0].keys:
            merged[layer] = layer.inputs[0]
            merged[layer].keys["neuron"] = layer.keys["neuron"]
    return [layer for layer in layers if layer not in merged]


def _make_names_unique(layers: list[Layer]) -> None:
    taken: set[str] = set()
    # Layers with tensors go first, since those are named after them.
    for layer in sorted(layers, key=lambda layer: not layer.tensors):
        stem = layer.name = re.sub(r"[^\w.-]", "_", layer.name)
        number = 1
        while layer.name in taken:
            number += 1
            layer.name = f"{stem}_{number}"
        taken.add(layer.name)
