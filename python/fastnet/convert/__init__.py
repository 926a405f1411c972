"""From a PyTorch model to a checkpoint. Only this package's other modules import PyTorch."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fastnet._core import InputError

if TYPE_CHECKING:
    import torch


def from_torch(
    model: torch.nn.Module,
    run: str | os.PathLike[str],
    input: str | Sequence[int] = "3x224x224",
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    classes: Sequence[str] | None = None,
) -> Path:
    """Makes the run directory `run`, whose net.cfg is the model, and returns its path.

    Args:
        model: A convolutional classifier that returns logits. It is left as it is.
        run: Must not exist, or be empty.
        input: The channels, height and width of the images that the model takes.
        mean: On PyTorch's 0..1 scale; by default the model's own, or ImageNet's.
        std: Likewise.
        classes: A name for each logit; by default the model's own, or their numbers.

    Raises:
        InputError: If the model uses an operation that fastnet lacks, or if the checkpoint's
            outputs differ from the model's. Nothing is left behind.
    """
    from fastnet.convert.checkpoint import write_run

    run = Path(run)
    if run.exists() and (not run.is_dir() or any(run.iterdir())):
        raise InputError(f"{run}: is in use; convert into a new directory")
    run.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".converting-", dir=run.parent) as folder:
        made = write_run(model, Path(folder), _shape(input), mean, std, classes)
        run.mkdir(exist_ok=True)
        for entry in made.iterdir():
            shutil.move(entry, run)
    return run


def _shape(input: str | Sequence[int]) -> tuple[int, int, int]:
    words = input.lower().split("x") if isinstance(input, str) else [str(n) for n in input]
    if len(words) != 3 or not all(word.isdecimal() and int(word) > 0 for word in words):
        raise InputError(f'input={input!r}: give the channels, height and width, as in "3x224x224"')
    return int(words[0]), int(words[1]), int(words[2])
