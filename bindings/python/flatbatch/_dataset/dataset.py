"""Datasets. Their records stay in the library: Python holds no object for any of them."""

from __future__ import annotations

import math
import numbers
import operator
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from ctypes import byref
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .._columns import Ragged, Strings
from .._errors import SpecError, checks_arguments
from .._expr.expr import Expr, field
from .._json import as_json, encode
from .._native import lib
from .._native.interrupt import interruptibly
from .._native.packing import as_array
from .._pipeline.pipeline import ColumnReader
from .._repr import join_abridged
from .._user.calls import Calls
from .._user.map_op import MapOp
from .pack import PackCall
from .record import read_record

NO_NAMES = frozenset[str]()


class Dataset:
    """Records to load. Make one with ``open``, ``from_columns`` or ``range``.

    Attributes:
        fields: Each stored field's type, by name. ``_index`` and ``_valid`` exist besides.
        classes: The name of each label, if there are any.
    """

    __module__ = "flatbatch"

    def __init__(self, make: Callable[..., int], *arguments: Any) -> None:
        self._handle = lib.DatasetHandle()
        make(*arguments, byref(self._handle))
        described = lib.dataset_describe(self._handle)
        self._records: int = described["records"]
        self._warnings: list[str] = described["warnings"]
        # For each of its sources, in nested lists: the working folder in which it was opened, or
        # the call that packed it.
        self._opened_in: list[Any] = []
        # The fields whose names have dots that do not stand for nesting.
        self._flat_names: frozenset[str] = NO_NAMES
        # The array that it stands for, if it is a sampler's or a batcher's key.
        self._key: NDArray[Any] | None = None
        self.fields: dict[str, str] = described["fields"]
        self.classes: list[str] = described["classes"]

    def __len__(self) -> int:
        return self._records

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        """One record's stored fields, undecoded: bytes, strings, numbers and NumPy arrays.

        A value that the record lacks is ``None``. Nested fields come in nested dicts.
        """
        try:
            number = operator.index(index)
        except TypeError:
            raise TypeError(
                f"a dataset's index is a whole number, not {index!r:.60}.\n"
                "Use select() for several records, and column() for a field."
            ) from None
        if not -len(self) <= number < len(self):
            raise IndexError(f"index {number} is outside a dataset of {len(self)} records")
        return read_record(self._handle, number % len(self), self._flat_names)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} records"]
        parts += [f"{len(self.classes):,} classes"] if self.classes else []
        fields = (f"{name}: {kind}" for name, kind in self.fields.items())
        parts += [join_abridged(fields, len(self.fields), most=24)] if self.fields else []
        return f"Dataset({', '.join(parts)})"

    def __deepcopy__(self, memo: Any) -> Dataset:
        return self

    def __reduce__(self) -> Any:
        source = lib.dataset_source(self._handle)
        if source is None:
            raise TypeError("a dataset in memory cannot be pickled: make it in each process")
        return _reopen, _portable(source, self._opened_in)

    def _source(self) -> Any:
        """The ``source`` of a spec that opens it, or ``None`` if it is in memory."""
        for call in _flattened(self._opened_in):
            if isinstance(call, PackCall):
                for function in call.maps():
                    raise SpecError(
                        f"this loader has no JSON: its dataset is packed by map {function}, which "
                        "a spec cannot hold.\nUse native ops in its place, or make it in Python."
                    )
                call.data._source()
        return lib.dataset_source(self._handle)

    def column(self, name: str | Expr) -> Any:
        """One field of every record, in order: a NumPy array, ``Ragged`` or ``Strings``.

        It is the same on every rank. An expression may stand for the name, as in
        ``fb.field("age").fill_missing(-1)``.
        """
        if not isinstance(name, (str, Expr)):
            raise SpecError(f"column takes a field's name or an expression, not {name!r:.60}.")
        key = name if isinstance(name, str) else repr(name)
        if self.fields.get(key, "").startswith("bfloat16"):
            # NumPy has no bfloat16.
            name = field(key).cast("float32")
        with closing(ColumnReader(self, key, name, max(len(self), 1))) as reader:
            return reader.read(0) if len(self) else _empty_column(reader.column)

    def select(self, which: range | slice | Iterable[int] | Iterable[bool]) -> Dataset:
        """The records in a range, at some indices, or where a mask is true.

        An index that is given twice comes twice, with different random draws. ``_index`` stays
        the record's number in the whole dataset.
        """
        if isinstance(which, slice):
            which = range(len(self))[which]
        if isinstance(which, range):
            bounds = which.start, which.stop, which.step
            if max(map(abs, bounds)) >= 2**63:
                raise SpecError(f"{which} is outside a dataset of {len(self)} records.")
            return self._derive(lib.dataset_select_range, *bounds)
        is_array = hasattr(which, "__array__") or not isinstance(which, Iterable)
        indices = as_array(which if is_array else list(which))
        if isinstance(which, bool):
            raise SpecError(
                f"select takes a mask, not {which} alone.\n"
                "To compare each string of a column, make it an array: np.array(data.column(name))."
            )
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iub"):
            raise SpecError(
                f"select takes a range, whole numbers or a mask, not {indices.dtype}"
                f"{list(indices.shape)}."
            )
        if indices.dtype.kind == "b":
            if len(indices) != len(self):
                raise SpecError(f"the mask has {len(indices)} entries for {len(self)} records.")
            indices = np.flatnonzero(indices)
        indices = indices.astype(np.int64)
        indices[(indices < 0) & (indices >= -len(self))] += len(self)
        return self._derive(lib.dataset_select, indices.ctypes.data, len(indices))

    @checks_arguments
    def split(
        self, fraction: float, seed: int = 0, stratify: Any = None
    ) -> tuple[Dataset, Dataset]:
        """Two datasets: ``fraction`` of the records, drawn at random, and the rest.

        Each keeps this one's order. A seed gives the same parts in every version.

        Args:
            fraction: The first part's proportion, from 0 to 1.
            seed: The seed of the random split.
            stratify: A field's name, or a label for each record. Each label's records are then
                divided in that proportion.
        """
        if not isinstance(fraction, numbers.Real):
            raise SpecError(f"a split's fraction is one number from 0 to 1, not {fraction!r:.60}.")
        if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**64:
            raise SpecError(f"a split's seed is a whole number, 0 or more, not {seed!r:.60}.")
        classes = None if stratify is None else self._class_ids(stratify)
        labels = (None, 0) if classes is None else (classes.ctypes.data, len(classes))
        arguments = float(fraction), int(seed), *labels
        first, rest = (self._derive(lib.dataset_split, *arguments, part) for part in (0, 1))
        return first, rest

    @checks_arguments
    def windows(
        self,
        size: int,
        stride: int = 1,
        within: str | None = None,
        *,
        fill_missing: float | Mapping[str, float] | None = None,
    ) -> Dataset:
        """A dataset whose records are ``size`` neighbouring records, stacked on a new first axis.

        Text becomes a list in JSON. From that, and from bytes and images, take one with ``[0]``.

        Args:
            size: The records in a window.
            stride: How many records lie between the starts of two windows.
            within: A field, such as a series' id. No window crosses a change in its value.
            fill_missing: The number that stands for a missing one, or a dict of them by field.
                Without it, a window with a gap is a bad record.
        """
        arguments = {"size": size, "stride": stride, "within": within}
        arguments = as_json({**arguments, "fill_missing": _numbers(fill_missing)}, "windows")
        windows = open_source({"windows": {"dataset": 0}, **arguments}, [self], stacklevel=4)
        windows._flat_names = self._flat_names
        return windows

    @checks_arguments
    def pack(
        self,
        columns: str | Expr | Sequence[str] | Mapping[str, str | Expr],
        length: int,
        strategy: Literal["best_fit", "concat"] = "best_fit",
        separator: float | Mapping[str, float] | None = None,
        pad_value: float | Mapping[str, float] = 0,
        seed: int | None = 0,
        *,
        start_value: float | Mapping[str, float] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        threads: int | None = None,
        workers: int = 0,
    ) -> Dataset:
        """A dataset of rows of ``length`` tokens, which hold this one's records as documents.

        No token is dropped. It adds ``position_ids``, which restart at each piece of a document,
        and ``segment_ids``, which number the pieces from 1 and are 0 in the padding. The columns
        are computed once, by one rank, into the cache folder. A stored field is read in place.

        Args:
            columns: A field, or a dict of fields and expressions. They draw nothing, and agree in
                each document's length. A ``map`` among them needs a ``key``.
            length: The positions in a row.
            strategy: ``"best_fit"`` cuts only a document that is longer than a row. ``"concat"``
                cuts anywhere, and pads only the last row.
            separator: A token that is added to the end of each document in every column, or a
                dict with a value for each column.
            pad_value: What rows are padded with, or a dict by column.
            seed: The seed of the documents' shuffle. ``None`` takes them in their stored order.
            start_value: By column, what replaces the first value of each piece. With
                ``{"labels": -100}``, no loss is taken for predicting one piece from another.
            on_error: With ``"skip"``, a bad record is left out, with a warning.
            threads: The threads that compute the columns. By default, one for every core.
            workers: Run ``map`` and ``from_dataset`` in this many processes.
        """
        arguments = {
            "length": length,
            "strategy": strategy,
            "separator": _numbers(separator),
            "pad_value": _numbers(pad_value),
            "start_value": _numbers(start_value),
            "on_error": on_error,
            "threads": threads,
        }
        given = {name: value for name, value in arguments.items() if value is not None}
        call = PackCall(self, columns, as_json({**given, "seed": seed}, "pack"))
        return call.run(open_source, workers)

    def _class_ids(self, labels: Any) -> NDArray[np.int64]:
        """A number for each record, which is the same where their labels are."""
        labels = self.column(labels) if isinstance(labels, (str, Expr)) else labels
        if hasattr(labels, "__array__") and np.shape(labels)[1:] in ((), (1,)) and np.ndim(labels):
            labels = np.asarray(labels).reshape(-1)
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

    def _derive(self, select: Callable[..., int], *arguments: Any) -> Dataset:
        selected = Dataset(select, self._handle, *arguments)
        selected._opened_in, selected._flat_names = self._opened_in, self._flat_names
        return selected


