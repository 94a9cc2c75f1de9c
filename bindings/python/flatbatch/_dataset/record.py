"""One record as Python objects, undecoded."""

import ctypes
import json
from collections.abc import Container
from typing import Any

from .._native import flattened, lib


class Nested(dict[str, Any]):
    """A record with dicts in it, which can also be indexed by its fields' dotted names."""

    def __missing__(self, name: Any) -> Any:
        value: Any = self
        for key in str(name).split("."):
            if not isinstance(value, dict) or key not in value:
                raise KeyError(name)
            value = value[key]
        return value


def read_record(data: lib.DatasetHandle, index: int, flat_names: Container[str]) -> dict[str, Any]:
    """The record at ``index``. Dots in ``flat_names`` do not stand for nesting."""
    handle = lib.RecordHandle()
    lib.dataset_record(data, index, ctypes.byref(handle))
    buffers = lib.Record.from_address(handle.value or 0)
    fields = json.loads(buffers.description)
    names = {field["name"] for field in fields}
    record = Nested()
    for field in fields:
        name, inner = field["name"], record
        *outer, last = name.split(".") if field["nested"] and name not in flat_names else [name]
        if any(".".join(outer[: depth + 1]) in names for depth in range(len(outer))):
            outer, last = [], name
        for key in outer:
            inner = inner.setdefault(key, {})
        stored = lib.copy_bytes(buffers.data + field["start"], field["size"])
        inner[last] = flattened.read(stored)[0]
    return dict(record) if record.keys() == names else record
