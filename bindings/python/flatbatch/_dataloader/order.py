"""The indices of each pass: drawn as torch draws them, and drawn again to resume.

A sampler cannot be asked for its position. So a pass notes the states of the generators that its
start drew from. To resume, the sampler is run again from those, and the batches so far are dropped.
"""

from __future__ import annotations

import copy
import itertools
import sys
import warnings
import weakref
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from .._errors import SpecError
from .._loader.runner import is_distributed
from .._user.workers.seeding import sample_seed
from .generators import GLOBALS, Generators, States, initial_seed, samplers_in

VERSION = 1
# A native loader is given the indices of so many batches at a time.
RUN = 64


def digest(indices: Any) -> int:
    """Tells one batch's indices from another's, in any process."""
    with suppress(TypeError, ValueError):
        return zlib.crc32(str([int(each) for each in indices]).encode())
    return 0


class Order:
    """What a loader keeps from one pass to the next. ``loader`` is torch's, with the arguments."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        self.latest: Pass | None = None
        # The state that the next pass goes on from, and the batch at which it is told to begin.
        self.loaded: dict[str, Any] | None = None
        self.first_step: int | None = None
        # The passes that have begun, and the latest one's seed.
        self.epochs, self.seed = 0, 0
        # Where torch's global generator was not restored with a state, passes draw from this copy
        # of the saved one, or they would repeat the first epochs. It has the global one's seed.
        self._copy: tuple[States, int] | None = None
        # The global one's seed when the state was loaded.
        self._seed_at_load: int | None = None

    @property
    def generators(self) -> Generators:
        return Generators(self.loader.generator, self.sampler)

    @contextmanager
    def drawing(self, record: list[States]) -> Iterator[None]:
        """Adds to ``record`` the state of each generator that is drawn from in this context."""
        generators, seed = self.generators, sys.modules["torch"].initial_seed()
        if self._copy and self._copy[1] != seed:
            self._copy = None
        with generators.lent(self._copy[0] if self._copy else {}):
            before = generators.get()
            yield
            after = generators.get()
        self._copy = self._copy and ({"torch": after["torch"]}, seed)
        record.append({name: state for name, state in before.items() if after[name] != state})

    def state(self) -> dict[str, Any]:
        if self.loaded is not None:
            return copy.deepcopy(self.loaded)
        now = {**self.generators.get(), **(self._copy[0] if self._copy else {})}
        state = {
            "version": VERSION,
            **self._sizes(),
            "epochs": self.epochs,
            "seed": self.seed,
            "generators": {k: v for k, v in now.items() if k == "torch" or k not in GLOBALS},
        }
        if self.latest and self.latest.taken and not self.latest.is_over:
            state["pass"] = self.latest.state()
        return state

    def load(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping) or not {"version", "generators"} <= state.keys():
            raise SpecError("the state is not one of fb.DataLoader.state_dict().")
        if state["version"] != VERSION:
            raise SpecError(f"the state is of version {state['version']}.\nUpgrade flatbatch.")
        for name, own in self._sizes().items():
            if "pass" in state and state[name] != own:
                raise SpecError(
                    f"the state was saved within an epoch, with {name} of {state[name]}, but this "
                    f"loader has {own}.\nUse the same dataset, batch size and number of ranks."
                )
        self.loaded, self.first_step = copy.deepcopy(dict(state)), None
        self._seed_at_load = sys.modules["torch"].initial_seed()

    def restore(self) -> Mapping[str, Any] | None:
        """Takes up the loaded state, if any, and gives its pass if that is unfinished."""
        state, self.loaded = self.loaded, None
        if state is None:
            return None
        self.epochs, self.seed = state["epochs"], state["seed"]
        saved, generators = dict(state["generators"]), self.generators
        shared = {"torch": saved.pop("torch")}
        is_restored = shared["torch"] == generators.get()["torch"]
        # A loop that seeds each epoch has chosen this one's order itself.
        seed = sys.modules["torch"].initial_seed()
        is_seeded = self._seed_at_load is not None and seed not in (
            self._seed_at_load,
            initial_seed(shared["torch"]),
        )
        self._copy = None if is_restored or is_seeded else (shared, seed)
        generators.set(saved)
        return state.get("pass")

    def _sizes(self) -> dict[str, int | None]:
        sized = {"records": self.loader.dataset, "batches": self.sampler}
        return {name: length_of(each) for name, each in sized.items()}


class Pass:
    """One epoch's batches of indices. Those in ``pending`` are read, but not yet handed out."""

    def __init__(self, order: Order) -> None:
        # The order keeps its latest pass, and a cycle would keep the dataset.
        self._order: Order = weakref.proxy(order)
        self.pending: deque[Any] = deque()
        # The latest batches that were handed out or skipped, and the number of them all.
        self.recent: deque[Any] = deque(maxlen=RUN)
        self.taken = self.seed = self._epoch = 0
        # Whether an iterator still has it.
        self.is_open = True
        self._draws: list[States] = []
        self._is_read = False
        saved, step = order.restore(), order.first_step
        order.first_step = None
        if saved is not None:
            self._resume(saved, step)
        if saved is None or (step is None and not self.has_more()):
            self._begin()
            self._skip(step or 0)
        self._interrupted = order.latest if order.latest and order.latest.is_open else None
        order.latest = self

    def close(self) -> None:
        """A look at one batch, in the midst of a longer pass, leaves that pass as the state's."""
        self.is_open, other, self._interrupted = False, self._interrupted, None
        # The garbage collector clears weak references before it calls an iterator's __del__.
        with suppress(ReferenceError):
            is_a_look = other and other.is_open and self.taken <= 1 < other.taken
            if is_a_look and self._order.latest is self:
                self._order.latest = other

    @property
    def is_over(self) -> bool:
        return self._is_read and not self.pending

    def has_more(self) -> bool:
        return bool(self.pending or self.read(1))

    def read(self, count: int) -> list[Any]:
        """Reads up to ``count`` more batches from the sampler."""
        if count <= 0 or self._is_read:
            return []
        if len(self._draws) < 2:
            with self._order.drawing(self._draws):
                return self._read(count)
        return self._read(count)

    def hand_out(self) -> None:
        self.recent.append(self.pending.popleft())
        self.taken += 1

    def state(self) -> dict[str, Any]:
        return {
            "batches": self.taken,
            "epoch": self._epoch,
            "seed": self.seed,
            "draws": copy.deepcopy(self._draws),
            "sampler_epoch": self._sampler_epoch,
            "rank": _rank(),
            "last_batch": digest(self.recent[-1]),
        }

    def _read(self, count: int) -> list[Any]:
        if not (self.taken or self.pending):
            epoch = getattr(self._epoch_owner(), "epoch", None)
            self._sampler_epoch = epoch if isinstance(epoch, int) else None
        # A batch sampler may fill the same list again.
        read = [b[:] if type(b) is list else b for b in itertools.islice(self._batches, count)]
        self._is_read = len(read) < count
        self.pending += read
        return read

    def _epoch_owner(self) -> Any:
        return next((s for s in samplers_in(self._order.sampler) if hasattr(s, "set_epoch")), None)

    def _begin(self) -> None:
        order = self._order
        self.taken, self._draws, self._is_read = 0, [], False
        with order.drawing(self._draws):
            order.seed = self.seed = self._start(order.epochs)
        self._epoch, order.epochs = order.epochs, order.epochs + 1

    def _start(self, epoch: int) -> int:
        """Starts the sampler and draws the pass's seed, with the very calls that torch makes."""
        torch, order = sys.modules["torch"], self._order
        self._batches = _iterate(order.sampler)
        if order.loader.persistent_workers and epoch:
            return sample_seed(order.seed, epoch) >> 1
        seed = torch.empty((), dtype=torch.int64).random_(generator=order.loader.generator)
        if order.loader.num_workers:
            self._batches = _iterate(order.sampler)
        return int(seed)

    def _skip(self, batches: int) -> None:
        while self.taken < batches and self.read(min(RUN, batches - self.taken)):
            while self.pending:
                self.hand_out()

    def _resume(self, saved: Mapping[str, Any], step: int | None) -> None:
        order, owner = self._order, self._epoch_owner()
        self._draws, self.seed = saved["draws"], saved["seed"]
        self._epoch = saved.get("epoch", order.epochs - 1)
        given = getattr(owner, "epoch", None)
        if owner is not None and saved["sampler_epoch"] is not None:
            owner.set_epoch(saved["sampler_epoch"])
        with order.generators.lent(self._draws[0]):
            self._start(self._epoch)
        with order.generators.lent(self._draws[1]):
            self._skip(saved["batches"] if step is None else step)
            is_unfinished = self.has_more()
        if not is_unfinished and owner is not None and given is not None:
            owner.set_epoch(given)
        is_same = self.taken == saved["batches"] and saved["last_batch"] == digest(self.recent[-1])
        if is_unfinished and step is None and saved["rank"] == _rank() and not is_same:
            warnings.warn(
                "the sampler gives another order than the one that the state was saved in, so the "
                "rest of this epoch repeats some records and leaves others out.\nHave it draw its "
                "order at the epoch's start, from its `generator`, a global one or its set_epoch.",
                stacklevel=5,
            )


