"""The random generators that a sampler may draw from, and their states as text."""

import base64
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

GLOBALS = ("torch", "numpy", "random")
States = dict[str, Any]


def samplers_in(sampler: Any) -> Iterator[Any]:
    """``sampler``, and those that it wraps."""
    seen: list[Any] = []
    while sampler is not None and not any(sampler is each for each in seen):
        seen.append(sampler)
        yield sampler
        inner = getattr(sampler, "batch_sampler", None)
        sampler = getattr(sampler, "sampler", None) if inner is None else inner


def is_divided(sampler: Any) -> bool:
    """Whether a user's sampler, or one inside it, knows of ranks."""
    return any(hasattr(each, "rank") for each in samplers_in(sampler))


class Generators:
    """The global generators, and the ``generator`` of a loader and of each of its samplers."""

    def __init__(self, generator: Any, sampler: Any) -> None:
        import torch

        owned = [generator, *(getattr(each, "generator", None) for each in samplers_in(sampler))]
        self._torch = {"torch": torch.default_generator}
        for number, each in enumerate(owned):
            if isinstance(each, torch.Generator) and each not in self._torch.values():
                self._torch[f"generator{number}"] = each

    def get(self) -> States:
        """Each one's state, in types that JSON and ``torch.load`` take."""
        states: States = {name: _text(each.get_state()) for name, each in self._torch.items()}
        version, words, gauss = random.getstate()
        states["random"] = [version, _text(np.array(words, np.uint32)), gauss]
        legacy: Any = np.random.get_state(legacy=False)
        if legacy["bit_generator"] == "MT19937":
            key, position = _text(legacy["state"]["key"]), int(legacy["state"]["pos"])
            states["numpy"] = [key, position, legacy["has_gauss"], legacy["gauss"]]
        return states

    def set(self, states: Mapping[str, Any]) -> None:
        import torch

        for name, state in states.items():
            if name == "random":
                random.setstate((state[0], tuple(_array(state[1], np.uint32).tolist()), state[2]))
            elif name == "numpy":
                key, position, has_gauss, gauss = state
                np.random.set_state(("MT19937", _array(key, np.uint32), position, has_gauss, gauss))
            elif name in self._torch:
                self._torch[name].set_state(torch.from_numpy(_array(state, np.uint8)))

    @contextmanager
    def lent(self, states: Mapping[str, Any]) -> Iterator[None]:
        """Sets ``states``, and afterwards gives the global generators among them their own back."""
        before = self.get() if states else {}
        self.set(states)
        try:
            yield
        finally:
            self.set({name: before[name] for name in GLOBALS if name in states and name in before})


def initial_seed(state: str) -> int:
    """The seed that a state of torch's generator stems from."""
    import torch

    return int(
        torch.Generator().set_state(torch.from_numpy(_array(state, np.uint8))).initial_seed()
    )


def _text(array: Any) -> str:
    return base64.b64encode(np.asarray(array).tobytes()).decode()


def _array(text: str, dtype: Any) -> Any:
    return np.frombuffer(base64.b64decode(text), dtype).copy()
