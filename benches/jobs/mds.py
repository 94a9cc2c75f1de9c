"""Text-to-image and CLIP from MDS. Each sample has the columns of both."""

import json
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import flatbatch as fb
import mds_captions as example
from compare.loaders import Rows, normaliser

from .job import FIXED, OURS, REPORTED, Job, Settings, epochs, tuned_data_loader

BATCH = 8


def text_columns(settings: Settings) -> Callable[[dict[str, Any]], dict[str, Any]]:
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(settings.folder / "tokenizer.json"))
    tokenizer.enable_truncation(77)
    tokenizer.enable_padding(length=77)

    def columns(record: dict[str, Any]) -> dict[str, Any]:
        t5 = np.frombuffer(record["t5"], np.float16).reshape(example.EMBEDDING)
        caption = record["caption"]
        for old, new in example.REPLACEMENTS.items():
            caption = caption.replace(old, new)
        tokens, tags = tokenizer.encode(caption), np.zeros(example.TAGS, np.float32)
        tags[json.loads(record["tags"])] = 1
        return {
            "t5": np.zeros_like(t5) if random.random() < 0.5 else t5.copy(),
            "input_ids": np.array(tokens.ids),
            "attention_mask": np.array(tokens.attention_mask),
            "tags": tags,
        }

    return columns


def reported(settings: Settings) -> Iterator[int]:
    """A ``StreamingDataset`` with torchvision's transforms, in sixteen persistent workers."""
    import streaming
    from torchvision.transforms import v2

    floats = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    square = v2.Compose([v2.Resize(256), v2.CenterCrop(256), *floats, v2.Normalize([0.5], [0.5])])
    crop = v2.RandomResizedCrop(224, (0.9, 1.0), interpolation=v2.InterpolationMode.BICUBIC)
    clip = v2.Compose([crop, *floats, v2.Normalize(example.CLIP_MEAN, example.CLIP_STD)])
    text = text_columns(settings)

    class Captions(streaming.StreamingDataset):  # type: ignore[misc]
        def __getitem__(self, index: int) -> dict[str, Any]:
            record = super().__getitem__(index)
            image = record["image"].convert("RGB")
            return {"image": square(image), "pixel_values": clip(image), **text(record)}

    data = Captions(local=str(settings.folder), shuffle=True, batch_size=BATCH)
    loader: DataLoader[Any] = DataLoader(data, BATCH, num_workers=16, persistent_workers=True)
    return epochs(lambda: (batch["image"] for batch in loader))


def fixed(settings: Settings) -> Iterator[int]:
    """A ``LocalDataset``, with a worker for each core that resizes with OpenCV and sends uint8."""
    import cv2
    import streaming

    cv2.setNumThreads(0)
    data, text = streaming.LocalDataset(str(settings.folder)), text_columns(settings)

    def square(pixels: Any, share: float, size: int, interpolation: int) -> Any:
        side = round(min(pixels.shape[:2]) * share)
        top, left = ((extent - side) // 2 for extent in pixels.shape[:2])
        window = pixels[top : top + side, left : left + side]
        return cv2.resize(window, (size, size), interpolation=interpolation)

    def sample(index: int) -> dict[str, Any]:
        record = data[index]
        pixels = np.asarray(record["image"])
        image = square(pixels, 1, 256, cv2.INTER_LINEAR)
        crop = square(pixels, random.uniform(0.95, 1), 224, cv2.INTER_CUBIC)
        return {"image": image, "pixel_values": crop, **text(record)}

    loader = tuned_data_loader(Rows(len(data), sample), BATCH, settings)
    floats = {name: normaliser(channels_last=True) for name in ("image", "pixel_values")}

    def finish(batch: dict[str, Any]) -> dict[str, Any]:
        return {**batch, **{name: convert(batch[name]) for name, convert in floats.items()}}

    return epochs(lambda: (finish(batch)["image"] for batch in loader))


def ours(settings: Settings) -> Iterator[int]:
    clip = example.clip_columns(settings.folder / "tokenizer.json")
    columns = {**example.text_to_image_columns(), **clip}
    loader = fb.Loader(settings.open(), columns, BATCH, shuffle=True, threads=settings.threads)
    return epochs(lambda: (batch["image"] for batch in loader))


VARIANTS = {REPORTED: reported, FIXED: fixed, OURS: ours}
JOB = Job("Captions from MDS", 128, example.generate, VARIANTS)
