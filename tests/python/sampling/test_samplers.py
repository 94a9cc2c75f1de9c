"""The four samplers, and the keys that they are given."""

import json
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import flatbatch as fb
from support.files import write_files
from support.orders import DRAWS, epochs, fits, is_in_passes, loader, rows_of
from support.shards import write_numbered

SIZES = [200, 40, 9, 4, 75]
LABELS = np.random.default_rng(0).permutation(np.repeat([-1, 0, 3, 4, 10**12], SIZES))
CLASSES = np.unique(LABELS, return_inverse=True)[1]
WEIGHTS = np.random.default_rng(1).integers(0, 9, len(LABELS))
ROWS = "_index", DRAWS, "_valid"


@pytest.fixture
def data():
    return fb.from_columns({"label": LABELS, "w": WEIGHTS, "name": [f"c{n}" for n in LABELS]})


def drawn(data, sampler, rows=60_000, **options):
    return epochs(loader(data, batch_size=1000, sampler=sampler, epoch_size=rows, **options))


@pytest.mark.parametrize("seed", range(3))
def test_weighted_draws_pass_a_chi_squared_test(data, seed):
    indices = drawn(data, fb.WeightedSampler("w"), seed=seed)
    counts, is_drawn = np.bincount(indices, minlength=len(data)), WEIGHTS > 0
    assert not counts[~is_drawn].any() and fits(counts[is_drawn], WEIGHTS[is_drawn])
    # The control: the test tells these weights from slightly flatter ones.
    assert not fits(counts[is_drawn], WEIGHTS[is_drawn] + 0.7)
    shares = np.bincount(CLASSES, WEIGHTS)
    pairs = np.bincount(CLASSES[indices[::2]] * 5 + CLASSES[indices[1::2]], minlength=25)
    assert fits(pairs, np.outer(shares, shares).ravel())


def test_weights_are_the_same_however_they_are_given(data):
    wanted = drawn(data, fb.WeightedSampler("w"), 500).tolist()
    strided = np.repeat(WEIGHTS, 2).astype(">f4")[::2]
    arrays = WEIGHTS, WEIGHTS.tolist(), torch.tensor(WEIGHTS).bfloat16(), strided, WEIGHTS * 4.0
    for weights in (*arrays, fb.field("w").cast("float16")):
        assert drawn(data, fb.WeightedSampler(weights), 500).tolist() == wanted


def test_each_epoch_draws_afresh():
    batches = loader(fb.range(200), sampler=fb.WeightedSampler(np.ones(200)))
    assert len(set(epochs(batches))) < 150 and len(set(epochs(batches, 20))) == 200