def _iterate(sampler: Any) -> Iterator[Any]:
    """``iter(sampler)``. The usual shuffle stays one tensor, and not an object for each record."""
    data = sys.modules["torch.utils.data"]
    if type(sampler) is data.BatchSampler and type(inner := sampler.sampler) is data.RandomSampler:
        is_permutation = not inner.replacement and inner.num_samples == len(inner.data_source)
        if is_permutation:
            return _shuffled(inner, sampler.batch_size, sampler.drop_last)
    batches: Iterator[Any] = iter(sampler)
    return batches


def _shuffled(sampler: Any, batch_size: int, drop_last: bool) -> Iterator[list[int]]:
    torch, records, generator = sys.modules["torch"], sampler.num_samples, sampler.generator
    if generator is None:
        generator = torch.Generator().manual_seed(int(torch.empty((), dtype=torch.int64).random_()))
    order = torch.randperm(records, generator=generator).numpy()
    full = records - records % batch_size
    for start in range(0, full, batch_size):
        yield order[start : start + batch_size].tolist()
    if sampler.generator is not None:
        # torch ends by drawing a second order, which moves the generator on.
        torch.randperm(records, generator=generator)
    if full < records and not drop_last:
        yield order[full:].tolist()


def length_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError):
        return None


def _rank() -> int:
    return int(sys.modules["torch.distributed"].get_rank()) if is_distributed() else 0
