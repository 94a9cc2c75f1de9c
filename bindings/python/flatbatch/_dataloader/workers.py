"""Makes one pass's batches in worker processes, which look like torch's from within."""

from __future__ import annotations

import itertools
import mmap
import sys
import weakref
from collections import deque
from typing import Any, NamedTuple

from .._user.workers.seeding import seed_generators
from .._user.workers.tasks import TaskPool
from .._user.workers.worker import note_record
from .makers import Maker, batch_seed
from .order import Pass
from .plan import Plan


class TensorIndices(NamedTuple):
    """Indices that are views of a tensor. Pickled as they are, each would take all of it along."""

    array: Any
    is_list: bool

    @classmethod
    def of(cls, indices: Any) -> Any:
        torch = sys.modules["torch"]
        if type(indices) is torch.Tensor:
            return cls(indices.numpy(force=True).copy(), False)
        is_list = type(indices) is list and indices and type(indices[0]) is torch.Tensor
        if is_list and all(type(each) is torch.Tensor and not each.ndim for each in indices):
            return cls(torch.stack(indices).numpy(force=True), True)
        return indices

    def unpacked(self) -> Any:
        tensor = sys.modules["torch"].from_numpy(self.array)
        return list(tensor.unbind()) if self.is_list else tensor


class Job:
    """What a worker does. It has the plan of the pass that it was forked in."""

    plan: Plan
    seed: int

    def prepare(self, plan: Plan, seed: int) -> None:
        self.plan, self.seed = plan, seed
        # How often each worker has started, in memory that they share.
        self._starts = memoryview(mmap.mmap(-1, 8 * plan.loader.num_workers)).cast("Q")

    def init(self, worker: int) -> None:
        loader, module = self.plan.loader, sys.modules["torch.utils.data._utils.worker"]
        # A replacement has a new seed, or a generator that was made from it would repeat itself.
        seed = self.seed + worker + loader.num_workers * self._starts[worker]
        self._starts[worker] += 1
        seed_generators(seed)
        sys.modules["torch"].default_generator.manual_seed(seed)
        info = {"id": worker, "num_workers": loader.num_workers, "seed": seed}
        vars(module)["_worker_info"] = module.WorkerInfo(**info, dataset=loader.dataset)
        if loader.worker_init_fn is not None:
            loader.worker_init_fn(worker)
            if self.plan.images and not self.plan.images.is_current():
                self.plan.images = None

    def run(self, task: tuple[int, Any]) -> Any:
        seed, indices = task
        indices = indices.unpacked() if isinstance(indices, TensorIndices) else indices
        note_record(None)
        seed_generators(seed)
        return self.plan.make(indices, seed, {"threads": 1, "prefetch": 1}, note_record)


class Workers:
    """A pool, which outlasts a pass for the sake of its warm buffers."""

    def __init__(self, loader: Any, options: dict[str, Any]) -> None:
        self.job, self.settings = Job(), (loader.num_workers, loader.timeout)
        self.pool = TaskPool(
            self.job.run,
            loader.num_workers,
            self.job.init,
            timeout=loader.timeout or None,
            **options,
        )
        self.user: weakref.ref[WorkerMaker] | None = None


class WorkerMaker(Maker):
    """``options`` are those of the pool."""

    def __init__(self, plan: Plan, order: Pass, options: dict[str, Any], kept: Workers | None):
        super().__init__(plan, order, options)
        loader = plan.loader
        self._tickets: deque[Any] = deque()
        is_busy = kept and kept.user and kept.user() and not loader.persistent_workers
        if kept is None or is_busy or kept.settings != (loader.num_workers, loader.timeout):
            kept = Workers(loader, options)
        self._use(kept)

    def _use(self, workers: Workers) -> None:
        self.workers, workers.user = workers, weakref.ref(self)
        self._tickets.clear()
        if workers.pool.is_running and self._plan.loader.persistent_workers:
            workers.pool.cancel()
        else:
            workers.job.prepare(self._plan, self._order.seed)
            workers.pool.start()

    @property
    def _has_workers(self) -> bool:
        """A later pass takes persistent workers over."""
        return self.workers.user is not None and self.workers.user() is self

    def fill(self) -> None:
        order, loader = self._order, self._plan.loader
        if not self._has_workers:
            self._use(Workers(loader, self._options))
        order.read(max(loader.prefetch_factor or 2, 1) * loader.num_workers - len(order.pending))
        for indices in itertools.islice(order.pending, len(self._tickets), None):
            seed = batch_seed(order, order.taken + len(self._tickets), indices)
            self._tickets.append(self.workers.pool.submit((seed, TensorIndices.of(indices))))

    def is_ready(self) -> bool:
        return bool(self._tickets) and self.workers.pool.is_ready(self._tickets[0])

    def take(self) -> Any:
        try:
            batch = self.workers.pool.result(self._tickets[0])
        except Exception:
            self._tickets.popleft()
            raise
        self._tickets.popleft()
        return batch

    def close(self) -> None:
        if self._has_workers:
            self.workers.user, pool = None, self.workers.pool
            pool.cancel() if self._plan.loader.persistent_workers else pool.stop()
