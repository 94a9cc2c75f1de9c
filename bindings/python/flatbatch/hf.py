"""Loaders as the datasets of a Hugging Face ``Trainer``.

::

    class Trainer(flatbatch.hf.TrainerMixin, transformers.Trainer):
        pass

    Trainer(model, args, train_dataset=train_loader, eval_dataset=eval_loader).train()
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from . import _trainer_arguments
from ._columns import Ragged
from ._errors import SpecError
from ._gathering import Gathering, Rows
from ._loader import Loader

if TYPE_CHECKING:
    _Trainer: Any = object
else:
    _Trainer = object

__all__ = ["TrainerMixin"]


class TrainerMixin(_Trainer):  # type: ignore[misc]
    """Lets a ``Trainer`` take a ``Loader`` wherever it takes a dataset. List it before ``Trainer``.

    The loader decides the batch size, the order and the split among ranks. Its columns must be a
    dict, and reach the model without a ``data_collator``. Other datasets work as they always do.
    An argument that would change a ``DataLoader`` but cannot change the loader is warned of.
    """

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with _skipping_without_loading():
            return super().train(*args, **kwargs)

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()
        _trainer_arguments.warn_of_ignored(self, loader, is_training=True)
        _trainer_arguments.follow_parallelism(self, loader)
        # The Trainer's logs, its checkpoints and DeepSpeed go by these.
        _trainer_arguments.set_batch_size(self, "per_device_train_batch_size", loader)
        self._train_batch_size = loader.batch_size
        return _Training(loader, self._model_inputs(loader))

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, _Training):
            return super().get_resumed_dataloader(dataloader, num_batches)
        return dataloader.skipping(num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        if isinstance(eval_dataset, str):
            loader = self.eval_dataset[eval_dataset]
        else:
            loader = self.eval_dataset if eval_dataset is None else eval_dataset
        if not isinstance(loader, Loader):
            return super().get_eval_dataloader(eval_dataset)
        return self.get_test_dataloader(loader)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return super().get_test_dataloader(test_dataset)
        _trainer_arguments.check_evaluation(self)
        _trainer_arguments.warn_of_ignored(self, test_dataset, is_training=False)
        _trainer_arguments.follow_parallelism(self, test_dataset)
        _trainer_arguments.set_batch_size(self, "per_device_eval_batch_size", test_dataset)
        return _Evaluation(test_dataset, self._model_inputs(test_dataset))

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, _Evaluation):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        with dataloader.gathering.serving(self):
            return super().evaluation_loop(dataloader, *args, **kwargs)

    def _model_inputs(self, loader: Loader) -> _Inputs:
        self._set_signature_columns_if_needed()
        taken = self._signature_columns if self.args.remove_unused_columns else None
        return _Inputs(taken, self.label_names, loader._output[1] == "list")


@contextmanager
def _skipping_without_loading() -> Iterator[None]:
    """Lends ``get_resumed_dataloader`` to a Trainer from before 5.25, which has no such hook."""
    from transformers import trainer

    if hasattr(trainer.Trainer, "get_resumed_dataloader"):
        yield
        return
    names = vars(trainer)
    theirs = names["skip_first_batches"]

    def skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
        is_ours = isinstance(dataloader, _Training)
        return dataloader.skipping(num_batches) if is_ours else theirs(dataloader, num_batches)

    names["skip_first_batches"] = skip_first_batches
    try:
        yield
    finally:
        names["skip_first_batches"] = theirs


class _Inputs:
    """Does to a batch what the Trainer's default collator does to records."""

    def __init__(
        self, taken: Collection[str] | None, labels: Collection[str], as_list: bool
    ) -> None:
        self._taken, self._labels, self._as_list = taken, labels, as_list

    def of(self, batch: Any, listing: type[list[Any]]) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise SpecError(
                f"the Trainer needs batches that are dicts, not {type(batch).__name__}.\n"
                "Give the loader a dict of columns, named after the model's arguments."
            )
        inputs = {
            name: self._listed(column, listing)
            for name, column in batch.items()
            if self._taken is None or name in self._taken
        }
        for name in ("label", "label_ids"):
            if name in inputs and name not in self._labels and "labels" not in inputs:
                inputs["labels"] = inputs.pop(name)
        return inputs

    def _listed(self, value: Any, listing: type[list[Any]]) -> Any:
        """``value`` with a list for each ragged column, since the Trainer moves no ``Ragged``."""
        if isinstance(value, Mapping):
            return {name: self._listed(member, listing) for name, member in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            members = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            return dataclasses.replace(value, **self._listed(members, listing))
        is_rows = self._as_list and isinstance(value, list)
        if isinstance(value, Ragged) or (is_rows and all(hasattr(v, "shape") for v in value)):
            return listing(value)
        if isinstance(value, (tuple, list)):
            make = getattr(value, "_make", type(value))
            return make(self._listed(member, listing) for member in value)
        return value


class _Feed:
    """What the Trainer takes for a ``DataLoader``. accelerate would shard a real one again."""

    def __init__(self, loader: Loader, inputs: _Inputs) -> None:
        self.loader, self.inputs = loader, inputs
        self.dataset, self.batch_size = loader.dataset, loader.batch_size

    def __len__(self) -> int:
        return len(self.loader)


class _Training(_Feed):
    def __init__(self, loader: Loader, inputs: _Inputs, skipped: int = 0) -> None:
        super().__init__(loader, inputs)
        self._epoch, self._skipped = 0, skipped

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def skipping(self, batches: int) -> _Training:
        """The rest of this epoch. Some versions name the epoch before they skip, and some after."""
        rest = _Training(self.loader, self.inputs, batches)
        rest.set_epoch(self._epoch)
        return rest

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader, epoch, own_pass = self.loader, self._epoch, None
        self._epoch += 1
        for step in range(self._skipped, len(loader)):
            # An evaluation on this very loader may have come between two steps.
            if own_pass != loader._passes:
                loader.set_epoch(epoch, step)
                batches = iter(loader)
            if (batch := next(batches, None)) is None:
                return
            own_pass = loader._passes
            yield self.inputs.of(batch, list)


class _Evaluation(_Feed):
    def __init__(self, loader: Loader, inputs: _Inputs) -> None:
        super().__init__(loader, inputs)
        self.gathering = Gathering()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with ExitStack() as stack:
            loader = self.loader
            if loader._spec.get("pad_last"):
                # Repeats would count in the loss, which is one number for the whole batch.
                loader = stack.enter_context(loader._with(pad_last=False))
            # Every evaluation has the same draws, so that its metrics can be compared.
            loader.set_epoch(0)
            rank, ranks = loader._ranks
            for step, batch in enumerate(loader):
                stride = loader.batch_size * ranks
                each, extra = divmod(min(len(loader.dataset) - step * stride, stride), ranks)
                self.gathering.expect(rank, each + (rank < extra), step + 1 == len(loader))
                yield self.inputs.of(batch, Rows)
