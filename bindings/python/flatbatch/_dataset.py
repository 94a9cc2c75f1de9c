"""Datasets. Their records stay in the library: Python holds no object for any of them."""

from __future__ import annotations

import builtins
import ctypes
import numbers
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import byref
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _native, _record
from ._columns import Ragged, Strings
from ._errors import SpecError, checks_arguments
from ._interrupt import interruptibly
from ._json import encode, plain
from ._packing import pack
from ._repr import first_of

if TYPE_CHECKING:
    from ._expr import Expr


class Dataset:
    """Records to load. Make one with ``open``, ``from_columns`` or ``range``.

    Attributes:
        fields: Each stored field's type, by name. ``_index`` and ``_valid`` exist besides.
        classes: The name of each label, if there are any.
    """

    __module__ = "flatbatch"

    def __init__(self, make: Callable[..., int], *arguments: Any) -> None:
        self._handle = _native.DatasetHandle()
        make(*arguments, byref(self._handle))
        described = _native.dataset_describe(self._handle)
        self._records: int = described["records"]
        self._warnings: list[str] = described["warnings"]
        # The working folder in which each of its sources was opened, in nested lists.
        self._opened_in: list[Any] = []
        self._literal: frozenset[str] = frozenset()
        self.fields: dict[str, str] = described["fields"]
        self.classes: list[str] = described["classes"]

    def __len__(self) -> int:
        return self._records

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        """One record's stored fields, undecoded: bytes, strings, numbers and NumPy arrays.

        A value that the record lacks is ``None``. Nested fields come in nested dicts.
        """
        try:
            place = operator.index(index)
        except TypeError:
            raise TypeError(
                f"a dataset's index is a whole number, not {index!r:.60}.\n"
                "Use select() for several records, and column() for a field."
            ) from None
        if not -len(self) <= place < len(self):
            raise IndexError(f"index {place} is outside a dataset of {len(self)} records")
        return _record.read(self._handle, place % len(self), self._literal)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} records"]
        parts += [f"{len(self.classes):,} classes"] if self.classes else []
        fields = (f"{name}: {kind}" for name, kind in self.fields.items())
        parts += [first_of(fields, len(self.fields), most=24)] if self.fields else []
        return f"Dataset({', '.join(parts)})"

    def __deepcopy__(self, memo: Any) -> Dataset:
        return self

    def __reduce__(self) -> Any:
        source = _native.dataset_source(self._handle)
        if source is None:
            raise TypeError("a dataset in memory cannot be pickled: make it in each process")
        return open_source, (_anchored(source, self._opened_in),)

    def column(self, name: str | Expr) -> Any:
        """One field of every record, in order: a NumPy array, ``Ragged`` or ``Strings``.

        It is the same on every rank. An expression may stand for the name, as in
        ``fb.field("age").fill_missing(-1)``.
        """
        from ._expr import Expr, field
        from ._loader import Loader

        if not isinstance(name, (str, Expr)):
            raise SpecError(f"column takes a field's name or an expression, not {name!r:.60}.")
        key = name if isinstance(name, str) else repr(name)
        if self.fields.get(key, "").startswith("bfloat16"):
            # NumPy lacks it.
            name = field(key).cast("float32")
        options: dict[str, Any] = {"rank": 0, "world_size": 1, "prefetch": 0, "tensors": "numpy"}
        with Loader(self, {key: name}, max(len(self), 1), **options) as loader:
            if len(self):
                return next(iter(loader))[key]
            return _no_rows(_native.loader_describe(loader._handle)["columns"][0])

    def select(self, which: builtins.range | slice | Iterable[int] | Iterable[bool]) -> Dataset:
        """The records in a range, at some indices, or where a mask is true.

        An index that is given twice comes twice, with different random draws. ``_index`` stays
        the record's number in the whole dataset.
        """
        if isinstance(which, slice):
            which = builtins.range(len(self))[which]
        if isinstance(which, builtins.range):
            bounds = which.start, which.stop, which.step
            if max(map(abs, bounds)) >= 2**63:
                raise SpecError(f"{which} is outside a dataset of {len(self)} records.")
            return self._selected(_native.dataset_select_range, *bounds)
        is_array = hasattr(which, "__array__") or not isinstance(which, Iterable)
        places = np.asarray(which if is_array else list(which))
        if isinstance(which, bool):
            raise SpecError(
                f"select takes a mask, not {which} alone.\n"
                "To compare each string of a column, make it an array: np.array(data.column(name))."
            )
        if places.ndim != 1 or (places.size and places.dtype.kind not in "iub"):
            raise SpecError(
                f"select takes a range, whole numbers or a mask, not {places.dtype}"
                f"{list(places.shape)}."
            )
        if places.dtype.kind == "b":
            if len(places) != len(self):
                raise SpecError(f"the mask has {len(places)} entries for {len(self)} records.")
            places = np.flatnonzero(places)
        places = places.astype(np.int64)
        places[(places < 0) & (places >= -len(self))] += len(self)
        return self._selected(_native.dataset_select, places.ctypes.data, len(places))

    @checks_arguments
    def split(
        self, fraction: float, seed: int = 0, stratify: Any = None
    ) -> tuple[Dataset, Dataset]:
        """Two datasets: ``fraction`` of the records, drawn at random, and the rest.

        Each keeps this one's order. A seed gives the same parts in every version.

        Args:
            fraction: The first part's share, from 0 to 1.
            seed: The key of the draw.
            stratify: A field's name, or a label for each record. Each label's records are then
                divided in that proportion.
        """
        if not isinstance(fraction, numbers.Real):
            raise SpecError(f"a split's fraction is one number from 0 to 1, not {fraction!r:.60}.")
        if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**64:
            raise SpecError(f"a split's seed is a whole number, 0 or more, not {seed!r:.60}.")
        classes = None if stratify is None else self._classes_of(stratify)
        labels = (None, 0) if classes is None else (classes.ctypes.data, len(classes))
        arguments = float(fraction), int(seed), *labels
        first, rest = (self._selected(_native.split, *arguments, part) for part in (0, 1))
        return first, rest

    def _classes_of(self, labels: Any) -> NDArray[np.int64]:
        """A number for each record, which is the same where their labels are."""
        from ._expr import Expr

        labels = self.column(labels) if isinstance(labels, (str, Expr)) else labels
        if hasattr(labels, "__array__") and np.ndim(labels) == 1:
            labels = np.asarray(labels)
            if labels.dtype.kind != "O":
                return np.unique(labels, return_inverse=True)[1].astype(np.int64)
        known: dict[Any, int] = {}
        try:
            labels = labels.tolist() if hasattr(labels, "tolist") else labels
            return np.fromiter((known.setdefault(each, len(known)) for each in labels), np.int64)
        except TypeError:
            raise SpecError(
                "stratify takes a field's name, or one number or string for each record."
            ) from None

    def _selected(self, select: Callable[..., int], *arguments: Any) -> Dataset:
        selected = Dataset(select, self._handle, *arguments)
        selected._opened_in, selected._literal = self._opened_in, self._literal
        return selected


