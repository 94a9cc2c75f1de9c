"""Choosing a GPU, and the CUDA calls that the upload needs."""

from __future__ import annotations

import ctypes
import warnings
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from .._errors import SpecError
from .._native import lib

if TYPE_CHECKING:
    import torch

# cudaHostRegisterPortable
PORTABLE = 1
RUNTIME = ("HostRegister", "HostUnregister", "SetDevice", "GetLastError")


class DeviceChoice(NamedTuple):
    """A GPU that was named, or else the one that was current when the loader was made."""

    first: int
    follows_current: bool

    def current(self) -> int:
        """The GPU for a pass that begins now. A framework picks it after the loader is made."""
        import torch

        # A thread that never picked a GPU also reports 0, so 0 does not override the first choice.
        return (self.follows_current and torch.cuda.current_device()) or self.first


def choose_gpu(device: Any, tensors: str | None) -> DeviceChoice | None:
    """The GPU that ``device`` names, or ``None`` if batches are to stay on the host."""
    if device is None or str(device).partition(":")[0] == "cpu":
        return None
    prefix = f'device is "{device}", but'
    if tensors == "numpy":
        raise SpecError(f'{prefix} NumPy arrays stay on the host.\nPass tensors="torch".')
    try:
        import torch
    except ImportError as error:
        message = f"{prefix} torch cannot be imported: {error}.\nInstall it, or leave device out."
        raise SpecError(message) from error
    try:
        requested = (
            torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        )
    except (RuntimeError, TypeError):
        requested = None
    if requested is None or requested.type != "cuda":
        raise SpecError(
            f'{prefix} it must be "cpu", "cuda" or "cuda:N".\n'
            "For another device, leave it out and move each batch with .to(device)."
        )
    if not torch.cuda.is_available():
        built = torch.version.cuda or torch.version.hip
        cause = "torch finds no CUDA device" if built else "this torch was built without CUDA"
        remedy = "Check nvidia-smi and CUDA_VISIBLE_DEVICES" if built else "Install a CUDA build"
        raise SpecError(f'{prefix} {cause}.\n{remedy}, or pass device="cpu".')
    if (requested.index or 0) >= torch.cuda.device_count():
        raise SpecError(
            f"{prefix} there are only {torch.cuda.device_count()} GPUs.\n"
            "Pass a lower index, or check CUDA_VISIBLE_DEVICES."
        )
    if requested.index is not None:
        return DeviceChoice(requested.index, follows_current=False)
    # Asking would start CUDA, after which the process could not fork.
    is_started = torch.cuda.is_initialized()
    return DeviceChoice(torch.cuda.current_device() if is_started else 0, follows_current=True)


def runtime() -> list[Any]:
    """The functions named in ``RUNTIME``, from the runtime that torch uses, if it exports them.

    ``torch.cuda.cudart()`` will not do, since the library must be able to unpin without Python.
    """
    import torch

    # Looking up a symbol in a library also searches the libraries that it links to.
    library, prefix = ctypes.CDLL(torch._C.__file__), "hip" if torch.version.hip else "cuda"
    try:
        return [library[prefix + name] for name in RUNTIME]
    except AttributeError:
        return []


class Cuda:
    """A side stream that copies to one GPU, from the slabs of one loader."""

    def __init__(self, index: int) -> None:
        import torch

        self._cuda: Any = torch.cuda
        self.device = torch.device("cuda", index)
        self._runtime = runtime()
        self._pins: int | None = None

    @cached_property
    def _side(self) -> Any:
        """The side stream. It is made on first use, since it opens a context on the GPU."""
        return self._cuda.Stream(self.device)

    def hooks(self) -> lib.Hooks | None:
        """Hooks that make the loader unpin each slab before it unmaps it."""
        if not self._runtime:
            _warn("torch does not show its cudaHostRegister")
            return None
        hooks = lib.Hooks()
        lib.pinning_hooks(ctypes.byref(hooks), *self._runtime[:3], self.device.index)
        self._pins = hooks.user_data
        return hooks

    def selected(self) -> AbstractContextManager[None]:
        """Makes this the current GPU. Pinning on another would open a context there."""
        guard: AbstractContextManager[None] = self._cuda.device(self.device)
        return guard

    def pin(self, host: torch.Tensor) -> None:
        """Pins the slab that ``host`` lies in, if there is one and it is not pinned yet."""
        status = lib.pin(self._pins, host.data_ptr(), PORTABLE) if self._pins else 0
        if status:
            # An error that is not cleared would be reported by torch's next kernel.
            self._runtime[3]()
            _warn(f"cudaHostRegister gave error {status}")

    def copy(self, host: torch.Tensor) -> torch.Tensor:
        """Starts a copy on the side stream, into one allocation with the same strides."""
        with self._cuda.stream(self._side):
            return host.to(self.device, non_blocking=True)

    def mark_copies(self) -> Any:
        """An event after all the copies so far."""
        return self._side.record_event()

    def mark_work(self) -> Any:
        """An event after all the work that this thread has queued so far."""
        # A wait for it may last a whole step, so it sleeps and leaves the core to the loader.
        event = self._cuda.Event(blocking=True)
        return self._cuda.current_stream(self.device).record_event(event)

    def wait_and_record(self, copied: Any, tensors: list[torch.Tensor]) -> None:
        """Makes this thread's later work wait for ``copied``, and keeps ``tensors`` for it."""
        stream = self._cuda.current_stream(self.device)
        stream.wait_event(copied)
        for tensor in tensors:
            tensor.record_stream(stream)


def _warn(cause: str) -> None:
    warnings.warn(
        f"a batch's memory cannot be pinned, so its copy to the GPU blocks: {cause}", stacklevel=2
    )
