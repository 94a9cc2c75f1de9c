"""The datasets, as their users would write them, and the loaders that run them unchanged."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

import flatbatch as fb
from compare import dino
from compare.loaders import MEAN, STD

WORKERS = 2
TORCH, OURS, UNBOUNDED = "torch", "fb.DataLoader", "fb.DataLoader, no bound"
IN_WORKERS, ON_THREADS = "fb.Loader, workers", "fb.Loader, threads"
SEEN: list[Any] = []


class Loops:
    """Spends its time in the interpreter."""

    def __init__(self, rounds: int, records: int) -> None:
        self.rounds, self.records = rounds, records

    def __len__(self) -> int:
        return self.records

    def __getitem__(self, index: int) -> Any:
        total = index
        for step in range(self.rounds):
            total = (total * 31 + step) % 65521
        return torch.full((64,), total / 65521), index % 10


class Large:
    """Does little but give 600 KB."""

    image = torch.rand(3, 224, 224)

    def __len__(self) -> int:
        return 4096

    def __getitem__(self, index: int) -> Any:
        return self.image * random.random(), index % 10


class Tuples:
    """A list of 2 million tuples. Reading one writes to its pages, which the worker then copies."""

    def __init__(self, load: Callable[[str], Any] | None) -> None:
        self.load = load
        self.rows = [
            (
                f"train/{n % 1000:04}/{n:08}.jpg",
                f"a photo, number {n}, of thing {n % 977}",
                n % 1000,
            )
            for n in range(2_000_000)
        ]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        path, caption, label = self.rows[index]
        return self.load(path) if self.load else len(path), len(caption), label


def small_array(path: str) -> Any:
    pixels = np.random.default_rng(len(path)).random((3, 64, 64), np.float32)
    return (torch.from_numpy(pixels) - 0.5) / 0.25


def photo_reader(folder: Path) -> Callable[[str], Any]:
    """Stands one of a few JPEGs in for each path, and gives a crop of it."""
    files = sorted(folder.glob("*/*.jpg"))
    return lambda path: np.array(Image.open(files[hash(path) % len(files)]).crop((0, 0, 224, 224)))


class Views:
    """The DINOv3 job's transforms. Each call of torchvision's v2 leaves cycles."""

    def __init__(self, folder: Path) -> None:
        from torchvision.transforms import v2

        self.load = dino.pillow_views(v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD))
        self.paths = sorted(map(str, folder.glob("*/*.jpg")))

    def __len__(self) -> int:
        return 512

    def __getitem__(self, index: int) -> Any:
        return self.load(self.paths[index % len(self.paths)])


class Appends(Loops):
    """Keeps 64 KiB in a global for each sample."""

    def __getitem__(self, index: int) -> Any:
        SEEN.append(np.ones(8192))
        return super().__getitem__(index)


class Case(NamedTuple):
    title: str
    make: Callable[[Path], Any]
    batch_size: int


CASES = {
    "heavy": Case("5 ms of Python a sample", lambda _: Loops(80_000, 1024), 32),
    "medium": Case("0.1 ms", lambda _: Loops(1600, 32_768), 64),
    "light": Case("Next to none", lambda _: Loops(0, 262_144), 256),
    "large": Case("600 KB a sample", lambda _: Large(), 64),
    "tuples": Case("2 million tuples", lambda _: Tuples(None), 1024),
    "tuples-small": Case("The same, and a small array", lambda _: Tuples(small_array), 256),
    "tuples-photo": Case("The same, and a photo", lambda path: Tuples(photo_reader(path)), 32),
    "dino": Case("DINOv3's transforms", Views, 4),
    "appends": Case("Appends to a global", lambda _: Appends(8000, 2048), 64),
}


def make_loader(variant: str, dataset: Any, batch_size: int, **options: Any) -> Any:
    """``options`` are those of a DataLoader."""
    if variant in (IN_WORKERS, ON_THREADS):
        workers = WORKERS if variant == IN_WORKERS else 0
        data = fb.from_dataset(dataset)
        return fb.Loader(data, ("0", "1"), batch_size, shuffle=True, workers=workers)
    options = {"shuffle": "sampler" not in options, "num_workers": WORKERS, **options}
    if variant == TORCH:
        return torch.utils.data.DataLoader(dataset, batch_size, **options)
    growth = "1TiB" if variant == UNBOUNDED else None
    return fb.DataLoader(dataset, batch_size, worker_growth=growth, **options)
