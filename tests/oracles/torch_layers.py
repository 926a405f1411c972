"""Each layer beside what it means in PyTorch, between a convolution and a classifier."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as fn
from torchvision.ops import SqueezeExcitation

SIZE = (9, 12)
C = 6  # the channels that each layer gets

NET = """[DEFAULT] channels=auto round=down initW=he epsW=1 epsB=1 momW=0 momB=0 wc=0
[image] type=data dataIdx=0 mean=123.675,116.28,103.53 std=58.395,57.12,57.375
[label] type=data dataIdx=1
[a] type=conv inputs=image filters=6 filterSize=3 padding=1
[x] type={}
[fc] type=fc outputs=5 [probs] type=softmax [loss] type=cost.logreg smoothing=0.1 coeff=1
"""


class Formula(nn.Module):
    """Calls `function` with the input and the given modules or parameters."""

    def __init__(self, function: Callable[..., Tensor], **parts: nn.Module | Tensor) -> None:
        super().__init__()
        self.function = function
        self.names = list(parts)
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, Tensor) else part)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *(getattr(self, name) for name in self.names))


def per_pixel(function: Callable[..., Tensor], **parts: Tensor) -> Formula:
    return Formula(lambda x, *p: function(x.movedim(1, 3), *p).movedim(3, 1), **parts)


def grn(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    norms = x.norm(dim=(1, 2), keepdim=True)
    return x + weight * x * norms / (norms.mean(3, keepdim=True) + 1e-6) + bias


def affine(*shape: int) -> dict[str, Tensor]:
    return {"weight": torch.ones(shape), "bias": torch.ones(shape[0])}


# The sections after `type=`. Each space stands for a line's end.
LAYERS: dict[str, nn.Module] = {
    "conv filters=4 filterSize=1x7 padding=0x3": nn.Conv2d(C, 4, (1, 7), padding=(0, 3)),
    "conv filters=2 groups=3 filterSize=3x2 stride=2x3 dilation=1x2": nn.Conv2d(
        C, 6, (3, 2), (2, 3), dilation=(1, 2), groups=3
    ),
    "conv filters=4 filterSize=3 stride=2 padding=same": Formula(
        lambda x, w, b: fn.conv2d(fn.pad(x, (0, 1, 1, 1)), w, b, 2), **affine(4, C, 3, 3)
    ),
    "convtranspose filters=8 filterSize=2 stride=2": nn.ConvTranspose2d(C, 8, 2, 2),
    "convtranspose filters=3 filterSize=3 padding=1": nn.ConvTranspose2d(C, 3, 3, 1, 1),
    "convtranspose filters=2 groups=2 filterSize=3x4 stride=2x3 padding=1 outputPadding=1x2 "
    "dilation=2x1": nn.ConvTranspose2d(C, 4, (3, 4), (2, 3), 1, (1, 2), 2, dilation=(2, 1)),
    "fc outputs=4 perPixel=1": per_pixel(fn.linear, **affine(4, C)),
    "pool pool=max sizeX=3x2 stride=2x1 padding=1x0": nn.MaxPool2d((3, 2), (2, 1), (1, 0)),
    "pool pool=max sizeX=1 stride=4 padding=0 round=up": nn.MaxPool2d(1, 4, ceil_mode=True),
    "pool pool=max sizeX=3 stride=2 padding=same": Formula(
        lambda x: fn.max_pool2d(fn.pad(x, (0, 1, 1, 1), value=-torch.inf), 3, 2)
    ),
    "pool pool=avg sizeX=3 stride=1 padding=1 countPadding=1": nn.AvgPool2d(3, 1, 1),
    "pool pool=avg sizeX=3 stride=2 padding=1 countPadding=1 round=up": nn.AvgPool2d(
        3, 2, 1, ceil_mode=True
    ),
    "adaptivepool size=3x4": nn.AdaptiveAvgPool2d((3, 4)),
    "adaptivepool size=14x5": nn.AdaptiveAvgPool2d((14, 5)),
    "adaptivepool size=4x7 pool=max": nn.AdaptiveMaxPool2d((4, 7)),
    "upsample scale=2x3": nn.Upsample(scale_factor=(2, 3)),
    "upsample size=13x7": nn.Upsample((13, 7)),
    "upsample scale=2 mode=bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
    "upsample size=5x17 mode=bilinear alignCorners=1": nn.Upsample((5, 17), None, "bilinear", True),
    "pad left=1 right=-2 top=-1 bottom=3 value=0.5": nn.ConstantPad2d((1, -2, -1, 3), 0.5),
    "slice start=1 end=-2": Formula(lambda x: x[:, 1:-2]),
    "slice axis=width start=1 step=2": Formula(lambda x: x[..., 1::2]),
    "split parts=4 part=2": Formula(lambda x: x.chunk(4, 1)[2]),
    "shuffle groups=2": nn.ChannelShuffle(2),
    "reshape shape=4x27x6 [y] type=globalpool": Formula(lambda x: x.view(-1, 4, 162).mean(2)),
    "flatten [y] type=slice end=40": Formula(lambda x: x.flatten(1)[:, :40]),
    "batchnorm affine=0": nn.BatchNorm2d(C, affine=False),
    "layernorm": per_pixel(lambda x, w, b: fn.layer_norm(x, [C], w, b), **affine(C)),
    "groupnorm groups=2": nn.GroupNorm(2, C),
    "groupnorm groups=6 affine=0": nn.InstanceNorm2d(C),
    "grn": per_pixel(grn, **affine(C)),
    "layerscale weightName=x.gamma weightDims=3": Formula(torch.mul, gamma=torch.ones(C, 1, 1)),
    "prelu": nn.PReLU(C),
    "prelu shared=1": nn.PReLU(),
    "se squeeze=2 activation=silu gate=hardsigmoid": SqueezeExcitation(
        C, 2, nn.SiLU, nn.Hardsigmoid
    ),
    "channelpool pool=max [y] type=multiply inputs=x,a": Formula(lambda x: x * x.amax(1, True)),
    "globalpool [y] type=eltsum inputs=x,a coeffs=2,1": Formula(
        lambda x: x + 2 * x.mean((2, 3), True)
    ),
    "neuron neuron=relu6": nn.ReLU6(),
    "neuron neuron=leaky_relu[0.2]": nn.LeakyReLU(0.2),
    "neuron neuron=elu": nn.ELU(),
    "neuron neuron=hardtanh": nn.Hardtanh(),
    "neuron neuron=hardswish": nn.Hardswish(),
    "neuron neuron=mish": nn.Mish(),
    "neuron neuron=gelu_tanh": nn.GELU("tanh"),
}


def around(layer: str) -> tuple[str, nn.Module]:
    """A network around one of LAYERS, as a .cfg and as a model."""
    body = OrderedDict(a=nn.Conv2d(3, C, 3, padding=1), x=LAYERS[layer], flat=nn.Flatten())
    features = nn.Sequential(body)(torch.zeros(2, 3, *SIZE)).shape[1]
    model = nn.Sequential(OrderedDict(body, fc=nn.Linear(features, 5)))
    return NET.format(layer).replace(" ", "\n"), model
