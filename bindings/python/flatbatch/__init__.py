"""A training-data loader with flat memory and the least CPU per sample.

For example:

    import flatbatch as fb

    data = fb.open("imagenet/train")
    image = (fb.field("image").decode_image()
             .random_resized_crop(224).random_horizontal_flip()
             .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD))
    for batch in fb.Loader(data, {"image": image, "label": "label"}, batch_size=256, shuffle=True):
        loss = criterion(model(batch["image"]), batch["label"])
"""

from pathlib import Path as _Path

from . import _old_pickles, hf
from ._columns import Ragged, Strings
from ._dataloader.dataloader import DataLoader
from ._dataset.constructors import concat, from_columns, from_dataset, mix, open, range
from ._dataset.dataset import Dataset
from ._dataset.random_record import random_record
from ._errors import DataError, Error, MemoryLimitError, SpecError, WorkerError
from ._expr.expr import Expr, block_mask, features, field, map, objects, stack
from ._expr.ops.scales import aspect_buckets
from ._loader.loader import Loader
from ._loader.order import (
    BalancedSampler,
    GroupSampler,
    LengthBatcher,
    RepeatSampler,
    ShapeBatcher,
    WeightedSampler,
)
from ._native.lib import VERSION as __version__
from ._pipeline.structure import per_sample

_old_pickles.register()

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

cmake_prefix_path = str(_Path(__file__).parent / "share" / "cmake")
"""Add this to ``CMAKE_PREFIX_PATH``, and ``find_package(flatbatch)`` finds the wheel's library."""

__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "BalancedSampler",
    "DataError",
    "DataLoader",
    "Dataset",
    "Error",
    "Expr",
    "GroupSampler",
    "LengthBatcher",
    "Loader",
    "MemoryLimitError",
    "Ragged",
    "RepeatSampler",
    "ShapeBatcher",
    "SpecError",
    "Strings",
    "WeightedSampler",
    "WorkerError",
    "__version__",
    "aspect_buckets",
    "block_mask",
    "cmake_prefix_path",
    "concat",
    "features",
    "field",
    "from_columns",
    "from_dataset",
    "hf",
    "map",
    "mix",
    "objects",
    "open",
    "per_sample",
    "random_record",
    "range",
    "stack",
]
