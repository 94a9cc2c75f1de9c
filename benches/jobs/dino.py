"""DINOv3 pre-training."""

import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

import dino_views as example
from compare import dino
from compare.loaders import MEAN, STD, Rows

from .job import FIXED, OURS, REPORTED, Job, Settings, epochs, tuned_data_loader

BATCH, GRID = 8, 14


def patch_masks(count: int) -> tuple[Any, Any, Any]:
    """iBOT's: half of them hide random blocks, up to shares from 0.1 to 0.5."""
    masks = np.zeros((count, GRID, GRID), bool)
    for mask, share in zip(masks, np.linspace(0.1, 0.5, count // 2), strict=False):
        while (left := share * GRID**2 - mask.sum()) >= 4:
            area, aspect = random.uniform(4, left), 0.3 ** random.uniform(-1, 1)
            height, width = (min(round(math.sqrt(area * a)), GRID) for a in (aspect, 1 / aspect))
            y, x = random.randint(0, GRID - height), random.randint(0, GRID - width)
            mask[y : y + height, x : x + width] = True
    hidden = torch.from_numpy(masks.reshape(count, -1))[torch.randperm(count)]
    weights = (1 / hidden.sum(-1, keepdim=True).clamp(min=1)).expand_as(hidden)[hidden]
    return hidden, hidden.flatten().nonzero().flatten(), weights


def photos(settings: Settings, load: Callable[[str], Any]) -> Any:
    paths = sorted(map(str, settings.folder.glob("*/*.jpg")))
    return Rows(len(paths), lambda index: load(paths[index]))


def reported(settings: Settings) -> Iterator[int]:
    """torchvision's v2 transforms on Pillow images, in workers whose collector is off."""
    from torchvision.transforms import v2

    load = dino.pillow_views(v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD))

    def collate(samples: list[Any]) -> Any:
        views = default_collate(samples)
        large, small = torch.cat(views[:2]).bfloat16(), torch.cat(views[2:]).bfloat16()
        return large, small, patch_masks(len(large))

    loader = tuned_data_loader(photos(settings, load), BATCH, settings, collate_fn=collate)
    return epochs(lambda: (large[:BATCH] for large, _, _ in loader))


def fixed(settings: Settings) -> Iterator[int]:
    """Hand-written OpenCV, which makes no cycles. It does not antialias, and stops at float32."""

    def collate(samples: list[Any]) -> Any:
        return default_collate(samples), patch_masks(2 * len(samples))

    loader = tuned_data_loader(
        photos(settings, dino.opencv_views()), BATCH, settings, collate_fn=collate
    )
    normalise = dino.views_normaliser(channels_last=True)
    return epochs(lambda: (normalise(views)[0] for views, _ in loader))


def ours(settings: Settings) -> Iterator[int]:
    loader = example.make_loader(settings.open(), BATCH, threads=settings.threads)
    return epochs(lambda: (batch["global_crops"][0] for batch in loader))


JOB = Job("DINOv3", 64, example.generate, {REPORTED: reported, FIXED: fixed, OURS: ours})
