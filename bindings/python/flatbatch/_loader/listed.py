"""torch's samplers, and any other iterable of indices or of batches. Each is read once an epoch."""

from __future__ import annotations

import itertools
import operator
import tempfile
import warnings
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from .._errors import Error, SpecError
from .._native import lib

BLOCK = 1 << 16
# An iterable without a length is taken to be endless once it has given this many indices, and a
# hundred for each record.
ENDLESS = 10_000_000
# A state that is saved within an epoch has a digest of its order in these bits of its fingerprint.
DIGEST_MASK = (1 << 20) - 1


class EpochList:
    """One epoch's order, in temporary files that the library maps."""

    def __init__(self, epoch: int) -> None:
        self.epoch, self.checksum = epoch, 0
        self.rows, self.batches, self.longest = 0, 0, 0
        self._files = [tempfile.TemporaryFile() for _ in ("indices", "ends")]  # noqa: SIM115
        for file in self._files:
            weakref.finalize(self, file.close)

    def add(self, indices: list[Any], sizes: list[int], records: int) -> None:
        """Appends indices, and the sizes of the batches that they make, if any."""
        numbers = np.fromiter(map(operator.index, indices), np.int64, len(indices))
        numbers[(numbers < 0) & (numbers >= -records)] += records
        ends = self.rows + np.cumsum(sizes, dtype=np.int64)
        for file, array in zip(self._files, (numbers, ends), strict=True):
            file.write(array.data)
            file.flush()
            self.checksum = zlib.crc32(array.data, self.checksum)
        self.rows, self.batches = self.rows + len(indices), self.batches + len(sizes)
        self.longest = max([self.longest, *sizes])

    def send(self, loader: lib.LoaderHandle, has_batches: bool) -> None:
        indices, ends = (file.fileno() for file in self._files)
        lib.loader_list_epoch(loader, self.epoch, indices, ends if has_batches else -1)


class ListedOrder:
    """A user's ``sampler``, or with ``has_batches`` a ``batcher``, and its latest epoch."""

    def __init__(self, source: Any, has_batches: bool, records: int, batch_size: int) -> None:
        self.name = "batcher" if has_batches else "sampler"
        if isinstance(source, (str, bytes, type)) or not _is_iterable(source):
            wanted = "lists of indices" if has_batches else "indices"
            raise SpecError(
                f"{self.name} is {source!r:.60}, not one of flatbatch's or an iterable of {wanted}."
            )
        self.source, self.has_batches, self._records = source, has_batches, records
        # Whether the loader's batch_size is to grow with the batches, since none was given.
        self.sets_batch_size = has_batches and batch_size == 1
        # A BatchSampler has no set_epoch, but its sampler may.
        owners = (source, getattr(source, "sampler", None))
        self._epoch_owner: Any = next((each for each in owners if hasattr(each, "set_epoch")), None)
        # Its ``epoch`` as it was last seen. If that has changed since, the user has set it.
        self._seen_epoch: Any = 0
        self._latest: EpochList | None = None
        self._is_unused = False
        self._checksums: dict[int, int] = {}
        # The epoch of a loaded state, and the digest of the order that it was saved in.
        self.loaded: tuple[int, int] | None = None

    def take_epochs_over(self) -> None:
        """Notes that the loader's own epoch has been chosen, which wins over the sampler's."""
        self._seen_epoch = getattr(self._epoch_owner, "epoch", 0)

    def of_epoch(self, epoch: int, resumes: bool) -> EpochList:
        """The order of the coming pass. One that ``resumes`` keeps the order so far."""
        owner, latest = self._epoch_owner, self._latest
        is_set_by_user = getattr(owner, "epoch", self._seen_epoch) != self._seen_epoch
        if latest and latest.epoch == epoch and (resumes or self._is_unused) and not is_set_by_user:
            return latest
        if latest and isinstance(self.source, Iterator):
            raise Error(
                f"the {self.name} is an iterator, which the first epoch has used up.\n"
                "Pass a list, or an object that gives a new iterator each time."
            )
        if owner is not None and not is_set_by_user:
            owner.set_epoch(epoch)
        self._latest, self._is_unused = (latest := self._read(epoch)), True
        self._checksums = {**dict(list(self._checksums.items())[-1:]), epoch: latest.checksum}
        self.take_epochs_over()
        return latest

    def begin(self, epoch: int, world_size: int, resumes: bool) -> None:
        """Notes that a pass has begun with the latest order."""
        loaded, self.loaded, self._is_unused = self.loaded, None, False
        if (
            resumes
            and loaded
            and loaded[0] == epoch
            and loaded != (epoch, self.digest(epoch, world_size))
        ):
            warnings.warn(
                f"the {self.name} gives another order than the one that the state was saved in, so "
                "the rest of this epoch repeats some records and leaves others out.\n"
                "Seed it from its set_epoch and keep the world size, or use one of flatbatch's.",
                stacklevel=4,
            )

    def digest(self, epoch: int, world_size: int) -> int:
        """Tells orders apart. Ranks must agree on it, so with several it has only their number."""
        if self.loaded and self.loaded[0] == epoch:
            return self.loaded[1]
        return 1 + (self._checksums.get(epoch, 0) if world_size == 1 else world_size) % DIGEST_MASK

    def _read(self, epoch: int) -> EpochList:
        listed, items = EpochList(epoch), iter(self.source)
        most = None if isinstance(self.source, Sized) else max(ENDLESS, 100 * self._records)
        while block := list(itertools.islice(items, 256 if self.has_batches else BLOCK)):
            try:
                batches = [list(batch) for batch in block] if self.has_batches else []
                indices = list(itertools.chain(*batches)) if self.has_batches else block
                listed.add(indices, [len(batch) for batch in batches], self._records)
            except (TypeError, OverflowError) as error:
                other = "sampler" if self.has_batches else "batcher"
                raise SpecError(
                    f"the {self.name} gives items such as {block[0]!r:.60}: {error}.\n"
                    f"A sampler gives indices, and a batcher lists of them. Did you mean {other}=?"
                ) from None
            if most and max(listed.rows, listed.batches) > most:
                raise SpecError(
                    f"the {self.name} has given over {most:,} indices, and seems to be endless.\n"
                    "Make it end with the epoch, or use one of flatbatch's with epoch_size."
                )
        return listed


def _is_iterable(source: object) -> bool:
    return isinstance(source, Iterable) or hasattr(source, "__getitem__")
