"""Values to and from the library, in the layout that ``src/ops/flattened.rs`` describes."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._packing import BFLOAT16

MISSING, REFUSED, TEXT, BYTES, PARTS, ARRAY = range(6)
DTYPES = {
    name: BFLOAT16 if name == "bfloat16" else np.dtype(name)
    for name in (
        *("bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"),
        *("float16", "bfloat16", "float32", "float64"),
    )
}
_BY_KIND = dict(enumerate(DTYPES.values(), ARRAY))
_KINDS = {dtype: kind for kind, dtype in _BY_KIND.items()}
_HEAD = struct.Struct("2Q")

# What is joined into one value's bytes.
Pieces = list[Any]


def read(flat: bytearray, at: int = 0) -> tuple[Any, int]:
    """The value at ``at``, and where it ends. Its arrays lie in ``flat``."""
    kind, count = _HEAD.unpack_from(flat, at)
    at += _HEAD.size
    if kind >= ARRAY:
        shape, at = struct.unpack_from(f"{count}Q", flat, at), at + 8 * count
        array: NDArray[Any] = np.ndarray(shape, _BY_KIND[kind], flat, at)
        at += array.nbytes + -array.nbytes % 8
        array = widened(array)
        return array if count else array.item(), at
    if kind == PARTS:
        parts = {}
        for _ in range(count):
            name, at = read(flat, at)
            parts[name], at = read(flat, at)
        return parts, at
    stored = memoryview(flat)[at : at + count]
    value = str(stored, "utf-8") if kind == TEXT else bytes(stored) if kind == BYTES else None
    return value, at + count + -count % 8


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """``array``, as float32 if it is bfloat16."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << 16, np.uint32).view(np.float32)


def string(kind: int, value: str | bytes) -> Pieces:
    stored = value.encode(errors="replace") if isinstance(value, str) else value
    return [_HEAD.pack(kind, len(stored)), stored, bytes(-len(stored) % 8)]


def array(value: NDArray[Any]) -> Pieces:
    head = struct.pack(f"{2 + value.ndim}Q", _KINDS[value.dtype], value.ndim, *value.shape)
    return [head, value.ravel().view(np.uint8), bytes(-value.nbytes % 8)]


def parts(values: dict[str, Pieces]) -> Pieces:
    pieces = [_HEAD.pack(PARTS, len(values))]
    for name, value in values.items():
        pieces += string(TEXT, name) + value
    return pieces
