"""The same photos as tars and as MDS, and those formats' own readers with Pillow."""

import io
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .loaders import Job, Loader, endless, flatbatch, normalised, random_window

SHARD_BYTES = 1 << 26


def write(job: Job) -> None:
    """Packs the job's folder with each format's own writer."""
    from streaming import MDSWriter
    from webdataset import ShardWriter

    files, root = job.files(), Path(job.temporary)
    random.Random(0).shuffle(files)
    (root / "tars").mkdir()
    tars = ShardWriter(f"{root}/tars/%04d.tar", maxsize=SHARD_BYTES, verbose=0)
    columns = {"jpg": "bytes", "cls": "int"}
    with tars, MDSWriter(out=f"{root}/mds", columns=columns, size_limit=SHARD_BYTES) as mds:
        for key, (path, label) in enumerate(files):
            sample = {"jpg": Path(path).read_bytes(), "cls": label}
            tars.write({"__key__": str(key), **sample})
            mds.write(sample)


def ours(job: Job, packed: str) -> Iterator[Any]:
    return flatbatch(job._replace(folder=f"{job.temporary}/{packed}"))


def _random_crop(file: bytes) -> Any:
    """Pillow alone, which is quicker than through torchvision. It leaves uint8 to be moved."""
    from PIL import Image

    image = Image.open(io.BytesIO(file)).convert("RGB")
    top, left, height, width = random_window(image.height, image.width, (0.08, 1))
    box = left, top, left + width, top + height
    view = image.resize((224, 224), Image.Resampling.BILINEAR, box)
    flipped = random.random() < 0.5
    return np.array(view.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flipped else view)


def _in_workers(dataset: Any, job: Job) -> Iterator[Any]:
    import torch

    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(
        dataset, job.batch_size, num_workers=job.threads, drop_last=True
    )
    return normalised((images for images, _ in endless(loader)), channels_last=True)


def webdataset(job: Job) -> Iterator[Any]:
    from webdataset import WebDataset

    tars = sorted(map(str, Path(job.temporary, "tars").iterdir()))
    samples = WebDataset(tars, resampled=True, shardshuffle=False).shuffle(500)
    return _in_workers(samples.to_tuple("jpg", "cls").map_tuple(_random_crop, int), job)


def mosaic(job: Job) -> Iterator[Any]:
    from streaming import StreamingDataset
    from streaming.base.util import clean_stale_shared_memory

    class Photos(StreamingDataset):  # type: ignore[misc]
        def get_item(self, *arguments: Any, **options: Any) -> Any:
            sample = super().get_item(*arguments, **options)
            return _random_crop(sample["jpg"]), sample["cls"]

    clean_stale_shared_memory()
    local = f"{job.temporary}/mds"
    photos = Photos(local=local, shuffle=True, batch_size=job.batch_size, epoch_size=200_000)
    return _in_workers(photos, job)


LOADERS: dict[str, Loader] = {
    "flatbatch, tars": partial(ours, packed="tars"),
    "flatbatch, MDS": partial(ours, packed="mds"),
    "webdataset": webdataset,
    "mosaicml-streaming": mosaic,
}
