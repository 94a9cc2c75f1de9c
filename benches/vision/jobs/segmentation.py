"""torchvision's segmentation recipe, on parallel folders of JPEGs and PNG masks."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from torchvision.io import decode_image
from torchvision.transforms.v2 import InterpolationMode, functional

import flatbatch as fb
import scenes
from segmentation import BASE_SIZE, CROP_SIZE, IDS, IGNORED, SIDECARS, make_loader

from ..job import Job, Settings, tuned_data_loader

BATCH = 8


class Rows:
    """The reference's steps. It pads only at the right and the bottom, which costs the least."""

    def __init__(self, folder: Path, tensors: bool) -> None:
        self.folder, self.tensors = folder, tensors
        self.names = sorted(file.stem for file in folder.glob("images/*"))
        self.classes = [IDS.index(id) if id in IDS else IGNORED for id in range(256)]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Any:
        file = self.folder / f"images/{self.names[index]}.jpg"
        image = decode_image(file, "RGB") if self.tensors else Image.open(file).convert("RGB")
        # Pillow is the faster for the mask, either way.
        mask = Image.open(self.folder / f"masks/{self.names[index]}.png").point(self.classes)
        side = random.randrange(BASE_SIZE // 2, BASE_SIZE * 2)
        image = functional.resize(image, [side])
        mask = functional.resize(mask, [side], InterpolationMode.NEAREST)
        spare = [length - CROP_SIZE for length in functional.get_size(image)]
        top, left = (random.randint(0, max(length, 0)) for length in spare)
        is_flipped = random.random() < 0.5

        def finished(value: Any, fill: int) -> Any:
            if is_flipped:
                value = functional.horizontal_flip(value)
            if min(spare) < 0:
                value = functional.pad(value, [0, 0, max(-spare[1], 0), max(-spare[0], 0)], fill)
            value = functional.crop(value, top, left, CROP_SIZE, CROP_SIZE)
            return functional.pil_to_tensor(value) if isinstance(value, Image.Image) else value

        return finished(image, 0), finished(mask, IGNORED)


def prepare(folder: Path, photos: Sequence[Path]) -> None:
    scenes.write_masks(folder, scenes.annotated(photos), IDS)


def ours(settings: Settings) -> fb.Loader:
    data = settings.open("images", sidecars=SIDECARS)
    return make_loader(data, BATCH, normalize=False, threads=settings.threads)


def reference(tensors: bool, settings: Settings) -> Any:
    return tuned_data_loader(Rows(settings.folder, tensors), BATCH, settings)


JOBS = [Job("segmentation", prepare, ours, partial(reference, False), partial(reference, True))]
