"""MaskFormer's loaders, with an evaluation after each epoch. No model runs."""

import random
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers

import flatbatch as fb
import maskformer_trainer as example
from compare.loaders import Rows, normaliser

from .job import FIXED, OURS, REPORTED, Job, Settings, epochs, tuned_data_loader

BATCH, SIZE = 4, 256
RECORDS, HELD_OUT = 64, 16


def from_trainer(kind: Any, settings: Settings, parts: Any, **arguments: Any) -> Iterator[int]:
    """The Trainer's own calls: one training loader, and ``get_eval_dataloader`` every epoch."""
    args = transformers.TrainingArguments(
        settings.temporary, use_cpu=True, remove_unused_columns=False, **arguments
    )
    trainer = kind(example.small_model(example.CLASSES), args, **parts)
    train = trainer.get_train_dataloader()
    return epochs(lambda: (b["mask_labels"] for b in chain(train, trainer.get_eval_dataloader())))


def reported(settings: Settings) -> Iterator[int]:
    """``datasets`` and the image processor, in persistent workers."""
    import datasets
    from transformers.models.maskformer import image_processing_pil_maskformer

    processor: Any = image_processing_pil_maskformer.MaskFormerImageProcessorPil
    size = {"height": SIZE, "width": SIZE}
    process = processor(size=size, ignore_index=255, do_reduce_labels=True)

    def collate(rows: list[Any]) -> Any:
        annotations = [np.asarray(row["annotation"]) for row in rows]
        classes = [
            dict(np.unique(n[..., 1::-1].reshape(-1, 2), axis=0).tolist()) for n in annotations
        ]
        images, instances = (
            [row["image"] for row in rows],
            [annotation[..., 1] for annotation in annotations],
        )
        return dict(process(images, instances, classes, return_tensors="pt"))

    path, cache = str(settings.folder / "train.parquet"), f"{settings.temporary}/datasets"
    datasets.disable_progress_bars()
    split = datasets.Dataset.from_parquet(path, cache_dir=cache).train_test_split(HELD_OUT)
    parts = {"train_dataset": split["train"], "eval_dataset": split["test"]}
    return from_trainer(
        transformers.Trainer,
        settings,
        {**parts, "data_collator": collate},
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        dataloader_num_workers=4,
        dataloader_persistent_workers=True,
        dataloader_pin_memory=False,
    )


def fixed(settings: Settings) -> Iterator[int]:
    """Two DataLoaders that are made once. Their workers use OpenCV, and send uint8."""
    import cv2
    import pyarrow.parquet

    cv2.setNumThreads(0)
    table = pyarrow.parquet.read_table(settings.folder / "train.parquet")

    def picture(column: str, index: int, interpolation: int) -> Any:
        file = np.frombuffer(table[column][index]["bytes"].as_buffer(), np.uint8)
        pixels: Any = cv2.imdecode(file, cv2.IMREAD_COLOR_RGB)
        return cv2.resize(pixels, (SIZE, SIZE), interpolation=interpolation)

    def sample(index: int) -> tuple[Any, Any]:
        image = picture("image", index, cv2.INTER_LINEAR)
        annotation = picture("annotation", index, cv2.INTER_NEAREST_EXACT)
        flip = index >= HELD_OUT and random.random() < 0.5
        return (cv2.flip(image, 1), cv2.flip(annotation, 1)) if flip else (image, annotation)

    def collate(samples: list[tuple[Any, Any]]) -> Any:
        masks, labels = [], []
        for _, annotation in samples:
            classes, instances, _ = cv2.split(annotation)
            ids = np.flatnonzero(np.bincount(instances.ravel())[1:]).astype(np.uint8) + 1
            masks.append(instances == ids[:, None, None])
            labels.append([int(classes.flat[mask.argmax()]) - 1 for mask in masks[-1]])
        images = torch.from_numpy(np.stack([image for image, _ in samples]))
        return images, torch.from_numpy(np.concatenate(masks)), labels

    train = Rows(RECORDS - HELD_OUT, lambda index: sample(HELD_OUT + index))
    loaders = [
        tuned_data_loader(rows, BATCH, settings, collate_fn=collate)
        for rows in (train, Rows(HELD_OUT, sample))
    ]
    normalise = normaliser(channels_last=True)

    def finish(images: Any, masks: Any, labels: list[list[int]]) -> dict[str, Any]:
        return {
            "pixel_values": torch.from_numpy(normalise(images)),
            "pixel_mask": torch.ones(len(images), SIZE, SIZE, dtype=torch.int64),
            "mask_labels": masks.float().split([len(row) for row in labels]),
            "class_labels": [torch.tensor(row) for row in labels],
        }

    return epochs(lambda: (finish(*batch)["mask_labels"] for batch in chain(*loaders)))


def ours(settings: Settings) -> Iterator[int]:
    def loader(data: fb.Dataset, training: bool) -> fb.Loader:
        return example.make_loader(data, training, BATCH, SIZE, threads=settings.threads)

    held_out, train = settings.open().split(HELD_OUT / RECORDS)
    parts = {"train_dataset": loader(train, True), "eval_dataset": loader(held_out, False)}
    return from_trainer(example.Trainer, settings, parts)


JOB = Job("MaskFormer", RECORDS, example.generate, {REPORTED: reported, FIXED: fixed, OURS: ours})
