"""SDXL fine-tuning: kohya's buckets with Pillow's Lanczos filter, and captions in text files."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor

import flatbatch as fb
import scenes
from sdxl_buckets import CAPTION_DROPOUT, RESOLUTION, SIDECARS, buckets, make_loader

from ..job import Job, Settings, tuned_data_loader

BATCH = 4


class Rows:
    """Each image's bucket is found once, beforehand."""

    def __init__(self, folder: Path) -> None:
        self.files, self.buckets = sorted(folder.glob("*.jpg")), []
        for file in self.files:
            with Image.open(file) as image:
                aspect = image.width / image.height
            distances = {size: abs(size[1] / size[0] - aspect) for size in buckets(RESOLUTION)}
            self.buckets.append(min(distances, key=distances.__getitem__))

    def __getitem__(self, index: int) -> Any:
        file, (height, width) = self.files[index], self.buckets[index]
        photo = Image.open(file).convert("RGB")
        ratio = max(height / photo.height, width / photo.width)
        covering = int(photo.width * ratio + 0.5), int(photo.height * ratio + 0.5)
        left, top = (covering[0] - width) // 2, (covering[1] - height) // 2
        image = photo.resize(covering, Image.Resampling.LANCZOS)
        image = image.crop((left, top, left + width, top + height))
        if random.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            left = covering[0] - width - left
        caption = "" if random.random() < CAPTION_DROPOUT else file.with_suffix(".txt").read_text()
        original_size, corner = torch.tensor([photo.size[::-1], (top, left)])
        return pil_to_tensor(image), original_size, corner, caption

    def batches(self) -> Iterator[list[int]]:
        rng, count = random.Random(0), len(self.files)
        waiting: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        for index in (i for _ in itertools.count() for i in rng.sample(range(count), count)):
            waiting[self.buckets[index]].append(index)
            if len(waiting[self.buckets[index]]) == BATCH:
                yield waiting.pop(self.buckets[index])


def prepare(folder: Path, photos: Sequence[Path]) -> None:
    scenes.write_captions(folder, scenes.annotated(photos))


def ours(settings: Settings) -> fb.Loader:
    data = settings.open(sidecars=SIDECARS)
    return make_loader(data, BATCH, normalize=False, threads=settings.threads)


def reference(settings: Settings) -> Any:
    rows = Rows(settings.folder)
    return tuned_data_loader(rows, rows.batches(), settings)


JOBS = [Job("sdxl", prepare, ours, reference)]
