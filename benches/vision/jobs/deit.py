"""DeiT's recipe, beside timm's own transforms."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from timm.data import create_transform
from torchvision.datasets import ImageFolder

import deit_timm as example
import flatbatch as fb

from ..job import Job, Settings, shuffled_batches, tuned_data_loader
from .classification import BATCH, SIZE, prepare


def ours(settings: Settings) -> fb.Loader:
    return example.make_loader(settings.open(), BATCH, SIZE, threads=settings.threads)


def repeating_batches(records: int) -> Iterator[list[int]]:
    indices = (index for one in shuffled_batches(records, 1) for index in one * example.REPEATS)
    while True:
        yield list(islice(indices, BATCH))


def reference(settings: Settings) -> Any:
    """It stops at uint8, as for timm's prefetcher, which normalises and erases on the GPU."""
    transform = create_transform(
        SIZE,
        is_training=True,
        use_prefetcher=True,
        auto_augment=example.AUGMENTATION,
        interpolation="bicubic",
    )
    photos = ImageFolder(settings.folder, transform)
    return tuned_data_loader(photos, repeating_batches(len(photos)), settings)


JOBS = [Job("deit", prepare, ours, reference)]
