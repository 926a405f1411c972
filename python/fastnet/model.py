"""A trained network."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastnet import _core, source_tensors

if TYPE_CHECKING:
    import numpy as np
    import torch
    from numpy.typing import ArrayLike, NDArray

    Images = ArrayLike | os.PathLike[str] | Iterable[str | os.PathLike[str] | ArrayLike]


class Model:
    """Loads the newest checkpoint of a run, or the one that is named, once.

    Images are files, a uint8 array of N×H×W×C or N×H×W, or a list of H×W×C arrays of any sizes.
    They are resized, cropped and normalised as the run's test images were.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        device: str = "auto",
        precision: str = "auto",
        plugins: Iterable[str | os.PathLike[str]] = (),
        batch_size: int = 64,
    ) -> None:
        paths = [os.fspath(plugin) for plugin in plugins]
        self._model = _core.Model(os.fspath(run), device, precision, paths, batch_size)
        self._lock = threading.Lock()

    @property
    def classes(self) -> list[str]:
        """The names, in the order of the probabilities."""
        return self._model.classes

    @property
    def input(self) -> tuple[int, int, int]:
        """The channels, height and width that the network sees."""
        return self._model.input

    def predict(self, images: Images) -> NDArray[np.float32]:
        """Returns N×classes probabilities."""
        with self._lock:
            rows = self._model.predict(self._listed(images))
        return rows if len(rows) else rows.reshape(0, len(self.classes))

    def features(self, images: Images, layer: str = "") -> NDArray[np.float32]:
        """Returns a layer's outputs, flattened channel first; by default the last fc's input."""
        with self._lock:
            return self._model.features(self._listed(images), layer)

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Returns the weights, for the load_state_dict() of the model that they came from."""
        import torch

        checkpoint = self._model.checkpoint
        state = {k: torch.from_numpy(v) for k, v in _core.read_weights(checkpoint).items()}
        for name in [name for name in state if name.endswith(".running_mean")]:
            state[name.removesuffix("running_mean") + "num_batches_tracked"] = torch.tensor(0)
        file = source_tensors.find(Path(checkpoint))
        result = torch.load(file, weights_only=True) if file else {}
        for name, tensor in state.items():
            result[name] = tensor.reshape(result[name].shape) if name in result else tensor
        return result

    def _listed(self, images: Any) -> list[Any]:
        import numpy as np

        if isinstance(images, (str, os.PathLike)):
            images = [images]
        elif getattr(images, "ndim", 0) == 3 and images.shape[2] == self.input[0] != 1:
            images = [images]  # one colour image, rather than a batch of grey ones
        images = list(images)
        if all(isinstance(image, (str, os.PathLike)) for image in images):
            return [os.fspath(image) for image in images]
        arrays = [np.asarray(image) for image in images]
        for array in arrays:
            if array.dtype != np.uint8 or array.ndim not in (2, 3):
                raise _core.InputError(
                    f"an image is {array.dtype} of shape {array.shape}; pass uint8 pixels of 0..255"
                    " as N×H×W×C, not normalised, since the network does that"
                )
        return [np.ascontiguousarray(np.atleast_3d(array)) for array in arrays]
