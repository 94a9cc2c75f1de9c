"""ImageNet's plain recipe: a random resized crop and a flip."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import flatbatch as fb
import scenes

from ..job import Job, Settings, tuned_data_loader

BATCH, SIZE = 16, 224


def prepare(folder: Path, photos: Sequence[Path]) -> None:
    scenes.write_classes(folder, scenes.annotated(photos))


def ours(settings: Settings) -> fb.Loader:
    image = fb.field("image").decode_image().random_resized_crop(SIZE).random_horizontal_flip()
    columns = image, "label"
    return fb.Loader(settings.open(), columns, BATCH, shuffle=True, threads=settings.threads)


def reference(settings: Settings) -> Any:
    steps = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    return tuned_data_loader(ImageFolder(settings.folder, v2.Compose(steps)), BATCH, settings)


JOBS = [Job("classification", prepare, ours, reference)]
