"""Writes a user's columns as the ``columns`` and ``values`` of a JSON spec."""

from collections.abc import Mapping
from typing import Any

from .._expr.expr import Expr, count_uses
from .structure import Group


class Beside:
    """A dataset that is passed beside the spec. It is written as its number, and ``arguments``."""

    def __init__(self, data: Any, **arguments: Any) -> None:
        self.data, self.arguments = data, arguments

    def __repr__(self) -> str:
        return ", ".join([repr(self.data), *(f"{k}={v!r}" for k, v in self.arguments.items())])


class SpecWriter:
    """Writes ``columns`` and ``values``. An expression with several uses becomes a value."""

    def __init__(self, structure: Group, order: Mapping[str, dict[str, Any]] = {}) -> None:
        """``order`` has the spec's ``sampler`` and ``batcher``, whose keys may be expressions."""
        keys = [key for entry in order.values() for key in entry.values() if isinstance(key, Expr)]
        self.exprs = [*structure.leaves(), *keys]
        self._uses = count_uses(self.exprs)
        self._names: dict[Expr, str] = {}
        self._values: dict[str, Any] = {}
        columns = self._group(structure)
        entries = {name: self._op_json(entry) for name, entry in order.items()}
        self.spec: dict[str, Any] = {"values": self._values} if self._values else {}
        self.spec |= {"columns": columns, **entries}

    def _group(self, group: Group) -> Any:
        entries = [self._entry(member) for member in group.members]
        return entries if group.names is None else dict(zip(group.names, entries, strict=True))

    def _entry(self, member: Group | Expr) -> Any:
        if isinstance(member, Group):
            entries = self._group(member)
            if member.per_sample:
                return {"per_sample": entries}
            return entries if member.names is None else {"columns": entries}
        if member._input is None and isinstance(member._op.get("field"), str):
            return member._op["field"]
        return self._chain(member, [])

    def _chain(self, expr: Expr, ops: list[dict[str, Any]]) -> dict[str, Any]:
        """The entry for ``expr``, followed by ``ops``."""
        while expr._input is not None and self._uses[expr] == 1:
            ops, expr = [self._op_json(expr._op), *ops], expr._input
        tail = {"ops": ops} if ops else {}
        if expr._input is None and (self._uses[expr] == 1 or "field" in expr._op):
            return {**self._op_json(expr._op), **tail}
        if expr not in self._names:
            op = self._op_json(expr._op)
            entry = op if expr._input is None else self._chain(expr._input, [op])
            self._names[expr] = f"{op.get('op', next(iter(op)))}_{len(self._names)}"
            self._values[self._names[expr]] = entry
        return {"value": self._names[expr], **tail}

    def _op_json(self, op: dict[str, Any]) -> dict[str, Any]:
        """``op``, with entries for the expressions among its arguments."""
        return {name: self._argument_json(given) for name, given in op.items()}

    def _argument_json(self, given: Any) -> Any:
        if isinstance(given, dict):
            return self._op_json(given)
        if isinstance(given, list):
            return [self._entry(each) if isinstance(each, Expr) else each for each in given]
        return self._entry(given) if isinstance(given, Expr) else given
