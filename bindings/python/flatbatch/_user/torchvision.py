"""Refuses a ``map`` that hands NumPy arrays to a torchvision transform.

A v2 transform returns what it does not know as it is, so the augmentation would silently do
nothing. A v1 transform fails, but a random one only when it is drawn. torchvision is never
imported here: a program that uses it has done that.
"""

import functools
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

import numpy as np

from .._errors import SpecError
from .tracing import tracing_calls

PACKAGE = "torchvision.transforms"
TV_TENSORS = "torchvision.tv_tensors"
# How many of a function's first calls are traced. Tracing slows a call severalfold.
TRACED_CALLS = 16
# Containers that may leave out any of their transforms in a given call.
RANDOM_CONTAINERS = {"RandomApply", "RandomChoice"}
# Transforms that only pass an array on, and those that convert it.
HARMLESS = {"Compose", "RandomOrder", "Lambda", "Identity", "ToPureTensor"}
CONVERTERS = {"ToImage", "ToPILImage", "ToTensor"}


class TransformError(SpecError):
    """A transform was given an array, or something else that it cannot transform."""


def is_transform(fn: Any) -> bool:
    """Whether ``fn`` is plainly one of torchvision's transforms."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return _class_in(PACKAGE, getattr(fn, "__self__", fn)) is not None


class TransformCheck:
    """Traces the first calls of one function, and raises if a transform gets an array."""

    def __init__(self, name: str) -> None:
        self._name, self._calls = name, 0
        self._offender: str | None = None

    def call(self, fn: Callable[..., Any], arguments: list[Any]) -> Any:
        self._calls += 1
        try:
            if self._calls > TRACED_CALLS or PACKAGE not in sys.modules:
                return fn(*arguments)
            with tracing_calls(self._inspect):
                return fn(*arguments)
        finally:
            # This replaces the result, or torchvision's own TypeError.
            if self._offender:
                raise TransformError(
                    f"{self._name} gives a NumPy array to torchvision's {self._offender}, which "
                    "transforms only tensors and Pillow images.\nUse .transform() in place of "
                    ".map(), or pass pil=True, or begin with ToPILImage() or v2.ToImage()."
                )

    def _inspect(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name not in ("forward", "__call__") or len(code.co_varnames) < 2:
            return
        if not frame.f_globals.get("__name__", "").startswith(PACKAGE):
            return
        transform, given = (frame.f_locals.get(name) for name in code.co_varnames[:2])
        inputs = list(_leaves(given))
        arrays = [each for each in inputs if isinstance(each, np.ndarray) and each.ndim >= 2]
        tensors = [each for each in inputs if _is_tensor(each) or hasattr(each, "getbands")]
        name = type(transform).__name__
        # Transforms of boxes and keypoints are meant to leave an image alone.
        if tensors and ("BoundingBox" in name or "KeyPoints" in name):
            return
        has_mask = any(_class_in(TV_TENSORS, each) == "Mask" for each in tensors)
        images = [each for each in tensors if _is_image(each, arrays)]
        if not images and any(not (has_mask and _is_coordinates(array)) for array in arrays):
            self._offender = self._offender or _first_to_reject_arrays(transform)
        elif type(transform).__module__ == f"{PACKAGE}.v2._geometry":
            sizes = {tuple(i.shape[-2:]) if _is_tensor(i) else i.size[::-1] for i in images}
            for array in arrays:
                if array.shape[:2] in sizes or array.shape[-2:] in sizes:
                    remedy = "If that is its mask, wrap it in tv_tensors.Mask."
                    if array.ndim > 2:
                        remedy += " If it is an image, convert it with v2.ToImage()."
                elif _is_coordinates(array):
                    remedy = (
                        "If that holds boxes or points, wrap it in tv_tensors.BoundingBoxes or "
                        "tv_tensors.KeyPoints."
                    )
                else:
                    continue
                warnings.warn(
                    f"{self._name}: torchvision's {name} moves an image, but not the NumPy array "
                    f"beside it.\n{remedy}",
                    stacklevel=1,
                )


def _class_in(package: str, value: Any) -> str | None:
    """The name of the nearest class in ``package`` that ``value`` is an instance of."""
    return next((c.__name__ for c in type(value).__mro__ if c.__module__.startswith(package)), None)


def _first_to_reject_arrays(transform: Any) -> str | None:
    """The name of the transform that could not use an array which is given to ``transform``."""
    name = _class_in(PACKAGE, transform)
    if name in RANDOM_CONTAINERS:
        members = list(transform.transforms)
        first = members if name == "RandomChoice" else members[:1]
        # A user's own class may well take arrays.
        builtin = (each for each in first if type(each).__module__.startswith(PACKAGE))
        return next(filter(None, map(_first_to_reject_arrays, builtin)), None)
    if name is None or name in HARMLESS | CONVERTERS:
        return None
    taken = getattr(transform, "_transformed_types", ())
    return None if np.ndarray in taken or object in taken else type(transform).__name__


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (Mapping, tuple, list)):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(member)
    else:
        yield value


def _is_tensor(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor)


def _is_image(value: Any, arrays: list[Any]) -> bool:
    """Whether a tensor or a Pillow image is the image, and not its label, boxes or mask."""
    if not _is_tensor(value):
        return True
    if kind := _class_in(TV_TENSORS, value):
        return kind in ("Image", "Video")
    if value.ndim == 2:
        return not _is_coordinates(value) and all(array.ndim == 2 for array in arrays)
    return bool(value.ndim > 2)


def _is_coordinates(array: Any) -> bool:
    """Whether it has the shape of points, of boxes, or of boxes with their labels."""
    return array.ndim == 2 and array.shape[1] in (2, 4, 5)
