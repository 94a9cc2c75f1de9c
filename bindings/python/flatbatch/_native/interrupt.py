"""Long native calls that Ctrl-C can stop."""

import threading
from collections.abc import Callable
from ctypes import byref
from typing import TypeVar

from . import lib

T = TypeVar("T")


def interruptibly(work: Callable[[], T]) -> T:
    """Runs ``work`` on another thread, since Python handles no signal during a native call."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    flag = lib.InterruptHandle()
    lib.interrupt_new(byref(flag))
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        lib.interrupt_watch(flag)
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="flatbatch-open", daemon=True)
    try:
        thread.start()
        while thread.is_alive():
            thread.join(0.1)
    finally:
        lib.interrupt_raise(flag)
    if errors:
        raise errors.pop()
    return results.pop()
