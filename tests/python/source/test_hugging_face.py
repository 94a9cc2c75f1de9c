"""Hugging Face's saved folders and `Dataset` objects give the rows that `datasets` gives."""

import pickle

import datasets
import numpy as np
import pytest
from datasets import Array2D, ClassLabel, Features, List, Value, concatenate_datasets

import flatbatch as fb
from support.images import encoded, picture
from support.loading import load

pytestmark = pytest.mark.filterwarnings("error:The dataset is copied")


def in_memory(rows=60):
    features = {
        "id": Value("int64"),
        "score": Value("float64"),
        "label": ClassLabel(names=["ant", "bee", "cat"]),
        "text": Value("string"),
        "tokens": List(Value("int64")),
        "grid": Array2D((3, 4), "float32"),
        "meta": {"year": Value("int32"), "site": Value("string")},
    }
    columns = {
        "id": range(rows),
        "score": [n / 7 for n in range(rows)],
        "label": [n % 3 for n in range(rows)],
        "text": [None if n == 5 else f"text {n} " * 300 for n in range(rows)],
        "tokens": [list(range(n, 2 * n)) for n in range(rows)],
        "grid": [np.full((3, 4), n) for n in range(rows)],
        "meta": [{"year": 2000 + n, "site": f"{n}.org"} for n in range(rows)],
    }
    return datasets.Dataset.from_dict(columns, Features(features))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    in_memory().save_to_disk(path := tmp_path_factory.mktemp("saved"), num_shards=3)
    return path


@pytest.fixture(scope="module")
def saved(folder):
    return datasets.load_from_disk(folder)


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def assert_has_the_rows_of(data, ds):
    assert [plain(record) for record in data] == ds.with_format(None).to_list()
    assert load(data, "_index").tolist() == list(range(len(ds)))
    labels = [own.names for own in ds.features.values() if isinstance(own, ClassLabel)]
    assert data.classes == (labels[0] if labels else [])


def test_a_saved_folder_is_read_without_its_cached_files(folder, saved, cache, tmp_path):
    saved.map(lambda row: {"id": -1})
    assert list(folder.glob("cache-*.arrow"))
    assert_has_the_rows_of(data := fb.open(folder), saved)
    assert load(data, "grid").shape == (60, 3, 4)
    assert sum(file.stat().st_size for file in cache.glob("*/*")) < 20_000
    (tmp_path / "inner").symlink_to(folder)
    with pytest.warns(UserWarning, match="has cached are left out"):
        assert len(fb.open(tmp_path)) == 60


def test_a_dataset_dict_needs_its_split(tmp_path):
    splits = in_memory(9).train_test_split(3, seed=0)
    splits.save_to_disk(tmp_path)
    for given in (tmp_path, splits, datasets.load_from_disk(tmp_path)):
        assert_has_the_rows_of(fb.open(given, split="test"), splits["test"])
        with pytest.raises(fb.SpecError, match="holds the splits train, test"):
            fb.open(given)
        with pytest.raises(fb.SpecError, match='Did you mean "train"'):
            fb.open(given, split="trian")
    assert_has_the_rows_of(fb.open(tmp_path / "train"), splits["train"])
    with pytest.raises(fb.SpecError, match="has no splits"):
        fb.open(tmp_path / "train", split="test")


IN_PLACE = {
    "whole": lambda ds: ds,
    "select": lambda ds: ds.select([59, 3, 3, 20]),
    "shuffle and filter": lambda ds: ds.shuffle(seed=1).filter(lambda row: row["id"] % 4),
    "split": lambda ds: ds.train_test_split(0.2, seed=0)["test"],
    "slices": lambda ds: ds.select(range(5, 55)).select(range(2, 40)).shuffle(seed=0),
    "a slice of one file": lambda ds: ds.select(range(22, 30)).skip(3),
    "shard": lambda ds: ds.shard(4, 1, contiguous=False),
    "swapped": lambda ds: ds.rename_columns({"id": "x", "meta": "m"}).rename_columns(
        {"score": "id"}
    ),
    "replaced": lambda ds: ds.remove_columns("label").rename_column("id", "label"),
    "chosen": lambda ds: ds.select_columns(["text", "id"]),
    "numbers": lambda ds: ds.cast_column("score", Value("float32")).cast_column(
        "tokens", List(Value("int16"))
    ),
    "classes": lambda ds: ds.cast_column("label", ClassLabel(names=["x", "y", "z"])),
    "mapped": lambda ds: ds.map(lambda row: {"twice": 2 * row["id"]}).sort("id", reverse=True),
    "joined": lambda ds: concatenate_datasets([ds.select(range(50, 60)), ds, ds.select([4, 2])]),
    "joined by other names": lambda ds: concatenate_datasets(
        [
            ds.select_columns("id"),
            ds.select_columns("id").rename_column("id", "x").rename_column("x", "id"),
        ]
    ),
}


