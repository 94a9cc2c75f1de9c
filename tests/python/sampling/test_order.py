"""Properties of the order, over random datasets, ranks, lanes and stops."""

import functools
import itertools
import json
import random
from collections import Counter

import numpy as np
import pytest

import flatbatch as fb
from mds_index import write_mds_index

DRAWS = [fb.field("_index").random_replace(-1, 0.5) for _ in range(3)]


@pytest.fixture
def sharded(tmp_path):
    """Makes a dataset with shards of the given sizes. Only its ``_index`` can be read."""
    names = itertools.count()

    def dataset(sizes, **options):
        (folder := tmp_path / str(next(names))).mkdir()
        return fb.open(write_mds_index(folder, sizes, **options))

    return dataset


def loader(data, columns="_index", batch_size=1, **options):
    options = {"shuffle": True, "threads": 1, "tensors": "numpy", **options}
    return fb.Loader(data, columns, batch_size, **options)


def flat(batches):
    return [number for batch in batches for number in batch.tolist()]


def random_sizes(rng):
    sizes = [rng.choice([0, 1, rng.randrange(9), rng.randrange(30)]) for _ in range(9)]
    return [*sizes[: rng.randrange(10)], rng.randint(1, 9), *[0] * rng.randrange(2)]


def narrowed(rng, data):
    n = len(data)
    parts = [
        data,
        data.select(range(rng.randrange(n), n, rng.randint(1, 3))),
        data.select(range(n - 1, -1, -rng.randint(1, 2))),
        data.select(rng.choices(range(n), k=n)),
        data.select(sorted(rng.choices(range(n), k=n))),
        *data.split(rng.random(), rng.randrange(9)),
    ]
    return rng.choice([part for part in parts if len(part)])


def random_dataset(rng, sharded):
    def part():
        data = sharded(random_sizes(rng)) if rng.random() < 0.8 else fb.range(rng.randint(1, 50))
        return narrowed(rng, data)

    return narrowed(rng, fb.concat([part(), part()]) if rng.random() < 0.4 else part())


def samples(batch):
    """The rows that are no padding, each as its record and its draws."""
    rows = zip(*(column.tolist() for column in batch), strict=True)
    return [tuple(row) for valid, *row in rows if valid]


@pytest.mark.parametrize("seed", range(60))
def test_any_run_in_pieces_takes_each_step_from_the_unbroken_run(seed, sharded):
    rng = random.Random(seed)
    data, columns = random_dataset(rng, sharded), ("_valid", "_index", *DRAWS)
    order = {"shuffle": rng.random() < 0.9, "lanes": rng.choice([0, 1, 2, 3, 8, 64]), "seed": seed}
    records, unbroken = len(data), loader(data, columns, **order)

    @functools.cache
    def positions(epoch):
        unbroken.set_epoch(epoch)
        rows = [row for batch in unbroken for row in samples(batch)]
        assert sorted(row[0] for row in rows) == sorted(flat(loader(data, shuffle=False)))
        return rows

    state, (epoch, offset) = unbroken.state_dict(), (0, 0)
    for _ in range(4):
        world_size, batch_size = rng.randint(1, 5), rng.randint(1, 6)
        stride, tail = world_size * batch_size, rng.choice(["drop_last", "pad_last", None])
        tail = None if tail == "drop_last" and records < stride else tail
        least = stride if tail == "drop_last" else 1
        options = {**order, **({tail: True} if tail else {}), "world_size": world_size}
        ranks = [loader(data, columns, batch_size, rank=r, **options) for r in range(world_size)]
        for rank in ranks:
            rank.load_state_dict(json.loads(json.dumps(state)))
        [steps] = {len(rank) for rank in ranks}
        assert steps == len(range(0, records - least + 1, stride))
        if records - offset < least:
            epoch, offset = epoch + 1, 0

        passes = (zip(*ranks, strict=True) for _ in itertools.count())
        for step in itertools.islice(itertools.chain.from_iterable(passes), rng.randint(0, 9)):
            wanted = positions(epoch)[offset : offset + stride]
            assert sorted(row for batch in step for row in samples(batch)) == sorted(wanted)
            for batch in step:
                assert len(batch[0]) == (batch_size if tail else max(len(samples(batch)), 1))
            offset += stride
            if records - offset < least:
                epoch, offset = epoch + 1, 0
        state = ranks[0].state_dict()
        assert all(rank.state_dict() == state for rank in ranks)
        assert (state["epoch"], state["offset"]) == (epoch, offset)


@pytest.mark.parametrize("sizes", [[10], [7, 1, 3]])
@pytest.mark.parametrize("world_size", [2, 4, 16])
@pytest.mark.parametrize("lanes", [0, 2, 64])
def test_few_and_uneven_shards_give_every_rank_the_same_steps(sizes, world_size, lanes, sharded):
    data, options = sharded(sizes), {"lanes": lanes, "world_size": world_size}
    ranks = [loader(data, ("_valid", "_index"), 2, rank=r, **options) for r in range(world_size)]
    steps = list(zip(*ranks, strict=True))
    assert {len(rank) for rank in ranks} == {len(steps)}
    seen = [index for step in steps for batch in step for (index,) in samples(batch)]
    assert sorted(seen) == list(range(sum(sizes)))


