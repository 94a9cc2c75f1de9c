"""One loader in a process of its own, which runs only during its turns."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from . import dino, shards
from .loaders import Job, batches


class Turn(NamedTuple):
    rate: float
    """Samples a second."""
    cpu: float
    """Seconds for each sample, over all threads and worker processes."""


class Runner:
    def __init__(self, name: str, job: Job) -> None:
        command = [sys.executable, "-m", __name__, name, json.dumps(job)]
        self._name = name
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.turn(0.5)

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in _tree(self._process.pid):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()

    def turn(self, seconds: float) -> Turn:
        return Turn(*self._ask(str(seconds)))

    def peak_pss(self) -> int:
        """In MiB, over the process and its workers."""
        return int(self._ask("pss"))

    def _ask(self, request: str) -> Any:
        assert self._process.stdin and self._process.stdout
        print(request, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{self._name} has stopped")
        return json.loads(answer)


def _tree(pid: int | None = None) -> list[Any]:
    top = psutil.Process(pid)
    return [top, *top.children(recursive=True)]


def _cpu_seconds(processes: list[Any]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))


def _take_turn(lengths: Iterator[int], seconds: float, workers: int) -> Turn:
    processes = _tree()
    # What was prefetched between turns must not count.
    for _ in range(3 * workers):
        next(lengths)
    samples, cpu, start = 0, _cpu_seconds(processes), time.perf_counter()
    while time.perf_counter() < start + seconds:
        # Workers deliver in step, so batches are counted in whole rounds.
        samples += sum(next(lengths) for _ in range(workers))
    turn = Turn(samples / (time.perf_counter() - start), (_cpu_seconds(processes) - cpu) / samples)

    # The next loader's turn begins only when this one has filled its queue and gone quiet.
    before = -1.0
    while (now := _cpu_seconds(processes)) > before + 0.015:
        before = now
        time.sleep(0.05)
    return turn


def _peak_pss(lengths: Iterator[int]) -> int:
    peak, end = 0, time.perf_counter() + 2
    while time.perf_counter() < end:
        next(lengths)
        peak = max(peak, sum(process.memory_full_info().pss for process in _tree()))
    return peak >> 20


def _serve(name: str, job: Job) -> None:
    lengths = (
        dino.batches(name, job) if job.recipe == "dino" else batches(name, job, shards.LOADERS)
    )
    next(lengths)
    for request in sys.stdin:
        timed = request.strip() != "pss"
        answer = _take_turn(lengths, float(request), job.threads) if timed else _peak_pss(lengths)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], Job(*json.loads(sys.argv[2])))
