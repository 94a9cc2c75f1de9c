"""The exceptions, and the errors for misspelt names."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# What to use instead of the ops and arguments that people know from other libraries.
ALTERNATIVES = {
    ("op", "to_tensor"): "Use to_float(), or normalize() alone.",
    ("op", "resample"): "Use decode_audio(sample_rate).",
    ("op", "fillna"): "Use fill_missing().",
    ("op", "astype"): "Use cast().",
    ("op", "split"): "Pass a separator to lookup() or random_choice().",
    ("argument", "group"): "To keep each group on one side, select by column(field(name).hash(n)).",
    ("argument", "num_workers"): "Use workers for your own Python code. Native ops need none.",
    ("argument", "pin_memory"): 'Leave it out, or use device="cuda".',
    ("argument", "collate_fn"): 'Use pad_to() on a column, or ragged="list".',
    ("argument", "batch_sampler"): "Pass it as batcher.",
}


class Error(Exception):
    """The base of all that flatbatch raises. The message gives the location, cause and remedy."""

    __module__ = "flatbatch"


class SpecError(Error):
    """An argument, a name or the order of ops is wrong. It is raised before any work."""

    __module__ = "flatbatch"


class DataError(Error):
    """A dataset or a record is bad, or cannot be read."""

    __module__ = "flatbatch"


class MemoryLimitError(Error):
    """The work, with the batches that are held, does not fit in ``memory_limit``."""

    __module__ = "flatbatch"


class WorkerError(Error, RuntimeError):
    """A worker process died or hung in a user's code, or could not send its exception back."""

    __module__ = "flatbatch"


class ArgumentError(SpecError, TypeError):
    """An argument does not exist."""


class UnknownOpError(SpecError, AttributeError):
    """An op does not exist. It is an AttributeError too, so that ``hasattr`` works."""


def without_stop(error: BaseException) -> BaseException:
    """A user's exception, but never ``StopIteration``, which would silently end the epoch."""
    if not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError("your code raised StopIteration")
    wrapped.__cause__ = error
    return wrapped


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a ``name`` that is not among ``known``, with the nearest match."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    guess = f'Did you mean "{nearest[0]}"? ' if nearest else ""
    if advice := ALTERNATIVES.get((what, str(name))):
        guess = f"{advice} "
    return f'there is no {what} "{name}".\n{guess}The choices are: {", ".join(choices)}.'


def check_choice(what: str, value: object, *known: str) -> None:
    if value not in known:
        raise SpecError(unknown_name(f"{what} called", value, known))


def checks_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a misspelt keyword argument a SpecError that names the nearest match."""
    known = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]
    location = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in known:
                raise ArgumentError(f"{location}: {unknown_name('argument', name, known)}")
        return function(*args, **kwargs)

    return checked
