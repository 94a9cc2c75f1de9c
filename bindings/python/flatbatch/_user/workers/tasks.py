"""Runs whole tasks, such as batches, in workers. The parent needs no thread for it."""

from __future__ import annotations

import functools
import itertools
import pickle
import socket
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..._errors import Error, WorkerError, without_stop
from .. import dataset_lock
from ..advice import advice
from .buffers import Buffers, Lease
from .pickling import load_exception
from .pool import TEMPLATE_GONE, Pool, Processes, Work, check_options, parse_size
from .protocol import ANSWERED, DIED, KEPT, MAX_REPLY, NO_ROOM, RAISED, REPLY, Reply, Request
from .results import MIN_SHARED, answer_task, load_result, redirect_collate
from .worker import read, write

# Later tasks wait in the parent, so that no socket ever fills up.
MAX_IN_FLIGHT = 128
# A buffer that a result holds stays open, to be used again, unless this many are held.
MAX_HELD_OPEN = 16
# The workers are the bottleneck once they have been waited for in over this share of the time.
MAX_WAITING_SHARE = 0.1


@dataclass
class _Task:
    pickled: bytes
    lease: Lease | None = None
    # That of its request, while a reply is awaited.
    serial: int = 0
    reply: Reply | None = None
    text: str = ""
    has_died: bool = False


