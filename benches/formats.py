"""The training recipe on each kind of image file, in flatbatch and in OpenCV, each on one thread.

python benches/formats.py PHOTOS [--rows png webp] [--keep FOLDER]

The JPEGs in the folder are saved again as each kind of file. Both sides read a file, cut a random
window, resize it to 224 and flip it, as uint8. They take turns, and a ratio is the median of the
rounds' own ratios. Measure a release build.
"""

import argparse
import io
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from PIL import Image

import flatbatch as fb
from compare.loaders import random_window

# The most photos that are used, and the files of an epoch, which are copies of them.
PHOTOS = 200
FILES = 600
# A loader prefetches into an epoch that never comes. Several of them make that waste small.
LATER_EPOCHS = 4


class Row(NamedTuple):
    title: str
    kind: str
    is_first_epoch: bool


ROWS = {
    "jpeg": Row("JPEG, from the second epoch", "jpeg", False),
    "jpeg-first": Row("JPEG, first epoch", "jpeg", True),
    "small-first": Row("JPEG of 256x256, first epoch", "small", True),
    "progressive": Row("Progressive JPEG, from the second epoch", "progressive", False),
    "progressive-first": Row("Progressive JPEG, first epoch", "progressive", True),
    "png": Row("PNG, from the second epoch", "png", False),
    "png-first": Row("PNG, first epoch", "png", True),
    "webp": Row("Lossy WebP, from the second epoch", "webp", False),
    "webp-first": Row("Lossy WebP, first epoch", "webp", True),
}


def saved(photo: Path, file_format: str, **settings: Any) -> bytes:
    file = io.BytesIO()
    Image.open(photo).convert("RGB").save(file, file_format, **settings)
    return file.getvalue()


def as_img2dataset(photo: Path) -> bytes:
    """Its defaults: the longer side becomes 256, with white borders, at quality 95 and 4:2:0."""
    image: Any = cv2.imread(str(photo))
    scale = 256 / max(image.shape[:2])
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LANCZOS4
    image = cv2.resize(image, (width, height), interpolation=interpolation)
    top, left = (256 - height) // 2, (256 - width) // 2
    borders = top, 256 - height - top, left, 256 - width - left
    image = cv2.copyMakeBorder(image, *borders, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1])


KINDS: dict[str, tuple[str, Callable[[Path], bytes]]] = {
    "jpeg": ("jpg", Path.read_bytes),
    "small": ("jpg", as_img2dataset),
    "progressive": ("jpg", partial(saved, file_format="JPEG", quality=90, progressive=True)),
    "png": ("png", partial(saved, file_format="PNG")),
    "webp": ("webp", partial(saved, file_format="WEBP", quality=80)),
}


def make_folder(kind: str, photos: list[Path], parent: Path) -> Path:
    """Saves the photos as ``kind``, unless an earlier run has."""
    folder, draft = parent / kind, parent / f"{kind}.draft"
    if not folder.exists():
        suffix, save = KINDS[kind]
        (draft / "photos").mkdir(parents=True, exist_ok=True)
        for index, file in zip(range(FILES), itertools.cycle(map(save, photos))):
            (draft / f"photos/{index:04}.{suffix}").write_bytes(file)
        draft.rename(folder)
    return folder


def with_flatbatch(folder: Path, cache: str, seed: int, epochs: int = 1) -> int:
    """A new loader, which pays for its thread and its fresh memory."""
    image = fb.field("image").decode_image().random_resized_crop(224).random_horizontal_flip()
    data = fb.open(folder, cache_dir=cache)
    with fb.Loader(data, image, 20, shuffle=True, seed=seed, threads=1, tensors="numpy") as loader:
        return sum(len(batch) for _ in range(epochs) for batch in loader)


def with_opencv(paths: list[str]) -> int:
    """It does not antialias, and so does less than flatbatch."""
    for path in paths:
        image: Any = cv2.imread(path)
        top, left, height, width = random_window(image.shape[0], image.shape[1], (0.08, 1))
        image = cv2.resize(image[top : top + height, left : left + width], (224, 224))
        if random.random() < 0.5:
            cv2.flip(image, 1)
    return len(paths)


def microseconds(work: Callable[[], int]) -> tuple[float, float]:
    """The process's CPU time and the wall time, for each image."""
    cpu, wall = time.process_time(), time.perf_counter()
    images = work()
    return (time.process_time() - cpu) * 1e6 / images, (time.perf_counter() - wall) * 1e6 / images


def measure(row: Row, folder: Path, photos: int, rounds: int, temporary: str) -> str:
    """The row's line of the table."""
    # OpenCV keeps nothing between files, so it needs no copies. All are read, to warm the pages.
    paths = sorted(folder.glob("*/*"))
    kilobytes = statistics.mean(len(path.read_bytes()) for path in paths) / 1e3
    originals = [str(path) for path in paths[:photos]]
    cache = tempfile.mkdtemp(dir=temporary)
    with_flatbatch(folder, cache, rounds)
    with_opencv(originals[:10])
    results, epochs = [], 1 if row.is_first_epoch else LATER_EPOCHS
    for seed in range(rounds):
        if row.is_first_epoch:
            cache = tempfile.mkdtemp(dir=temporary)
        cpu, wall = microseconds(partial(with_flatbatch, folder, cache, seed, epochs))
        their_cpu, their_wall = microseconds(partial(with_opencv, originals))
        results.append((cpu, their_cpu, their_cpu / cpu, their_wall / wall))
    cpu, their_cpu, by_cpu, by_wall = map(statistics.median, zip(*results, strict=True))
    times = f"{cpu:,.0f} | {their_cpu:,.0f} | **{by_cpu:.2f}\u00d7** | {by_wall:.2f}\u00d7"
    return f"| {row.title} | {kilobytes:.0f} | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs, at any depth")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--rounds", type=int, default=5, help="the median of so many is shown")
    parser.add_argument("--keep", type=Path, help="keep the saved files here, for later runs")
    arguments = parser.parse_args()

    found = sorted(p for p in arguments.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        parser.error(f"{arguments.photos} holds no JPEG")
    photos = found[:: max(1, len(found) // PHOTOS)][:PHOTOS]
    cv2.setNumThreads(0)
    random.seed(0)
    print("| Files | KB each | flatbatch, CPU µs | OpenCV, CPU µs | By CPU | By wall time |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        for row in (ROWS[name] for name in arguments.rows):
            folder = make_folder(row.kind, photos, arguments.keep or Path(temporary))
            print(measure(row, folder, len(photos), arguments.rounds, temporary), flush=True)


if __name__ == "__main__":
    main()
