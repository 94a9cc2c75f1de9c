"""The public functions that make a dataset."""

from __future__ import annotations

import ctypes
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError, SpecError, checks_arguments, unknown_name
from .._json import as_json, encode
from .._native import lib
from .._native.flattened import widen_bfloat16
from .._native.packing import as_array, pack, refuse_masked
from .._user.dataset_lock import DatasetLock
from .._user.items import ItemSource, infer_fields
from .._user.value_type import STRING_TAGS, ValueType, parse_dtype, parse_shape
from .dataset import Dataset, open_source
from .hugging_face.sources import kind_of, sources_of


def open(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Any,
    format: str | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_limit: int | str | None = None,
    **options: Any,
) -> Dataset:
    """Opens a dataset in place. Nothing is written to it or beside it.

    Args:
        path: A folder, a file, a glob, a brace pattern, a URL, or a list of them. Or a Hugging Face
            ``Dataset``, whose files are read with its selection of rows and columns.
        format: ``"folder"``, ``"table"``, ``"webdataset"``, ``"mds"``, ``"parquet"``, ``"arrow"``,
            ``"tokens"``, ``"numpy"``, ``"coco"``, ``"yolo"`` or ``"voc"``. By default it is
            detected.
        cache_dir: Where indexes, checkpoints and shards go, instead of ``FLATBATCH_CACHE`` or the
            XDG cache.
        cache_limit: The most bytes of fetched and unpacked shards there, over all processes. By
            default, half of the space that its disk has for them.
        **options: ``retries`` and ``storage_options`` for object stores, ``sidecars`` and
            ``allow_empty`` for folders, ``dtypes`` for tables, ``images`` for COCO, ``split`` and
            ``classes`` for YOLO and VOC, ``samples_per_shard`` for tars, ``fields`` for tars
            and NumPy, and ``dtype`` for bare tokens.
    """
    options |= {"format": format, "cache_dir": cache_dir, "cache_limit": cache_limit}
    if kind_of(path):
        return _open_hugging_face(path, options)
    if isinstance(path, Iterable) and not isinstance(path, (str, bytes)):
        path = list(path)
        if any(map(kind_of, path)):
            raise SpecError(
                "open takes one Hugging Face Dataset.\nOpen each, and join them with concat."
            )
    return open_source(as_json({"path": path, **options}, "open"))


def _open_hugging_face(ds: Any, options: dict[str, Any]) -> Dataset:
    sources, indices, rows = sources_of(ds, options)
    parts = [open_source(as_json(source, "open")) for source in sources]
    # A join numbers the records anew, so that ``_index`` is a row's number in ``ds``.
    data = concat(parts) if len(parts) > 1 or "select" in sources[0] else parts[0]
    if len(data) != rows:
        raise DataError(
            f"the dataset's files have {len(data)} rows, but had {rows} when it was loaded.\n"
            "Load it again."
        )
    return data if indices is None else concat([data.select(indices)])


def range(n: int) -> Dataset:
    """``n`` records that have no field but ``_index``, and take no memory."""
    return open_source({"range": as_json(n, "range")}, reads_files=False)


