"""A leaky dataset under one loader, in a process of its own with the cycle collector off."""

import gc
import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from compare.runner import Turn, tree

from .cases import CASES, OURS, TORCH, UNBOUNDED, WORKERS, make_loader
from .speed import tree_cpu

GROWTH_MIB, CAP_MIB = 128, 4096
READING_SECONDS = 0.25
# Epochs of the long lists are this many of their records, drawn anew each time.
MAX_EPOCH = 100_000
COLOURS = {TORCH: "#868e96", OURS: "#d9480f"}
# Samples, and the MiB of PSS over all processes.
Curve = list[tuple[int, float]]


def _loader(variant: str, dataset: Any, batch_size: int, epoch_size: int) -> Any:
    sampler = torch.utils.data.RandomSampler(dataset, True, epoch_size)
    gc.collect()
    gc.disable()
    # Otherwise torch's workers, and their leaks, would end with each of these short epochs.
    options = {"sampler": sampler, "persistent_workers": True, "drop_last": True}
    return make_loader(variant, dataset, batch_size, **options)


def _pss() -> float | None:
    """None if a worker came or went meanwhile, which changes the others' shares."""
    with suppress(psutil.Error, OSError, IndexError):
        processes = tree()
        rollups = [Path(f"/proc/{each.pid}/smaps_rollup").read_text() for each in processes]
        total = sum(int(rollup.split("\nPss:")[1].split()[0]) for rollup in rollups)
        if all(each.memory_info().rss for each in processes) and tree() == processes:
            return total / 1024
    return None


def _trace(loader: Any, epochs: int) -> tuple[Curve, int]:
    """It begins at the first batch that both workers have had a turn before."""
    curve: Curve = []
    samples, due = 0, 0.0
    for step, _ in enumerate(batch for _ in range(epochs) for batch in loader):
        samples += loader.batch_size
        if step >= WORKERS and time.perf_counter() >= due and (pss := _pss()):
            curve.append((samples, pss))
            due = time.perf_counter() + READING_SECONDS
            if pss > CAP_MIB:
                break
    return curve, loader.stats()["workers_replaced"] if hasattr(loader, "stats") else 0


def memory(name: str, folder: Path, epochs: int) -> dict[str, Curve]:
    curves = {}
    for variant in (TORCH, OURS):
        command = [sys.executable, "-m", __name__, name, variant, str(folder), str(epochs)]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE)
        curves[variant], replaced = json.loads(done.stdout)
        (_, start), (samples, _) = curves[variant][0], curves[variant][-1]
        growth = max(pss for _, pss in curves[variant]) - start
        print(
            f"{CASES[name].title:28} {variant:14} starts at {start:5,.0f} MiB and grows by "
            f"{growth:5,.0f} (the bound is {WORKERS * GROWTH_MIB}) in {samples:,} samples; "
            f"{replaced} workers replaced",
            flush=True,
        )
    return curves


def _turn(batches: Iterator[Any], batch_size: int, seconds: float) -> Turn:
    # What was prefetched between turns must not count.
    list(itertools.islice(batches, 3 * WORKERS))
    samples, cpu, start = 0, tree_cpu(), time.perf_counter()
    while time.perf_counter() < start + seconds:
        samples += batch_size * len(list(itertools.islice(batches, WORKERS)))
    turn = Turn(samples / (time.perf_counter() - start), (tree_cpu() - cpu) / samples)
    # Its queue fills before the next turn.
    time.sleep(3 * WORKERS * batch_size / turn.rate)
    return turn


def cost(name: str, folder: Path, rounds: int, seconds: float) -> None:
    """The speed with the default bound, against that with none. The loaders take turns."""
    dataset, size = CASES[name].make(folder), CASES[name].batch_size
    variants = OURS, UNBOUNDED, TORCH
    passes = {variant: iter(_loader(variant, dataset, size, 10**12)) for variant in variants}
    turns: dict[str, list[Turn]] = {variant: [] for variant in variants}
    for _ in range(rounds):
        for variant, batches in passes.items():
            turns[variant].append(_turn(batches, size, seconds))
    for variant, own in turns.items():
        ratios = sorted(a.rate / b.rate for a, b in zip(own, turns[UNBOUNDED], strict=True))
        print(
            f"{CASES[name].title:28} {variant:24} {statistics.median(t.rate for t in own):9,.0f} "
            f"samples/s {statistics.median(t.cpu for t in own) * 1e6:9,.1f} µs of CPU  "
            f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})",
            flush=True,
        )


def plot(cases: dict[str, dict[str, Curve]], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(3.2 * len(cases), 3.4), layout="constrained")
    panels = figure.subplots(1, len(cases), squeeze=False)[0]
    for axes, (name, curves) in zip(panels, cases.items(), strict=True):
        for variant, colour in COLOURS.items():
            axes.plot(*zip(*curves[variant], strict=True), color=colour, label=variant)
        bound = curves[OURS][0][1] + WORKERS * GROWTH_MIB
        axes.axhline(bound, color=COLOURS[OURS], ls=":", label="its start, and 128 MiB a worker")
        axes.set(title=CASES[name].title, xlabel="samples", xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(axis="y", color="#e9ecef")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylabel="PSS of all processes, MiB")
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def _main(name: str, variant: str, folder: str, epochs: str) -> None:
    torch.set_num_threads(1)
    dataset = CASES[name].make(Path(folder))
    loader = _loader(variant, dataset, CASES[name].batch_size, min(len(dataset), MAX_EPOCH))
    json.dump(_trace(loader, int(epochs)), sys.stdout)


if __name__ == "__main__":
    _main(*sys.argv[1:])
