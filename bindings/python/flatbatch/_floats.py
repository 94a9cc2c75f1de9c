"""``normalize`` and ``to_float``, taken off the end of a column to be done on the GPU."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._native import DENSE

Spec = dict[str, Any]
# It changes no pixel and no draw, but makes an image of an array, as the ops that it replaces do.
AS_IMAGE = {"op": "random_horizontal_flip", "p": 0}


class Floats(NamedTuple):
    """The map ``level * gain + offset``, with one number or one for each channel."""

    gain: Any
    offset: Any
    dtype: str

    def on(self, device: Any) -> Floats:
        import torch

        gain, offset = (
            torch.tensor(term, dtype=torch.float32).reshape(-1, 1, 1).to(device)
            for term in (self.gain, self.offset)
        )
        return Floats(gain, offset, self.dtype)

    def apply(self, levels: Any) -> Any:
        import torch

        result = torch.empty_like(levels, dtype=getattr(torch, self.dtype))
        return torch.addcmul(self.offset, levels, self.gain, out=result)


def deferred(spec: Spec, describe: Callable[[Spec], Any]) -> tuple[Spec, dict[int, Floats]]:
    """``spec`` with uint8 in place of floats where it can be, and what is left to do, by column.

    ``describe`` checks a spec, and tells its columns.
    """
    whole = describe(spec)["columns"]
    dense = [index for index, column in enumerate(whole) if column["layout"] == DENSE]
    tried, taken = _without_floats(spec, dense)
    sent = describe(tried)["columns"]
    spec, taken = _without_floats(spec, [i for i in taken if sent[i]["dtype"] == "uint8"])
    floats = {}
    for index, op in taken.items():
        mean, std = (np.atleast_1d(op.get(*key)) for key in (("mean", 0.0), ("std", 1.0)))
        floats[index] = Floats(1 / (255.0 * std), -mean / std, whole[index]["dtype"])
    return spec, floats


def _without_floats(spec: Spec, columns: Collection[int]) -> tuple[Spec, dict[int, Spec]]:
    """``spec`` without the float ops that end these columns, and the last such op of each."""
    taken: dict[int, Spec] = {}
    spec = copy.deepcopy(spec)
    for index, entry in enumerate(_entries(spec["columns"])):
        op = _take_floats(entry, spec.get("values", {})) if index in columns else None
        if op:
            taken[index] = op
            entry.setdefault("ops", []).append(AS_IMAGE)
    return spec, taken


def _take_floats(entry: Any, values: Spec) -> Spec | None:
    """Takes away the float ops that end ``entry``, and gives the last of them."""
    if not isinstance(entry, dict):
        return None
    if entry.get("ops"):
        return next(reversed(_pop_floats(entry)), None)
    if "stack" in entry:
        members, tried = copy.deepcopy((entry["stack"], values))
        ops = [_take_floats(member, tried) for member in members]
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
    levels = f"{entry['value']} as levels {len(values)}"
    values[entry["value"]], values[levels] = {"value": levels, "ops": floats}, shared
    entry["value"] = levels
    return floats[-1]


def _pop_floats(entry: Spec) -> list[Spec]:
    ops, floats = entry.get("ops", []), []
    while ops and ops[-1]["op"] in ("normalize", "to_float"):
        floats.append(ops.pop())
    return floats[::-1]


def _entries(group: Any) -> Iterator[Any]:
    """Each column of a checked spec, in the library's order."""
    for entry in group.values() if isinstance(group, dict) else group:
        if isinstance(entry, dict) and "columns" in entry:
            yield from _entries(entry["columns"])
        else:
            yield from _entries(entry) if isinstance(entry, list) else [entry]
