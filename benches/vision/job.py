"""What a vision job is, and the tuned DataLoader that it is measured against."""

import importlib
import itertools
import pkgutil
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flatbatch as fb

from . import jobs

FILES = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


class Settings(NamedTuple):
    folder: Path
    """Where the job has written its data."""
    cache: Path
    threads: int

    def open(self, name: str = "", **options: Any) -> fb.Dataset:
        return fb.open(self.folder / name, cache_dir=self.cache, **options)


class Job(NamedTuple):
    """In the batches of both sides, the first column has a row for each sample."""

    name: str
    prepare: Callable[[Path, Sequence[Path]], None]
    """Writes a dataset into a folder, from JPEG files. The examples' ``scenes`` does the work."""
    ours: Callable[[Settings], fb.Loader]
    """The example's own loader, with ``threads=settings.threads``."""
    reference: Callable[[Settings], Iterable[Any]]
    """Batches without end, from ``tuned_data_loader`` with the reference's transforms."""
    on_tensors: Callable[[Settings], Iterable[Any]] | None = None
    """The same with ``torchvision.io`` and uint8 tensors in place of Pillow."""


def load_jobs(wanted: str) -> list[Job]:
    """All the jobs of a file, or one of them as ``FILE:NAME``."""
    file, _, name = wanted.partition(":")
    if file not in FILES:
        raise SystemExit(f"There is no job {file!r}. The choices are: {', '.join(FILES)}.")
    listed: list[Job] = importlib.import_module(f"{jobs.__name__}.{file}").JOBS
    if name and name not in (names := [job.name for job in listed]):
        raise SystemExit(f"{file} has no job {name!r}. The choices are: {', '.join(names)}.")
    return [job for job in listed if name in ("", job.name)]


def first_column(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return next(iter(batch.values()))
    return batch[0] if isinstance(batch, (tuple, list)) else batch


def shuffled_batches(records: int, batch_size: int) -> Iterator[list[int]]:
    """Shuffled epochs that run into each other, so that no worker waits for one to start."""
    rng = random.Random(0)
    indices = (index for _ in itertools.count() for index in rng.sample(range(records), records))
    while True:
        yield list(itertools.islice(indices, batch_size))


def tuned_data_loader(
    rows: Any, batches: int | Iterable[list[int]], settings: Settings, **options: Any
) -> Any:
    """One endless pass over a map-style dataset, with a worker for each of flatbatch's threads.

    ``batches`` is a batch size, or else the indices of each batch, without end. Let ``rows`` give
    uint8, since floats cost more to send between processes.
    """
    from torch.utils.data import DataLoader

    sampler = shuffled_batches(len(rows), batches) if isinstance(batches, int) else batches
    return DataLoader(rows, batch_sampler=sampler, num_workers=settings.threads, **options)
