"""The tensors of a PyTorch model that its network lacks, or holds in another shape.

An auxiliary head is an example. A run keeps them and hands them on to a fine-tuned one, so
that its state_dict still fits the model.
"""

from pathlib import Path

FILE = "source-tensors.pt"


def find(run: Path) -> Path | None:
    """`run` is a run directory, or one checkpoint in it."""
    folder = run.parent if (run / "manifest.yaml").exists() else run
    return folder / FILE if (folder / FILE).exists() else None
