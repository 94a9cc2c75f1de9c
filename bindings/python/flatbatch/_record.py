"""One record as Python objects, undecoded."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Container
from typing import Any

from . import _flattened, _native


class Nested(dict[str, Any]):
    """A record with dicts in it, which also answers to its fields' dotted names."""

    def __missing__(self, name: Any) -> Any:
        value: Any = self
        for key in str(name).split("."):
            if not isinstance(value, dict) or key not in value:
                raise KeyError(name)
            value = value[key]
        return value


def read(data: _native.DatasetHandle, place: int, literal: Container[str]) -> dict[str, Any]:
    """The record at ``place``. The dots of the names in ``literal`` do not stand for nesting."""
    handle = _native.RecordHandle()
    _native.record(data, place, ctypes.byref(handle))
    buffers = _native.Record.from_address(handle.value or 0)
    fields = json.loads(buffers.description)
    names = {field["name"] for field in fields}
    record = Nested()
    for field in fields:
        name, inner = field["name"], record
        *outer, last = name.split(".") if field["nested"] and name not in literal else [name]
        if any(".".join(outer[: depth + 1]) in names for depth in range(len(outer))):
            outer, last = [], name
        for key in outer:
            inner = inner.setdefault(key, {})
        stored = _native.copied(buffers.data + field["start"], field["size"])
        inner[last] = _flattened.read(stored)[0]
    return dict(record) if record.keys() == names else record
