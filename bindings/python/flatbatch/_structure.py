"""The nesting of a user's columns: written into a spec, and rebuilt around each batch."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ._errors import SpecError
from ._expr import Expr, field


class Group(NamedTuple):
    """A dict, tuple, list or dataclass of columns. ``names`` is ``None`` where positions serve."""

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


def _read(columns: Any, place: str) -> Group | Expr:
    if isinstance(columns, (str, Expr)):
        return field(columns) if isinstance(columns, str) else columns
    kind = type(columns)
    if isinstance(columns, Mapping):
        return _named(dict(columns), dict, place)
    if dataclasses.is_dataclass(kind):
        fields = {f.name: getattr(columns, f.name) for f in dataclasses.fields(kind) if f.init}
        return _named(fields, lambda values: kind(**values), place)
    if isinstance(columns, tuple) and hasattr(columns, "_asdict"):
        return _named(columns._asdict(), lambda values: kind(**values), place)
    if isinstance(columns, (tuple, list)):
        members = [_read(member, f"{place}[{at}]") for at, member in enumerate(columns)]
        return Group(None, members, tuple if isinstance(columns, tuple) else list)
    hint = "Call the op: it lacks its brackets." if callable(columns) else "Use fb.field(name)."
    raise SpecError(
        f"{place} is {columns!r}, not a field's name, an expression, or a dict, tuple or "
        f"dataclass of them.\n{hint}"
    )


def _named(members: dict[Any, Any], make: Callable[[dict[Any, Any]], Any], place: str) -> Group:
    keys, names = list(members), [str(key) for key in members]
    if len(set(names)) < len(names):
        raise SpecError(f"{place} has two keys with one name: {keys!r}.")
    read = [_read(member, f"{place}[{key!r}]") for key, member in members.items()]
    return Group(names, read, lambda values: make(dict(zip(keys, values, strict=True))))


def structure_of_spec(columns: Any) -> Group:
    """The structure of a checked spec's ``columns``: objects give dicts, and lists tuples."""
    return structure_of(_outline(columns))


def _outline(group: Any) -> Any:
    def member(entry: Any) -> Any:
        if isinstance(entry, dict) and "columns" in entry:
            return _outline(entry["columns"])
        return _outline(entry) if isinstance(entry, list) else ""

    if isinstance(group, list):
        return tuple(map(member, group))
    return {name: member(entry) for name, entry in group.items()}


class SpecWriter:
    """Writes ``columns`` and ``values``. An expression with several uses becomes a value."""

    def __init__(self, structure: Group) -> None:
        self._uses: Counter[Expr] = Counter()
        waiting = list(structure.leaves())
        while waiting:
            expr = waiting.pop()
            self._uses[expr] += 1
            if self._uses[expr] == 1:
                waiting += expr._sources()
        self._names: dict[Expr, str] = {}
        self._values: dict[str, Any] = {}
        columns = self._group(structure)
        self.spec = {"values": self._values} if self._values else {}
        self.spec["columns"] = columns

    def _group(self, group: Group) -> Any:
        entries = [self._entry(member) for member in group.members]
        return entries if group.names is None else dict(zip(group.names, entries, strict=True))

    def _entry(self, member: Group | Expr) -> Any:
        if isinstance(member, Group):
            return (
                {"columns": self._group(member)}
                if member.names is not None
                else self._group(member)
            )
        if member._input is None and isinstance(member._op.get("field"), str):
            return member._op["field"]
        return self._chain(member, [])

    def _chain(self, expr: Expr, ops: list[dict[str, Any]]) -> dict[str, Any]:
        """The entry for ``expr``, followed by ``ops``."""
        while expr._input is not None and self._uses[expr] == 1:
            ops, expr = [self._written(expr._op), *ops], expr._input
        tail = {"ops": ops} if ops else {}
        if expr._input is None and (self._uses[expr] == 1 or "field" in expr._op):
            return {**self._written(expr._op), **tail}
        if expr not in self._names:
            op = self._written(expr._op)
            entry = op if expr._input is None else self._chain(expr._input, [op])
            self._names[expr] = f"{op.get('op', next(iter(op)))}_{len(self._names)}"
            self._values[self._names[expr]] = entry
        return {"value": self._names[expr], **tail}

    def _written(self, op: dict[str, Any]) -> dict[str, Any]:
        """``op``, with entries for the expressions among its arguments."""

        def written(given: Any) -> Any:
            if isinstance(given, list):
                return [self._entry(each) if isinstance(each, Expr) else each for each in given]
            return self._entry(given) if isinstance(given, Expr) else given

        return {name: written(given) for name, given in op.items()}
