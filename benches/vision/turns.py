"""The CPU that a loader takes for a number of samples, whatever else the machine is doing.

A turn begins and ends with the loader idle and its queue full. So exactly as many batches are made
in it as are taken, and two loaders can take turns in one process.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from compare.runner import tree

POLL_SECONDS, QUIET_POLLS = 0.01, 4


class Turn(NamedTuple):
    cpu: float
    """Seconds for each sample, over all threads and worker processes."""
    wall: float
    """Seconds for each sample, until the queue is full again."""


def _cpu_seconds(pids: list[int]) -> float:
    # This is the id that clock_getcpuclockid gives. It counts nanoseconds, where /proc has ticks.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def _is_busy(pids: list[int]) -> bool:
    """Whether any other thread is running, waiting for a core, or waiting for a disk."""
    own = str(threading.get_native_id())
    for task in (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()):
        with suppress(OSError):
            if task.name != own and (task / "stat").read_text().rpartition(") ")[2][0] in "RD":
                return True
    return False


def _settle(pids: list[int]) -> tuple[float, float]:
    """Waits for idleness. Gives the time at which it began, and the CPU that waiting took."""
    before, quiet, since = time.thread_time(), 0, time.perf_counter()
    while quiet < QUIET_POLLS:
        quiet, since = (0, time.perf_counter()) if _is_busy(pids) else (quiet + 1, since)
        time.sleep(POLL_SECONDS)
    return since, time.thread_time() - before


def take_turn(lengths: Iterator[int], samples: int) -> Turn:
    """``lengths`` gives the samples in each batch. Its workers must have started."""
    pids = [process.pid for process in tree()]
    _settle(pids)
    taken, cpu, start = 0, _cpu_seconds(pids), time.perf_counter()
    while taken < samples:
        taken += next(lengths)
    end, waiting = _settle(pids)
    return Turn((_cpu_seconds(pids) - cpu - waiting) / taken, (end - start) / taken)
