"""The type of what a user's code gives: inferred from examples, and then enforced."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import SpecError, unknown_name
from .._json import as_json
from .._native import flattened
from .._native.flattened import BYTES, DTYPES, MISSING, REFUSED, TEXT, Pieces
from .._native.packing import BFLOAT16, as_array, category_of

Shape = tuple[int | None, ...]
STRING_TAGS = {"text": TEXT, "bytes": BYTES}
CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}
# Pillow's modes that hold indices or measurements. Such an image is an array of its values.
ARRAY_MODES = {"1", "P", "I", "F", "I;16", "I;16L", "I;16B"}


class ValueType(NamedTuple):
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
        """``value`` flattened for the library, or a flattened error if it is not of this type."""
        if value is None:
            return flattened.string(MISSING, "your code gave None")
        if self.dtype in STRING_TAGS:
            if category_of(type(value)) == self.dtype:
                stored = bytes(value) if self.dtype == "bytes" else _text(value)
                return flattened.string(STRING_TAGS[self.dtype], stored)
        elif (array := self._convert(value)) is not None:
            return flattened.array(array)
        given = type_of(value) or f"{value!r:.60}".replace("\n", " ")
        return flattened.string(REFUSED, f"your code gave {given}, not {self}\n{remedy}")

    def _convert(self, value: Any) -> NDArray[Any] | None:
        mode = _pillow_mode(value)
        if mode and self.mode in ("RGB", "RGBA") and mode != self.mode:
            value = value.convert(self.mode)
        array = _numeric_array(value)
        if array is None:
            return None
        if (mode or self.mode) and (array.ndim, len(self.shape)) == (2, 3):
            array = array[..., None]
        if array.shape == (0,) and self.shape:
            # An empty list, such as of boxes, lacks the later axes.
            array = array.reshape(0, *(extent or 0 for extent in self.shape[1:]))
        if array.ndim != len(self.shape):
            return None
        if any(n not in (None, given) for n, given in zip(self.shape, array.shape, strict=True)):
            return None
        return array if array.dtype == DTYPES[self.dtype] else self._cast(array)

    def _cast(self, array: NDArray[Any]) -> NDArray[Any] | None:
        array, dtype = flattened.widen_bfloat16(array), DTYPES[self.dtype]
        if dtype == BFLOAT16:
            floats = array.astype(np.float32).ravel()
            bits = floats.view(np.uint32)
            nearest = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
            return nearest.astype(np.uint16).view(BFLOAT16).reshape(array.shape)
        cast = array.astype(dtype)
        return cast if self.is_cast or dtype.kind == "f" or (cast == array).all() else None


def type_of(value: Any) -> ValueType | None:
    """The type of ``value``, unless no column can hold it."""
    if (category := category_of(type(value))) in STRING_TAGS:
        return ValueType(category)
    if (mode := _pillow_mode(value)) and mode not in ARRAY_MODES:
        mode = mode if mode in CHANNELS else "RGB"
        return ValueType("uint8", (None, None, CHANNELS[mode]), mode)
    array = _numeric_array(value)
    if array is None:
        return None
    name = "bfloat16" if array.dtype == BFLOAT16 else array.dtype.name
    shape = (None,) * array.ndim if mode else array.shape
    return ValueType(name, shape) if name in DTYPES else None


def common_type(values: Iterable[Any]) -> ValueType | None:
    """The type that fits all ``values`` of the first one's category and number of axes."""
    types = [each for each in map(type_of, values) if each]
    if not types:
        return None
    first = next((each for each in types if is_informative(each)), types[0])
    if first.dtype in STRING_TAGS:
        return first
    if any(each.mode for each in types):
        modes = {each.mode for each in types}
        mode = first.mode if len(modes) == 1 else "RGB"
        return ValueType("uint8", (None, None, CHANNELS[mode]), mode)
    alike = [k for k in types if k.dtype not in STRING_TAGS and len(k.shape) == len(first.shape)]
    shapes = [each.shape for each in alike]
    if first.shape and not all(map(is_informative, types)):
        shapes.append((None, *first.shape[1:]))
    shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in zip(*shapes, strict=True))
    dtypes = {each.dtype for each in alike if is_informative(each)}
    is_mixed = len(dtypes) > 1 and "bfloat16" not in dtypes
    return ValueType(np.result_type(*dtypes).name if is_mixed else first.dtype, shape)


def is_informative(value_type: ValueType | None) -> bool:
    """Whether such a value shows its column's dtype and axes. An empty list does not."""
    return value_type is not None and value_type.shape != (0,)


def parse_dtype(dtype: Any, caller: str) -> str:
    """The name of a dtype, however it is spelt."""
    names = {str: "text", "str": "text", bytes: "bytes", int: "int64", float: "float64"}
    known = isinstance(dtype, (str, type)) and names.get(dtype)
    name = known or as_json(dtype, f"{caller}: dtype")
    if not isinstance(name, str) or name not in {*DTYPES, *STRING_TAGS}:
        raise SpecError(f"{caller}: {unknown_name('dtype', name, [*DTYPES, *STRING_TAGS])}")
    return name


def parse_shape(shape: Any, caller: str) -> Shape:
    """A shape, in which ``None`` or -1 is an extent that varies."""
    try:
        listed = shape if isinstance(shape, (Sequence, np.ndarray)) else [shape]
        extents = [-1 if extent is None else operator.index(extent) for extent in listed]
    except TypeError:
        extents = [-2]
    if any(extent < -1 for extent in extents):
        raise SpecError(
            f"{caller}: shape is {shape!r}, not whole numbers with None where it varies."
        )
    return tuple(None if extent < 0 else extent for extent in extents)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(value.__fspath__())


def _pillow_mode(value: Any) -> str:
    """The mode of a Pillow image, without importing Pillow."""
    return str(value.mode) if hasattr(value, "getbands") else ""


def _numeric_array(value: Any) -> NDArray[Any] | None:
    if _pillow_mode(value):
        # Outside the ``try``, so that a bad image file raises the user's own exception.
        value.load()
    try:
        array = as_array(value)
    except (ValueError, TypeError):
        return None
    if _pillow_mode(value) == "1":
        array = array.view(np.uint8) != 0
    return array if array.dtype.kind in "iufb" or array.dtype == BFLOAT16 else None
