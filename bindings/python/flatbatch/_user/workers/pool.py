"""The parent's side of a pool of workers: forking its template, and ending it.

``../calls.py`` sends it single samples from the library's threads, and ``tasks.py`` whole batches.
"""

from __future__ import annotations

import atexit
import ctypes
import errno
import importlib
import numbers
import os
import re
import signal
import socket
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from ..._errors import SpecError, WorkerError
from ..._json import as_json, encode
from ..._native import lib
from .. import callbacks
from . import inherited
from .priority import should_give_way
from .protocol import PoolState, shared_page
from .template import GRACE, Template, run_and_exit
from .worker import Answer, Setup

# Workers rest on a safe fork, on memfds and on /proc.
HAS_WORKERS = sys.platform == "linux"
DEFAULT_GROWTH = 128 << 20
MAX_WORKERS = 1024
# Workers that last for fewer seconds than this spend much of them on being replaced.
SHORT_LIFE = 1.0
TEMPLATE_GONE = (
    "the process that starts the workers has ended.\n"
    "The system may be out of memory. The next pass starts another."
)

_running: weakref.WeakSet[Processes] = weakref.WeakSet()


class Options(NamedTuple):
    workers: int = 0
    growth: int = DEFAULT_GROWTH
    timeout: float | None = None


class Work(NamedTuple):
    """The first fields of a ``Setup``."""

    answer: Answer
    init: Callable[[int], object] | None
    code: object


def check_options(workers: Any, growth: Any, timeout: Any) -> Options:
    if not isinstance(workers, numbers.Integral) or not 0 <= int(workers) <= MAX_WORKERS:
        raise SpecError(f"workers must be from 0 to {MAX_WORKERS}, not {workers!r}.")
    if workers and not HAS_WORKERS:
        raise SpecError("workers need Linux.\nLeave them out, and your code runs on threads.")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise SpecError(f"timeout must be a positive number of seconds or None, not {timeout!r}.")
    bound = DEFAULT_GROWTH if growth is None else parse_size(growth, "worker_growth")
    return Options(int(workers), bound, None if timeout is None else float(timeout))


def parse_size(size: Any, name: str) -> int:
    parsed = ctypes.c_uint64()
    try:
        lib.parse_size(encode(as_json(size, name)), ctypes.byref(parsed))
    except SpecError as error:
        raise SpecError(f"{name}: {error}") from None
    return parsed.value


class Processes:
    """One template and its workers, and the parent's ends of their sockets."""

    def __init__(self) -> None:
        self._parent, self._template = os.getpid(), 0
        self.state = PoolState.from_buffer(shared_page(ctypes.sizeof(PoolState)))
        self.channels: list[socket.socket] = []
        self.requests, self._workers_end = _socket_pair()
        _running.add(self)

    def fork(self, work: Work, options: Options, channels: int) -> None:
        pairs = [_socket_pair() for _ in range(channels)]
        self.channels, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        requests = self._workers_end
        # NumPy would import it anew in each worker.
        importlib.import_module("numpy.random")
        inherited.flush_output()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            # A thread that is in a user's code may hold a lock, which no worker could ever take.
            with callbacks.paused(), _no_fork_warning():
                files, gives_way = inherited.files_being_read(), should_give_way(options.workers)
                setup = Setup(*work, *options, self.state, requests, theirs, files, gives_way)
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
                self._template = os.fork()
                if self._template == 0:
                    run_and_exit(lambda: Template(setup, self._parent).serve())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for end in (requests, *theirs):
                end.close()

    @property
    def is_ours(self) -> bool:
        """False in a process that has been forked since."""
        return self._parent == os.getpid()

    @property
    def is_running(self) -> bool:
        return self.is_ours and not self._has_ended()

    def cancel(self, serial: int) -> None:
        """Has the workers skip the requests before ``serial``."""
        if self.is_ours:
            self.state.first_wanted = serial

    def stop(self) -> None:
        """Ends the processes, and waits for them."""
        if self.is_ours:
            self.state.is_stopping = True
            with suppress(OSError):
                self.requests.shutdown(socket.SHUT_RDWR)
            deadline = time.monotonic() + GRACE + 5
            while not self._has_ended():
                if time.monotonic() > deadline:
                    # It is stopped, or is waiting for a worker that is stuck in the kernel.
                    os.kill(self._template, signal.SIGKILL)
                time.sleep(0.001)
        self.close_sockets()

    def close_sockets(self) -> None:
        for end in (self.requests, *self.channels):
            end.close()

    def _has_ended(self) -> bool:
        try:
            if self._template and os.waitpid(self._template, os.WNOHANG)[0]:
                self._template = 0
        except ChildProcessError:
            self._template = 0
        return not self._template

    def __del__(self) -> None:
        with suppress(Exception):
            self.stop()


