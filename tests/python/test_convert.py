import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastnet

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[2]

TORCHVISION = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet
inception_v3 mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_x_400mf regnet_y_400mf resnet18
resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 vgg11_bn wide_resnet50_2"""
TIMM = """convnext_atto convnextv2_atto cs3darknet_s dla34 dpn68 ecaresnet26t ese_vovnet19b_dw
fbnetc_100 ghostnet_050 hardcorenas_a gernet_s inception_next_atto lcnet_050 mixnet_s
mobilenetv4_conv_small mobileone_s0 repvgg_a0 res2net50_48w_2s rexnet_100 seresnet18
tf_efficientnet_lite0 tinynet_e"""
FAMILIES = [f"torchvision:{n}" for n in TORCHVISION.split()] + [f"timm:{n}" for n in TIMM.split()]


def scrambled(name, images, seed):
    """Fresh weights hide whole blocks, so every tensor is drawn anew and the norms calibrated."""
    import timm
    import torch
    import torchvision

    torch.manual_seed(seed)
    library, name = name.split(":")
    create = timm.create_model if library == "timm" else torchvision.models.get_model
    quiet = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    model = create(name, num_classes=5, **quiet)
    for key, tensor in model.named_parameters():
        if tensor[0].numel() > 1:
            torch.nn.init.normal_(tensor, std=tensor[0].numel() ** -0.5)
        else:
            torch.nn.init.uniform_(tensor, *((-0.2, 0.2) if key.endswith("bias") else (0.5, 1.5)))
    norms = [
        m for m in model.eval().modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)
    ]
    for norm in norms:
        norm.train().momentum = 1.0
    with torch.no_grad():
        model(images)
    for norm in norms:
        norm.momentum = 0.1
    return model.eval(), norms


def logits_and_gradient(model, norms, images, labels):
    import torch

    with torch.no_grad():
        logits = model.eval()(images)
    for norm in norms:
        norm.train().track_running_stats = False
    model.zero_grad()
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    grads = {
        k: p.grad.double().flatten() for k, p in model.named_parameters() if p.grad is not None
    }
    return logits.double().numpy().copy(), list(grads), torch.cat(list(grads.values())).numpy()


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def gradient_error(name, seed):
    """Checks the logits and the way back, and returns the gradient's error over its bound."""
    import torch

    side = {"inception_v3": 107, "alexnet": 95}.get(name.split(":")[1], 64)
    pixels = np.random.default_rng(1).integers(0, 256, (8, side, side, 3), dtype=np.uint8)
    labels = torch.arange(8) % 5
    # Channels last, PyTorch 2.16 corrupts its heap in the backward pass of some families.
    images = (torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255 - 0.5) / 0.25
    model, norms = scrambled(name, images, seed)

    fastnet.from_torch(model, "start", (3, side, side), mean=0.5, std=0.25)
    converted = fastnet.Model("start", device="cpu")
    before = converted.state_dict()
    assert all(torch.equal(before[k], v) for k, v in model.state_dict().items() if v.dim() > 0)
    model.load_state_dict(before, strict=True)

    # One step of plain SGD at a high rate shows the gradient well above the weights' rounding.
    rate = 1024
    plain = {
        "optimizer": "sgd",
        "epsW": rate,
        "epsB": rate,
        "momW": 0,
        "momB": 0,
        "wc": 0,
        "warmup": 0,
    }
    text = Path("start/latest/net.cfg").read_text()
    for key, value in (plain | {"keep": 1}).items():
        text = re.sub(rf"(?m)^{key}=.*$", f"{key}={value}", text)
    Path("plain.cfg").write_text(re.sub(r"(?m)^(crop|mirror)=.*\n", "", text))
    data = (pixels, labels.numpy()), (pixels[:1], labels[:1].numpy())
    fastnet.train(
        "plain.cfg",
        data,
        "run",
        init_from="start",
        batch_size=8,
        epochs=2,
        stop_after=1,
        test_every=9,
        device="cpu",
    )
    after = fastnet.Model("run", device="cpu").state_dict()

    theirs, _, their_gradient = logits_and_gradient(model, norms, images, labels)
    exact, names, exact_gradient = logits_and_gradient(
        model.double(), norms, images.double(), labels
    )
    head = re.findall(r"(?m)^\[(.+)\]$", text)[-3]
    gradient = torch.cat([(before[k].double() - after[k]).flatten() / rate for k in names]).numpy()
    assert error(converted.features(pixels, head), exact) < max(1e-4, 2 * error(theirs, exact))
    return error(gradient, exact_gradient) / max(1e-3, 2 * error(their_gradient, exact_gradient))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_has_pytorchs_logits_and_gradients_and_loads_back(name, monkeypatch):
    # Rounding that flips one late ReLU moves every gradient before it, in either program. That is
    # luck, whereas a wrong gradient is wrong for any weights.
    errors = []
    for seed in range(3):
        os.mkdir(str(seed))
        monkeypatch.chdir(str(seed))
        errors.append(gradient_error(name, seed))
        if errors[-1] < 1:
            break
    print(name, errors)
    assert errors[-1] < 1


