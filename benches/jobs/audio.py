"""Audio in tars."""

import io
import json
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import soundfile
import webdataset
from torch.utils.data import DataLoader

import audio_tars as example

from .job import FIXED, OURS, REPORTED, Job, Settings, epochs

BATCH = 16


def shards(settings: Settings, **options: Any) -> Any:
    paths = sorted(map(str, settings.folder.glob("*.tar")))
    return webdataset.WebDataset(paths, nodesplitter=webdataset.split_by_node, **options)


def finish(clip: Any, record: dict[str, Any]) -> dict[str, Any]:
    audio = np.zeros((1, example.SAMPLES), np.float32)
    np.multiply(clip, 10 ** (random.uniform(-6, 6) / 20), out=audio[0, : len(clip)])
    if random.random() < 0.5:
        rng = np.random.default_rng(random.getrandbits(64))
        audio += 0.005 * rng.standard_normal(audio.shape, np.float32)
    labels = np.load(io.BytesIO(record["npy"]))
    return {"audio": audio, "labels": labels, **json.loads(record["json"])}


def random_start(frames: int) -> int:
    return random.randint(0, max(frames - example.SAMPLES, 0))


def reported(settings: Settings) -> Iterator[int]:
    """Each epoch's new workers decode whole clips, cache them, and shuffle them in memory."""

    def decoded(record: dict[str, Any]) -> dict[str, Any]:
        return {**record, "clip": soundfile.read(io.BytesIO(record["flac"]))[0]}

    def cut(record: dict[str, Any]) -> dict[str, Any]:
        return finish(
            record["clip"][random_start(len(record["clip"])) :][: example.SAMPLES], record
        )

    clips = shards(settings, shardshuffle=100).map(decoded).mcached().shuffle(1000).map(cut)
    loader = DataLoader(clips, BATCH, num_workers=4)
    return epochs(lambda: (batch["audio"] for batch in loader))


def fixed(settings: Settings) -> Iterator[int]:
    """Persistent workers shuffle the clips undecoded, and decode only the part that is kept."""

    def cut(record: dict[str, Any]) -> dict[str, Any]:
        with soundfile.SoundFile(io.BytesIO(record["flac"])) as file:
            if start := random_start(file.frames):
                file.seek(start)
            return finish(file.read(example.SAMPLES, "float32"), record)

    records = shards(settings, shardshuffle=100)
    clips = (records.repeat() if settings.endless else records).shuffle(100).map(cut)
    loader = DataLoader(clips, BATCH, num_workers=settings.threads, persistent_workers=True)
    return epochs(lambda: (batch["audio"] for batch in loader))


def ours(settings: Settings, cache: bool) -> Iterator[int]:
    loader = example.make_loader(settings.open(), BATCH, cache, threads=settings.threads)
    return epochs(lambda: (batch["audio"] for batch in loader))


VARIANTS: dict[str, Any] = {
    REPORTED: reported,
    FIXED: fixed,
    OURS: partial(ours, cache=False),
    f"{OURS}, cached": partial(ours, cache=True),
}
JOB = Job("Audio in tars", 384, example.generate, VARIANTS)
