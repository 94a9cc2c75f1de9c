"""Values to and from the library, in the layout that ``src/ops/flattened.rs`` describes."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .packing import BFLOAT16

MISSING, REFUSED, TEXT, BYTES, PARTS, ARRAY = range(6)
DTYPES = {
    name: BFLOAT16 if name == "bfloat16" else np.dtype(name)
    for name in (
        *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
        *("float16", "bfloat16", "float32", "float64"),
    )
}
_DTYPE_OF_TAG = dict(enumerate(DTYPES.values(), ARRAY))
_TAG_OF_DTYPE = {dtype: tag for tag, dtype in _DTYPE_OF_TAG.items()}
_HEADER = struct.Struct("2Q")

# Buffers that, joined, are one flattened value.
Pieces = list[Any]


def read(flat: bytearray, at: int = 0) -> tuple[Any, int]:
    """The value at ``at``, and where it ends. Its arrays are views of ``flat``."""
    tag, count = _HEADER.unpack_from(flat, at)
    at += _HEADER.size
    if tag >= ARRAY:
        shape, at = struct.unpack_from(f"{count}Q", flat, at), at + 8 * count
        array: NDArray[Any] = np.ndarray(shape, _DTYPE_OF_TAG[tag], flat, at)
        at += array.nbytes + -array.nbytes % 8
        array = widen_bfloat16(array)
        return array if count else array.item(), at
    if tag == PARTS:
        parts = {}
        for _ in range(count):
            name, at = read(flat, at)
            parts[name], at = read(flat, at)
        return parts, at
    stored = memoryview(flat)[at : at + count]
    value = str(stored, "utf-8") if tag == TEXT else bytes(stored) if tag == BYTES else None
    return value, at + count + -count % 8


def widen_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """``array``, as float32 if it is bfloat16."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << 16, np.uint32).view(np.float32)


def string(tag: int, value: str | bytes) -> Pieces:
    stored = value.encode(errors="replace") if isinstance(value, str) else value
    return [_HEADER.pack(tag, len(stored)), stored, bytes(-len(stored) % 8)]


def array(value: NDArray[Any]) -> Pieces:
    header = struct.pack(f"{2 + value.ndim}Q", _TAG_OF_DTYPE[value.dtype], value.ndim, *value.shape)
    return [header, value.ravel().view(np.uint8), bytes(-value.nbytes % 8)]


def parts(values: dict[str, Pieces]) -> Pieces:
    pieces = [_HEADER.pack(PARTS, len(values))]
    for name, value in values.items():
        pieces += string(TEXT, name) + value
    return pieces
