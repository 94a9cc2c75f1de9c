"""The template: a copy of the parent that runs no user's code, and that workers are forked from.

So every worker starts from the same objects, whatever the parent has done since. The template
replaces each worker that ends, and replies for one that died or hung in a call.
"""

from __future__ import annotations

import ctypes
import faulthandler
import gc
import os
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from . import inherited
from .protocol import (
    DIED,
    MAX_REPLY,
    NO_RECORD,
    REPLY,
    TIMED_OUT,
    WorkerState,
    new_memfd,
    shared_page,
)
from .worker import Setup, Worker

# The seconds between looks at the parent and at the workers' calls.
TICK = 0.1
# The seconds in which a stopped worker may finish its call, which may be writing a file.
GRACE = 1.0
# Makes a worker write its stack, and then kills it. macOS lacks it, and has no workers.
DUMP_SIGNAL = getattr(signal, "SIGRTMIN", 0) + 1
MAX_FRAMES = 12


def run_and_exit(work: Callable[[], None]) -> NoReturn:
    """Runs a forked process, which must never return into its parent's program."""
    status = 1
    try:
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        inherited.flush_output()
        os._exit(status)


class _Slot:
    """The place of one worker, and of those that replace it."""

    def __init__(self, number: int) -> None:
        self.number, self.pid = number, 0
        self.state = WorkerState.from_buffer(shared_page(ctypes.sizeof(WorkerState)))
        self.stack = new_memfd(b"flatbatch-stack")
        # The call that it was last seen in, and for how many seconds.
        self.serial, self.seconds = 0, 0.0
        self.has_timed_out = False


class Template:
    def __init__(self, setup: Setup, parent: int) -> None:
        self._setup, self._parent = setup, parent
        self._slots = [_Slot(number) for number in range(setup.count)]

    def serve(self) -> None:
        """It is called with all signals blocked."""
        inherited.leave_terminal()
        inherited.name_process("fb-template")
        inherited.reopen(self._setup.files)
        # A collection writes to every object that it visits, which would copy the whole heap.
        gc.freeze()
        signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGCHLD})
        try:
            self._supervise()
        finally:
            for slot in self._slots:
                self._kill(slot)
            for slot in self._slots:
                if slot.pid:
                    os.waitpid(slot.pid, 0)
            for channel in self._setup.channels:
                channel.shutdown(socket.SHUT_RDWR)

    def _supervise(self) -> None:
        state, grace, last = self._setup.state, GRACE, time.monotonic()
        while os.getppid() == self._parent and grace > 0:
            # Time in which the whole job was suspended does not count.
            now = time.monotonic()
            elapsed, last = min(now - last, 2 * TICK), now
            for slot in self._slots:
                if slot.pid:
                    self._watch(slot, elapsed)
                if not slot.pid and not state.is_stopping:
                    self._fork(slot)
            if state.is_stopping:
                if not any(slot.pid for slot in self._slots):
                    return
                grace -= elapsed
            signal.sigtimedwait({signal.SIGCHLD}, TICK)

    def _fork(self, slot: _Slot) -> None:
        state, template = slot.state, os.getpid()
        # If the last one ended in `init`, this one takes a request first, which gets the error.
        state.is_starting = not state.is_starting
        state.request.serial, state.record, state.has_outgrown = 0, NO_RECORD, False
        slot.serial, slot.seconds, slot.has_timed_out = 0, 0.0, False
        os.ftruncate(slot.stack, 0)
        os.lseek(slot.stack, 0, os.SEEK_SET)

        def work() -> None:
            inherited.die_with(template)
            inherited.name_process(f"fb-worker-{slot.number}")
            # The programs that it starts are in its group, and are killed with it.
            os.setpgid(0, 0)
            # A library may have replaced its signal handlers since the parent enabled it.
            faulthandler.disable()
            faulthandler.enable(slot.stack, all_threads=False)
            faulthandler.register(DUMP_SIGNAL, slot.stack, all_threads=False, chain=True)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            Worker(self._setup, slot.number, [each.state for each in self._slots]).serve()

        slot.pid = os.fork()
        if slot.pid == 0:
            run_and_exit(work)

    def _watch(self, slot: _Slot, elapsed: float) -> None:
        # Until it is reaped, its number cannot be another's.
        if os.waitid(os.P_PID, slot.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            self._kill(slot)
            status, slot.pid = os.waitpid(slot.pid, 0)[1], 0
            self._report(slot, os.waitstatus_to_exitcode(status))
        elif (timeout := self._setup.timeout) is not None:
            serial = slot.state.request.serial or -slot.state.is_starting
            if serial != slot.serial and not slot.has_timed_out:
                slot.serial, slot.seconds = serial, 0.0
            elif serial or slot.has_timed_out:
                slot.seconds += elapsed
            if slot.has_timed_out and slot.seconds >= timeout + 3 * TICK:
                self._kill(slot)
            elif slot.seconds >= timeout and not slot.has_timed_out:
                slot.has_timed_out = True
                os.kill(slot.pid, DUMP_SIGNAL)

    def _kill(self, slot: _Slot) -> None:
        for kill in (os.kill, os.killpg) if slot.pid else ():
            with suppress(OSError):
                kill(slot.pid, signal.SIGKILL)

    def _report(self, slot: _Slot, code: int) -> None:
        """Counts a worker that has ended, and replies to the request that it had."""
        pool, request = self._setup.state, slot.state.request
        if slot.state.has_outgrown:
            pool.replaced += 1
        elif not pool.is_stopping:
            pool.died += 1
        if not request.serial or pool.is_stopping:
            return
        # It may have finished the slow call just before the signal came.
        is_hung = slot.has_timed_out and request.serial == slot.serial
        cause, remedy = _describe_hang(self._setup.timeout) if is_hung else _describe_death(code)
        record = "" if slot.state.record == NO_RECORD else f"record {slot.state.record}: "
        text = f"{record}{cause}.\n{remedy}{_users_frames(slot.stack)}"
        reply = REPLY.pack(request.serial, TIMED_OUT if is_hung else DIED, 0, 0, 0) + text.encode()
        with suppress(ConnectionError):
            self._setup.channels[request.channel].send(reply[:MAX_REPLY], socket.MSG_NOSIGNAL)


def _describe_hang(timeout: float | None) -> tuple[str, str]:
    cause = (
        f"your code did not return within the timeout of {timeout:g} s, so its worker was killed"
    )
    return cause, "Raise timeout if it is only slow."


def _describe_death(code: int) -> tuple[str, str]:
    """It is only shown if the second try fails too."""
    remedy = "Run it without workers to debug it, or leave the record out."
    if code >= 0:
        return f"two workers in turn died in your code, the last with exit status {code}", remedy
    if -code == signal.SIGKILL:
        remedy = "The system may be out of memory: use fewer workers, or a lower worker_growth."
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"two workers in turn died in your code, the last of {name}", remedy


def _users_frames(stack: int) -> str:
    """What ``faulthandler`` wrote, down to where flatbatch called the user's code."""
    package = __file__.removesuffix(os.path.join("_user", "workers", "template.py"))
    frames = []
    for line in os.pread(stack, 1 << 16, 0).decode(errors="replace").splitlines():
        if package in line:
            break
        if line.startswith("  File "):
            frames.append(line)
    return "\n".join(["\nIt was here (most recent call first):", *frames[:MAX_FRAMES]]) * bool(
        frames
    )
