from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

version: str

class Error(RuntimeError): ...
class InputError(Error, ValueError): ...

class Model:
    checkpoint: str
    classes: list[str]
    input: tuple[int, int, int]
    def __init__(
        self, run: str, device: str, precision: str, plugins: list[str], batch_size: int, /
    ) -> None: ...
    def predict(self, images: list[str] | list[NDArray[np.uint8]], /) -> NDArray[np.float32]: ...
    def features(
        self, images: list[str] | list[NDArray[np.uint8]], layer: str, /
    ) -> NDArray[np.float32]: ...

def train(
    network: str, flags: dict[str, list[str]], on_report: Callable[[str], bool], /
) -> str | None: ...
def leave_mpi(status: int, /) -> None: ...
def read_weights(checkpoint: str, /) -> dict[str, NDArray[np.float32]]: ...
def import_network(
    folder: str, weights: dict[str, NDArray[np.float32]], input: str, classes: list[str], /
) -> None: ...
