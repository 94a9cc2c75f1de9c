"""``normalize`` and ``to_float``, moved from the end of a column to the GPU."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._native.lib import DENSE

Spec = dict[str, Any]
# A no-op that draws nothing, but turns an array into an image, as the removed ops did.
AS_IMAGE = {"op": "random_horizontal_flip", "p": 0}


class Normalizer(NamedTuple):
    """The map ``pixel * gain + offset``, with one number or one for each channel."""

    gain: Any
    offset: Any
    dtype: str

    def to(self, device: Any) -> Normalizer:
        import torch

        gain, offset = (
            torch.tensor(term, dtype=torch.float32).reshape(-1, 1, 1).to(device)
            for term in (self.gain, self.offset)
        )
        return Normalizer(gain, offset, self.dtype)

    def apply(self, pixels: Any) -> Any:
        import torch

        result = torch.empty_like(pixels, dtype=getattr(torch, self.dtype))
        return torch.addcmul(self.offset, pixels, self.gain, out=result)


def defer_normalize(
    spec: Spec, describe: Callable[[Spec], Any]
) -> tuple[Spec, dict[int, Normalizer]]:
    """``spec`` with uint8 columns instead of floats where possible, and a normalizer for each.

    ``describe`` checks a spec, and describes its columns.
    """
    original = describe(spec)["columns"]
    dense = [index for index, column in enumerate(original) if column["layout"] == DENSE]
    tried, removed = _without_floats(spec, dense)
    stripped = describe(tried)["columns"]
    spec, removed = _without_floats(spec, [i for i in removed if stripped[i]["dtype"] == "uint8"])
    normalizers = {}
    for index, op in removed.items():
        mean, std = (np.atleast_1d(op.get(*key)) for key in (("mean", 0.0), ("std", 1.0)))
        normalizers[index] = Normalizer(1 / (255.0 * std), -mean / std, original[index]["dtype"])
    return spec, normalizers


def _without_floats(spec: Spec, columns: Collection[int]) -> tuple[Spec, dict[int, Spec]]:
    """``spec`` without the float ops that end these columns, and the last such op of each."""
    removed: dict[int, Spec] = {}
    spec = copy.deepcopy(spec)
    for index, entry in enumerate(_entries(spec["columns"])):
        op = _remove_floats(entry, spec.get("values", {})) if index in columns else None
        if op:
            removed[index] = op
            entry.setdefault("ops", []).append(AS_IMAGE)
    return spec, removed


def _remove_floats(entry: Any, values: Spec) -> Spec | None:
    """Removes the float ops that end ``entry``, and gives the last of them."""
    if not isinstance(entry, dict):
        return None
    if entry.get("ops"):
        return next(reversed(_pop_floats(entry)), None)
    if "stack" in entry:
        members, tried = copy.deepcopy((entry["stack"], values))
        ops = [_remove_floats(member, tried) for member in members]
        if not all(op == ops[0] for op in ops):
            return None
        entry["stack"] = members
        values.update(tried)
        return ops[0]
    # A value keeps its floats for its other uses, such as being followed, and is split in two.
    shared = values.get(entry.get("value", ""))
    floats = _pop_floats(shared) if isinstance(shared, dict) else []
    if not floats:
        return None
    uint8_name = f"{entry['value']} as levels {len(values)}"
    values[entry["value"]], values[uint8_name] = {"value": uint8_name, "ops": floats}, shared
    entry["value"] = uint8_name
    return floats[-1]


def _pop_floats(entry: Spec) -> list[Spec]:
    ops, floats = entry.get("ops", []), []
    while ops and ops[-1]["op"] in ("normalize", "to_float"):
        floats.append(ops.pop())
    return floats[::-1]


def _entries(group: Any) -> Iterator[Any]:
    """Each column of a checked spec, in the library's order."""
    for entry in group.values() if isinstance(group, dict) else group:
        if isinstance(entry, dict) and entry.keys() & {"columns", "per_sample"}:
            yield from _entries(*entry.values())
        else:
            yield from _entries(entry) if isinstance(entry, list) else [entry]
