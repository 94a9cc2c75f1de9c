"""What a Hugging Face Trainer is given instead of a ``DataLoader``."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from .._columns import Ragged
from .._errors import SpecError
from .._loader.loader import Loader
from .hf_gather import Gatherer, Rows


class Collator:
    """Does to a batch what the Trainer's default collator does to records."""

    def __init__(
        self, accepted: Collection[str] | None, labels: Collection[str], as_list: bool
    ) -> None:
        self._accepted, self._labels, self._as_list = accepted, labels, as_list

    def __call__(self, batch: Any, list_type: type[list[Any]]) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise SpecError(
                f"the Trainer needs batches that are dicts, not {type(batch).__name__}.\n"
                "Give the loader a dict of columns, named after the model's arguments."
            )
        inputs = {
            name: self._with_lists(column, list_type)
            for name, column in batch.items()
            if self._accepted is None or name in self._accepted
        }
        for name in ("label", "label_ids"):
            if name in inputs and name not in self._labels and "labels" not in inputs:
                inputs["labels"] = inputs.pop(name)
        return inputs

    def _with_lists(self, value: Any, list_type: type[list[Any]]) -> Any:
        """``value`` with a list for each ragged column, since the Trainer moves no ``Ragged``."""
        if isinstance(value, Mapping):
            return {name: self._with_lists(member, list_type) for name, member in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            members = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            return dataclasses.replace(value, **self._with_lists(members, list_type))
        is_rows = self._as_list and isinstance(value, list)
        if isinstance(value, Ragged) or (is_rows and all(hasattr(v, "shape") for v in value)):
            return list_type(value)
        if isinstance(value, (tuple, list)):
            make = getattr(value, "_make", type(value))
            return make(self._with_lists(member, list_type) for member in value)
        return value


class _Adapter:
    """Acts as a ``DataLoader`` for the Trainer. accelerate would shard a real one again."""

    def __init__(self, loader: Loader, collate: Collator) -> None:
        self.loader, self.collate = loader, collate
        self.dataset, self.batch_size = loader.dataset, loader.batch_size

    def __len__(self) -> int:
        return len(self.loader)


class TrainLoader(_Adapter):
    def __init__(self, loader: Loader, collate: Collator, epoch: int = 0, skipped: int = 0) -> None:
        super().__init__(loader, collate)
        self._epoch, self._skipped = epoch, skipped

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def skipping(self, batches: int) -> TrainLoader:
        """The rest of this epoch. Some versions set the epoch before they skip, and some after."""
        return TrainLoader(self.loader, self.collate, self._epoch, batches)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader, epoch, pass_number = self.loader, self._epoch, None
        self._epoch += 1
        for step in range(self._skipped, len(loader)):
            # An evaluation on this same loader may have come between two steps.
            if pass_number != loader._runner.pass_number:
                loader.set_epoch(epoch, step)
                batches = iter(loader)
            if (batch := next(batches, None)) is None:
                return
            pass_number = loader._runner.pass_number
            yield self.collate(batch, list)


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
            rank, ranks = loader._runner.ranks
            for step, batch in enumerate(loader):
                stride = loader.batch_size * ranks
                each, extra = divmod(min(len(loader.dataset) - step * stride, stride), ranks)
                self.gatherer.expect(rank, each + (rank < extra), step + 1 == len(loader))
                yield self.collate(batch, Rows)
