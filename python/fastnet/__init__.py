"""Trains convolutional networks, starting from a .cfg file or a PyTorch model.

fastnet.from_torch(model, "start")
fastnet.train(init_from="start", data="photos", checkpoint_dir="run")
fastnet.Model("run").predict(["new.jpg"])
"""

from fastnet._core import Error, InputError
from fastnet._core import version as __version__
from fastnet.convert import from_torch
from fastnet.model import Model
from fastnet.training import train

__all__ = ["Error", "InputError", "Model", "__version__", "from_torch", "train"]
