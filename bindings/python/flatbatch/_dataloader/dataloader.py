"""``DataLoader``: its arguments and public methods."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._cuda.device import choose_gpu
from .._errors import ArgumentError, SpecError, checks_arguments
from .._loader.unprepared import warn_if_undivided, warn_if_unprepared
from .._user.workers.pool import HAS_WORKERS, parse_size
from .delivery import Delivery
from .generators import is_divided
from .images import Table
from .iterator import BatchIterator
from .makers import Gatherer, Maker, NativeMaker
from .order import Order, Pass
from .plan import Plan
from .reader import Reader
from .workers import WorkerMaker, Workers

if TYPE_CHECKING:
    import torch

T_co = TypeVar("T_co", covariant=True)
NO_WORKERS = (
    "workers need Linux, so this dataset runs in the training process.\n"
    "num_workers, worker_init_fn and timeout have no effect on it."
)
# The arguments that torch keeps as attributes. Its own loader holds them, and guards them.
ATTRIBUTES = {
    *("dataset", "batch_size", "sampler", "batch_sampler", "num_workers", "collate_fn"),
    *("pin_memory", "drop_last", "timeout", "worker_init_fn", "multiprocessing_context"),
    *("generator", "prefetch_factor", "persistent_workers", "pin_memory_device"),
}


class DataLoader(Generic[T_co]):
    """``torch.utils.data.DataLoader``, with its arguments, its batches and its order.

    ``ImageFolder``, CIFAR, MNIST and ``TensorDataset`` run natively, as do subsets and
    concatenations of them, and most of torchvision's transforms. That takes ``num_workers``
    threads, or this rank's cores if it is 0. Any other code runs in workers whose memory is
    bounded. ``explain()`` says what runs where. An ``IterableDataset`` is refused.

    Args:
        device: ``"cuda"``, ``"cuda:1"`` or a ``torch.device`` puts every tensor on that GPU.
        worker_growth: A worker whose own memory has grown by this much is replaced: bytes, or
            text such as ``"1GiB"``. By default 128 MiB.
        memory_limit: The most memory for batches, as for ``Loader``.
    """

    __module__ = "flatbatch"
    # Whether a framework is looking after this loader, or it has been checked that none should.
    _is_prepared = False

    @checks_arguments
    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: str | int | torch.device | None = None,
        worker_growth: int | str | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        import torch

        _check_dataset(dataset)
        # It is never iterated. It checks the arguments and makes the samplers.
        self._arguments: Any = torch.utils.data.DataLoader(
            *(dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn),
            *(pin_memory, drop_last, timeout, worker_init_fn, multiprocessing_context, generator),
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
        )
        self.in_order, self.device = in_order, None
        if choose_gpu(device, "torch") and device is not None:
            self.device = (
                torch.device("cuda", device) if type(device) is int else torch.device(device)
            )
        for name, size in (("worker_growth", worker_growth), ("memory_limit", memory_limit)):
            if size is not None:
                parse_size(size, name)
        self._limits = {"growth": worker_growth, "memory_limit": memory_limit}
        self._order = Order(self._arguments)
        self._forget()
        if timeout and not num_workers:
            raise SpecError("timeout needs workers.\nLeave it out, or pass num_workers.")
        for given, reason in self._without_effect():
            warnings.warn(f"{given} has no effect: {reason}.", stacklevel=3)

    def _forget(self) -> None:
        self._tables: dict[Hashable, Table] = {}
        self._workers: Workers | None = None
        self._reader: Reader | None = None

    def _without_effect(self) -> Iterator[tuple[str, str]]:
        context = self.multiprocessing_context
        if context is not None and (method := context.get_start_method()) != "fork":
            yield f"multiprocessing_context={method!r}", "workers are always forked"
        if not self.in_order:
            yield "in_order=False", "batches come in order, and a slow one holds up no other worker"
        if self.pin_memory_device:
            yield "pin_memory_device", "memory is pinned for the current GPU"
        if self.pin_memory and not sys.modules["torch"].cuda.is_available():
            yield "pin_memory=True", "torch finds no CUDA device"
        if not self.num_workers:
            if self.worker_init_fn is not None:
                yield "worker_init_fn", "num_workers is 0"
            if self._limits["growth"] is not None:
                yield "worker_growth", "num_workers is 0"

    def __getattr__(self, name: str) -> Any:
        if name not in ATTRIBUTES:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._arguments, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ATTRIBUTES and "_arguments" in vars(self):
            setattr(self._arguments, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        order = Order(self._arguments)
        order.loaded = self._order.loaded
        return {**vars(self), "_order": order, "_tables": {}, "_workers": None, "_reader": None}

    def _with_sampler(self, sampler: Any) -> DataLoader[T_co]:
        """A copy that takes its batches' indices from ``sampler``."""
        other = copy.copy(self)
        other._arguments = copy.copy(self._arguments)
        # torch does not let these be set.
        vars(other._arguments)["sampler" if self.batch_sampler is None else "batch_sampler"] = (
            sampler
        )
        other._order = Order(other._arguments)
        if self._order.loaded is not None:
            other.load_state_dict(self._order.loaded)
        return other

    def __len__(self) -> int:
        return len(self._arguments)

    def __iter__(self) -> BatchIterator:
        if not self._is_prepared:
            self._is_prepared = True
            if not warn_if_unprepared() and not is_divided(self._order.sampler):
                warn_if_undivided()
        return BatchIterator(self)

    def __enter__(self) -> DataLoader[T_co]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, order: Pass) -> tuple[Maker, Delivery | None]:
        """What makes a pass's batches, from the dataset as it is now."""
        plan = Plan(self._arguments, self._tables)
        maker: Maker
        options = {
            "threads": self.num_workers or None,
            "memory_limit": self._limits["memory_limit"],
        }
        self._reader = None
        if plan.tensors is not None:
            maker = Gatherer(plan, order, plan.tensors)
        elif plan.images is not None and plan.is_native:
            options |= {"prefetch": self.prefetch_factor or 2, "device": self.device}
            maker = NativeMaker(plan, order, options, plan.images)
            self._reader = maker.reader
        elif self.num_workers and HAS_WORKERS:
            maker = WorkerMaker(plan, order, self._limits, self._workers)
            self._workers = maker.workers
        else:
            if self.num_workers:
                warnings.warn(NO_WORKERS, stacklevel=5)
            maker = Maker(plan, order, options)
        has_buffers = plan.images is not None or isinstance(maker, WorkerMaker)
        if options["memory_limit"] is not None and not has_buffers:
            warnings.warn(
                "memory_limit has no effect: torch allocates these batches.", stacklevel=5
            )
        if self.device is not None:
            return maker, None if maker.uploads else Delivery(self.device)
        pins = self.pin_memory and sys.modules["torch"].cuda.is_available()
        return maker, Delivery(None) if pins else None

    def explain(self) -> Explanation:
        """Which parts of the next pass run natively, which in Python, and why."""
        return Explanation(Plan(self._arguments, self._tables).explain())

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed out, in JSON's types."""
        return self._order.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from ``state``, without making the batches before it."""
        self._order.load(state)

    def stats(self) -> dict[str, Any]:
        """``Loader.stats()`` if the latest pass was native, or else any workers' totals."""
        if self._reader is not None:
            return self._reader.stats()
        return dict(self._workers.pool.stats()) if self._workers else {}

    def close(self) -> None:
        """Ends the threads and the workers, and frees their memory. A later pass starts others."""
        if self._workers is not None:
            self._workers.pool.close()
        if self._reader is not None:
            self._reader.close()
        self._forget()


class Explanation(str):
    """Text that a notebook shows as lines."""

    def __repr__(self) -> str:
        return str(self)


def _check_dataset(dataset: Any) -> None:
    is_stream = isinstance(dataset, sys.modules["torch.utils.data"].IterableDataset)
    if is_stream or not hasattr(dataset, "__getitem__"):
        kind = "an IterableDataset" if is_stream else "not a dataset with [i]"
        raise ArgumentError(
            f"{type(dataset).__name__} is {kind}, and fb.DataLoader takes only map-style datasets."
            "\nKeep torch's DataLoader for a stream, or read its shards with fb.open and fb.Loader."
        )
