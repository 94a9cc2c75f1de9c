"""Each loader, set up as its own users would. Every image recipe ends in normalised float32 NCHW.

A peer that cannot normalise natively moves uint8, and the consumer normalises into a buffer that
it reuses, which is faster than sending floats between processes.
"""

import itertools
import math
import os
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
RECORDS = 1_000_000


class Job(NamedTuple):
    recipe: str
    folder: str
    temporary: str
    threads: int
    batch_size: int

    def files(self) -> list[tuple[str, int]]:
        classes = enumerate(sorted(Path(self.folder).iterdir()))
        return [
            (str(file), label) for label, folder in classes for file in sorted(folder.iterdir())
        ]


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def normaliser(channels_last: bool) -> Callable[[Any], Any]:
    scale, shift = (1 / 255 / STD)[:, None, None], (MEAN / STD)[:, None, None]
    output = None

    def normalise(batch: Any) -> Any:
        nonlocal output
        images = np.asarray(batch).transpose(0, 3, 1, 2) if channels_last else np.asarray(batch)
        output = np.empty(images.shape, np.float32) if output is None else output
        # One image at a time stays in cache.
        for source, target in zip(images, output, strict=True):
            target[...] = source
            target *= scale
            target -= shift
        return output

    return normalise


def normalised(batches: Iterable[Any], channels_last: bool) -> Iterator[Any]:
    return map(normaliser(channels_last), batches)


def flatbatch(
    job: Job,
    first_epoch: bool = False,
    draft: bool = False,
    tensors: Any = "numpy",
    threads: int = 0,
) -> Iterator[Any]:
    import flatbatch as fb

    image = fb.field("image", "jpg").decode_image(draft=draft)
    if job.recipe == "train":
        image = image.random_resized_crop(224).random_horizontal_flip()
    else:
        image = image.resize(256).center_crop(224)
    columns = image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD), fb.field("label", "cls")

    def start(cache: str, threads: int) -> fb.Loader:
        data = fb.open(job.folder, cache_dir=cache)
        return fb.Loader(
            data,
            columns,
            job.batch_size,
            shuffle=True,
            drop_last=True,
            threads=threads,
            tensors=tensors,
        )

    # Every epoch is a first one here, and pays for its index, its threads and its fresh memory.
    while first_epoch:
        with tempfile.TemporaryDirectory(dir=job.temporary) as cache:
            yield from (images for images, _ in start(cache, job.threads))
    cache = f"{job.folder}-cache"
    if not Path(cache).exists():
        for _ in fb.Loader(fb.open(job.folder, cache_dir=cache), columns, 8, tensors="numpy"):
            pass
    yield from (images for images, _ in endless(start(cache, threads or job.threads)))


class Rows:
    """A map-style dataset."""

    def __init__(self, count: int, row: Callable[[Any], Any]) -> None:
        self.count, self.row = count, row

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: Any) -> Any:
        return self.row(index)


def data_loader(rows: Any, job: Job, workers: int, whole_batches: bool = False) -> Iterator[Any]:
    import torch
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler

    torch.set_num_threads(1)
    # One endless pass, so that workers never restart.
    sampler = RandomSampler(rows, replacement=True, num_samples=10**12)
    if whole_batches:
        batches = BatchSampler(sampler, job.batch_size, drop_last=True)
        return iter(DataLoader(rows, None, sampler=batches, num_workers=workers))
    return iter(DataLoader(rows, job.batch_size, sampler=sampler, num_workers=workers))


def in_workers(job: Job, load: Callable[[str], Any]) -> Iterator[Any]:
    files = job.files()
    rows = Rows(len(files), lambda index: (load(files[index][0]), files[index][1]))
    return (images for images, _ in data_loader(rows, job, job.threads))


