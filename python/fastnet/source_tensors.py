"""The tensors of a PyTorch model that its network lacks, or holds in another shape.

An auxiliary head is an example. A run keeps them, so that its state_dict still fits the model.
"""

import shutil
from pathlib import Path

FILE = "source-tensors.pt"


def find(run: Path) -> Path | None:
    """`run` is a run directory, or one checkpoint in it."""
    folder = run.parent if (run / "manifest.yaml").exists() else run
    return folder / FILE if (folder / FILE).exists() else None


def inherit(start: Path, run: Path) -> None:
    if (file := find(start)) and not find(run):
        shutil.copyfile(file, run / FILE)
