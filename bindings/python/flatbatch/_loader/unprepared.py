"""Warns of a loader that a framework passes by, since it is not one of torch's."""

import sys
import warnings
from collections.abc import Iterator
from types import FrameType

from .runner import is_distributed

LIGHTNING = ("lightning.pytorch.", "pytorch_lightning.")


def warn_if_unprepared() -> bool:
    """Warns if the caller's loop runs under an ``Accelerator``, and says whether it did."""
    state, module = sys.modules.get("accelerate.state"), sys.modules.get("accelerate.accelerator")
    if state is None or module is None or not state.AcceleratorState._shared_state:
        return False
    # That state outlasts its Accelerator, so one process is warned only if the loop can see one.
    is_alone = state.PartialState._shared_state.get("num_processes", 1) == 1
    if is_alone and not any(_holds(frame, module.Accelerator) for frame in _callers()):
        return False
    warnings.warn(
        "this loader runs under an Accelerator that does not know it, since accelerator.prepare() "
        "passes it by. So gather_for_metrics, gradient accumulation, save_state and the division "
        "among ranks may go wrong.\nUse loader = fb.hf.prepare(accelerator, loader).",
        stacklevel=3,
    )
    return True


def warn_if_undivided() -> None:
    """Warns under Lightning on several ranks, which gives only torch's loaders a sampler."""
    if not is_distributed() or sys.modules["torch.distributed"].get_world_size() == 1:
        return
    if any(str(frame.f_globals.get("__name__")).startswith(LIGHTNING) for frame in _callers()):
        warnings.warn(
            "Lightning adds no DistributedSampler to fb.DataLoader, so each rank gets all records."
            "\nPass sampler=DistributedSampler(dataset).",
            stacklevel=3,
        )


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _holds(frame: FrameType, kind: type) -> bool:
    """Whether a variable of ``frame``, or an attribute of one, is a ``kind``."""
    for value in [*frame.f_locals.values(), *frame.f_globals.values()]:
        try:
            # This runs no ``__getattr__``, which a lazy module would answer by importing.
            attributes = list(object.__getattribute__(value, "__dict__").values())
        except Exception:
            attributes = []
        if any(issubclass(type(each), kind) for each in (value, *attributes)):
            return True
    return False
