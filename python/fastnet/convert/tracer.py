"""Runs a model once, and turns each operation that reaches PyTorch's dispatcher into layers."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from fastnet._core import InputError
from fastnet.convert import arithmetic, layers, views  # noqa: F401 (they register their rules)
from fastnet.convert.network import Layer, Network
from fastnet.convert.values import RULES, Activation, Call, Unsupported, Weight


def logits_of(output: Any) -> Any:
    output = getattr(output, "logits", output)
    return output[0] if isinstance(output, (tuple, list)) else output


def trace(model: torch.nn.Module, images: torch.Tensor) -> tuple[Network, Layer]:
    """Returns the network, and the layer that gives the logits."""
    tracer = Tracer(model)
    images = images.clone()
    tracer.note(images, Activation(tracer.network.image, "nchw", tuple(images.shape)))
    hooks = [
        hook
        for path, module in model.named_modules()
        for hook in (
            module.register_forward_pre_hook(lambda m, xs, path=path: tracer.enter(path, m)),
            module.register_forward_hook(tracer.leave),
        )
    ]
    try:
        # Without autograd, the dispatcher sees conv2d and batch_norm rather than their parts.
        with torch.inference_mode(), tracer:
            logits = tracer.value_of(logits_of(model(images)))
    except (RuntimeError, AssertionError) as error:
        size = "x".join(map(str, images.shape[1:]))
        raise InputError(f"the model fails on an input of {size}: {error}") from error
    finally:
        for hook in hooks:
            hook.remove()
    if isinstance(logits, Unsupported):
        raise InputError(str(logits))
    if not isinstance(logits, Activation) or not (logits.fits("nc") or logits.fits("ns")):
        raise InputError("the model must return a row of logits for each image")
    return tracer.network, logits.layer


class Tracer(TorchDispatchMode):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.network = Network()
        self.owners: dict[str, Layer] = {}
        self.values: dict[int, tuple[torch.Tensor, object]] = {}  # the tensor keeps its id its own
        self.running: list[tuple[str, torch.nn.Module]] = []
        self.inside_whole = 0  # modules that have a rule as a whole
        for name, tensor in reversed(model.state_dict(keep_vars=True).items()):
            self.note(tensor, Weight(name, tensor, tuple(tensor.shape)))

    def note(self, tensor: object, value: object) -> None:
        if isinstance(tensor, torch.Tensor):
            self.values[id(tensor)] = tensor, value

    def value_of(self, argument: Any) -> Any:
        return self.values[id(argument)][1] if id(argument) in self.values else argument

    def enter(self, path: str, module: torch.nn.Module) -> None:
        self.running.append((path, module))
        self.inside_whole += layers.whole_rule(module) is not None

    def leave(self, module: torch.nn.Module, inputs: tuple[Any, ...], output: Any) -> Any:
        if name := layers.whole_rule(module):
            output = output.clone()  # in testing it may be the input itself
            own = dict(module.named_parameters())
            self.record(name, {"input": inputs[0], "module": module, **own}, output)
            self.inside_whole -= 1
        self.running.pop()
        return output

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.inside_whole:
            return result
        schema = func._schema.arguments
        named = {
            a.name: args[i] if i < len(args) else a.default_value for i, a in enumerate(schema)
        }
        name = func.overloadpacket.__name__.strip("_")
        if "dropout" in name and not func._schema.is_mutable:
            result = result.clone()  # likewise; in place, the input itself takes the new value
        self.record(name, named | (kwargs or {}), result)
        return result

    def record(self, op: str, args: dict[str, Any], result: Any) -> None:
        args = tree_map(self.value_of, args)
        known = [v for v in tree_leaves(args) if isinstance(v, (Activation, Weight, Unsupported))]
        if not known:
            return
        value = next((v for v in known if isinstance(v, Unsupported)), None)
        if value is None:
            value = self.apply_rule(op, args, result)
        for i, tensor in enumerate(tree_leaves(result)):
            each = value[i] if isinstance(value, list) else value
            self.note(tensor, each.named() if isinstance(each, Activation) else each)

    def apply_rule(self, op: str, args: dict[str, Any], result: Any) -> Any:
        """An operation that we lack is an error only if the logits turn out to need it."""
        path, module = self.running[-1]
        is_leaf = next(module.children(), None) is None
        try:
            if op not in RULES:
                raise Unsupported("")
            return RULES[op](Call(self.network, self.owners, path, is_leaf, op, args, result))
        except Unsupported as lack:
            place = f'"{path}"' if path else "the model"
            what = f"{op} {lack}".strip()
            return Unsupported(
                f"{place} ({type(module).__name__}) uses {what}, which fastnet lacks"
            )
