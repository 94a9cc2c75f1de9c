"""The library's functions. ``include/flatbatch.h`` and ``src/ffi/python`` document them."""

import ctypes
import json
import warnings
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any, ClassVar

from .._errors import DataError, Error, MemoryLimitError, SpecError, WorkerError, without_stop

OK, END_OF_EPOCH, TIMEOUT = range(3)
DENSE, RAGGED, TEXT, BYTES = range(4)
VALUES, OFFSETS, SHAPES = range(3)
STORED_ORDER, LISTED_INDICES, LISTED_BATCHES = 1, 2, 4
IDLE, WORKING, CALLING = range(3)
# In place of the key of an exception.
WORKER_FAILED = 2**64 - 1
EXCEPTIONS = {-1: SpecError, -2: DataError, -3: DataError, -4: MemoryLimitError}

_path = str(Path(__file__).parent.with_name("libflatbatch.so"))
# Calls that may wait release the GIL. Quick ones keep it, since getting it back can take 5 ms.
_without_gil, _with_gil = ctypes.CDLL(_path), ctypes.PyDLL(_path)


def _declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[f"flatbatch_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


_error_message = _declare(_with_gil, "error_message", c_char_p, c_void_p)
_text_data = _declare(_with_gil, "text_data", c_char_p, c_void_p)
VERSION: str = _declare(_with_gil, "version", c_char_p)().decode()


class Handle(c_void_p):
    """An owned pointer. The library writes straight into it, so no interrupt can leak one."""

    release: ClassVar[Any]

    def __del__(self) -> None:
        self.release(self)

    def __reduce__(self) -> Any:
        raise TypeError("this object cannot be pickled or copied: make it in each process")


# Objects that the library knows by a key: users' exceptions in transit, and their datasets.
objects: dict[int, Any] = {}
_retired = _declare(_with_gil, "python_retired", c_uint64)
_exception = _declare(_with_gil, "python_exception", c_uint64, c_void_p)


def free_retired(retired: Any = _retired, objects: dict[int, Any] = objects) -> None:
    """Frees the objects that the library is done with. The defaults survive module teardown."""
    while key := retired():
        objects.pop(key, None)


class RetiringHandle(Handle):
    """A handle whose release may retire some of ``objects``."""

    def __del__(self, free_retired: Callable[[], None] = free_retired) -> None:
        self.release(self)
        free_retired()


class ErrorHandle(Handle):
    release = _declare(_with_gil, "error_release", None, c_void_p)


class TextHandle(Handle):
    release = _declare(_with_gil, "text_release", None, c_void_p)


class OpHandle(Handle):
    release = _declare(_with_gil, "op_release", None, c_void_p)


class DatasetHandle(RetiringHandle):
    release = _declare(_with_gil, "dataset_release", None, c_void_p)


class RecordHandle(Handle):
    release = _declare(_with_gil, "python_record_release", None, c_void_p)


class LoaderHandle(RetiringHandle):
    release = _declare(_without_gil, "python_loader_release", None, c_void_p)


class InterruptHandle(Handle):
    release = _declare(_with_gil, "python_interrupt_release", None, c_void_p)


class CallsHandle(Handle):
    release = _declare(_with_gil, "python_calls_release", None, c_void_p)


class BudgetHandle(Handle):
    release = _declare(_with_gil, "python_budget_release", None, c_void_p)


class ReservationHandle(Handle):
    release = _declare(_with_gil, "python_reservation_release", None, c_void_p)


class PngHandle(Handle):
    release = _declare(_with_gil, "python_png_release", None, c_void_p)


class BatchHandle(Handle):
    release = _declare(_with_gil, "batch_release", None, c_void_p)


def _to_exception(status: int, error: ErrorHandle) -> BaseException:
    """The library's error, or the exception of a user's code with a note of where it came from."""
    message = _error_message(error).decode()
    exception: BaseException | None = objects.pop(_exception(error), None)
    if exception is None:
        has_failed = _exception(error) == WORKER_FAILED
        return (WorkerError if has_failed else EXCEPTIONS.get(status, Error))(message)
    exception = without_stop(exception)
    vars(exception).setdefault("__notes__", []).append(message)
    if not hasattr(exception, "add_note"):
        # Python 3.10 prints no notes.
        warnings.warn(message, stacklevel=2)
    return exception


def _fallible(library: ctypes.CDLL, name: str, *types: Any) -> Callable[..., int]:
    """Declares a function whose last argument receives an error, and makes it raise that."""
    function = _declare(library, name, c_int32, *types, c_void_p)

    def call(*arguments: Any) -> int:
        error = c_void_p()
        status: int = function(*arguments, byref(error))
        if status < 0:
            raise _to_exception(status, ErrorHandle(error.value))
        return status

    return call


def _json_getter(name: str) -> Callable[[Handle | bytes | None], Any]:
    """Declares a function that describes a handle or a path in JSON."""
    function = _fallible(_without_gil, name, c_void_p, c_void_p)

    def call(handle: Handle | bytes | None) -> Any:
        text = TextHandle()
        function(handle, byref(text))
        return json.loads(_text_data(text))

    return call


def command(argv: bytes) -> int:
    """Runs the ``flatbatch`` command. It is looked up only now, since a build may lack it."""
    run = _declare(_without_gil, "python_command", c_uint8, c_char_p, c_size_t)
    return int(run(argv, len(argv)))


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
        ("datasets", c_void_p),
        ("dataset_count", c_size_t),
    )


