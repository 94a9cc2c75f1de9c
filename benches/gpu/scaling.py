"""Measures how a loader's rate grows from one thread to all cores. It needs no GPU.

    python scaling.py [PHOTOS]

One lock guards the loader's queue. If it comes to matter, the CPU time of a sample rises with the
threads. Small records may be held back by the one Python thread that takes them.
"""

import io
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import flatbatch as fb

ROUNDS, SECONDS = 3, 0.7
TRAINING = (
    fb.field("image")
    .decode_image()
    .random_resized_crop(224)
    .random_horizontal_flip()
    .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
)


def drawn_photos(count: int = 256) -> fb.Dataset:
    """Smooth colours with grain, in JPEGs of about the size of ImageNet's."""
    from PIL import Image

    rng, files = np.random.default_rng(0), []
    for _ in range(count):
        colours = Image.fromarray(rng.integers(30, 226, (12, 16, 3), np.uint8)).resize((500, 375))
        pixels = np.asarray(colours) + rng.integers(-20, 21, (375, 500, 1))
        file = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=95)
        files.append(file.getvalue())
    return fb.from_columns({"image": files})


def small_records(count: int = 1_000_000) -> fb.Dataset:
    floats = np.random.default_rng(0).random((count, 16), np.float32)
    names = [f"record {number:013}" for number in range(count)]
    return fb.from_columns({"label": np.arange(count), "name": names, "floats": floats})


def turn(data: fb.Dataset, columns: Any, rows: int, threads: int) -> tuple[float, float]:
    """Samples a second, and CPU seconds a sample, once the loader is warm."""
    options: dict[str, Any] = {"threads": threads, "tensors": "numpy", "epoch_size": 10**12}
    with fb.Loader(data, columns, rows, shuffle=True, **options) as loader:
        batches = iter(loader)
        for _ in range(4):
            next(batches)
        samples, start, cpu = 0, time.perf_counter(), time.process_time()
        while time.perf_counter() - start < SECONDS:
            next(batches)
            samples += rows
        return samples / (time.perf_counter() - start), (time.process_time() - cpu) / samples


def table(photos: str | None = None) -> Iterator[str]:
    cores = len(os.sched_getaffinity(0))
    counts = sorted({cores, *(1 << power for power in range(cores.bit_length()))})
    cases = {
        "Photos": (fb.open(photos) if photos else drawn_photos(), TRAINING, 256),
        "Small records": (small_records(), ["label", "name", "floats"], 8192),
    }
    yield "| Samples | Threads | A second | Against one thread | CPU µs each |"
    yield "|---|--:|--:|--:|--:|"
    for name, case in cases.items():
        rounds = [{count: turn(*case, count) for count in counts} for _ in range(ROUNDS)]
        for count in counts:
            rate, cpu = (statistics.median(each[count][at] for each in rounds) for at in (0, 1))
            gain = statistics.median(each[count][0] / each[1][0] for each in rounds)
            yield f"| {name} | {count} | {rate:,.0f} | {gain:.2f}x | {cpu * 1e6:.2f} |"


if __name__ == "__main__":
    for line in table(*sys.argv[1:2]):
        print(line, flush=True)
