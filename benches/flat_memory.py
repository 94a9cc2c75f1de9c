"""Reads anonymous RSS while Python takes batches with its collector off, and fails on growth.

Each case then runs again with a small leak planted in it, and fails if that goes unnoticed.
"""

import argparse
import ctypes
import gc
import itertools
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import flatbatch as fb

READINGS = 100


def anonymous_mib() -> float:
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Anonymous:")) / 1024


class Case(NamedTuple):
    name: str
    warm_up: int
    total: int
    allowed_mib: float
    leak: int
    """The bytes that the control leaks for each unit of ``total``."""

    def readings(self, steps: Iterator[int], leak: int) -> Iterator[float]:
        """RSS after warm-up, and then at even intervals. Each step yields its count of units."""
        leaked: list[bytes] = []

        def advance(count: int) -> float:
            while count > 0:
                done = next(steps)
                leaked.extend([b"x" * leak * done] if leak else [])
                count -= done
            return anonymous_mib()

        # A leak could hide in memory that setting up has freed, and the allocator has kept.
        advance(1)
        ctypes.CDLL(None).malloc_trim(0)
        yield advance(self.warm_up)
        for _ in range(READINGS):
            yield advance(self.total // READINGS)

    def growth(self, steps: Iterator[int], leak: int) -> float:
        """The most that RSS rises above its level after warm-up."""
        readings = self.readings(steps, leak)
        warm, growth = next(readings), 0.0
        for reading in readings:
            growth = max(growth, reading - warm)
            if leak and growth > self.allowed_mib:
                break
        return growth

    def passes(self, steps: Iterator[int]) -> bool:
        growth = self.growth(steps, 0)
        caught = self.growth(steps, self.leak) > self.allowed_mib
        print(
            f"{self.total:8} {self.name:8} grew {growth:.2f} MiB (at most {self.allowed_mib}); "
            f"a leak of {self.leak} bytes each was {'caught' if caught else 'MISSED'}"
        )
        return growth <= self.allowed_mib and caught


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def records(tensors: Any) -> Iterator[int]:
    count = 100_000
    data = fb.from_columns(
        {
            "name": [str(record).zfill(record % 40) for record in range(count)],
            "label": np.arange(count),
            "x": np.ones((count, 16), np.float32),
            "tokens": [np.arange(record % 17) for record in range(count)],
        }
    )
    columns = {name: name for name in data.fields}
    for batch in endless(fb.Loader(data, columns, 1024, shuffle=True, threads=2, tensors=tensors)):
        assert len(batch["tokens"][0]) == batch["label"][0] % 17
        yield len(batch["name"].tolist())


def photo_loader(folder: Path, cache: str, tensors: Any) -> fb.Loader:
    image = fb.field("image").decode_image().random_resized_crop(224).random_horizontal_flip()
    columns = image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD), "path"
    data = fb.open(folder, cache_dir=cache)
    return fb.Loader(data, columns, 32, shuffle=True, threads=2, tensors=tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["records", "photos", "loaders"])
    parser.add_argument("folder", type=Path, nargs="?", help="images, for photos and loaders")
    parser.add_argument("--tensors", default="torch", choices=["torch", "numpy"])
    parser.add_argument("--photos", type=int, default=200_000, help="how many to decode")
    arguments = parser.parse_args()
    gc.disable()
    with tempfile.TemporaryDirectory() as cache:
        photos = arguments.folder, cache, arguments.tensors
        if arguments.case == "records":
            case, steps = Case("records", 500_000, 10_000_000, 1, 1), records(arguments.tensors)
        elif arguments.case == "photos":
            case = Case("photos", 5_000, arguments.photos, 2, 256)
            steps = (len(images) for images, _ in endless(photo_loader(*photos)))
        else:
            case = Case("loaders", 10, 300, 2, 32 << 10)
            steps = (bool(next(iter(photo_loader(*photos)))) for _ in itertools.count())
        sys.exit(0 if case.passes(steps) else 1)


if __name__ == "__main__":
    main()
