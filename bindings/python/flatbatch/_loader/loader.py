"""``Loader``: its arguments and public methods."""

from __future__ import annotations

import copy
import json
import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from .._dataset.dataset import Dataset, open_source
from .._errors import SpecError, checks_arguments
from .._json import as_json
from .._native import lib
from .._pipeline.pipeline import Pipeline
from .._pipeline.spec import SpecWriter
from .._pipeline.structure import structure_of, structure_of_spec
from .._repr import join_abridged
from .._user.workers.pool import Options, check_options
from .iterator import EpochIterator
from .listed import ListedOrder
from .order import Native, NativeBatcher, NativeSampler
from .preview import Preview, make_preview
from .runner import Output, Runner
from .sampler import Sampler, SamplerState
from .stats import loader_stats
from .unprepared import warn_if_unprepared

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
        seed: The seed of the order and of every random draw.
        sampler: Which records an epoch draws: a ``WeightedSampler``, ``BalancedSampler``,
            ``GroupSampler`` or ``RepeatSampler``. Or any iterable of indices, such as a torch
            sampler, which is read once an epoch and is this rank's own.
        batcher: Which records share a batch: a ``LengthBatcher`` or ``ShapeBatcher``, for which
            ``batch_size`` is the most rows. Or any iterable of lists of indices.
        epoch_size: The rows of an epoch, over all ranks. The order carries on where the last
            epoch stopped.
        lanes: How many runs of shards a shuffle draws from at once, or 0 for a full shuffle. By
            default, 64 for shards that must be fetched or unpacked, and 0 otherwise.
        drop_last: Leave out a last step that is not full.
        pad_last: Fill a last step that is not full with repeats, whose ``_valid`` is false.
        rank: By default from ``torch.distributed`` once it is running, else from ``RANK``.
        world_size: Likewise, or from ``WORLD_SIZE``.
        threads: By default, this rank's share of the cores that the process may use.
        io_threads: The threads that read ahead of those, or 0 for none. By default, their number
            follows the storage's latency.
        workers: Run ``map`` and ``from_dataset`` in this many processes, which are forked for each
            pass. Each call first seeds ``random``, NumPy's and torch's generators for its sample.
        worker_growth: A worker whose own memory has grown by this much, 128 MiB by default, is
            replaced by a fresh one.
        timeout: The seconds that one call in a worker may take. By default there is no limit.
        prefetch: How many batches are made ahead.
        memory_limit: Bytes, or text such as ``"2GiB"``. By default, all the loaders and ranks of
            a machine share half of its memory.
        on_error: With ``"skip"``, the next good record replaces a bad one, with a warning.
        max_error_rate: The run stops when over 10 records, and over this fraction, were skipped.
        tensors: By default ``"torch"`` where it is installed, else ``"numpy"``.
        ragged: ``"list"`` gives a plain list of views instead of each ``Ragged``.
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
    # Whether a framework is looking after this loader, or it has been checked that none should.
    _is_prepared = False

    @checks_arguments
    def __init__(
        self,
        data: Dataset,
        columns: Any,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        sampler: NativeSampler | Iterable[int] | None = None,
        batcher: NativeBatcher | Iterable[Iterable[int]] | None = None,
        epoch_size: int | None = None,
        lanes: int | None = None,
        drop_last: bool = False,
        pad_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        io_threads: int | None = None,
        workers: int = 0,
        worker_growth: int | str | None = None,
        timeout: float | None = None,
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
            "epoch_size": epoch_size,
            "lanes": lanes,
            "drop_last": drop_last,
            "pad_last": pad_last,
            "rank": rank,
            "world_size": world_size,
            "threads": threads,
            "io_threads": io_threads,
            "prefetch": prefetch,
            "memory_limit": memory_limit,
            "on_error": on_error,
            "max_error_rate": max_error_rate,
            "channels_last": channels_last,
        }
        structure = structure_of(columns)
        given = {name: value for name, value in options.items() if value is not None}
        order, listed = _read_order(sampler, batcher, len(_checked(data)), batch_size)
        written = SpecWriter(structure, order)
        spec = {**written.spec, **as_json(given, "Loader")}
        flags = {"sampler": lib.LISTED_INDICES, "batcher": lib.LISTED_BATCHES}
        pipeline = Pipeline(data, written.exprs, flags[listed.name] if listed else 0)
        output = Output(tensors, ragged, normalize_on, device)
        self._structure, spec = structure, pipeline.resolved(spec)
        pipeline.workers = _read_workers(workers, worker_growth, timeout, pipeline.calls_python)
        try:
            self._runner = Runner(pipeline, spec, output, listed)
        except SpecError:
            pipeline.raise_probe_errors()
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
        """The loader that a JSON spec describes. ``data`` replaces its ``source``."""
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
        loader._runner = Runner(Pipeline(data), read, Output(tensors, ragged, normalize_on, device))
        loader._structure = structure_of_spec(read["columns"])
        return loader

    def _with(self, **options: Any) -> Loader:
        """A new loader that differs from this one in ``options``."""
        other, runner = copy.copy(self), self._runner
        spec = {**runner.spec, **options}
        other._runner = Runner(runner.pipeline, spec, runner.output, runner.listed)
        return other

    @property
    def sampler(self) -> Sampler:
        """Has ``set_epoch``, as the sampler of a ``DataLoader`` does."""
        return Sampler(self)

    @property
    def dataset(self) -> Dataset:
        """The records that are loaded."""
        return self._runner.pipeline.data

    @property
    def batch_size(self) -> int:
        """The rows of a full batch on each rank."""
        return int(self._runner.spec.get("batch_size", 1))

    @property
    def errors(self) -> list[str]:
        """The latest records that were skipped, and why."""
        return list(lib.loader_errors(self._runner.handle))

    def __len__(self) -> int:
        """The batches in an epoch, which is the same on every rank.

        With a batcher, epochs may differ, and it is the batches of the next pass.
        """
        return self._runner.length()

    def __iter__(self) -> Iterator[Any]:
        """The next epoch. A pass that is left early counts; one that took no batch does not."""
        if not self._is_prepared:
            self._is_prepared = True
            warn_if_unprepared()
        self._runner.sampler_state.has_iterator = True
        return EpochIterator(self)

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        runner = self._runner
        order = ", shuffled" if runner.spec.get("shuffle") or runner.spec.get("sampler") else ""
        rank = ", rank {} of {}".format(*runner.ranks) if runner.ranks[1] > 1 else ""
        columns = join_abridged(map(_column_type, runner.columns), len(runner.columns), most=24)
        # Counting the batches of a batcher takes time, and would use a user's sampler up.
        if runner.listed or runner.has_batcher:
            steps = f"batches of up to {self.batch_size:,}"
        else:
            steps = f"{runner.steps_in(0):,} batches of {self.batch_size:,}"
        return f"Loader({steps} from {len(runner.pipeline.data):,} records{order}{rank}; {columns})"

    def preview(self, samples: int = 16) -> Preview:
        """A contact sheet of the next samples, which a notebook shows and ``.save(path)`` writes.

        Images are un-normalised, with their views side by side and their boxes and masks drawn,
        and audio is a waveform. The loader's epoch, state and stats stay as they are.
        """
        return make_preview(self._runner, samples)

    def set_epoch(self, n: int, step: int = 0) -> None:
        """Makes the next pass begin at ``step`` of epoch ``n``.

        Step 0 of the epoch that a loaded state is in keeps the state's position, so that a loop
        which sets each epoch resumes correctly. Batches that a ``map`` or a Python dataset has
        made ahead are made again, as they are for each new pass.
        """
        if not all(0 <= operator.index(number) < 2**63 for number in (n, step)):
            raise SpecError(f"the epoch and the step must be 0 or more, not {n} and {step}.")
        self._runner.follow_ranks()
        if self._runner.listed:
            self._runner.listed.take_epochs_over()
        self._runner.seek(n, step)
        self._runner.sampler_state = SamplerState()

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch that was handed out, as a few numbers."""
        return self._runner.sampler_state.saved(self._runner.state())

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next pass go on from ``state``, at any world size, batch size or threads.

        With a batcher, ``batch_size`` must be the same.
        """
        state = as_json(state, "the state")
        self._runner.load_state(state)
        self._runner.sampler_state.load(state)

    def to_json(self) -> str:
        """The spec, which gives the same batches in every language.

        It has no ``source`` if the dataset is in memory.
        """
        for op in self._runner.pipeline.map_ops.values():
            raise SpecError(
                f"this loader has no JSON: {op.name} calls a Python function, which a spec cannot"
                " hold.\nUse native ops in its place, or make the loader in Python."
            )
        if listed := self._runner.listed:
            raise SpecError(
                f"this loader has no JSON: its {listed.name} is a Python object, which a spec "
                "cannot hold.\nUse one of flatbatch's in its place, or make the loader in Python."
            )
        source = self._runner.pipeline.data._source()
        spec = self._runner.pipeline.self_contained(self._runner.spec)
        return json.dumps({"version": 1, **({"source": source} if source else {}), **spec})

    def stats(self) -> dict[str, Any]:
        """Totals so far, and the memory now.

        The keys are ``samples``, ``skipped``, ``bottleneck`` (``"model"``, ``"python"``, ``"gil"``
        or a stage), ``advice``, ``seconds_elapsed``, ``seconds_waited``,
        ``seconds_waited_for_storage``, ``seconds_in_python``, ``cpu_seconds``, ``threads``,
        ``workers``, ``workers_replaced``, ``workers_died``, ``memory_planned``, ``memory_in_use``,
        ``memory_limit`` and ``batches_held``.
        """
        return loader_stats(self._runner.handle, self._runner.calls)

    def close(self) -> None:
        """Stops the threads and the workers, and frees the memory that nobody holds.

        It waits for a ``map`` or a Python dataset to return, but for 5 seconds at most.
        """
        self._runner.close()