class Hooks(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("user_data", c_void_p), ("functions", c_void_p * 5))


_p = c_void_p
dataset_open_with = _fallible(_without_gil, "python_open", c_char_p, *[_p, c_size_t] * 2, _p, _p)
dataset_from_columns = _fallible(_without_gil, "dataset_from_columns", _p, c_size_t, _p)
dataset_select = _fallible(_without_gil, "dataset_select", _p, _p, c_size_t, _p)
dataset_select_range = _fallible(_without_gil, "dataset_select_range", _p, *[c_int64] * 3, _p)
dataset_record = _fallible(_without_gil, "python_record", _p, c_uint64, _p)
dataset_split = _fallible(
    _without_gil, "python_split", _p, ctypes.c_double, c_uint64, _p, c_size_t, c_int32, _p
)
dataset_join = _fallible(_without_gil, "python_join", _p, c_size_t, ctypes.c_bool, _p, c_size_t, _p)
dataset_borrow = _fallible(_without_gil, "python_borrow", _p, _p)
dataset_describe = _json_getter("dataset_describe")
dataset_source = _json_getter("dataset_source")
folder_of_copies = _json_getter("python_folder_of_copies")
loader_new = _fallible(_without_gil, "python_loader_new", c_char_p, _p, ctypes.c_uint32, _p, _p)
loader_describe = _json_getter("python_describe")
loader_position = _json_getter("python_position")
loader_steps = _fallible(_without_gil, "python_steps", _p, c_uint64, _p)
loader_next_steps = _fallible(_without_gil, "loader_next_steps", _p, _p)
loader_list_epoch = _fallible(_without_gil, "python_list_epoch", _p, c_uint64, c_int32, c_int32)
loader_set_epoch = _fallible(_without_gil, "loader_set_epoch", _p, c_uint64, c_uint64)
loader_start_epoch = _fallible(_without_gil, "loader_start_epoch", _p)
loader_next = _fallible(_without_gil, "loader_next", _p, c_int64, _p)
loader_peek = _fallible(_without_gil, "loader_peek", _p, _p)
loader_state = _json_getter("loader_state")
loader_load_state = _fallible(_without_gil, "loader_load_state", _p, c_char_p)
loader_stats = _json_getter("loader_stats")
loader_errors = _json_getter("loader_errors")
loader_close = _fallible(_without_gil, "loader_close", _p)
loader_preview = _fallible(_without_gil, "python_preview", _p, _p, c_size_t, _p)
batch_describe = _fallible(_with_gil, "batch_describe", _p, _p)
batch_warning = _fallible(_with_gil, "batch_warning", _p, c_size_t, _p)
interrupt_new = _declare(_with_gil, "python_interrupt_new", None, _p)
interrupt_watch = _declare(_with_gil, "python_interrupt_heed", None, _p)
interrupt_raise = _declare(_with_gil, "python_interrupt_raise", None, _p)
loader_wait = _declare(_without_gil, "python_wait", None, _p, ctypes.c_uint32)
loader_release_spares = _declare(_without_gil, "python_release_spares", None, _p)
loader_stop = _declare(_without_gil, "python_stop", c_int32, _p)
register_api = _declare(_with_gil, "python_begin", None, _p)
begin_exit = _declare(_with_gil, "python_end", c_size_t)
is_stopping = _declare(_with_gil, "python_is_stopping", ctypes.c_bool)
mark_impure = _declare(_with_gil, "python_mark_impure", None, _p)
reply = _declare(_with_gil, "python_reply", None, _p, c_char_p, c_size_t)
map_op = _fallible(_with_gil, "python_map", c_uint64, c_char_p, c_char_p, c_int32, c_char_p, _p)
python_dataset = _fallible(_with_gil, "python_dataset", c_uint64, c_uint64, c_char_p, _p)
calls_new = _declare(_with_gil, "python_calls_new", None, c_size_t, c_uint64, _p)
calls_connect = _fallible(_with_gil, "python_calls_connect", _p, _p, c_size_t)
calls_seconds = _json_getter("python_calls_seconds")
parse_size = _fallible(_with_gil, "python_parse_size", c_char_p, _p)
budget_new = _declare(_with_gil, "python_budget_new", None, _p, _p)
budget_bytes = _declare(_with_gil, "python_budget_bytes", None, _p, _p)
reservation_new = _declare(_with_gil, "python_reservation_new", None, _p, _p)
reservation_resize = _declare(_with_gil, "python_reservation_resize", ctypes.c_bool, _p, c_size_t)
# A bytearray of the bytes at an address. Unlike ``memmove``, it keeps the GIL.
copy_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, _p, ctypes.c_ssize_t)(
    ("PyByteArray_FromStringAndSize", ctypes.pythonapi)
)
capsule = _declare(_with_gil, "python_capsule", ctypes.py_object, _p, c_size_t, c_int32, c_int32)
pinning_hooks = _declare(_with_gil, "python_hooks", None, _p, _p, _p, _p, c_int32)
pin = _declare(_without_gil, "python_pin", c_int32, _p, _p, ctypes.c_uint32)

_declare(_with_gil, "python_init", None, _p, _p, _p)(
    ctypes.pythonapi.PyCapsule_New,
    ctypes.pythonapi.PyCapsule_IsValid,
    ctypes.pythonapi.PyCapsule_GetPointer,
)
