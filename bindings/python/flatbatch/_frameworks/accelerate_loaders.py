"""What ``hf.prepare`` gives: a loader that keeps accelerate told of where its epoch is."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from .._dataloader.dataloader import DataLoader
from .._dataloader.delivery import to_device
from .._dataloader.generators import is_divided
from .._dataloader.order import length_of
from .._errors import SpecError
from .._loader.listed import ListedOrder
from .._loader.loader import Loader
from .._loader.runner import Runner
from .._native import lib
from .accelerate_division import Division, Rows, data_ranks

# A batch, whether it is the epoch's last, and its rows if it may have repeats.
Step = tuple[Any, bool, Rows | None]


class Prepared:
    """It has its loader's other attributes."""

    # accelerate's GradientState reads these two.
    end_of_dataloader = False
    remainder = 0
    # The current batch's rows, and whether ranks may differ in them before the last step.
    _rows: Rows | None = None
    _has_uneven_steps = False
    _world_size = 1

    def __init__(self, accelerator: Any, loader: Any) -> None:
        self.loader, loader._is_prepared = loader, True
        self._gradient_state = accelerator.gradient_state
        self._rng_types = [kind for kind in accelerator.rng_types or () if kind != "generator"]
        self._non_blocking = bool(getattr(accelerator, "non_blocking", False))
        is_placed = accelerator.device_placement and accelerator.device.type != "cpu"
        # Where this moves batches to, unless the loader does.
        self._device = accelerator.device if is_placed else None

    def _take_gpu(self) -> Any:
        """The GPU that the loader itself is to upload to, if any."""
        if self._device is None or self._device.type != "cuda":
            return None
        device, self._device = self._device, None
        return device

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "loader":
            raise AttributeError(name)
        if name == "dataset" and sys._getframe(1).f_code.co_name == "skip_first_batches":
            raise SpecError(
                "accelerate.skip_first_batches would replace this loader with one of torch's.\n"
                "Use accelerator.skip_first_batches, or nothing: load_state resumes the loader."
            )
        return getattr(self.loader, name)

    @property
    def total_batch_size(self) -> int | None:
        size: int | None = self.batch_size
        return size and size * self._world_size

    @property
    def total_dataset_length(self) -> int:
        return len(self.loader.dataset)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        return self._from_step(None)

    def _from_step(self, step: int | None) -> Iterator[Any]:
        """The next pass. With ``step``, it begins there, wherever a loaded state was."""
        if self._rng_types:
            sys.modules["accelerate.utils"].synchronize_rng_states(self._rng_types)
        self.end_of_dataloader = False
        self._gradient_state._add_dataloader(self)
        try:
            for batch, self.end_of_dataloader, self._rows in self._steps(step):  # noqa: B020
                yield batch if self._device is None else self._moved(batch)
        finally:
            self._gradient_state._remove_dataloader(self)

    def _moved(self, batch: Any) -> Any:
        return to_device(batch, self._device, self._non_blocking)

    def _steps(self, step: int | None) -> Iterator[Step]:
        raise NotImplementedError


class Skipping:
    """A prepared loader's next pass, from ``step`` on."""

    def __init__(self, prepared: Prepared, step: int) -> None:
        self.prepared, self._step = prepared, step

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("prepared"), name)

    def __len__(self) -> int:
        return max(len(self.prepared) - self._step, 0)

    def __iter__(self) -> Iterator[Any]:
        return self.prepared._from_step(self._step)


