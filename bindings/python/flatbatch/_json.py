"""Arguments as people pass them, turned into plain JSON."""

import enum
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import SpecError


def plain(value: Any, name: str) -> Any:
    """``value`` in JSON's own types. ``name`` says whose it is, for the error."""
    if isinstance(value, enum.Enum):
        return plain(value.value, name)
    if isinstance(value, float) and not math.isfinite(value):
        raise SpecError(f"{name} is {value}, not a finite number.")
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: plain(item, f"{name}: {key}") for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, name) for item in value]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if type(value).__module__ == "torch" and type(value).__name__ == "dtype":
        return str(value).removeprefix("torch.")
    if hasattr(value, "tolist"):
        return plain(value.tolist(), name)
    raise SpecError(f"{name} is {value!r}, which is not a number, a string or a list of them.")


def encode(value: Any) -> bytes:
    try:
        return json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 40, 0) : error.end + 20]
        message = f"a name is not UTF-8, in {near!r}.\nRename it, or reach it through a link."
        raise SpecError(message) from None