def from_columns(columns: Mapping[str, Any]) -> Dataset:
    """Packs arrays, and lists of numbers, strings, bytes or arrays, into flat buffers, once.

    The dict may nest: ``{"clean": {"path": [...]}}`` gives the field ``clean.path``. Arrays that
    differ in shape give a ragged column. A uint8 ``[H, W]`` or ``[H, W, C]`` counts as an image.
    """
    if not hasattr(columns, "items"):
        raise SpecError(f"from_columns takes a dict of columns, not {type(columns).__name__}.")
    fields = list(pack(columns))
    pointers = np.array([ctypes.addressof(field.column) for field in fields], np.uintp)
    data = Dataset(lib.dataset_from_columns, pointers.ctypes.data, len(fields))
    data._flat_names = frozenset(map(str, columns.keys()))
    return data


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The records of each dataset in turn. ``_index`` numbers them anew, from 0.

    Fields are matched by name, and are missing in a dataset that lacks them. Numbers are widened
    where that loses nothing. If the datasets have different classes, ``label`` is renumbered to a
    joint list, with a warning.
    """
    return _joined("concat", datasets, None)


@checks_arguments
def mix(datasets: Iterable[Dataset], weights: Any = None) -> Dataset:
    """As ``concat``, but a loader takes each part's share of its rows from that part.

    Each part goes through shuffled passes of its own, which carry on from one epoch to the next, so
    none of its records comes twice before all have come once. The field ``_source`` is the number
    of a row's part. A selection or a split of a mix keeps its weights.

    Args:
        datasets: The parts. One may be a mix itself.
        weights: A number for each part. They need not add up to 1. By default, the parts' sizes.
    """
    if weights is None:
        return _joined("mix", datasets, None)
    refuse_masked(weights, "mix: weights")
    try:
        shares = np.array(widen_bfloat16(as_array(weights)), np.float64)
    except (TypeError, ValueError):
        shares = np.zeros(())
    if shares.ndim != 1:
        raise SpecError(f"mix takes a list of numbers as its weights, not {weights!r:.60}.")
    return _joined("mix", datasets, shares)


def _joined(name: str, datasets: Iterable[Dataset], weights: NDArray[np.float64] | None) -> Dataset:
    parts = list(datasets) if isinstance(datasets, Iterable) else []
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise SpecError(f"{name} takes a list of one or more datasets, not {datasets!r:.80}.")
    handles = np.array([part._handle.value for part in parts], np.uintp)
    shares = (None, 0) if weights is None else (weights.ctypes.data, len(weights))
    data = Dataset(lib.dataset_join, handles.ctypes.data, len(parts), name == "mix", *shares)
    data._opened_in = [part._opened_in for part in parts]
    data._flat_names = frozenset().union(*(part._flat_names for part in parts))
    for warning in data._warnings:
        warnings.warn(warning, stacklevel=4 if name == "mix" else 3)
    return data


@checks_arguments
def from_dataset(
    ds: Any,
    *,
    dtype: Mapping[str, Any] | None = None,
    shape: Mapping[str, Any] | None = None,
    thread_safe: bool = False,
) -> Dataset:
    """Wraps a map-style Python dataset. A loader calls ``ds[i]`` once for each sample.

    An item is a dict, tuple or dataclass, nested at will, of tensors, arrays, Pillow images,
    numbers and strings. A tuple's fields are ``"0"``, ``"1"`` and so on. The fields are inferred
    from 16 items across the dataset: an extent that is the same in all of them is fixed.

    Args:
        ds: It has ``__len__`` and ``__getitem__``.
        dtype: By field, what its values are cast to.
        shape: By field, its shape, with ``None`` for an extent that varies.
        thread_safe: Call ``ds[i]`` from several threads at once. By default calls come one at a
            time, over all such datasets, since they may share an open file or a random generator.
            A loader's ``workers`` do not need it: each has its own copy of ``ds``.
    """
    is_stream = any(cls.__name__ == "IterableDataset" for cls in type(ds).__mro__)
    if is_stream or not (hasattr(ds, "__len__") and hasattr(ds, "__getitem__")):
        raise SpecError(
            f"from_dataset takes a map-style dataset, with len() and [i], not {type(ds).__name__}."
            "\nWrite a stream's records to files, and open those."
        )
    run = _run_unlocked if thread_safe else DatasetLock().run
    types = run(infer_fields, ds)
    for name in {**(dtype or {}), **(shape or {})}:
        if name not in types:
            raise SpecError(f"from_dataset: {unknown_name('field', name, types)}")
    for name, given in (dtype or {}).items():
        named = parse_dtype(given, "from_dataset")
        extents = () if named in STRING_TAGS else types[name].shape
        types[name] = ValueType(named, extents, is_cast=True)
    for name, given in (shape or {}).items():
        types[name] = types[name]._replace(shape=parse_shape(given, "from_dataset"))
    items = ItemSource(ds, types, run)
    fields = encode({name: str(each) for name, each in types.items()})
    records, lib.objects[items.key] = len(ds), items
    return Dataset(lib.python_dataset, items.key, records, fields)


def _run_unlocked(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)
