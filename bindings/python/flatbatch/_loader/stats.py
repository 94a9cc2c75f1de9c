"""A loader's stats: the library's, with what only Python knows of users' code, and advice."""

from typing import Any

from .._native import lib
from .._user.advice import advice
from .._user.calls import Calls

# The GIL is blamed once the loop has stood still beside running Python for this share of the time.
MAX_STALLED_SHARE = 0.2
NO_WORKERS = {"workers": 0, "workers_replaced": 0, "workers_died": 0}


def loader_stats(loader: lib.LoaderHandle, calls: Calls | None) -> dict[str, Any]:
    stats: dict[str, Any] = lib.loader_stats(loader)
    seconds = calls.seconds() if calls else {"waited": 0.0, "running": 0.0}
    stats |= calls.pool.stats() if calls else NO_WORKERS
    stats["seconds_in_python"] = seconds["running"]
    on_threads = 0 if stats["workers"] else seconds["running"]
    if stats["bottleneck"] in ("read", "transform"):
        cpu = stats["cpu_seconds"]
        if seconds["waited"] > max(cpu["read"] + cpu["transform"] - on_threads, 0):
            stats["bottleneck"] = "python"
    elif calls and stats["bottleneck"] == "model":
        stalled = min(calls.seconds_stalled, on_threads)
        if stalled > MAX_STALLED_SHARE * stats["seconds_elapsed"]:
            stats["bottleneck"] = "gil"
    stats["advice"] = advice(stats["bottleneck"], stats["workers"])
    return stats
