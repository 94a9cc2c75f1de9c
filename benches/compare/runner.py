"""One loader in a process of its own, which runs only during its turns."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, TextIO

import psutil

from . import dino, shards
from .loaders import Job, batches


class Turn(NamedTuple):
    rate: float
    """Samples a second."""
    cpu: float
    """Seconds for each sample, over all threads and worker processes."""


class Runner:
    def __init__(self, name: str, command: list[str]) -> None:
        """``command`` starts a program that calls ``serve``."""
        self._name = name
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.turn(0.5)

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in tree(self._process.pid):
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


def start(name: str, job: Job) -> Runner:
    return Runner(name, [sys.executable, "-m", __name__, name, json.dumps(job)])


def race(
    names: list[str], start: Callable[[str], Runner], rounds: int, seconds: float
) -> dict[str, list[Turn]]:
    turns: dict[str, list[Turn]] = {name: [] for name in names}
    with ExitStack() as stack:
        runners = {name: stack.enter_context(start(name)) for name in names}
        for _ in range(rounds):
            for name, runner in runners.items():
                turns[name].append(runner.turn(seconds))
    return turns


def tree(pid: int | None = None) -> list[Any]:
    top = psutil.Process(pid)
    return [top, *top.children(recursive=True)]


def cpu_seconds(processes: list[Any]) -> float:
    """Including that of their workers that have exited."""
    return float(sum(sum(process.cpu_times()[:4]) for process in processes))


def _take_turn(lengths: Iterator[int], seconds: float, workers: int) -> Turn:
    processes = tree()
    # What was prefetched between turns must not count.
    for _ in range(3 * workers):
        next(lengths)
    samples, cpu, start = 0, cpu_seconds(processes), time.perf_counter()
    while time.perf_counter() < start + seconds:
        # Workers deliver in step, so batches are counted in whole rounds.
        samples += sum(next(lengths) for _ in range(workers))
    turn = Turn(samples / (time.perf_counter() - start), (cpu_seconds(processes) - cpu) / samples)

    # The next loader's turn begins only when this one has filled its queue and is idle.
    before = -1.0
    while (now := cpu_seconds(processes)) > before + 0.015:
        before = now
        time.sleep(0.05)
    return turn


def _peak_pss(lengths: Iterator[int]) -> int:
    peak, end = 0, time.perf_counter() + 2
    while time.perf_counter() < end:
        next(lengths)
        peak = max(peak, sum(process.memory_full_info().pss for process in tree()))
    return peak >> 20


def serve(lengths: Iterator[int], workers: int, answers: TextIO) -> None:
    next(lengths)
    for request in sys.stdin:
        timed = request.strip() != "pss"
        answer = _take_turn(lengths, float(request), workers) if timed else _peak_pss(lengths)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    name, job = sys.argv[1], Job(*json.loads(sys.argv[2]))
    lengths = (
        dino.batches(name, job) if job.recipe == "dino" else batches(name, job, shards.LOADERS)
    )
    serve(lengths, job.threads, sys.stdout)
