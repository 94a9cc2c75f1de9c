"""Windows are NumPy's sliding windows, whatever holds the records."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import flatbatch as fb
from support.loading import PHOTO, load
from support.shards import write_mds

X = np.arange(120, dtype=np.int64) * 3
SERIES = np.repeat([5, 7, 5, 9], [50, 20, 9, 41])


def sliding(array, size, stride=1):
    windows = np.lib.stride_tricks.sliding_window_view(array, size, axis=0)[::stride]
    return np.moveaxis(windows, -1, 1)


def grouped(array, size, stride):
    runs = np.split(array, np.flatnonzero(np.diff(SERIES)) + 1)
    return np.concatenate([sliding(run, size, stride) for run in runs if len(run) >= size])


class Items:
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return {"x": int(X[index]), "series": int(SERIES[index])}


def stored(kind, folder):
    columns = {"x": X, "series": SERIES}
    rows = [{"x": int(x), "series": int(series)} for x, series in zip(X, SERIES, strict=True)]
    match kind:
        case "columns":
            return fb.from_columns(columns)
        case "python":
            return fb.from_dataset(Items())
        case "table":
            (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
        case "parquet":
            pq.write_table(pa.table(columns), folder / "a.parquet", row_group_size=17)
        case "mds":
            types = dict.fromkeys(columns, "int64")
            write_mds(folder, types, rows, size_limit=600, compression="zstd")
        case "numpy":
            for first in (0, 60):
                part = {name: array[first : first + 60] for name, array in columns.items()}
                np.savez(folder / f"{first:02}.npz", **part)
        case "concat":
            narrow = fb.from_columns({"x": X[::-1].astype("int16"), "series": SERIES[::-1]})
            parts = [narrow.select(range(119, 89, -1)), narrow.select(range(0))]
            parts += [stored("parquet", folder).select(range(30, 55))]
            return fb.concat([*parts, stored("columns", folder).select(list(range(55, 120)))])
    return fb.open(folder)


KINDS = ["columns", "python", "table", "parquet", "mds", "numpy", "concat"]


@pytest.mark.parametrize("kind", KINDS)
def test_windows_are_numpys(kind, tmp_path):
    data = stored(kind, tmp_path)
    for size, stride in [(1, 1), (8, 1), (8, 7), (5, 11), (120, 3)]:
        windows = data.windows(size, stride)
        assert windows.fields["x"] == f"int64[{size}]"
        assert_array_equal(windows.column("x"), sliding(X, size, stride), strict=True)
    for which in (np.arange(10, 90), np.arange(100, 3, -3), np.r_[4:20, 7:9, 60:99, 0]):
        assert_array_equal(data.select(which).windows(6, 2).column("x"), sliding(X[which], 6, 2))
    assert_array_equal(data.select(slice(9, 99)).windows(6).column("x"), sliding(X[9:99], 6))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lanes", [0, 3])
def test_no_window_crosses_a_change_and_each_comes_once(kind, lanes, tmp_path):
    with pytest.warns(UserWarning, match='1 of 4 runs of "series" are shorter than 10, so their 9'):
        windows = stored(kind, tmp_path).windows(10, stride=3, within="series")
    wanted = grouped(X, 10, 3)
    batch = load(windows, {"x": "x", "index": "_index"}, shuffle=True, lanes=lanes)
    assert sorted(batch["index"]) == list(range(len(wanted))) != batch["index"].tolist()
    assert_array_equal(batch["x"], wanted[batch["index"]])


def test_groups_may_be_text_or_missing_and_follow_a_changed_file(tmp_path):
    for names, wanted in (("aabbb--a", [0, 2, 3, 5]), ("abbbbbba", [1, 2, 3, 4, 5])):
        lines = [f"{name.strip('-')},{number}" for number, name in enumerate(names)]
        (tmp_path / "a.csv").write_text("\n".join(["name,n", *lines]))
        with pytest.warns(UserWarning, match="shorter"):
            windows = fb.open(tmp_path / "a.csv").windows(2, within="name")
        assert windows.column(fb.field("n")[0]).tolist() == wanted
    assert list(windows.column(fb.field("name")[-1])) == ["b"] * 5


def test_each_string_of_a_window_is_hashed_or_looked_up():
    days = ["Mon", 'a "b"\n', "Zürich", "Mon", "", "Tue"]
    data, day = fb.from_columns({"day": days, "x": X[:6]}), fb.field("day")
    for column in (day.hash(1000), day.lower().cache().lookup(["mon", "zürich"], 2, "uint8")):
        wanted = sliding(load(data, column), 3)
        assert_array_equal(load(data.windows(3), column), wanted, strict=True)
        assert_array_equal(load(fb.concat([data.windows(3)] * 2), column), [*wanted] * 2)
        assert_array_equal(load(data.windows(3).windows(2), column), sliding(wanted, 2))
    both = fb.features(["x", day.hash(1000)], "int64")
    assert_array_equal(load(data.windows(3), both), sliding(load(data, both), 3))
    assert_array_equal(load(data.windows(3), day[0].hash(1000)), load(data, day.hash(1000))[:4])
    with pytest.raises(fb.DataError, match="item 2 of the list has no text"):
        load(fb.concat([data, fb.range(1)]).windows(3), day.hash(1000))
    with pytest.raises(fb.DataError, match="is not a list of 3"):
        load(fb.concat([data.windows(3), data.windows(2)]), day.hash(1000))


def test_a_gap_is_an_error_unless_it_is_filled(tmp_path):
    (tmp_path / "a.csv").write_text("n,level\n1,0.5\n2,\n,2.5\n4,3.5\n")
    data = fb.open(tmp_path / "a.csv")
    with pytest.raises(fb.DataError, match=r"data row 2.*no value for(.|\n)*fill_missing"):
        load(data.windows(3), fb.field("level").fill_missing(0))
    filled = data.windows(3, fill_missing={"n": -1, "level": np.nan})
    assert filled.column("n").tolist() == [[1, 2, -1], [2, -1, 4]]
    assert_array_equal(pickle.loads(pickle.dumps(filled))[0]["level"], [0.5, np.nan, 2.5])
    assert data.windows(4, fill_missing=0)[0]["level"].tolist() == [0.5, 0, 2.5, 3.5]
    with pytest.raises(fb.SpecError, match=r"0\.5 does not fit int64"):
        data.windows(3, fill_missing={"n": 0.5})


def test_arrays_are_stacked_if_they_agree_in_shape():
    rows = [np.full((2, 1 + (n > 2)), n) for n in range(5)]
    windows = fb.from_columns({"x": rows}).windows(3)
    assert_array_equal(windows[0]["x"], np.stack(rows[:3]))
    with pytest.raises(fb.DataError, match=r"record 3 has the shape \[2, 2\]"):
        windows[1]
    twice = fb.from_columns({"x": X}).windows(4, 2).windows(3, 5)
    assert_array_equal(twice.column("x"), sliding(sliding(X, 4, 2), 3, 5))


def test_frames_are_taken_from_a_window_by_position(photos):
    data = fb.open(photos).select(range(6))
    frames = fb.stack([fb.field("image")[n].decode_image().center_crop(16) for n in (0, 1, -1)])
    single = load(data, PHOTO.center_crop(16))
    assert_array_equal(load(data.windows(3), frames), sliding(single, 3).swapaxes(0, 1))
    assert data.windows(3).classes == data.classes


def test_windows_mix_split_divide_among_ranks_and_resume(tmp_path):
    data = stored("parquet", tmp_path)
    first, second = data.windows(4, within="series").split(0.7)
    mixed = pickle.loads(pickle.dumps(fb.mix([first, second], [1, 1])))

    def loader(**options):
        return fb.Loader(mixed, "x", shuffle=True, seed=3, tensors="numpy", **options)

    whole = list(loader(batch_size=6))
    assert {tuple(row) for row in np.concatenate(whole)} <= set(map(tuple, grouped(X, 4, 1)))
    ranks = [loader(batch_size=3, rank=rank, world_size=2) for rank in (0, 1)]
    step = np.concatenate([next(iter(rank)) for rank in ranks])
    assert sorted(step.tolist()) == sorted(whole[0].tolist())
    resumed = fb.Loader.from_json(loader(batch_size=6).to_json(), tensors="numpy")
    resumed.load_state_dict(ranks[0].state_dict())
    assert [batch.tolist() for (batch,) in resumed] == [batch.tolist() for batch in whole[1:]]


def test_a_state_is_refused_by_other_windows():
    def loader(*arguments):
        return fb.Loader(fb.from_columns({"x": X}).windows(*arguments), "x", tensors="numpy")

    assert len(loader(3, 10)) == len(loader(4, 10))
    with pytest.raises(fb.SpecError, match="another dataset"):
        loader(3, 10).load_state_dict(loader(4, 10).state_dict())


def test_mistakes_are_named():
    data = fb.from_columns({"x": X, "series": SERIES})
    for make, message in [
        (lambda: data.windows(0), "at least 1"),
        (lambda: data.windows(2, 0), "at least 1"),
        (lambda: data.windows(2.5), "whole number"),
        (lambda: data.windows(2, within="serie"), 'Did you mean "series"'),
        (lambda: data.windows(2, strides=2), 'Did you mean "stride"'),
        (lambda: fb.mix([data, data]).windows(2), "weights would be lost"),
        (lambda: load(data, fb.field("x")[1:]), r"data\.windows\(size\)"),
    ]:
        with pytest.raises(fb.SpecError, match=message):
            make()
    with pytest.warns(UserWarning, match="120 records are fewer than 121"):
        assert len(data.windows(121)) == 0
    with pytest.warns(UserWarning, match="random split"):
        data.split(0.5)[0].windows(2)


def test_a_joins_groups_are_found_again_for_other_options(tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,0\n1,1\n01,2\n01,3\n")
    joins = [fb.concat([fb.open(tmp_path / "a.csv", dtypes={"id": t})]) for t in ("int64", "str")]
    assert [len(data.windows(2, within="id")) for data in joins] == [3, 2]
