#!/usr/bin/env python3
"""Times a training step in fastnet, PyTorch and JAX, taking turns, and prints a table.

A case is NETWORK[-BATCH][-cpu], for any network of configs/: resnet50, mobilenet_v2-64, resnet18-cpu.
imagenet-narrow has fewer filters, and imagenet-s2d gives PyTorch a space-to-depth first layer.
PyTorch's model must first give fastnet's logits for the same weights; the table has their error.

Source scripts/env first, and use a Python that has torch, torchvision and safetensors (and jax, or
pass --no-jax).
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
USUAL_FILTERS = (96, 256, 384, 384, 256)
NARROW_FILTERS = (64, 192, 384, 256, 256)
NETWORKS = sorted(path.stem for path in (ROOT / "configs").glob("*.cfg"))
CIFAR_NETWORKS = ("cifar10", "cifar10-fast", "resnet9")
GPU_BATCH_SIZES = {"resnet18": 256, "resnet50": 256}  # the others have 128
COLUMNS = (
    "Case",
    "Trainer",
    "ms a step",
    "Speed over PyTorch's",
    "Peak GiB",
    "Error",
    "s to the first step, in two turns",
    "Libraries",
)


@dataclass(frozen=True)
class Case:
    name: str
    network: str
    batch_size: int
    device: str
    variant: str | None

    @property
    def filters(self) -> tuple[int, ...]:
        return NARROW_FILTERS if self.variant == "narrow" else USUAL_FILTERS

    @property
    def data(self) -> tuple[str, str]:
        """The images' shape and the number of classes."""
        if self.network.startswith("fashion"):
            return "1x28x28", "10"
        return ("3x32x32", "10") if self.network in CIFAR_NETWORKS else ("3x224x224", "1000")


def parse_case(name: str) -> Case:
    found = re.fullmatch(r"(.+?)(?:(?<=^imagenet)-(narrow|s2d))?(?:-([1-9]\d*))?(-cpu)?", name)
    if not found or found[1] not in NETWORKS:
        raise argparse.ArgumentTypeError(f"{name} starts with none of {', '.join(NETWORKS)}")
    network, variant, batch_size, cpu = found.groups()
    large = not network.startswith("fashion") and network not in CIFAR_NETWORKS
    usual = 32 if cpu and large else GPU_BATCH_SIZES.get(network, 128)
    return Case(name, network, int(batch_size or usual), "cpu" if cpu else "cuda", variant)


@dataclass
class Contestant:
    name: str
    command: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    milliseconds: list[float] = field(default_factory=list)
    first_step_seconds: list[float] = field(default_factory=list)

    def start(self) -> None:
        """Starts what needs no timing on the device."""

    def wait(self) -> None:
        """Returns when that has ended."""

    def prepare(self) -> None:
        """Does the rest of what need not be repeated each round."""

    def stop(self) -> None:
        """Frees the device."""

    def run_round(self) -> None:
        # Open MPI's warnings are not always valid text.
        done = subprocess.run(self.command, capture_output=True, errors="replace", check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(self.command)} failed:\n{done.stderr}")
        self.facts = json.loads(done.stdout)
        self.milliseconds.append(self.facts["ms_per_step"])
        self.first_step_seconds.append(self.facts["first_step_seconds"])


class Peer(Contestant):
    """Stays alive between rounds, because compiling takes it far longer than a round."""

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        )

    def wait(self) -> None:
        self.answer()

    def prepare(self) -> None:
        self.facts = self.ask()

    def stop(self) -> None:
        self.process.communicate()

    def run_round(self) -> None:
        self.milliseconds.append(self.ask())

    def ask(self) -> Any:
        print(file=self.process.stdin, flush=True)
        return self.answer()

    def answer(self) -> Any:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            sys.exit(f"{' '.join(self.command)} failed; its error is above")
        return json.loads(line)


def contestants(case: Case, config: Path, has_jax: bool) -> list[Contestant]:
    filters = iter(case.filters)
    text = (ROOT / "configs" / f"{case.network}.cfg").read_text()
    config.write_text(re.sub(r"numFilter=\d+", lambda _: f"numFilter={next(filters)}", text))

    common = ["--batch-size", str(case.batch_size), "--device", case.device]
    shape, classes = case.data
    common += ["--classes", classes]
    peer_flags = [case.network, *common, "--config", str(config), "--input", *shape.split("x")]
    peer_flags += ["--filters", *map(str, case.filters)]
    if case.variant == "s2d":
        peer_flags.append("--space-to-depth")
    bench = ["fastnet", "bench", str(config), *common, "--input", shape, "--seconds", "1", "--json"]

    def peer(name: str, script: str, *flags: str) -> Contestant:
        path = ROOT / "scripts" / "peers" / script
        return Peer(name, [sys.executable, str(path), *peer_flags, *flags])

    result = [peer("PyTorch", "torch_peer.py")]
    if case.device == "cpu":
        result.append(peer("PyTorch, eager", "torch_peer.py", "--eager"))
    if case.name == "imagenet" and has_jax:
        result.append(peer("JAX", "jax_peer.py"))
    result.append(Contestant("fastnet", bench))
    for transport in ("device", "ipc", "host") if case.name == "imagenet" else ():
        command = ["mpirun", "-n", "2", *bench, "--transport", transport]
        result.append(Contestant(f"fastnet, 2 ranks, {transport}", command))
    return result


def print_rows(case: str, entrants: list[Contestant]) -> None:
    pytorch = min(statistics.median(e.milliseconds) for e in entrants if "PyTorch" in e.name)
    for entrant in entrants:
        times = entrant.milliseconds
        median = statistics.median(times)
        peak = entrant.facts.get("peak_device_bytes")
        cells = [
            case,
            entrant.name,
            f"{median:.3f} ({min(times):.3f} to {max(times):.3f})",
            f"{pytorch / median:.2f}",
            f"{peak / 2**30:.2f}" if peak else "",
            f"{entrant.facts['error']:.0e}" if "error" in entrant.facts else "",
            ", ".join(f"{seconds:.1f}" for seconds in entrant.first_step_seconds[:2]),
            entrant.facts["libraries"],
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


def race(entrants: list[Contestant], rounds: int) -> None:
    # One at a time, since each chooses its kernels by timing them.
    for entrant in entrants:
        entrant.prepare()
    for _ in range(rounds):
        for entrant in entrants:
            entrant.run_round()
    for entrant in entrants:
        entrant.stop()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+", type=parse_case, metavar="CASE")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each takes (3)")
    parser.add_argument("--jobs", type=int, default=1, help="cases that compile at once (1)")
    parser.add_argument("--no-jax", action="store_true")
    args = parser.parse_args()

    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    with tempfile.TemporaryDirectory() as folder:
        for first in range(0, len(args.cases), args.jobs):
            races = {
                case.name: contestants(case, Path(folder) / f"{case.name}.cfg", not args.no_jax)
                for case in args.cases[first : first + args.jobs]
            }
            everyone = [entrant for entrants in races.values() for entrant in entrants]
            for entrant in everyone:
                entrant.start()
            for entrant in everyone:
                entrant.wait()
            for name, entrants in races.items():
                race(entrants, args.rounds)
                print_rows(name, entrants)


if __name__ == "__main__":
    main()
