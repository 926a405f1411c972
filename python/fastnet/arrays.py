"""Puts a data set of arrays into files, so that every rank can map it and the run can resume."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastnet._core import InputError

FORMS = "(images, labels), ((images, labels), (test_images, test_labels)), or a dictionary of them"


def save_arrays(data: Sequence[Any] | Mapping[str, Any], run: Path) -> Path:
    """Returns a folder in the run that is named after its contents."""
    arrays = {}
    for split, pair in _splits(data).items():
        if split not in ("train", "val", "test") or len(pair) != 2:
            raise InputError(f"data must be a path, {FORMS} under 'train', 'val' and 'test'")
        arrays[f"{split}_images"], arrays[f"{split}_labels"] = map(np.ascontiguousarray, pair)
    digest = hashlib.sha256()
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise InputError(f"data: {name} must be one array of numbers")
        digest.update(f"{name}{array.shape}{array.dtype}".encode())
        digest.update(array.data)

    folder = run / "arrays" / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        if (folder / f"{name}.npy").exists():
            continue
        # Ranks write the same bytes at the same time, so each renames a file of its own.
        with tempfile.NamedTemporaryFile(dir=folder.parent, delete=False) as file:
            np.save(file, array)
        Path(file.name).replace(folder / f"{name}.npy")
    return folder


def _splits(data: Sequence[Any] | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(data, Mapping):
        return data
    if not isinstance(data, (tuple, list)) or len(data) != 2:
        raise InputError(f"data must be a path, {FORMS}")
    if all(isinstance(each, tuple) and len(each) == 2 for each in data):
        return {"train": data[0], "test": data[1]}
    return {"train": data}
