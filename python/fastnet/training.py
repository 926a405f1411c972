"""`fastnet train`, as a function."""

from __future__ import annotations

import atexit
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastnet import _core

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

PathLike = str | os.PathLike[str]
Report = dict[str, Any]

# MPI can be started only once, so it stays until the interpreter ends.
atexit.register(lambda: _core.leave_mpi(1 if hasattr(sys, "last_value") else 0))


def train(
    net: PathLike | None = None,
    data: PathLike | Sequence[Any] | Mapping[str, Sequence[ArrayLike]] | None = None,
    checkpoint_dir: PathLike | None = None,
    on_report: Callable[[Report], bool | None] | None = None,
    **flags: object,
) -> Report | None:
    """Trains, or resumes if `checkpoint_dir` holds a checkpoint, and returns the outcome.

    Args:
        net: A .cfg file, or a run whose network and weights to start from.
        data: A folder or a file; or arrays, as `(images, labels)`, as
            `((images, labels), (test_images, test_labels))`, or as `{"train": ..., "test": ...}`.
        checkpoint_dir: The run's directory.
        on_report: Gets each object of metrics.jsonl. If it returns False, the run saves and
            stops. So it does on an exception, which is then raised.
        flags: Those of `fastnet train`, with underscores. A list repeats a flag.

    Ctrl-C saves and stops, with the status "stopped". Under mpirun every rank calls this, and
    only rank 0 gets reports, the outcome and errors.
    """
    if net is not None and Path(net).is_dir():
        flags, net = {"init_from": net, **flags}, None
    run = checkpoint_dir or flags.get("resume")
    if not isinstance(run, (str, os.PathLike)):
        raise _core.InputError("train() needs a checkpoint_dir")
    if data is not None and not isinstance(data, (str, os.PathLike)):
        from fastnet.arrays import save_arrays

        data = save_arrays(data, Path(run))
    flags |= {"data": data, "checkpoint_dir": checkpoint_dir}
    raised: list[BaseException] = []

    def report(text: str) -> bool:
        try:
            answer = None if on_report is None or raised else on_report(json.loads(text))
        except BaseException as error:  # noqa: BLE001 (it is raised once the run is saved)
            raised.append(error)
        return not raised and (answer is None or bool(answer))

    texts = {name.replace("_", "-"): _texts(name, value) for name, value in flags.items()}
    outcome = _core.train(os.fspath(net or ""), texts, report)
    if raised:
        raise raised[0]
    return None if outcome is None else dict(json.loads(outcome))


def _texts(name: str, value: object) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bool):
        return ["true" if value else "false"]
    if isinstance(value, Mapping):
        return [f"{key}={_texts(name, each)[0]}" for key, each in value.items()]
    if isinstance(value, (list, tuple)):
        words = [text for each in value for text in _texts(name, each)]
        return ["x".join(words)] if name == "input" else words
    return [str(os.fspath(value) if isinstance(value, os.PathLike) else value)]
