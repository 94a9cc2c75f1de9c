"""Columns whose rows differ in size. Each is a few flat buffers, never an object for each row."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray


def _row(index: SupportsIndex, rows: int) -> int:
    row = operator.index(index)
    if not -rows <= row < rows:
        raise IndexError(f"there is no row {row} in {rows} rows")
    return row % rows


class Strings(Sequence[Any]):
    """A column of ``str``, or of ``bytes``, in Arrow's large layout.

    Attributes:
        data: All the rows' bytes, back to back, as a NumPy array.
        offsets: Where each row begins in ``data``, and then where the last one ends.
    """

    __module__ = "flatbatch"
    __slots__ = ("_text", "data", "offsets")

    def __init__(
        self, data: Any, offsets: NDArray[np.int64] | None = None, text: bool = True
    ) -> None:
        if offsets is None:
            # Lightning, as it moves a batch, makes each sequence anew from a list of its rows.
            rows = list(data)
            text = all(isinstance(row, str) for row in rows)
            rows = [row.encode() for row in rows] if text else rows
            data = np.frombuffer(bytearray().join(rows), np.uint8)
            offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        self.data: NDArray[np.uint8] = data
        self.offsets, self._text = offsets, text

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = _row(index, len(self))
        value = self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()
        return value.decode() if self._text else value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (Strings, list, tuple)):
            return NotImplemented
        return self.tolist() == list(other)

    def __repr__(self) -> str:
        shown = [f"{row!r:.60}" for row in self[:4]] + ["..."] * (len(self) > 4)
        return f"Strings({len(self)} rows: {', '.join(shown)})"

    def tolist(self) -> list[Any]:
        """Every row, as Python objects."""
        data = self.data.tobytes()
        rows = [data[start:end] for start, end in pairwise(self.offsets.tolist())]
        return [row.decode() for row in rows] if self._text else rows


class Ragged:
    """A column of tensors that differ in shape. ``column[i]`` is a view of one of them.

    Attributes:
        values: All the rows' elements, back to back, in one flat tensor.
        offsets: Where each row begins in ``values``, and then where the last one ends.
        shapes: The shape of each row, as ``[rows, axes]``.
    """

    __module__ = "flatbatch"
    __slots__ = ("_channels_last", "_on_host", "offsets", "shapes", "values")

    def __init__(self, values: Any, offsets: Any, shapes: Any, channels_last: bool = False) -> None:
        self.values, self.offsets, self.shapes = values, offsets, shapes
        self._channels_last = channels_last
        # Kept on the host, since reading them from a GPU would wait for all of its work.
        self._on_host = offsets, shapes

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row, (offsets, shapes) = _row(index, len(self)), self._on_host
        return self._view(int(offsets[row]), int(offsets[row + 1]), shapes[row].tolist())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __repr__(self) -> str:
        return f"Ragged({len(self)} rows of {self.shapes.shape[1]} axes, {self.values.dtype})"

    def tolist(self) -> list[Any]:
        """A view of each row."""
        offsets, shapes = self._on_host
        spans = zip(pairwise(offsets.tolist()), shapes.tolist(), strict=True)
        return [self._view(start, end, shape) for (start, end), shape in spans]

    def to(self, device: Any, non_blocking: bool = False) -> Ragged:
        """The column as torch tensors on ``device``, moved in one copy for each buffer."""
        import torch

        buffers = (torch.as_tensor(buffer) for buffer in (self.values, self.offsets, self.shapes))
        values, offsets, shapes = (b.to(device, non_blocking=non_blocking) for b in buffers)
        moved = Ragged(values, offsets, shapes, self._channels_last)
        moved._on_host = self._on_host
        return moved

    def _view(self, start: int, end: int, shape: list[int]) -> Any:
        flat = self.values[start:end]
        if not self._channels_last:
            return flat.reshape(shape)
        channels, height, width = shape
        return flat.reshape(height, width, channels).swapaxes(0, 2).swapaxes(1, 2)
