"""Runs the guides' own code on drawn scenes, and keeps its previews as their pictures."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import scenes

DOCS = Path(__file__).resolve().parents[2] / "docs"
GUIDES = ["classification", "detection", "diffusion", "self-supervised"]
# Each kind's colour, and its outline in a unit square.
KINDS = {
    "house": (
        (196, 78, 62),
        [(0.1, 1), (0.1, 0.45), (0, 0.45), (0.5, 0), (1, 0.45), (0.9, 0.45), (0.9, 1)],
    ),
    "tree": (
        (24, 104, 64),
        [(0.42, 1), (0.42, 0.8), (0.1, 0.8), (0.5, 0), (0.9, 0.8), (0.58, 0.8), (0.58, 1)],
    ),
    "tent": ((244, 168, 48), [(0, 1), (0.5, 0.35), (1, 1)]),
}
SKIES = [(88, 156, 224), (232, 140, 112), (120, 112, 200)]


def landscape(size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """A sky, a sun and two hills."""
    width, height = size
    sky = np.linspace(SKIES[rng.integers(len(SKIES))], (250, 240, 220), height)
    image = Image.fromarray(np.repeat(sky[:, None], width, 1).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.circle((rng.uniform(0.15, 0.85) * width, 0.18 * height), 0.09 * height, (255, 236, 150))
    x = np.linspace(0, width, 60)
    for level, colour in (0.5, (134, 176, 128)), (0.64, (164, 204, 112)):
        y = height * (level + 0.06 * np.sin(x / width * 5 + rng.uniform(0, 6)))
        draw.polygon([*zip(x, y, strict=True), size, (0, height)], colour)
    return image


def drawn(count: int, size: tuple[int, int] = (640, 480)) -> Iterator[scenes.Scene]:
    rng = np.random.default_rng(0)
    for number in range(count):
        image, objects, file = landscape(size, rng), [], io.BytesIO()
        for place, label in enumerate(rng.permutation(len(KINDS)).tolist()):
            colour, outline = list(KINDS.values())[label]
            side = rng.uniform(0.22, 0.3) * size[0]
            corner = (0.03 + 0.32 * place) * size[0], rng.uniform(0.75, 0.95) * size[1] - side
            objects.append(scenes.Object(label, np.array(outline) * side + corner))
            ImageDraw.Draw(image).polygon(objects[-1].outline.ravel().tolist(), colour)
        image.save(file, "JPEG", quality=98, subsampling=0)
        yield scenes.Scene(f"{number:06}", file.getvalue(), size, objects)


def write_datasets(folder: Path) -> None:
    """The datasets that the guides open."""
    scenes.CLASSES[:] = KINDS
    scenes.write_classes(folder / "imagenet/train", drawn(40))
    scenes.write_masks(folder / "streets", drawn(4), ids=(7, 11, 21, 26))
    scenes.write_coco(folder / "coco", drawn(4))
    (folder / "coco/train").rename(folder / "coco/val2017")
    (folder / "coco" / scenes.COCO_FILE).rename(folder / "coco/annotations/instances_val2017.json")
    scenes.write_captions(folder / "portraits", drawn(4, (900, 600)))
    for caption in (folder / "portraits").glob("*.txt"):
        caption.write_text(caption.read_text().replace(" blob", "").replace("photo", "drawing"))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_datasets(folder)
        os.chdir(folder)
        os.environ["FLATBATCH_CACHE"] = str(folder / "cache")
        for guide in GUIDES:
            text = (DOCS / f"guides/{guide}.md").read_text()
            exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
        for picture in folder.glob("*.png"):
            Image.open(picture).save(DOCS / "pictures" / picture.name, optimize=True)
            print(DOCS / "pictures" / picture.name)


if __name__ == "__main__":
    main()
