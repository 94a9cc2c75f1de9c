"""How much memory of its own a worker has taken since its first call.

That is what it has allocated, and the parent's pages that it has copied by writing to them, as
Python does to every object that it reads. Only a walk over all its pages counts the copies, which
takes milliseconds. So between walks, they are estimated from the number of page faults.
"""

import ctypes
import mmap
import os
import re
import resource
from contextlib import suppress
from typing import NamedTuple

from .protocol import WorkerState

# A worker is replaced at this share of its bound, so that walks need not crowd together near it.
REPLACED_AT = 7 / 8
# However few of the last faults were copies, this share of the next ones is assumed to be.
MIN_COPY_SHARE = 1 / 16
# How many workers in a row may be replaced on the estimate alone.
MAX_SKIPPED = 15
_PRIVATE = re.compile(rb"^(?:Private_Dirty|SwapPss): +(\d+)", re.MULTILINE)
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)


class _Counts(NamedTuple):
    """In bytes: the anonymous pages that are mapped, copied or not, and a page for each fault."""

    anonymous: int
    faulted: int


class Growth:
    """Made in a worker after its first call, which may load what all later calls need."""

    def __init__(self, bound: int, state: WorkerState) -> None:
        self._bound, self._state = bound, state
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self._walks = state.walks_to_skip == 0
        state.walks_to_skip -= not self._walks
        self._first_private = _private_bytes() if self._walks else 0
        # The counts and the growth at the last walk, and the checks since.
        self._first = self._last = self._counts()
        self._grown = self._checks = 0
        self._copy_share = 1.0
        # The bytes of answers that the worker's code has kept, which are in shared memory.
        self.kept = 0

    def is_near_bound(self) -> bool:
        """Whether the next call may take the worker past its bound."""
        self._checks += 1
        bound, estimate = self._bound - self.kept, self._estimate()
        if self._with_next(estimate) < bound - bound // 64:
            return False
        if not self._walks:
            return True
        now, grown = self._counts(), self._measure()
        allocated, faulted = now.anonymous - self._last.anonymous, now.faulted - self._last.faulted
        if self._with_next(grown) >= REPLACED_AT * bound and self._trim():
            grown = self._measure()
        if self._with_next(grown) >= REPLACED_AT * bound:
            if self._last is self._first:
                # The estimate was right, so those that replace this worker can go by it.
                self._state.walks_to_skip = MAX_SKIPPED
            return True
        copied = max(grown - self._grown - allocated, 0)
        self._copy_share = min(1.0, 2 * copied / max(faulted, 1) + MIN_COPY_SHARE)
        self._last, self._grown, self._checks = self._counts(), grown, 0
        return False

    def _estimate(self) -> int:
        now = self._counts()
        allocated, faulted = now.anonymous - self._last.anonymous, now.faulted - self._last.faulted
        return self._grown + max(allocated, 0) + int(self._copy_share * faulted)

    def _with_next(self, grown: int) -> int:
        """``grown``, and what it has lately risen by from one check to the next."""
        return grown + max(grown - self._grown, 0) // self._checks

    def _trim(self) -> bool:
        """Whether the allocator was holding on to much that the calls had freed."""
        before = self._counts().anonymous
        _malloc_trim(0)
        return before - self._counts().anonymous > self._bound // 32

    def _measure(self) -> int:
        # Some sandboxes count no private pages.
        allocated = self._counts().anonymous - self._first.anonymous
        return max(_private_bytes() - self._first_private, allocated)

    def _counts(self) -> _Counts:
        _, resident, shared, *_ = os.pread(self._statm, 256, 0).split()
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        return _Counts((int(resident) - int(shared)) * mmap.PAGESIZE, faults * mmap.PAGESIZE)


def _private_bytes() -> int:
    for name in ("smaps_rollup", "smaps"):
        with suppress(FileNotFoundError), open(f"/proc/self/{name}", "rb") as file:
            return 1024 * sum(map(int, _PRIVATE.findall(file.read())))
    return 0
