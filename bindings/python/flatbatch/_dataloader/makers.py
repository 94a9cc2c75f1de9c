"""What makes one pass's batches in this process: Python, a gather, or a native loader."""

from __future__ import annotations

import itertools
import sys
import zlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .._errors import DataError
from .._user.workers.seeding import sample_seed
from .images import Images
from .order import RUN, Pass
from .plan import Plan
from .tensors import Tensors
from .tree import Indices

# A gather of fewer bytes takes less time than handing it to a thread.
THREADED_BYTES = 1 << 20


class Maker:
    """Makes each batch when it is asked for. Subclasses work ahead."""

    # Whether its batches are on the loader's device already.
    uploads = False

    def __init__(self, plan: Plan, order: Pass, options: dict[str, Any]) -> None:
        """``options`` are those of a native loader."""
        self._plan, self._order, self._options = plan, order, options

    def fill(self) -> None:
        """Reads indices from the sampler, and starts on them."""
        self._order.has_more()

    def is_ready(self) -> bool:
        """Whether ``take`` would return at once."""
        return False

    def take(self) -> Any:
        """The first pending batch."""
        order = self._order
        seed = batch_seed(order, order.taken, order.pending[0]) if self._plan.images else 0
        return self._plan.make(order.pending[0], seed, self._options)

    def close(self) -> None:
        pass


def batch_seed(order: Pass, step: int, indices: Any) -> int:
    """Ranks may share the pass's seed, so the indices count too."""
    listed = indices if isinstance(indices, list) else [indices]
    numbers = tuple(listed) if set(map(type, listed)) == {int} else ()
    return sample_seed(order.seed, step, zlib.crc32(repr(numbers).encode()))


class Gatherer(Maker):
    """Gathers from tensors. With workers, large batches are gathered ahead on as many threads."""

    def __init__(self, plan: Plan, order: Pass, tensors: Tensors) -> None:
        super().__init__(plan, order, {})
        self._tensors, self._threads = tensors, None
        self._ahead: deque[Future[Any]] = deque()
        loader = plan.loader
        size = tensors.row_bytes * (getattr(loader.batch_sampler, "batch_size", None) or 1)
        if loader.num_workers and tensors.is_plain and size >= THREADED_BYTES:
            self._threads = ThreadPoolExecutor(loader.num_workers)

    def fill(self) -> None:
        order = self._order
        if self._threads is None:
            return super().fill()
        order.read(max(self._plan.loader.prefetch_factor, 1) - len(order.pending))
        for indices in itertools.islice(order.pending, len(self._ahead), None):
            self._ahead.append(self._threads.submit(self._gather, indices))

    def is_ready(self) -> bool:
        return bool(self._ahead) and self._ahead[0].done()

    def take(self) -> Any:
        if self._threads is None:
            return self._gather(self._order.pending[0])
        self._ahead[0].exception()
        return self._ahead.popleft().result()

    def _gather(self, indices: Any) -> Any:
        if (records := self._tensors.tree.locate(indices)) is None:
            return self._plan.make_in_python(indices)
        return self._tensors.gather(records)

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(wait=False, cancel_futures=True)


class NativeMaker(Maker):
    """Hands out a native loader's batches. It gets a run at a time: a sampler may be endless."""

    uploads = True

    def __init__(self, plan: Plan, order: Pass, options: dict[str, Any], images: Images) -> None:
        super().__init__(plan, order, options)
        self._images, self._group = images, images.groups[0]
        self.reader = self._group.table.borrow(self._group.native, options)
        # The records of the run's batches that are left. None is a batch that only Python can make.
        self._run: deque[Indices | None] = deque()

    def fill(self) -> None:
        if self._run:
            return
        order, step = self._order, self._order.taken % RUN
        order.read(RUN - step - len(order.pending))
        if not order.pending:
            return
        # A run that is resumed has the draws that the whole run had.
        earlier = list(order.recent)[len(order.recent) - step :]
        run = [self._images.tree.locate(indices) for indices in (*earlier, *order.pending)]
        rows = [[0] if records is None else self._images.rows(records).tolist() for records in run]
        checksum = zlib.crc32(b"".join(each.tobytes() for each in run if each is not None))
        self.reader.start(rows, sample_seed(order.seed, order.taken // RUN, checksum), step)
        self._run += run[step:]

    def is_ready(self) -> bool:
        return bool(self._run) and self.reader.is_ready()

    def take(self) -> Any:
        torch, indices = sys.modules["torch"], self._order.pending[0]
        try:
            images = self.reader.take(self._plan.loader.timeout)
        except Exception as error:
            # An error ends the native pass, so the next batch starts another.
            self._run.clear()
            if not isinstance(error, DataError):
                raise
            return self._on_device(self._plan.make_instead(indices, error))
        if (records := self._run.popleft()) is None:
            return self._on_device(self._plan.make_in_python(indices))
        images = torch.stack(images) if isinstance(images, list) else images
        labels = torch.from_numpy(self._images.labels[records])
        return self._on_device([images, labels])

    def _on_device(self, batch: list[Any]) -> list[Any]:
        if (device := self._options.get("device")) is None:
            return batch
        return [
            tensor if tensor.is_cuda else tensor.to(device, non_blocking=True) for tensor in batch
        ]

    def close(self) -> None:
        self._group.table.give_back(self._group.native, self.reader)
