"""``fb.mix`` and ``epoch_size``: shares, coverage, and what is refused."""

import json
import pickle
import random

import numpy as np
import pytest

import flatbatch as fb
from support.orders import DRAWS, epochs, is_in_passes, loader, rows_of
from support.shards import write_numbered


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    shapes = [[5, 1, 9, 3] * 8, [7] * 6, [2, 3]]
    paths = [
        write_numbered("webdataset", folder / str(n), sizes, 4) for n, sizes in enumerate(shapes)
    ]
    return [fb.open(path, cache_dir=folder / "cache") for path in paths]


def records_of(parts):
    ends = np.cumsum([len(part) for part in parts])
    return [range(end - len(part), end) for part, end in zip(parts, ends, strict=True)]


def worst_stretch(is_own, share):
    """The most by which any stretch of rows misses its share."""
    return np.ptp(np.cumsum([0, *(is_own - share)]))


@pytest.mark.parametrize("seed", range(60))
def test_every_stretch_has_its_shares_and_each_part_goes_in_passes(seed, sharded):
    rng, lanes = random.Random(seed), [0, 0, 1, 3, 8, 64][seed % 6]
    pool = [*sharded, *(fb.range(rng.choice([1, 2, 17, 300])) for _ in range(9))]
    parts = rng.sample(pool, rng.choice([1, 2, 3, 6, 12]))
    weights = [rng.choice([0, 1, 1, 3, rng.random(), 0.01]) for _ in parts[1:]] + [
        rng.uniform(1, 9)
    ]
    # In lanes, a step is sorted, so only batches of one show the order itself.
    batch_size, size = 1 if lanes else rng.randint(1, 200), rng.choice([None, 97, 500])
    options = {
        "shuffle": bool(lanes) or seed % 4 > 0,
        "lanes": lanes,
        "epoch_size": size,
        "seed": seed,
    }
    mixed = fb.mix(parts, weights)
    rows = size or len(mixed)
    with loader(mixed, "_index", batch_size, **options) as batches:
        drawn = epochs(batches, count := -(-900 // rows))
    assert len(drawn) == count * rows
    for records, weight in zip(records_of(parts), weights, strict=True):
        is_own = np.isin(drawn, records)
        assert worst_stretch(is_own, weight / sum(weights)) < (5 if lanes else 3)
        assert is_in_passes(drawn[is_own].tolist(), records) and (weight or not is_own.any())


@pytest.mark.parametrize("lanes", [0, 4])
def test_each_pass_is_shuffled_anew_and_a_repeat_draws_anew(lanes, sharded):
    mixed = fb.mix(sharded[:2], [1, 9])
    with loader(mixed, ("_index", DRAWS, "_valid"), 1, shuffle=True, lanes=lanes) as batches:
        rows = [row for batch in batches for row in rows_of(batch) if row[0] >= len(sharded[0])]
    first, second = ([index for index, _ in rows[start : start + 42]] for start in (0, 42))
    assert sorted(first) == sorted(second) != first != second
    assert len(set(rows)) == len(rows) > 3 * 42


def test_it_has_concats_fields_and_the_number_of_each_part():
    parts = [
        fb.from_columns({"x": np.arange(n) + 100 * n, "name": [f"{n}-{i}" for i in range(n)]})
        for n in (30, 7, 11)
    ]
    mixed, joined = fb.mix(parts, [1, 2, 1]), fb.concat(parts)
    assert (len(mixed), mixed.fields, mixed[33]) == (len(joined), joined.fields, joined[33])
    assert mixed.column("_source").tolist() == [0] * 30 + [1] * 7 + [2] * 11
    xs = np.concatenate([np.arange(n) + 100 * n for n in (30, 7, 11)])
    assert mixed.column("x").tolist() == xs.tolist()
    for index, source, x, name in loader(mixed, ("_index", "_source", "x", "name"), shuffle=True):
        assert (x == xs[index]).all() and (x // 100 == np.take([30, 7, 11], source)).all()
        assert name == [f"{each // 100}-{each % 100}" for each in x]


@pytest.mark.parametrize("shuffle", [False, True])
def test_without_weights_each_epoch_has_each_record_once(shuffle):
    batches = loader(fb.mix([fb.range(n) for n in (1, 700, 13, 250, 36)]), shuffle=shuffle)
    for _ in range(3):
        assert sorted(epochs(batches)) == list(range(1000))


def test_a_mix_of_mixes_multiplies_the_shares_and_a_split_keeps_them():
    inner = fb.mix([fb.range(100), fb.range(100)], [3, 1]).select(range(20, 180))
    train, _ = fb.mix([fb.range(40), inner], [1, 4]).split(0.5)
    drawn = epochs(loader(train, shuffle=True, epoch_size=1000))
    assert np.abs(np.bincount(np.digitize(drawn, [40, 120])) - [200, 600, 200]).max() <= 1
    assert set(drawn) == set(train.column("_index"))


def test_a_spec_and_a_pickle_keep_the_weights(sharded):
    mixed = fb.mix([sharded[0], fb.mix([sharded[1], fb.range(5)])], [0.2, 0.8])
    own = loader(mixed, ("_index", "_source"), shuffle=True, epoch_size=64)
    assert json.loads(own.to_json())["source"]["weights"] == [0.2, 0.8]
    copies = (
        fb.Loader.from_json(own.to_json(), tensors="numpy"),
        loader(
            pickle.loads(pickle.dumps(mixed)), ("_index", "_source"), shuffle=True, epoch_size=64
        ),
    )
    wanted = np.array(list(own))
    assert all(np.array_equal(list(copy), wanted) for copy in copies)


@pytest.mark.parametrize("size", [1, 7, 30, 100])
@pytest.mark.parametrize("lanes", [None, 0, 4])
def test_epoch_size_cuts_the_same_order_elsewhere(size, lanes, sharded):
    options = {"batch_size": 1, "shuffle": lanes is not None, "lanes": lanes}
    whole = epochs(loader(sharded[1], **options), 8)
    cut = loader(sharded[1], epoch_size=size, **options)
    assert len(cut) == size
    assert epochs(cut, 300 // size).tolist() == whole[: 300 // size * size].tolist()


def test_a_record_that_comes_twice_in_a_long_epoch_draws_anew():
    batches = loader(fb.range(5), ("_index", DRAWS, "_valid"), shuffle=True, epoch_size=60)
    assert len({row for _ in range(3) for batch in batches for row in rows_of(batch)}) == 180


def test_a_billion_records_in_a_thousand_parts_resume_anywhere():
    mixed = fb.mix([fb.range(10**6)] * 1000, np.arange(1, 1001))
    first, resumed = (loader(mixed, batch_size=size, shuffle=True) for size in (500, 250))
    first.set_epoch(7, 1_999_998)
    running = iter(first)
    next(running)
    resumed.load_state_dict(first.state_dict())
    assert epochs(resumed).tolist() == next(running).tolist()


THREE = [fb.range(4), fb.range(5), fb.range(6)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fb.mix(THREE, [1, -1, 1]), "weight of dataset 1 is -1"),
        (lambda: fb.mix(THREE, [1, 1, float("nan")]), "weight of dataset 2 is NaN"),
        (lambda: fb.mix(THREE, [float("inf"), 1, 1]), "weight of dataset 0 is inf"),
        (lambda: fb.mix(THREE, [0, 0, 0]), "all the weights are zero"),
        (lambda: fb.mix(THREE, [1, 2]), "2 weights for 3 datasets"),
        (lambda: fb.mix(THREE, []), "0 weights for 3 datasets"),
        (lambda: fb.mix(THREE, "abc"), "list of numbers"),
        (lambda: fb.mix([]), "one or more datasets"),
        (lambda: fb.mix([fb.range(3), fb.range(0)]), "dataset 1 is empty"),
        (lambda: fb.concat([fb.range(3), fb.mix(THREE)]), "dataset 1 is a mix"),
        (lambda: fb.mix([fb.mix(THREE).select([5, 1])]), "selected out of order"),
        (lambda: loader(fb.mix(THREE, [1, 1, 1]).select(range(6))), "dataset 2 empty"),
        (lambda: loader(fb.concat(THREE), "_source"), 'no field "_source"'),
        (lambda: loader(fb.range(3), epoch_size=0), "epoch_size must be at least 1"),
        (lambda: loader(fb.range(0), epoch_size=5), "dataset is empty"),
    ],
)
def test_what_cannot_be_mixed_is_refused(make, message):
    with pytest.raises(fb.SpecError, match=message):
        make()


def test_a_stored_field_that_hides_the_parts_number_is_warned_of():
    with pytest.warns(UserWarning, match='stores a field "_source"'):
        fb.mix([fb.from_columns({"_source": [1]})])


def test_a_state_holds_for_the_same_shares_and_no_others():
    state = loader(fb.mix(THREE, [1, 1, 2]), epoch_size=9).state_dict()
    loader(fb.mix(THREE, [0.25, 0.25, 0.5]), epoch_size=9).load_state_dict(state)
    for data, size in (
        (fb.mix(THREE, [1, 2, 1]), 9),
        (fb.concat(THREE), 9),
        (fb.mix(THREE, [1, 1, 2]), 10),
    ):
        with pytest.raises(fb.SpecError, match="other weights, epoch_size"):
            loader(data, epoch_size=size).load_state_dict(state)


def test_weights_in_bfloat16_count_by_their_values():
    torch = pytest.importorskip("torch")
    data = fb.mix([fb.range(100)] * 2, torch.tensor([0.75, 0.25], dtype=torch.bfloat16))
    sources = next(iter(fb.Loader(data, "_source", 200, tensors="numpy")))
    assert np.bincount(sources).tolist() == [150, 50]
