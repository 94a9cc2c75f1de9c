"""Calls from the library's threads into a user's code, and waiting for them to end.

``src/ffi/python/interpreter.rs`` is the other side.
"""

from __future__ import annotations

import atexit
import ctypes
import itertools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_uint64, c_void_p

from .._native import lib
from . import dataset_lock

# The seconds for which closing and exiting wait for a user's code to return.
CLOSE_TIMEOUT, EXIT_TIMEOUT = 5.0, 3.0
# The seconds for which forking workers waits for it.
PAUSE_TIMEOUT = 2.0
WAIT_MS = 10

_keys = itertools.count(1)
_callbacks: weakref.WeakValueDictionary[int, Callback] = weakref.WeakValueDictionary()


class Callback:
    """An object that the library calls by its ``key``. The library does not keep it alive."""

    def __init__(self) -> None:
        self.key = next(_keys)
        _callbacks[self.key] = self

    def answer(self, number: int, given: bytearray) -> bytes:
        """The flattened result. ``number`` is the seed of an op, or the index of a record."""
        raise NotImplementedError


def find(key: int) -> Callback:
    return _callbacks[key]


def every() -> list[Callback]:
    """The newest first."""
    found = (reference() for reference in _callbacks.valuerefs()[::-1])
    return [callback for callback in found if callback]


class _Gate:
    """Knows which threads are in a user's code, and keeps others out while it is shut."""

    def __init__(self) -> None:
        # A thread is listed once for each call that it is in.
        self.inside: list[int] = []
        self.shut_by: list[int] = []

    def __enter__(self) -> None:
        thread = threading.get_ident()
        self.inside.append(thread)
        while self.shut_by and self.inside.count(thread) == 1:
            self.inside.remove(thread)
            time.sleep(0.001)
            self.inside.append(thread)

    def __exit__(self, *exception: object) -> None:
        self.inside.remove(threading.get_ident())


_gate = _Gate()


@contextmanager
def paused() -> Iterator[None]:
    """Waits a while for the library's threads to leave users' code, and keeps them out of it."""
    thread, deadline = threading.get_ident(), time.monotonic() + PAUSE_TIMEOUT
    _gate.shut_by.append(thread)
    try:
        while set(_gate.inside) - {*_gate.shut_by} and time.monotonic() < deadline:
            time.sleep(0.001)
        yield
    finally:
        _gate.shut_by.remove(thread)


def _call(key: int, number: int, start: int, size: int, reply: int) -> int:
    try:
        if (callback := _callbacks.get(key)) is None:
            # The library also sends an unknown key just to have this done.
            lib.free_retired()
        else:
            with _gate:
                answer = callback.answer(number, lib.copy_bytes(start, size))
            lib.reply(reply, answer, len(answer))
        return 0
    except BaseException as exception:
        key = next(_keys)
        lib.objects[key] = exception
        lib.free_retired()
        return key


_c_call = ctypes.CFUNCTYPE(c_uint64, c_uint64, c_uint64, c_void_p, c_size_t, c_void_p)(_call)


def close(loader: lib.LoaderHandle, timeout: float) -> None:
    """Stops a loader and waits for it, but at most ``timeout`` seconds for a user's code."""
    deadline = time.monotonic() + timeout
    while (threads := lib.loader_stop(loader)) != lib.IDLE:
        if threads == lib.CALLING and time.monotonic() >= deadline:
            return
        lib.loader_wait(loader, WAIT_MS)
    lib.loader_close(loader)
    lib.free_retired()


def _register_api() -> None:
    names = ["GILState_GetThisThreadState", "GILState_Ensure", "GILState_Release"]
    names += ["Eval_SaveThread", "Eval_RestoreThread"]
    functions = [_c_call, *(ctypes.pythonapi[f"Py{name}"] for name in names)]
    addresses = [ctypes.cast(function, c_void_p).value for function in functions]
    lib.register_api((c_void_p * len(addresses))(*addresses))


@atexit.register
def _on_exit() -> None:
    dataset_lock.cancel_waiters()
    deadline = time.monotonic() + EXIT_TIMEOUT
    while lib.begin_exit() and time.monotonic() < deadline:
        time.sleep(WAIT_MS / 1000)


def _after_fork() -> None:
    global _gate
    _gate = _Gate()
    _register_api()


_register_api()
os.register_at_fork(after_in_child=_after_fork)
