"""The folders that the loaders read, made from the user's photos."""

import io
import itertools
import random
from pathlib import Path

from PIL import Image

# Enough files that they come from memory, not from the processor's cache.
FILES = 10_000
LARGE_FILES = 256


def make(name: str, source: Path, temporary: Path) -> tuple[Path, int]:
    """Writes the set called ``name``, and gives its folder and its batch size."""
    folder = temporary / "photos"
    if name == "small-records":
        return folder, 1024
    paths = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    paths = random.Random(0).sample(paths, min(len(paths), FILES))
    if name == "12-megapixel":
        files, count = [_as_jpeg(_mosaic(paths, seed), 90) for seed in range(8)], LARGE_FILES
    elif name == "quality-85":
        files, count = [_as_jpeg(Image.open(path).convert("RGB"), 85) for path in paths], FILES
    else:
        files, count = [path.read_bytes() for path in paths], FILES
    for index, file in zip(range(count), itertools.cycle(files)):
        (folder / f"class{index % 10}").mkdir(parents=True, exist_ok=True)
        (folder / f"class{index % 10}/{index:05}.jpg").write_bytes(file)
    return folder, {"12-megapixel": 8, "dino": 16}.get(name, 64)


def _as_jpeg(image: Image.Image, quality: int) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality, subsampling="4:2:0")
    return file.getvalue()


def _mosaic(paths: list[Path], seed: int) -> Image.Image:
    """4000 by 3000 pixels of real detail, which enlarging one photo would not have."""
    mosaic, rng = Image.new("RGB", (4000, 3000)), random.Random(seed)
    for top, left in itertools.product(range(0, 3000, 375), range(0, 4000, 500)):
        mosaic.paste(Image.open(rng.choice(paths)).convert("RGB").resize((500, 375)), (left, top))
    return mosaic
