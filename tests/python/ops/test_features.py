"""`features` against NumPy and pyarrow, and `hash` against the xxhash package."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

import flatbatch as fb
from support.loading import load
from support.sites import found

X = fb.field("x")
NUMBERS = ["bool", "uint8", "int16", "int32", "uint32", "int64", "float32", "float64"]


def bucket(value, buckets):
    if isinstance(value, int):
        value = value.to_bytes(8, "little", signed=value < 0)
    return xxhash.xxh64_intdigest(value.encode() if isinstance(value, str) else value) % buckets


def with_nulls(rows=300):
    """A column of each dtype and one of text. Zeros and empty strings are as common as nulls."""
    rng = np.random.default_rng(0)
    values = {name: rng.integers(0, 5, rows).astype(name) for name in NUMBERS}
    values["word"] = rng.choice(["", "cat", "a rather long word", "東京"], rows)
    return pa.table({k: pa.array(v, mask=rng.random(rows) < 0.2) for k, v in values.items()})


def stacked(table, names, fills, dtype):
    columns = (table[name].cast(pa.float64()).to_numpy() for name in names)
    values = np.stack(list(columns), axis=1)
    return np.where(np.isnan(values), fills, values).astype(dtype)


@pytest.fixture(params=["parquet", "joined", "remote", "jsonl"])
def stored(request, tmp_path):
    table = with_nulls()
    if request.param == "jsonl":
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
        return table, fb.open(tmp_path / "a.jsonl")
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=70)
    if request.param == "remote":
        content = (tmp_path / "a.parquet").read_bytes()
        server = request.getfixturevalue("site")(lambda _: found(content))
        return table, fb.open(f"{server.url}/a.parquet")
    data = fb.open(tmp_path / "a.parquet")
    parts = [data.select(range(start, start + 100)) for start in (0, 100, 200)]
    return table, fb.concat(parts) if request.param == "joined" else data


@pytest.mark.parametrize("batch_size", [1, 77])
def test_shuffled_rows_with_nulls_are_pyarrows(stored, batch_size):
    table, data = stored
    means = np.arange(len(NUMBERS)) + 0.5
    word, ids = fb.field("word"), ["int32", "int64"]
    columns = {
        "index": "_index",
        "one fill": fb.features(NUMBERS).fill_missing(-1),
        "a fill each": fb.features(NUMBERS, "float64").fill_missing(means),
        "own fills": fb.features([fb.field(name).fill_missing(9) for name in ids], "int16"),
        "hashed": fb.features(ids, "int64").fill_missing(-1).hash(1000),
        "words": fb.features(
            [word.fill_missing("?").hash(99), word.hash(7).fill_missing(7)], "int64"
        ),
        "looked up": fb.field("int32").lookup([4, 3, 2, 1, 0]).fill_missing(-1),
        "text": word.fill_missing("?"),
    }
    words = table["word"].to_pylist()
    wanted = {
        "one fill": stacked(table, NUMBERS, -1, np.float32),
        "a fill each": stacked(table, NUMBERS, means, np.float64),
        "own fills": stacked(table, ids, 9, np.int16),
        "hashed": np.int64(
            [[bucket(n, 1000) for n in row] for row in stacked(table, ids, -1, int).tolist()]
        ),
        "words": np.int64(
            [[bucket("?", 99), 7] if w is None else [bucket(w, 99), bucket(w, 7)] for w in words]
        ),
        "looked up": 4 - stacked(table, ["int32"], 5, np.int64)[:, 0],
    }
    with fb.Loader(data, columns, batch_size, shuffle=True, tensors="numpy") as loader:
        # In the second epoch, remote row groups are in the cache.
        for batch in [*loader, *loader]:
            for name, values in wanted.items():
                np.testing.assert_array_equal(
                    batch[name], values[batch["index"]], name, strict=True
                )
            assert list(batch["text"]) == [
                "?" if words[i] is None else words[i] for i in batch["index"]
            ]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float32", "int64"])
def test_features_convert_as_numpy_does(dtype):
    columns = {name: (np.arange(70) * 1.5).astype(name) for name in NUMBERS}
    wanted = np.stack([column.astype(dtype) for column in columns.values()], axis=-1)
    got = load(fb.from_columns(columns), fb.features(columns, dtype))
    np.testing.assert_array_equal(got, wanted, strict=True)


def test_arrays_are_stacked_along_a_new_last_axis():
    a, b = np.arange(24).reshape(2, 3, 4), np.ones((2, 3, 4), np.float16)
    got = load(fb.from_columns({"a": a, "b": b}), fb.features(["a", "b"]))
    np.testing.assert_array_equal(got, np.stack([a, b], -1).astype(np.float32), strict=True)
    lists = [np.arange(2), np.arange(0), np.arange(3)]
    data = fb.from_columns({"a": lists, "b": lists[::-1]})
    rows = load(data, fb.features(["a", "a"]))
    assert [row.tolist() for row in rows] == [[[n, n] for n in own] for own in lists]
    with pytest.raises(fb.DataError, match=r"record 0.*feature 1 has the shape \[3\]"):
        load(data, fb.features(["a", "b"]))


def test_a_bad_feature_names_its_record_and_can_be_skipped(tmp_path):
    a = [None if n == 40 else 300 if n == 70 else n for n in range(100)]
    pq.write_table(pa.table({"a": a, "b": range(100)}), tmp_path / "a.parquet")
    data, both = fb.open(tmp_path / "a.parquet"), fb.features(["b", "a"], "uint8")
    # A fill that comes later must not replace the feature that is there.
    for column in (both, both.cast("int64").fill_missing(0)):
        with pytest.raises(fb.DataError, match=r'row 40.*no value for "a".*\n.*right after'):
            load(data, column)
    with pytest.raises(fb.DataError, match=r"row 70.*feature 1: 300 does not fit uint8"):
        load(data, both.fill_missing(0))
    with pytest.warns(UserWarning):
        rows, valid = load(data, (both, "_valid"), on_error="skip")
    assert np.flatnonzero(~valid).tolist() == [40, 70]
    assert rows.tolist() == [[n + (n in (40, 70))] * 2 for n in range(100)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fb.features("x"), "takes a list"),
        (lambda: fb.features({"x", "row"}), "set's order"),
        (lambda: fb.features([]), "at least one"),
        (lambda: fb.features(["x", "word"]), r"feature 1 is text.*\n.*hash\(\)"),
        (lambda: fb.features(["x", "word"]).fill_missing(0), "feature 1 is text"),
        (lambda: fb.features(["x", "row"]), r"feature 1 is float64\[2\]"),
        (lambda: fb.features(["x", "x"]).fill_missing([1, 2, 3]), "cannot stand for"),
        (lambda: X.hash(0), "buckets must be"),
        (lambda: fb.field("row").hash(9), r'whole numbers.*\n.*cast\("int64"\)'),
    ],
)
def test_mistakes_are_refused(make, message):
    data = fb.from_columns({"x": [1], "word": ["a"], "row": np.ones((1, 2))})
    with pytest.raises(fb.SpecError, match=message):
        load(data, make())


def test_features_in_a_spec_and_in_a_repr():
    ops = [{"op": "features", "dtype": "int8"}, {"op": "fill_missing", "value": 0}]
    spec = {"source": {"range": 2}, "columns": {"x": {"inputs": ["_index", "_valid"], "ops": ops}}}
    [batch] = fb.Loader.from_json(json.dumps(spec | {"batch_size": 2}), tensors="numpy")
    assert batch["x"].tolist() == [[0, 1], [1, 1]]
    assert repr(fb.features(["a", X.hash(9)])) == "features([field('a'), field('x').hash(9)])"


def test_hash_is_xxh64_whatever_the_dtype():
    def hashed(values, buckets=2**63 - 1):
        return load(fb.from_columns({"x": values}), X.hash(buckets)).tolist()

    texts = ["", "a", "68fd1e64", "東京" * 40]
    assert (
        hashed(texts)
        == hashed([t.encode() for t in texts])
        == [bucket(t, 2**63 - 1) for t in texts]
    )
    # These are the hashes of "" and "a" in xxHash's own test vectors.
    assert hashed(texts[:2], 1000) == [0xEF46DB3751D8E999 % 1000, 0xD24EC4F1A98C6E5B % 1000]
    for dtype in ("int8", "uint16", "int32", "int64", "uint64"):
        limits = np.iinfo(dtype)
        rows = [[0, 7], [limits.min, limits.max]]
        assert hashed(np.array(rows, dtype), 1001) == [
            [bucket(n, 1001) for n in row] for row in rows
        ]


def test_lookup_gives_its_default_for_what_it_lacks():
    words = load(fb.from_columns({"x": ["b", "?"]}), X.lookup(["a", "b"], default=2))
    data = fb.from_columns({"x": np.uint64([5, 6, 2**64 - 1])})
    assert (words.tolist(), load(data, X.lookup([-1, 5], default=9)).tolist()) == (
        [1, 2],
        [1, 9, 9],
    )


def test_each_string_of_a_stored_list_is_hashed_or_looked_up(tmp_path):
    lists = [["b", 'a "é"'], [], ["z"]]
    pq.write_table(pa.table({"x": lists, "token": ["[CLS]", "[]", "b"]}), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"x": each}) + "\n" for each in lists))
    for name in ("a.parquet", "a.jsonl"):
        columns = X.hash(1000), X.lookup(['a "é"', "b"], default=-1, dtype="int32")
        hashed, numbered = load(fb.open(tmp_path / name), columns)
        assert [list(row) for row in hashed] == [[bucket(s, 1000) for s in row] for row in lists]
        assert [list(row) for row in numbered] == [[1, 0], [], [-1]]
    tokens = load(fb.open(tmp_path / "a.parquet"), fb.field("token").lookup(["[]", "[CLS]", "b"]))
    assert tokens.tolist() == [1, 0, 2]
