"""Pillow's answers for the tests of the JPEG decoder, written to standard output.

    jpeg.py read REDUCTION      the files named on the lines of standard input
    jpeg.py generate SEED COUNT files of many kinds

Each answer is a name, a file, and its planes, all with their lengths in front, and then its
width and height. A file that Pillow refuses has no planes. Numbers are little-endian u32.
"""

import io
import random
import struct
import sys
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile

SAMPLINGS = {"444": 0x111111, "422": 0x211111, "420": 0x221111, "440": 0x121111, "411": 0x411111}


def answer(name, file, reduction=1):
    try:
        image = Image.open(io.BytesIO(file))
        if reduction > 1:
            image.draft(None, (image.width // reduction, image.height // reduction))
        planes, size = b"".join(band.tobytes() for band in image.split()), image.size
    except OSError:
        planes, size = b"", (0, 0)
    for part in (name.encode(), file, planes):
        sys.stdout.buffer.write(struct.pack("<I", len(part)) + part)
    sys.stdout.buffer.write(struct.pack("<II", *size))


def picture(draw, channels):
    """Smooth colour, with noise from none to full in part of it."""
    width, height = (draw.randint(1, draw.choice([6, 40, 300, 300, 300])) for _ in range(2))
    if draw.random() < 0.04:
        width = draw.randint(1500, 3000)
    noise = np.random.default_rng(draw.getrandbits(32))
    coarse = noise.uniform(-40, 300, (height // 24 + 2, width // 24 + 2, channels))
    pixels = cv2.resize(coarse, (width, height)).reshape(height, width, channels)
    noisy = pixels[draw.choice([0, 0, height // 2]) :]
    noisy += noise.normal(0, draw.choice([0, 3, 15, 60, 400]), noisy.shape)
    return pixels.clip(0, 255).astype(np.uint8)


def generate(draw):
    quality = draw.choice([3, 30, 75, 85, 96, 100])
    optimize, progressive = draw.random() < 0.5, draw.random() < 0.25
    restarts = draw.choice([0, 0, 0, 0, 1, 3, 17, 200])
    kind = draw.choice([*SAMPLINGS, *SAMPLINGS, "420", "L", "RGB", "CMYK"])
    if kind in SAMPLINGS:
        options = {
            cv2.IMWRITE_JPEG_QUALITY: quality,
            cv2.IMWRITE_JPEG_OPTIMIZE: optimize,
            cv2.IMWRITE_JPEG_PROGRESSIVE: progressive,
            cv2.IMWRITE_JPEG_RST_INTERVAL: restarts,
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR: SAMPLINGS[kind],
        }
        flat = [int(number) for option in options.items() for number in option]
        file = cv2.imencode(".jpg", picture(draw, 3), flat)[1].tobytes()
    else:
        pixels, out = picture(draw, len(kind)), io.BytesIO()
        Image.frombytes(kind, pixels.shape[1::-1], pixels.tobytes()).save(
            out,
            "JPEG",
            quality=quality,
            optimize=optimize,
            progressive=progressive,
            restart_marker_blocks=restarts,
            keep_rgb=True,
            subsampling=0 if kind == "RGB" else draw.randint(0, 2),
        )
        file = out.getvalue()
    return f"{kind} {quality=} {optimize=} {progressive=} {restarts=}", file


def main():
    warnings.simplefilter("ignore")
    # Pillow's guess at the size of an optimised file is too small for noise.
    ImageFile.MAXBLOCK = 1 << 24
    if sys.argv[1] == "read":
        for path in sys.stdin.read().splitlines():
            answer(path, Path(path).read_bytes(), int(sys.argv[2]))
    else:
        draw = random.Random(int(sys.argv[2]))
        for number in range(int(sys.argv[3])):
            kind, file = generate(draw)
            answer(f"file {number}: {kind}", file)


if __name__ == "__main__":
    main()
