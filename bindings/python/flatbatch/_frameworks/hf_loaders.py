"""What a Hugging Face Trainer is given instead of a ``DataLoader``."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from .._columns import Ragged
from .._errors import SpecError
from .._loader.loader import Loader
from .._native import lib
from .._pipeline.structure import Group
from .hf_gather import Gatherer, Rows


class Collator:
    """Does to a batch what the Trainer's default collator does to records."""

    def __init__(
        self, accepted: Collection[str] | None, labels: Collection[str], loader: Loader
    ) -> None:
        self._accepted, self._labels, self._structure = accepted, labels, loader._structure

    def __call__(self, batch: Any, list_type: type[list[Any]]) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise SpecError(
                f"the Trainer needs batches that are dicts, not {type(batch).__name__}.\n"
                "Give the loader a dict of columns, named after the model's arguments."
            )
        inputs = {
            name: column
            for name, column in self._with_lists(batch, self._structure, list_type).items()
            if self._accepted is None or name in self._accepted
        }
        for name in ("label", "label_ids"):
            if name in inputs and name not in self._labels and "labels" not in inputs:
                inputs["labels"] = inputs.pop(name)
        return inputs

    def _with_lists(self, value: Any, group: object, list_type: type[list[Any]]) -> Any:
        """``value`` with a list for each ragged column, since the Trainer moves no ``Ragged``.

        ``group`` is the part of the loader's structure that it was made from.
        """
        if not isinstance(group, Group):
            return list_type(value) if isinstance(value, (Ragged, list)) else value
        if group.per_sample:
            return list_type(value)
        if dataclasses.is_dataclass(value):
            members = [getattr(value, name) for name in group.names or ()]
        else:
            members = list(value.values() if isinstance(value, Mapping) else value)
        pairs = zip(members, group.members, strict=True)
        return group.make([self._with_lists(*pair, list_type) for pair in pairs])


class _Adapter:
    """Acts as a ``DataLoader`` for the Trainer. accelerate would shard a real one again."""

    def __init__(self, loader: Loader, collate: Collator) -> None:
        self.loader, self.collate, loader._is_prepared = loader, collate, True
        self.dataset, self.batch_size = loader.dataset, loader.batch_size
        self._steps: int | None = None

    def __len__(self) -> int:
        if self._steps is None:
            self.loader._runner.follow_ranks()
            self._steps = self.loader._runner.steps_in(0)
        return self._steps


class TrainLoader(_Adapter):
    def __init__(self, loader: Loader, collate: Collator, epoch: int = 0, skipped: int = 0) -> None:
        super().__init__(loader, collate)
        self._epoch, self._skipped = epoch, skipped
        # The batches in each of the loader's epochs, as far as they have been counted.
        self._lengths: dict[int, int] = {}

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def skipping(self, batches: int) -> TrainLoader:
        """The rest of this epoch. Some versions set the epoch before they skip, and some after."""
        return TrainLoader(self.loader, self.collate, self._epoch, batches)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader, positions, expected = self.loader, self._positions(self._epoch), None
        self._epoch += 1
        for epoch, step in positions:
            # An evaluation on this same loader may have come between two steps.
            if expected != (loader._runner.pass_number, epoch):
                loader.set_epoch(epoch, step)
                batches = iter(loader)
            if (batch := next(batches, None)) is None:
                return
            expected = loader._runner.pass_number, epoch
            yield self.collate(batch, list)

    def _positions(self, epoch: int) -> Iterator[tuple[int, int]]:
        """The loader's epoch and step for each step that is left of the Trainer's ``epoch``.

        The Trainer needs epochs of one length. A batcher's may differ, so they are laid end to end.
        """
        runner, steps = self.loader._runner, len(self)
        if runner.listed or not runner.has_batcher:
            yield from ((epoch, step) for step in range(self._skipped, steps))
            return
        lengths = self._lengths
        own, step = 0, epoch * steps + self._skipped
        for _ in range(self._skipped, steps):
            while step >= (lengths.get(own) or lengths.setdefault(own, runner.steps_in(own))):
                own, step = own + 1, step - lengths[own]
            yield own, step
            step += 1


class EvalLoader(_Adapter):
    def __init__(self, loader: Loader, collate: Collator) -> None:
        super().__init__(loader, collate)
        self.gatherer = Gatherer()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with ExitStack() as stack:
            loader = self.loader
            if loader._runner.spec.get("pad_last"):
                # Repeats would count in the loss, which is one number for the whole batch.
                loader = stack.enter_context(loader._with(pad_last=False))
            # Every evaluation has the same draws, so that its metrics can be compared.
            loader.set_epoch(0)
            runner, steps = loader._runner, len(loader)
            for step, batch in enumerate(loader):
                records = lib.loader_position(runner.handle)["own_rows"]
                self.gatherer.expect(runner.ranks[0], records, step + 1 == steps)
                yield self.collate(batch, Rows)
