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

from .job import FIXED, OURS, REPORTED, Job, Setting, epochs

BATCH = 16


def shards(setting: Setting, **options: Any) -> Any:
    paths = sorted(map(str, setting.folder.glob("*.tar")))
    return webdataset.WebDataset(paths, nodesplitter=webdataset.split_by_node, **options)


def finished(clip: Any, record: dict[str, Any]) -> dict[str, Any]:
    audio = np.zeros((1, example.SAMPLES), np.float32)
    np.multiply(clip, 10 ** (random.uniform(-6, 6) / 20), out=audio[0, : len(clip)])
    if random.random() < 0.5:
        rng = np.random.default_rng(random.getrandbits(64))
        audio += 0.005 * rng.standard_normal(audio.shape, np.float32)
    labels = np.load(io.BytesIO(record["npy"]))
    return {"audio": audio, "labels": labels, **json.loads(record["json"])}


def start_of(frames: int) -> int:
    return random.randint(0, max(frames - example.SAMPLES, 0))


def reported(setting: Setting) -> Iterator[int]:
    """Each epoch's new workers decode whole clips, cache them, and shuffle them in memory."""

    def decoded(record: dict[str, Any]) -> dict[str, Any]:
        return {**record, "clip": soundfile.read(io.BytesIO(record["flac"]))[0]}

    def cut(record: dict[str, Any]) -> dict[str, Any]:
        return finished(record["clip"][start_of(len(record["clip"])) :][: example.SAMPLES], record)

    clips = shards(setting, shardshuffle=100).map(decoded).mcached().shuffle(1000).map(cut)
    loader = DataLoader(clips, BATCH, num_workers=4)
    return epochs(lambda: (batch["audio"] for batch in loader))


def fixed(setting: Setting) -> Iterator[int]:
    """Lasting workers shuffle the clips undecoded, and decode only the part that is kept."""

    def cut(record: dict[str, Any]) -> dict[str, Any]:
        with soundfile.SoundFile(io.BytesIO(record["flac"])) as file:
            if start := start_of(file.frames):
                file.seek(start)
            return finished(file.read(example.SAMPLES, "float32"), record)

    records = shards(setting, shardshuffle=100)
    clips = (records.repeat() if setting.endless else records).shuffle(100).map(cut)
    loader = DataLoader(clips, BATCH, num_workers=setting.threads, persistent_workers=True)
    return epochs(lambda: (batch["audio"] for batch in loader))


def ours(setting: Setting, cache: bool) -> Iterator[int]:
    loader = example.make_loader(setting.open(), BATCH, cache, threads=setting.threads)
    return epochs(lambda: (batch["audio"] for batch in loader))


WAYS: dict[str, Any] = {
    REPORTED: reported,
    FIXED: fixed,
    OURS: partial(ours, cache=False),
    f"{OURS}, cached": partial(ours, cache=True),
}
JOB = Job("Audio in tars", 384, example.generate, WAYS)
