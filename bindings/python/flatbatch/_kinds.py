"""The type of what a user's code gives: learnt from examples, and then held to."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _flattened
from ._errors import SpecError, unknown
from ._flattened import BYTES, DTYPES, MISSING, REFUSED, TEXT, Pieces
from ._json import plain
from ._packing import BFLOAT16, as_array, kind_of

Shape = tuple[int | None, ...]
STRINGS = {"text": TEXT, "bytes": BYTES}
CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}
# Pillow's modes that hold indices or measurements. Such an image is an array of its values.
NOT_PICTURES = {"1", "P", "I", "F", "I;16", "I;16L", "I;16B"}


class Kind(NamedTuple):
    """``dtype`` is a dtype's name, ``text`` or ``bytes``. ``mode`` is that of a Pillow image."""

    dtype: str
    shape: Shape = ()
    mode: str = ""
    # The user named the dtype, so values are cast to it whatever is lost.
    is_cast: bool = False

    def __str__(self) -> str:
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.shape)
        return f"{'image ' * bool(self.mode)}{self.dtype}{f'[{extents}]' * bool(self.shape)}"

    def flatten(self, value: Any, remedy: str) -> Pieces:
        """``value`` for the library, or why it does not fit."""
        if value is None:
            return _flattened.string(MISSING, "your code gave None")
        if self.dtype in STRINGS:
            if kind_of(type(value)) == self.dtype:
                stored = bytes(value) if self.dtype == "bytes" else _text(value)
                return _flattened.string(STRINGS[self.dtype], stored)
        elif (array := self._fitted(value)) is not None:
            return _flattened.array(array)
        given = of_one(value) or f"{value!r:.60}".replace("\n", " ")
        return _flattened.string(REFUSED, f"your code gave {given}, not {self}\n{remedy}")

    def _fitted(self, value: Any) -> NDArray[Any] | None:
        mode = _mode(value)
        if mode and self.mode in ("RGB", "RGBA") and mode != self.mode:
            value = value.convert(self.mode)
        array = _numbers(value)
        if array is None:
            return None
        if (mode or self.mode) and (array.ndim, len(self.shape)) == (2, 3):
            array = array[..., None]
        if array.shape == (0,) and self.shape:
            # No boxes, as a list: it has no second axis to go by.
            array = array.reshape(0, *(extent or 0 for extent in self.shape[1:]))
        if array.ndim != len(self.shape):
            return None
        if any(n not in (None, given) for n, given in zip(self.shape, array.shape, strict=True)):
            return None
        return array if array.dtype == DTYPES[self.dtype] else self._cast(array)

    def _cast(self, array: NDArray[Any]) -> NDArray[Any] | None:
        array, dtype = _flattened.widened(array), DTYPES[self.dtype]
        if dtype == BFLOAT16:
            floats = array.astype(np.float32).ravel()
            bits = floats.view(np.uint32)
            nearest = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
            return nearest.astype(np.uint16).view(BFLOAT16).reshape(array.shape)
        cast = array.astype(dtype)
        return cast if self.is_cast or dtype.kind == "f" or (cast == array).all() else None


def of_one(value: Any) -> Kind | None:
    """The type of ``value``, unless no column can hold it."""
    if (kind := kind_of(type(value))) in STRINGS:
        return Kind(kind)
    if (mode := _mode(value)) and mode not in NOT_PICTURES:
        mode = mode if mode in CHANNELS else "RGB"
        return Kind("uint8", (None, None, CHANNELS[mode]), mode)
    array = _numbers(value)
    if array is None:
        return None
    name = "bfloat16" if array.dtype == BFLOAT16 else array.dtype.name
    shape = (None,) * array.ndim if mode else array.shape
    return Kind(name, shape) if name in DTYPES else None


def of_all(values: Iterable[Any]) -> Kind | None:
    """The type that holds those of ``values`` that are like the first."""
    kinds = [kind for kind in map(of_one, values) if kind]
    if not kinds:
        return None
    first = next((kind for kind in kinds if is_telling(kind)), kinds[0])
    if first.dtype in STRINGS:
        return first
    if any(kind.mode for kind in kinds):
        modes = {kind.mode for kind in kinds}
        mode = first.mode if len(modes) == 1 else "RGB"
        return Kind("uint8", (None, None, CHANNELS[mode]), mode)
    alike = [k for k in kinds if k.dtype not in STRINGS and len(k.shape) == len(first.shape)]
    shapes = [kind.shape for kind in alike]
    if first.shape and not all(map(is_telling, kinds)):
        shapes.append((None, *first.shape[1:]))
    shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in zip(*shapes, strict=True))
    dtypes = {kind.dtype for kind in alike if is_telling(kind)}
    is_mixed = len(dtypes) > 1 and "bfloat16" not in dtypes
    return Kind(np.result_type(*dtypes).name if is_mixed else first.dtype, shape)


def is_telling(kind: Kind | None) -> bool:
    """Whether a value of this type shows its column's dtype and axes, as an empty list does not."""
    return kind is not None and kind.shape != (0,)


def named_dtype(dtype: Any, taker: str) -> str:
    """The name of a dtype, however it is spelt."""
    names = {str: "text", "str": "text", bytes: "bytes", int: "int64", float: "float64"}
    known = isinstance(dtype, (str, type)) and {**names, bool: "bool"}.get(dtype)
    name = known or plain(dtype, f"{taker}: dtype")
    if not isinstance(name, str) or name not in {*DTYPES, *STRINGS}:
        raise SpecError(f"{taker}: {unknown('dtype', name, [*DTYPES, *STRINGS])}")
    return name


def named_shape(shape: Any, taker: str) -> Shape:
    """A shape, in which ``None`` or -1 is an extent that varies."""
    try:
        listed = shape if isinstance(shape, (Sequence, np.ndarray)) else [shape]
        extents = [-1 if extent is None else operator.index(extent) for extent in listed]
    except TypeError:
        extents = [-2]
    if any(extent < -1 for extent in extents):
        raise SpecError(
            f"{taker}: shape is {shape!r}, not whole numbers with None where it varies."
        )
    return tuple(None if extent < 0 else extent for extent in extents)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(value.__fspath__())


def _mode(value: Any) -> str:
    """The mode of a Pillow image, without importing Pillow."""
    return str(value.mode) if hasattr(value, "getbands") else ""


def _numbers(value: Any) -> NDArray[Any] | None:
    if _mode(value):
        # What is wrong with an image's file is the user's own exception.
        value.load()
    try:
        array = as_array(value)
    except (ValueError, TypeError):
        return None
    if _mode(value) == "1":
        array = array.view(np.uint8) != 0
    return array if array.dtype.kind in "iufb" or array.dtype == BFLOAT16 else None
