"""Where one native loader's calls of ``map`` and ``ds[i]`` run: on its threads, or in workers.

``src/ffi/python/calls.rs`` is the other side.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref
from typing import Any

import numpy as np

from .._native import lib
from . import callbacks
from .workers.inherited import limit_torch_threads
from .workers.pickling import load_exception
from .workers.pool import Options, Pool, Work
from .workers.protocol import ANSWERED, Request
from .workers.seeding import seed_generators
from .workers.worker import NoRoom, read, write


class Calls:
    def __init__(self, options: Options) -> None:
        self.pool, self.handle = Pool(options), lib.CallsHandle()
        lib.calls_new(options.workers, _raiser.key, byref(self.handle))
        # How long the user's loop has stood still between batches, and its clocks at the last one.
        self.seconds_stalled = 0.0
        self._uncounted: dict[str, float] = {}
        self._step: tuple[float, float] | None = None

    def start_workers(self) -> None:
        """Forks them from this process as it is now, so that they see what has changed in it."""
        if not (count := self.pool.options.workers):
            return
        # Each has a call that it is in and one that waits, however many threads want one.
        processes = self.pool.start(Work(_answer, None, callbacks.every()), channels=2 * count + 2)
        sockets = [os.dup(processes.requests.fileno()), *(c.detach() for c in processes.channels)]
        given = np.array(sockets, np.intc)
        lib.calls_connect(self.handle, given.ctypes.data, len(given))

    def stop_workers(self) -> None:
        self._step = None
        if self.pool.processes:
            is_parent = self.pool.processes.is_ours
            self.pool.stop()
            if is_parent:
                lib.calls_connect(self.handle, None, 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            self.start_workers()
            yield
        finally:
            self.stop_workers()

    def begin_step(self) -> None:
        self.pool.warn(stacklevel=3)
        self._step = time.perf_counter(), time.thread_time()

    def end_step(self) -> None:
        if self._step:
            elapsed, cpu = time.perf_counter() - self._step[0], time.thread_time() - self._step[1]
            # Another thread may have taken the last batch.
            self.seconds_stalled += elapsed - cpu if 0 <= cpu <= elapsed else 0
            self._step = None

    def seconds(self) -> Any:
        """How long threads have ``waited`` for the user's code, and how long it was ``running``."""
        totals = lib.calls_seconds(self.handle)
        return {name: total - self._uncounted.get(name, 0) for name, total in totals.items()}

    def restart_clocks(self) -> None:
        self._uncounted = lib.calls_seconds(self.handle)


def _answer(request: Request, buffer: int) -> tuple[int, int, int]:
    """Runs in a worker."""
    given = read(buffer, request.size) if request.size else bytearray()
    had_torch = "torch" in sys.modules
    seed_generators(request.seed)
    answer = callbacks.find(request.key).answer(request.number, given)
    if not had_torch and "torch" in sys.modules:
        # The call has imported it, too late to be seeded.
        limit_torch_threads()
        return _answer(request, buffer)
    if len(answer) > request.room:
        raise NoRoom(len(answer))
    write(buffer, answer, 0)
    return ANSWERED, 0, len(answer)


class _Raiser(callbacks.Callback):
    """Raises a worker's exception here, from where it travels as any other does."""

    def answer(self, number: int, given: bytearray) -> bytes:
        raise load_exception(given)


_raiser = _Raiser()
