"""The native loader behind a ``Loader``, which is made again when its ranks or its GPU change."""

import importlib.util
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Sized
from ctypes import byref, c_uint64
from typing import Any, NamedTuple

from .._cuda.device import Cuda, choose_gpu
from .._cuda.normalize import Normalizer, defer_normalize
from .._cuda.upload import Upload
from .._errors import check_choice
from .._json import encode
from .._native import lib
from .._native.export import exporter, tensor_converter
from .._pipeline.pipeline import Pipeline
from .._user import callbacks
from .listed import DIGEST_MASK, EpochList, ListedOrder
from .sampler import EPOCH_KEY, SamplerState


class Output(NamedTuple):
    """The arguments of ``Loader`` that say how batches are handed out, and are not in its spec."""

    tensors: str | None
    ragged: str
    normalize_on: str
    device: object


class Runner:
    """Owns the native loader and its upload.

    Frameworks start ``torch.distributed`` and pick a GPU after the loader is made. The native
    loader is then replaced, at the same position.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        spec: dict[str, Any],
        output: Output,
        listed: ListedOrder | None = None,
    ) -> None:
        check_choice("ragged", output.ragged, "flat", "list")
        check_choice("normalize_on", output.normalize_on, "host", "device")
        self._gpu_choice = choose_gpu(output.device, output.tensors)
        if output.tensors is None:
            has_torch = importlib.util.find_spec("torch")
            output = output._replace(tensors="torch" if has_torch else "numpy")
        check_choice("tensors", output.tensors, "torch", "numpy")
        self.pipeline, self.spec, self.output = pipeline, spec, output
        self.listed = listed
        # The batches that the current pass has given, and the first length that anyone was told.
        self.steps_taken = 0
        self.first_length: int | None = None
        # The number of the current pass. An iterator with another one is stale.
        self.pass_number = 0
        self.sampler_state = SamplerState()
        # The epoch and the step of the last ``seek``, unless that was step 0.
        self._seek_target: tuple[int, int] | None = None
        self._open(self._gpu_choice.first if self._gpu_choice else None)

    def _open(self, gpu_index: int | None) -> None:
        """Makes the native loader. Nothing is done on the GPU until the first pass."""
        self._awaits_ranks, self._is_closed = not is_distributed(), False
        # Whether the next pass starts at the loader's position, rather than at the next epoch.
        self._is_start_set = True
        self._gpu = gpu = None if gpu_index is None else Cuda(gpu_index)
        self._normalizers: dict[int, Normalizer] = {}
        spec, as_list = self.spec, self.output.ragged == "list"
        if gpu and self.output.normalize_on == "device":
            spec, self._normalizers = defer_normalize(spec, self._describe)
        hooks = gpu.hooks() if gpu else None
        self.calls = self.pipeline.new_calls()
        self.handle = self.pipeline.new_loader(with_ranks(spec), hooks, self.calls)
        if self.calls:
            # The time that keys took is no part of any pass.
            self.calls.restart_clocks()
        described = lib.loader_describe(self.handle)
        for warning in described["warnings"]:
            warnings.warn(warning, stacklevel=2)
        to_tensor = tensor_converter(self.output.tensors)
        self.ranks: tuple[int, int] = described["rank"], described["world_size"]
        self.columns: list[dict[str, Any]] = described["columns"]
        self.exporters = [
            exporter(i, each, to_tensor, as_list) for i, each in enumerate(self.columns)
        ]
        self.upload: Upload | None = None

    def _describe(self, spec: dict[str, Any]) -> Any:
        pipeline = self.pipeline
        return lib.loader_describe(
            pipeline.new_loader(with_ranks(spec), calls=pipeline.new_calls())
        )

    def begin_pass(self) -> int:
        """Starts the next epoch, with the current ranks and GPU, and returns the pass's number."""
        self.follow_ranks()
        if self.listed:
            position = lib.loader_position(self.handle)
            self._read_list(self.listed, position["epoch"], position["offset"] > 0)
        if self._gpu and self._gpu_choice and not self._is_closed:
            if (index := self._gpu_choice.current()) != self._gpu.device.index:
                self.restart(index)
            if self.upload is None:
                gpu, as_list = self._gpu, self.output.ragged == "list"
                self.upload = Upload(gpu, self.handle, self.columns, self._normalizers, as_list)
                # No slab may be unmapped during a copy, even if the loader is only dropped.
                weakref.finalize(self, self.upload.close, 0)
        if self.listed:
            epoch, resumes = position["epoch"], position["offset"] > 0
            self.listed.of_epoch(epoch, resumes).send(self.handle, self.listed.has_batches)
            self.listed.begin(epoch, self.ranks[1], resumes)
        lib.loader_start_epoch(self.handle)
        if self.calls and self.pipeline.workers.workers:
            lib.loader_release_spares(self.handle)
            self.calls.start_workers()
        self.steps_taken = 0
        self._is_start_set, self.sampler_state.loaded = False, None
        self.pass_number += 1
        return self.pass_number

    def _read_list(self, listed: ListedOrder, epoch: int, resumes: bool) -> EpochList:
        """Reads an epoch's order, and makes room for its largest batch."""
        order, batch_size = listed.of_epoch(epoch, resumes), self.spec.get("batch_size", 1)
        if listed.sets_batch_size and order.longest > batch_size and not self._is_closed:
            self.restart(batch_size=max(order.longest, batch_size + batch_size // 2))
        return order

    @property
    def has_batcher(self) -> bool:
        """Whether one of the library's batchers makes the batches, so that epochs may differ."""
        return bool(self.spec.get("batcher"))

    def length(self) -> int:
        """What ``len(loader)`` is."""
        self.follow_ranks()
        if not (self.has_batcher or self.listed):
            return self.steps_in(0)
        # Lightning asks once it has an iterator, and counts the steps before the state's itself.
        is_lightning = self.sampler_state.loaded and self.sampler_state.has_iterator
        if self.listed or is_lightning:
            length = self.steps_in(lib.loader_position(self.handle)["epoch"])
        else:
            length = self._count(lib.loader_next_steps)
        self.first_length = length if self.first_length is None else self.first_length
        return length

    def steps_in(self, epoch: int) -> int:
        """The batches in all of ``epoch``."""
        if not (listed := self.listed):
            return self._count(lib.loader_steps, epoch)
        if self.has_batcher:
            listed.of_epoch(epoch, resumes=True).send(self.handle, False)
            return self._count(lib.loader_steps, epoch)
        if isinstance(listed.source, Sized):
            count = len(listed.source)
        else:
            order = listed.of_epoch(epoch, resumes=True)
            count = order.batches if listed.has_batches else order.rows
        full, rest = divmod(count, 1 if listed.has_batches else int(self.spec.get("batch_size", 1)))
        return full + bool(rest and not self.spec.get("drop_last"))

    def _count(self, count: Callable[..., int], *arguments: int) -> int:
        steps = c_uint64()
        count(self.handle, *arguments, byref(steps))
        return steps.value

    def follow_ranks(self) -> None:
        """Takes the ranks of ``torch.distributed``, if it has started since the loader was made."""
        if not (self._awaits_ranks and is_distributed()):
            return
        self._awaits_ranks, spec = False, with_ranks(self.spec)
        if self.ranks != (spec["rank"], spec["world_size"]):
            self.restart()

    def restart(self, gpu_index: int | None = None, **options: Any) -> None:
        """Makes the native loader again, on another GPU or with other ranks, at its position."""
        state = lib.loader_state(self.handle)
        was_start_set, ranks = self._is_start_set, self.ranks
        if gpu_index is None and self._gpu:
            gpu_index = self._gpu.device.index
        self.close()
        self.spec = {**self.spec, **options}
        self._open(gpu_index)
        self.pass_number += 1
        if not was_start_set:
            self.seek(state["epoch"] + (state["offset"] > 0), 0)
        elif self._seek_target and self.ranks == ranks:
            self.seek(*self._seek_target)
        else:
            self.load_state(state)

    def seek(self, epoch: int, step: int) -> None:
        """Makes the next pass begin at ``step`` of ``epoch``."""
        if self.listed and step:
            self._seek_target = None
            self._read_list(self.listed, epoch, True).send(self.handle, self.listed.has_batches)
        lib.loader_set_epoch(self.handle, epoch, step)
        # Step 0 may have kept the position of a loaded state, which only the native state shows.
        self._is_start_set, self._seek_target = True, (epoch, step) if step else None

    def state(self) -> dict[str, int]:
        state = dict(lib.loader_state(self.handle))
        if self.listed and state["offset"]:
            state["fingerprint"] ^= self.listed.digest(state["epoch"], self.ranks[1])
        return state

    def load_state(self, state: Any) -> None:
        if self.listed and isinstance(state, dict) and isinstance(state.get("fingerprint"), int):
            own = lib.loader_state(self.handle)["fingerprint"]
            if 0 < (digest := own ^ state["fingerprint"]) <= DIGEST_MASK:
                self.listed.loaded, state = (
                    (state.get("epoch", 0), digest),
                    {**state, "fingerprint": own},
                )
        if isinstance(state, dict) and isinstance(state.get(EPOCH_KEY), int):
            state = {key: number for key, number in state.items() if key != EPOCH_KEY}
        lib.loader_load_state(self.handle, encode(state))
        self._is_start_set, self._seek_target = True, None

    def close(self) -> None:
        self._awaits_ranks, self._is_closed = False, True
        if self.upload:
            self.upload.close(callbacks.CLOSE_TIMEOUT)
        else:
            callbacks.close(self.handle, callbacks.CLOSE_TIMEOUT)
        if self.calls:
            self.calls.stop_workers()


def is_distributed() -> bool:
    """Whether ``torch.distributed`` is running. It never imports torch."""
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def with_ranks(spec: dict[str, Any]) -> dict[str, Any]:
    """``spec``, with the ranks of ``torch.distributed`` where it is running and none is given."""
    given = {key: value for key, value in spec.items() if value is not None}
    if is_distributed():
        distributed = sys.modules["torch.distributed"]
        rank = 0 if given.get("world_size") == 1 else distributed.get_rank()
        return {"rank": rank, "world_size": distributed.get_world_size(), **given}
    local = os.environ.get("LOCAL_RANK", "")
    is_launched = {"WORLD_SIZE", "NODE_RANK"} <= os.environ.keys() and local.isdigit()
    if is_launched and "RANK" not in os.environ and "world_size" not in given:
        # Lightning sets no RANK. This one serves until it has started torch.distributed.
        return {"rank": int(local), **given}
    return spec
