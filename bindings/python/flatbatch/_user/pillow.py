"""Users' code on Pillow images: ``map(pil=True)``, and what ``transform`` leaves to Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .map_op import MapFunction, ResultType
from .torchvision import TransformError
from .value_type import ValueType, common_type, type_of

# The dtypes of one channel that Pillow has a mode for, beside uint8.
WIDE_DTYPES = (np.uint16, np.int32, np.float32)


def to_pillow(value: Any) -> Any:
    """``value`` as a Pillow image, if it is an array of ``[H, W]`` or ``[H, W, C]`` pixels."""
    from PIL import Image

    if not isinstance(value, np.ndarray):
        return value
    channels = value.shape[2] if value.ndim == 3 else 0
    if channels == 1 and value.dtype in (np.uint8, *WIDE_DTYPES):
        return Image.fromarray(value[..., 0])
    is_image = value.dtype == np.uint8 and (value.ndim == 2 or channels in (2, 3, 4))
    return Image.fromarray(value) if is_image else value


class OnPillow:
    """``fn``, which is given each image as Pillow's."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn, self.__name__ = fn, getattr(fn, "__name__", type(fn).__name__)

    def __call__(self, *values: Any) -> Any:
        converted = [to_pillow(value) for value in values]
        if all(after is before for after, before in zip(converted, values, strict=True)):
            first = values[0] if values else None
            given = type_of(first) or type(first).__name__
            raise TransformError(
                f"{self.__name__} is to get a Pillow image, but its input is {given}.\n"
                "Put it after decode_image(), and before to_float() and normalize()."
            )
        return self.fn(*converted)


class TransformFunction(MapFunction):
    """The steps of a transform that have no native twin.

    With ``finds_size``, an extent that all the first results share is fixed, so that the column is
    the one tensor that a DataLoader would give.
    """

    remedy = "Give transform a shape that fits every record, with None where an extent varies."

    def __init__(
        self, steps: Callable[[Any], Any], shape: Any, finds_size: bool, moves_pixels: bool
    ) -> None:
        super().__init__(OnPillow(steps), 1, None, shape, False)
        self.steps, self.finds_size, self.moves_pixels = steps, finds_size, moves_pixels

    def __reduce__(self) -> Any:
        return TransformFunction, (self.steps, self.shape, self.finds_size, self.moves_pixels)

    def infer_type(self, results: list[Any], is_final: bool) -> ResultType | None:
        if self.shape is not None or not self.finds_size:
            return super().infer_type(results, is_final)
        inferred = super().infer_type(results, is_final) if is_final else None
        if isinstance(inferred, dict):
            dicts = [{str(key): part for key, part in each.items()} for each in results if each]
            return {k: _sized(v, [each.get(k) for each in dicts]) for k, v in inferred.items()}
        return inferred and _sized(inferred, results)


def _sized(inferred: ValueType, values: list[Any]) -> ValueType:
    """``inferred``, with the extents that all of ``values`` share."""
    if inferred.mode:
        sizes = {value.size[::-1] for value in values if hasattr(value, "getbands")}
        size = sizes.pop() if len(sizes) == 1 else (None, None)
        return inferred._replace(shape=(*size, inferred.shape[2]))
    shared = common_type(values)
    return inferred._replace(shape=shared.shape) if shared else inferred
