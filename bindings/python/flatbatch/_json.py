"""Arguments as people pass them, turned into plain JSON."""

import enum
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import SpecError


def as_json(value: Any, name: str) -> Any:
    """``value`` in JSON's own types. ``name`` is what an error calls it."""
    if isinstance(value, enum.Enum):
        return as_json(value.value, name)
    if isinstance(value, float) and not math.isfinite(value):
        raise SpecError(f"{name} is {value}, not a finite number.")
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: as_json(item, f"{name}: {key}") for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(item, name) for item in value]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if any(value is kind for kind in (bool, int, float, str)):
        return value.__name__
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    if hasattr(value, "tolist"):
        return as_json(value.tolist(), name)
    raise SpecError(f"{name} is {value!r}, which is not a number, a string or a list of them.")


def dtype_name(dtype: Any) -> Any:
    """``dtype``, where Python's ``int``, ``float`` and ``bool`` mean what they do to NumPy."""
    return np.dtype(dtype).name if any(dtype is kind for kind in (int, float, bool)) else dtype


def constant(value: Any, name: str) -> Any:
    """A number, text, bytes or an array, in the form that a spec has for constants."""
    if isinstance(value, str):
        return value
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"hex": value.hex()}
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise SpecError(f"{name} takes a number, text, bytes or an array, not {value!r:.60}.")
    if array.size and np.isfinite(array).all():
        return array.tolist()
    values = [each if math.isfinite(each) else str(each) for each in array.ravel().tolist()]
    return {"shape": array.shape, "values": values}


def encode(value: Any) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 40, 0) : error.end + 20]
        message = f"a name is not UTF-8, in {near!r}.\nRename it, or reach it through a link."
        raise SpecError(message) from None
