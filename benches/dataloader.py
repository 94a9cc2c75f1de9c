"""Whole epochs of torch's DataLoader and of ``fb.DataLoader``, with that line alone changed.

python benches/dataloader.py PHOTOS [--jobs usual timm] [--rounds 3]

The two take turns in one process. Epochs include starting and stopping any workers.
"""

import argparse
import itertools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm.data
import torch
from PIL import ImageFilter
from torchvision import datasets, transforms

import flatbatch as fb

FLOATS = [transforms.ToTensor(), transforms.Normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)]
CROP = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
USUAL = transforms.Compose([*CROP, *FLOATS])
create_transform: Any = vars(timm.data)["create_transform"]
DEIT = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}


def box_blur(image: Any) -> Any:
    return image.filter(ImageFilter.BoxBlur(1))


def seed_worker(_: int) -> None:
    np.random.seed(torch.initial_seed() % 2**32)


def cifar(_: Path) -> Any:
    """Noise, in CIFAR-10's shape."""
    data = datasets.CIFAR10.__new__(datasets.CIFAR10)
    data.data = np.random.default_rng(0).integers(0, 256, (20_000, 32, 32, 3), np.uint8)
    data.targets, data.target_transform = [n % 10 for n in range(len(data.data))], None
    data.transform = transforms.Compose([transforms.RandomCrop(32, 4), CROP[1], *FLOATS])
    return data


def tensors(_: Path) -> Any:
    return torch.utils.data.TensorDataset(torch.rand(200_000, 64), torch.arange(200_000))


def folder(transform: Any) -> Callable[[Path], Any]:
    return lambda root: datasets.ImageFolder(root, transform)


JOBS: dict[str, tuple[Callable[[Path], Any], dict[str, Any]]] = {
    "usual": (folder(USUAL), {}),
    "timm": (folder(create_transform(224, True)), {}),
    "deit": (folder(create_transform(224, True, interpolation="random", **DEIT)), {}),
    "worker-init": (folder(USUAL), {"worker_init_fn": seed_worker}),
    "own-step": (folder(transforms.Compose([*CROP, box_blur, *FLOATS])), {}),
    "cifar": (cifar, {"batch_size": 128}),
    "tensors": (tensors, {"batch_size": 256, "num_workers": 0}),
}


class Epoch(NamedTuple):
    """Seconds for each sample. CPU covers this process and its workers."""

    wall: float
    cpu: float


def run_epoch(loader: Any) -> Epoch:
    cpu, start = sum(os.times()[:4]), time.perf_counter()
    samples = sum(len(labels) for _, labels in loader)
    return Epoch((time.perf_counter() - start) / samples, (sum(os.times()[:4]) - cpu) / samples)


def compare(name: str, root: Path, rounds: int) -> None:
    make, own = JOBS[name]
    data, options = make(root), {"batch_size": 64, "shuffle": True, "num_workers": 2, **own}
    loaders: Any = torch.utils.data.DataLoader(data, **options), fb.DataLoader(data, **options)
    turns = [[run_epoch(loader) for loader in loaders] for _ in range(rounds + 1)]
    first, *ratios = (theirs.wall / ours.wall for theirs, ours in turns)
    print(
        f"{name}: {statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})", end=""
    )
    print(f", and {first:.1f}x in the first epoch")
    for label, epochs in zip(("torch", "flatbatch"), zip(*turns[1:], strict=True), strict=True):
        wall, cpu = map(statistics.median, zip(*epochs, strict=True))
        print(
            f"  {label:10}{1 / wall:12,.0f} samples/s{cpu * 1e6:10,.1f} µs of CPU each", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--files", type=int, default=2048)
    options = parser.parse_args()
    paths = sorted(p for p in options.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, "photos")
        for number, path in zip(range(options.files), itertools.cycle(paths)):
            (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, root / f"{number % 10}/{number}.jpg")
        for name in options.jobs:
            os.environ["FLATBATCH_CACHE"] = f"{temporary}/{name}"
            compare(name, root, options.rounds)


if __name__ == "__main__":
    main()
