"""The nesting of a user's columns: read once, and rebuilt around each batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import SpecError
from .._expr.expr import Expr, field


class Group(NamedTuple):
    """A dict, tuple, list or dataclass of columns. A plain tuple or list has no ``names``."""

    names: list[str] | None
    members: list[Group | Expr]
    make: Callable[[list[Any]], Any]

    def leaves(self) -> Iterator[Expr]:
        for member in self.members:
            yield from member.leaves() if isinstance(member, Group) else [member]

    def rebuild(self, columns: Iterator[Any]) -> Any:
        """The user's structure, holding the next of ``columns``."""
        return self.make(
            [m.rebuild(columns) if isinstance(m, Group) else next(columns) for m in self.members]
        )


def structure_of(columns: Any) -> Group:
    """Reads ``columns``. One column by itself gives batches that are just that column."""
    top = _read(columns, "columns")
    return top if isinstance(top, Group) else Group(None, [top], lambda values: values[0])


def _read(columns: Any, location: str) -> Group | Expr:
    if isinstance(columns, (str, Expr)):
        return field(columns) if isinstance(columns, str) else columns
    kind = type(columns)
    if isinstance(columns, Mapping):
        return _named_group(dict(columns), dict, location)
    if dataclasses.is_dataclass(kind):
        fields = {f.name: getattr(columns, f.name) for f in dataclasses.fields(kind) if f.init}
        return _named_group(fields, lambda values: kind(**values), location)
    if isinstance(columns, tuple) and hasattr(columns, "_asdict"):
        return _named_group(columns._asdict(), lambda values: kind(**values), location)
    if isinstance(columns, (tuple, list)):
        members = [_read(member, f"{location}[{at}]") for at, member in enumerate(columns)]
        return Group(None, members, tuple if isinstance(columns, tuple) else list)
    hint = "Call the op: it lacks its brackets." if callable(columns) else "Use fb.field(name)."
    raise SpecError(
        f"{location} is {columns!r}, not a field's name, an expression, or a dict, tuple or "
        f"dataclass of them.\n{hint}"
    )


def _named_group(
    members: dict[Any, Any], make: Callable[[dict[Any, Any]], Any], location: str
) -> Group:
    keys, names = list(members), [str(key) for key in members]
    if len(set(names)) < len(names):
        raise SpecError(f"{location} has two keys with one name: {keys!r}.")
    read = [_read(member, f"{location}[{key!r}]") for key, member in members.items()]
    return Group(names, read, lambda values: make(dict(zip(keys, values, strict=True))))


def structure_of_spec(columns: Any) -> Group:
    """The structure of a checked spec's ``columns``: objects give dicts, and lists tuples."""

    def member(entry: Any) -> Group | Expr:
        if isinstance(entry, dict) and "columns" in entry:
            return structure_of_spec(entry["columns"])
        return structure_of_spec(entry) if isinstance(entry, list) else field("")

    if isinstance(columns, list):
        return Group(None, [member(entry) for entry in columns], tuple)
    names, members = list(columns), [member(entry) for entry in columns.values()]
    return Group(names, members, lambda values: dict(zip(names, values, strict=True)))
