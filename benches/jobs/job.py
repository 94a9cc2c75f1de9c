"""What a job is, and the pieces that all of its variants share."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import flatbatch as fb

NAMES = ["dino", "audio", "speech", "maskformer", "mds"]
REPORTED, FIXED, OURS = "as reported", "fixed", "flatbatch"
END_OF_EPOCH = 0


class Settings(NamedTuple):
    job: str
    temporary: str
    threads: int
    endless: bool = False
    """Whether a fixed variant makes one endless pass, so its workers never wait for an epoch."""

    @property
    def folder(self) -> Path:
        return Path(self.temporary, "data")

    def open(self, name: str = "") -> fb.Dataset:
        return fb.open(self.folder / name, cache_dir=Path(self.temporary, "cache"))


class Job(NamedTuple):
    title: str
    records: int
    generate: Callable[[Path, int], None]
    variants: Mapping[str, Callable[[Settings], Iterator[int]]]
    """Each yields the length of every batch, and ``END_OF_EPOCH`` after each epoch, for ever."""


def load_job(name: str) -> Job:
    job: Job = importlib.import_module(f"{__package__}.{name}").JOB
    return job


def epochs(one_epoch: Callable[[], Iterable[Any]]) -> Iterator[int]:
    """``one_epoch`` gives a column of each batch. As in a training loop, the last one is held."""
    while True:
        for column in one_epoch():
            yield len(column)
        yield END_OF_EPOCH


def tuned_data_loader(rows: Any, batch_size: int, settings: Settings, **options: Any) -> Any:
    """A shuffled DataLoader with one persistent worker for each core."""
    from torch.utils.data import DataLoader, RandomSampler

    sampler = RandomSampler(rows, settings.endless, 10**12 if settings.endless else None)
    workers: dict[str, Any] = {"num_workers": settings.threads, "persistent_workers": True}
    return DataLoader(rows, batch_size, sampler=sampler, drop_last=True, **workers, **options)