def _leaves(source: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The sources in a spec's ``source`` that are not joins, in order."""
    if source.get("concat") is not None:
        for part in source["concat"]:
            yield from _leaves(part)
    elif "join" not in source:
        yield source


def _anchored(source: dict[str, Any], opened_in: list[Any]) -> dict[str, Any]:
    """Changes the paths in ``source`` to ones that hold in any working folder."""

    def full(path: Any, folder: str) -> Any:
        if isinstance(path, list):
            return [full(each, folder) for each in path]
        pieces = (os.path.expanduser(piece) for piece in path.split("::"))
        return "::".join(
            p if "://" in p or p[:2] == "${" else os.path.join(folder, p) for p in pieces
        )

    # A loop of joins nests the lists deeper than Python may recurse.
    waiting: list[Any] = [opened_in]
    for leaf in _leaves(source):
        while isinstance(folder := waiting.pop(), list):
            waiting += reversed(folder)
        for key in leaf.keys() & {"path", "cache_dir", "images"}:
            leaf[key] = full(leaf[key], folder)
    return source


def _no_rows(column: dict[str, Any]) -> Any:
    offsets, layout = np.zeros(1, np.int64), column["layout"]
    if layout in (_native.TEXT, _native.BYTES):
        return Strings(np.empty(0, np.uint8), offsets, layout == _native.TEXT)
    if layout == _native.DENSE:
        return np.empty((0, *column["shape"]), column["dtype"])
    shapes = np.empty((0, len(column["shape"])), np.int64)
    return Ragged(np.empty(0, column["dtype"]), offsets, shapes)


def open_source(source: Any) -> Dataset:
    """Opens the ``source`` of a spec."""
    data = interruptibly(lambda: Dataset(_native.dataset_open, encode(source)))
    data._opened_in = [os.getcwd() for _ in _leaves(source)]
    for warning in data._warnings:
        warnings.warn(warning, stacklevel=3)
    return data


def open(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    format: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_limit: int | str | None = None,
    **options: Any,
) -> Dataset:
    """Opens a dataset where it lies. Nothing is written to it or beside it.

    Args:
        path: A folder, a file, a glob, a brace pattern, a URL, or a list of them.
        format: ``"folder"``, ``"table"``, ``"webdataset"``, ``"mds"``, ``"parquet"`` or
            ``"coco"``. By default it is detected.
        cache_dir: Where indexes, checkpoints and shards go, instead of ``FLATBATCH_CACHE`` or the
            XDG cache.
        cache_limit: The most bytes of fetched and unpacked shards there, over all processes. By
            default, half of the room that its disk has for them.
        **options: ``retries`` and ``storage_options`` for object stores, ``allow_empty`` for
            folders, ``dtypes`` for tables, ``images`` for COCO, and ``samples_per_shard`` and
            ``fields`` for tars.
    """
    if isinstance(path, Iterable) and not isinstance(path, (str, bytes)):
        path = list(path)
    options |= {"format": format, "cache_dir": cache_dir, "cache_limit": cache_limit}
    return open_source(plain({"path": path, **options}, "open"))


def range(n: int) -> Dataset:
    """``n`` records that have no field but ``_index``, and take no memory."""
    return open_source({"range": plain(n, "range")})


def from_columns(columns: Mapping[str, Any]) -> Dataset:
    """Packs arrays, and lists of numbers, strings, bytes or arrays, into flat buffers, once.

    The dict may nest: ``{"clean": {"path": [...]}}`` gives the field ``clean.path``. Arrays that
    differ in shape give a ragged column. A uint8 ``[H, W]`` or ``[H, W, C]`` counts as an image.
    """
    if not hasattr(columns, "items"):
        raise SpecError(f"from_columns takes a dict of columns, not {type(columns).__name__}.")
    fields = list(pack(columns))
    pointers = np.array([ctypes.addressof(field.column) for field in fields], np.uintp)
    data = Dataset(_native.dataset_from_columns, pointers.ctypes.data, len(fields))
    data._literal = frozenset(map(str, columns.keys()))
    return data


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The records of each dataset in turn. ``_index`` numbers them anew, from 0.

    Fields are matched by name, and are missing in a dataset that lacks them. Numbers are widened
    where that loses nothing. If the datasets have different classes, ``label`` is renumbered to a
    joint list, with a warning.
    """
    parts = list(datasets) if isinstance(datasets, Iterable) else []
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise SpecError(f"concat takes a list of one or more datasets, not {datasets!r:.80}.")
    handles = np.array([part._handle.value for part in parts], np.uintp)
    data = Dataset(_native.concat, handles.ctypes.data, len(parts))
    data._opened_in = [part._opened_in for part in parts]
    data._literal = frozenset().union(*(part._literal for part in parts))
    for warning in data._warnings:
        warnings.warn(warning, stacklevel=2)
    return data
