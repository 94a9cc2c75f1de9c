"""Arrays of any dtype, and TIFF files of them from tifffile."""

import io

import numpy as np
import tifffile

import flatbatch as fb

RAW = fb.field("image").decode_image("raw")


def values(dtype, bands, height=37, width=45):
    """[C, H, W] over the dtype's whole range, with flat patches for the compressors."""
    rng, dtype = np.random.default_rng(bands), np.dtype(dtype)
    if dtype.kind == "f":
        array = rng.normal(0, 300, (bands, height, width)).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        array = rng.integers(limits.min, limits.max, (bands, height, width), dtype, endpoint=True)
    array[:, 5:20, 3:40] = array[:, :1, :1]
    return array


def written(array, planar=False, photometric="minisblack", **options):
    """One page that holds the bands of a [C, H, W] array."""
    if len(array) == 1:
        array = array[0]
    else:
        array = array if planar else array.transpose(1, 2, 0)
        options["planarconfig"] = "separate" if planar else "contig"
    file = io.BytesIO()
    tifffile.imwrite(file, array, photometric=photometric, **options)
    return file.getvalue()
