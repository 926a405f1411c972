"""Rules for activation functions, arithmetic and reductions."""

import math
from dataclasses import replace

import torch

from fastnet.convert.network import spell
from fastnet.convert.values import Activation, Call, Unsupported, Weight, activation, rule


def _function(call: Call, name: str, *arguments: float, x: Activation | None = None) -> Activation:
    text = f"{name}[{spell([float(a) for a in arguments])}]" if arguments else name
    return call.add("neuron", x or call.x, neuron=text)


@rule("relu relu6 sigmoid silu mish hardsigmoid hardswish abs sqrt square")
def plain_function(call: Call) -> Activation:
    return _function(call, call.op)


@rule("gelu")
def gelu(call: Call) -> Activation:
    return _function(call, "gelu_tanh" if call["approximate"] == "tanh" else "gelu")


@rule("tanh")
def tanh(call: Call) -> Activation:
    return _function(call, "tanh", 1, 1)


@rule("leaky_relu")
def leaky_relu(call: Call) -> Activation:
    return _function(call, "leaky_relu", call["negative_slope"])


@rule("elu")
def elu(call: Call) -> Activation:
    if (call["scale"], call["input_scale"]) != (1, 1):
        raise Unsupported("with a scale")
    return _function(call, "elu", call["alpha"])


@rule("softplus")
def softplus(call: Call) -> Activation:
    if call["beta"] != 1:
        raise Unsupported("with a beta")
    return _function(call, "softplus")


@rule("hardtanh clamp")
def clamp(call: Call) -> Activation:
    _, low, high = call.args.values()
    if not all(isinstance(bound, (int, float)) for bound in (low, high)):
        raise Unsupported("without two numbers as its bounds")
    return (
        _function(call, "relu6")
        if (low, high) == (0, 6)
        else _function(call, "hardtanh", low, high)
    )


@rule("pow")
def power(call: Call) -> Activation:
    if call["exponent"] not in (2, 0.5):
        raise Unsupported("other than a square or a square root")
    return _function(call, "square" if call["exponent"] == 2 else "sqrt")


@rule("softmax log_softmax")
def softmax(call: Call) -> Activation:
    call.x.require("nc")
    # Only as the model's last step, where ours takes its place.
    return replace(call.x, axes="ns")


def _operands(call: Call) -> tuple[Activation, object]:
    """The one that comes from the image, and the other."""
    a, b = call["self"], call["other"]
    if isinstance(b, Activation) and (
        not isinstance(a, Activation) or math.prod(b.shape) > math.prod(a.shape)
    ):
        a, b = b, a
    if isinstance(b, torch.Tensor) and b.numel() == 1:
        b = b.item()
    if isinstance(b, Activation) and not b.fits(a.axes):
        raise Unsupported(f"of tensors whose axes are {a.axes} and {b.axes}")
    if not isinstance(b, (Activation, int, float)) and (call.op, type(b)) != ("mul", Weight):
        raise Unsupported("with a tensor that does not come from the image")
    return activation(a), b


@rule("add sub rsub")
def add(call: Call) -> Activation:
    alpha = call["alpha"]
    coefficients = {"add": [1, alpha], "sub": [1, -alpha], "rsub": [-alpha, 1]}[call.op]
    x, other = _operands(call)
    if x is not call["self"]:
        coefficients.reverse()
    if isinstance(other, Activation):
        keys = {} if coefficients == [1, 1] else {"coeffs": coefficients}
        return call.add("eltsum", x, other, **keys)
    if (coefficients[0], other) == (1, 0):
        return x  # as Python's sum() starts
    return _function(call, "linear", coefficients[0], coefficients[1] * other, x=x)


@rule("mul")
def multiply(call: Call) -> Activation:
    x, other = _operands(call)
    if isinstance(other, Activation):
        return call.add("multiply", x, other)
    if not isinstance(other, Weight):
        return _function(call, "linear", other, 0, x=x) if other != 1 else x  # type: ignore[arg-type]
    sizes = reversed(other.tensor.shape)
    if any(n != 1 and axis != "c" for n, axis in zip(sizes, reversed(x.axes), strict=False)):
        raise Unsupported("by a parameter that has more than a value for each channel")
    count = other.tensor.numel()
    y = call.add("layerscale", x, **({"shared": True} if count == 1 else {}))
    shape = (
        other.stored_shape if other.stored_shape in ((count, 1, 1), (1, count, 1, 1)) else (count,)
    )
    if len(shape) > 1:
        y.layer.keys["weightDims"] = len(shape)
    return call.own(y, weight=replace(other, tensor=other.tensor.reshape(shape)))


@rule("div")
def divide(call: Call) -> Activation:
    x, other = _operands(call)
    if (
        x is not call["self"]
        or not isinstance(other, (int, float))
        or call.args.get("rounding_mode")
    ):
        raise Unsupported("other than by a number")
    return _function(call, "linear", 1 / other, 0)


@rule("maximum")
def maximum(call: Call) -> Activation:
    x, other = _operands(call)
    return call.add("eltmax", x, activation(other))


@rule("mean amax")
def reduce(call: Call) -> Activation:
    x, kind = call.x, "avg" if call.op == "mean" else "max"
    dims = {dim % len(x.axes) for dim in call.args.get("dim") or range(len(x.axes))}
    over = {x.axes[dim] for dim in dims if x.shape[dim] > 1}
    pixels = {axis for axis in "hwp" if x.size(axis) > 1}
    if over == pixels:
        y = (
            call.add("globalpool", pool=kind)
            if over
            else replace(x, shape=tuple(call.result.shape))
        )
    elif over == {"c"}:
        y = call.add("channelpool", pool=kind)
    elif over in ({"h"}, {"w"}):
        size = tuple(1 if axis in over else x.size(axis) for axis in "hw")
        y = call.add("adaptivepool", pool=kind, size=size)
    else:
        raise Unsupported(f"over the axes {''.join(sorted(over))}")
    kept = [axis for dim, axis in enumerate(x.axes) if dim not in dims or call["keepdim"]]
    return replace(y, axes="".join(kept))