@pytest.mark.parametrize("change", IN_PLACE)
def test_a_dataset_is_read_in_place_with_its_selection(saved, change, cache):
    assert_has_the_rows_of(data := fb.open(ds := IN_PLACE[change](saved)), ds)
    assert not (cache / "copies").exists() and not (cache / "shards").exists()
    assert plain(pickle.loads(pickle.dumps(data))[-1]) == plain(data[-1])


def cast_table(ds, **types):
    """A dataset whose mapped table has been cast, as `Dataset(table, info)` does it."""
    features = Features({**ds.features, **types})
    return datasets.Dataset(
        ds.data.cast(features.arrow_schema), datasets.DatasetInfo(features=features)
    )


def test_a_cast_of_the_mapped_table_is_done_in_place(saved):
    year = {"year": Value("float32"), "site": Value("large_string")}
    ds = cast_table(saved, score=Value("float32"), tokens=List(Value("uint8")), meta=year)
    assert_has_the_rows_of(data := fb.open(ds), ds)
    assert [data.fields[name] for name in ("tokens", "meta.year")] == ["uint8[?]", "float32"]


COPIED = {
    "added": lambda ds: ds.add_column("new", range(60)).select([7, 1]),
    "cast twice": lambda ds: cast_table(
        cast_table(ds, score=Value("float16")), score=Value("float64")
    ),
    "cast to text": lambda ds: cast_table(ds, id=Value("string")),
    "joined with memory": lambda ds: concatenate_datasets([ds, in_memory(3)]),
}


@pytest.mark.parametrize("change", COPIED)
def test_what_no_file_holds_is_copied_with_a_warning(saved, change):
    with pytest.warns(UserWarning, match="copied into flatbatch's cache, since"):
        assert_has_the_rows_of(fb.open(ds := COPIED[change](saved)), ds)


def test_a_dataset_in_memory_is_copied_once(cache):
    for ds in (in_memory(), in_memory(), in_memory().shuffle(seed=0)):
        assert_has_the_rows_of(fb.open(ds), ds)
    assert len(list((cache / "copies").iterdir())) == 2


def test_a_format_chooses_columns_and_a_transform_is_refused(saved):
    assert list(fb.open(saved.with_format("numpy", ["id", "text"])).fields) == ["id", "text"]
    renamed = saved.rename_column("meta", "m")
    assert fb.open(renamed, columns=["m.year"])[2] == {"m": {"year": 2002}}
    with pytest.raises(fb.SpecError, match=r"has a transform.*\n.*with_format\(None\)"):
        fb.open(saved.with_transform(lambda rows: rows))
    with pytest.raises(fb.SpecError, match="streaming"):
        fb.open(saved.to_iterable_dataset())
    with pytest.raises(fb.SpecError, match="join them with concat"):
        fb.open([saved, saved])


def test_images_are_found_by_their_relative_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(encoded(picture(5, 4, 0)))
    ds = datasets.Dataset.from_dict({"image": ["a.png"]}).cast_column("image", datasets.Image())
    [pixels] = load(fb.open(ds), fb.field("image").decode_image())
    np.testing.assert_array_equal(pixels.transpose(1, 2, 0), ds[0]["image"])
    with pytest.warns(UserWarning, match=r"mode='L'.*decode_image"):
        fb.open(ds.cast_column("image", datasets.Image(mode="L")))


def test_cached_values_follow_the_column_that_has_been_given_a_name(tmp_path):
    rows = {name: [f"{name}{n} " * 300 for n in range(4)] for name in "ab"}
    datasets.Dataset.from_dict(rows).save_to_disk(tmp_path / "saved")
    shuffled = datasets.load_from_disk(tmp_path / "saved").shuffle(0)
    for name in "ab":
        ds = shuffled.select_columns([name]).rename_column(name, "text")
        got = load(fb.open(ds), fb.field("text").encode_utf8().cache())
        assert [row.tobytes().decode() for row in got] == list(ds["text"])