def torchvision_geometry(job: Job) -> list[Any]:
    from torchvision.transforms import v2

    if job.recipe == "train":
        return [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    return [v2.Resize(256), v2.CenterCrop(224)]


def pillow(job: Job) -> Iterator[Any]:
    """As most people write it: all of torchvision's transforms on Pillow images, in the workers."""
    import torch
    from PIL import Image
    from torchvision.transforms import v2

    floats = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    transform = v2.Compose(torchvision_geometry(job) + floats)
    return in_workers(job, lambda path: transform(Image.open(path).convert("RGB")))


def torchvision_io(job: Job) -> Iterator[Any]:
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    transform = v2.Compose(torchvision_geometry(job))
    return normalised(in_workers(job, lambda path: transform(decode_image(path, "RGB"))), False)


def centre_window(height: int, width: int, share: float) -> tuple[int, int, int, int]:
    """Top, left, height and width."""
    side = round(min(height, width) * share)
    return (height - side) // 2, (width - side) // 2, side, side


def random_window(height: int, width: int, scale: tuple[float, float]) -> tuple[int, int, int, int]:
    for _ in range(10):
        area, ratio = height * width * random.uniform(*scale), (4 / 3) ** random.uniform(-1, 1)
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < h <= height and 0 < w <= width:
            return random.randint(0, height - h), random.randint(0, width - w), h, w
    return centre_window(height, width, 1)


def opencv(job: Job, one_read: bool = False) -> Iterator[Any]:
    """It does not antialias, and so does less than the others."""
    import cv2

    cv2.setNumThreads(0)

    def read(path: str) -> Any:
        with open(path, "rb", buffering=0) as file:
            return np.frombuffer(file.read(os.fstat(file.fileno()).st_size), np.uint8)

    def load(path: str) -> Any:
        image: Any = (
            cv2.imdecode(read(path), cv2.IMREAD_COLOR_RGB)
            if one_read
            else cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        )
        if job.recipe == "train":
            top, left, height, width = random_window(image.shape[0], image.shape[1], (0.08, 1))
        else:
            top, left, height, width = centre_window(image.shape[0], image.shape[1], 224 / 256)
        image = cv2.resize(image[top : top + height, left : left + width], (224, 224))
        return cv2.flip(image, 1) if job.recipe == "train" and random.random() < 0.5 else image

    return normalised(in_workers(job, load), True)


def dali(job: Job) -> Iterator[Any]:
    from nvidia.dali import fn, pipeline_def

    finish = partial(fn.crop_mirror_normalize, mean=list(255 * MEAN), std=list(255 * STD))

    def graph() -> Any:
        jpeg, label = fn.readers.file(file_root=job.folder, shuffle_after_epoch=True)
        if job.recipe == "train":
            image = fn.decoders.image_random_crop(jpeg, device="cpu", random_area=[0.08, 1.0])
            return finish(fn.resize(image, size=[224, 224]), mirror=fn.random.coin_flip()), label
        image = fn.resize(fn.decoders.image(jpeg, device="cpu"), resize_shorter=256)
        return finish(image, crop=[224, 224]), label

    pipeline = pipeline_def(graph)(
        batch_size=job.batch_size, num_threads=job.threads, device_id=None
    )
    while True:
        # It stays a tensor list, so that no copy to a framework is charged.
        yield pipeline.run()[0]


def mlx_data(job: Job) -> Iterator[Any]:
    import mlx.data

    rows = [{"image": path.encode(), "label": label} for path, label in job.files()]
    stream = mlx.data.buffer_from_vector(rows).shuffle().to_stream().repeat(-1).load_image("image")
    if job.recipe == "train":
        stream = stream.image_random_area_crop("image", (0.08, 1.0), (3 / 4, 4 / 3))
        stream = stream.image_resize("image", 224, 224).image_random_h_flip("image", 0.5)
    else:
        stream = stream.image_resize_smallest_side("image", 256).image_center_crop(
            "image", 224, 224
        )
    stream = stream.batch(job.batch_size).prefetch(job.threads, job.threads)
    return normalised((batch["image"] for batch in stream), True)


def small_records(name: str, job: Job) -> Iterator[int]:
    """A label, a string of 20 bytes and 16 floats, shuffled, as torch tensors."""
    import torch

    import flatbatch as fb

    labels, floats = torch.arange(RECORDS) % 1000, torch.randn(RECORDS, 16)
    names, numbers = [f"{index:020}" for index in range(RECORDS)], labels.tolist()
    if name == "flatbatch":
        data = fb.from_columns({"label": labels, "name": names, "x": floats})
        loader = endless(
            fb.Loader(data, tuple(data.fields), job.batch_size, shuffle=True, threads=job.threads)
        )
    elif name == "dataloader, whole batches":
        rows = Rows(RECORDS, lambda at: (labels[at], [names[i] for i in at], floats[at]))
        loader = data_loader(rows, job, 0, whole_batches=True)
    else:
        rows = Rows(RECORDS, lambda at: (numbers[at], names[at], floats[at]))
        loader = data_loader(rows, job, job.threads if name == "dataloader" else 0)
    return (len(x) for _, _, x in loader)


Loader = Callable[[Job], Iterator[Any]]
LOADERS: dict[str, Loader] = {
    "flatbatch": flatbatch,
    "flatbatch, first epoch": partial(flatbatch, first_epoch=True),
    "flatbatch, 1 thread": partial(flatbatch, threads=1),
    "flatbatch, draft": partial(flatbatch, draft=True),
    "flatbatch, torch": partial(flatbatch, tensors="torch"),
    "pillow": pillow,
    "torchvision.io": torchvision_io,
    "opencv": opencv,
    "dali": dali,
    "mlx-data": mlx_data,
}


def batches(name: str, job: Job, others: Mapping[str, Loader]) -> Iterator[int]:
    """The length of each batch, after checking the first one's shape, dtype and range."""
    if job.recipe == "records":
        return small_records(name, job)
    images = {**LOADERS, **others}[name](job)
    first = np.asarray(next(images)[0])
    assert first.shape == (3, 224, 224) and first.dtype == np.float32
    assert 0 < np.abs(first).max() < 2.7
    return map(len, images)
