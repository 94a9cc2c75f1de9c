"""Warns of a loader that a framework passes by, since it is not one of torch's."""

import re
import sys
import warnings
from collections.abc import Iterator
from types import FrameType

from .runner import is_distributed

LIGHTNING = ("lightning.pytorch.", "pytorch_lightning.")
ACCELERATOR = re.compile(r"[aA]ccelerator|gather_for_metrics|\bacc(el)?\b")


def warn_if_unprepared() -> bool:
    """Warns if the caller's loop runs under an ``Accelerator``, and says whether it did."""
    state = sys.modules.get("accelerate.state")
    if state is None or not state.AcceleratorState._shared_state:
        return False
    # That state outlasts its Accelerator, so one process is warned only if its callers use one.
    is_alone = state.PartialState._shared_state.get("num_processes", 1) == 1
    if is_alone and not any(map(_mentions_accelerator, _callers())):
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


def _mentions_accelerator(frame: FrameType) -> bool:
    """It goes by names, since reading a frame's variables would keep their values alive."""
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    names = " ".join([*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars])
    return not module.startswith((*LIGHTNING, "flatbatch")) and bool(ACCELERATOR.search(names))
