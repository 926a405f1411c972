"""What the tracer knows of a tensor, and how a rule adds a layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from fastnet.convert.network import Layer, Network


class Unsupported(Exception):
    """Says what fastnet lacks. It stands in for every tensor that depends on that."""


@dataclass(frozen=True)
class Activation:
    """A layer's output, as some view of it.

    `axes` has a letter for each dimension: n, c, h and w; p for all the pixels; g and k for
    groups of channels and the channels of one; s for the classes after a softmax; and 1 for any
    other of size one.
    """

    layer: Layer
    axes: str
    shape: tuple[int, ...]

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def fits(self, axes: str) -> bool:
        """Dimensions of size one can stand for any axis."""
        pairs = zip(self.axes, axes, self.shape, strict=False)
        return len(axes) == len(self.axes) and all(a == b or n == 1 for a, b, n in pairs)

    def named(self) -> Activation:
        """With a real name for each dimension of size one, where a usual layout fits."""
        usual = next((axes for axes in ("nchw", "nhwc", "nc") if self.fits(axes)), self.axes)
        return replace(self, axes=usual)

    def require(self, *layouts: str) -> None:
        if not any(self.fits(axes) for axes in layouts):
            raise Unsupported(f"on a tensor whose axes are {self.axes}, not {layouts[0]}")


@dataclass(frozen=True)
class Weight:
    """A parameter or buffer of the model, or a view of one that keeps its order."""

    name: str
    tensor: torch.Tensor
    stored_shape: tuple[int, ...]


@dataclass
class Call:
    """One operation of the trace, with its arguments by name."""

    network: Network
    owners: dict[str, Layer]  # of each weight that is in use
    module: str  # the path of the one that is running
    is_leaf: bool  # whether that has no children, and so names the layer alone
    op: str
    args: dict[str, Any]
    result: Any

    def __getitem__(self, name: str) -> Any:
        return self.args[name]

    @property
    def x(self) -> Activation:
        """The first argument."""
        return activation(next(iter(self.args.values())))

    def pair(self, name: str) -> tuple[int, int]:
        value = self[name]
        return (value, value) if isinstance(value, int) else (value[0], value[-1])

    def add(self, type: str, *inputs: Activation, **keys: object) -> Activation:
        """Adds a layer whose output is the result, with the axes of the first input."""
        inputs = inputs or (self.x,)
        name = self.module if self.is_leaf else f"{self.module}.{self.op}".lstrip(".")
        layer = Layer(name or self.op, type, [x.layer for x in inputs], keys)
        self.network.layers.append(layer)
        result = self.result if isinstance(self.result, torch.Tensor) else self.result[0]
        return Activation(layer, inputs[0].axes, tuple(result.shape))

    def own(self, y: Activation, **weights: object) -> Activation:
        """Gives y's layer these tensors, by their role, and names it after them."""
        layer = y.layer
        for role, weight in weights.items():
            if weight is None:
                continue
            if not isinstance(weight, Weight):
                raise Unsupported(f"with a {role} that is computed, rather than a parameter")
            if self.owners.setdefault(weight.name, layer) is not layer:
                raise Unsupported(f"with {weight.name}, which another operation uses too")
            if not layer.tensors:
                layer.name = weight.name.removesuffix(f".{role}")
            if weight.name != f"{layer.name}.{role}":
                layer.keys[f"{role}Name"] = weight.name
            layer.tensors[weight.name] = weight.tensor
        return y


def activation(value: object) -> Activation:
    if not isinstance(value, Activation):
        raise Unsupported("on a tensor that does not come from the image")
    return value


Rule = Callable[[Call], Any]
RULES: dict[str, Rule] = {}  # by the name of an ATen operation, or of a module's class


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register
