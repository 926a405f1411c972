#!/usr/bin/env python3
"""Trains with several worker counts and rules, and prints the accuracy table of docs/workers.md.

A row is a task, a worker count and any flags of `fastnet train`, as in "resnet9 16 --quorum 0.9".
Without rows it runs the whole table, for which one GPU must hold 65 ranks.

Needs `. scripts/env`. CIFAR-10 starts sooner as a file from `fastnet pack`.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
TASKS = {  # the network, the data set, and flags
    "fashion": ("fashion.cfg", "fashion", "--epochs 8"),
    "resnet": ("fashion-resnet.cfg", "cifar", "--epochs 8 --set mean=120 --set std=64"),
    "resnet9": ("resnet9.cfg", "cifar", "--epochs 24"),
}


@dataclass
class Result:
    accuracy: float
    updates: int
    staleness: float


def whole_table() -> list[str]:
    muon = "--optimizer muon --set dropout=0"
    rows = [f"fashion {workers} {muon}" for workers in (1, 16, 64)]
    rows += [f"resnet9 {workers}" for workers in (1, 16, 64)]
    rows += [f"fashion 16 {muon} --masters per-node", "resnet9 16 --masters per-node"]
    rows += ["resnet 16 --optimizer muon"]
    for task in ("fashion", "resnet"):
        rows.append(f"{task} 1")
        for workers in (4, 8, 16):
            rows += [f"{task} {workers}", f"{task} {workers} --rule auto-dana"]
            sync = f"{task} {workers} --mode sync --warmup 0.15"
            rows += [f"{sync} --rate-scale {scale}" for scale in (1, 2, 4, 8)]
    return rows


def train_command(row: str, args: argparse.Namespace) -> list[str]:
    task, count, *flags = shlex.split(row)
    net, data, usual = TASKS[task]
    if getattr(args, data) is None:
        sys.exit(f'"{row}" needs --{data}')
    workers = int(count)
    ranks = workers if workers == 1 or "sync" in flags else workers + 1
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    only_at_the_end = ["--test-every", str(10**9), "--save-every", str(10**9)]
    train = ["fastnet", "train", str(CONFIGS / net), "--data", getattr(args, data)]
    return [*launcher, *train, *usual.split(), *only_at_the_end, *flags]


def read_result(run: Path) -> Result:
    outcome = json.loads((run / "outcome.json").read_text())
    reports = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    staleness = sum(report["staleness"] * report["steps"] for report in reports if report["steps"])
    return Result(100 * outcome["test_accuracy"], outcome["updates"], staleness / outcome["steps"])


def train(row: str, command: list[str], seed: int) -> Result | None:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as run:
        own = ["--seed", str(seed), "--checkpoint-dir", run]
        job = subprocess.run([*command, *own], capture_output=True, errors="replace", check=False)
        result = read_result(Path(run)) if job.returncode == 0 else None
    news = result or "failed:\n" + job.stderr
    print(f"{row}, seed {seed}, {time.monotonic() - start:.0f} s: {news}", file=sys.stderr)
    return result


def table_line(row: str, results: list[Result | None]) -> str:
    done = [result for result in results if result is not None]
    if len(done) < len(results):
        return f"| `{row}` | failed | | | |"
    accuracies = [result.accuracy for result in done]
    return (
        f"| `{row}` | {statistics.mean(accuracies):.2f} | {min(accuracies):.2f} "
        f"| {statistics.mean(result.updates for result in done):.0f} "
        f"| {statistics.mean(result.staleness for result in done):.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=whole_table(), help=", ".join(TASKS))
    parser.add_argument("--fashion", help="Fashion-MNIST's folder")
    parser.add_argument("--cifar", help="CIFAR-10, in any format")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    args = parser.parse_args()
    commands = {row: train_command(row, args) for row in args.rows}

    print("| Run | Test accuracy, % | Worst seed | Updates | Mean staleness |\n" + "|---" * 5 + "|")
    with ThreadPoolExecutor(args.jobs) as pool:
        runs = {
            row: [pool.submit(train, row, command, seed) for seed in args.seeds]
            for row, command in commands.items()
        }
        for row, seeds in runs.items():
            print(table_line(row, [run.result() for run in seeds]), flush=True)


if __name__ == "__main__":
    main()
