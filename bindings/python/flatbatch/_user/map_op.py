"""The op of ``map``: a user's function, and the type of its result."""

import weakref
from collections.abc import Callable, Mapping
from ctypes import byref
from typing import Any

import numpy as np

from .._errors import SpecError
from .._json import encode
from .._native import flattened, lib
from . import value_type
from .callbacks import Callback
from .torchvision import TransformCheck, is_transform
from .value_type import STRING_TAGS, ValueType, common_type, is_informative, type_of
from .version import version_of

REMEDY = "Give map a dtype and a shape that fit every record, with None where an extent varies."
ResultType = ValueType | dict[str, ValueType]


def _parse_each(given: Any, parse: Callable[[Any, str], Any]) -> Any:
    if isinstance(given, Mapping):
        return {str(key): _parse_each(each, parse) for key, each in given.items()}
    return None if given is None else parse(given, "map")


class MapFunction:
    """The arguments of ``map``, as an expression holds them."""

    remedy = REMEDY

    def __init__(
        self,
        fn: Callable[..., Any],
        arity: int,
        dtype: Any,
        shape: Any,
        rng: bool,
        key: str | None = None,
    ):
        self.fn, self.arity, self.rng = fn, arity, bool(rng)
        if not (key is None or isinstance(key, str)):
            raise SpecError(f'map: key is {key!r:.60}, not text such as "v1".')
        self.key, self.version = key, None if key is None else version_of(fn, key)
        self.dtype = _parse_each(dtype, value_type.parse_dtype)
        self.shape = _parse_each(shape, value_type.parse_shape)
        # The type that was inferred on each dataset.
        self._inferred: weakref.WeakKeyDictionary[object, ResultType] = weakref.WeakKeyDictionary()

    def __repr__(self) -> str:
        return str(getattr(self.fn, "__name__", type(self.fn).__name__))

    def __reduce__(self) -> Any:
        return MapFunction, (self.fn, self.arity, self.dtype, self.shape, self.rng, self.key)

    def result_type(self, data: object, probe: Callable[[], list[Any]]) -> ResultType | None:
        """The declared type, completed from the results of ``probe``. None if that has none."""
        if known := self._inferred.get(data):
            return known
        # A transform is always probed, to refuse it now if it does not take arrays.
        if not is_transform(self.fn) and (declared := self.infer_type([], is_final=False)):
            return declared
        results = probe()
        if inferred := self.infer_type(results, is_final=True):
            self._inferred[data] = inferred
        elif unsupported := [result for result in results if result is not None]:
            raise SpecError(
                f"map {self} returned {unsupported[0]!r:.80}, which no column can hold.\n"
                "Return an array, a number, a string or an image, or a dict of them."
            )
        return inferred

    def guessed_type(self) -> ResultType:
        """The declared type, with a whole number for whatever is not declared."""
        guess = self.infer_type([dict.fromkeys(self._declared_keys(), 0) or 0], is_final=True)
        assert guess
        return guess

    def _declared_keys(self) -> list[str]:
        named = (given for given in (self.dtype, self.shape) if isinstance(given, dict))
        return [key for given in named for key in given]

    def infer_type(self, results: list[Any], is_final: bool) -> ResultType | None:
        """The type that ``results`` show, if any. An empty list counts only if ``is_final``."""
        dicts = [_with_str_keys(result) for result in results if isinstance(result, Mapping)]
        keys = dict.fromkeys([*self._declared_keys(), *(dicts[0] if dicts else ())])
        if not keys:
            return _infer_part(self.dtype, self.shape, results, is_final)
        types = {}
        for key in keys:
            dtype, shape = (
                given.get(key) if isinstance(given, dict) else given
                for given in (self.dtype, self.shape)
            )
            if not (part := _infer_part(dtype, shape, [each.get(key) for each in dicts], is_final)):
                return None
            types[key] = part
        return types


def _with_str_keys(result: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key): value for key, value in result.items()}


def _infer_part(
    dtype: str | None, shape: Any, values: list[Any], is_final: bool
) -> ValueType | None:
    if dtype in STRING_TAGS or (dtype and shape is not None):
        return ValueType(dtype, () if dtype in STRING_TAGS else shape, is_cast=True)
    seen = common_type(values)
    if seen is None or not (is_final or any(is_informative(type_of(v)) for v in values)):
        return None
    if seen.mode and not dtype and shape is None:
        return seen
    if shape is None:
        # An image keeps its channels, so that a resize after it gives a dense column.
        is_image = (dtype or seen.dtype, len(seen.shape)) == ("uint8", 3)
        is_image = is_image and seen.shape[2] in range(1, 5)
        shape = (None, None, seen.shape[2]) if is_image else (None,) * len(seen.shape)
    if seen.dtype in STRING_TAGS:
        return ValueType(dtype, shape) if dtype else seen
    return ValueType(dtype or seen.dtype, shape, is_cast=bool(dtype))


class MapOp(Callback):
    """A function and its type, as an op that a spec calls ``name``."""

    def __init__(self, name: str, function: MapFunction, result: ResultType) -> None:
        super().__init__()
        self.name, self._function, self._result = name, function, result
        self._check, self.handle = TransformCheck(name), lib.OpHandle()
        names = {k: str(v) for k, v in result.items()} if isinstance(result, dict) else str(result)
        version = function.version.encode() if function.version else None
        described = name.encode(), encode(names), function.rng, version
        lib.map_op(self.key, *described, byref(self.handle))

    def answer(self, number: int, given: bytearray) -> bytes:
        function, types = self._function, self._result
        arguments = list(flattened.read(given)[0].values())[: function.arity]
        if function.rng:
            arguments.append(np.random.default_rng(number))
        result = self._check.call(function.fn, arguments)
        if not isinstance(types, dict):
            return b"".join(types.flatten(result, function.remedy))
        result = _with_str_keys(result) if isinstance(result, Mapping) else result
        if not isinstance(result, dict) or not result.keys() >= types.keys():
            got = f"the keys {list(result)}" if isinstance(result, dict) else type(result).__name__
            why = f"your code gave {got}, not a dict of {list(types)}\nReturn every key each time."
            return b"".join(flattened.string(flattened.REFUSED, why))
        parts = {key: part.flatten(result[key], function.remedy) for key, part in types.items()}
        return b"".join(flattened.parts(parts))
