"""A user's arrays and lists, packed into the flat buffers of ``from_columns``."""

import ctypes
import numbers
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import SpecError
from .lib import BYTES, DENSE, RAGGED, TEXT, Column, DLTensor

Array = NDArray[Any]
DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}
# NumPy lacks bfloat16, so its bits travel as this.
BFLOAT16 = np.dtype([("bfloat16", np.int16)])


class Packed:
    """One field, as the library reads it. It keeps its buffers alive."""

    def __init__(self, name: str, layout: int, *buffers: Array) -> None:
        self._buffers: list[Array] = []
        tensors = [self._describe(name, buffer) for buffer in buffers]
        self.column = Column(ctypes.sizeof(Column), name.encode(), layout, 0, *tensors)

    def _describe(self, name: str, array: Array) -> DLTensor:
        if array.dtype.kind not in "iufb" and array.dtype != BFLOAT16:
            raise SpecError(f'field "{name}" holds {array.dtype}, not numbers or strings.')
        array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        shape = np.array(array.shape, np.int64)
        self._buffers += [array, shape]
        code, bits = DLPACK_CODES[array.dtype.kind], 8 * array.itemsize
        return DLTensor(array.ctypes.data, 1, 0, array.ndim, code, bits, 1, shape.ctypes.data)


def pack(columns: Mapping[Any, Any], prefix: str = "") -> Iterator[Packed]:
    """Each field of ``columns``. Nested ones get names with dots."""
    for key, rows in columns.items():
        name = f"{prefix}{key}"
        yield from pack(rows, f"{name}.") if isinstance(rows, Mapping) else [_field(name, rows)]


def _field(name: str, rows: Any) -> Packed:
    if hasattr(rows, "__array__") and not isinstance(rows, np.generic):
        rows = as_array(rows)
        if rows.dtype.kind not in "OUST":
            return Packed(name, DENSE, rows)
        rows = rows.tolist()
    if isinstance(rows, (str, bytes)) or not isinstance(rows, Sequence):
        raise SpecError(
            f'field "{name}" is {rows!r:.60}, not an array or a list with a value for each record.'
        )
    categories = {category_of(each) for each in set(map(type, rows))}
    if len(categories) > 1 or "other" in categories:
        first = category_of(type(rows[0]))
        at = next(
            i for i, row in enumerate(rows) if category_of(type(row)) != first or first == "other"
        )
        raise SpecError(
            f'field "{name}": record {at} is {rows[at]!r:.60}.\n'
            "Give every record a number, or a string, or bytes, or an array."
        )
    if categories == {"text"}:
        return _strings(name, TEXT, [os.fspath(row).encode(errors="surrogatepass") for row in rows])
    if categories == {"bytes"}:
        return _strings(name, BYTES, [bytes(row) for row in rows])
    return _arrays(name, rows) if categories == {"array"} else Packed(name, DENSE, np.asarray(rows))


def category_of(cls: type) -> str:
    """What a value of this class is stored as: text, bytes, a number, an array, or other."""
    if issubclass(cls, (str, os.PathLike)):
        return "text"
    if issubclass(cls, (bytes, bytearray, memoryview)):
        return "bytes"
    if issubclass(cls, (numbers.Number, np.generic)):
        return "number"
    is_array = issubclass(cls, Sequence) or hasattr(cls, "__array_interface__")
    return "array" if is_array or hasattr(cls, "__array__") else "other"


def as_array(value: Any) -> Array:
    if _has_masked_entries(value):
        warnings.warn(
            "a masked array's mask is dropped, and the values under it are used.\n"
            "Give the masked entries a value, as with .filled(0).",
            stacklevel=2,
        )
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":
            import torch

            return np.asarray(value.view(torch.int16)).view(BFLOAT16)
    return np.asarray(value)


def _has_masked_entries(value: Any) -> bool:
    # The first test spares plain arrays the import of numpy.ma.
    return hasattr(value, "filled") and bool(np.count_nonzero(np.ma.getmask(value)))


def refuse_masked(value: Any, name: str) -> None:
    """``as_array`` drops a NumPy mask, and would give whatever lies under it."""
    if _has_masked_entries(value):
        raise SpecError(
            f"{name} is a masked array, and its masked entries have no value.\n"
            "Give them one, as with .filled(0)."
        )


def _offsets(sizes: list[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int64)


def _strings(name: str, layout: int, rows: list[bytes]) -> Packed:
    values = np.frombuffer(b"".join(rows), np.uint8)
    return Packed(name, layout, values, _offsets([len(row) for row in rows]))


def _arrays(name: str, rows: Sequence[Any]) -> Packed:
    arrays: list[Array] = []
    for at, row in enumerate(rows):
        try:
            arrays.append(as_array(row))
        except ValueError as error:
            raise SpecError(f'field "{name}": record {at} is not an array: {error}') from None
        if arrays[at].ndim != arrays[0].ndim:
            axes = f"{arrays[at].ndim} axes, but record 0 has {arrays[0].ndim}"
            raise SpecError(f'field "{name}": record {at} has {axes}.')
    shapes = np.array([array.shape for array in arrays], np.int64)
    # An empty list has no dtype of its own, and must not turn whole numbers into floats.
    values = np.concatenate([a.ravel() for a in arrays if a.size] or [arrays[0].ravel()])
    if (shapes == shapes[0]).all():
        return Packed(name, DENSE, values.reshape(len(arrays), *shapes[0]))
    return Packed(name, RAGGED, values, _offsets([array.size for array in arrays]), shapes)
