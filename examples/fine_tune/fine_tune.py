"""Fine-tunes a timm model on class folders, and goes back to PyTorch: fine_tune.py PHOTOS OUT"""

import sys
from pathlib import Path

import timm
import torch

import fastnet

NAME = "resnet18.a1_in1k"
photos, out = sys.argv[1], Path(sys.argv[2])

if not (out / "start").exists():
    fastnet.from_torch(timm.create_model(NAME, pretrained=True), out / "start")
outcome = fastnet.train(out / "start", photos, out / "run", epochs=5, batch_size=32)

if outcome is not None:  # under mpirun, on rank 0 alone
    print(f"test accuracy {outcome['test_accuracy']:.1%}")
    trained = fastnet.Model(out / "run")
    model = timm.create_model(NAME, num_classes=len(trained.classes))
    model.load_state_dict(trained.state_dict())
    torch.save(model.state_dict(), out / "fine-tuned.pth")
