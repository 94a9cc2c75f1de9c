"""The C ABI, through ctypes. ``include/flatbatch.h`` documents each function."""

import ctypes
import json
import warnings
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any, ClassVar

from ._errors import DataError, Error, MemoryLimitError, SpecError

OK, END_OF_EPOCH, TIMEOUT = range(3)
DENSE, RAGGED, TEXT, BYTES = range(4)
VALUES, OFFSETS, SHAPES = range(3)
IDLE, WORKING, CALLING = range(3)
EXCEPTIONS = {-1: SpecError, -2: DataError, -3: DataError, -4: MemoryLimitError}

_path = str(Path(__file__).with_name("libflatbatch.so"))
# Calls that may wait let go of the GIL. Quick ones keep it, since getting it back can take 5 ms.
_waiting, _quick = ctypes.CDLL(_path), ctypes.PyDLL(_path)


def _declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[f"flatbatch_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


_error_message = _declare(_quick, "error_message", c_char_p, c_void_p)
_text_data = _declare(_quick, "text_data", c_char_p, c_void_p)
VERSION: str = _declare(_quick, "version", c_char_p)().decode()


class Handle(c_void_p):
    """An owned pointer. The library writes straight into it, so no interrupt can leak one."""

    release: ClassVar[Any]

    def __del__(self) -> None:
        self.release(self)

    def __reduce__(self) -> Any:
        raise TypeError("this object cannot be pickled or copied: make it in each process")


# Objects that the library knows by a key: exceptions on their way, and Python's datasets.
kept: dict[int, Any] = {}
_retired = _declare(_quick, "python_retired", c_uint64)
_exception = _declare(_quick, "python_exception", c_uint64, c_void_p)


def sweep(retired: Any = _retired, objects: dict[int, Any] = kept) -> None:
    """Lets go of what the library is done with. Its defaults outlast the module, at exit."""
    while key := retired():
        objects.pop(key, None)


class Keeper(Handle):
    """A handle whose release may retire some of ``kept``."""

    def __del__(self, sweep: Callable[[], None] = sweep) -> None:
        self.release(self)
        sweep()


class ErrorHandle(Handle):
    release = _declare(_quick, "error_release", None, c_void_p)


class TextHandle(Handle):
    release = _declare(_quick, "text_release", None, c_void_p)


class OpHandle(Handle):
    release = _declare(_quick, "op_release", None, c_void_p)


class DatasetHandle(Keeper):
    release = _declare(_quick, "dataset_release", None, c_void_p)


class RecordHandle(Handle):
    release = _declare(_quick, "python_record_release", None, c_void_p)


class LoaderHandle(Keeper):
    release = _declare(_waiting, "python_loader_release", None, c_void_p)


class InterruptHandle(Handle):
    release = _declare(_quick, "python_interrupt_release", None, c_void_p)


class PngHandle(Handle):
    release = _declare(_quick, "python_png_release", None, c_void_p)


class BatchHandle(Handle):
    release = _declare(_quick, "batch_release", None, c_void_p)


def _failure(status: int, error: ErrorHandle) -> BaseException:
    """The library's error, or the exception of a user's code with a note of where it came from."""
    message = _error_message(error).decode()
    exception: BaseException | None = kept.pop(_exception(error), None)
    if exception is None:
        return EXCEPTIONS.get(status, Error)(message)
    if isinstance(exception, StopIteration):
        # As itself, it would end the epoch in silence.
        cause, exception = exception, RuntimeError("your code raised StopIteration")
        exception.__cause__ = cause
    vars(exception).setdefault("__notes__", []).append(message)
    if not hasattr(exception, "add_note"):
        # Python 3.10 prints no notes.
        warnings.warn(message, stacklevel=2)
    return exception


def _fallible(library: ctypes.CDLL, name: str, *types: Any) -> Callable[..., int]:
    """A function whose last argument takes an error, as one that raises it."""
    function = _declare(library, name, c_int32, *types, c_void_p)

    def call(*arguments: Any) -> int:
        error = c_void_p()
        status: int = function(*arguments, byref(error))
        if status < 0:
            raise _failure(status, ErrorHandle(error.value))
        return status

    return call


def _telling(name: str) -> Callable[[Handle], Any]:
    """A function that answers in JSON."""
    function = _fallible(_waiting, name, c_void_p, c_void_p)

    def call(handle: Handle) -> Any:
        text = TextHandle()
        function(handle, byref(text))
        return json.loads(_text_data(text))

    return call


def command(words: bytes) -> int:
    """Runs the ``flatbatch`` command. It is looked up only now, since a build may lack it."""
    return int(_declare(_waiting, "python_command", c_uint8, c_char_p, c_size_t)(words, len(words)))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


class Column(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("layout", c_int32),
        ("channels_last", c_int32),
        ("values", DLTensor),
        ("offsets", DLTensor),
        ("shapes", DLTensor),
    )


class Record(ctypes.Structure):
    _fields_ = (("description", c_char_p), ("data", c_void_p))


class Png(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t))


class BatchInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("rows", c_size_t),
        ("columns", c_size_t),
        ("skipped", c_size_t),
        ("serial", c_uint64),
    )


class LoaderOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("dataset", c_void_p),
        ("quiet", c_int64),
        ("ops", c_void_p),
        ("op_count", c_size_t),
        ("hooks", c_void_p),
    )


class Hooks(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("user_data", c_void_p), ("functions", c_void_p * 5))


_p = c_void_p
dataset_open = _fallible(_waiting, "dataset_open", c_char_p, _p)
dataset_from_columns = _fallible(_waiting, "dataset_from_columns", _p, c_size_t, _p)
dataset_select = _fallible(_waiting, "dataset_select", _p, _p, c_size_t, _p)
dataset_select_range = _fallible(_waiting, "dataset_select_range", _p, *[c_int64] * 3, _p)
record = _fallible(_waiting, "python_record", _p, c_uint64, _p)
split = _fallible(
    _waiting, "python_split", _p, ctypes.c_double, c_uint64, _p, c_size_t, c_int32, _p
)
concat = _fallible(_waiting, "python_concat", _p, c_size_t, _p)
dataset_describe = _telling("dataset_describe")
dataset_source = _telling("dataset_source")
loader_new_with = _fallible(_waiting, "loader_new_with", c_char_p, _p, _p)
loader_describe = _telling("loader_describe")
loader_set_epoch = _fallible(_waiting, "loader_set_epoch", _p, c_uint64, c_uint64)
loader_start_epoch = _fallible(_waiting, "loader_start_epoch", _p)
loader_next = _fallible(_waiting, "loader_next", _p, c_int64, _p)
loader_peek = _fallible(_waiting, "loader_peek", _p, _p)
loader_state = _telling("loader_state")
loader_load_state = _fallible(_waiting, "loader_load_state", _p, c_char_p)
loader_stats = _telling("loader_stats")
loader_errors = _telling("loader_errors")
loader_close = _fallible(_waiting, "loader_close", _p)
preview = _fallible(_waiting, "python_preview", _p, _p, _p)
batch_describe = _fallible(_quick, "batch_describe", _p, _p)
batch_warning = _fallible(_quick, "batch_warning", _p, c_size_t, _p)
interrupt_new = _declare(_quick, "python_interrupt_new", None, _p)
interrupt_heed = _declare(_quick, "python_interrupt_heed", None, _p)
interrupt_raise = _declare(_quick, "python_interrupt_raise", None, _p)
wait = _declare(_waiting, "python_wait", None, _p, ctypes.c_uint32)
stop = _declare(_waiting, "python_stop", c_int32, _p)
begin = _declare(_quick, "python_begin", None, _p)
end = _declare(_quick, "python_end", c_size_t)
is_stopping = _declare(_quick, "python_is_stopping", ctypes.c_bool)
mark_impure = _declare(_quick, "python_mark_impure", None, _p)
reply = _declare(_quick, "python_reply", None, _p, c_char_p, c_size_t)
map = _fallible(_quick, "python_map", c_uint64, c_char_p, c_char_p, c_int32, _p)
dataset = _fallible(_quick, "python_dataset", c_uint64, c_uint64, c_char_p, _p)
# A bytearray of the bytes at an address. Unlike ``memmove``, it keeps the GIL.
copied = ctypes.PYFUNCTYPE(ctypes.py_object, _p, ctypes.c_ssize_t)(
    ("PyByteArray_FromStringAndSize", ctypes.pythonapi)
)
capsule = _declare(_quick, "python_capsule", ctypes.py_object, _p, c_size_t, c_int32, c_int32)
pinning_hooks = _declare(_quick, "python_hooks", None, _p, _p, _p, _p, c_int32)
pin = _declare(_waiting, "python_pin", c_int32, _p, _p, ctypes.c_uint32)

_declare(_quick, "python_init", None, _p, _p, _p)(
    ctypes.pythonapi.PyCapsule_New,
    ctypes.pythonapi.PyCapsule_IsValid,
    ctypes.pythonapi.PyCapsule_GetPointer,
)