def test_what_trains_in_pytorch_trains_here():
    import torchvision

    model = torchvision.models.efficientnet_b0(dropout=0.3, stochastic_depth_prob=0.16).train()
    fastnet.from_torch(model, "start", "3x32x32", classes=["crane"] * 1000)
    text = Path("start/latest/net.cfg").read_text()
    assert "[classifier.0]\ntype=dropout\nkeep=0.7\n" in text
    assert "[features.2.1.stochastic_depth]\ntype=stochasticdepth\nkeep=0.98\n" in text
    assert "[features.0.1]\ntype=batchnorm\nneuron=silu\n" in text
    assert "mean=123.675,116.28,103.53\n" in text
    assert model.training
    assert fastnet.Model("start").classes[:2] == ["crane", "crane (2)"]


def test_a_refusal_names_the_operation_and_leaves_nothing():
    from torch import nn

    class Branching(nn.Module):
        def forward(self, x):
            y = x * 2 - 9
            y[:, :1].relu_()
            return y.mean((2, 3))

    folded = nn.Sequential(nn.Conv2d(3, 4, 1), nn.Sequential(nn.GLU(1)), nn.Flatten())
    with pytest.raises(fastnet.InputError, match=r'"1.0" \(GLU\) uses glu, which fastnet lacks'):
        fastnet.from_torch(folded, "out/run", "3x4x4")
    with pytest.raises(fastnet.InputError, match="fails on an input of 1x4x4"):
        fastnet.from_torch(folded, "out/run", "1x4x4")
    with pytest.raises(fastnet.InputError, match="logits differ"):
        fastnet.from_torch(nn.Sequential(Branching(), nn.Linear(3, 2)), "out/run", "3x4x4")
    assert os.listdir("out") == []


def test_convert_takes_a_training_scripts_file():
    import torch
    import torchvision

    state = torchvision.models.resnet18(num_classes=7).state_dict()
    torch.save({"epoch": 3, "state_dict": {f"module.{k}": v for k, v in state.items()}}, "w.pth")
    command = [sys.executable, "-m", "fastnet", "convert", "torchvision:resnet18", "run"]
    subprocess.run([*command, "--weights", "w.pth", "--input", "3x32x32"], check=True)
    assert torch.equal(fastnet.Model("run").state_dict()["fc.weight"], state["fc.weight"])


def test_the_example_and_the_manual_run(photos):
    subprocess.run(
        [sys.executable, ROOT / "examples/fine_tune/fine_tune.py", photos, "out"], check=True
    )
    assert Path("out/fine-tuned.pth").exists()

    Path("new.png").write_bytes(Path("photos/red/0.png").read_bytes())
    page = (ROOT / "docs/python.md").read_text()
    script = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    subprocess.run([sys.executable, "-c", script], check=True)
    for commands in re.findall(r"```sh\n(python -m fastnet.*?)```", page, re.DOTALL):
        subprocess.run(["bash", "-ec", commands], check=True)
    assert (
        fastnet.Model("run").classes == fastnet.Model("tuned").classes == ["blue", "green", "red"]
    )
