"""``loader.sampler``, and resuming where Lightning runs several loaders side by side.

Lightning sets epoch ``n`` on every loader, and may then cycle a short one through its epochs
``n + 1``, ``n + 2`` and on. To resume, it loads each state, makes an iterator, and sets an epoch:
``n`` again if that was left unfinished, and else ``n + 1``. A short loader's position does not
tell these apart, so its state also records ``n``.
"""

from __future__ import annotations

import operator
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .loader import Loader

EPOCH_KEY = "sampler_epoch"


class SamplerState:
    """What one loader remembers of a framework's calls."""

    def __init__(self) -> None:
        # The epoch that was last set through the sampler.
        self.epoch: int | None = None
        # The state that the next pass is to go on from, and whether it has an iterator already.
        self.loaded: dict[str, int] | None = None
        self.has_iterator = False

    def saved(self, position: dict[str, int]) -> dict[str, int]:
        """The state at ``position``, with the sampler's epoch if the loader is past that."""
        if self.epoch is None or (position["epoch"], position["offset"]) <= (self.epoch + 1, 0):
            return position
        return {**position, EPOCH_KEY: self.epoch}

    def load(self, state: Mapping[str, int]) -> None:
        self.epoch, self.loaded, self.has_iterator = state.get(EPOCH_KEY), dict(state), False


class Sampler:
    """Where Lightning, and loops that were written for ``DistributedSampler``, set the epoch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, n: int, step: int = 0) -> None:
        """As ``Loader.set_epoch``, but setting the epoch that a state was saved in resumes it."""
        loader, runner = self._loader, self._loader._runner
        state, n = runner.sampler_state.loaded, operator.index(n)
        if runner.steps_taken == runner.first_length and not state and runner.state()["offset"]:
            warnings.warn(
                f"the last epoch was stopped after {runner.steps_taken} batches, as many as the "
                "first one had, but it had more, whose records were left out.\nTake len(loader) "
                "for each epoch: in Lightning, pass reload_dataloaders_every_n_epochs=1.",
                stacklevel=2,
            )
        if state is None or not runner.sampler_state.has_iterator or step:
            loader.set_epoch(n, step)
        elif not _was_saved_in(state, n):
            runner.load_state({**state, "epoch": n, "offset": 0})
        elif state["offset"] or state["epoch"] == n:
            runner.load_state(state)
        else:
            # Resume at the end of its pass. Lightning then cycles it again, or gives None for it.
            runner.seek(state["epoch"] - 1, runner.steps_in(state["epoch"] - 1))
        runner.sampler_state.epoch = n


def _was_saved_in(state: Mapping[str, int], epoch: int) -> bool:
    if EPOCH_KEY in state:
        return state[EPOCH_KEY] == epoch
    if (state["epoch"], state["offset"]) > (epoch + 1, 0):
        warnings.warn(
            f"the loader's state is in its epoch {state['epoch']}, and does not say whether the "
            f"trainer's epoch {epoch} had begun. It is taken that it had.",
            stacklevel=3,
        )
    return state["epoch"] >= epoch
