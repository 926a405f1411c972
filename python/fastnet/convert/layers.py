"""Rules for the operations that are layers of their own: convolutions, norms, pools, dropout."""

from dataclasses import replace

import torch

from fastnet.convert.values import Activation, Call, Unsupported, Weight, rule


def whole_rule(module: torch.nn.Module) -> str | None:
    """The rule for a module that does nothing in testing, or that is one layer of ours."""
    name = type(module).__name__
    if name == "StochasticDepth" or name.endswith("DropPath"):
        return "stochastic_depth"
    return "grn" if name == "GlobalResponseNorm" or name.endswith("GRN") else None


def _unless(default: object, **keys: object) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value != default}


def _weight(call: Call) -> torch.Tensor:
    if not isinstance(call["weight"], Weight):
        raise Unsupported("with a weight that is computed, rather than a parameter")
    return call["weight"].tensor


def _with_weights(call: Call, y: Activation) -> Activation:
    if call["bias"] is None:
        y.layer.keys["bias"] = False
    return call.own(y, weight=call["weight"], bias=call["bias"])


def _filter_keys(call: Call, filters: int) -> dict[str, object]:
    padding = call["padding"]
    if isinstance(padding, str):
        padding = "same" if padding == "same" else (0, 0)
    return {
        "filters": filters,
        "filterSize": tuple(_weight(call).shape[2:]),
        **_unless((1, 1), stride=call.pair("stride"), dilation=call.pair("dilation")),
        **_unless(
            (0, 0), padding=call.pair("padding") if isinstance(padding, (int, list)) else padding
        ),
        **_unless(1, groups=call["groups"]),
    }


