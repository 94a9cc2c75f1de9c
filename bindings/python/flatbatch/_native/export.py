"""A native batch's buffers as tensors, through DLPack. Each keeps just its own memory alive."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._columns import Ragged, Strings
from .._errors import SpecError
from . import lib
from .lib import BYTES, DENSE, OFFSETS, SHAPES, TEXT, VALUES, BatchHandle

ToTensor = Callable[[BatchHandle, int, int], Any]
Export = Callable[[BatchHandle], Any]


class _Buffer:
    """What ``numpy.from_dlpack`` asks for its capsule."""

    __slots__ = ("_arguments",)

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        return lib.capsule(*self._arguments, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def to_numpy(batch: BatchHandle, column: int, part: int) -> Any:
    return np.from_dlpack(_Buffer(batch, column, part))


def tensor_converter(tensors: str | None) -> ToTensor:
    """The function that turns a buffer into a tensor of ``tensors``, which is torch or NumPy."""
    if tensors == "numpy":
        return to_numpy
    try:
        from torch.utils.dlpack import from_dlpack
    except ImportError as error:
        message = f'torch cannot be imported: {error}.\nInstall it, or pass tensors="numpy".'
        raise SpecError(message) from error
    # Every version of torch takes the legacy capsule.
    return lambda batch, column, part: from_dlpack(lib.capsule(batch, column, part, False))


def exporter(index: int, column: dict[str, Any], to_tensor: ToTensor, as_list: bool) -> Export:
    """The function that takes column number ``index`` out of each batch."""
    layout, channels_last = column["layout"], column["channels_last"]
    if layout in (TEXT, BYTES):
        return lambda batch: Strings(
            to_numpy(batch, index, VALUES), to_numpy(batch, index, OFFSETS), layout == TEXT
        )
    if to_tensor is to_numpy and column["dtype"] == "bfloat16":
        raise SpecError(
            f'column "{column["name"]}" is bfloat16, which NumPy lacks.\n'
            'Use float16 or float32, or tensors="torch".'
        )
    if layout == DENSE:
        return lambda batch: to_tensor(batch, index, VALUES)

    def ragged(batch: BatchHandle) -> Any:
        values, offsets, shapes = (
            to_tensor(batch, index, part) for part in (VALUES, OFFSETS, SHAPES)
        )
        rows = Ragged(values, offsets, shapes, channels_last)
        return rows.tolist() if as_list else rows

    return ragged
