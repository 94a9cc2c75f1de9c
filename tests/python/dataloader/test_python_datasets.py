"""``fb.DataLoader`` on users' own datasets: torch's batches, and its habits."""

import collections
import copy
import dataclasses
import gc
import inspect
import itertools
import os
import pickle
import random
import time
import warnings
import weakref

import h5py
import numpy as np
import pytest
import torch
from torch.utils import data

import flatbatch as fb
from support.parity import assert_as_torch, assert_same, with_workers

Pair = collections.namedtuple("Pair", "x y")
N = 23


@dataclasses.dataclass
class Padded:
    tokens: torch.Tensor
    lengths: list


class Items(data.Dataset):
    def __init__(self, make=int, length=N):
        self.make, self.length = make, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


def pad(rows):
    return Padded(torch.nn.utils.rnn.pad_sequence(rows, True), [len(row) for row in rows])


KINDS = {
    "tuples": (lambda i: (torch.full((3, 99, 99), i / 2), i, i / 3, i > 3), None),
    "dicts": (lambda i: {"a": np.full(2, i, np.int16), "b": {1: np.float16(i), 2: [i, 1]}}, None),
    "named tuples": (lambda i: Pair(torch.tensor(i, dtype=torch.bfloat16), Pair(i, "x")), None),
    "strings": (lambda i: (f"é{i}", b"\xff" * i, collections.OrderedDict(k=str(i))), None),
    "bare strings": (str, None),
    "padded": (torch.arange, pad),
    "zipped": (lambda i: (np.ones((i, 9000)), {"boxes": torch.ones(i, 4)}), lambda b: [*zip(*b)]),  # noqa: B905
    "filtered": (lambda i: i if i % 3 else None, lambda b: [each for each in b if each]),
}


@pytest.mark.parametrize(
    ("kind", "workers"), with_workers(KINDS, "tuples", "dicts", "named tuples", "padded", "zipped")
)
def test_batches_are_torchs(kind, workers):
    make, collate = KINDS[kind]
    assert_as_torch(
        Items(make), batch_size=4, shuffle=True, collate_fn=collate, num_workers=workers
    )


def seeded():
    return torch.Generator().manual_seed(3)


ORDERS = {
    "default": dict,
    "drop_last": lambda: {"batch_size": 4, "shuffle": True, "drop_last": True},
    "generator": lambda: {"batch_size": 4, "shuffle": True, "generator": seeded()},
    "even": lambda: {"batch_size": N, "shuffle": True, "generator": seeded()},
    "unbatched": lambda: {"batch_size": None, "shuffle": True},
    "replacement": lambda: {"batch_size": 4, "sampler": data.RandomSampler(range(N), True, 50)},
    "longer": lambda: {"batch_size": 4, "sampler": data.RandomSampler(range(N), False, 50)},
    "weighted": lambda: {"batch_size": 4, "sampler": data.WeightedRandomSampler(range(N), 30)},
    "subset": lambda: {"batch_size": 2, "sampler": data.SubsetRandomSampler([1, 5, 9], seeded())},
    "distributed": lambda: {"batch_size": 4, "sampler": data.DistributedSampler(range(N), 3, 1)},
    "list": lambda: {"batch_size": 2, "sampler": [5, -1, 5]},
    "tensor": lambda: {"batch_size": 2, "sampler": torch.tensor([5, 1, 5])},
    "batches": lambda: {"batch_sampler": [[1], [4, 2, 2], np.array([7, 8])]},
}
DATASETS = {"python": Items(), "tensors": data.TensorDataset(torch.arange(N))}


@pytest.mark.parametrize(("order", "workers"), with_workers(ORDERS, "generator", "unbatched"))
def test_every_sampler_gives_torchs_order_from_torchs_seed(order, workers):
    for dataset in DATASETS.values():
        ours = assert_as_torch(dataset, ORDERS[order], num_workers=workers)
        assert len(ours) == len(iter(ours)) == len(data.DataLoader(dataset, **ORDERS[order]()))


def test_so_do_persistent_workers_and_loaders_side_by_side():
    assert_as_torch(Items(), batch_size=4, shuffle=True, num_workers=2, persistent_workers=True)
    for options in ({}, {"num_workers": 1}):
        runs = []
        for kind in (fb.DataLoader, data.DataLoader):
            torch.manual_seed(0)
            loader = kind(Items(), 4, True, **options)
            runs.append(list(zip(loader, loader, strict=True)))
        assert_same(*runs)


