"""``pin_memory`` and ``device``, for batches that no native loader uploads."""

import copy
import dataclasses
import sys
import warnings
from collections.abc import Callable, Mapping, MutableMapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def map_tensors(batch: Any, change: Callable[[Any], Any]) -> Any:
    """``batch``, with ``change`` done to each tensor, and to anything else that has ``to``."""
    if callable(getattr(batch, "to", None)):
        return change(batch)
    if isinstance(batch, Mapping):
        changed = {key: map_tensors(value, change) for key, value in batch.items()}
        if not isinstance(batch, MutableMapping):
            return changed
        batch = copy.copy(batch)
        batch.update(changed)
    elif isinstance(batch, (list, tuple)):
        members = [map_tensors(member, change) for member in batch]
        batch = getattr(batch, "_make", type(batch))(members)
    elif dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        batch = copy.copy(batch)
        for name in (field.name for field in dataclasses.fields(batch)):
            object.__setattr__(batch, name, map_tensors(getattr(batch, name), change))
    elif any(map(sys.modules["torch"].is_tensor, getattr(batch, "__dict__", {}).values())):
        warnings.warn(
            f"the tensors in a {type(batch).__name__} stay on the host.\n"
            "Give it a method to(device).",
            stacklevel=2,
        )
    return batch


def to_device(batch: Any, device: Any, non_blocking: bool) -> Any:
    def move(value: Any) -> Any:
        is_tensor = sys.modules["torch"].is_tensor(value)
        return value.to(device, non_blocking=non_blocking) if is_tensor else value.to(device)

    return map_tensors(batch, move)


class Delivery:
    """Pins batches, on a thread if they are ready early, and copies them to ``device`` if given."""

    def __init__(self, device: Any) -> None:
        self._device, self._thread = device, ThreadPoolExecutor(1)
        self._index = getattr(device, "index", None)
        if self._index is None:
            self._index = sys.modules["torch"].cuda.current_device()

    def pin(self, batch: Any) -> Any:
        torch = sys.modules["torch"]
        # Pinning on another GPU would open a context there.
        with torch.cuda.device(self._index):
            if self._device is None:
                return torch.utils.data._utils.pin_memory.pin_memory(batch)
            return map_tensors(batch, lambda t: t.pin_memory() if getattr(t, "is_cpu", 0) else t)

    def pin_ahead(self, batch: Any) -> Future[Any]:
        return self._thread.submit(self.pin, batch)

    def upload(self, pinned: Any) -> Any:
        return pinned if self._device is None else to_device(pinned, self._device, True)

    def close(self) -> None:
        self._thread.shutdown(wait=False)
