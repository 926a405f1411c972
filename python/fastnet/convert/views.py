"""Rules for the operations that move, cut and join tensors. Most only rename axes."""

import math
from dataclasses import replace

from fastnet.convert.values import Activation, Call, Unsupported, Weight, activation, rule

AXES = {"c": "channels", "h": "height", "w": "width"}


def _first(call: Call) -> Activation | Weight:
    first = next(iter(call.args.values()))
    return first if isinstance(first, Weight) else call.x


@rule("contiguous clone alias to to_copy type_as expand expand_as")
def same_values(call: Call) -> Activation | Weight:
    """Layers broadcast by themselves, so an expansion is left to them."""
    if not call.result.dtype.is_floating_point:
        raise Unsupported(f"into {call.result.dtype}")
    return _first(call)


@rule("permute transpose")
def permute(call: Call) -> Activation:
    order = list(call.args.get("dims") or range(len(call.x.axes)))
    if call.op == "transpose":
        order[call["dim0"]], order[call["dim1"]] = order[call["dim1"]], order[call["dim0"]]
    return Activation(
        call.x.layer, "".join(call.x.axes[i] for i in order), tuple(call.result.shape)
    )


@rule("view reshape unsafe_view view_as reshape_as flatten unflatten squeeze unsqueeze")
def reshape(call: Call) -> Activation | Weight:
    x, shape = _first(call), tuple(call.result.shape)
    if isinstance(x, Weight):
        return replace(x, tensor=call.result)
    long_axes = [axis for axis, n in zip(x.axes, x.shape, strict=True) if n > 1]
    if [n for n in x.shape if n > 1] == [n for n in shape if n > 1]:
        names = iter(long_axes)
        return Activation(x.layer, "".join(next(names) if n > 1 else "1" for n in shape), shape)

    order = "".join(long_axes)
    if order.startswith("nkg") and len(shape) == 4 and shape[2:] == x.shape[3:]:
        return replace(call.add("shuffle", groups=x.size("g")), axes="nchw")
    if shape[0] == x.shape[0] and order == "".join(axis for axis in "nchwp" if axis in order):
        if len(shape) == 5 and shape[3:] == (x.size("h"), x.size("w")):
            return Activation(x.layer, "ngkhw", shape)
        if len(shape) == 3 and shape[1] == x.size("c"):
            return Activation(x.layer, "ncp", shape)
        if math.prod(shape[2:]) == 1:
            return replace(call.add("flatten"), axes="nc" + "1" * (len(shape) - 2))
        if len(shape) == 4:
            return replace(call.add("reshape", shape="x".join(map(str, shape[1:]))), axes="nchw")
    raise Unsupported(f"from {x.shape}, whose axes are {x.axes}, to {shape}")


@rule("channel_shuffle")
def shuffle(call: Call) -> Activation:
    call.x.require("nchw")
    return call.add("shuffle", groups=call["groups"])


def _slice(call: Call, start: int, length: int, step: int = 1) -> Activation:
    x, dim = call.x, call["dim"] % len(call.x.axes)
    if length == x.shape[dim]:
        return x
    if x.axes[dim] not in AXES:
        raise Unsupported(f"along the axis {x.axes[dim]}")
    keys = {"axis": AXES[x.axes[dim]], "start": start, "end": start + (length - 1) * step + 1}
    y = call.add("slice", **keys, **({"step": step} if step > 1 else {}))
    return replace(y, shape=(*x.shape[:dim], length, *x.shape[dim + 1 :]))


@rule("slice narrow")
def slice_(call: Call) -> Activation:
    start = slice(call["start"], None).indices(call.x.shape[call["dim"]])[0]
    return _slice(call, start, call.result.shape[call["dim"]], call.args.get("step", 1))


@rule("select")
def select(call: Call) -> Activation:
    dim = call["dim"] % len(call.x.axes)
    y = _slice(call, call["index"] % call.x.shape[dim], 1)
    return Activation(y.layer, y.axes[:dim] + y.axes[dim + 1 :], tuple(call.result.shape))


@rule("chunk split split_with_sizes tensor_split")
def split(call: Call) -> list[Activation]:
    lengths = [part.shape[call["dim"]] for part in call.result]
    return [_slice(call, sum(lengths[:i]), length) for i, length in enumerate(lengths)]


@rule("cat concat concatenate")
def concatenate(call: Call) -> Activation:
    xs = [activation(x) for x in call["tensors"]]
    axes = max(xs, key=lambda x: x.size("c")).axes
    if axes[call["dim"]] != "c" or not all(x.fits(axes) for x in xs):
        raise Unsupported("other than along the channels")
    return call.add("concat", *xs) if len(xs) > 1 else xs[0]


@rule("pad constant_pad_nd")
def pad(call: Call) -> Activation:
    call.x.require("nchw")
    if call.args.get("mode", "constant") != "constant" or any(call["pad"][4:]):
        raise Unsupported("other than with a constant around the image")
    sides = zip(("left", "right", "top", "bottom"), call["pad"], strict=False)
    keys: dict[str, object] = {side: width for side, width in sides if width}
    if not keys:
        return call.x
    if call["value"]:
        keys["value"] = max(float(call["value"]), -1e38)  # a max pool's border is minus infinity
    return call.add("pad", **keys)
