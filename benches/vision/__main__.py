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
from collections.abc import Iterator, Sequence
from pathlib import Path

import flatbatch as fb
from jobs.job import epochs
from jobs.memory import catches_planted_faults, trace

from .job import FILES, Job, Settings, first_column, load_jobs
from .turns import Turn, take_turn

OWN_EPOCHS = 5
"""In each of flatbatch's turns. One would be too short to time."""
SPEED_HEADER = """\
| Job | DataLoader on | CPU µs | DataLoader's | Ratio | Least to most | Wall µs | DataLoader's |
|---|---|--:|--:|--:|--:|--:|--:|"""
MEMORY_HEADER = """\
| Job | Epochs | Anonymous MiB | Growth MiB | Step MiB | Verdict |
|---|--:|--:|--:|--:|---|"""


def lengths_of(loader: fb.Loader) -> Iterator[int]:
    return epochs(lambda: map(first_column, loader))


def speed(job: Job, settings: Settings, samples: int, rounds: int) -> list[list[str]]:
    """A row for each DataLoader. All take their turns in the same rounds."""
    makers = {"Pillow": job.reference, "tensors": job.on_tensors}
    # The workers are forked first, before flatbatch has threads.
    references = {
        name: (len(first_column(batch)) for batch in make(settings))
        for name, make in makers.items()
        if make
    }
    for reference in [*references.values()] * settings.threads:
        next(reference)
    with job.ours(settings) as loader:
        ours = lengths_of(loader)
        # The first epoch finds the JPEGs' checkpoints.
        while next(ours):
            pass
        next(ours)
        sides = [(ours, OWN_EPOCHS * samples), *((side, samples) for side in references.values())]
        turns = [[take_turn(*side) for side in sides] for _ in range(rounds)]
    for reference in references.values():
        reference.close()
    own, *others = zip(*turns, strict=True)
    return [[name, *compared(own, other)] for name, other in zip(references, others, strict=True)]


def compared(own: Sequence[Turn], theirs: Sequence[Turn]) -> list[str]:
    def medians(kind: str) -> list[str]:
        sides = ([getattr(turn, kind) for turn in side] for side in (own, theirs))
        return [f"{1e6 * statistics.median(side):,.0f}" for side in sides]

    ratios = [other.cpu / turn.cpu for turn, other in zip(own, theirs, strict=True)]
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
                rows = [memory(job, settings, arguments.epochs)]
                failed |= rows[0][-1] != "flat"
            else:
                rows = speed(job, settings, len(photos), arguments.rounds)
        for cells in rows:
            print("|", " | ".join([job.name, *cells]), "|", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
