"""A process tree's memory through many epochs, and what counts as flat."""

import ctypes
import mmap
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from compare.runner import cpu_seconds, tree

from .job import END_OF_EPOCH

CAP_MIB = 3e9 / 2**20
ALLOWED_GROWTH_MIB, ALLOWED_STEP_MIB = 2.0, 0.5
READINGS_PER_EPOCH = 3
"""Besides the one at the epoch's end."""


class Reading(NamedTuple):
    epoch: int
    samples: int
    pss: float
    """MiB, over the process and its workers."""
    anonymous: float
    """MiB of anonymous RSS, in the process alone."""


class Curve(NamedTuple):
    readings: list[Reading]
    warm_up_epochs: int
    rate: float
    cpu: float

    def growth(self, kind: str) -> float:
        """How far memory rises above its peak in the last epoch of the warm-up."""
        warm, *later = self._epochs(kind)
        return max(0.0, max(map(max, later), default=0.0) - max(warm))

    def step(self, kind: str) -> float:
        """The median rise from an epoch's end to the peak of the next one's first two readings."""
        epochs = self._epochs(kind)
        rises = [max(new[:2]) - old[-1] for old, new in pairwise(epochs)]
        return max(0.0, statistics.median(rises or [0.0]))

    def has_growth(self) -> bool:
        return self.growth("anonymous") > ALLOWED_GROWTH_MIB

    def has_step(self) -> bool:
        return self.step("anonymous") > ALLOWED_STEP_MIB

    def _epochs(self, kind: str) -> list[list[float]]:
        last = self.readings[-1].epoch
        numbers = range(min(self.warm_up_epochs - 1, last), last + 1)
        return [[getattr(r, kind) for r in self.readings if r.epoch == n] for n in numbers]


def _mib(process: Any) -> dict[str, float]:
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()[1:]
    return {name: int(kib) / 1024 for name, kib, _ in map(str.split, lines)}


def _read(epoch: int, samples: int) -> Reading:
    own, *workers = tree()
    memory = _mib(own)
    for worker in workers:
        with suppress(OSError, KeyError):
            memory["Pss:"] += _mib(worker)["Pss:"]
    return Reading(epoch, samples, memory["Pss:"], memory["Anonymous:"])


def trace(lengths: Iterator[int], records: int, warm_up: int, epochs: int, seconds: float) -> Curve:
    """Stops early at the cap, or after ``seconds`` once an epoch has followed the warm-up."""
    samples = first = next(lengths)
    # A leak could hide in memory that setting up has freed, and the allocator has kept.
    ctypes.CDLL(None).malloc_trim(0)
    readings, epoch = [_read(0, samples)], 0
    due = records / READINGS_PER_EPOCH
    start, cpu = time.perf_counter(), cpu_seconds(tree())
    for length in lengths:
        samples += length
        if length != END_OF_EPOCH and samples < due:
            continue
        before = time.thread_time()
        readings.append(_read(epoch, samples))
        cpu += time.thread_time() - before
        due += records / READINGS_PER_EPOCH
        if length == END_OF_EPOCH:
            epoch, due = epoch + 1, samples
            if epoch == epochs or (epoch > warm_up and time.perf_counter() > start + seconds):
                break
        if readings[-1].pss > CAP_MIB:
            break
    timed = max(samples - first, 1)
    rate = timed / (time.perf_counter() - start)
    return Curve(readings, warm_up, rate, (cpu_seconds(tree()) - cpu) / timed)


def _leaking(lengths: Iterator[int]) -> Iterator[int]:
    kept = []
    for length in lengths:
        if length == END_OF_EPOCH:
            kept.append(b"x" * 2**20)
        yield length


def _stepping(lengths: Iterator[int]) -> Iterator[int]:
    while True:
        with mmap.mmap(-1, 2**20, mmap.MAP_PRIVATE) as pages:
            pages[::4096] = b"x" * 256
            yield from iter(lengths.__next__, END_OF_EPOCH)
        yield END_OF_EPOCH


def catches_planted_faults(lengths: Iterator[int], records: int) -> bool:
    """The negative controls: 1 MiB that leaks in each epoch, and 1 MiB that each epoch takes."""
    grows = trace(_leaking(lengths), records, 1, 6, float("inf")).has_growth()
    return grows and trace(_stepping(lengths), records, 1, 6, float("inf")).has_step()
