"""The twins of timm's transforms."""

import math
import sys
from typing import Any

import numpy as np

from .step import NoTwin, Twin, class_of, filter_name, levels, twin

# The part of a RandAugment string that names each set of changes.
SETS = ("inc0", "inc1", "tweights", "t3a", "t3aw")
# What a change reads from its ``hparams``, where the op has timm's defaults.
HPARAMS = {"translate_pct": 0.45}


def twin_of(step: Any) -> Twin:
    """The op that equals ``step``."""
    name = class_of(step)[1]
    if name == "RandomResizedCropAndInterpolation":
        shape = {"size": step.size, "scale": step.scale, "ratio": step.ratio}
        return twin("random_resized_crop", **shape, interpolation=_filter(step.interpolation))
    if name == "RandAugment":
        return _rand_augment(step)
    if name == "RandomErasing" and step.min_count == 1:
        return twin(
            "random_erasing",
            p=step.probability,
            scale=(step.min_area, step.max_area),
            ratio=[math.exp(each) for each in step.log_aspect_ratio],
            value="random" if step.per_pixel or step.rand_color else 0,
            max_count=step.max_count,
            per_pixel=not step.rand_color,
        )
    raise NoTwin("has no native twin")


def _filter(interpolation: Any) -> str:
    if not isinstance(interpolation, (tuple, list)):
        return filter_name(interpolation)
    if sorted(map(filter_name, interpolation)) != ["bicubic", "bilinear"]:
        raise NoTwin("draws from other filters than bilinear and bicubic")
    return "random"


def _rand_augment(step: Any) -> Twin:
    """Finds the string that ``step`` was made from, and checks that it gives this very step."""
    if not len(step.ops) or any(class_of(op) != ("timm", "AugmentOp") for op in step.ops):
        raise NoTwin("has changes of its own")
    first, make = step.ops[0], sys.modules[type(step).__module__].rand_augment_transform
    if any(op.hparams.get(k, v) != v for op in step.ops for k, v in HPARAMS.items()):
        raise NoTwin("has hparams that the op lacks")
    numbers = {
        "m": first.magnitude,
        "n": step.num_layers,
        "p": first.prob,
        "mstd": min(first.magnitude_std, 101),
        "mmax": first.magnitude_max or 10,
    }
    parts = [f"{key}{np.format_float_positional(n, trim='-')}" for key, n in numbers.items()]
    fill, resample = first.kwargs["fillcolor"], first.kwargs["resample"]
    for name in SETS:
        config = "-".join(["rand", *parts, name])
        try:
            made = make(config, {"img_mean": fill, "interpolation": resample})
        except ValueError:
            break
        if _settings(made) == _settings(step):
            # Pillow reads one number as a packed colour, and not as a level for each channel.
            if not isinstance(fill, tuple) and fill:
                raise NoTwin(f"has the fill {fill!r}, and not a level for each channel")
            filters = _filter(resample)
            return twin(
                "timm_rand_augment", config_str=config, interpolation=filters, fill=levels(fill)
            )
    raise NoTwin("has changes or magnitudes that no RandAugment string gives")


def _settings(step: Any) -> Any:
    weights = None if step.choice_weights is None else list(step.choice_weights)
    return weights, [
        (
            o.aug_fn,
            o.level_fn,
            o.prob,
            o.magnitude,
            o.magnitude_std,
            o.magnitude_max or 10,
            o.kwargs,
        )
        for o in step.ops
    ]
