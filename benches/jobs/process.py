"""One way of one job, in a process of its own with the cycle collector off."""

import gc
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from compare.runner import Runner, serve

from .job import OURS, Setting, named
from .memory import Curve, Reading, catches_planted_faults, trace

PEERS_WARM_UP = 2


def prepare(setting: Setting) -> tuple[str, list[str]]:
    """Writes the job's data, and gives its title and its ways."""
    title, ways = _ask("prepare", "", setting)
    return title, ways


def weigh(way: str, setting: Setting, epochs: int, seconds: float) -> tuple[Curve, bool]:
    """The memory, and whether the negative controls were caught."""
    (readings, *rest), caught = _ask("weigh", way, setting, epochs, seconds)
    return Curve([Reading(*reading) for reading in readings], *rest), caught


def runner(way: str, setting: Setting) -> Runner:
    return Runner(way, _command("race", way, setting))


def _command(*request: Any) -> list[str]:
    return [sys.executable, "-m", __name__, json.dumps(request)]


def _ask(*request: Any) -> Any:
    return json.loads(subprocess.run(_command(*request), check=True, stdout=subprocess.PIPE).stdout)


def _start(way: str, setting: Setting) -> Iterator[int]:
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    start = named(setting.job).ways[way]
    gc.collect()
    gc.disable()
    return start(setting)


def _weigh(way: str, setting: Setting, epochs: int, seconds: float) -> tuple[Curve, bool]:
    lengths, records = _start(way, setting), named(setting.job).records
    if not way.startswith(OURS):
        return trace(lengths, records, PEERS_WARM_UP, epochs, seconds), True
    curve = trace(lengths, records, max(epochs // 2, 1), epochs, float("inf"))
    return curve, catches_planted_faults(lengths, records)


def _main(verb: str, way: str, fields: list[Any], *limits: Any) -> None:
    setting = Setting(*fields)
    # transformers takes mlx-data, which the other benchmark installs, for all of mlx.
    sys.modules["mlx"] = None  # type: ignore[assignment]
    # Libraries print, and the answer must stand alone.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        if verb == "race":
            serve(_start(way, setting), setting.threads, answers)
        elif verb == "weigh":
            json.dump(_weigh(way, setting, *limits), answers)
        else:
            job = named(setting.job)
            job.generate(setting.folder, job.records)
            json.dump((job.title, list(job.ways)), answers)


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
