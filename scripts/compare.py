#!/usr/bin/env python3
"""Times a training step in fastnet, PyTorch and JAX, taking turns, and prints a table.

Source scripts/env first, and use a Python that has torch (and jax, or pass --no-jax).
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


@dataclass(frozen=True)
class Case:
    network: str
    batch_size: int
    device: str = "cuda"
    filters: tuple[int, ...] = USUAL_FILTERS
    with_jax: bool = False
    transports: tuple[str, ...] = ()  # also run a master and a worker over each


CASES = {
    "imagenet": Case("imagenet", 128, with_jax=True, transports=("device", "ipc", "host")),
    "imagenet-64": Case("imagenet", 64),
    "imagenet-256": Case("imagenet", 256),
    "imagenet-narrow": Case("imagenet", 128, filters=(64, 192, 384, 256, 256)),
    "cifar10": Case("cifar10", 128),
    "resnet50": Case("resnet50", 256),
    "imagenet-cpu": Case("imagenet", 32, "cpu"),
    "cifar10-cpu": Case("cifar10", 128, "cpu"),
}


@dataclass
class Contestant:
    name: str
    command: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    milliseconds: list[float] = field(default_factory=list)

    def prepare(self) -> None:
        """Does what need not be repeated each round."""

    def stop(self) -> None:
        """Frees the device."""

    def run_round(self) -> None:
        # Open MPI's warnings are not always valid text.
        done = subprocess.run(self.command, capture_output=True, errors="replace", check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(self.command)} failed:\n{done.stderr}")
        self.facts = json.loads(done.stdout)
        self.milliseconds.append(self.facts["ms_per_step"])


class Peer(Contestant):
    """Stays alive between rounds, because compiling takes it far longer than a round."""

    def prepare(self) -> None:
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        )
        self.facts = self.answer()

    def stop(self) -> None:
        self.process.communicate()

    def run_round(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.milliseconds.append(self.answer())

    def answer(self) -> Any:
        line = self.process.stdout.readline() if self.process.stdout else ""
        if not line:
            sys.exit(f"{' '.join(self.command)} failed; its error is above")
        return json.loads(line)


def contestants(case: Case, config: Path, has_jax: bool) -> list[Contestant]:
    """PyTorch comes first: the ratios are to it."""
    filters = iter(case.filters)
    text = (ROOT / "configs" / f"{case.network}.cfg").read_text()
    config.write_text(re.sub(r"numFilter=\d+", lambda _: f"numFilter={next(filters)}", text))

    common = ["--batch-size", str(case.batch_size), "--device", case.device]
    peer_flags = [case.network, *common, "--filters", *map(str, case.filters)]
    shape, classes = ("3x32x32", "10") if case.network == "cifar10" else ("3x224x224", "1000")
    bench = ["fastnet", "bench", str(config), *common, "--input", shape, "--classes", classes]
    bench += ["--seconds", "1"]

    def peer(name: str, script: str) -> Contestant:
        return Peer(name, [sys.executable, str(ROOT / "scripts" / "peers" / script), *peer_flags])

    result = [peer("PyTorch", "torch_peer.py")]
    if case.with_jax and has_jax:
        result.append(peer("JAX", "jax_peer.py"))
    result.append(Contestant("fastnet", [*bench, "--json"]))
    for transport in case.transports:
        command = ["mpirun", "-n", "2", *bench, "--json", "--transport", transport]
        result.append(Contestant(f"fastnet, 2 ranks, {transport}", command))
    return result


def print_rows(case: str, entrants: list[Contestant]) -> None:
    pytorch = statistics.median(entrants[0].milliseconds)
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
            entrant.facts["libraries"],
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=list(CASES))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each takes (3)")
    parser.add_argument("--no-jax", action="store_true")
    args = parser.parse_args()

    print("| Case | Trainer | ms a step | Speed over PyTorch's | Peak GiB | Libraries |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.cases:
            entrants = contestants(CASES[name], Path(folder) / f"{name}.cfg", not args.no_jax)
            # One at a time, since each chooses its kernels by timing them.
            for entrant in entrants:
                entrant.prepare()
            for _ in range(args.rounds):
                for entrant in entrants:
                    entrant.run_round()
            for entrant in entrants:
                entrant.stop()
            print_rows(name, entrants)


if __name__ == "__main__":
    main()
