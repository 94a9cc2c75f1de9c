"""A worker: it answers requests until it is stopped, or has grown too much."""

from __future__ import annotations

import os
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import inherited
from .growth import Growth
from .own_generators import OwnGenerators
from .pickling import dump_exception
from .priority import give_way
from .protocol import (
    CANCELLED,
    KEPT,
    NO_RECORD,
    NO_ROOM,
    RAISED,
    REPLY,
    PoolState,
    Request,
    WorkerState,
)

# The nanoseconds of work between two looks at the worker's memory.
CHECK_INTERVAL = 1_000_000
# The seconds for which a worker that has done its first task waits for the others to take one.
MAX_HEAD_START = 1.0
# How many of a worker's first calls are checked for draws from the user's own generators.
WATCHED_CALLS = 8
_ONE_DESCRIPTOR = socket.CMSG_SPACE(4)

# Answers a request in its buffer, and gives the status, the offset and the size of the reply.
Answer = Callable[[Request, int], tuple[int, int, int]]


@dataclass
class Setup:
    """What the template and its workers inherit."""

    answer: Answer
    init: Callable[[int], object] | None
    # What leads to the user's objects.
    code: object
    count: int
    growth: int
    timeout: float | None
    state: PoolState
    requests: socket.socket
    channels: list[socket.socket]
    files: list[inherited.OpenFile]
    gives_way: bool


class NoRoom(BaseException):
    """An answer needs ``args[0]`` bytes, which the limit does not leave. Users do not catch it."""


class _Cancelled(BaseException):
    """Nobody wants the answer any more."""


_current: Worker | None = None


def note_record(index: object) -> None:
    """Notes which record an error about this worker's death would name. A cancelled task ends."""
    if _current:
        _current.check_wanted()
        _current.state.record = index if type(index) is int else NO_RECORD


class Worker:
    def __init__(self, setup: Setup, number: int, states: list[WorkerState]) -> None:
        self._setup, self._number, self._states = setup, number, states
        self.state = states[number]
        self._request, self._init = self.state.request, setup.init
        self._init_error: BaseException | None = None
        self._generators: OwnGenerators | None = None
        self._calls = 0

    def serve(self) -> None:
        """Calls ``init`` at once if the state says so, and otherwise as part of the first call."""
        global _current
        _current, setup, request = self, self._setup, self._request
        inherited.reopen(setup.files)
        inherited.reset_libraries()
        if setup.gives_way:
            give_way()
        if not self.state.has_begun:
            self._generators = OwnGenerators(setup.code)
        if self.state.is_starting:
            self._start()
            self.state.is_starting = False
        growth, unchecked, into = None, 0, [memoryview(request).cast("B")]
        while not setup.state.is_stopping:
            # Straight into shared memory, so that no death can lose a request.
            received, attached, _, _ = setup.requests.recvmsg_into(
                into, _ONE_DESCRIPTOR, socket.MSG_CMSG_CLOEXEC
            )
            if not received:
                return
            buffer = int.from_bytes(attached[0][2], sys.byteorder)
            is_first, self.state.has_begun = not self.state.has_begun, True
            begun = time.perf_counter_ns()
            status, offset, size = self._answer(buffer)
            spent = time.perf_counter_ns() - begun
            os.close(buffer)
            if self._generators:
                self._watch(self._generators)
            reply = REPLY.pack(request.serial, status, offset, size, spent)
            try:
                setup.channels[request.channel].send(reply, socket.MSG_NOSIGNAL)
            except ConnectionError:
                return
            request.serial, self.state.record = 0, NO_RECORD
            if is_first and setup.init:
                self._let_others_begin()
            if status == CANCELLED and growth is None:
                continue
            growth, unchecked = growth or Growth(setup.growth, self.state), unchecked + spent
            growth.kept += offset + size if status == KEPT else 0
            if unchecked >= CHECK_INTERVAL:
                if growth.is_near_bound():
                    self.state.has_outgrown = True
                    return
                unchecked = 0

    def check_wanted(self) -> None:
        state = self._setup.state
        if state.is_stopping or 0 < self._request.serial < state.first_wanted:
            raise _Cancelled

    def _let_others_begin(self) -> None:
        """Code that has an ``init`` knows of its workers, and expects each to get a task."""
        deadline = time.monotonic() + MAX_HEAD_START
        while not all(state.has_begun for state in self._states):
            if self._setup.state.is_stopping or time.monotonic() > deadline:
                return
            time.sleep(0.001)

    def _watch(self, generators: OwnGenerators) -> None:
        self._calls += 1
        if name := generators.first_changed():
            self._setup.state.own_generator = name.encode()[:127]
        if name or self._calls == WATCHED_CALLS:
            self._generators = None

    def _start(self) -> None:
        init, self._init = self._init, None
        try:
            if init:
                init(self._number)
                if self._generators:
                    # Those have been seeded for this worker.
                    self._generators.forget_changed()
        except BaseException as error:
            self._init_error = error

    def _answer(self, buffer: int) -> tuple[int, int, int]:
        try:
            self.check_wanted()
            if self._init:
                self._start()
            if self._init_error:
                raise self._init_error
            return self._setup.answer(self._request, buffer)
        except _Cancelled:
            return CANCELLED, 0, 0
        except NoRoom as wanted:
            return NO_ROOM, 0, wanted.args[0]
        except BaseException as error:
            # After all else, which the code that raised may still refer to.
            offset, pickled = os.fstat(buffer).st_size, dump_exception(error, self._number)
            write(buffer, pickled, offset)
            return RAISED, offset, len(pickled)


def write(buffer: int, data: bytes | memoryview, offset: int) -> None:
    written = os.pwrite(buffer, data, offset)
    # One call writes 2 GiB at most.
    while written < len(data):
        written += os.pwrite(buffer, memoryview(data)[written:], offset + written)


def read(buffer: int, size: int, offset: int = 0) -> bytearray:
    data = bytearray(size)
    done = os.preadv(buffer, [data], offset)
    while done < size and (more := os.preadv(buffer, [memoryview(data)[done:]], offset + done)):
        done += more
    return data
