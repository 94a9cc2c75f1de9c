"""Measures each vision job's CPU per sample, beside a tuned DataLoader with the reference's
transforms. With --check, it fails unless flatbatch's memory is flat over many epochs instead.
"""

import argparse
import gc
import random
import statistics
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import flatbatch as fb
from jobs.job import epochs
from jobs.memory import catches_planted_faults, trace

from .job import FILES, Job, Settings, first_column, load_jobs
from .turns import take_turn

SPEED_HEADER = """\
| Job | CPU µs/sample | DataLoader's | Ratio | Least to most | Wall µs/sample | DataLoader's |
|---|--:|--:|--:|--:|--:|--:|"""
MEMORY_HEADER = """\
| Job | Epochs | Anonymous MiB | Growth MiB | Step MiB | Verdict |
|---|--:|--:|--:|--:|---|"""


def lengths_of(loader: fb.Loader) -> Iterator[int]:
    return epochs(lambda: map(first_column, loader))


def speed(job: Job, settings: Settings, samples: int, rounds: int) -> list[str]:
    # The workers are forked first, before flatbatch has threads.
    reference = (len(first_column(batch)) for batch in job.reference(settings))
    for _ in range(settings.threads):
        next(reference)
    with job.ours(settings) as loader:
        ours = lengths_of(loader)
        # The first epoch finds the JPEGs' checkpoints.
        while next(ours):
            pass
        next(ours)
        turns = [(take_turn(ours, samples), take_turn(reference, samples)) for _ in range(rounds)]
    reference.close()

    def medians(kind: str) -> list[str]:
        sides = ([getattr(turn, kind) for turn in side] for side in zip(*turns, strict=True))
        return [f"{1e6 * statistics.median(side):,.0f}" for side in sides]

    ratios = [theirs.cpu / own.cpu for own, theirs in turns]
    spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
    return [*medians("cpu"), f"{statistics.median(ratios):.1f}", spread, *medians("wall")]


def memory(job: Job, settings: Settings, count: int) -> list[str]:
    gc.collect()
    gc.disable()
    with job.ours(settings) as loader:
        lengths, records = lengths_of(loader), len(loader.dataset)
        curve = trace(lengths, records, max(count // 2, 1), count, float("inf"))
        faults = {
            "grows": curve.has_growth(),
            "steps": curve.has_step(),
            "a planted fault was missed": not catches_planted_faults(lengths, records),
        }
    gc.enable()
    return [
        str(count),
        f"{curve.readings[-1].anonymous:,.0f}",
        f"{curve.growth('anonymous'):.2f}",
        f"{curve.step('anonymous'):.2f}",
        ", ".join(fault for fault, is_found in faults.items() if is_found) or "flat",
    ]


def choose_photos(folder: Path, most: int) -> list[Path]:
    photos = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        sys.exit(f"There is no JPEG file in {folder}.")
    return random.Random(0).sample(photos, min(len(photos), most))


def main() -> None:
    parser = argparse.ArgumentParser(prog="vision", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs, at any depth")
    parser.add_argument("--jobs", nargs="+", default=FILES, help=f"of {FILES}, or FILE:NAME")
    parser.add_argument("--records", type=int, default=192, help="the photos, and so a turn")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2, help="and the DataLoader's workers")
    parser.add_argument("--check", action="store_true", help="check that memory is flat")
    parser.add_argument("--epochs", type=int, default=60, help="for --check; half are warm-up")
    arguments = parser.parse_args()

    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    photos = choose_photos(arguments.photos, arguments.records)
    jobs, failed = [job for wanted in arguments.jobs for job in load_jobs(wanted)], False
    print(MEMORY_HEADER if arguments.check else SPEED_HEADER, flush=True)
    for job in jobs:
        with tempfile.TemporaryDirectory() as name:
            settings = Settings(Path(name, "data"), Path(name, "cache"), arguments.threads)
            job.prepare(settings.folder, photos)
            if arguments.check:
                cells = memory(job, settings, arguments.epochs)
                failed |= cells[-1] != "flat"
            else:
                cells = speed(job, settings, len(photos), arguments.rounds)
        print("|", " | ".join([job.name, *cells]), "|", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
