"""Runs five jobs as they were reported, with the best fix in plain PyTorch, and with flatbatch.

It fails if flatbatch's memory grows after warm-up or steps at an epoch's start, or if the same
measurement misses a fault that was planted.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from compare.runner import Turn, race

from . import process
from .job import FIXED, NAMES, OURS, REPORTED, Settings
from .memory import CAP_MIB, Curve
from .plot import plot

TABLE_HEADER = """\
| Job | Way | Samples/s | CPU µs/sample | Against the fix | Epochs | Peak MiB | Growth MiB | Step MiB |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""  # noqa: E501


def faults(curve: Curve, controls_caught: bool) -> Iterator[str]:
    if curve.has_growth():
        yield f"grew by {curve.growth('anonymous'):.2f} MiB after warm-up"
    if curve.has_step():
        yield f"steps by {curve.step('anonymous'):.2f} MiB at an epoch's start"
    if not controls_caught:
        yield "was given a fault on purpose, and the measurement missed it"


def speed_cells(variant: str, curve: Curve, turns: dict[str, list[Turn]]) -> list[str]:
    if variant not in turns:
        return [f"{curve.rate:,.0f}", f"{1e6 * curve.cpu:,.0f}", ""]
    own = turns[variant]
    ratio = statistics.median(a.rate / b.rate for a, b in zip(own, turns[FIXED], strict=True))
    rate, cpu = map(statistics.median, zip(*own, strict=True))
    return [f"{rate:,.0f}", f"{1e6 * cpu:,.0f}", f"{ratio:.2f}"]


def memory_cells(variant: str, curve: Curve) -> list[str]:
    peak = max(reading.pss for reading in curve.readings)
    kind, digits = ("anonymous", 2) if variant.startswith(OURS) else ("pss", 0)
    return [
        str(curve.readings[-1].epoch + 1),
        f"{peak:,.0f}" + " (stopped)" * (peak > CAP_MIB),
        f"{curve.growth(kind):,.{digits}f}",
        f"{curve.step(kind):,.{digits}f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="jobs", description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=60, help="for flatbatch; a third for others")
    parser.add_argument("--patience", type=float, default=8, help="seconds for the others' epochs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--check", action="store_true", help="only check that flatbatch is flat")
    only.add_argument("--plot", type=Path, help="where to draw the memory")
    arguments = parser.parse_args()

    print(TABLE_HEADER, flush=True)
    results: dict[str, dict[str, Curve]] = {}
    failures = []
    for name in arguments.jobs:
        with tempfile.TemporaryDirectory() as temporary:
            settings = Settings(name, temporary, arguments.threads)
            title, variants = process.prepare(settings)
            curves = results[title] = {}
            # One at a time, because PSS divides a library's pages among all who have it loaded.
            for variant in variants:
                if variant.startswith(OURS):
                    curves[variant], caught = process.measure_memory(
                        variant, settings, arguments.epochs, 0
                    )
                    failures += [f"{title}: {variant} {f}" for f in faults(curves[variant], caught)]
                elif not arguments.check:
                    epochs = max(arguments.epochs // 3, process.PEERS_WARM_UP + 1)
                    curves[variant], _ = process.measure_memory(
                        variant, settings, epochs, arguments.patience
                    )
            timed = (
                [] if arguments.check else [variant for variant in variants if variant != REPORTED]
            )
            start = partial(process.runner, settings=settings._replace(endless=True))
            turns = race(timed, start, arguments.rounds, arguments.seconds)
        for variant, curve in curves.items():
            cells = (
                title,
                variant,
                *speed_cells(variant, curve, turns),
                *memory_cells(variant, curve),
            )
            print("|", " | ".join(cells), "|", flush=True)
    if arguments.plot:
        plot(results, arguments.plot)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