class Hdf5(data.Dataset):
    def __init__(self, path):
        self.path, self.file = path, None

    def __len__(self):
        return N

    def __getitem__(self, index):
        self.file = self.file or h5py.File(self.path)
        return self.file["x"][index], self.file["name"][index]


@pytest.mark.parametrize("is_open", [False, True])
def test_a_lazily_opened_hdf5_file(is_open, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        values = np.random.default_rng(0).random((N, 70, 70))
        file.create_dataset("x", data=values, chunks=(1, 70, 70), compression="gzip")
        file["name"] = [f"row {i}" for i in range(N)]
    dataset = Hdf5(tmp_path / "x.h5")
    if is_open:
        dataset[0]
    assert_as_torch(dataset, batch_size=4, shuffle=True, num_workers=2)
    assert (dataset.file is not None) == is_open


def test_getitems_other_keys_and_a_dataset_that_makes_its_own_batches():
    class Batched(Items):
        def __getitems__(self, indices):
            return [(index, len(indices)) for index in indices]

    assert_as_torch(data.Subset(Batched(), [4, 3, 2]), batch_size=2, num_workers=1)
    assert_as_torch({"a": 1, "b": 2}, sampler=["b", "a", "b"], batch_size=2, num_workers=1)
    assert_as_torch(Items(sum), batch_sampler=[[(1, 2), (3, 4)]], num_workers=1)
    batches = data.BatchSampler(range(N), 5, False)
    assert_as_torch(DATASETS["tensors"], sampler=batches, batch_size=None, num_workers=1)


def test_indices_from_a_tensor_stay_tensors_and_do_not_take_all_of_it_to_the_workers():
    def size(index):
        return index.untyped_storage().nbytes()

    indices = torch.arange(100_000)
    for options in ({"sampler": indices, "batch_size": 4}, {"batch_sampler": indices.split(4)}):
        assert next(iter(fb.DataLoader(Items(size), num_workers=1, **options))).tolist() == [32] * 4


def test_a_dropped_loader_frees_its_dataset_without_the_collector():
    dataset = Items()
    kept, loader = weakref.ref(dataset), fb.DataLoader(dataset, 4, True, num_workers=1)
    gc.disable()
    try:
        next(iter(loader))
        del dataset, loader
        assert kept() is None
    finally:
        gc.enable()


def draws(_):
    return torch.rand(()), np.random.rand(), random.random()


def test_without_workers_the_dataset_runs_here_and_draws_as_under_torch():
    seen = []
    assert_as_torch(Items(lambda i: seen.append(i) or torch.rand(())), batch_size=4, shuffle=True)
    assert len(seen) == 4 * N


def test_draws_follow_torchs_seed_and_not_the_number_of_workers():
    def epochs(seed, **options):
        torch.manual_seed(seed)
        loader = fb.DataLoader(Items(draws), 4, **options)
        return torch.cat([torch.stack(batch) for batch in (*loader, *loader)], 1)

    first = epochs(0, num_workers=1)
    assert len(first.unique()) == first.numel()
    assert torch.equal(first, epochs(0, num_workers=2))
    assert not torch.isin(first, epochs(1, num_workers=2)).any()
    assert len(epochs(0, num_workers=2, persistent_workers=True).unique()) == first.numel()


def test_workers_have_their_info_and_run_the_init_function_and_collate_fn():
    def init(number):
        info = data.get_worker_info()
        assert info.seed == torch.initial_seed()
        info.dataset.number = number

    def collate(_):
        info = data.get_worker_info()
        time.sleep(0.01)
        return info.id, info.dataset.number, info.num_workers, info.seed

    runs = []
    for kind in (fb.DataLoader, data.DataLoader):
        options = {"collate_fn": collate, "worker_init_fn": init, "generator": seeded()}
        runs.append(set(kind(Items(), num_workers=2, **options)))
    assert runs[0] == runs[1] and len(runs[0]) == 2 and data.get_worker_info() is None


@pytest.mark.parametrize("persistent", [False, True])
def test_only_workers_that_are_not_persistent_see_changes_and_end_with_their_pass(persistent):
    dataset = Items(lambda i: (dataset.length, os.getpid()))
    loader = fb.DataLoader(dataset, N, num_workers=1, persistent_workers=persistent)
    first = next(iter(loader))
    dataset.length = 9
    [second] = loader
    assert second[0].tolist() == [N if persistent else 9] * 9
    assert (first[1][0] == second[1][0]) == persistent == os.path.exists(f"/proc/{second[1][0]}")


def test_an_older_pass_goes_on_after_a_later_one_has_taken_the_persistent_workers():
    loader = fb.DataLoader(Items(), num_workers=1, persistent_workers=True)
    older = iter(loader)
    assert next(older) == 0 and len(list(loader)) == N
    assert [int(each) for each in older] == list(range(1, N))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_exception_comes_in_its_turn_and_the_pass_goes_on(workers):
    batches = iter(fb.DataLoader(Items(lambda i: 6 // (i - 1), 3), num_workers=workers))
    assert next(batches) == -6
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert list(batches) == [6]
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fb.DataLoader(Items(lambda i: next(iter(()))), num_workers=workers))


def test_a_timeout_names_the_record_and_an_endless_sampler_is_read_as_it_goes():
    with pytest.raises(RuntimeError, match="record 5"):
        list(
            fb.DataLoader(
                Items(lambda i: time.sleep(99 * (i == 5)) or 0), 4, num_workers=1, timeout=1
            )
        )
    endless = fb.DataLoader(Items(), 2, sampler=itertools.count(), num_workers=1)
    assert next(itertools.islice(endless, 99, None)).tolist() == [198, 199]


def test_it_has_torchs_signature_and_attributes_and_can_be_copied():
    theirs = inspect.signature(data.DataLoader.__init__).parameters.values()
    ours = list(inspect.signature(fb.DataLoader.__init__).parameters.values())[: len(theirs)]
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]
    ours, theirs = (
        kind(range(9), 4, num_workers=1) for kind in (fb.DataLoader[int], data.DataLoader)
    )
    for name in [name for name in vars(theirs) if not name.startswith("_")]:
        assert type(getattr(ours, name)) is type(getattr(theirs, name))
    with pytest.raises(ValueError, match="batch_size attribute should not be set"):
        ours.batch_size = 2
    ours.collate_fn = sum
    assert (
        list(ours)
        == list(pickle.loads(pickle.dumps(ours)))
        == list(copy.deepcopy(ours))
        == [6, 22, 8]
    )
    assert ours.explain() == "range: Python, in 1 worker, because range is Python code"


@pytest.mark.parametrize(
    "given",
    [
        {"in_order": False},
        {"multiprocessing_context": "spawn", "num_workers": 1},
        {"pin_memory_device": "cuda"},
        {"worker_init_fn": print},
        {"worker_growth": "1GiB"},
        *[{"pin_memory": True}] * (not torch.cuda.is_available()),
    ],
)
def test_an_argument_without_an_effect_is_warned_of(given):
    with pytest.warns(UserWarning, match=f"{next(iter(given))}.* has no effect") as caught:
        fb.DataLoader(Items(), **given)
    assert caught[0].filename == __file__


def test_a_memory_limit_that_covers_nothing_is_warned_of():
    with pytest.warns(UserWarning, match="memory_limit has no effect"):
        next(iter(fb.DataLoader(Items(), memory_limit="1GiB")))


def test_what_cannot_work_is_refused_and_the_usual_is_silent():
    class Stream(data.IterableDataset):
        def __iter__(self):
            yield 0

    with pytest.raises(fb.SpecError, match="Stream is an IterableDataset"):
        fb.DataLoader(Stream())
    with pytest.raises(TypeError, match='Did you mean "num_workers"'):
        fb.DataLoader(Items(), num_worker=1)
    with pytest.raises(ValueError, match="mutually exclusive"):
        fb.DataLoader(Items(), shuffle=True, sampler=[0])
    with pytest.raises(fb.SpecError, match="timeout needs workers"):
        fb.DataLoader(Items(), timeout=1)
    for limit in ("worker_growth", "memory_limit"):
        with pytest.raises(fb.SpecError, match=limit):
            fb.DataLoader(DATASETS["tensors"], num_workers=1, **{limit: "much"})
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        list(fb.DataLoader(Items(), 4, num_workers=1, multiprocessing_context="fork", device="cpu"))
