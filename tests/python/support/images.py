"""Generated images, and the pixels that Pillow and flatbatch decode from their files."""

import io

import numpy as np
from PIL import Image, ImageOps

import flatbatch as fb
from support.loading import load

MODES = {"rgb": "RGB", "gray": "L", "rgba": "RGBA"}


def picture(width, height, seed=0, mode="RGB"):
    """Smooth colours with hard edges and grain, so that any misplaced pixel shows."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 9 + 1, width // 9 + 1, len(mode)))
    blocks = coarse.repeat(9, 0).repeat(9, 1)[:height, :width]
    pixels = (blocks + rng.integers(-20, 21, blocks.shape)).clip(0, 255).astype(np.uint8)
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def chw(image):
    pixels = np.asarray(image)
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def decode(file, **options):
    return load([file], fb.field("image").decode_image(**options))[0]


def pillow(file, mode="RGB", exif=False):
    image = Image.open(io.BytesIO(file))
    image = ImageOps.exif_transpose(image) if exif else image
    if image.mode.startswith("I"):
        # Pillow clamps 16-bit grey to white, so its values are scaled here.
        stored = np.asarray(image)
        alpha = np.where(stored == image.info.get("transparency"), 0, 255)
        image = Image.fromarray(np.dstack([stored >> 8, alpha]).astype(np.uint8))
    return chw(image.convert(mode))