def runs_of(order, lanes):
    return [order[lane::lanes] for lane in range(lanes)]


@pytest.mark.parametrize("seed", range(30))
def test_the_lanes_laid_end_to_end_are_whole_shards(seed, sharded):
    rng = random.Random(seed)
    sizes, lanes = random_sizes(rng) * 3, rng.choice([1, 2, 5, 16])
    data = narrowed(rng, narrowed(rng, sharded(sizes)))
    line = np.concatenate(runs_of(flat(loader(data, lanes=lanes, seed=seed)), lanes))
    shards = np.searchsorted(np.cumsum(sizes), line, side="right").tolist()
    visits = [shard for shard, _ in itertools.groupby(shards)]
    assert len(visits) == len(set(visits))


def test_that_holds_with_more_shards_than_running_totals_are_kept(sharded):
    sizes = np.random.default_rng(0).choice([0, 0, 0, 0, 0, 2, 3], 33_000)
    line = flat(loader(sharded(sizes.tolist()).split(0.5)[1], batch_size=4096, lanes=1))
    shards = np.searchsorted(np.cumsum(sizes), line, side="right")
    assert len(set(line)) == len(line) == sizes.sum() - round(sizes.sum() / 2)
    assert np.count_nonzero(np.diff(shards)) + 1 == len(set(shards.tolist()))


@pytest.mark.parametrize(
    ("lanes", "world_size", "batch_size"), [(8, 4, 2), (8, 4, 6), (8, 2, 2), (2, 4, 3)]
)
def test_each_rank_keeps_to_its_lanes(lanes, world_size, batch_size, sharded):
    data, stride = sharded([5, 0, 9, 2] * 12), world_size * batch_size
    runs = runs_of(flat(loader(data, lanes=lanes)), lanes)
    lane_of = {record: lane for lane, run in enumerate(runs) for record in run}
    options = {"batch_size": batch_size, "lanes": lanes, "world_size": world_size}
    for rank in range(world_size):
        drawn = {lane_of[record] for record in flat(loader(data, rank=rank, **options))}
        steps = ([(start + p) % lanes for p in range(stride)] for start in range(0, 192, stride))
        wanted = {lane for step in steps for lane in sorted(step)[rank * batch_size :][:batch_size]}
        assert drawn == wanted and len(drawn) == max(lanes // world_size, 1)


def test_a_step_that_would_drift_over_all_lanes_is_refused_if_they_do_not_fit(tmp_path):
    data = fb.open(write_mds_index(tmp_path, [1] * 200, compressed=True), cache_limit="200MB")
    options = {"columns": "width", "world_size": 8, "rank": 3, "lanes": 64}
    loader(data, batch_size=4, **options).close()
    with pytest.raises(fb.SpecError, match=r"Raise cache_limit, or lower lanes, or .* a divisor"):
        loader(data, batch_size=3, **options)


def deviation(counts, expected):
    """How many standard deviations the counts' chi-square lies from that of a fair draw."""
    chi_square, freedom = ((counts - expected) ** 2 / expected).sum(), counts.size - 1
    return (chi_square - freedom) / (2 * freedom) ** 0.5


@pytest.mark.parametrize("sizes", [[1, 1], [3], [1, 1, 1, 1], [2, 0, 2], [3, 1, 2]])
def test_every_order_of_a_few_small_shards_is_as_likely(sizes, sharded):
    starts = np.cumsum([0, *sizes]).tolist()
    insides = [itertools.permutations(range(*ends)) for ends in itertools.pairwise(starts)]
    laid = (itertools.permutations(shards) for shards in itertools.product(*insides))
    possible = {sum(shards, ()) for shards in itertools.chain.from_iterable(laid)}
    epochs = loader(sharded(sizes), batch_size=sum(sizes), lanes=1)
    counts = Counter(tuple(flat(epochs)) for _ in range(800))
    assert set(counts) == possible
    assert deviation(np.array(list(counts.values())), 800 / len(possible)) < 5


def test_every_record_is_as_likely_at_any_step(sharded):
    epochs, counts = loader(sharded([4] * 12), batch_size=8, lanes=4), np.zeros((48, 6))
    for _ in range(240):
        for step, batch in enumerate(epochs):
            counts[batch, step] += 1
    assert deviation(counts, 40) < 5


def test_streamed_shards_are_shuffled_in_64_lanes_and_others_in_full(sharded):
    for compressed, lanes in [(True, 64), (False, 0)]:
        data = sharded([3] * 50, compressed=compressed)
        orders = [flat(loader(data, batch_size=50, lanes=n)) for n in (None, lanes, 64 - lanes)]
        assert orders[0] == orders[1] != orders[2]
        with pytest.raises(fb.SpecError, match="lanes"):
            loader(data, lanes=7).load_state_dict(loader(data).state_dict())
