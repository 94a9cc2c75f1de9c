"""The source of ``from_dataset``: the items of a map-style Python dataset as records."""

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

from .._native import lib
from .callbacks import Callback
from .tracing import tracing_calls
from .value_type import STRING_TAGS, ValueType, common_type, type_of

# How many items the fields' types are inferred from.
MAX_EXAMPLES = 16
# The functions that set torch's global generator, by module and name.
SEEDERS = {("torch.random", "manual_seed"), ("torch.random", "set_rng_state")}

_live_sources: weakref.WeakSet[ItemSource] = weakref.WeakSet()


def may_call_python(data: lib.DatasetHandle) -> bool:
    """Whether ``data`` may be, or be made of, a ``from_dataset``. One that has a spec is not."""
    return bool(_live_sources) and lib.dataset_source(data) is None


def infer_fields(ds: Any) -> dict[str, ValueType]:
    """Each field's type, from some of the items. It warns at the caller of ``from_dataset``."""
    examples: dict[str, list[Any]] = {}
    last, failed, seeders = len(ds) - 1, [], set()

    def note_seeder(frame: FrameType) -> None:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in SEEDERS:
            seeders.add(frame.f_code.co_name)

    evenly_spaced = {last * k // (MAX_EXAMPLES - 1) for k in range(MAX_EXAMPLES)}
    for index in sorted(evenly_spaced) if last >= 0 else ():
        try:
            # Only one item is traced, and not the first, which may load all the others.
            with tracing_calls(note_seeder) if index == last else nullcontext():
                fields = list(_leaf_values(ds[index]))
        except Exception:
            # It is raised again when its batch is made.
            failed.append(index)
            continue
        for name, value in fields:
            examples.setdefault(name, []).append(value)
    if failed and not examples:
        # Nothing can be inferred, so raise the user's exception now.
        ds[failed[0]]
    types = {name: common_type(values) for name, values in examples.items()}
    if omitted := [name for name, each in types.items() if each is None]:
        message = f"from_dataset leaves out the fields {omitted}: no column can hold their values."
        warnings.warn(message, stacklevel=5)
    if seeders:
        warnings.warn(
            f"ds[i] calls torch.{min(seeders)}, and so sets a generator that your training step "
            "and any map share: they disturb its draws, and it resets theirs.\nDraw from a "
            "torch.Generator of its own, or move an image and its mask together with follow().",
            stacklevel=5,
        )
    return {name: each for name, each in types.items() if each}


def _leaf_values(item: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in ``item`` that is not a container, with its dotted name."""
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
        yield from _leaf_values(member, f"{prefix}{key}.")


def _is_group(listed: tuple[Any, ...] | list[Any]) -> bool:
    """Whether a nested list or tuple holds several fields, and is not one array."""
    if isinstance(listed, tuple):
        return not all(isinstance(each, (numbers.Number, tuple, list)) for each in listed)
    # Views of several sizes, and captions. A list of dicts has a length of its own in each item.
    types = [type_of(each) for each in listed[:1] if not isinstance(each, (tuple, list))]
    if not types or types[0] is None:
        return False
    if types[0].mode or types[0].dtype in STRING_TAGS:
        return True
    return bool(types[0].shape) and len({getattr(each, "shape", None) for each in listed}) > 1


class ItemSource(Callback):
    """Answers with ``ds[i]``: the offset of each field, and then their flattened values."""

    def __init__(self, ds: Any, types: dict[str, ValueType], run: Callable[..., Any]) -> None:
        super().__init__()
        _live_sources.add(self)
        self._ds, self._run = ds, run
        remedy = "Tell from_dataset what fits every item, as in shape={%r: (None, 4)} or dtype=."
        self._fields = [(name, each, remedy % name) for name, each in types.items()]
        self._starts = struct.Struct(f"{len(types)}Q")

    def answer(self, number: int, given: bytearray) -> bytes:
        # The item is copied under the lock too: it may be a reused buffer, or a lazy image.
        flat: bytes = self._run(self._flattened_item, number)
        return flat

    def _flattened_item(self, number: int) -> bytes:
        values = dict(_leaf_values(self._ds[number]))
        starts, pieces, end = [], [], self._starts.size
        for name, value_type, remedy in self._fields:
            starts.append(end)
            flat = value_type.flatten(values.get(name), remedy)
            end += sum(map(len, flat))
            pieces += flat
        return b"".join([self._starts.pack(*starts), *pieces])
