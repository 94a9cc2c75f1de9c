"""Torchvision's ssd, lsj and multiscale presets for detection, and the last two with masks."""

import contextlib
import io
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from torchvision import datasets, tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import flatbatch as fb
import scenes
from detection import MEAN_COLOUR, make_loader

from ..job import Job, Settings, tuned_data_loader

BATCH, SIDE = 4, 1024
FILL = {tv_tensors.Mask: 0, "others": MEAN_COLOUR}


def prepare(folder: Path, photos: Sequence[Path]) -> None:
    scenes.write_coco(folder, scenes.annotated(photos))


def ours(preset: str, masks: bool, settings: Settings) -> fb.Loader:
    data = settings.open(scenes.COCO_FILE)
    return make_loader(data, preset, masks, batch_size=BATCH, threads=settings.threads)


def fixed_size_crop(image: Any, target: dict[str, Any]) -> Any:
    """The lsj preset's crop. It pads only what it keeps, and so costs less than ``RandomCrop``."""
    share, size = random.random(), v2.functional.get_size(image)
    height, width = min(size[0], SIDE), min(size[1], SIDE)
    top, left = int((size[0] - height) * share), int((size[1] - width) * share)

    def fitted(value: Any, fill: Any = 0) -> Any:
        if [height, width] != size:
            value = v2.functional.crop(value, top, left, height, width)
        if (height, width) == (SIDE, SIDE):
            return value
        return v2.functional.pad(value, [0, 0, SIDE - width, SIDE - height], fill)

    moved = {name: fitted(part) for name, part in target.items() if name != "labels"}
    return fitted(image, MEAN_COLOUR), {**target, **moved}


def reference(preset: str, masks: bool, tensors: bool, settings: Settings) -> Any:
    steps = {
        "ssd": [v2.RandomPhotometricDistort(), v2.RandomZoomOut(FILL), v2.RandomIoUCrop()],
        "lsj": [v2.ScaleJitter((SIDE, SIDE)), fixed_size_crop],
        "multiscale": [v2.RandomShortestSize(list(range(480, 801, 32)), 1333)],
    }[preset]
    last = [v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes(), v2.PILToTensor()]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = datasets.CocoDetection(
            settings.folder / "train",
            settings.folder / scenes.COCO_FILE,
            transforms=v2.Compose(steps + last),
        )
    if tensors:
        files = {
            id: settings.folder / "train" / row["file_name"] for id, row in coco.coco.imgs.items()
        }
        coco._load_image = lambda id: decode_image(files[id], "RGB")
    keys = ["boxes", "labels", "masks"] if masks else ["boxes", "labels"]
    rows = datasets.wrap_dataset_for_transforms_v2(coco, keys)
    return tuned_data_loader(
        rows, BATCH, settings, collate_fn=lambda rows: [*zip(*rows, strict=True)]
    )


JOBS = [
    Job(
        name,
        prepare,
        partial(ours, preset, masks),
        partial(reference, preset, masks, False),
        partial(reference, preset, masks, True),
    )
    for name, preset, masks in [
        ("ssd", "ssd", False),
        ("lsj", "lsj", False),
        ("multiscale", "multiscale", False),
        ("lsj-masks", "lsj", True),
        ("multiscale-masks", "multiscale", True),
    ]
]
