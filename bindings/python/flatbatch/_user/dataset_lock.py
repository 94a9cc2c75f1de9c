"""Runs ``ds[i]`` one call at a time, over all the datasets that are not ``thread_safe``.

One lock for each dataset would not do: two of them may wrap one object, as a training and a
validation ``Subset`` do, and all of them share the global random generators.
"""

from __future__ import annotations

import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from .._errors import Error
from .._native import lib

T = TypeVar("T")

# The seconds after which a call that has not returned stops blocking other datasets. It may be
# waiting for one of them, by way of a thread of its own.
STALL_TIMEOUT = 10.0
POLL_SECONDS = 0.1


class _ThreadState(threading.local):
    # The dataset whose call this thread is in, and the process's lock that it took for that.
    dataset: DatasetLock | None = None
    held: Any = None


_thread = _ThreadState()
# An RLock knows its owner, so it can be released safely wherever Ctrl-C has landed.
_process_lock = threading.RLock()
_acquired_at = time.monotonic()
_is_exiting = False
_locks: weakref.WeakSet[DatasetLock] = weakref.WeakSet()


class DatasetLock:
    """The lock of one dataset. Its threads take this one first, and then the process's lock."""

    def __init__(self) -> None:
        self.reset()
        _locks.add(self)

    def reset(self) -> None:
        self._lock, self.awaits_loader = threading.RLock(), False

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls ``work`` while no other dataset's code runs."""
        if _thread.dataset:
            # One dataset reads a record of another.
            return work(*arguments)
        lock = self._lock
        try:
            while not lock.acquire(timeout=POLL_SECONDS):
                _raise_if_cancelled()
                # The call may be waiting for a loader over this same dataset.
                if self.awaits_loader and _has_stalled():
                    break
            _acquire_process_lock()
            _raise_if_cancelled()
            _thread.dataset = self
            return work(*arguments)
        finally:
            _thread.dataset = None
            _release(_thread.held)
            _release(lock)


@contextmanager
def released() -> Iterator[None]:
    """Releases this thread's lock during a wait for a loader, whose threads may need it."""
    if not (dataset := _thread.dataset):
        yield
        return
    dataset.awaits_loader = True
    _release(_thread.held)
    try:
        yield
    finally:
        dataset.awaits_loader = False
        _acquire_process_lock()


def cancel_waiters() -> None:
    """Makes the threads that wait for the lock give up, since the interpreter is exiting."""
    global _is_exiting
    _is_exiting = True


def _acquire_process_lock() -> None:
    global _process_lock, _acquired_at
    while True:
        _thread.held = lock = _process_lock
        if lock.acquire(timeout=POLL_SECONDS):
            if lock is _process_lock:
                _acquired_at = time.monotonic()
                return
            lock.release()
        _raise_if_cancelled()
        if lock is _process_lock and _has_stalled():
            # The stalled call keeps the old lock.
            _process_lock = threading.RLock()


def _has_stalled() -> bool:
    """Whether no call has begun for too long. If so, it warns."""
    if time.monotonic() - _acquired_at < STALL_TIMEOUT:
        return False
    warnings.warn(
        f"a call of ds[i] has not returned in {STALL_TIMEOUT:g} seconds, so another runs beside "
        "it.\nIf the one waits for the other, pass thread_safe=True to the inner from_dataset.",
        stacklevel=2,
    )
    return True


def _raise_if_cancelled() -> None:
    if _is_exiting or lib.is_stopping():
        raise Error("the loader is closed, or Python is exiting.")


def _release(lock: Any) -> None:
    if lock is not None:
        with suppress(RuntimeError):
            lock.release()


def _after_fork() -> None:
    """Resets the locks, whose owners stayed in the parent process."""
    global _process_lock
    _process_lock = threading.RLock()
    for lock in _locks:
        lock.reset()


os.register_at_fork(after_in_child=_after_fork)
