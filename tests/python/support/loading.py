"""The expressions that most tests start from, and a way to load one batch."""

import io

import numpy as np

import flatbatch as fb

PHOTO = fb.field("image").decode_image()
TRAIN = PHOTO.random_resized_crop(32).random_horizontal_flip().normalize(0.5, 0.25)


def load(data, columns, **options):
    """All of a dataset, or of a list of image files, as one batch."""
    data = fb.from_columns({"image": data}) if isinstance(data, list) else data
    with fb.Loader(data, columns, len(data), **{"tensors": "numpy", **options}) as loader:
        return next(iter(loader))


def draw(column, image, times):
    """So many samples of one Pillow image, as one array."""
    file = io.BytesIO()
    image.save(file, "PPM")
    data = fb.from_columns({"image": [file.getvalue()]}).select([0] * times)
    return np.stack(list(load(data, column)))
