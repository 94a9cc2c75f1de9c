"""Traces which Python functions a user's code calls, however it has wrapped them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def tracing_calls(on_call: Callable[[FrameType], None]) -> Iterator[None]:
    """Calls ``on_call`` for each function that this thread enters, unless a profiler is active."""
    if sys.getprofile() is not None:
        yield
        return

    def profile(frame: FrameType, event: str, _: Any) -> None:
        if event == "call":
            on_call(frame)

    try:
        sys.setprofile(profile)
        yield
    finally:
        sys.setprofile(None)
