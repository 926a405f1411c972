"""Each network of configs/ in PyTorch, with the same names for its tensors."""

import importlib
from collections import OrderedDict
from collections.abc import Callable, Sequence

from torch import Tensor, channels_last, nn
from torch.nn import functional


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Norm(nn.Module):
    """x * term(x * x) ** -0.75. Unlike nn.LocalResponseNorm, the compiler fuses it."""

    def __init__(self, term: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.term = term

    def forward(self, x: Tensor) -> Tensor:
        return x * self.term(x * x).pow(-0.75).to(x.dtype)


def across_channels(squares: Tensor) -> Tensor:
    padded = functional.pad(squares, (0, 0, 0, 0, 2, 2))
    first, *others = (padded.narrow(1, start, squares.shape[1]) for start in range(5))
    return 2 + 1e-4 / 5 * sum(others, first)


def across_pixels(squares: Tensor) -> Tensor:
    return 1 + 5e-5 * functional.avg_pool2d(squares, 3, stride=1, padding=1)


class UnscaledDropout(nn.Dropout):
    """cuda-convnet's dropout scales in testing, where PyTorch's scales in training."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.p, self.training) * (1 - self.p)


class SpaceToDepthConv(nn.Conv2d):
    """imagenet.cfg's first layer as an expert would write it: 4x4 pixels become channels."""

    def forward(self, x: Tensor) -> Tensor:
        def folded(tensor: Tensor) -> Tensor:
            return functional.pixel_unshuffle(tensor, 4).contiguous(memory_format=channels_last)

        weight = functional.pad(self.weight, (0, 1, 0, 1))
        return functional.conv2d(folded(x), folded(weight), self.bias)


def imagenet(filters: Sequence[int], space_to_depth: bool) -> nn.Module:
    first = SpaceToDepthConv if space_to_depth else nn.Conv2d
    layers: dict[str, nn.Module] = {}
    windows = [(11, 4, 0), (5, 1, 2), (3, 1, 1), (3, 1, 1), (3, 1, 1)]
    for i, (inputs, outputs) in enumerate(zip([3, *filters[:-1]], filters, strict=True), 1):
        layers[f"conv{i}"] = (first if i == 1 else nn.Conv2d)(inputs, outputs, *windows[i - 1])
        layers[f"relu{i}"] = nn.ReLU(inplace=True)
        if i not in (3, 4):
            layers[f"pool{i}"] = nn.MaxPool2d(3, 2)
        if i < 3:
            layers[f"norm{i}"] = Norm(across_channels)
    layers["flatten"] = nn.Flatten()
    for i, inputs in ((6, filters[-1] * 6 * 6), (7, 4096)):
        layers[f"fc{i}"] = nn.Linear(inputs, 4096)
        layers[f"dropout{i}"] = UnscaledDropout(0.5)
        layers[f"relu{i}"] = nn.ReLU(inplace=True)
    return named(**layers, fc8=nn.Linear(4096, 1000))


def cifar10() -> nn.Module:
    average = nn.AvgPool2d(3, 2, ceil_mode=True)
    return named(
        conv1=nn.Conv2d(3, 32, 5, padding=2),
        pool1=nn.Sequential(nn.MaxPool2d(3, 2, ceil_mode=True), nn.ReLU(), Norm(across_pixels)),
        conv2=nn.Conv2d(32, 32, 5, padding=2),
        pool2=nn.Sequential(nn.ReLU(), average, Norm(across_pixels)),
        conv3=nn.Conv2d(32, 64, 5, padding=2),
        pool3=nn.Sequential(nn.ReLU(), average, nn.Flatten()),
        fc4=nn.Linear(64 * 4 * 4, 10),
    )


def cifar10_fast() -> nn.Module:
    def norm(width: int) -> nn.Module:
        layer = nn.BatchNorm2d(width, momentum=0.4)
        layer.weight.requires_grad_(False)
        return layer

    def stage(inputs: int, width: int) -> nn.Module:
        return named(
            conv1=nn.Conv2d(inputs, width, 3, padding=1, bias=False),
            pool=nn.MaxPool2d(2),
            norm1=norm(width),
            silu1=nn.SiLU(),
            conv2=nn.Conv2d(width, width, 3, padding=1, bias=False),
            norm2=norm(width),
            silu2=nn.SiLU(),
        )

    return named(
        whiten=nn.Conv2d(3, 24, 2, bias=False).requires_grad_(False),
        gelu=nn.GELU(),
        stage1=stage(24, 64),
        stage2=stage(64, 256),
        stage3=stage(256, 256),
        pool=nn.Sequential(nn.MaxPool2d(3), nn.Flatten()),
        fc=nn.Linear(256, 10, bias=False),
    )


class Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return self.factor * x


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        branch: Tensor = super().forward(x)
        return x + branch


def resnet9() -> nn.Module:
    def unit(inputs: int, width: int, pool: bool = False) -> nn.Module:
        return named(
            conv=nn.Conv2d(inputs, width, 3, padding=1, bias=False),
            pool=nn.MaxPool2d(2) if pool else nn.Identity(),
            norm=nn.BatchNorm2d(width),
            relu=nn.ReLU(inplace=True),
        )

    return named(
        stem=unit(3, 32),
        layer1=unit(32, 64, pool=True),
        residual1=Residual(unit(64, 64), unit(64, 64)),
        layer2=unit(64, 128, pool=True),
        layer3=unit(128, 256, pool=True),
        residual3=Residual(unit(256, 256), unit(256, 256)),
        pool=nn.Sequential(nn.MaxPool2d(4), nn.Flatten()),
        fc=nn.Linear(256, 10, bias=False),
        scaled=Scale(0.125),
    )


def fashion() -> nn.Module:
    return named(
        scaled=Scale(0.0125),
        conv1=nn.Conv2d(1, 32, 5, padding=2),
        pool1=nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)),
        conv2=nn.Conv2d(32, 64, 5, padding=2),
        pool2=nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        fc3=nn.Linear(64 * 7 * 7, 256),
        dropout=nn.Sequential(nn.ReLU(), UnscaledDropout(0.3)),
        fc4=nn.Linear(256, 10),
    )


def from_torchvision(name: str) -> nn.Module:
    model: nn.Module = importlib.import_module("torchvision.models").get_model(name)
    return model


def fashion_resnet() -> nn.Module:
    model = from_torchvision("resnet18")
    model.conv1 = nn.Conv2d(1, 64, 3, padding=1, bias=False)
    model.maxpool = model.layer4 = nn.Identity()
    model.fc = nn.Linear(256, 10)
    return model


def build(network: str, filters: Sequence[int], space_to_depth: bool) -> nn.Module:
    builders = {
        "imagenet": lambda: imagenet(filters, space_to_depth),
        "cifar10": cifar10,
        "cifar10-fast": cifar10_fast,
        "resnet9": resnet9,
        "fashion": fashion,
        "fashion-resnet": fashion_resnet,
    }
    return builders[network]() if network in builders else from_torchvision(network)


def with_margin(images: Tensor, network: str, space_to_depth: bool) -> Tensor:
    """imagenet.cfg's last windows hang over the edge. PyTorch gets those zeros for free."""
    margin = 3 + space_to_depth if network == "imagenet" else 0
    return functional.pad(images, (0, margin, 0, margin))