def _empty_column(column: dict[str, Any]) -> Any:
    offsets, layout = np.zeros(1, np.int64), column["layout"]
    if layout in (lib.TEXT, lib.BYTES):
        return Strings(np.empty(0, np.uint8), offsets, layout == lib.TEXT)
    if layout == lib.DENSE:
        return np.empty((0, *column["shape"]), column["dtype"])
    shapes = np.empty((0, len(column["shape"])), np.int64)
    return Ragged(np.empty(0, column["dtype"]), offsets, shapes)


def _numbers(given: Any) -> Any:
    """A number or a dict of them, with text for those that JSON has no word for."""
    if isinstance(given, Mapping):
        return {str(name): _numbers(each) for name, each in given.items()}
    return str(given) if isinstance(given, numbers.Real) and not math.isfinite(given) else given


def open_source(
    source: Any,
    datasets: Sequence[Dataset] = (),
    ops: Sequence[MapOp] = (),
    calls: Calls | None = None,
    *,
    reads_files: bool = True,
    stacklevel: int = 3,
) -> Dataset:
    """Opens the ``source`` of a spec, which may name ``datasets`` by number, and ``ops``.

    If it ``reads_files``, Ctrl-C can stop that.
    """
    own = np.array([each._handle.value for each in datasets], np.uintp)
    functions = np.array([op.handle.value for op in ops], np.uintp)

    def opened(keep: object = (datasets, ops)) -> Dataset:
        beside = own.ctypes.data, len(own), functions.ctypes.data, len(functions)
        return Dataset(lib.dataset_open_with, encode(source), *beside, calls and calls.handle)

    data, folder = interruptibly(opened) if reads_files else opened(), sys.intern(os.getcwd())
    data._opened_in = [
        datasets[leaf["dataset"]]._opened_in if "dataset" in leaf else folder
        for leaf in _leaf_sources(source)
    ]
    for warning in data._warnings:
        if not any(warning in each._warnings for each in datasets):
            warnings.warn(warning, stacklevel=stacklevel)
    return data


