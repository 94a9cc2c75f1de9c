"""Pickles what a worker sends back: results, whose large arrays travel apart, and exceptions."""

from __future__ import annotations

import io
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..._errors import WorkerError


def dump(value: Any, keep_inline: Callable[[pickle.PickleBuffer], bool] | None = None) -> bytes:
    """``keep_inline`` is given the bytes of each array. It takes those that it says False to."""
    stream = io.BytesIO()
    _Pickler(stream, 5, buffer_callback=keep_inline).dump(value)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            # NumPy would copy the one kind into the stream, and keep the other read-only.
            is_plain = value.flags.forc and value.flags.writeable
            return NotImplemented if is_plain else value.copy().__reduce_ex__(5)
        if isinstance(value, type):
            return NotImplemented if _has_name(value) else _reduce_class(value)
        if torch := sys.modules.get("torch"):
            if kind is torch.Tensor:
                return _reduce_tensor(torch, value)
            if kind is torch.storage.TypedStorage and value._untyped_storage.device.type == "cpu":
                # Subclasses, such as torchvision's, pickle themselves by way of this.
                flat = torch.empty(0, dtype=torch.uint8).set_(value._untyped_storage)
                return _rebuild_storage, (flat, value.dtype)
        return NotImplemented


def _reduce_tensor(torch: Any, tensor: Any) -> Any:
    is_plain = tensor.is_cpu and tensor.layout is torch.strided and not tensor.__dict__
    if not is_plain or tensor.requires_grad or tensor.is_quantized or tensor.is_nested:
        return NotImplemented
    if not (count := tensor.numel()):
        return _rebuild_tensor, (None, tensor.dtype, tuple(tensor.shape), ())
    tensor = tensor.resolve_conj().resolve_neg()
    if not tensor.is_contiguous():
        # A view of a whole dataset must not take that along. Channels that are last stay so.
        tensor = tensor.clone()
    flat = pickle.PickleBuffer(tensor.as_strided((count,), (1,)).view(torch.uint8).numpy())
    return _rebuild_tensor, (flat, tensor.dtype, tuple(tensor.shape), tensor.stride())


def _rebuild_tensor(flat: Any, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    torch = sys.modules["torch"]
    if flat is None:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.frombuffer(flat, dtype=dtype).as_strided_(shape, strides)


def _rebuild_storage(flat: Any, dtype: Any) -> Any:
    typed = sys.modules["torch"].storage.TypedStorage
    return typed(wrap_storage=flat.untyped_storage(), dtype=dtype, _internal=True)


def _has_name(cls: type) -> bool:
    """Whether pickle can find the class. One that was defined in a function has no name."""
    found: Any = sys.modules.get(cls.__module__)
    for part in cls.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is cls or cls.__module__ == "builtins"


def _reduce_class(cls: type) -> Any:
    return _find_class, (cls.__bases__[0], id(cls), cls.__qualname__)


def _find_class(base: type, address: int, name: str) -> type:
    """A class that the parent had when it forked is at the same address in both."""
    cls: type
    for cls in type.__subclasses__(base):
        if id(cls) == address and cls.__qualname__ == name:
            return cls
    raise pickle.UnpicklingError(
        f"the class {name} was made in a worker, so this process does not have it.\n"
        "Define it before the loader starts."
    )


def dump_exception(error: BaseException, worker: int) -> bytes:
    """The exception in several forms, from the most faithful to plain text."""
    forms = []
    with suppress(Exception):
        forms.append(dump(error))
    with suppress(Exception):
        members = {name: _or_repr(value) for name, value in vars(error).items()}
        forms.append(dump(_Unbuilt(type(error), tuple(map(_or_repr, error.args)), members)))
    summary = "".join(traceback.format_exception_only(error)).strip()
    trace = "".join(traceback.format_exception(error)).strip()
    return pickle.dumps((forms, summary, f"It was raised in worker {worker}:\n{trace}"))


def load_exception(pickled: bytes | bytearray) -> BaseException:
    """The exception that a worker raised, with its traceback there as the cause."""
    forms, summary, trace = pickle.loads(pickled)
    loaded = []
    for form in forms:
        with suppress(Exception):
            loaded.append(pickle.loads(form))
    # Pickle calls the class with the exception's `args`, which not every `__init__` expects.
    same = [
        each for each in loaded if "".join(traceback.format_exception_only(each)).strip() == summary
    ]
    error: BaseException = next(
        iter(same + loaded[::-1]), WorkerError(f"your code raised {summary}")
    )
    error.__cause__ = WorkerTraceback(trace)
    return error


class WorkerTraceback(Exception):
    """Shows where in a worker an exception came from."""

    __module__ = "flatbatch"


class _Unbuilt:
    """Unpickles as an exception whose ``__init__`` has not been called."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> Any:
        return _build_exception, self._parts


def _build_exception(cls: type[BaseException], args: Any, members: dict[str, Any]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    vars(error).update(members)
    return error


def _or_repr(value: Any) -> Any:
    try:
        pickle.loads(dump(value))
    except Exception:
        return repr(value)
    return value
