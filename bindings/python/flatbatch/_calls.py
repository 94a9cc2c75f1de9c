"""Calls from the library's threads into a user's code, and how they end.

``src/ffi/interpreter.rs`` is the other side.
"""

from __future__ import annotations

import atexit
import ctypes
import itertools
import os
import time
import weakref
from ctypes import c_size_t, c_uint64, c_void_p

from . import _dataset_lock, _native

# The seconds for which closing and exiting wait for a user's code to return.
CLOSE_PATIENCE, EXIT_PATIENCE = 5.0, 3.0
WAIT_MS = 10

_keys = itertools.count(1)
_callees: weakref.WeakValueDictionary[int, Callee] = weakref.WeakValueDictionary()


class Callee:
    """What the library can call by its ``key``, for as long as someone else keeps it."""

    def __init__(self) -> None:
        self.key = next(_keys)
        _callees[self.key] = self

    def answer(self, number: int, given: bytearray) -> bytes:
        raise NotImplementedError


def _call(key: int, number: int, start: int, size: int, reply: int) -> int:
    try:
        if (callee := _callees.get(key)) is None:
            _native.sweep()
        else:
            answer = callee.answer(number, _native.copied(start, size))
            _native.reply(reply, answer, len(answer))
        return 0
    except BaseException as exception:
        key = next(_keys)
        _native.kept[key] = exception
        _native.sweep()
        return key


_callback = ctypes.CFUNCTYPE(c_uint64, c_uint64, c_uint64, c_void_p, c_size_t, c_void_p)(_call)


def close(loader: _native.LoaderHandle, patience: float) -> None:
    """Stops a loader and waits for it, but for a user's code only ``patience`` seconds."""
    deadline = time.monotonic() + patience
    while (threads := _native.stop(loader)) != _native.IDLE:
        if threads == _native.CALLING and time.monotonic() >= deadline:
            return
        _native.wait(loader, WAIT_MS)
    _native.loader_close(loader)
    _native.sweep()


def _begin() -> None:
    names = ["GILState_GetThisThreadState", "GILState_Ensure", "GILState_Release"]
    names += ["Eval_SaveThread", "Eval_RestoreThread"]
    functions = [_callback, *(ctypes.pythonapi[f"Py{name}"] for name in names)]
    addresses = [ctypes.cast(function, c_void_p).value for function in functions]
    _native.begin((c_void_p * len(addresses))(*addresses))


@atexit.register
def _end() -> None:
    _dataset_lock.turn_away_waiters()
    deadline = time.monotonic() + EXIT_PATIENCE
    while _native.end() and time.monotonic() < deadline:
        time.sleep(WAIT_MS / 1000)


_begin()
os.register_at_fork(after_in_child=_begin)
