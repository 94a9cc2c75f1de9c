"""The two methods of an ``Accelerator`` that must treat a prepared loader differently.

accelerate takes repeats to be the last rows of all the ranks together, and cuts them off after
gathering. Here each rank knows its own, and ranks may have different numbers of rows.
"""

import warnings
from functools import partial
from typing import Any

from .accelerate_division import Rows
from .accelerate_loaders import Prepared, Skipping


def install(accelerator: Any) -> None:
    accelerator.gather_for_metrics = partial(_gather_for_metrics, accelerator)
    accelerator.skip_first_batches = partial(_skip_first_batches, accelerator)


def _skip_first_batches(accelerator: Any, dataloader: Any, num_batches: int = 0) -> Any:
    if isinstance(dataloader, Prepared):
        return Skipping(dataloader, num_batches)
    return type(accelerator).skip_first_batches(accelerator, dataloader, num_batches)


def _gather_for_metrics(accelerator: Any, input_data: Any, use_gather_object: bool = False) -> Any:
    from accelerate.utils import gather_object, recursively_apply

    loader = accelerator.gradient_state.active_dataloader
    if not (
        isinstance(loader, Prepared) and (loader.end_of_dataloader or loader._has_uneven_steps)
    ):
        options = {"use_gather_object": True} if use_gather_object else {}
        return type(accelerator).gather_for_metrics(accelerator, input_data, **options)
    try:
        recursively_apply(lambda tensor: tensor, input_data, error_on_other_type=True)
    except TypeError:
        use_gather_object = True
    if use_gather_object:
        return gather_object(_without_repeats(input_data, loader._rows))
    return recursively_apply(partial(_gather_rows, accelerator, loader._rows), input_data)


def _gather_rows(accelerator: Any, rows: Rows | None, tensor: Any) -> Any:
    import torch

    own = _without_repeats(tensor, rows) if tensor.ndim else tensor
    if accelerator.num_processes == 1:
        return own
    own = own if own.ndim else own[None][: 0 if rows and not rows.own else 1]
    counts = accelerator.gather(torch.tensor([len(own)], device=own.device)).tolist()
    padding = own.new_zeros((max(*counts, 1) - len(own), *own.shape[1:]))
    by_rank = accelerator.gather(torch.cat([own, padding])).chunk(len(counts))
    return torch.cat([part[:count] for part, count in zip(by_rank, counts, strict=True)])


def _without_repeats(results: Any, rows: Rows | None) -> Any:
    if rows is None or rows.own == rows.total:
        return results
    if isinstance(results, dict):
        return {key: _without_repeats(value, rows) for key, value in results.items()}
    if not rows.own or len(results) == rows.total:
        return results[: rows.own]
    if len(results) > 1:
        warnings.warn(
            f"the last batch has {rows.total - rows.own} repeats among its {rows.total} rows, but "
            f"gather_for_metrics got {len(results)} values, and cannot tell which to drop.\n"
            "Give it a row for each record.",
            stacklevel=2,
        )
    return results
