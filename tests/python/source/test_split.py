"""A dataset cut in two."""

import json
import pickle

import numpy as np
import pytest

import flatbatch as fb


def indices(data):
    return data.column("_index").tolist()


@pytest.mark.parametrize("records", [0, 1, 2, 63, 64, 65, 1000])
def test_the_parts_have_each_record_once_in_order(records):
    for seed, fraction in enumerate([0, 0.003, 0.1, 1 / 3, 0.77, 0.999, 1]):
        first, rest = map(indices, fb.range(records).split(fraction, seed))
        assert len(first) == round(fraction * records)
        assert first == sorted(first) and rest == sorted(rest)
        assert sorted(first + rest) == list(range(records))


@pytest.mark.parametrize("stratify", [None, np.arange(150) % 3])
def test_every_record_is_as_likely_to_be_drawn(stratify):
    drawn = [indices(fb.range(150).split(0.3, seed, stratify)[0]) for seed in range(200)]
    deviations = (np.bincount(np.ravel(drawn), minlength=150) - 60) / np.sqrt(200 * 0.3 * 0.7)
    assert 0.8 < deviations.std() < 1.2 and abs(deviations).max() < 4.5


def test_a_seed_gives_the_same_parts_for_ever():
    assert indices(fb.range(200).split(0.96)[1]) == [9, 10, 34, 76, 95, 105, 168, 175]
    assert indices(fb.range(10**15).split(0.001, seed=7)[0].select([0, -1])) == [
        470,
        999999999999520,
    ]
    assert indices(fb.range(40).split(0.2, 1, np.arange(40) % 3)[0]) == [
        6,
        13,
        16,
        17,
        21,
        26,
        27,
        29,
    ]


def test_a_split_of_a_split_stays_small_in_a_spec_and_a_pickle():
    data = fb.range(10**12).select(range(5, 10**12, 3)).split(0.9)[0].split(0.5, seed=1)[1]
    data = data.select(range(10**6))
    loader = fb.Loader(data, {"i": "_index"}, 50, shuffle=True, tensors="numpy")
    assert len(loader.to_json()) < 700 and len(pickle.dumps(data)) < 700
    again = fb.Loader.from_json(loader.to_json(), tensors="numpy")
    again.load_state_dict(loader.state_dict())
    batch = next(iter(loader))["i"]
    assert batch.tolist() == next(iter(again))["i"].tolist() and (batch % 3 == 2).all()
    assert indices(pickle.loads(pickle.dumps(data)).select([77])) == indices(data.select([77]))


def test_a_spec_can_name_a_part():
    spec = {"source": {"range": 99, "select": {"split": 0.9, "rest": True}}, "columns": ["_index"]}
    assert indices(fb.Loader.from_json(json.dumps(spec)).dataset) == indices(
        fb.range(99).split(0.9)[1]
    )


def test_a_state_belongs_to_its_part():
    one, other = (fb.Loader(fb.range(99).split(0.98, seed)[0], ("_index",)) for seed in (0, 1))
    with pytest.raises(fb.Error):
        other.load_state_dict(one.state_dict())


def test_stratified_parts_have_each_labels_share():
    sizes = np.array([100, 10, 7, 1, 33])
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(5), sizes))
    names = [f"class {9 - label}" for label in labels]
    data = fb.from_columns({"label": labels, "name": names})
    first, rest = data.split(0.7, stratify="label")
    assert np.bincount(first.column("label")).tolist() == [70, 7, 5, 1, 23]
    assert sorted(indices(first) + indices(rest)) == list(range(151))
    for same in ("name", names, labels, fb.field("label")):
        assert indices(data.split(0.7, stratify=same)[0]) == indices(first)


@pytest.mark.parametrize(
    "arguments",
    [(1.5,), (np.nan,), ([0.8, 0.2],), (0.5, -1), (0.5, 0, [1]), (0.5, 0, "x"), (0.5, 0, 7)],
)
def test_a_wrong_split_is_refused(arguments):
    with pytest.raises(fb.SpecError):
        fb.from_columns({"x": [[1], [2, 3]]}).split(*arguments)


def test_labels_may_be_a_column_of_width_one_as_in_keras():
    labels = np.arange(40) % 4
    flat, wide = (fb.from_columns({"y": y}) for y in (labels, labels[:, None]))
    wanted, got = (data.split(0.5, stratify="y")[0].column("_index") for data in (flat, wide))
    assert got.tolist() == wanted.tolist()
