"""A torch sampler, divided among the ranks as ``accelerator.prepare`` divides it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._dataloader.generators import is_divided, samplers_in
from .._dataloader.order import length_of


class Ranks(NamedTuple):
    rank: int
    world_size: int


class Rows(NamedTuple):
    """The first ``own`` rows of a batch are records of its own, and the others repeats."""

    own: int
    total: int


def data_ranks(accelerator: Any) -> Ranks:
    """The processes of a tensor-parallel or context-parallel group are one rank."""
    mesh: Any = getattr(accelerator, "_prepare_device_mesh", lambda: None)()
    group = 1
    for name in {"tp", "cp"}.intersection(mesh.mesh_dim_names if mesh else ()):
        group *= mesh[name].size()
    return Ranks(accelerator.process_index // group, accelerator.num_processes // group)


class Division:
    """This rank's batches of ``batch_sampler``. All ranks shuffle alike, by the seed and the epoch.

    With ``is_batched`` false, ``batch_sampler`` gives single items, and so does this.
    """

    def __init__(
        self, accelerator: Any, batch_sampler: Any, records: int | None, is_batched: bool = True
    ) -> None:
        import torch
        from accelerate.data_loader import BatchSamplerShard

        self.batch_sampler, self._records = batch_sampler, records
        self.rank, self.world_size = data_ranks(accelerator)
        self.epoch, self.generator = 0, torch.Generator()
        self._batches, self._shard, self._unwraps = batch_sampler, None, False
        if self.world_size > 1 and not is_divided(batch_sampler):
            self._unwraps = not (is_batched or hasattr(batch_sampler, "batch_size"))
            if self._unwraps:
                self._batches = torch.utils.data.BatchSampler(batch_sampler, 1, False)
            options = accelerator.split_batches, accelerator.even_batches
            self._shard = BatchSamplerShard(self._batches, self.world_size, self.rank, *options)
        self.seed = self._shared_seed(accelerator)

    def _shared_seed(self, accelerator: Any) -> int | None:
        """None leaves the samplers' generators alone."""
        import torch
        from accelerate.utils import broadcast_object_list

        if getattr(accelerator, "use_seedable_sampler", False):
            seed = getattr(accelerator.dataloader_config, "data_seed", None)
            seed = torch.initial_seed() if seed is None else seed
        elif accelerator.num_processes > 1:
            owned = next((each.generator for each in self._shufflers()), None)
            seed = int(torch.empty((), dtype=torch.int64).random_(generator=owned))
        else:
            return None
        return int(broadcast_object_list([seed])[0])

    def _shufflers(self) -> list[Any]:
        """The samplers that take a torch generator, unless each rank is to draw its own."""
        kinds = (sys.modules["torch"].Generator, type(None))
        samplers = () if is_divided(self.batch_sampler) else samplers_in(self.batch_sampler)
        return [each for each in samplers if isinstance(getattr(each, "generator", 0), kinds)]

    @property
    def batch_size(self) -> int | None:
        """The rows of this rank's batches, if they are all of one size."""
        size: int | None = getattr(self._batches, "batch_size", None)
        is_split = self._shard is not None and self._shard.split_batches
        return size // self.world_size if size and is_split else size

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        for each in samplers_in(self.batch_sampler):
            if hasattr(each, "set_epoch"):
                each.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self._batches if self._shard is None else self._shard)

    def __iter__(self) -> Iterator[Any]:
        if self.seed is not None:
            seed = (self.seed + self.epoch) % 2**64
            self.generator.manual_seed(seed ^ 0x5EED_5EED)
            for each in self._shufflers():
                each.generator = (each.generator or type(self.generator)()).manual_seed(seed)
        batches = iter(self._batches if self._shard is None else self._shard)
        return (batch[0] for batch in batches) if self._unwraps else batches

    def last_rows(self) -> Rows | None:
        """The rows of this rank's last batch, if it may have repeats."""
        size, inner = self.batch_size, getattr(self._batches, "sampler", None)
        if getattr(self._batches, "drop_last", False):
            return None
        if self._shard is None:
            distributed = sys.modules["torch.utils.data"].DistributedSampler
            if not (size and isinstance(inner, distributed)):
                return None
            rows, own = len(inner), range(inner.rank, len(inner.dataset), inner.num_replicas)
            last = (rows - 1) % size + 1
            return Rows(last - max(rows - len(own), 0), last)
        if not self._shard.even_batches:
            return None
        if not size or self._unwraps:
            left = (length_of(self._batches) or 0) % self.world_size
            return Rows(0, 1) if 0 < left <= self.rank else None
        left = (length_of(inner) or self._records or 0) % (size * self.world_size)
        return Rows(min(max(left - self.rank * size, 0), size), size) if left else None
