"""``Subset`` and ``ConcatDataset``, nested at will, as arithmetic on indices."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .order import length_of

Indices = NDArray[np.int64]


class NotNative(Exception):
    """A dataset must run in Python. The message says why."""


class Tree:
    """The datasets that hold the records of ``dataset``. Laid end to end, they number them all."""

    def __init__(self, dataset: Any) -> None:
        self.leaves: list[Any] = []
        self.starts = [0]
        self._locate = self._read(dataset)

    def locate(self, indices: Any) -> Indices | None:
        """The number of the record at each index, unless an index is one that only Python takes."""
        try:
            array = np.asarray(indices)
            if array.ndim != 1 or array.dtype.kind not in "iu" or not array.size:
                return None
            return self._locate(array.astype(np.int64))
        except (IndexError, TypeError, ValueError):
            return None

    def leaves_of(self, records: Indices) -> Indices:
        return np.searchsorted(self.starts, records, side="right") - 1

    def _read(self, dataset: Any) -> Callable[[Indices], Indices]:
        data = sys.modules["torch.utils.data"]
        if type(dataset) is data.Subset:
            inner, chosen = self._read(dataset.dataset), _whole_numbers(dataset.indices)
            return lambda indices: inner(chosen[indices])
        if type(dataset) is data.ConcatDataset:
            parts = [self._read(part) for part in dataset.datasets]
            return _joined(parts, [0, *dataset.cumulative_sizes])
        if (length := length_of(dataset)) is None:
            raise NotNative(f"{type(dataset).__name__} is Python code")
        number = next((n for n, leaf in enumerate(self.leaves) if leaf is dataset), None)
        if number is None:
            number = len(self.leaves)
            self.leaves.append(dataset)
            self.starts.append(self.starts[-1] + length)
        start, end = self.starts[number : number + 2]
        return lambda indices: start + _from_start(indices, end - start)


def _whole_numbers(indices: Any) -> Indices:
    try:
        array = np.asarray(indices)
    except (TypeError, ValueError):
        array = np.zeros(())
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise NotNative("a Subset's indices are not a list of whole numbers")
    return array.astype(np.int64, copy=False)


def _from_start(indices: Indices, length: int) -> Indices:
    least = indices.min()
    if least < -length or indices.max() >= length:
        raise IndexError
    return indices % length if least < 0 else indices


def _joined(
    parts: list[Callable[[Indices], Indices]], starts: list[int]
) -> Callable[[Indices], Indices]:
    def locate(indices: Indices) -> Indices:
        indices = _from_start(indices, starts[-1])
        which, records = np.searchsorted(starts, indices, side="right") - 1, np.empty_like(indices)
        for part in np.unique(which):
            records[which == part] = parts[part](indices[which == part] - starts[part])
        return records

    return locate
