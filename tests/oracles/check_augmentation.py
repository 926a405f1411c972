"""Applies the transforms that fastnet drew with torchvision, and compares the pixels.

Reads the JSON file that tests/data/augment_test.cpp writes.
"""

import json
import math
import sys
from typing import Any

import torch
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

BILINEAR = InterpolationMode.BILINEAR
Case = dict[str, Any]


def image_of(levels: list[int], shape: list[int]) -> torch.Tensor:
    channels, height, width = shape
    return torch.tensor(levels, dtype=torch.uint8).view(height, width, channels).permute(2, 0, 1)


def shear(image: torch.Tensor, x: float, y: float) -> torch.Tensor:
    angles = [math.degrees(math.atan(x)), math.degrees(math.atan(y))]
    return F.affine(image, 0, [0, 0], 1, angles, BILINEAR, center=[0, 0])


# In the order of ImageOp::Kind.
OPS = [
    lambda image, a: shear(image, a, 0),
    lambda image, a: shear(image, 0, a),
    lambda image, a: F.affine(image, 0, [a, 0], 1, [0, 0], BILINEAR),
    lambda image, a: F.affine(image, 0, [0, a], 1, [0, 0], BILINEAR),
    lambda image, a: F.rotate(image, a, BILINEAR),
    F.adjust_sharpness,
    F.adjust_brightness,
    F.adjust_saturation,
    F.adjust_contrast,
    F.adjust_hue,
    lambda image, a: F.posterize(image, int(a)),
    F.solarize,
    lambda image, a: F.autocontrast(image),
    lambda image, a: F.equalize(image),
]


def transformed(image: torch.Tensor, case: Case) -> torch.Tensor:
    if case["mirror"]:
        image = F.horizontal_flip(image)
    if case["vflip"]:
        image = F.vertical_flip(image)
    for kind, amount in case["ops"]:
        image = OPS[kind](image, amount)
    top, left, height, width = case["erased"]
    return F.erase(image, top, left, height, width, torch.zeros(1, dtype=torch.uint8))


def cut(image: torch.Tensor, case: Case) -> torch.Tensor:
    if "border" in case:
        return F.pad(image, [case["border"]], padding_mode="reflect")
    top, left, height, width = case["box"]
    return F.resized_crop(image, top, left, height, width, case["shape"][1:], antialias=True)


def mixed(image: torch.Tensor, case: Case) -> torch.Tensor:
    batch = torch.stack([image, 255 - image]).float()
    params = {"labels": None, "batch_size": 2}
    if case["blend"] > 0:
        return v2.MixUp().transform(batch, params | {"lam": 1 - case["blend"]})[0].round()
    top, left, height, width = case["pasted"]
    return v2.CutMix().transform(batch, params | {"box": (left, top, left + width, top + height)})[
        0
    ]


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        groups = json.load(file)
    for group in groups:
        image = image_of(group["image"], group["shape"])
        for case in group["cases"]:
            ours = image_of(case.pop("result"), case["shape"])
            apply = transformed if "ops" in case else mixed if "blend" in case else cut
            theirs = apply(image, case)
            gap = (ours.int() - theirs.int()).abs()
            if gap.max() > 1:
                sys.exit(f"{case}: differs by up to {gap.max()} levels")
    print("all agree")


if __name__ == "__main__":
    main()
