"""Undoes what a forked process must not share with its parent: signals, files and connections."""

import ctypes
import fcntl
import io
import os
import signal
import stat
import sys
from contextlib import suppress
from typing import NamedTuple

PR_SET_PDEATHSIG, PR_SET_NAME = 1, 15
# A scheduler sends these to every process of a job. If the parent handles one, it decides.
JOB_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_libc = ctypes.CDLL(None)


class OpenFile(NamedTuple):
    descriptor: int
    status: os.stat_result
    flags: int
    position: int


def files_being_read() -> list[OpenFile]:
    """The regular files that this process has open for reading only."""
    files = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if descriptor > 0 and flags & os.O_ACCMODE == os.O_RDONLY:
                status = os.fstat(descriptor)
                if stat.S_ISREG(status.st_mode):
                    position = os.lseek(descriptor, 0, os.SEEK_CUR)
                    files.append(OpenFile(descriptor, status, flags, position))
    return files


def reopen(files: list[OpenFile]) -> None:
    """Gives this process its own position in each file.

    After a fork it is shared, so one worker's ``seek`` would make another read the wrong record.
    """
    for descriptor, status, flags, position in files:
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                own = os.open(f"/proc/self/fd/{descriptor}", flags & ~os.O_NOFOLLOW)
                os.dup2(own, descriptor, os.get_inheritable(descriptor))
                os.close(own)
                os.lseek(descriptor, position, os.SEEK_SET)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def leave_terminal() -> None:
    """Puts the template where Ctrl-C, and the parent's own handlers, do not reach it."""
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    for number in JOB_SIGNALS:
        if signal.getsignal(number) not in (signal.SIG_DFL, signal.SIG_IGN):
            # Unlike SIG_IGN, a handler is not passed on to the programs that a worker runs.
            signal.signal(number, lambda *_: None)
    with suppress(OSError):
        if os.isatty(0):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A worker may be killed, with whatever it has not yet written.
            with suppress(Exception):
                stream.reconfigure(line_buffering=True)


def die_with(parent: int) -> None:
    """Has the kernel kill this process when ``parent``, which has one thread, ends."""
    _libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def name_process(name: str) -> None:
    """Sets what ``top`` shows."""
    _libc.prctl(PR_SET_NAME, name.encode())


def reset_libraries() -> None:
    """Does for a worker what ``multiprocessing`` and torch do for theirs."""
    if util := sys.modules.get("multiprocessing.util"):
        # A manager's list or dict, for one, would go on using the parent's connection.
        util._finalizer_registry.clear()
        util._run_after_forkers()
    limit_torch_threads()


def limit_torch_threads() -> None:
    if torch := sys.modules.get("torch"):
        # OpenMP's threads stayed in the parent, and waiting for them would never end.
        torch.set_num_threads(1)