class PreparedLoader(Prepared):
    """A ``Loader``. It divides its own orders among the ranks, so it need only be told of them."""

    def __init__(self, accelerator: Any, loader: Loader) -> None:
        super().__init__(accelerator, loader)
        runner, ranks = loader._runner, data_ranks(accelerator)
        pipeline, spec, listed = runner.pipeline, dict(runner.spec), runner.listed
        if "world_size" not in spec and "rank" not in spec:
            spec |= ranks._asdict()
        self._world_size = spec.get("world_size", ranks.world_size)
        self._division: Division | None = None
        if listed and self._world_size > 1:
            self._division = _divide(accelerator, loader, listed)
        if self._division is not None and listed and not is_divided(listed.source):
            size = spec["batch_size"] = self._division.batch_size or loader.batch_size
            listed = ListedOrder(self._division, True, len(loader.dataset), size)
            pipeline = copy.copy(pipeline)
            pipeline.order = lib.LISTED_BATCHES
            spec |= {"drop_last": False, "pad_last": False}
        elif self._world_size > 1 and not listed:
            spec |= self._even_options(accelerator, loader)
        self._has_uneven_steps = bool(spec.get("batcher") or (listed and listed.has_batches))
        output = runner.output
        if output.tensors == "torch" and output.device is None:
            output = output._replace(device=self._take_gpu())
        state = runner.state()
        loader._runner = Runner(pipeline, spec, output, listed)
        runner.close()
        if listed is runner.listed:
            loader._runner.load_state(state)
        else:
            loader._runner.seek(state["epoch"], 0)

    def _even_options(self, accelerator: Any, loader: Loader) -> dict[str, Any]:
        spec, options = loader._runner.spec, dict[str, Any]()
        if accelerator.split_batches:
            options["batch_size"], rest = divmod(loader.batch_size, self._world_size)
            if rest:
                raise SpecError(
                    f"split_batches cannot divide a batch of {loader.batch_size} among "
                    f"{self._world_size} ranks.\nMake batch_size a multiple of that."
                )
        if accelerator.even_batches and not (spec.get("drop_last") or spec.get("batcher")):
            options["pad_last"] = True
        return options

    def _steps(self, step: int | None) -> Iterator[Step]:
        loader = self.loader
        if step is not None:
            epoch = lib.loader_position(loader._runner.handle)["epoch"]
            loader.set_epoch(epoch)
            loader.set_epoch(epoch, step)
        for batch in loader:
            runner = loader._runner
            own = lib.loader_position(runner.handle)["own_rows"]
            is_last = not lib.loader_state(runner.handle)["offset"]
            rows = Rows(own, loader.batch_size if runner.spec.get("pad_last") else max(own, 1))
            if is_last and self._division is not None:
                rows = self._division.last_rows() or rows
            yield batch, is_last, rows

    def state_dict(self) -> dict[str, int]:
        seed = self._division.seed if self._division is not None else None
        return {**self.loader.state_dict(), **({} if seed is None else {"sampler_seed": seed})}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        own = dict(state)
        if (seed := own.pop("sampler_seed", None)) is not None and self._division is not None:
            self._division.seed = seed
        self.loader.load_state_dict(own)


def _divide(accelerator: Any, loader: Loader, listed: ListedOrder) -> Division | None:
    """The division of the torch sampler that ``loader`` has."""
    import torch

    batches, spec = listed.source, loader._runner.spec
    if spec.get("batcher"):
        if is_divided(batches):
            return None
        raise SpecError(
            "a sampler that feeds one of flatbatch's batchers cannot be divided among the ranks.\n"
            "Use one of flatbatch's samplers, or a DistributedSampler."
        )
    if not listed.has_batches:
        drop_last = bool(spec.get("drop_last"))
        batches = torch.utils.data.BatchSampler(batches, loader.batch_size, drop_last)
    return Division(accelerator, batches, len(loader.dataset))


class PreparedDataLoader(Prepared):
    """A ``DataLoader``. As in accelerate, it is a copy with another sampler."""

    def __init__(self, accelerator: Any, given: DataLoader[Any]) -> None:
        records, is_batched = length_of(given.dataset), given.batch_sampler is not None
        self._division = division = Division(accelerator, given._order.sampler, records, is_batched)
        loader = given._with_sampler(division)
        super().__init__(accelerator, loader)
        if division.seed is not None:
            # All ranks then have the same state, as they must: only the first one's is saved.
            loader.generator = division.generator
        loader.device = loader.device or self._take_gpu()
        self.batch_size, self._world_size = division.batch_size, division.world_size
        self._has_uneven_steps = division.batch_size is None
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass. The epoch that a loaded state is in keeps its position."""
        if self._resumed_epoch() not in (None, epoch):
            del self.loader._order.loaded["pass"]
        self._epoch = epoch

    def _resumed_epoch(self) -> int | None:
        epoch: int | None = (self.loader._order.loaded or {}).get("pass", {}).get("sampler_epoch")
        return epoch

    def _steps(self, step: int | None) -> Iterator[Step]:
        loader, resumed = self.loader, self._resumed_epoch()
        epoch = self._epoch if resumed is None else resumed
        self._division.set_epoch(epoch)
        if hasattr(loader.dataset, "set_epoch"):
            loader.dataset.set_epoch(epoch)
        loader._order.first_step, self._epoch = step, epoch + 1
        for batch in (batches := iter(loader)):
            is_last = batches.is_at_end()
            yield batch, is_last, self._division.last_rows() if is_last else None

    def state_dict(self) -> dict[str, Any]:
        own = {"next_epoch": self._epoch, "sampler_seed": self._division.seed}
        return {**self.loader.state_dict(), **own}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)
        self._epoch = state.get("next_epoch", state["epochs"])
        if state.get("sampler_seed") is not None:
            self._division.seed = state["sampler_seed"]
