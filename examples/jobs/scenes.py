"""Made-up data for the vision examples and benchmarks: scenes of objects, in each usual layout.

``write_coco(folder, drawn(32))`` gives a COCO dataset that a small model can learn. The benchmarks
take ``annotated(photos)`` instead: real photos, with objects that are not really in them.
"""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

CLASSES = ["red", "green", "blue"]
COCO_FILE = "annotations/instances_train.json"
SIZES = [(320, 240), (240, 320), (256, 256), (400, 225)]
CORNERS = 24


class Object(NamedTuple):
    label: int
    """Its place in ``CLASSES``."""
    outline: NDArray[np.float64]
    """``[corners, 2]``: x and y, in pixels."""

    @property
    def box(self) -> list[float]:
        """Left, top, right and bottom."""
        return [*self.outline.min(0).tolist(), *self.outline.max(0).tolist()]


class Scene(NamedTuple):
    name: str
    jpeg: bytes
    size: tuple[int, int]
    """Width and height."""
    objects: list[Object]
    """From the back to the front."""

    def mask(self, ids: Sequence[int] = range(len(CLASSES) + 1)) -> Image.Image:
        """``ids[0]`` in the background, and ``ids[1 + label]`` on each object."""
        mask = Image.new("L", self.size, ids[0])
        for each in self.objects:
            ImageDraw.Draw(mask).polygon(each.outline.ravel().tolist(), ids[1 + each.label])
        return mask

    def caption(self) -> str:
        return "a photo of " + " and ".join(f"a {CLASSES[o.label]} blob" for o in self.objects)


def _blob(size: tuple[int, int], least: float, most: float, rng: np.random.Generator) -> Object:
    """A rough ellipse inside the image, which spans from ``least`` to ``most`` of each side."""
    radii = rng.uniform(least, most, 2) * size / 2
    centre = rng.uniform(radii, size - radii)
    angles = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.85, 1, (CORNERS, 1))
    return Object(int(rng.integers(len(CLASSES))), (centre + radii * circle).round(2))


def drawn(count: int, most_objects: int = 3, seed: int = 0) -> Iterator[Scene]:
    """Blobs on dark noise, in several sizes. The colour of each is its class."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        size, file = SIZES[number % len(SIZES)], io.BytesIO()
        image = Image.fromarray(rng.integers(0, 32, (*size[::-1], 3), np.uint8))
        objects = [_blob(size, 0.25, 0.55, rng) for _ in range(1 + rng.integers(most_objects))]
        for each in objects:
            ImageDraw.Draw(image).polygon(each.outline.ravel().tolist(), CLASSES[each.label])
        image.save(file, "JPEG", quality=90)
        yield Scene(f"{number:06}", file.getvalue(), size, objects)


def annotated(photos: Iterable[Path], seed: int = 0) -> Iterator[Scene]:
    """JPEG files as they are, each with 1 to 13 objects. COCO has about 7 in an image."""
    rng = np.random.default_rng(seed)
    for number, photo in enumerate(photos):
        with Image.open(photo) as image:
            objects = [_blob(image.size, 0.05, 0.5, rng) for _ in range(rng.integers(1, 14))]
            yield Scene(f"{number:06}", photo.read_bytes(), image.size, objects)


def _write(file: Path, content: str | bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)


def write_classes(folder: Path, scenes: Iterable[Scene]) -> None:
    """A folder for each class, which is that of the object in front."""
    for scene in scenes:
        _write(folder / CLASSES[scene.objects[-1].label] / f"{scene.name}.jpg", scene.jpeg)


def write_captions(folder: Path, scenes: Iterable[Scene]) -> None:
    """``NAME.jpg`` beside ``NAME.txt``."""
    for scene in scenes:
        _write(folder / f"{scene.name}.jpg", scene.jpeg)
        _write(folder / f"{scene.name}.txt", scene.caption() + "\n")


def write_masks(
    folder: Path, scenes: Iterable[Scene], ids: Sequence[int] = range(len(CLASSES) + 1)
) -> None:
    """``images/NAME.jpg`` and ``masks/NAME.png``, with the ``ids`` of ``Scene.mask``."""
    (folder / "masks").mkdir(parents=True, exist_ok=True)
    for scene in scenes:
        _write(folder / f"images/{scene.name}.jpg", scene.jpeg)
        scene.mask(ids).save(folder / f"masks/{scene.name}.png")


def write_coco(folder: Path, scenes: Iterable[Scene]) -> None:
    """``train/NAME.jpg`` and ``COCO_FILE``, with boxes and polygons. Categories count from 1."""
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for number, (name, jpeg, (width, height), objects) in enumerate(scenes):
        _write(folder / f"train/{name}.jpg", jpeg)
        images.append({"id": number, "file_name": f"{name}.jpg", "width": width, "height": height})
        for each in objects:
            left, top, right, bottom = each.box
            annotation = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": each.label + 1,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "segmentation": [each.outline.ravel().tolist()],
                "iscrowd": 0,
            }
            annotations.append(annotation)
    categories = [{"id": id, "name": name} for id, name in enumerate(CLASSES, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    _write(folder / COCO_FILE, json.dumps(content))


def write_yolo(folder: Path, scenes: Iterable[Scene]) -> None:
    """``images/train/NAME.jpg``, ``labels/train/NAME.txt`` with boxes, and ``data.yaml``."""
    for name, jpeg, size, objects in scenes:
        _write(folder / f"images/train/{name}.jpg", jpeg)
        lines = []
        for each in objects:
            near, far = np.reshape(each.box, (2, 2)) / size
            numbers = [*(near + far) / 2, *far - near]
            lines.append(f"{each.label} {' '.join(f'{n:.6f}' for n in numbers)}\n")
        _write(folder / f"labels/train/{name}.txt", "".join(lines))
    _write(folder / "data.yaml", f"train: images/train\nnames: {CLASSES}\n")
