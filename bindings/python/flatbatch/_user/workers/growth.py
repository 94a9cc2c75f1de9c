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

# A worker is replaced at this share of its bound, so that walks need not crowd together near it.
REPLACED_AT = 7 / 8
# However few of the last faults were copies, this share of the next ones is assumed to be.
MIN_COPY_SHARE = 1 / 16
_PRIVATE = re.compile(rb"^(?:Private_Dirty|SwapPss): +(\d+)", re.MULTILINE)
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)


class _Counts(NamedTuple):
    """In bytes: the anonymous pages that are mapped, copied or not, and a page for each fault."""

    anonymous: int
    faulted: int


class Growth:
    """Made in a worker after its first call, which may load what all later calls need."""

    def __init__(self, bound: int) -> None:
        self._bound = bound
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self._first_private, self._first = _private_bytes(), self._counts()
        # As of the last walk: the counts, the growth, and the growth from one check to the next.
        self._last, self._grown, self._step = self._first, 0, 0
        self._checks, self._copy_share = 0, 1.0
        # The bytes of answers that the worker's code has kept, which are in shared memory.
        self.kept = 0

    def is_near_bound(self) -> bool:
        """Whether the next call may take the worker past its bound."""
        self._checks += 1
        now, bound = self._counts(), self._bound - self.kept
        allocated, faulted = now.anonymous - self._last.anonymous, now.faulted - self._last.faulted
        estimate = max(allocated, 0) + self._copy_share * faulted
        if self._grown + estimate + max(self._step, estimate / self._checks) < bound:
            return False
        grown = self._measure()
        copied = grown - self._grown - allocated
        self._copy_share = min(1.0, 2 * max(copied, 0) / max(faulted, 1) + MIN_COPY_SHARE)
        if grown + (grown - self._grown) // self._checks >= REPLACED_AT * bound:
            # The allocator may only be holding on to what the last call freed.
            _malloc_trim(0)
            grown = self._measure()
        self._step = max(grown - self._grown, 0) // self._checks
        self._last, self._grown, self._checks = self._counts(), grown, 0
        return grown + self._step >= REPLACED_AT * bound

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
