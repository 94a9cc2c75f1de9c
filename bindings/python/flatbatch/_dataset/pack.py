"""A call of ``Dataset.pack``, which a packed dataset keeps so that it can be pickled."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from .._errors import SpecError
from .._expr.expr import Expr, as_expr, count_uses
from .._pipeline.pipeline import Pipeline
from .._pipeline.spec import SpecWriter
from .._pipeline.structure import structure_of
from .._user.map_op import MapFunction
from .._user.workers.pool import check_options

if TYPE_CHECKING:
    from .dataset import Dataset


class PackCall:
    def __init__(self, data: Dataset, columns: Any, arguments: dict[str, Any]) -> None:
        self.data, self.columns, self.arguments = data, _by_name(columns), arguments

    def maps(self) -> list[MapFunction]:
        functions = (expr._op.get("fn") for expr in count_uses(self.columns.values()))
        return [function for function in functions if isinstance(function, MapFunction)]

    def run(self, open_source: Callable[..., Dataset], workers: int = 0) -> Dataset:
        for function in self.maps():
            if function.key is None:
                raise SpecError(
                    f"pack: map {function} may give another value each time, but a pack is "
                    'computed once.\nPromise that it is pure, with key="v1".'
                )
        written = SpecWriter(structure_of(self.columns))
        pipeline = Pipeline(self.data, written.exprs)
        pipeline.workers = check_options(workers, None, None)
        source = {"pack": {"dataset": 0}, **pipeline.resolved(written.spec), **self.arguments}
        if pipeline.beside:
            raise SpecError("pack: its columns draw random records.\nPut those in the loader's.")
        if workers and not pipeline.calls_python:
            warnings.warn("workers has no effect: this pack runs no Python.", stacklevel=4)
        calls, ops = pipeline.new_calls(), list(pipeline.map_ops.values())
        try:
            with calls.running() if calls else nullcontext():
                packed = open_source(source, [self.data], ops, calls, stacklevel=5)
        except SpecError:
            pipeline.raise_probe_errors()
            raise
        packed._opened_in = [self]
        return packed


def _by_name(columns: Any) -> dict[str, Expr]:
    if isinstance(columns, Mapping):
        return {str(name): as_expr(column, "pack") for name, column in columns.items()}
    listed = columns if isinstance(columns, (list, tuple)) else [columns]
    exprs = [as_expr(column, "pack") for column in listed]
    if not all(isinstance(expr._op.get("field"), str) for expr in exprs):
        raise SpecError(
            f"pack needs a name for each of its columns, but got {columns!r:.80}.\n"
            'Give a dict, as in {"input_ids": expr}.'
        )
    return {expr._op["field"]: expr for expr in exprs}
