"""``loader.sampler``, and resuming where Lightning runs several loaders side by side.

Lightning names epoch ``n`` on every loader, and may then run a short one several times, through
its epochs ``n + 1``, ``n + 2`` and on. To resume, it loads each state, makes an iterator, and names
an epoch: ``n`` again if that was left unfinished, and else ``n + 1``. A short loader's place does
not tell these apart, so its state also records ``n``.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._loader import Loader

KEY = "sampler_epoch"


class SamplerState:
    """What one loader remembers of a framework's calls."""

    def __init__(self) -> None:
        # The epoch that was last named through the sampler.
        self.epoch: int | None = None
        # The state that the next pass is to go on from, and whether it has an iterator already.
        self.loaded: dict[str, int] | None = None
        self.has_iterator = False

    def saved(self, place: dict[str, int]) -> dict[str, int]:
        """The state at ``place``, with the named epoch if the loader has gone beyond that."""
        if self.epoch is None or (place["epoch"], place["offset"]) <= (self.epoch + 1, 0):
            return place
        return {**place, KEY: self.epoch}

    def load(self, state: Mapping[str, int]) -> None:
        self.epoch, self.loaded, self.has_iterator = state.get(KEY), dict(state), False


class Sampler:
    """Where Lightning, and loops that were written for ``DistributedSampler``, name the epoch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, n: int, step: int = 0) -> None:
        """As ``Loader.set_epoch``, but naming the epoch that a state was saved in resumes it."""
        loader, memory = self._loader, self._loader._sampler_state
        state, n = memory.loaded, operator.index(n)
        if state is None or not memory.has_iterator or step:
            loader.set_epoch(n, step)
        elif not _was_saved_in(state, n):
            loader._restore({**state, "epoch": n, "offset": 0})
        elif state["offset"] or state["epoch"] == n:
            loader._restore(state)
        else:
            # Its pass had ended, which decides between another cycle and None in its place.
            loader._choose(state["epoch"] - 1, len(loader))
        loader._sampler_state.epoch = n


def _was_saved_in(state: Mapping[str, int], epoch: int) -> bool:
    if KEY in state:
        return state[KEY] == epoch
    if (state["epoch"], state["offset"]) > (epoch + 1, 0):
        warnings.warn(
            f"the loader's state is in its epoch {state['epoch']}, and does not say whether the "
            f"trainer's epoch {epoch} had begun. It is taken that it had.",
            stacklevel=3,
        )
    return state["epoch"] >= epoch
