"""What scripts/compare expects of a peer: compile, wait, warm up, and time a round on request."""

import argparse
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("network")
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--input", type=int, nargs=3, required=True)
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--space-to-depth", action="store_true")
    parser.add_argument("--eager", action="store_true")
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--filters", type=int, nargs=5, required=True)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    return parser.parse_args()


@functools.cache
def wait_for_turn() -> None:
    """Says that compiling has ended, and waits until the device is this peer's alone."""
    print(json.dumps("compiled"), flush=True)
    if not sys.stdin.readline():
        sys.exit()


def serve(run: Callable[[int], None], describe: Callable[[], dict[str, object]]) -> None:
    """Answers each line of input with the time of a step. run(n) returns once n steps are done."""

    def milliseconds(steps: int) -> float:
        start = time.perf_counter()
        run(steps)
        return (time.perf_counter() - start) * 1e3 / steps

    run(3)
    print(json.dumps(describe()), flush=True)
    for _ in sys.stdin:
        steps = max(1, round(100 / milliseconds(2)))
        print(statistics.median(milliseconds(steps) for _ in range(7)), flush=True)