def _reopen(source: dict[str, Any], packs: list[PackCall]) -> Dataset:
    return open_source(source, [call.run(open_source) for call in packs])


def _leaf_sources(source: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The sources in a spec's ``source`` that are not joins or windows, in order."""
    if parts := source.get("concat") or source.get("mix"):
        for part in parts:
            yield from _leaf_sources(part)
    elif "windows" in source:
        yield from _leaf_sources(source["windows"])
    elif "join" not in source:
        yield source


def _flattened(nested: list[Any]) -> Iterator[Any]:
    # A loop of joins nests the lists deeper than Python may recurse.
    waiting: list[Any] = [nested]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += reversed(item)
        else:
            yield item


def _portable(source: dict[str, Any], opened_in: list[Any]) -> tuple[Any, list[PackCall]]:
    """``source`` for another process, with absolute paths, and the packs that it now names."""
    packs: list[PackCall] = []
    for leaf, origin in zip(_leaf_sources(source), _flattened(opened_in), strict=True):
        if isinstance(origin, PackCall):
            select = leaf.get("select")
            leaf.clear()
            leaf.update(dataset=len(packs), select=select)
            packs.append(origin)
        else:
            _make_absolute(leaf, origin)
    return source, packs


def _make_absolute(leaf: dict[str, Any], folder: str) -> None:
    """Changes the paths of a source that was opened in ``folder``."""

    def absolute(path: Any) -> Any:
        if isinstance(path, list):
            return [absolute(each) for each in path]
        pieces = (os.path.expanduser(piece) for piece in path.split("::"))
        return "::".join(
            p if "://" in p or p[:2] == "${" else os.path.join(folder, p) for p in pieces
        )

    for key in leaf.keys() & {"path", "cache_dir", "images"}:
        leaf[key] = absolute(leaf[key])
    for inner in _leaf_sources(leaf["pack"]) if "pack" in leaf else ():
        _make_absolute(inner, folder)
