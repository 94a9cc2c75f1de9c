"""Concatenated datasets."""

import io
import json
import os
import pickle
import tarfile

import numpy as np
import pytest

import flatbatch as fb
from support.files import write_files
from support.loading import TRAIN, load


def test_records_come_in_turn_with_their_selections():
    numbers = fb.from_columns({"n": np.arange(10)})
    inner = fb.concat([numbers.select([9]), numbers.select([]), numbers.select(range(3))])
    data = fb.concat([inner.select([3, 0]), numbers.select(range(4, 7))])
    assert data.column("n").tolist() == [2, 9, 4, 5, 6]
    assert data.column("_index").tolist() == [0, 1, 2, 3, 4]
    assert data.select([4, 1]).column("_index").tolist() == [4, 1]
    assert data[1] == {"n": 9}


def test_fields_are_matched_by_name_and_missing_where_they_lack():
    one = fb.from_columns({"a": {"b": ["x"]}, "n": [1]})
    data = fb.concat([one, fb.from_columns({"n": [2], "m.json": [0.5]})])
    assert list(data) == [
        {"a": {"b": "x"}, "n": 1, "m.json": None},
        {"a": {"b": None}, "n": 2, "m.json": 0.5},
    ]
    assert data.column(fb.field("a.b").fill_missing("")) == ["x", ""]
    with pytest.raises(fb.DataError, match=r'record 0 of dataset 1.*no field "a\.b"'):
        data.column("a.b")


@pytest.mark.parametrize(
    ("one", "other"),
    [("u1", "i1"), ("i4", "i8"), ("?", "u2"), ("f2", "f4"), ("i4", "f4"), ("u4", "i1")],
)
def test_numbers_are_widened_as_numpy_widens_them(one, other):
    arrays = np.array([1], one), np.array([100], other)
    data = fb.concat([fb.from_columns({"x": array}) for array in arrays])
    np.testing.assert_array_equal(data.column("x"), np.concatenate(arrays), strict=True)


def test_shapes_that_differ_give_a_ragged_field():
    data = fb.concat([fb.from_columns({"x": np.ones((1, rows, 4))}) for rows in (2, 3)])
    assert data.fields == {"x": "float64[?, 4]"}
    assert [row.shape for row in data.column("x")] == [(2, 4), (3, 4)]


@pytest.mark.parametrize("other", [["1"], [0.5], np.uint64([1]), [[1]]])
def test_types_that_nothing_holds_are_refused(other):
    with pytest.raises(fb.SpecError, match=r'field "x" is .* in dataset 1, but int64'):
        fb.concat([fb.from_columns({"x": [1]}), fb.from_columns({"x": other})])


@pytest.mark.parametrize("given", [[], ["path"], fb.range(3)])
def test_only_datasets_are_joined(given):
    with pytest.raises(fb.SpecError, match="dataset"):
        fb.concat(given)


def test_a_label_keeps_its_class_where_the_lists_differ(tmp_path):
    names = ["a/cat", "a/dog", "b/ant", "b/cat"]
    write_files(tmp_path, {f"{name}/0.jpg": b"" for name in names})
    with pytest.warns(UserWarning, match="dataset 1 has other classes"):
        data = fb.concat([fb.open(tmp_path / "a"), fb.open(tmp_path / "b")])
    assert data.classes == ["cat", "dog", "ant"]
    assert [data.classes[label] for label in data.column("label")] == [n[2:] for n in names]


def test_joined_photos_have_the_same_pixels_and_get_checkpoints(photos, tmp_path):
    whole = fb.open(photos, cache_dir=tmp_path).select(range(8))
    data = fb.concat([whole.select(range(3)), whole.select(range(3, 8))])
    passes = [load(data, {"x": TRAIN})["x"] for _ in range(2)]
    assert any((tmp_path / "checkpoints").iterdir())
    np.testing.assert_array_equal(passes, [load(whole, {"x": TRAIN})["x"]] * 2)


def test_joined_datasets_survive_a_spec_a_pickle_and_a_change_of_folder(photos, monkeypatch):
    monkeypatch.chdir(photos)
    flat = fb.open("class1").split(0.5)[1]
    monkeypatch.chdir(photos.parent)
    whole = fb.open([photos.name])
    data = fb.concat([whole.select([3, 1]), flat]).select([4, 0, 1])
    spec = fb.Loader(fb.concat([whole, whole]).select([41]), ("path",), tensors="numpy").to_json()
    assert list(json.loads(spec)["source"]) == ["concat", "select"]
    assert list(fb.Loader.from_json(spec, tensors="numpy").dataset) == [whole[1]]
    monkeypatch.chdir("/")
    assert list(pickle.loads(pickle.dumps(data))) == [flat[2] | {"label": None}, whole[3], whole[1]]


