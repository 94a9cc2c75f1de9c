"""``from_dataset``: the items of a map-style Python dataset as records."""

from __future__ import annotations

import dataclasses
import numbers
import struct
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from types import FrameType
from typing import Any

from . import _kinds, _native
from ._calls import Callee
from ._dataset import Dataset
from ._dataset_lock import DatasetLock
from ._errors import SpecError, checks_arguments, unknown
from ._json import encode
from ._kinds import STRINGS, Kind
from ._tracing import tracing_calls

# The items that the fields are learnt from.
EXAMPLES = 16
# The functions that set torch's global generator, by module and name.
SEEDERS = {("torch.random", "manual_seed"), ("torch.random", "set_rng_state")}

_alive: weakref.WeakSet[_Items] = weakref.WeakSet()


@checks_arguments
def from_dataset(
    ds: Any,
    *,
    dtype: Mapping[str, Any] | None = None,
    shape: Mapping[str, Any] | None = None,
    thread_safe: bool = False,
) -> Dataset:
    """Wraps a map-style Python dataset. ``ds[i]`` runs on the loader's threads, once a sample.

    An item is a dict, tuple or dataclass, nested at will, of tensors, arrays, Pillow images,
    numbers and strings. A tuple's fields are ``"0"``, ``"1"`` and so on. The fields are learnt from
    16 items across the dataset: an extent that is the same in all of them is fixed.

    Args:
        ds: It has ``__len__`` and ``__getitem__``.
        dtype: By field, what its values are cast to.
        shape: By field, its shape, with ``None`` for an extent that varies.
        thread_safe: Call ``ds[i]`` from several threads at once. By default calls come one at a
            time, over all such datasets, since they may share an open file or a random generator.
    """
    is_stream = any(kind.__name__ == "IterableDataset" for kind in type(ds).__mro__)
    if is_stream or not (hasattr(ds, "__len__") and hasattr(ds, "__getitem__")):
        raise SpecError(
            f"from_dataset takes a map-style dataset, with len() and [i], not {type(ds).__name__}."
            "\nWrite a stream's records to files, and open those."
        )
    run = _run_at_once if thread_safe else DatasetLock().run
    kinds = run(_learn, ds)
    for name in {**(dtype or {}), **(shape or {})}:
        if name not in kinds:
            raise SpecError(f"from_dataset: {unknown('field', name, kinds)}")
    for name, given in (dtype or {}).items():
        named = _kinds.named_dtype(given, "from_dataset")
        kinds[name] = Kind(named, () if named in STRINGS else kinds[name].shape, is_cast=True)
    for name, given in (shape or {}).items():
        kinds[name] = kinds[name]._replace(shape=_kinds.named_shape(given, "from_dataset"))
    items = _Items(ds, kinds, run)
    fields = encode({name: str(kind) for name, kind in kinds.items()})
    records, _native.kept[items.key] = len(ds), items
    return Dataset(_native.dataset, items.key, records, fields)


def may_call_python(data: Dataset) -> bool:
    """Whether ``data`` may be, or be made of, a ``from_dataset``. One that has a spec is not."""
    return bool(_alive) and _native.dataset_source(data._handle) is None


def _run_at_once(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)


def _learn(ds: Any) -> dict[str, Kind]:
    examples: dict[str, list[Any]] = {}
    last, failed, seeders = len(ds) - 1, [], set()

    def note_seeder(frame: FrameType) -> None:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in SEEDERS:
            seeders.add(frame.f_code.co_name)

    for index in sorted({last * k // (EXAMPLES - 1) for k in range(EXAMPLES)} if last >= 0 else ()):
        try:
            # One item is watched, and not the first, which may load all the others.
            with tracing_calls(note_seeder) if index == last else nullcontext():
                fields = list(_fields(ds[index]))
        except Exception:
            # It is left to its batch.
            failed.append(index)
            continue
        for name, value in fields:
            examples.setdefault(name, []).append(value)
    if failed and not examples:
        # Nothing can be learnt, so the exception comes now.
        ds[failed[0]]
    kinds = {name: _kinds.of_all(values) for name, values in examples.items()}
    if unfit := [name for name, kind in kinds.items() if kind is None]:
        message = f"from_dataset leaves out the fields {unfit}: no column can hold their values."
        warnings.warn(message, stacklevel=5)
    if seeders:
        warnings.warn(
            f"ds[i] calls torch.{min(seeders)}, and so sets a generator that your training step "
            "and any map share: they disturb its draws, and it resets theirs.\nDraw from a "
            "torch.Generator of its own, or move an image and its mask together with follow().",
            stacklevel=5,
        )
    return {name: kind for name, kind in kinds.items() if kind}


def _fields(item: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in ``item`` that is no container, with its dotted name."""
    members: Any
    if isinstance(item, Mapping):
        members = item.items()
    elif isinstance(item, tuple) and hasattr(item, "_asdict"):
        members = item._asdict().items()
    elif dataclasses.is_dataclass(item):
        members = ((field.name, getattr(item, field.name)) for field in dataclasses.fields(item))
    elif isinstance(item, (tuple, list)) and (not prefix or _is_group(item)):
        members = enumerate(item)
    else:
        yield prefix[:-1] or "0", item
        return
    for key, member in members:
        yield from _fields(member, f"{prefix}{key}.")


def _is_group(listed: tuple[Any, ...] | list[Any]) -> bool:
    """Whether a nested list or tuple holds several fields, and is not one array."""
    if isinstance(listed, tuple):
        return not all(isinstance(each, (numbers.Number, tuple, list)) for each in listed)
    # Views of several sizes, and captions. A list of dicts has a length of its own in each item.
    kinds = [_kinds.of_one(each) for each in listed[:1] if not isinstance(each, (tuple, list))]
    if not kinds or kinds[0] is None:
        return False
    if kinds[0].mode or kinds[0].dtype in STRINGS:
        return True
    return bool(kinds[0].shape) and len({getattr(each, "shape", None) for each in listed}) > 1


class _Items(Callee):
    def __init__(self, ds: Any, kinds: dict[str, Kind], run: Callable[..., Any]) -> None:
        super().__init__()
        _alive.add(self)
        self._ds, self._run = ds, run
        remedy = "Tell from_dataset what fits every item, as in shape={%r: (None, 4)} or dtype=."
        self._fields = [(name, kind, remedy % name) for name, kind in kinds.items()]
        self._starts = struct.Struct(f"{len(kinds)}Q")

    def answer(self, number: int, given: bytearray) -> bytes:
        # The item is copied under the lock too: it may be a reused buffer, or a lazy image.
        flat: bytes = self._run(self._flattened_item, number)
        return flat

    def _flattened_item(self, number: int) -> bytes:
        values = dict(_fields(self._ds[number]))
        starts, pieces, end = [], [], self._starts.size
        for name, kind, remedy in self._fields:
            starts.append(end)
            own = kind.flatten(values.get(name), remedy)
            end += sum(map(len, own))
            pieces += own
        return b"".join([self._starts.pack(*starts), *pieces])
