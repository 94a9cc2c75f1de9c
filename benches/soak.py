"""Long runs of small records and of photos. It draws their memory, and fails if that grows."""

import argparse
import gc
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from flat_memory import READINGS, Case, endless, photo_loader, records

ALLOWED_MIB = 2


class Run(NamedTuple):
    case: Case
    mib: list[float]

    @property
    def growth(self) -> float:
        return max(self.mib) - self.mib[0]


def soak(case: Case, folder: Path | None) -> Run:
    gc.disable()
    with tempfile.TemporaryDirectory() as cache:
        steps: Iterator[int] = records("numpy")
        if folder:
            steps = (len(images) for images, _ in endless(photo_loader(folder, cache, "numpy")))
        return Run(case, list(case.readings(steps, 0)))


def plot(runs: list[Run], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs)), runs, strict=True):
        name, total = run.case.name, run.case.total
        samples = [total * reading / READINGS for reading in range(len(run.mib))]
        axes.plot(samples, run.mib, color="#d9480f", linewidth=2)
        axes.set(title=f"{total:,} {name}: grew {run.growth:.2f} MiB", xlim=(0, total))
        axes.set(xlabel=f"{name} after warm-up", ylabel="anonymous RSS (MiB)")
        axes.set_ylim(0, 1.25 * max(run.mib))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="images, which are read epoch after epoch")
    parser.add_argument("--records", type=int, default=100_000_000)
    parser.add_argument("--photos", type=int, default=1_000_000)
    picture = Path(__file__).parents[1] / "docs/pictures/soak.png"
    parser.add_argument("--plot", type=Path, default=picture)
    arguments = parser.parse_args()
    cases = [
        Case(name, min(warm_up, total), total, ALLOWED_MIB, 0)
        for name, warm_up, total in [
            ("small records", 500_000, arguments.records),
            ("photos", 5_000, arguments.photos),
        ]
    ]
    # Each has a fresh process, where no leak can hide in what the other has freed.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        runs = list(pool.map(soak, cases, [None, arguments.folder]))
    for run in runs:
        print(f"{run.case.total:,} {run.case.name}: {run.mib[0]:.1f} MiB, grew {run.growth:.2f}")
    plot(runs, arguments.plot)
    sys.exit(0 if all(run.growth <= ALLOWED_MIB for run in runs) else 1)


if __name__ == "__main__":
    main()
