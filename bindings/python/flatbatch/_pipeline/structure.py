"""The nesting of a user's columns: read once, and rebuilt around each batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .._errors import SpecError
from .._expr.expr import Expr, field, part_names


class Group(NamedTuple):
    """A dict, tuple, list or dataclass of columns. A plain tuple or list has no ``names``."""

    names: list[str] | None
    members: list[Group | Expr]
    make: Callable[[list[Any]], Any]
    # Whether a batch has a list in its place, with one such group for each sample.
    per_sample: bool = False

    def leaves(self) -> Iterator[Expr]:
        for member in self.members:
            yield from member.leaves() if isinstance(member, Group) else [member]

    def rebuild(self, columns: Iterator[Any], described: Iterator[Mapping[str, Any]]) -> Any:
        """The user's structure, holding the next of ``columns``, which are so ``described``."""
        if self.per_sample:
            rows = [_rows(next(columns), next(described)["views"]) for _ in self.leaves()]
            return [self._filled(iter(sample)) for sample in zip(*rows, strict=True)]
        members = []
        for member in self.members:
            if isinstance(member, Group):
                members.append(member.rebuild(columns, described))
            else:
                members.append(next(columns))
                next(described)
        return self.make(members)

    def _filled(self, values: Iterator[Any]) -> Any:
        return self.make(
            [m._filled(values) if isinstance(m, Group) else next(values) for m in self.members]
        )


def _rows(column: Any, views: int | None) -> list[Any]:
    """Each sample's part of a column, without a copy of any numbers."""
    if not hasattr(column, "shape"):
        return list(column)
    column = column if views is None else column.swapaxes(0, 1)
    if hasattr(column, "unbind"):
        return list(column.unbind())
    return [column[row, ...] for row in range(len(column))]


@dataclasses.dataclass(frozen=True, repr=False)
class PerSample:
    """What ``per_sample`` gives."""

    columns: Any

    def __repr__(self) -> str:
        return f"per_sample({self.columns!r})"


def per_sample(columns: Any) -> PerSample:
    """Columns that a batch has as a list, with a dict for each sample, as detectors take targets.

    ``columns`` is a dict, tuple or dataclass of columns, or ``fb.objects`` for all of their parts.
    A sample's tensors are views of the batch's, on its device.
    """
    if isinstance(columns, Expr) and (names := part_names(columns)):
        columns = {name: columns[name] for name in names}
    if isinstance(columns, (str, Expr)):
        raise SpecError(
            f"per_sample takes a dict of columns, or objects, not {columns!r:.80}.\n"
            'For a list of one ragged column\'s rows, give the loader ragged="list".'
        )
    return PerSample(columns)


def _as_per_sample(group: Group | Expr, location: str) -> Group:
    def groups(group: Group) -> Iterator[Group]:
        yield group
        for member in group.members:
            yield from groups(member) if isinstance(member, Group) else []

    assert isinstance(group, Group)
    if any(each.per_sample for each in groups(group)):
        raise SpecError(f"{location} has per_sample within per_sample.\nKeep only the outer one.")
    if not any(True for _ in group.leaves()):
        raise SpecError(f"{location} is per_sample of no columns.\nGive it at least one.")
    return group._replace(per_sample=True)


def structure_of(columns: Any) -> Group:
    """Reads ``columns``. One column by itself gives batches that are just that column."""
    top = _read(columns, "columns")
    if isinstance(top, Group) and not top.per_sample:
        return top
    return Group(None, [top], lambda values: values[0])


def _read(columns: Any, location: str) -> Group | Expr:
    if isinstance(columns, (str, Expr)):
        return field(columns) if isinstance(columns, str) else columns
    if isinstance(columns, PerSample):
        return _as_per_sample(_read(columns.columns, location), location)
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
        if isinstance(entry, dict) and "per_sample" in entry:
            return _as_per_sample(structure_of_spec(entry["per_sample"]), "the spec")
        return structure_of_spec(entry) if isinstance(entry, list) else field("")

    if isinstance(columns, list):
        return Group(None, [member(entry) for entry in columns], tuple)
    names, members = list(columns), [member(entry) for entry in columns.values()]
    return Group(names, members, lambda values: dict(zip(names, values, strict=True)))
