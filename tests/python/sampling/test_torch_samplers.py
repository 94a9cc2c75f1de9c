"""torch's samplers, against what a DataLoader makes of them."""

import itertools
import warnings

import numpy as np
import pytest
import torch
from torch.utils import data as td

import flatbatch as fb
from support.orders import DRAWS, loader, rows_of

N = 23


def seeded():
    return torch.Generator().manual_seed(5)


SAMPLERS = {
    "sequential": lambda: td.SequentialSampler(range(N)),
    "random": lambda: td.RandomSampler(range(N), generator=seeded()),
    "subset": lambda: td.SubsetRandomSampler([4, 9, 2, 20, 7], generator=seeded()),
    "weighted": lambda: td.WeightedRandomSampler(range(N), 50, generator=seeded()),
    "distributed": lambda: td.DistributedSampler(range(N), num_replicas=2, rank=1),
    "list": lambda: [3, -1, np.int32(3), torch.tensor(8)],
    "empty": list,
}


class Growing:
    """Batches without a length, which are larger in each epoch."""

    def set_epoch(self, epoch):
        self.size = 2 + 5 * epoch

    def __iter__(self):
        yield from ([1], np.arange(self.size), (5, 5))


def listed(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("as_batcher", [False, True])
@pytest.mark.parametrize("name", SAMPLERS)
def test_the_batches_are_a_dataloaders(name, as_batcher, drop_last):
    theirs, own = SAMPLERS[name](), SAMPLERS[name]()
    reference = td.DataLoader(range(N), 4, sampler=theirs, drop_last=drop_last)
    options = {"sampler": own, "batch_size": 4, "drop_last": drop_last}
    if as_batcher:
        options = {"batcher": td.BatchSampler(own, 4, drop_last), "batch_size": 1}
    # The list is this rank's own, and is not divided again.
    batches = loader(fb.range(N), rank=1, world_size=2, **options)
    for epoch in range(3):
        getattr(theirs, "set_epoch", bool)(epoch)
        assert len(batches) == len(reference) and listed(batches) == listed(reference)


def test_batches_of_any_size_need_no_batch_size():
    batches = loader(fb.range(N), batcher=Growing(), batch_size=1)
    for size in (2, 7, 12):
        assert len(batches) == 3 and listed(batches) == [[1], list(range(size)), [5, 5]]


def test_an_epoch_that_the_user_sets_on_the_sampler_is_kept():
    theirs, own = SAMPLERS["distributed"](), SAMPLERS["distributed"]()
    batches = loader(fb.range(N), sampler=own)
    for epoch in (5, 6, 2):
        batches.preview(2)
        theirs.set_epoch(epoch), own.set_epoch(epoch)
        assert listed(batches) == [list(theirs)]


def test_a_record_that_is_listed_twice_draws_anew_on_every_rank():
    options = {"sampler": [7] * 20, "world_size": 2}
    ranks = [
        loader(fb.range(N), ("_index", DRAWS, "_valid"), rank=rank, **options) for rank in (0, 1)
    ]
    assert len({row for rank in ranks for batch in rank for row in rows_of(batch)}) == 40


@pytest.mark.parametrize("as_batcher", [False, True])
def test_a_sampler_that_is_seeded_by_its_epoch_resumes(as_batcher):
    def made():
        sampler = SAMPLERS["distributed"]()
        if as_batcher:
            return loader(fb.range(N), batcher=td.BatchSampler(sampler, 3, False), batch_size=1)
        return loader(fb.range(N), batch_size=3, sampler=sampler)

    first, resumed, skipping = made(), made(), made()
    first.set_epoch(4)
    next(running := iter(first))
    resumed.load_state_dict(first.state_dict())
    skipping.set_epoch(4, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert resumed.state_dict() == first.state_dict()
        assert listed(resumed) == listed(running) == listed(skipping) != []
    assert listed(resumed) == listed(first)


def test_a_sampler_that_gives_another_order_on_resuming_is_warned_of():
    first, resumed = (loader(fb.range(99), sampler=td.RandomSampler(range(99))) for _ in range(2))
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    with pytest.warns(UserWarning, match="another order than the one that the state was saved in"):
        list(resumed)


def test_a_batcher_sorts_what_a_sampler_lists():
    batches = loader(
        fb.range(N), batch_size=2, sampler=[20, 1, 21, 2], batcher=fb.LengthBatcher("_index")
    )
    assert len(batches) == 2 and sorted(listed(batches)) == [[1, 2], [20, 21]]


def test_an_iterator_serves_one_epoch_and_says_so():
    batches = loader(fb.range(N), sampler=iter([2, 1]))
    assert len(batches) == 1 and listed(batches) == [[2, 1]]
    with pytest.raises(fb.Error, match="used up"):
        next(iter(batches))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": [1, N]}, f"index {N}, outside a dataset of {N}"),
        ({"sampler": [1.5]}, "gives items such as 1.5"),
        ({"sampler": [[1, 2]]}, "Did you mean batcher="),
        ({"batcher": [1, 2]}, "Did you mean sampler="),
        ({"batcher": [[1], []]}, "batch 1 has 0 records"),
        ({"batcher": [[1, 2, 3]], "batch_size": 2}, "3 records, not 1 to batch_size=2"),
        ({"batcher": [[1]], "drop_last": True}, "would have no effect"),
        ({"batcher": [[1]], "sampler": [1]}, "has no effect"),
        ({"sampler": [1], "shuffle": True}, "would have no effect"),
        ({"sampler": [1], "epoch_size": 3}, "would have no effect"),
        ({"sampler": itertools.repeat(1)}, "seems to be endless"),
        (
            {"sampler": [1], "batcher": fb.LengthBatcher("_index", 9), "rank": 0, "world_size": 2},
            "different numbers",
        ),
    ],
)
def test_what_cannot_be_followed_is_refused(options, message):
    with pytest.raises(fb.SpecError, match=message):
        next(iter(loader(fb.range(N), **options)))


def test_it_has_no_spec():
    with pytest.raises(fb.SpecError, match="its sampler is a Python object"):
        loader(fb.range(N), sampler=[1]).to_json()
