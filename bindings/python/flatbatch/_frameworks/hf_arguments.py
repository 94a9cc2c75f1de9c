"""Checks a Hugging Face Trainer's arguments against what a loader does."""

import warnings
from collections.abc import Iterator
from typing import Any

from .._dataloader.generators import is_divided
from .._errors import SpecError
from .._loader.loader import Loader

DEFAULT_BATCH_SIZE, DEFAULT_SEED = 8, 42
# The Trainer makes one of these when it is given none.
PLAIN_COLLATORS = {"default_data_collator", "DefaultDataCollator", "DataCollatorWithPadding"}
# Arguments that a loader has no use for: the default, and what to do instead.
UNUSED: dict[str, tuple[Any, str]] = {
    "dataloader_num_workers": (0, "Leave it out, or give the loader threads= or workers=."),
    "dataloader_prefetch_factor": (None, "Leave it out, or give the loader prefetch=."),
    "dataloader_persistent_workers": (False, "Leave it out: the loader's threads stay."),
    "dataloader_multiprocessing_context": (None, "Leave it out: a loader's workers are forked."),
    "dataloader_in_order": (True, "Leave it out: batches always come in order."),
}
BY_LENGTH = "Give the loader batcher=fb.LengthBatcher(...)."
UNUSED_IN_TRAINING: dict[str, tuple[Any, str]] = {
    "sortish_sampler": (False, BY_LENGTH),
    "auto_find_batch_size": (False, "Leave it out, and choose the loader's batch_size."),
}
UNUSED_IN_ACCELERATOR = {
    "split_batches": (False, "Leave it out, and divide the loader's batch_size by the ranks."),
    "dispatch_batches": (False, "Leave it out: each rank reads its own records."),
    "even_batches": (True, "Leave it out: every rank takes the same number of steps."),
}

# An argument as it was given, and the remedy.
Ignored = Iterator[tuple[str, str]]


def warn_of_ignored(trainer: Any, loader: Loader, is_training: bool) -> None:
    """Warns, once for each trainer, of what would change a DataLoader but not ``loader``."""
    ignored = [*_ignored_always(trainer, loader)]
    ignored += _ignored_in_training(trainer, loader) if is_training else ()
    warned = vars(trainer).setdefault("_flatbatch_warned", set())
    for given, remedy in ignored:
        if given not in warned:
            warned.add(given)
            warnings.warn(f"{given} has no effect on a flatbatch loader.\n{remedy}", stacklevel=3)