@rule("conv2d")
def conv(call: Call) -> Activation:
    call.x.require("nchw")
    keys = _filter_keys(call, _weight(call).shape[0] // call["groups"])
    return replace(_with_weights(call, call.add("conv", **keys)), axes="nchw")


@rule("conv_transpose2d")
def conv_transpose(call: Call) -> Activation:
    call.x.require("nchw")
    keys = _filter_keys(call, _weight(call).shape[1])
    keys |= _unless((0, 0), outputPadding=call.pair("output_padding"))
    return replace(_with_weights(call, call.add("convtranspose", **keys)), axes="nchw")


@rule("conv1d")
def conv_across_channels(call: Call) -> Activation:
    """Efficient channel attention (Wang et al., 2020) convolves the vector of channel means."""
    call.x.require("n1c")
    weight, channels = _weight(call), call.x.size("c")
    if call.result.shape != call.x.shape or call["stride"] != [1] or call["dilation"] != [1]:
        raise Unsupported("other than across the channels")
    row = call.add("reshape", shape=f"1x1x{channels}")
    y = call.add("conv", row, filters=1, filterSize=(1, weight.shape[2]), padding="same")
    call.args["weight"] = replace(call["weight"], tensor=weight[:, :, None])
    return call.add("flatten", _with_weights(call, y))


@rule("linear")
def linear(call: Call) -> Activation:
    call.x.require("nc", "nhwc", "npc")
    per_pixel = call.x.shape[1:-1].count(1) != len(call.x.shape) - 2
    y = call.add("fc", outputs=_weight(call).shape[0], **_unless(False, perPixel=per_pixel))
    return replace(_with_weights(call, y), axes=call.x.axes[:-1].replace("c", "1") + "c")


def _affine(call: Call, y: Activation) -> Activation:
    if call["weight"] is not None:
        return _with_weights(call, y)
    y.layer.keys["affine"] = False
    return y


@rule("batch_norm")
def batch_norm(call: Call) -> Activation:
    call.x.require("nchw", "nc")
    if call["running_mean"] is None or call["training"]:
        raise Unsupported("without running statistics")
    keys = _unless(1e-5, epsilon=call["eps"]) | _unless(0.1, momentum=call["momentum"] or 0.1)
    y = _affine(call, call.add("batchnorm", **keys))
    return call.own(y, running_mean=call["running_mean"], running_var=call["running_var"])


@rule("layer_norm")
def layer_norm(call: Call) -> Activation:
    call.x.require("nhwc", "nc", "npc")
    if len(call["normalized_shape"]) != 1:
        raise Unsupported("over more than the channels")
    return _affine(call, call.add("layernorm", epsilon=call["eps"]))


@rule("group_norm instance_norm")
def group_norm(call: Call) -> Activation:
    call.x.require("nchw", "nc")
    if call.args.get("running_mean") is not None:
        raise Unsupported("with running statistics")
    groups = call.args.get("num_groups", call.x.size("c"))
    return _affine(call, call.add("groupnorm", groups=groups, epsilon=call["eps"]))


@rule("grn")
def global_response_norm(call: Call) -> Activation:
    y = call.add("grn", epsilon=getattr(call["module"], "eps", 1e-6))
    flat = {
        role: replace(call[role], tensor=call[role].tensor.flatten()) for role in ("weight", "bias")
    }
    return call.own(y, **flat)


@rule("prelu")
def prelu(call: Call) -> Activation:
    call.x.require("nchw", "nc")
    y = call.add("prelu", **_unless(False, shared=_weight(call).numel() == 1))
    return call.own(y, weight=call["weight"])


@rule("max_pool2d avg_pool2d")
def pool(call: Call) -> Activation:
    call.x.require("nchw")
    if (
        call.args.get("divisor_override")
        or "dilation" in call.args
        and call.pair("dilation") != (1, 1)
    ):
        raise Unsupported("with a dilation or a divisor")
    size, padding = call.pair("kernel_size"), call.pair("padding")
    stride = call.pair("stride") if call["stride"] else size
    keys = {
        "pool": call.op[:3],
        "sizeX": size,
        "stride": stride,
        **_unless((0, 0), padding=padding),
    }
    if call.args.get("count_include_pad") and padding != (0, 0):
        keys["countPadding"] = True
    sides = zip(call.x.shape[2:], size, padding, stride, strict=True)
    if tuple((n + 2 * p - k) // s + 1 for n, k, p, s in sides) != call.result.shape[2:]:
        keys["round"] = "up"
    return call.add("pool", **keys)


@rule("adaptive_avg_pool2d adaptive_max_pool2d")
def adaptive_pool(call: Call) -> object:
    call.x.require("nchw")
    size, kind = call.pair("output_size"), call.op.split("_")[1]
    if size == (1, 1):
        y = call.add("globalpool", pool=kind)
    else:
        y = call.add("adaptivepool", pool=kind, size=size)
    return (
        y
        if kind == "avg"
        else [y, Unsupported(f"{call.module} uses a pool's indices, which fastnet lacks")]
    )


@rule("upsample_nearest2d upsample_bilinear2d")
def upsample(call: Call) -> Activation:
    call.x.require("nchw")
    keys = _unless(False, alignCorners=call.args.get("align_corners", False))
    mode = call.op.removeprefix("upsample_").removesuffix("2d")
    return call.add("upsample", size=tuple(call.result.shape[2:]), mode=mode, **keys)


@rule("dropout")
def dropout(call: Call) -> Activation:
    return call.add("dropout", keep=1.0 - call["p"]) if call["p"] else call.x


@rule("feature_dropout")
def channel_dropout(call: Call) -> Activation:
    if call["p"] and call.x.size("h") * call.x.size("w") > 1:
        raise Unsupported("(Dropout2d)")
    return dropout(call)


@rule("stochastic_depth")
def stochastic_depth(call: Call) -> Activation:
    module = call["module"]
    p = getattr(module, "p", None) or getattr(module, "drop_prob", None)
    if p and (
        getattr(module, "mode", "row") != "row" or not getattr(module, "scale_by_keep", True)
    ):
        raise Unsupported("for a whole batch, or without rescaling")
    return call.add("stochasticdepth", keep=1.0 - p) if p else call.x