def test_a_state_belongs_to_one_order_of_parts():
    parts = [fb.range(3), fb.range(4)]
    one, other = (fb.Loader(fb.concat(each), ("_index",)) for each in (parts, parts[::-1]))
    with pytest.raises(fb.Error):
        other.load_state_dict(one.state_dict())


def zipped_tars(folder, shards, records):
    for shard in range(shards):
        with tarfile.open(folder / f"{shard}.tar.gz", "w:gz") as tar:
            for number in range(shard * records, (shard + 1) * records):
                member = tarfile.TarInfo(f"{number}.cls")
                member.size = len(str(number))
                tar.addfile(member, io.BytesIO(str(number).encode()))
    return fb.open(folder)


def test_a_lane_takes_the_parts_shards_one_at_a_time(tmp_path):
    tars, more = zipped_tars(tmp_path, 4, 10), fb.from_columns({"cls": np.arange(40, 50)})
    data = fb.concat([tars.select(range(20)), more, tars.select(range(20, 40, 2))])
    order = load(data, ("cls",), shuffle=True, lanes=1)[0]
    assert sorted(order) == sorted(data.column("cls")) != order.tolist()
    assert np.count_nonzero(np.diff(order // 10)) == 4
    with pytest.warns(UserWarning, match="jumps between shards"):
        data = fb.concat([tars.select([35, 2, 17]), more])
    assert sorted(load(data, ("cls",), shuffle=True)[0]) == [2, 17, 35, *range(40, 50)]


def test_each_table_names_files_from_its_own_folder(tmp_path):
    files = {"a/t.csv": b"name\nx\n", "a/x": b"first", "b/t.csv": b"name\nx\n", "b/x": b"second"}
    write_files(tmp_path, files)
    data = fb.concat([fb.open(tmp_path / folder / "t.csv") for folder in "ab"])
    assert data.column(fb.field("name").read_file()) == [b"first", b"second"]


def test_a_dataset_that_is_built_up_in_a_loop(photos, monkeypatch):
    monkeypatch.chdir(photos)
    data, wanted = fb.open("class0"), sorted(os.listdir("class0"))
    for turn in range(300):
        monkeypatch.chdir(photos / f"class{turn % 4}")
        name = sorted(os.listdir())[turn % 10]
        part = fb.open(".").select([turn % 10])
        data = fb.concat([data, part] if turn % 3 else [part, data])
        wanted = [*wanted, name] if turn % 3 else [name, *wanted]
        if turn % 50 == 7:
            data, wanted = data.select(slice(1, None)), wanted[1:]
    monkeypatch.chdir("/")
    loader = fb.Loader(data, "path", 16, shuffle=True, tensors="numpy")
    next(iter(loader))
    copy = fb.Loader(pickle.loads(pickle.dumps(data)), "path", 16, shuffle=True, tensors="numpy")
    copy.load_state_dict(loader.state_dict())
    assert list(data.column("path")) == list(copy.dataset.column("path")) == wanted
    assert sum(map(len, copy)) == len(wanted) - 16


def test_a_very_long_loop_of_joins_is_read_and_dropped():
    data = fb.range(1)
    for _ in range(20_000):
        data = fb.concat([data, fb.range(2)])
    assert data.column("_index")[-1] == 40_000 == len(pickle.loads(pickle.dumps(data))) - 1


@pytest.mark.filterwarnings("ignore:concat")
def test_labels_keep_their_classes_through_levels_of_joins(tmp_path):
    groups = ["cat dog", "ant cat", "dog eel", "bee cat eel", "cat dog"]
    files = [f"{n}/{name}/0.jpg" for n, group in enumerate(groups) for name in group.split()]
    write_files(tmp_path, dict.fromkeys(files, b""))
    a, b, c, d, e = (fb.open(tmp_path / str(n)) for n in range(5))
    data = fb.concat([fb.concat([a, fb.concat([b, fb.concat([c, d])])]), e])
    assert [data.classes[label] for label in data.column("label")] == " ".join(groups).split()


def test_a_join_of_more_datasets_than_there_are_is_refused():
    spec = {"source": {"concat": [{"range": 1}, {"join": 2}]}, "columns": ["_index"]}
    with pytest.raises(fb.SpecError, match="join: it takes 2 datasets, but 1 come before it"):
        fb.Loader.from_json(json.dumps(spec))