def _read_order(
    sampler: Any, batcher: Any, records: int, batch_size: int
) -> tuple[dict[str, dict[str, Any]], ListedOrder | None]:
    """The spec's entries for the library's own sampler and batcher, and any other's reader."""
    entries, listed = {}, []
    for name, given, kind in (
        ("sampler", sampler, NativeSampler),
        ("batcher", batcher, NativeBatcher),
    ):
        if isinstance(given, kind):
            entries[name] = given._entry()
        elif isinstance(given, Native):
            other = "batcher" if name == "sampler" else "sampler"
            raise SpecError(f"{type(given).__name__} is not a {name}.\nPass it as {other}=.")
        elif given is not None:
            listed.append(ListedOrder(given, name == "batcher", records, batch_size))
    if len(listed) > 1:
        raise SpecError("the batcher lists each batch, so a sampler has no effect.\nLeave it out.")
    return entries, listed[0] if listed else None


def _read_workers(workers: Any, growth: Any, timeout: Any, calls_python: bool) -> Options:
    options = check_options(workers, growth, timeout)
    given = {"worker_growth": growth, "timeout": timeout}
    if options.workers and not calls_python:
        warnings.warn(
            "workers has no effect: this loader has no map and no Python dataset.\n"
            "Leave it out. Native ops run on threads.",
            stacklevel=4,
        )
    elif not options.workers and (names := [name for name in given if given[name] is not None]):
        warnings.warn(f"without workers, there is no use for {' or '.join(names)}.", stacklevel=4)
    return options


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
        return f"{column['name']}: {'text' if column['layout'] == lib.TEXT else 'bytes'}"
    extents = ", ".join("?" if extent is None else str(extent) for extent in column["shape"])
    return f"{column['name']}: {column['dtype']}" + (f"[{extents}]" if extents else "")
