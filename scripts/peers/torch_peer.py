"""A training step in PyTorch's fastest mode.

On a GPU that is bf16, channels last, torch.compile, fused SGD and one CUDA graph for the step.
On a CPU it is fp32 and channels last.
"""

import importlib
from collections.abc import Callable

import rounds
import torch
from torch import Tensor, nn
from torch.nn import functional


class Norm(nn.Module):
    """x * (1 + term(x * x)) ** -0.75. Unlike nn.LocalResponseNorm, the compiler fuses it."""

    def __init__(self, term: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.term = term

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.term(x * x)).pow(-0.75).to(x.dtype)


def across_channels(squares: Tensor) -> Tensor:
    padded = functional.pad(squares, (0, 0, 0, 0, 2, 2))
    return 1e-4 / 5 * sum(padded.narrow(1, start, squares.shape[1]) for start in range(5))


def across_pixels(squares: Tensor) -> Tensor:
    return 5e-5 * functional.avg_pool2d(squares, 3, stride=1, padding=1)


def imagenet(filters: list[int]) -> nn.Module:
    layers: list[nn.Module] = []
    # A padding of 2 gives the first layer the 55x55 outputs that a .cfg gets by rounding up.
    windows = [(11, 4, 2), (5, 1, 2), (3, 1, 1), (3, 1, 1), (3, 1, 1)]
    for i, (inputs, outputs) in enumerate(zip([3, *filters[:-1]], filters, strict=True)):
        layers += [nn.Conv2d(inputs, outputs, *windows[i]), nn.ReLU(inplace=True)]
        if i not in (2, 3):
            layers.append(nn.MaxPool2d(3, 2))
        if i < 2:
            layers.append(Norm(across_channels))
    layers.append(nn.Flatten())
    for inputs in (filters[-1] * 6 * 6, 4096):
        layers += [nn.Linear(inputs, 4096), nn.Dropout(), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(4096, 1000))


def cifar10() -> nn.Module:
    def conv(inputs: int, outputs: int) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 5, padding=2)

    average = nn.AvgPool2d(3, 2, ceil_mode=True)
    layers = [conv(3, 32), nn.MaxPool2d(3, 2, ceil_mode=True), nn.ReLU(), Norm(across_pixels)]
    layers += [conv(32, 32), nn.ReLU(), average, Norm(across_pixels)]
    layers += [conv(32, 64), nn.ReLU(), average, nn.Flatten(), nn.Linear(64 * 4 * 4, 10)]
    return nn.Sequential(*layers)


def resnet50() -> nn.Module:
    model: nn.Module = importlib.import_module("torchvision.models").resnet50()
    return model


def as_graph(step: Callable[[], None]) -> Callable[[], None]:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def main() -> None:
    args = rounds.parse_arguments()
    gpu = args.device == "cuda"
    torch.backends.cudnn.benchmark = True
    side, classes = (32, 10) if args.network == "cifar10" else (224, 1000)
    builders = {
        "imagenet": lambda: imagenet(args.filters),
        "cifar10": cifar10,
        "resnet50": resnet50,
    }
    model = builders[args.network]()
    model.to(args.device, memory_format=torch.channels_last)
    images = torch.randn(args.batch_size, 3, side, side).to(
        args.device, torch.bfloat16 if gpu else torch.float32, memory_format=torch.channels_last
    )
    labels = torch.randint(classes, (args.batch_size,), device=args.device)
    optimizer = torch.optim.SGD(
        model.parameters(), lr=1e-3, momentum=0.9, weight_decay=5e-4, fused=gpu or None
    )

    def eager_loss() -> Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=gpu, cache_enabled=False):
            return functional.cross_entropy(model(images), labels)

    loss = torch.compile(eager_loss) if gpu else eager_loss

    def eager_step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    step = as_graph(eager_step) if gpu else eager_step

    def run(steps: int) -> None:
        for _ in range(steps):
            step()
        if gpu:
            torch.cuda.synchronize()

    def describe() -> dict[str, object]:
        name = f"PyTorch {torch.__version__}"
        if not gpu:
            return {"libraries": f"{name}, {torch.get_num_threads()} threads"}
        return {
            "libraries": f"{name}, cuDNN {torch.backends.cudnn.version()}",
            "peak_device_bytes": torch.cuda.max_memory_allocated(),
        }

    rounds.serve(run, describe)


if __name__ == "__main__":
    main()
