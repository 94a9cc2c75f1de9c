"""Loaders under accelerate, and as the datasets of a Hugging Face ``Trainer``.

For example:

    loader = flatbatch.hf.prepare(accelerator, loader)

    class Trainer(flatbatch.hf.TrainerMixin, transformers.Trainer):
        pass

    Trainer(model, args, train_dataset=train_loader, eval_dataset=eval_loader).train()
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._dataloader.dataloader import DataLoader
from ._errors import SpecError
from ._frameworks import accelerate_methods, hf_arguments
from ._frameworks.accelerate_loaders import Prepared, PreparedDataLoader, PreparedLoader
from ._frameworks.hf_loaders import Collator, EvalLoader, TrainLoader
from ._loader.loader import Loader

# To a type checker, the mixin has whatever attributes a Trainer has.
_Trainer: Any = object

__all__ = ["TrainerMixin", "prepare"]


def prepare(accelerator: Any, loader: Any) -> Any:
    """Does for a ``Loader`` or ``fb.DataLoader`` what ``accelerator.prepare`` does for torch's.

    The result gives this rank's batches, on the accelerator's device. ``gather_for_metrics`` then
    sees each record once, accumulation syncs at an epoch's end, and ``save_state`` and
    ``load_state`` keep its position. Every rank must prepare the same loaders, in one order.
    """
    if isinstance(loader, Prepared):
        return loader
    if not hasattr(accelerator, "gradient_state") or not isinstance(loader, (Loader, DataLoader)):
        raise SpecError(
            "prepare takes an Accelerator and then a flatbatch loader, not "
            f"{type(accelerator).__name__} and {type(loader).__name__}.\n"
            "Give all else to accelerator.prepare."
        )
    if accelerator.dispatch_batches:
        message = "dispatch_batches=True has no effect: each rank reads its own records."
        warnings.warn(message, stacklevel=2)
    prepared: Prepared
    if isinstance(loader, Loader):
        prepared = PreparedLoader(accelerator, loader)
    else:
        prepared = PreparedDataLoader(accelerator, loader)
    accelerator.register_for_checkpointing(prepared)
    accelerate_methods.install(accelerator)
    return prepared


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
        hf_arguments.warn_of_ignored(self, loader, is_training=True)
        loader = hf_arguments.grouped_by_length(self, loader)
        hf_arguments.follow_parallelism(self, loader)
        # The Trainer's logs, its checkpoints and DeepSpeed go by these.
        hf_arguments.set_batch_size(self, "per_device_train_batch_size", loader)
        self._train_batch_size = loader.batch_size
        return TrainLoader(loader, self._model_inputs(loader))

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, TrainLoader):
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
        hf_arguments.check_evaluation(self)
        hf_arguments.warn_of_ignored(self, test_dataset, is_training=False)
        hf_arguments.follow_parallelism(self, test_dataset)
        hf_arguments.set_batch_size(self, "per_device_eval_batch_size", test_dataset)
        return EvalLoader(test_dataset, self._model_inputs(test_dataset))

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, EvalLoader):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        with dataloader.gatherer.installed(self):
            return super().evaluation_loop(dataloader, *args, **kwargs)

    def _model_inputs(self, loader: Loader) -> Collator:
        self._set_signature_columns_if_needed()
        accepted = self._signature_columns if self.args.remove_unused_columns else None
        return Collator(accepted, self.label_names, loader)


@contextmanager
def _skipping_without_loading() -> Iterator[None]:
    """Emulates ``get_resumed_dataloader`` in a Trainer from before 5.25, which lacks that hook."""
    from transformers import trainer

    if hasattr(trainer.Trainer, "get_resumed_dataloader"):
        yield
        return
    names = vars(trainer)
    original = names["skip_first_batches"]

    def skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
        is_ours = isinstance(dataloader, TrainLoader)
        return dataloader.skipping(num_batches) if is_ours else original(dataloader, num_batches)

    names["skip_first_batches"] = skip_first_batches
    try:
        yield
    finally:
        names["skip_first_batches"] = original
