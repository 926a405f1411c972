#!/usr/bin/env python3
"""Times node masters, --mode sync and PyTorch's DistributedDataParallel on simulated hosts.

Workers sleep in place of computing, so many fit on a few cores. The tensors have the proportions of
a real network, and each host's link is so slow that an all-reduce takes half a step. Prints each
throughput as a share of what the sleeps alone would allow, beside the scaling model's.

Node masters run Muon under the default rule. The other two update on every rank, so they get the
cheaper SGD.
Needs root, `. scripts/env`, the tests' plug-ins and PyTorch.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
COLUMNS = 64  # of the sleep layer's weights
PAYLOAD_SHARE = 1448 / 1514  # of an Ethernet frame
DDP_BUCKET_MB = 25  # its default, which is scaled down with the tensors
STRAGGLER_FACTOR = 5
SYSTEMS = ("per-node", "sync", "pytorch")
ROUNDS = 5  # of `fastnet bench`, whose warm-up is as long as one


class Measurement(NamedTuple):
    batches_per_second: float
    remark: str = ""


def output_of(*command: object) -> str:
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False
    )
    if result.returncode != 0 or not result.stdout:  # mpirun gives 0 when it has lost a host
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def layer_sizes(net: Path) -> list[int]:
    """The parameters of each layer that has any. A batch norm's go with the layer before."""
    shape = ("--input", "3x224x224", "--classes", 1000)
    table = output_of("fastnet", "inspect", net, *shape, "--format", "tsv")
    sizes: list[int] = []
    for row in csv.DictReader(table.splitlines(), delimiter="\t"):
        count = int(row["parameters"])
        if sizes and count <= 2 * int(row["channels"]):
            sizes[-1] += count
        elif count > 0:
            sizes.append(count)
    return sizes


class Cluster:
    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self.args, self.folder = args, folder
        self.workers = args.hosts * args.workers
        full = layer_sizes(args.net)
        self.shrink = args.megabytes * 1e6 / (4 * sum(full))
        self.rows = [max(1, round(size * self.shrink / COLUMNS)) for size in full]
        all_reduce_bytes = 2 * (args.hosts - 1) / args.hosts * 4 * COLUMNS * sum(self.rows)
        self.link_bits = 8 * all_reduce_bytes / (args.step_ms / 2e3)

    def network(self, stragglers: float) -> list[object]:
        ms = self.args.step_ms / len(self.rows)
        lines = ["[DEFAULT]", f"forwardMs={ms / 3}", f"backwardMs={2 * ms / 3}", "momW=0.9"]
        lines += ["optimizer=muon", "epsW=0.02"]
        for i, rows in enumerate(self.rows):
            lines += [f"[sleep{i}]", "type=sleep", f"rows={rows}"]
            if i == 0:
                lines.append(f"stragglerProbability={stragglers}")
                lines.append(f"stragglerFactor={STRAGGLER_FACTOR}")
        path = self.folder / "net.cfg"
        path.write_text("\n".join([*lines, "[softmax]", "type=softmax", ""]))
        shape = ("--input", "2x1x1", "--classes", 2, "--batch-size", 1, "--device", "cpu")
        return [path, "--plugin", self.args.plugin, *shape, "--json"]

    def on_hosts(self, ranks_per_host: int) -> list[object]:
        rate = f"{self.link_bits / PAYLOAD_SHARE:.0f}bit"
        hosts = ("bash", ROOT / "tests/cli/fixtures/hosts", self.args.hosts, rate)
        return [*hosts, "mpirun", "--map-by", f"ppr:{ranks_per_host}:node"]

    def bench(self, launcher: list[object], stragglers: float, *flags: object) -> Measurement:
        command = ("fastnet", "bench", *self.network(stragglers), "--threads", 1)
        found = json.loads(output_of(*launcher, *command, "--rounds", ROUNDS, *flags))
        # The median, which it reports, would leave out the rounds that had most stragglers.
        median_over_mean = found["ms_per_step"] / statistics.mean(found["rounds_ms_per_step"])
        updates = found["steps"] / found["steps_per_update"]
        remark = f"{updates:.0f} updates, staleness {found['staleness']:.2f}"
        return Measurement(found["images_per_second"] * median_over_mean, remark)

    def measure(self, system: str, stragglers: float) -> Measurement:
        seconds = ("--seconds", self.args.steps * self.args.step_ms / 1e3)
        if system == "per-node":
            return self.bench(self.on_hosts(self.args.workers + 1), stragglers, *seconds)
        launcher = self.on_hosts(self.args.workers)
        if system == "sync":
            return self.bench(
                launcher, stragglers, *seconds, "--mode", "sync", "--optimizer", "sgd"
            )
        task = {
            "store": tempfile.mkdtemp(dir=self.folder) + "/store",
            "sizes": [COLUMNS * rows for rows in self.rows],
            "bucket_mb": DDP_BUCKET_MB * self.shrink,
            "steps": self.args.steps,
            "step_seconds": self.args.step_ms / 1e3,
            "straggler_probability": stragglers,
            "straggler_factor": STRAGGLER_FACTOR,
        }
        peer = (sys.executable, ROOT / "scripts/peers/ddp_peer.py", json.dumps(task))
        return Measurement(float(output_of(*launcher, "-x", "GLOO_SOCKET_IFNAME=eth0", *peer)))

    def predict(self, stragglers: float) -> dict[str, float]:
        flags = {
            "--step-ms": self.args.step_ms,
            "--link-gbits": self.link_bits / 1e9,
            "--gpus": self.workers,
            "--gpus-per-node": self.args.workers,
            "--straggler-probability": stragglers,
            "--straggler-factor": STRAGGLER_FACTOR,
        }
        words = [word for pair in flags.items() for word in pair]
        found = json.loads(output_of("fastnet", "doctor", *self.network(stragglers), *words))
        rates = dict(
            zip(found["predicted_flags"], found["predicted_images_per_second"], strict=True)
        )
        return {"per-node": rates["--masters per-node"], "sync": rates["--mode sync"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", type=Path, help="a network for 3x224x224 images")
    parser.add_argument("--hosts", type=int, default=8)
    parser.add_argument("--workers", type=int, default=2, help="on each host")
    parser.add_argument("--megabytes", type=float, default=2, help="of all tensors")
    parser.add_argument("--step-ms", type=float, default=1000)
    parser.add_argument("--steps", type=int, default=30, help="for each worker")
    parser.add_argument("--stragglers", type=float, nargs="+", default=[0, 0.05])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--plugin", type=Path, default=ROOT / "build/lib/libsleep_layer.so")
    args = parser.parse_args()
    args.net, args.plugin = args.net.resolve(), args.plugin.resolve()

    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(args, Path(folder))
        print(f"links: {cluster.link_bits / 1e6:.1f} Mbit/s")
        ideal = cluster.workers * 1e3 / args.step_ms
        for stragglers in args.stragglers:
            predicted = cluster.predict(stragglers)
            for system in args.systems:
                speed, remark = cluster.measure(system, stragglers)
                line = f"stragglers {stragglers:<5} {system:9} {speed / ideal:6.1%}"
                if system in predicted:
                    line += f"  (predicted {predicted[system] / ideal:.1%})"
                print(line, remark, flush=True)


if __name__ == "__main__":
    main()
