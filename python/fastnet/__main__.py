"""`python -m fastnet convert`. Any other command goes to the fastnet program."""

import argparse
import os
import sys
from pathlib import Path

import fastnet


def convert(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fastnet convert", description="Make a checkpoint from a PyTorch model."
    )
    parser.add_argument(
        "model", help="torchvision:NAME, timm:NAME, or a Hugging Face name or folder"
    )
    parser.add_argument("run", type=Path, help="the run directory to make")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument(
        "--weights",
        type=Path,
        help="a .pth or .safetensors file, in place of the pretrained weights",
    )
    weights.add_argument("--no-pretrained", action="store_true", help="start from fresh weights")
    parser.add_argument("--input", help="CxHxW; by default the model's own")
    parser.add_argument("--class-names", type=Path, help="a file with a name on each line")
    options = parser.parse_args(arguments)

    from fastnet.convert.sources import load_source

    source = load_source(options.model, options.weights, pretrained=not options.no_pretrained)
    classes = source.classes
    if options.class_names:
        lines = options.class_names.read_text(encoding="utf-8-sig").splitlines()
        classes = [line.strip() for line in lines if line.strip()]
    size = options.input or source.input
    fastnet.from_torch(source.model, options.run, size, source.mean, source.std, classes)
    print(f"converted {options.model} into {options.run}")


def main() -> int:
    if sys.argv[1:2] != ["convert"]:
        os.execv(Path(__file__).with_name("fastnet"), ["fastnet", *sys.argv[1:]])
    try:
        convert(sys.argv[2:])
    except ModuleNotFoundError as error:
        print(
            f"error: converting this model needs {error.name}; install it with pip", file=sys.stderr
        )
        return 1
    except (fastnet.Error, OSError, UnicodeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if type(error) is fastnet.Error else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
