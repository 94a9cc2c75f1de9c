"""Makes native loaders, with an op for each Python function among their columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from ctypes import addressof, byref, sizeof
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import SpecError
from .._expr.expr import Expr, count_uses
from .._json import encode
from .._native import lib
from .._native.export import exporter, to_numpy
from .._native.interrupt import interruptibly
from .._user import callbacks, dataset_lock
from .._user.calls import Calls
from .._user.items import may_call_python
from .._user.map_op import MapFunction, MapOp
from .._user.torchvision import TransformError
from .._user.workers.pool import Options
from .spec import Beside, SpecWriter
from .structure import structure_of

if TYPE_CHECKING:
    from .._dataset.dataset import Dataset

# The most records that a function is called on to infer the type of its result.
MAX_PROBES = 16
# Python handles Ctrl-C only between native calls, so a wait is made of short ones.
WAIT_MS = 50
# Options for reading a whole dataset on this rank, and only on demand.
UNDISTRIBUTED = {"rank": 0, "world_size": 1, "prefetch": 0}


class Pipeline:
    """What a native loader needs that its JSON cannot hold: datasets, and the ops of ``map``."""

    def __init__(self, data: Dataset, columns: Iterable[Expr] = (), order: int = 0) -> None:
        """``order`` has the flags of ``lib`` for orders that a spec cannot state."""
        self.order = order
        self.workers = Options()
        # The other datasets that the spec refers to, by number.
        self.beside: list[Dataset] = []
        self.map_ops: dict[MapFunction, MapOp] = {}
        self.data = data
        self._guessed: list[tuple[MapFunction, Expr]] = []
        for expr in count_uses(columns):
            if isinstance(function := expr._op.get("fn"), MapFunction) and expr._input:
                self._add_map(function, expr._input)

    def resolved(self, spec: Any) -> Any:
        """``spec``, with the name of each function's op, and the number of each other dataset."""
        if isinstance(spec, Beside):
            if spec.data is self.data:
                return spec.arguments
            self.beside += [] if spec.data in self.beside else [spec.data]
            return {"dataset": self.beside.index(spec.data), **spec.arguments}
        if isinstance(spec, dict):
            if isinstance(function := spec.get("fn"), MapFunction):
                return {"op": self.map_ops[function].name}
            return {key: self.resolved(item) for key, item in spec.items()}
        return [self.resolved(item) for item in spec] if isinstance(spec, list) else spec

    def self_contained(self, spec: Any, under: str = "") -> Any:
        """A ``resolved`` spec, with each other dataset written out in place of its number."""
        if isinstance(spec, list):
            return [self.self_contained(item) for item in spec]
        if not isinstance(spec, dict):
            return spec
        if not (under in ("random_record", "key", "weights") and type(spec.get("dataset")) is int):
            return {key: self.self_contained(item, key) for key, item in spec.items()}
        arguments = dict(spec)
        data = self.beside[arguments.pop("dataset")]
        if data._key is not None:
            return data.column("value").astype(float).tolist()
        if (source := data._source()) is None:
            raise SpecError(
                "this loader has no JSON: random_record draws from a dataset in memory.\n"
                "Save its records to a file, and open that."
            )
        return {"source": source, **arguments}

    @property
    def calls_python(self) -> bool:
        """Whether a sample may need a user's code. It is known once the spec is ``resolved``."""
        drawn_from = (other._handle for other in self.beside if other._key is None)
        return bool(self.map_ops) or any(map(may_call_python, (self.data._handle, *drawn_from)))

    def new_calls(self) -> Calls | None:
        return Calls(self.workers) if self.calls_python else None

    def new_loader(
        self, spec: dict[str, Any], hooks: lib.Hooks | None = None, calls: Calls | None = None
    ) -> lib.LoaderHandle:
        handle, data = lib.LoaderHandle(), self.data._handle
        ops = np.array([op.handle.value for op in self.map_ops.values()], np.uintp)
        options = lib.LoaderOptions(sizeof(lib.LoaderOptions), data.value, quiet=True)
        options.ops, options.op_count = ops.ctypes.data, len(ops)
        options.hooks = addressof(hooks) if hooks else None
        beside = np.array([other._handle.value for other in self.beside], np.uintp)
        options.datasets, options.dataset_count = beside.ctypes.data, len(beside)

        def make(keep: object = (self, ops, beside, hooks)) -> None:
            lib.loader_new(
                encode(spec), byref(options), self.order, calls and calls.handle, byref(handle)
            )

        if not (spec.get("sampler") or spec.get("batcher")):
            make()
        else:
            # Computing keys may take long, and may call Python.
            is_keyed = any(function.key is not None for function in self.map_ops)
            with (
                calls.running() if calls and (is_keyed or may_call_python(data)) else nullcontext()
            ):
                interruptibly(make)
        if self.calls_python:
            lib.mark_impure(handle)
        return handle

    def raise_probe_errors(self) -> None:
        """Raises what kept a function's type from being inferred, if anything did.

        Call it when the spec is refused, since a wrongly guessed type may be the cause.
        """
        for function, inputs in self._guessed:
            self._probe(function, inputs)

    def _add_map(self, function: MapFunction, inputs: Expr) -> None:
        name = f"map {function}"
        result = function.result_type(self.data, lambda: self._probe(function, inputs, Exception))
        if any(op.name == name for op in self.map_ops.values()):
            name = f"{name} {len(self.map_ops) + 1}"
        if result is None:
            # Its exceptions are raised with their batches, if the ops after it accept the guess.
            self._guessed.append((function, inputs))
        self.map_ops[function] = MapOp(name, function, result or function.guessed_type())

    def _probe(self, function: MapFunction, inputs: Expr, ignored: Any = ()) -> list[Any]:
        """The function's results on the first records, as many as it takes to infer their type."""
        fn, results = function.fn, []

        def record_result(*arguments: Any) -> bool:
            results.append(fn(*arguments))
            return True

        record_result.__name__ = repr(function)
        recorder = MapFunction(record_result, function.arity, bool, (), function.rng)
        expr, data = Expr({"op": "map", "fn": recorder}, inputs), self.data
        # The user's own loader will report a wrong op, under the column's real name.
        with _suppress(SpecError), closing(ColumnReader(data, "map", expr, 1, threads=1)) as reader:
            for index in range(min(len(data), MAX_PROBES)):
                with _suppress(ignored):
                    reader.read(index)
                if function.infer_type(results, is_final=False):
                    break
        return results