class Pool:
    """Workers that can be forked again and again, and their counts over all those times."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.processes: Processes | None = None
        self._replaced = self._died = 0
        self._started = 0.0
        self._warned: set[str] = set()

    def start(self, work: Work, channels: int) -> Processes:
        """Forks workers from this process as it is now, in place of any others."""
        self.stop()
        try:
            self.processes, self._started = Processes(), time.monotonic()
            self.processes.fork(work, self.options, channels)
        except OSError as error:
            self.stop()
            more_files = "raise the limit on open files, as with `ulimit -n 4096`"
            remedy = more_files if error.errno == errno.EMFILE else "free some memory"
            raise WorkerError(
                f"cannot start {self.options.workers} workers: {error.strerror}.\n"
                f"Use fewer, or {remedy}."
            ) from None
        return self.processes

    def stop(self) -> None:
        if processes := self.processes:
            processes.stop()
            self.processes = None
            self._replaced += processes.state.replaced
            self._died += processes.state.died

    def warn(self, stacklevel: int) -> None:
        """Warns, once, of each thing that the workers have found wrong with the user's code."""
        if not self.processes:
            return
        state, workers = self.processes.state, self.options.workers
        if state.own_generator and "generator" not in self._warned:
            self._warned.add("generator")
            name = state.own_generator.decode(errors="replace")
            warnings.warn(
                f"your code draws from a random generator of its own, {name}. Each worker starts "
                "with a copy of it, so they repeat each other's draws, unless it is seeded for "
                "each sample.\nDraw from the global generators of random, NumPy or torch, which "
                "are seeded for you.",
                stacklevel=stacklevel + 1,
            )
        is_default = self.options.growth == DEFAULT_GROWTH
        if state.replaced >= 8 * workers and is_default and "growth" not in self._warned:
            life = (time.monotonic() - self._started) * workers / state.replaced
            if life < SHORT_LIFE:
                self._warned.add("growth")
                warnings.warn(
                    f"each worker grows by 128 MiB in {life:.1f} s, and replacing them so often "
                    "slows loading.\nIf the dataset has a long list, keep that in NumPy arrays, "
                    "which reading does not copy. Or raise worker_growth.",
                    stacklevel=stacklevel + 1,
                )

    def stats(self) -> dict[str, int]:
        now = self.processes.state if self.processes else PoolState()
        return {
            "workers": self.options.workers,
            "workers_replaced": self._replaced + now.replaced,
            "workers_died": self._died + now.died,
        }


@contextmanager
def _no_fork_warning() -> Iterator[None]:
    """Unlike ``catch_warnings``, it does not make Python repeat the warnings that it has shown."""
    filters: Any = warnings.filters
    ignore = "ignore", re.compile(".*use of fork"), DeprecationWarning, None, 0
    filters.insert(0, ignore)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(ignore)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for end in pair:
        # Whatever `socket.setdefaulttimeout` says.
        end.setblocking(True)
    return pair


@atexit.register
def _stop_all() -> None:
    for processes in list(_running):
        processes.stop()


def _after_fork() -> None:
    for processes in _running:
        processes.close_sockets()


os.register_at_fork(after_in_child=_after_fork)