@pytest.mark.parametrize("power", [0, 0.5, 1, -1])
@pytest.mark.parametrize(
    "key", ["label", "name", LABELS.astype(str)], ids=["number", "text", "array"]
)
def test_balanced_draws_pass_a_chi_squared_test(data, key, power):
    counts = np.bincount(drawn(data, fb.BalancedSampler(key, power)), minlength=len(data))
    assert fits(np.bincount(CLASSES, counts), np.float_power(SIZES, power))
    assert fits(counts[CLASSES == 0], np.ones(200)) and fits(counts[CLASSES == 3], np.ones(4))


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize(("k", "classes"), [(1, 5), (2, 2), (4, 3), (3, 4), (4, 5)])
def test_a_batch_has_runs_of_different_classes(data, k, classes, world_size):
    options = {
        "batch_size": k * classes,
        "sampler": fb.GroupSampler("label", k),
        "world_size": world_size,
    }
    ranks = [loader(data, ROWS, rank=rank, **options) for rank in range(world_size)]
    batches = [rows_of(batch) for _ in range(4) for rank in ranks for batch in rank]
    assert len(batches) == 4 * world_size * -(-len(data) // (k * classes * world_size))
    for runs in (np.reshape(batch, (-1, k, 2))[..., 0] for batch in batches if batch):
        assert (CLASSES[runs] == CLASSES[runs[:, :1]]).all() and len(set(runs.flat)) == runs.size
        assert len(set(CLASSES[runs[:, 0]])) == len(runs)
    rows = [row for batch in batches for row in batch]
    assert len(set(rows)) == len(rows) == 4 * k * -(-len(data) // k)


@pytest.mark.parametrize("classes", [2, 4])
def test_groups_pass_a_chi_squared_test(data, classes):
    options = {"batch_size": 2 * classes, "sampler": fb.GroupSampler("label", 2), "epoch_size": 80}
    batches = epochs(loader(data, **options), 100).reshape(-1, 2 * classes)
    counts = np.bincount(batches.flat, minlength=len(data))
    assert fits(np.bincount(CLASSES, counts) / 2, np.ones(5)) and fits(
        counts[CLASSES == 0], np.ones(200)
    )
    # The first two classes of each epoch: all pairs meet.
    first = CLASSES[batches[:: 80 // (2 * classes)]]
    pairs = np.bincount(np.sort(first[:, [0, 2]]) @ [5, 1], minlength=25).reshape(5, 5)
    assert fits(pairs[np.triu_indices(5, 1)], np.ones(10))


def test_repeats_run_together_draw_anew_and_carry_on():
    batches = loader(fb.range(60), ROWS, 7, sampler=fb.RepeatSampler(3))
    rows = np.reshape(
        [row for _ in range(6) for batch in batches for row in rows_of(batch)], (-1, 3, 2)
    )
    assert len(rows) == 6 * 20 and (rows[..., 0] == rows[:, :1, 0]).all()
    assert len(set(rows[..., 1].flat)) == rows[..., 1].size
    order = rows[:, 0, 0].tolist()
    assert is_in_passes(order, range(60)) and order[:60] != sorted(order[:60])
    firsts = [
        next(iter(loader(fb.range(6), sampler=fb.RepeatSampler(2), seed=n)))[0] for n in range(120)
    ]
    assert fits(np.bincount(firsts), np.ones(6))


@pytest.mark.parametrize(
    "sampler",
    [
        fb.WeightedSampler(WEIGHTS),
        fb.WeightedSampler(fb.field("w").cast("float32")),
        fb.BalancedSampler("name", 0.5),
        fb.GroupSampler(LABELS, 4),
        fb.RepeatSampler(2),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_a_spec_gives_the_same_order_and_a_preview_leaves_it_alone(data, sampler):
    own = loader(data, ("_index",), sampler=sampler)
    copy = fb.Loader.from_json(own.to_json(), data, tensors="numpy")
    assert own.preview(3)._repr_png_() != own.preview(9)._repr_png_()
    assert own.state_dict() == copy.state_dict() and np.array_equal(
        np.hstack([*own, *own]), np.hstack([*copy, *copy])
    )


def test_a_state_is_refused_under_other_weights_or_another_sampler(data):
    samplers = [
        *(fb.WeightedSampler("w"), fb.WeightedSampler(WEIGHTS + 1), fb.RepeatSampler(2)),
        *(fb.BalancedSampler("label"), fb.BalancedSampler("w"), fb.BalancedSampler("label", 1)),
        *(fb.GroupSampler("label", 4), fb.GroupSampler("w", 4), fb.RepeatSampler(3), None),
    ]
    loaders = [loader(data, sampler=sampler, shuffle=True) for sampler in samplers]
    assert len({each.state_dict()["fingerprint"] for each in loaders}) == len(samplers)
    with pytest.raises(fb.SpecError, match="other weights"):
        loaders[1].load_state_dict(loaders[0].state_dict())


def with_weight(value):
    return fb.WeightedSampler(np.where(np.arange(len(LABELS)) == 17, value, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": with_weight(-2)}, "WeightedSampler: .*record 17: its weight is -2"),
        ({"sampler": with_weight(np.nan)}, "record 17: its weight is NaN"),
        ({"sampler": with_weight(np.inf)}, "record 17: its weight is inf"),
        ({"sampler": fb.WeightedSampler(WEIGHTS * 0)}, "all the weights are zero"),
        ({"sampler": fb.WeightedSampler([1, 2])}, "2 numbers in its weights, for 328 records"),
        ({"sampler": fb.WeightedSampler(np.ones((328, 2)))}, "a number for each record"),
        ({"sampler": fb.WeightedSampler("name")}, "is text, not one number"),
        ({"sampler": fb.WeightedSampler("ww")}, 'Did you mean "w"'),
        (
            {"sampler": fb.WeightedSampler(fb.field("w").random_replace(0, 0.5))},
            "draws .* random_replace",
        ),
        ({"sampler": fb.BalancedSampler(fb.field("w").map(int))}, "runs map int"),
        ({"sampler": fb.BalancedSampler(WEIGHTS + 0.5)}, r"its class is \d.5"),
        ({"sampler": fb.BalancedSampler(fb.field("name").encode_utf8())}, "not one number or text"),
        ({"sampler": fb.GroupSampler("label", 8)}, r"class 4, that of record \d+, has 4 .* k=8"),
        ({"sampler": fb.GroupSampler("name", 16)}, r'class "c[34]".* 1 more'),
        ({"sampler": fb.GroupSampler("label", 2)}, "needs 8 different classes, but there are 5"),
        ({"sampler": fb.GroupSampler("label", 3)}, "batch_size is 16, not a multiple of k=3"),
        ({"sampler": fb.GroupSampler("label", 0)}, "k must be at least 1"),
        ({"sampler": fb.GroupSampler("w", 4), "batcher": fb.LengthBatcher("w")}, "break its runs"),
        ({"sampler": fb.RepeatSampler(0)}, "n must be at least 1"),
        ({"sampler": fb.RepeatSampler(1.5)}, "whole number"),
        ({"sampler": fb.WeightedSampler("w"), "lanes": 4}, "lanes can only be 0"),
        ({"sampler": fb.LengthBatcher("w")}, "Pass it as batcher="),
        ({"sampler": "weighted"}, "not one of flatbatch's"),
    ],
)
def test_a_wrong_sampler_is_refused_by_name(data, options, message):
    with pytest.raises(fb.SpecError, match=message):
        loader(data, **options)


def test_a_sampler_may_balance_a_mixs_parts_but_not_override_its_weights():
    parts, sampler = [fb.range(900), fb.range(10)], fb.BalancedSampler("_source")
    assert fits(np.bincount(drawn(fb.mix(parts), sampler) >= 900), [1, 1])
    with pytest.raises(fb.SpecError, match="weights of the mix would have no effect"):
        loader(fb.mix(parts, [1, 2]), sampler=sampler)


@pytest.mark.parametrize(
    "sampler", [fb.WeightedSampler("cls"), fb.BalancedSampler("cls"), [3, 1]], ids=repr
)
def test_single_draws_from_shards_that_are_unpacked_need_lanes_0(tmp_path, sampler):
    data = fb.open(write_numbered("webdataset", tmp_path, [4, 4], compressed=True))
    with pytest.raises(fb.SpecError, match=r"(?s)all the time.*fb\.mix.*lanes=0"):
        loader(data, "cls", sampler=sampler)
    assert set(epochs(loader(data, "cls", sampler=sampler, lanes=0), 20)) >= {1, 3}


def test_a_record_without_a_weight_is_an_error_or_is_left_out_with_a_warning(tmp_path):
    lines = (json.dumps({"w": 1} if n != 2 else {"x": 0}) for n in range(5))
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    data, sampler = fb.open(tmp_path / "a.jsonl"), fb.WeightedSampler("w")
    # The second time, the keys are in the cache.
    for _ in range(2):
        with pytest.raises(fb.DataError, match=r"(?s)record 2.*skip"):
            loader(data, sampler=sampler)
        with pytest.warns(UserWarning, match="record 2.*never drawn"):
            assert set(drawn(data, sampler, 300, on_error="skip")) == {0, 1, 3, 4}


def key_files(cache):
    files = (file for file in (cache / "index").iterdir() if not file.suffix)
    return {file.name: file.stat().st_ino for file in files if np.fromfile(file, "<u8", 3)[2] == 3}


def test_keys_are_built_ahead_and_again_only_when_the_data_changes(tmp_path, cache):
    def write(weights):
        table = pa.table({"w": np.array(weights, float)})
        pq.write_table(table, tmp_path / "a.parquet", use_dictionary=False, compression="none")
        return (tmp_path / "a.parquet").stat().st_size

    size, sampler = write([0, 1, 0]), {"kind": "weighted", "weights": "w"}
    spec = {
        "source": {"path": str(tmp_path / "a.parquet")},
        "columns": ["_index"],
        "sampler": sampler,
    }
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    subprocess.run([sys.executable, "-m", "flatbatch", "index", tmp_path / "spec.json"], check=True)
    built = key_files(cache)
    assert len(built) == 1
    assert set(drawn(fb.open(tmp_path / "a.parquet"), fb.WeightedSampler("w"), 50)) == {1}
    assert key_files(cache) == built
    assert write([1, 0, 0]) == size
    assert set(drawn(fb.open(tmp_path / "a.parquet"), fb.WeightedSampler("w"), 50)) == {0}
    assert key_files(cache).keys() == built.keys()


def test_a_key_that_is_read_from_files_follows_them(tmp_path):
    write_files(tmp_path, {"0.json": b"1", "1.json": b"0"})
    sampler = fb.WeightedSampler(fb.field("_index").read_file(tmp_path, ".json").parse_json())
    assert set(drawn(fb.range(2), sampler, 50)) == {0}
    for name, weight in ("0.json", "0"), ("1.json", "1"):
        (tmp_path / name).write_text(weight)
        os.utime(tmp_path / name, (1e9, 1e9))
    assert set(drawn(fb.range(2), sampler, 50)) == {1}


def test_new_weights_in_every_epoch_do_not_fill_the_cache(cache):
    for epoch in range(40):
        loader(fb.range(3), sampler=fb.WeightedSampler([1, 2, epoch])).close()
    assert len(key_files(cache)) <= 16


@pytest.mark.parametrize("given", [{0: 5.0, 1: 1.0, 2: 0.0}, {0, 1, 2}])
def test_the_keys_of_a_dict_or_a_set_are_not_taken_for_weights(given):
    with pytest.raises(fb.SpecError, match="not in the dataset's order"):
        fb.Loader(fb.range(3), "_index", sampler=fb.WeightedSampler(given))


@pytest.mark.parametrize(
    "use",
    [
        lambda key: fb.Loader(fb.range(3), "_index", sampler=fb.WeightedSampler(key)),
        lambda key: fb.Loader(fb.range(3), "_index", sampler=fb.BalancedSampler(key)),
        lambda key: fb.Loader(fb.range(3), "_index", batcher=fb.LengthBatcher(key)),
        lambda key: fb.mix([fb.range(2)] * 3, key),
    ],
)
def test_what_lies_under_an_arrays_mask_is_not_used(use):
    with pytest.raises(fb.SpecError, match=r"(?s)masked array.*\.filled\(0\)"):
        use(np.ma.array([1, 2, 3], mask=[False, True, False]))
    use(np.ma.array([1, 2, 3], mask=False))