class ColumnReader:
    """Reads one column in stored order, as NumPy arrays. Every rank gets all of it."""

    def __init__(
        self, data: Dataset, name: str, expr: Expr | str, batch_size: int, **options: Any
    ) -> None:
        structure = structure_of({name: expr})
        spec = {**SpecWriter(structure).spec, **UNDISTRIBUTED, "batch_size": batch_size, **options}
        self._pipeline = pipeline = Pipeline(data, structure.leaves(), lib.STORED_ORDER)
        try:
            self._handle = pipeline.new_loader(pipeline.resolved(spec))
            self.column: dict[str, Any] = lib.loader_describe(self._handle)["columns"][0]
            self._export = exporter(0, self.column, to_numpy, as_list=False)
        except SpecError:
            pipeline.raise_probe_errors()
            raise

    def read(self, step: int) -> Any:
        """The column of batch number ``step``, which must exist."""
        lib.loader_set_epoch(self._handle, 0, step)
        lib.loader_start_epoch(self._handle)
        batch = next_batch(self._handle)
        assert batch is not None
        return self._export(batch)

    def close(self) -> None:
        callbacks.close(self._handle, callbacks.CLOSE_TIMEOUT)


def next_batch(loader: lib.LoaderHandle) -> lib.BatchHandle | None:
    """Waits for a batch, unless the epoch has ended."""
    batch = lib.BatchHandle()
    if (status := lib.loader_next(loader, 0, byref(batch))) == lib.TIMEOUT:
        with dataset_lock.released():
            while status == lib.TIMEOUT:
                lib.loader_wait(loader, WAIT_MS)
                status = lib.loader_next(loader, 0, byref(batch))
    return None if status == lib.END_OF_EPOCH else batch


@contextmanager
def _suppress(exceptions: Any) -> Iterator[None]:
    """Suppresses ``exceptions``, but never a ``TransformError``."""
    try:
        yield
    except TransformError as error:
        # Raised anew, since its note names a column that the user did not make.
        raise TransformError(*error.args) from None
    except exceptions:
        pass
