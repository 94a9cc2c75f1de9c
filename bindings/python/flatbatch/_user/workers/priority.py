"""Lets the training loop go before the workers, where they would leave it no core.

A step would otherwise be put aside for milliseconds, whenever it shared its core with one.
"""

import os
from contextlib import suppress
from pathlib import Path

NICENESS = 10


def should_give_way(workers: int) -> bool:
    """Not while other programs fill the machine, since those would starve the workers."""
    named = os.environ.get("LOCAL_WORLD_SIZE", "")
    ranks = int(named) if named.isdigit() else 1
    if (workers + 1) * ranks <= len(os.sched_getaffinity(0)):
        return False
    # All ranks must decide alike, and each sees the others' workers.
    return ranks > 1 or _runnable_threads() - 1 < (os.cpu_count() or 1)


def give_way() -> None:
    """It cannot be undone."""
    with suppress(OSError):
        os.nice(NICENESS)
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _runnable_threads() -> int:
    """On the whole machine, now."""
    try:
        return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    except (OSError, IndexError, ValueError):
        return 1
