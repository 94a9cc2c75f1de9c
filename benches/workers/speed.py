"""Whole epochs of pure Python, and what they do to a short training step."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from compare.runner import cpu_seconds, tree

from .cases import CASES, IN_WORKERS, ON_THREADS, OURS, TORCH, make_loader

STEPS = 40


def tree_cpu() -> float:
    while True:
        with suppress(psutil.NoSuchProcess):
            return cpu_seconds(tree())


def epochs(name: str, rounds: int, persistent: bool) -> None:
    """The loaders take turns. An epoch includes starting and stopping its workers."""
    case = CASES[name]
    dataset = case.make(Path())
    loaders = {
        variant: make_loader(variant, dataset, case.batch_size, persistent_workers=persistent)
        for variant in (TORCH, OURS, IN_WORKERS)
    }
    rates: dict[str, list[float]] = {variant: [] for variant in loaders}
    cpus: dict[str, list[float]] = {variant: [] for variant in loaders}
    for _ in range(rounds):
        for variant, loader in loaders.items():
            cpu, start = tree_cpu(), time.perf_counter()
            samples = sum(len(labels) for _, labels in loader)
            rates[variant].append(samples / (time.perf_counter() - start))
            cpus[variant].append((tree_cpu() - cpu) / samples)
    for variant in loaders:
        ratios = sorted(a / b for a, b in zip(rates[variant], rates[TORCH], strict=True))
        print(
            f"{case.title:24} {variant:20} {statistics.median(rates[variant]):9,.0f} samples/s "
            f"{statistics.median(cpus[variant]) * 1e6:8,.1f} µs of CPU  "
            f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


def _short_step() -> Callable[[Any], None]:
    """About a millisecond of small ops, each of which lets go of the GIL."""
    layers = [each for _ in range(6) for each in (torch.nn.Linear(64, 64), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    def step(batch: Any) -> None:
        optimizer.zero_grad()
        loss: Any = torch.nn.functional.cross_entropy(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()

    return step


def _mean_step(step: Callable[[Any], None], batches: Iterable[Any]) -> float:
    """Without the waits for batches, and the first steps after a fork."""
    times = []
    for batch in itertools.islice(batches, STEPS + 4):
        start = time.perf_counter()
        step(batch)
        times.append(time.perf_counter() - start)
    return statistics.mean(times[4:])


def steps(name: str, rounds: int) -> None:
    """Against the same step on one batch, both back to back and at the loader's pace."""
    case, step = CASES[name], _short_step()
    dataset = case.make(Path())
    variants = TORCH, OURS, IN_WORKERS, ON_THREADS
    first = torch.utils.data.default_collate([dataset[n] for n in range(8)])
    start = time.perf_counter()
    list(map(dataset.__getitem__, range(8)))
    pause = (time.perf_counter() - start) / 2

    def paced() -> Iterable[Any]:
        while True:
            time.sleep(pause)
            yield first

    times: dict[str, list[float]] = {key: [] for key in ("alone", "alone, paced", *variants)}
    verdicts = {}
    for _ in range(rounds):
        times["alone"].append(_mean_step(step, itertools.repeat(first)))
        times["alone, paced"].append(_mean_step(step, paced()))
        for variant in variants:
            loader = make_loader(variant, dataset, 8)
            times[variant].append(_mean_step(step, loader))
            if variant != TORCH:
                verdicts[variant] = loader.stats().get("bottleneck")
                loader.close()
    for key, seconds in times.items():
        alone, at_pace = (
            statistics.median(a / b for a, b in zip(seconds, times[base], strict=True))
            for base in ("alone", "alone, paced")
        )
        print(
            f"{case.title:24} {key:20} {statistics.median(seconds) * 1e3:7.2f} ms a step, "
            f"{alone:.2f}x alone, {at_pace:.2f}x paced  {verdicts.get(key) or ''}"
        )
