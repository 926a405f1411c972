"""A training step in PyTorch's fastest mode.

On a GPU that is bf16, channels last, torch.compile, fused SGD and one CUDA graph for the step.
On a CPU it is fp32 and channels last, compiled or not.
"""

from collections.abc import Callable
from typing import Any

import rounds
import same_function
import torch
import torch_networks
from torch import Tensor, nn
from torch._inductor.compile_fx import compile_fx
from torch.nn import functional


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


def inductor_then_wait(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Any:
    """torch.compile's own back end. Its kernels are timed at their first run, so that must wait."""
    torch._functorch.config.force_non_lazy_backward_lowering = True
    compiled = compile_fx(graph, inputs)
    rounds.wait_for_turn()
    return compiled


def main() -> None:
    args = rounds.parse_arguments()
    gpu = args.device == "cuda"
    torch.backends.cudnn.benchmark = True

    def build() -> nn.Module:
        return torch_networks.build(args.network, args.filters, args.space_to_depth)

    def prepare(x: Tensor) -> Tensor:
        return torch_networks.with_margin(x, args.network, args.space_to_depth)

    error = same_function.check(build(), args.config, args.input, prepare)
    model = build().to(args.device).to(memory_format=torch.channels_last)
    images = prepare(torch.randn(args.batch_size, *args.input)).to(
        args.device, torch.bfloat16 if gpu else torch.float32, memory_format=torch.channels_last
    )
    labels = torch.randint(args.classes, (args.batch_size,), device=args.device)
    optimizer = torch.optim.SGD(
        model.parameters(), lr=1e-3, momentum=0.9, weight_decay=5e-4, fused=gpu or None
    )

    def eager_loss() -> Tensor:
        with torch.autocast(args.device, torch.bfloat16, enabled=gpu, cache_enabled=False):
            return functional.cross_entropy(model(images), labels)

    if args.eager:
        rounds.wait_for_turn()
        loss = eager_loss
    else:
        loss = torch.compile(eager_loss, fullgraph=True, backend=inductor_then_wait)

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
            return {"libraries": f"{name}, {torch.get_num_threads()} threads", "error": error}
        return {
            "libraries": f"{name}, cuDNN {torch.backends.cudnn.version()}",
            "peak_device_bytes": torch.cuda.max_memory_allocated(),
            "error": error,
        }

    rounds.serve(run, describe)


if __name__ == "__main__":
    main()