class TaskPool:
    """Calls ``run(task)`` in one of ``workers`` processes, and ``init(number)`` first in each.

    Both are inherited by fork. Tasks and results are pickled, but a result's large arrays and
    tensors stay in shared memory, which is used again once they are dropped.
    """

    def __init__(
        self,
        run: Callable[[Any], Any],
        workers: int,
        init: Callable[[int], object] | None = None,
        growth: int | str | None = None,
        timeout: float | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        self._run, self._init = run, init
        self._pool = Pool(check_options(workers, growth, timeout))
        limit = None if memory_limit is None else parse_size(memory_limit, "memory_limit")
        self._buffers = Buffers(limit)
        self._numbers = itertools.count(1)
        # The tasks that are wanted, by ticket; those with a worker, by serial; and those not yet.
        self._tasks: dict[int, _Task] = {}
        self._sent: dict[int, tuple[_Task, Lease]] = {}
        self._waiting: deque[_Task] = deque()
        # The bytes of the latest result.
        self._expected = 0
        self._cancelled_at = self._nanoseconds = 0
        self._first_call = self._latest_call = self._waited = 0.0

    def start(self) -> None:
        """Forks the workers from this process as it is now. Earlier tasks are dropped."""
        self.stop()
        init = functools.partial(_init_worker, self._init)
        answer = functools.partial(answer_task, self._run)
        self._pool.start(Work(answer, init, self._run), channels=1)

    @property
    def is_running(self) -> bool:
        return bool(self._pool.processes and self._pool.processes.is_running)

    def submit(self, task: Any) -> int:
        """Queues a task without waiting, and gives the ticket for its result."""
        ticket, queued = next(self._numbers), _Task(pickle.dumps(task, 5))
        self._tasks[ticket] = queued
        self._waiting.append(queued)
        self._send_waiting()
        return ticket

    def is_ready(self, ticket: int) -> bool:
        """Whether ``result`` would return at once."""
        while self._receive(socket.MSG_DONTWAIT):
            pass
        return self._tasks[ticket].reply is not None

    def result(self, ticket: int) -> Any:
        """Waits for a task's result, or raises its exception. It survives Ctrl-C."""
        task, begun = self._tasks[ticket], time.perf_counter()
        if not self.is_ready(ticket):
            with dataset_lock.released():
                self._wait(task)
        self._first_call, self._latest_call = self._first_call or begun, time.perf_counter()
        self._waited += self._latest_call - begun
        self._pool.warn(stacklevel=5)
        if task.reply and task.reply.status == NO_ROOM:
            # It had only a share of what was left.
            task.reply = None
            self._wait(task)
        if task.reply and task.reply.status == NO_ROOM:
            self._make_room(task)
        try:
            result = self._load(task)
        except Exception:
            self._tasks.pop(ticket).lease = None
            raise
        del self._tasks[ticket]
        return result

    def cancel(self) -> None:
        """Forgets all tasks. A worker drops the one that it has at its next sample."""
        self._tasks.clear()
        self._waiting.clear()
        self._cancelled_at = next(self._numbers)
        if processes := self._pool.processes:
            processes.cancel(self._cancelled_at)

    def stop(self) -> None:
        """Ends the processes. The buffers stay, for the next ``start``."""
        self.cancel()
        self._pool.stop()
        self._sent.clear()

    def close(self) -> None:
        self.stop()
        self._buffers.spare.clear()

    def stats(self) -> dict[str, Any]:
        budget, elapsed = self._buffers.budget, self._latest_call - self._first_call
        bottleneck = "python" if self._waited > MAX_WAITING_SHARE * elapsed else "model"
        return {
            "bottleneck": bottleneck,
            "advice": advice(bottleneck, self._pool.options.workers),
            "seconds_elapsed": elapsed,
            "seconds_waited": self._waited,
            **self._pool.stats(),
            "seconds_in_python": self._nanoseconds / 1e9,
            "memory_in_use": budget.used,
            "memory_limit": budget.limit,
        }

    def _processes(self) -> Processes:
        processes = self._pool.processes
        if processes is None or processes.requests.fileno() < 0:
            raise Error(
                "the workers have been stopped, or belong to the process that this one was forked "
                "from.\nBegin another pass."
            )
        return processes

    def _send_waiting(self) -> None:
        """Sends the tasks whose results, if they are like the last, will fit in the limit."""
        while self._waiting and len(self._sent) < MAX_IN_FLIGHT:
            lease = self._buffers.take()
            if not lease.buffer.reserve(self._expected):
                return
            # They may all turn out larger at once.
            self._send(self._waiting.popleft(), lease, 4 * self._pool.options.workers)

    def _send(self, task: _Task, lease: Lease, shares: int) -> None:
        """The result may take one of ``shares`` of the memory that is left."""
        requests, serial, buffer = self._processes().requests, next(self._numbers), lease.buffer
        write(buffer.descriptor, task.pickled, 0)
        room = buffer.size + self._buffers.budget.room // shares
        request = Request(serial=serial, size=len(task.pickled), room=room)
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, buffer.descriptor.to_bytes(4, sys.byteorder)
        lease.is_reusable = False
        try:
            self._sent[serial], task.serial = (task, lease), serial
            requests.sendmsg([bytes(request)], [rights], socket.MSG_NOSIGNAL)
        except BaseException as error:
            # After Ctrl-C it may or may not have gone, so it is sent again.
            task.serial = 0
            self._sent.pop(serial, None)
            # That the workers are gone is raised by the next wait.
            if not isinstance(error, ConnectionError):
                raise

    def _wait(self, task: _Task) -> None:
        while task.reply is None:
            if not task.serial and len(self._sent) < MAX_IN_FLIGHT:
                self._waiting = deque(each for each in self._waiting if each is not task)
                self._send(task, self._buffers.take(), shares=1)
            self._receive(0)

    def _receive(self, flags: int) -> bool:
        """Takes one reply, if there is any."""
        channel = self._processes().channels[0]
        try:
            # It is taken off the socket only once it is noted, so that Ctrl-C cannot lose it.
            message = channel.recv(MAX_REPLY, flags | socket.MSG_PEEK)
        except BlockingIOError:
            return False
        except ConnectionError:
            message = b""
        if not message:
            self._pool.stop()
            raise WorkerError(TEMPLATE_GONE)
        reply = Reply(*REPLY.unpack_from(message))
        if sent := self._sent.get(reply.serial):
            if sent[0].serial == reply.serial:
                self._note(*sent, reply, message[REPLY.size :].decode(errors="replace"))
            del self._sent[reply.serial], sent
        channel.recv(1)
        self._send_waiting()
        return True

    def _note(self, task: _Task, lease: Lease, reply: Reply, text: str) -> None:
        self._nanoseconds += reply.nanoseconds
        size, is_wanted = reply.offset + reply.size, reply.serial > self._cancelled_at
        if reply.status in (ANSWERED, KEPT) and not lease.buffer.reserve(size):
            reply = Reply(reply.serial, NO_ROOM, 0, size)
        if reply.status in (ANSWERED, KEPT, NO_ROOM):
            self._expected = size
        lease.is_reusable = reply.status == ANSWERED
        if reply.status == DIED and is_wanted and not task.has_died:
            task.has_died, task.serial = True, 0
            self._waiting.appendleft(task)
        else:
            task.lease = lease if reply.status in (ANSWERED, KEPT, RAISED) else None
            task.reply, task.text, task.serial = reply, text, 0

    def _make_room(self, task: _Task) -> None:
        """Drops the results that were made ahead, for ``task`` to have their memory."""
        self._waiting.clear()
        while self._sent:
            self._receive(0)
        for other in self._tasks.values():
            if other.reply and other.reply.status in (ANSWERED, KEPT, NO_ROOM):
                other.reply = other.lease = None
        self._buffers.spare.clear()
        self._wait(task)
        self._waiting.extend(each for each in self._tasks.values() if each.reply is None)

    def _load(self, task: _Task) -> Any:
        reply, lease = task.reply, task.lease
        assert reply
        if reply.status == NO_ROOM:
            raise self._buffers.refusal(reply.size)
        if lease is None:
            raise WorkerError(task.text)
        buffer = lease.buffer
        stored = read(buffer.descriptor, reply.size, reply.offset)
        if reply.status == RAISED:
            raise without_stop(load_exception(stored))
        is_underused = buffer.size > 4 * max(reply.offset + reply.size, MIN_SHARED)
        buffer.underused = buffer.underused + 1 if is_underused else 0
        result = load_result(stored, functools.partial(self._buffers.view, lease))
        if len(self._buffers.held) > MAX_HELD_OPEN or not lease.is_reusable:
            buffer.close()
        return result


def _init_worker(init: Callable[[int], object] | None, number: int) -> None:
    redirect_collate()
    if init:
        init(number)
