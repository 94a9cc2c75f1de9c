"""The loader."""

from __future__ import annotations

import copy
import importlib.util
import json
import operator
import warnings
import weakref
from collections.abc import Iterator, Mapping
from ctypes import addressof, byref, sizeof
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _calls, _cuda, _native
from ._dataset import Dataset, open_source
from ._errors import SpecError, check_choice, checks_arguments
from ._export import exporter, wrapper
from ._floats import Floats, deferred
from ._items import may_call_python
from ._json import encode, plain
from ._map import Calls
from ._pass import Pass, next_batch
from ._preview import MOST_SAMPLES, Preview
from ._ranks import is_distributed, with_ranks
from ._repr import first_of
from ._sampler import KEY, Sampler, SamplerState
from ._structure import SpecWriter, structure_of, structure_of_spec
from ._upload import Upload

if TYPE_CHECKING:
    import torch


class Loader:
    """Makes batches on native threads, ahead of their use. Each pass over it is the next epoch.

    A batch has the structure of ``columns``, with a tensor, ``Ragged`` or ``Strings`` for each.
    They stay valid for as long as they are kept, even after the loader is closed.

    Args:
        data: The records.
        columns: Fields' names and expressions, in a dict, tuple, NamedTuple or dataclass, nested
            at will.
        batch_size: The rows of a batch on each rank.
        shuffle: Give each epoch an order of its own.
        seed: The key of the order and of every random draw.
        lanes: How many runs of shards a shuffle draws from at once, or 0 for a full shuffle. By
            default, 64 for shards that must be fetched or unpacked, and 0 otherwise.
        drop_last: Leave out a last step that is not full.
        pad_last: Fill a last step that is not full with repeats, whose ``_valid`` is false.
        rank: By default from ``torch.distributed`` once it is running, else from ``RANK``.
        world_size: Likewise, or from ``WORLD_SIZE``.
        threads: By default, this rank's share of the cores that the process may use.
        prefetch: How many batches are made ahead.
        memory_limit: Bytes, or text such as ``"2GiB"``. By default, all the loaders and ranks of
            a machine share half of its memory.
        on_error: With ``"skip"``, the next good record stands in for a bad one, with a warning.
        max_error_rate: The run stops when over 10 records, and over this share, were skipped.
        tensors: By default ``"torch"`` where it is installed, else ``"numpy"``.
        ragged: ``"list"`` gives a plain list of views in place of each ``Ragged``.
        normalize_on: With ``"device"`` and a GPU, images are sent as uint8, and the ``normalize``
            or ``to_float`` that ends their column is done there.
        device: ``"cuda"``, ``"cuda:1"`` or a ``torch.device`` puts every tensor on that GPU. The
            next batch is copied while the model works. Strings stay on the host. ``"cuda"`` is
            the GPU that is current when a pass begins.
        channels_last: Give images the strides of ``[B, H, W, C]``. Their shape stays
            ``[B, C, H, W]``.
    """

    __module__ = "flatbatch"
    # Lightning reads this of anything that has a ``sampler``.
    batch_sampler = None

    @checks_arguments
    def __init__(
        self,
        data: Dataset,
        columns: Any,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        lanes: int | None = None,
        drop_last: bool = False,
        pad_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int = 2,
        memory_limit: int | str | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        max_error_rate: float = 0.01,
        tensors: Literal["torch", "numpy"] | None = None,
        ragged: Literal["flat", "list"] = "flat",
        normalize_on: Literal["host", "device"] = "host",
        device: str | int | torch.device | None = None,
        channels_last: bool = False,
    ) -> None:
        options = {
            "batch_size": batch_size,
            "shuffle": shuffle,
            "seed": seed,
            "lanes": lanes,
            "drop_last": drop_last,
            "pad_last": pad_last,
            "rank": rank,
            "world_size": world_size,
            "threads": threads,
            "prefetch": prefetch,
            "memory_limit": memory_limit,
            "on_error": on_error,
            "max_error_rate": max_error_rate,
            "channels_last": channels_last,
        }
        structure = structure_of(columns)
        given = {name: value for name, value in options.items() if value is not None}
        spec = {**SpecWriter(structure).spec, **plain(given, "Loader")}
        self._structure, self._calls = structure, Calls(_checked(data), structure.leaves())
        try:
            self._start(data, self._calls.named_in(spec), tensors, ragged, normalize_on, device)
        except SpecError:
            self._calls.explain_guesses()
            raise

    @classmethod
    @checks_arguments
    def from_json(
        cls,
        spec: str | bytes,
        data: Dataset | None = None,
        *,
        tensors: Literal["torch", "numpy"] | None = None,
        ragged: Literal["flat", "list"] = "flat",
        normalize_on: Literal["host", "device"] = "host",
        device: str | int | torch.device | None = None,
    ) -> Loader:
        """The loader that a JSON spec describes. ``data`` takes the place of its ``source``."""
        try:
            read = json.loads(spec.lstrip("\ufeff") if isinstance(spec, str) else spec)
        except ValueError as error:
            raise SpecError(f"the spec is not valid JSON: {error}.") from None
        if not isinstance(read, dict):
            raise SpecError('the spec is not a JSON object.\nWrite it as {"columns": ...}.')
        if data is None and "source" not in read:
            raise SpecError('the spec has no "source".\nAdd one, or pass a dataset as data=.')
        source = read.pop("source", None)
        loader = cls.__new__(cls)
        data = open_source(source) if data is None else _checked(data)
        loader._calls = Calls(data, ())
        loader._start(data, read, tensors, ragged, normalize_on, device)
        loader._structure = structure_of_spec(read["columns"])
        return loader

    def _start(
        self,
        data: Dataset,
        spec: dict[str, Any],
        tensors: str | None,
        ragged: str,
        normalize_on: str,
        device: object,
    ) -> None:
        check_choice("ragged", ragged, "flat", "list")
        check_choice("normalize_on", normalize_on, "host", "device")
        self._gpu_choice = _cuda.choose_gpu(device, tensors)
        if tensors is None:
            tensors = "torch" if importlib.util.find_spec("torch") else "numpy"
        check_choice("tensors", tensors, "torch", "numpy")
        self._data, self._spec, self._passes = data, spec, 0
        self._output = tensors, ragged, normalize_on, device
        self._sampler_state = SamplerState()
        # The epoch and the step that the next pass was last told to begin at, if not step 0.
        self._named: tuple[int, int] | None = None
        self._open(self._gpu_choice.first if self._gpu_choice else None)

    def _open(self, gpu_index: int | None) -> None:
        """Makes the native loader. Nothing is done on the GPU until the first pass."""
        (tensors, ragged, normalize_on, _), spec = self._output, self._spec
        self._awaits_ranks, self._is_pass_chosen, self._is_closed = (
            not is_distributed(),
            True,
            False,
        )
        self._gpu = gpu = None if gpu_index is None else _cuda.Cuda(gpu_index)
        self._floats: dict[int, Floats] = {}
        if gpu and normalize_on == "device":
            spec, self._floats = deferred(spec, lambda new: _native.loader_describe(self._new(new)))
        self._handle = self._new(spec, gpu.hooks() if gpu else None)
        described, wrap = _native.loader_describe(self._handle), wrapper(tensors)
        self._steps: int = described["steps"]
        self._ranks: tuple[int, int] = described["rank"], described["world_size"]
        self._columns: list[dict[str, Any]] = described["columns"]
        self._exporters = [
            exporter(index, column, wrap, ragged == "list")
            for index, column in enumerate(described["columns"])
        ]
        self._upload: Upload | None = None

    def _begin_pass(self) -> int:
        """Starts the next epoch, on the ranks and the GPU that hold by now. It gives its number."""
        self._follow_ranks()
        if self._gpu and self._gpu_choice and not self._is_closed:
            if (index := self._gpu_choice.now()) != self._gpu.device.index:
                self._restart(index)
            if self._upload is None:
                as_list = self._output[1] == "list"
                self._upload = Upload(self._gpu, self._handle, self._columns, self._floats, as_list)
                # No slab may be unmapped under a copy, even if the loader is only dropped.
                weakref.finalize(self, self._upload.close, 0)
        _native.loader_start_epoch(self._handle)
        self._is_pass_chosen, self._sampler_state.loaded = False, None
        self._passes += 1
        return self._passes

    def _new(
        self, spec: dict[str, Any], hooks: _native.Hooks | None = None
    ) -> _native.LoaderHandle:
        handle, calls = _native.LoaderHandle(), self._calls.by_function.values()
        ops = np.array([call.handle.value for call in calls], np.uintp)
        options = _native.LoaderOptions(
            sizeof(_native.LoaderOptions), self._data._handle.value, True
        )
        options.ops, options.op_count = ops.ctypes.data, len(ops)
        options.hooks = addressof(hooks) if hooks else None
        _native.loader_new_with(encode(with_ranks(spec)), byref(options), byref(handle))
        if calls or may_call_python(self._data):
            _native.mark_impure(handle)
        return handle

    def _with(self, **options: Any) -> Loader:
        """A new loader that differs from this one in ``options``."""
        other = copy.copy(self)
        other._start(self._data, {**self._spec, **options}, *self._output)
        return other

    def _follow_ranks(self) -> None:
        """Takes the ranks of ``torch.distributed``, if it has started since the loader was made."""
        if not (self._awaits_ranks and is_distributed()):
            return
        self._awaits_ranks, spec = False, with_ranks(self._spec)
        if self._ranks != (spec["rank"], spec["world_size"]):
            self._restart()

    def _restart(self, gpu_index: int | None = None, **options: Any) -> None:
        """Makes the native loader anew, on another GPU or with other ranks, and keeps the place."""
        state, is_chosen = _native.loader_state(self._handle), self._is_pass_chosen
        ranks = self._ranks
        if gpu_index is None and self._gpu:
            gpu_index = self._gpu.device.index
        self.close()
        self._spec = {**self._spec, **options}
        self._open(gpu_index)
        self._passes += 1
        if not is_chosen:
            self._choose(state["epoch"] + (state["offset"] > 0), 0)
        elif self._named and self._ranks == ranks:
            self._choose(*self._named)
        else:
            self._restore(state)

    @property
    def sampler(self) -> Sampler:
        """Has ``set_epoch``, as the sampler of a ``DataLoader`` does."""
        return Sampler(self)

    @property
    def dataset(self) -> Dataset:
        """The records that are loaded."""
        return self._data

    @property
    def batch_size(self) -> int:
        """The rows of a full batch on each rank."""
        return int(self._spec.get("batch_size", 1))

    @property
    def errors(self) -> list[str]:
        """The latest records that were skipped, and why."""
        return list(_native.loader_errors(self._handle))

    def __len__(self) -> int:
        """The batches in an epoch, which is the same on every rank."""
        self._follow_ranks()
        return self._steps

    def __iter__(self) -> Iterator[Any]:
        """The next epoch. A pass that is left early counts; one that took no batch does not."""
        self._sampler_state.has_iterator = True
        return Pass(self)

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        order = ", shuffled" if self._spec.get("shuffle") else ""
        rank = ", rank {} of {}".format(*self._ranks) if self._ranks[1] > 1 else ""
        columns = first_of(map(_column_type, self._columns), len(self._columns), most=24)
        steps = f"{self._steps:,} batches of {self.batch_size:,}"
        return f"Loader({steps} from {len(self._data):,} records{order}{rank}; {columns})"

    def preview(self, samples: int = 16) -> Preview:
        """A contact sheet of the next samples, which a notebook shows and ``.save(path)`` writes.

        Images are un-normalised, with their views side by side and their boxes and masks drawn,
        and audio is a waveform. The loader's epoch, state and stats stay as they are.
        """
        if not 1 <= operator.index(samples) <= MOST_SAMPLES:
            raise SpecError(f"a preview shows 1 to {MOST_SAMPLES} samples, not {samples}.")
        alone = {"rank": 0, "world_size": 1, "prefetch": 0, "drop_last": False, "pad_last": False}
        handle = self._new({**self._spec, **alone, "batch_size": operator.index(samples)})
        try:
            _native.loader_load_state(handle, encode(_native.loader_state(self._handle)))
            _native.loader_start_epoch(handle)
            if (batch := next_batch(handle)) is None:
                raise SpecError("the dataset has no record to show.")
            for skipped in _native.loader_errors(handle):
                warnings.warn(f"skipped a bad record: {skipped}", stacklevel=2)
            return Preview(handle, batch)
        finally:
            _calls.close(handle, _calls.CLOSE_PATIENCE)

    def set_epoch(self, n: int, step: int = 0) -> None:
        """Makes the next pass begin at ``step`` of epoch ``n``.

        Step 0 of the epoch that a loaded state is in keeps the state's place, so that a loop
        which names each epoch resumes correctly. Batches that a ``map`` or a Python dataset has
        made ahead are made again, as they are for each new pass.
        """
        if not all(0 <= operator.index(number) < 2**63 for number in (n, step)):
            raise SpecError(f"the epoch and the step must be 0 or more, not {n} and {step}.")
        self._follow_ranks()
        self._choose(n, step)
        self._sampler_state = SamplerState()

    def _choose(self, epoch: int, step: int) -> None:
        _native.loader_set_epoch(self._handle, epoch, step)
        # Step 0 may have kept the place of a loaded state, which the loader's own state tells.
        self._is_pass_chosen, self._named = True, (epoch, step) if step else None

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch that was handed out, as a few numbers."""
        return self._sampler_state.saved(dict(_native.loader_state(self._handle)))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next pass go on from ``state``, at any world size, batch size or threads."""
        state = plain(state, "the state")
        self._restore(state)
        self._sampler_state.load(state)

    def _restore(self, state: Any) -> None:
        if isinstance(state, dict) and isinstance(state.get(KEY), int):
            state = {key: number for key, number in state.items() if key != KEY}
        _native.loader_load_state(self._handle, encode(state))
        self._is_pass_chosen, self._named = True, None

    def to_json(self) -> str:
        """The spec, which gives the same batches in every language.

        It has no ``source`` if the dataset is in memory.
        """
        for call in self._calls.by_function.values():
            raise SpecError(
                f"this loader has no JSON: {call.name} calls a Python function, which a spec cannot"
                " hold.\nUse native ops in its place, or make the loader in Python."
            )
        source = _native.dataset_source(self._data._handle)
        return json.dumps({"version": 1, **({"source": source} if source else {}), **self._spec})

    def stats(self) -> dict[str, Any]:
        """Totals so far, and the memory now.

        The keys are ``samples``, ``skipped``, ``bottleneck`` (``"model"`` or a stage),
        ``seconds_elapsed``, ``seconds_waited``, ``seconds_waited_for_storage``, ``cpu_seconds``,
        ``threads``, ``memory_planned``, ``memory_in_use``, ``memory_limit`` and ``batches_held``.
        """
        return dict(_native.loader_stats(self._handle))

    def close(self) -> None:
        """Stops the threads, and frees the memory that nobody holds.

        It waits for a ``map`` or a Python dataset to return, but for 5 seconds at most.
        """
        self._awaits_ranks, self._is_closed = False, True
        if self._upload:
            self._upload.close(_calls.CLOSE_PATIENCE)
        else:
            _calls.close(self._handle, _calls.CLOSE_PATIENCE)


def _checked(data: object) -> Dataset:
    if not isinstance(data, Dataset):
        raise SpecError(
            f"data is {data!r:.60}, not a flatbatch dataset.\n"
            "Make one with fb.open(path), fb.from_columns(...) or fb.from_dataset(...)."
        )
    return data


def _column_type(column: dict[str, Any]) -> str:
    """A column's name, and the type of one sample of it."""
    if column["shape"] is None:
        return f"{column['name']}: {'text' if column['layout'] == _native.TEXT else 'bytes'}"
    extents = ", ".join("?" if extent is None else str(extent) for extent in column["shape"])
    return f"{column['name']}: {column['dtype']}" + (f"[{extents}]" if extents else "")
