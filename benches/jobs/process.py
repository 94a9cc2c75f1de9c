"""One variant of one job, in a process of its own with the cycle collector off."""

import gc
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from compare.runner import Runner, serve

from .job import OURS, Settings, load_job
from .memory import Curve, Reading, catches_planted_faults, trace

PEERS_WARM_UP = 2


def prepare(settings: Settings) -> tuple[str, list[str]]:
    """Writes the job's data, and gives its title and its variants."""
    title, variants = _run_in_subprocess("prepare", "", settings)
    return title, variants


def measure_memory(
    variant: str, settings: Settings, epochs: int, seconds: float
) -> tuple[Curve, bool]:
    """The memory, and whether the negative controls were caught."""
    (readings, *rest), caught = _run_in_subprocess(
        "measure_memory", variant, settings, epochs, seconds
    )
    return Curve([Reading(*reading) for reading in readings], *rest), caught


def runner(variant: str, settings: Settings) -> Runner:
    return Runner(variant, _command("race", variant, settings))


def _command(*request: Any) -> list[str]:
    return [sys.executable, "-m", __name__, json.dumps(request)]


def _run_in_subprocess(*request: Any) -> Any:
    return json.loads(subprocess.run(_command(*request), check=True, stdout=subprocess.PIPE).stdout)


def _start(variant: str, settings: Settings) -> Iterator[int]:
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    start = load_job(settings.job).variants[variant]
    gc.collect()
    gc.disable()
    return start(settings)


def _measure_memory(
    variant: str, settings: Settings, epochs: int, seconds: float
) -> tuple[Curve, bool]:
    lengths, records = _start(variant, settings), load_job(settings.job).records
    if not variant.startswith(OURS):
        return trace(lengths, records, PEERS_WARM_UP, epochs, seconds), True
    curve = trace(lengths, records, max(epochs // 2, 1), epochs, float("inf"))
    return curve, catches_planted_faults(lengths, records)


def _main(verb: str, variant: str, fields: list[Any], *limits: Any) -> None:
    settings = Settings(*fields)
    # transformers takes mlx-data, which the other benchmark installs, for all of mlx.
    sys.modules["mlx"] = None  # type: ignore[assignment]
    # Libraries print, and the answer must stand alone.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        if verb == "race":
            serve(_start(variant, settings), settings.threads, answers)
        elif verb == "measure_memory":
            json.dump(_measure_memory(variant, settings, *limits), answers)
        else:
            job = load_job(settings.job)
            job.generate(settings.folder, job.records)
            json.dump((job.title, list(job.variants)), answers)


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
