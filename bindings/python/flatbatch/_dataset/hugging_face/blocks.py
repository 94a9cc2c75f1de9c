"""What has been done to each file's table of a Hugging Face dataset, as options of ``open``.

``datasets`` keeps a list of "replays" with each table that it has mapped, to make it again from the
file. This follows those that only choose, name or convert what the file holds.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

LISTS = ("ListType", "LargeListType")
SAME_VALUES = {"large_string": "string", "large_binary": "binary"}
FLOATS = {"halffloat": "float16", "float": "float32", "double": "float64"}
NUMBERS = FLOATS | {name: name for n in (8, 16, 32, 64) for name in (f"int{n}", f"uint{n}")}


class NotInFiles(Exception):
    """The dataset's values are not those of any file. The message says why."""


@dataclass(frozen=True)
class Column:
    stored_name: str
    stored_type: Any
    type: Any

    def cast(self, to: Any) -> Column:
        # Two conversions in a row may round differently from one.
        if dtypes("", self.stored_type, self.type) and dtypes("", self.type, to):
            raise NotInFiles(f"its column {self.stored_name!r} has been cast twice")
        return replace(self, type=to)


@dataclass
class Block:
    path: str
    columns: dict[str, Column]
    rows: range | None
    """``None`` for all of the file's."""
    stored_features: Mapping[str, Any]


def dtypes(name: str, stored: Any, wanted: Any) -> dict[str, str]:
    """The dtype of each field that must be converted to turn one Arrow type into another."""
    kinds, names = (type(stored).__name__, type(wanted).__name__), (str(stored), str(wanted))
    if (
        stored == wanted
        or names[0] == SAME_VALUES.get(names[1])
        or names[1] == SAME_VALUES.get(names[0])
    ):
        return {}
    if all(each in NUMBERS for each in names):
        return {name: NUMBERS[names[1]]}
    is_fixed = kinds == ("FixedSizeListType",) * 2 and stored.list_size == wanted.list_size
    if is_fixed or all(kind in LISTS for kind in kinds):
        return dtypes(name, stored.value_type, wanted.value_type)
    if kinds == ("StructType",) * 2 and {p.name for p in stored} == {p.name for p in wanted}:
        parts = (dtypes(f"{name}.{p.name}", p.type, wanted.field(p.name).type) for p in stored)
        return {field: dtype for part in parts for field, dtype in part.items()}
    raise NotInFiles(f"a column has been cast from {stored} to {wanted}")


def blocks_of(table: Any, names: list[str]) -> Iterator[Block]:
    """The files that have the columns ``names`` of one of ``datasets``' tables, in order."""
    for row in getattr(table, "blocks", [[table]]):
        if not row[0].num_rows:
            continue
        holders = [each for each in row if set(names) <= set(each.column_names)]
        if not holders:
            raise NotInFiles("its columns come from several tables")
        block = _replayed(holders[0])
        block.columns = {
            name: block.columns[name].cast(table.schema.field(name).type) for name in names
        }
        yield block


def _replayed(table: Any) -> Block:
    if not os.path.isfile(getattr(table, "path", "")):
        raise NotInFiles("a part of it lies in memory")
    pyarrow = import_module("pyarrow")
    with pyarrow.memory_map(table.path) as file:
        schema = pyarrow.ipc.open_stream(file).schema
    columns = {field.name: Column(field.name, field.type, field.type) for field in schema}
    start: int | None = None
    for method, arguments, keywords in table.replays:
        given: Any = [*arguments, *keywords.values(), None][0]
        if method == "slice" and given >= 0:
            start = (start or 0) + int(given)
        else:
            columns = _columns_after(method, given, columns)
    if list(columns) != table.column_names:
        raise NotInFiles("its file has other columns now")
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    rows = None if start is None else range(start, start + table.num_rows)
    return Block(table.path, columns, rows, described.get("info", {}).get("features", {}))


def _columns_after(method: str, given: Any, columns: dict[str, Column]) -> dict[str, Column]:
    """``given`` is the first argument of pyarrow's ``method``."""
    names = list(columns)
    if method in ("replace_schema_metadata", "combine_chunks"):
        return columns
    if method == "cast":
        return {field.name: columns[field.name].cast(field.type) for field in given}
    if method == "rename_columns":
        new = [given.get(name, name) for name in names] if isinstance(given, dict) else given
        return dict(zip(new, columns.values(), strict=True))
    if method in ("select", "drop", "remove_column"):
        listed = [given] if isinstance(given, (str, int)) else given
        chosen = [each if isinstance(each, str) else names[each] for each in listed]
        kept = chosen if method == "select" else [name for name in names if name not in chosen]
        return {name: columns[name] for name in kept}
    raise NotInFiles(f"its table has been changed by {method}()")
