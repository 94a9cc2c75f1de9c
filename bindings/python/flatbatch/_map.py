"""``map``: a user's function as an op."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import byref
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _flattened, _kinds, _native
from ._calls import Callee
from ._errors import SpecError, checks_arguments
from ._expr import Expr, inputs
from ._json import encode
from ._kinds import STRINGS, Kind
from ._torchvision import TransformCheck, TransformError, is_transform

if TYPE_CHECKING:
    from ._dataset import Dataset

# The most records that a function is tried on, to learn its type.
EXAMPLES = 16
REMEDY = "Give map a dtype and a shape that fit every record, with None where an extent varies."
Type = Kind | dict[str, Kind]


@checks_arguments
def map(
    fn: Callable[..., Any],
    *exprs: Expr | str,
    dtype: Any = None,
    shape: Any = None,
    rng: bool = False,
) -> Expr:
    """Calls ``fn`` for each sample, on the loader's threads. It competes for the GIL.

    Args:
        fn: It gets its own copies of the values of ``exprs``: NumPy arrays (images are
            ``[H, W, C]``), numbers or strings. It returns one such value, a tensor or a Pillow
            image, or a dict of them, whose parts are taken with ``["key"]``. Its exception is
            raised as it is, and never skipped. torchvision's transforms do not take arrays, so
            they must begin with ``ToPILImage()`` or ``v2.ToImage()``.
        dtype: What the result is cast to, or ``str`` or ``bytes``; for a dict, by key. By default,
            that of the first record's result, which is made when the loader is.
        shape: It makes the column dense. ``None`` in it is an extent that varies, and ``()`` is a
            number. By default every extent may vary, so an array gives a ragged column.
        rng: Pass a ``numpy.random.Generator`` last, which is seeded as any op's draws are.
    """
    if not callable(fn):
        raise SpecError(f"map takes a function first, not {fn!r:.60}.")
    return Function(fn, len(exprs), dtype, shape, rng).after(inputs(exprs or ["_index"], "map"))


def _by_key(given: Any, read: Callable[[Any, str], Any]) -> Any:
    if isinstance(given, Mapping):
        return {str(key): _by_key(each, read) for key, each in given.items()}
    return None if given is None else read(given, "map")


class Function:
    """The arguments of ``map``."""

    def __init__(self, fn: Callable[..., Any], arity: int, dtype: Any, shape: Any, rng: bool):
        self.fn, self.arity, self.rng = fn, arity, bool(rng)
        self.dtype = _by_key(dtype, _kinds.named_dtype)
        self.shape = _by_key(shape, _kinds.named_shape)
        self._learnt: weakref.WeakKeyDictionary[Dataset, Type] = weakref.WeakKeyDictionary()

    def __repr__(self) -> str:
        return str(getattr(self.fn, "__name__", type(self.fn).__name__))

    def __reduce__(self) -> Any:
        return Function, (self.fn, self.arity, self.dtype, self.shape, self.rng)

    def after(self, before: Expr) -> Expr:
        return Expr({"op": "map", "fn": self}, before)

    def result_type(self, data: Dataset, before: Expr) -> Type | None:
        """What is declared, and the rest from the first records, unless all of those fail."""
        if known := self._learnt.get(data):
            return known
        # A transform is tried even so, to refuse it now if it does not take arrays.
        if not is_transform(self.fn) and (declared := self._type([], is_last=False)):
            return declared
        results = self.tried(data, before, forgiven=Exception)
        if learnt := self._type(results, is_last=True):
            self._learnt[data] = learnt
        elif unfit := [result for result in results if result is not None]:
            raise SpecError(
                f"map {self} returned {unfit[0]!r:.80}, which no column can hold.\n"
                "Return an array, a number, a string or an image, or a dict of them."
            )
        return learnt

    def guessed_type(self) -> Type:
        guess = self._type([dict.fromkeys(self._keys(), 0) or 0], is_last=True)
        assert guess
        return guess

    def tried(self, data: Dataset, before: Expr, forgiven: Any = ()) -> list[Any]:
        """The results for as many records as it takes to see their type."""
        from ._loader import Loader

        fn, results = self.fn, []

        def noted(*arguments: Any) -> bool:
            results.append(fn(*arguments))
            return True

        noted.__name__ = repr(self)
        column = {"map": Function(noted, self.arity, bool, (), self.rng).after(before)}
        alone: dict[str, Any] = {"rank": 0, "world_size": 1, "threads": 1, "prefetch": 0}
        # The user's own loader will tell of a wrong op, under the column's real name.
        with _ignoring(SpecError), Loader(data, column, **alone, tensors="numpy") as loader:
            for record in range(min(len(data), EXAMPLES)):
                loader.set_epoch(0, record)
                with _ignoring(forgiven):
                    next(iter(loader))
                if self._type(results, is_last=False):
                    break
        return results

    def _keys(self) -> list[str]:
        named = (given for given in (self.dtype, self.shape) if isinstance(given, dict))
        return list({key: None for given in named for key in given})

    def _type(self, results: list[Any], is_last: bool) -> Type | None:
        dicts = [_named(result) for result in results if isinstance(result, Mapping)]
        keys = list({**dict.fromkeys(self._keys()), **(dicts[0] if dicts else {})})
        if not keys:
            return _kind(self.dtype, self.shape, results, is_last)
        kinds = {}
        for key in keys:
            dtype, shape = (
                given.get(key) if isinstance(given, dict) else given
                for given in (self.dtype, self.shape)
            )
            if not (kind := _kind(dtype, shape, [each.get(key) for each in dicts], is_last)):
                return None
            kinds[key] = kind
        return kinds


@contextmanager
def _ignoring(exceptions: Any) -> Iterator[None]:
    """Suppresses ``exceptions``, but not the refusal of a transform."""
    try:
        yield
    except TransformError as error:
        # Its note names a column that the user did not make.
        raise TransformError(*error.args) from None
    except exceptions:
        pass


def _named(result: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key): value for key, value in result.items()}


def _kind(dtype: str | None, shape: Any, values: list[Any], is_last: bool) -> Kind | None:
    if dtype in STRINGS or (dtype and shape is not None):
        return Kind(dtype, () if dtype in STRINGS else shape, is_cast=True)
    seen = _kinds.of_all(values)
    if seen is None or not (is_last or any(_kinds.is_telling(_kinds.of_one(v)) for v in values)):
        return None
    if seen.mode and not dtype and shape is None:
        return seen
    if shape is None:
        # A picture keeps its channels, so that a resize after it gives a dense column.
        is_picture = (dtype or seen.dtype, len(seen.shape)) == ("uint8", 3)
        is_picture = is_picture and seen.shape[2] in range(1, 5)
        shape = (None, None, seen.shape[2]) if is_picture else (None,) * len(seen.shape)
    if seen.dtype in STRINGS:
        return Kind(dtype, shape) if dtype else seen
    return Kind(dtype or seen.dtype, shape, is_cast=bool(dtype))


class Call(Callee):
    """A function and its type, as an op that a spec calls ``name``."""

    def __init__(self, name: str, function: Function, result: Type) -> None:
        super().__init__()
        self.name, self._function, self._result = name, function, result
        self._check, self.handle = TransformCheck(name), _native.OpHandle()
        words = {k: str(v) for k, v in result.items()} if isinstance(result, dict) else str(result)
        _native.map(self.key, name.encode(), encode(words), function.rng, byref(self.handle))

    def answer(self, number: int, given: bytearray) -> bytes:
        function, kinds = self._function, self._result
        arguments = list(_flattened.read(given)[0].values())[: function.arity]
        if function.rng:
            arguments.append(np.random.default_rng(number))
        result = self._check.call(function.fn, arguments)
        if not isinstance(kinds, dict):
            return b"".join(kinds.flatten(result, REMEDY))
        if not isinstance(result, Mapping) or not (result := _named(result)).keys() >= kinds.keys():
            got = f"the keys {list(result)}" if isinstance(result, dict) else type(result).__name__
            why = f"your code gave {got}, not a dict of {list(kinds)}\nReturn every key each time."
            return b"".join(_flattened.string(_flattened.REFUSED, why))
        parts = {key: kind.flatten(result[key], REMEDY) for key, kind in kinds.items()}
        return b"".join(_flattened.parts(parts))


class Calls:
    """The functions among a loader's columns."""

    def __init__(self, data: Dataset, columns: Iterable[Expr]) -> None:
        self.by_function: dict[Function, Call] = {}
        self._data = data
        self._guessed: list[tuple[Function, Expr]] = []
        waiting, seen = list(columns)[::-1], set()
        while waiting:
            if (expr := waiting.pop()) not in seen:
                seen.add(expr)
                waiting += expr._sources()
                if isinstance(function := expr._op.get("fn"), Function) and expr._input:
                    self._add(function, expr._input)

    def _add(self, function: Function, before: Expr) -> None:
        name, result = f"map {function}", function.result_type(self._data, before)
        if any(call.name == name for call in self.by_function.values()):
            name = f"{name} {len(self.by_function) + 1}"
        if result is None:
            # Its exceptions are left to their batches, if the ops after it accept the guess.
            self._guessed.append((function, before))
        self.by_function[function] = Call(name, function, result or function.guessed_type())

    def explain_guesses(self) -> None:
        """Raises what kept a function's type from being learnt, if anything did."""
        for function, before in self._guessed:
            function.tried(self._data, before)

    def named_in(self, spec: Any) -> Any:
        """``spec``, with each function's name in its place."""
        if isinstance(spec, dict) and self.by_function:
            if isinstance(function := spec.get("fn"), Function):
                return {"op": self.by_function[function].name}
            return {key: self.named_in(item) for key, item in spec.items()}
        return [self.named_in(item) for item in spec] if isinstance(spec, list) else spec
