"""A fake ``torch.cuda`` that does all work as late as CUDA's rules allow."""

import contextlib
import ctypes
from collections import deque
from ctypes import CFUNCTYPE, c_int, c_size_t, c_uint, c_void_p

import torch

from flatbatch._cuda import device as cuda_device


class Stream:
    """Work that is done in order, and only when something waits for it."""

    def __init__(self):
        self.queued, self.done = deque(), 0
        # When false, synchronising on this stream's events does nothing: the negative control.
        self.waits = True

    def run(self, until=float("inf")):
        while self.queued and self.done < until:
            self.queued.popleft()()
            self.done += 1

    def record_event(self, _unrecorded=None):
        return Event(self, self.done + len(self.queued))

    def wait_event(self, event):
        self.queued.append(lambda: event.stream.run(event.position))


class Event:
    def __init__(self, stream, position):
        self.stream, self.position = stream, position

    def synchronize(self):
        if self.stream.waits:
            self.stream.run(self.position)


class FakeGpu:
    """Its tensors are on the CPU. All of flatbatch's own code runs as it does with a GPU."""

    def __init__(self, monkeypatch):
        self.copies, self.work = Stream(), Stream()
        self.current, self.selected = self.work, []
        self.pinned, self.pins, self.sent, self.faults = {}, 0, [], []
        # The current GPU, and those on which a stream or a tensor has been made.
        self.index, self.used = 0, set()
        self.refuses, self.last_error = False, 0
        self.runtime = [
            CFUNCTYPE(c_int, c_void_p, c_size_t, c_uint)(self.pin),
            CFUNCTYPE(c_int, c_void_p)(self.unpin),
            CFUNCTYPE(c_int, c_int)(lambda index: 0),
            lambda: setattr(self, "last_error", 0),
        ]
        fakes = {
            "is_available": lambda: True,
            "is_initialized": lambda: True,
            "current_device": lambda: self.index,
            "device_count": lambda: 2,
            "Event": lambda blocking: None,
            "Stream": lambda device: self.used.add(device.index) or self.copies,
            "current_stream": lambda device: self.work,
            "stream": self.on_stream,
            "device": self.on_device,
        }
        for name, fake in fakes.items():
            monkeypatch.setattr(torch.cuda, name, fake)
        monkeypatch.setattr(torch.Tensor, "to", lambda host, *a, **k: self.to(host, *a, **k))
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda t, s: setattr(t, "used_on", s))
        monkeypatch.setattr(cuda_device, "runtime", lambda: self.runtime)
        monkeypatch.setenv("FLATBATCH_POISON", "1")

    def pin(self, start, size, flags):
        if start in self.pinned or not self.selected:
            self.faults.append("pinned twice, or on whichever device was current")
        if self.refuses:
            self.last_error = 2
            return 2
        self.pinned[start] = size
        self.pins += 1
        return 0

    def unpin(self, start):
        if self.pinned.pop(start, None) is None:
            self.faults.append("unpinned what was not pinned")
        return 0

    @contextlib.contextmanager
    def on_stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    @contextlib.contextmanager
    def on_device(self, device):
        self.selected.append(device)
        try:
            yield
        finally:
            self.selected.pop()

    def to(self, host, device, non_blocking=False):
        """Like CUDA, it copies unpinned memory at once, and reads pinned memory later."""
        self.used.add(torch.device(device).index)
        start, size = host.data_ptr(), host.nbytes
        if start not in self.pinned:
            return host.clone()
        assert non_blocking and self.current is self.copies and size <= self.pinned[start]
        copied = torch.zeros_like(host)

        def read():
            if start in self.pinned:
                ctypes.memmove(copied.data_ptr(), start, size)
            else:
                self.faults.append("read a slab that is gone")

        self.sent.append(size)
        self.current.queued.append(read)
        return copied

    def finish(self):
        self.work.run()
        self.copies.run()
