"""CPU time to decode AVIF photos to RGB, in flatbatch and in Pillow, each on one thread.

python benches/avif.py PHOTOS

It saves JPEGs from the folder as AVIFs with Pillow's defaults, and checks that both give the same
pixels. Measure a release build.
"""

import argparse
import io
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import AvifImagePlugin, Image

import flatbatch as fb


def as_avif(path: Path) -> bytes:
    file = io.BytesIO()
    Image.open(path).convert("RGB").save(file, "AVIF")
    return file.getvalue()


def with_pillow(files: list[bytes]) -> Iterator[Any]:
    for file in files:
        yield Image.open(io.BytesIO(file)).convert("RGB")


def with_flatbatch(files: list[bytes]) -> Iterator[Any]:
    data, image = fb.from_columns({"image": files}), fb.field("image").decode_image()
    with fb.Loader(data, image, batch_size=8, threads=1, tensors="numpy") as loader:
        for batch in loader:
            yield from batch


def cpu_ms(decode: Callable[[list[bytes]], Iterator[Any]], files: list[bytes]) -> float:
    """The process's CPU time for each file."""
    start = time.process_time()
    for _ in decode(files):
        pass
    return (time.process_time() - start) * 1000 / len(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs, at any depth")
    parser.add_argument("--count", type=int, default=100, help="how many photos to use")
    parser.add_argument("--rounds", type=int, default=5, help="the median of so many is shown")
    arguments = parser.parse_args()

    found = sorted(p for p in arguments.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        parser.error(f"{arguments.photos} holds no JPEG")
    files = [as_avif(p) for p in found[:: max(1, len(found) // arguments.count)][: arguments.count]]
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1

    pixels = 0
    for ours, theirs in zip(with_flatbatch(files), with_pillow(files), strict=True):
        np.testing.assert_array_equal(ours.transpose(1, 2, 0), theirs)
        pixels += theirs.width * theirs.height
    rounds = [
        (cpu_ms(with_flatbatch, files), cpu_ms(with_pillow, files)) for _ in range(arguments.rounds)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    megapixels, kilobytes = pixels / len(files) / 1e6, sum(map(len, files)) / len(files) / 1e3
    print(f"{len(files)} photos, on average {megapixels:.2f} megapixels and {kilobytes:.0f} kB")
    print(f"flatbatch {ours:.2f} ms, Pillow {theirs:.2f} ms: {ours / theirs:.1f} times the CPU")


if __name__ == "__main__":
    main()
