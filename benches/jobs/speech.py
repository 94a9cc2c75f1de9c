"""Speech enhancement."""

import json
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import speech_pairs as example
from compare.loaders import Rows

from .job import FIXED, OURS, REPORTED, Job, Settings, epochs

BATCH = 16
SIDES = "clean", "noisy"
PATH_BYTES = 16


def manifest(settings: Settings) -> list[Any]:
    return [json.loads(line) for line in (settings.folder / "pairs.jsonl").read_text().splitlines()]


def reported(settings: Settings) -> Iterator[int]:
    """A list of nested dicts, and a nested dict of tensors and strings for each sample."""
    pairs = manifest(settings)

    def side(entry: dict[str, Any], start: int) -> dict[str, Any]:
        audio = torch.from_numpy(np.load(settings.folder / entry["path"]))
        encoded = torch.tensor(list(entry["path"].encode().ljust(PATH_BYTES, b"\0")))
        return {**entry, "audio": audio[start : start + example.FRAMES], "path_bytes": encoded}

    def pair(index: int) -> dict[str, Any]:
        start = random.randint(0, 1000)
        return {name: side(pairs[index][name], start) for name in SIDES}

    rows: Any = Rows(len(pairs), pair)
    loader = DataLoader(rows, BATCH, shuffle=True, num_workers=4)
    return epochs(lambda: (batch["clean"]["audio"] for batch in loader))


def fixed(settings: Settings) -> Iterator[int]:
    """The manifest is packed into arrays, and each batch is read straight into its tensors.

    It has no workers, since sending these batches between processes costs more than making them.
    """
    pairs = manifest(settings)
    paths = {name: np.array([pair[name]["path"] for pair in pairs], "S") for name in SIDES}
    ids = {name: torch.tensor([pair[name]["id"] for pair in pairs]) for name in SIDES}

    def side(name: str, indices: Any, starts: list[int]) -> dict[str, Any]:
        chosen = paths[name][indices.numpy()]
        names = [path.decode() for path in chosen]
        audio = np.empty((len(names), example.FRAMES, example.BANDS), np.float32)
        for row, path, start in zip(audio, names, starts, strict=True):
            row[...] = np.load(settings.folder / path)[start : start + example.FRAMES]
        encoded = torch.from_numpy(chosen.view(np.uint8).reshape(len(names), -1))
        described = {"id": ids[name][indices], "path": names, "path_bytes": encoded}
        return {"audio": torch.from_numpy(audio), **described}

    def batch(indices: Any) -> dict[str, Any]:
        starts = [random.randint(0, 1000) for _ in range(len(indices))]
        return {name: side(name, indices, starts) for name in SIDES}

    def one_epoch() -> Iterator[Any]:
        return (
            batch(at)["clean"]["audio"] for at in torch.split(torch.randperm(len(pairs)), BATCH)
        )

    return epochs(one_epoch)


def ours(settings: Settings) -> Iterator[int]:
    loader = example.make_loader(settings.open("pairs.jsonl"), BATCH, threads=settings.threads)
    return epochs(lambda: (batch["clean"]["audio"] for batch in loader))


JOB = Job("Speech pairs", 256, example.generate, {REPORTED: reported, FIXED: fixed, OURS: ours})
