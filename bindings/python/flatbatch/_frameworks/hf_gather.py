"""The results of a Hugging Face evaluation, gathered from the ranks with each record once.

accelerate gathers tensors that have one shape on every rank, and then cuts off a remainder. Here
the last step is spread evenly, and the rows of a ragged column differ in shape.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._errors import SpecError


class Rows(list[Any]):
    """A list with an entry for each record. The Trainer keeps the type as it copies lists."""


class Gatherer:
    """Replaces accelerate's gathering, for one evaluation."""

    # accelerate's GradientState reads these two.
    end_of_dataloader = False
    remainder = 0

    def __init__(self) -> None:
        self.expect(0, 0, False)

    def expect(self, rank: int, records: int, is_last: bool) -> None:
        """Notes the batch whose results come next. It has no ``records`` if it is a repeat."""
        self._rank, self._records, self.end_of_dataloader = rank, records, is_last
        self._is_first = True

    @contextmanager
    def installed(self, trainer: Any) -> Iterator[None]:
        """The context in which to run the trainer's evaluation loop."""
        accelerator, before = trainer.accelerator, trainer.gather_function
        trainer.gather_function = lambda results: self._gather(results, trainer.args)
        # accelerate would pad masks to another record's size, and wait for rows that a rank lacks.
        accelerator.pad_across_processes = lambda results, *_, **__: results
        accelerator.gradient_state._add_dataloader(self)
        try:
            yield
        finally:
            accelerator.gradient_state._remove_dataloader(self)
            del accelerator.pad_across_processes
            trainer.gather_function = before

    def _gather(self, results: Any, args: Any) -> Any:
        import torch

        # The loss comes first, repeated as if the batch were full.
        if self._is_first and getattr(results, "shape", None) == (args.eval_batch_size,):
            rows = max(self._records, 1)
            results = results if len(results) == rows else results[:1].repeat(rows)
        self._is_first = False
        if args.world_size == 1:
            return _concat([results], args)
        # A view would be pickled with all the memory that it lies in.
        own = _map_tensors(results, lambda tensor: tensor.to("cpu", copy=True))
        sent: list[Any] = [None] * args.world_size
        torch.distributed.all_gather_object(sent, (self._rank, self._records, own))
        # Processes that share a model share a rank, too.
        by_rank = {rank: theirs for rank, records, theirs in sent if records}
        joined = _concat([by_rank[rank] for rank in sorted(by_rank)], args)
        return _map_tensors(joined, lambda tensor: tensor.to(args.device))


def _map_tensors(results: Any, change: Any) -> Any:
    from accelerate.utils import recursively_apply

    return recursively_apply(change, results)


def _concat(by_rank: list[Any], args: Any) -> Any:
    """The ranks' results as those of one batch."""
    from transformers.trainer_pt_utils import nested_concat

    first = by_rank[0]
    if isinstance(first, Rows):
        if args.eval_do_concat_batches and not args.batch_eval_metrics:
            raise SpecError(
                "a label is ragged, so the Trainer cannot concatenate its batches.\n"
                "Set eval_do_concat_batches=False, or give the column one shape with pad_to()."
            )
        return [row for result in by_rank for row in result]
    if isinstance(first, (list, tuple)):
        parts = [_concat(list(part), args) for part in zip(*by_rank, strict=True)]
        return parts if isinstance(first, list) else tuple(parts)
    if isinstance(first, Mapping):
        return {key: _concat([result[key] for result in by_rank], args) for key in first}
    for result in by_rank[1:] if first is not None else []:
        first = nested_concat(first, result, padding_index=-100)  # type: ignore[no-untyped-call]
    return first