def set_batch_size(trainer: Any, name: str, loader: Loader) -> None:
    """Sets the argument ``name`` from the loader, with a warning if the user chose otherwise."""
    given = getattr(trainer.args, name)
    size = max(loader.batch_size // max(int(trainer.args.n_gpu), 1), 1)
    warned = vars(trainer).setdefault("_flatbatch_warned", set())
    if name not in warned and given not in (size, DEFAULT_BATCH_SIZE):
        warnings.warn(
            f"{name}={given} has no effect on a flatbatch loader, whose batch_size is "
            f"{loader.batch_size}.\nLeave it out, or change the loader's batch_size.",
            stacklevel=3,
        )
    warned.add(name)
    setattr(trainer.args, name, size)


def _changed(arguments: Any, unused: dict[str, tuple[Any, str]]) -> Ignored:
    for name, (default, remedy) in unused.items():
        if (given := getattr(arguments, name, None)) not in (None, default):
            yield f"{name}={given!r}", remedy


def _ignored_always(trainer: Any, loader: Loader) -> Ignored:
    args, collator = trainer.args, trainer.data_collator
    yield from _changed(args, UNUSED)
    yield from _changed(args.accelerator_config, UNUSED_IN_ACCELERATOR)
    listed = loader._runner.listed
    if listed and args.world_size > 1 and not is_divided(listed.source):
        given = f"The Trainer's division of a {listed.name} among the ranks"
        yield given, "Give each rank its own, as DistributedSampler does, or use flatbatch's."
    if args.dataloader_drop_last and not loader._runner.spec.get("drop_last"):
        yield "dataloader_drop_last=True", "Give the loader drop_last=True."
    if (name := getattr(collator, "__name__", type(collator).__name__)) not in PLAIN_COLLATORS:
        yield f"data_collator={name}", "Do its work with ops such as pad_to(), or in compute_loss."


def _ignored_in_training(trainer: Any, loader: Loader) -> Ignored:
    args, is_shuffled = trainer.args, any(map(loader._runner.spec.get, ("shuffle", "sampler")))
    yield from _changed(args, UNUSED_IN_TRAINING)
    strategy = getattr(args, "train_sampling_strategy", "random")
    if strategy == "sequential" and is_shuffled:
        yield "train_sampling_strategy='sequential'", "Give the loader shuffle=False."
    elif strategy not in ("random", "sequential", "group_by_length"):
        yield f"train_sampling_strategy={strategy!r}", BY_LENGTH
    seed = loader._runner.spec.get("seed", 0)
    if args.data_seed not in (None, seed):
        yield f"data_seed={args.data_seed}", f"Give the loader seed={args.data_seed}."
    elif args.data_seed is None and is_shuffled and not seed and args.seed not in (0, DEFAULT_SEED):
        yield f"seed={args.seed}", f"Give the loader seed={args.seed} too, for another order."
    if not type(trainer)._get_train_sampler.__module__.startswith("transformers."):
        yield "_get_train_sampler", "Give the loader that sampler, as sampler=."


def grouped_by_length(trainer: Any, loader: Loader) -> Loader:
    """``loader``, or one like it with a ``LengthBatcher`` if the Trainer is to group by length."""
    args, spec = trainer.args, loader._runner.spec
    is_asked = getattr(args, "train_sampling_strategy", None) == "group_by_length"
    if not (is_asked or getattr(args, "group_by_length", False)):
        return loader
    if (spec.get("batcher") or {}).get("kind") == "length":
        return loader
    inputs = (getattr(trainer.processing_class, "model_input_names", None) or ["input_ids"])[0]
    columns = spec["columns"] if isinstance(spec["columns"], dict) else {}
    stored = args.length_column_name if args.length_column_name in loader.dataset.fields else None
    key, listed = (
        columns.get(args.length_column_name) or stored or columns.get(inputs),
        loader._runner.listed,
    )
    try:
        if spec.get("batcher") or (listed and listed.has_batches):
            raise SpecError("it has another batcher.")
        if key is None:
            raise SpecError(f'it has no field "{args.length_column_name}" or column "{inputs}".')
        return loader._with(batcher={"kind": "length", "key": key}, shuffle=not listed)
    except SpecError as error:
        reason = str(error).partition("\n")[0]
        given = "train_sampling_strategy='group_by_length'" if is_asked else "group_by_length=True"
        message = f"{given} has no effect on this flatbatch loader: {reason}\n{BY_LENGTH}"
        warnings.warn(message, stacklevel=3)
        return loader


def check_evaluation(trainer: Any) -> None:
    """Refuses the legacy loop, which bypasses ``evaluation_loop``, where it would lose records."""
    if getattr(trainer.args, "use_legacy_prediction_loop", False) and trainer.args.world_size > 1:
        raise SpecError(
            "use_legacy_prediction_loop=True cannot gather a loader's results from several ranks."
            "\nLeave it out."
        )


def follow_parallelism(trainer: Any, loader: Loader) -> None:
    """Gives the processes that work on one batch together the same rank in ``loader``."""
    args, model = trainer.args, trainer.model
    config = getattr(trainer.accelerator, "parallelism_config", None)
    # Each version of transformers keeps the size of a tensor-parallel group somewhere else.
    tensor = max(
        trainer.get_tp_size() if hasattr(trainer, "get_tp_size") else 1,
        _size(model, "_tp_size"),
        _size(args, "tp_size"),
        _size(config, "tp_size"),
    )
    sequence = _size(config, "sp_size")
    if sequence > 1 and getattr(config, "sp_backend", None) == "deepspeed":
        # Its adapter takes other rows from each rank, and shares them out itself.
        sequence = 1
        warnings.warn(
            "DeepSpeed's sequence parallelism hides the loader from the Trainer, so a run that is "
            "resumed does not go on in the loader's order.",
            stacklevel=3,
        )
    # Such groups are runs of neighbouring processes, and a pipeline's stages lie outside all else.
    group = tensor * _size(config, "cp_size") * sequence
    stages = _size(getattr(getattr(model, "config", None), "distributed_config", None), "pp_size")
    if group * stages == 1:
        return
    ranks, rest = divmod(args.world_size, group * stages)
    if rest:
        raise SpecError(
            f"tensor, context and pipeline parallelism need a multiple of {group * stages} "
            f"processes, but there are {args.world_size}.\nStart that many, or lower their sizes."
        )
    if "world_size" not in loader._runner.spec and "rank" not in loader._runner.spec:
        loader._runner.restart(rank=args.process_index // group % ranks, world_size=ranks)
    elif len(loader) and loader._runner.ranks[1] > ranks:
        raise SpecError(
            f"the loader has world_size={loader._runner.ranks[1]}, but each batch must go to "
            f"{group * stages} of the {args.world_size} processes.\n"
            "Leave out its rank and world_size."
        )


def _size(owner: Any, name: str) -> int:
    return int(getattr(owner, name, None) or 1)
