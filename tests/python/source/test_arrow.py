"""Arrow files and streams are read as pyarrow reads them, with the fields that Parquet gives."""

import contextlib
import decimal
import pickle
import random
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
from support.loading import load
from support.sites import found
from support.tables import assert_reads_as, mixed

WRITERS = {"file": pa.ipc.new_file, "stream": pa.ipc.new_stream}


def write(path, table, kind="stream", rows=50, **options):
    batches = table if isinstance(table, list) else pa.table(table).to_batches(rows)
    with WRITERS[kind](path, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
        for batch in batches:
            out.write_batch(batch)
    return path


def bytes_in(cache, kind):
    return sum(file.stat().st_size for file in cache.glob(f"{kind}/*"))


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_of_column_gives_pyarrows_values_and_parquets_fields(tmp_path, kind, codec):
    table = pa.table(mixed(blob=900))
    parts = [table.slice(*part) for part in [(0, 1), (1, 70), (71, 49)]]
    batches = [part.to_batches()[0] for part in parts]
    batches.insert(1, batches[0].slice(0, 0))
    data = fb.open(write(tmp_path / "a.arrow", batches, kind, compression=codec))
    assert_reads_as(data, table)
    pq.write_table(table, tmp_path / "a.parquet")
    assert data.fields == fb.open(tmp_path / "a.parquet").fields


def test_long_values_of_every_kind_are_read_in_place(tmp_path, cache):
    rng = random.Random(0)
    table = pa.table(mixed(3000)).drop_columns("id")
    bounds = [0, *sorted(rng.randrange(3000) for _ in range(19)), 3000]
    nulls = pa.array([row == 7 for row in range(20)])
    columns = {
        name: pa.ListArray.from_arrays(bounds, table[name].chunk(0), mask=nulls)
        for name in table.column_names
    }
    columns["grid"] = [np.full((row % 3, 40), row).tolist() for row in range(20)]
    columns["flags"] = [[rng.random() < 0.5 for _ in range(99)] for _ in range(20)]
    columns["text"] = pa.array(["é" * 40_000 * (row % 2) for row in range(20)], pa.large_string())
    file = write(tmp_path / "a.arrow", columns, rows=9)
    assert_reads_as(fb.open(file), pa.table(columns))
    assert bytes_in(cache, "shards") == 0 and bytes_in(cache, "index") < file.stat().st_size / 50


@pytest.mark.parametrize("kind", WRITERS)
def test_a_remote_file_is_fetched_by_ranges(tmp_path, site, kind):
    table = pa.table(mixed(blob=900))
    content = write(tmp_path / "a.arrow", table, kind, compression="lz4").read_bytes()
    assert_reads_as(fb.open(f"{site(lambda _: found(content)).url}/a.arrow"), table)


def test_feather_files_are_found_by_name_and_by_content(tmp_path):
    table = pa.table({"x": np.arange(70_000), "kind": pa.array(["a", "b"] * 35_000)})
    table = table.set_column(1, "kind", table["kind"].dictionary_encode())
    (tmp_path / "named").mkdir()
    for name in ("named/a.feather", "bare"):
        pyarrow.feather.write_feather(table, tmp_path / name)
    write(tmp_path / "bare stream", table, rows=9999, use_legacy_format=False)
    write(tmp_path / "old.arrows", table, rows=9999, use_legacy_format=True)
    for name in ("named", "bare", "bare stream", "old.arrows"):
        x, kinds = load(fb.open(tmp_path / name), ("x", fb.field("kind").lookup(["a", "b"])))
        assert np.array_equal(x, table["x"]) and np.array_equal(kinds, x % 2)


@pytest.mark.parametrize(("kind", "deltas"), [("stream", False), ("stream", True), ("file", True)])
def test_dictionaries_that_are_replaced_or_extended(tmp_path, kind, deltas):
    words = ["ant", None, "bee", "a cat with a long name", "dog"]

    def batch(count, keys):
        own = words[:count] if deltas else words[:count][::-1]
        column = pa.DictionaryArray.from_arrays(pa.array(keys, pa.int8()), own)
        lists = pa.ListArray.from_arrays([0, 0, 1, 3], column)
        numbers = pa.DictionaryArray.from_arrays(pa.array([1, None, 0], pa.uint32()), [[7], [8, 9]])
        return pa.record_batch({"word": column, "words": lists, "numbers": numbers})

    batches = [batch(2, [0, 1, None]), batch(4, [3, 0, 2]), batch(5, [4, 4, 3])]
    file = write(tmp_path / "a.arrow", batches, kind, emit_dictionary_deltas=deltas)
    assert_reads_as(fb.open(file), pa.Table.from_batches(batches))


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_views_as_polars_writes_them_and_rarer_types(tmp_path, codec):
    words = ["", None, "twelve bytes", "thirteen byte", "é" * 40_000, "x" * 40_000]
    table = {
        "text": pa.array(words, pa.string_view()),
        "bytes": pa.array(words, pa.string()).cast(pa.binary()).cast(pa.binary_view()),
        "lists": pa.ListViewArray.from_arrays([3, 0, 1, 0, 2, 2], [1, 4, 2, 0, 1, 1], [5, 6, 7, 8]),
        "id": pa.array([b"ab", None] * 3, pa.binary(2)),
        "time": pa.array(range(6), pa.timestamp("s")),
        "day": pa.array(range(6), pa.date32()),
        "wait": pa.array(range(6), pa.duration("us")),
        "large": pa.array([2**64 - 1] * 6, pa.uint64()),
        "half": np.arange(6, dtype=np.float16),
    }
    assert_reads_as(fb.open(write(tmp_path / "a.arrow", table, compression=codec)), pa.table(table))
    prices = [decimal.Decimal("-12.25"), None, decimal.Decimal("1234.50")]
    kinds = pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256
    table = {str(n): pa.array(prices, kind(8, 2)) for n, kind in enumerate(kinds)}
    data = fb.open(write(tmp_path / "b.arrow", table, compression=codec))
    assert [set(row.values()) for row in data] == [{-12.25}, {None}, {1234.5}]


@pytest.mark.parametrize("permutation", [[0, 1], [1, 0]])
def test_fixed_lists_and_tensors_are_dense(tmp_path, permutation):
    values = np.arange(5 * 24, dtype=np.float32).reshape(5, 4, 6)
    lists = pa.FixedSizeListArray.from_arrays(values.ravel(), 24)
    kind = pa.fixed_shape_tensor(pa.float32(), [4, 6], permutation=permutation)
    tensors = pa.ExtensionArray.from_storage(kind, lists)
    keys = {"ARROW:extension:name": "ray.data.arrow_tensor"}
    keys["ARROW:extension:metadata"] = pickle.dumps((4, 6))
    ray = pa.field("ray", pa.list_(pa.float32()), metadata=keys)
    table = pa.table({"lists": lists, "tensors": tensors}).append_column(ray, lists.cast(ray.type))
    for kind in WRITERS:
        got = load(fb.open(write(tmp_path / f"{kind}.arrow", table, kind, 2)), table.column_names)
        wanted = values.reshape(5, 24), tensors.to_numpy_ndarray(), values
        for column, own in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(column, own, strict=True)


def test_a_column_of_an_unread_type_is_left_out_with_a_warning(tmp_path):
    parts = [pa.array([1, 2]), pa.array(["a", "b"])]
    union = pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), parts)
    runs = pa.RunEndEncodedArray.from_arrays([2], ["c"])
    file = write(tmp_path / "a.arrow", {"union": union, "runs": runs, "x": [5, 6]})
    with pytest.warns(UserWarning, match='"union".*left out|"runs".*left out') as caught:
        assert list(fb.open(file)) == [{"x": 5}, {"x": 6}]
    assert len(caught) == 2
    assert fb.open(file, columns=["x"])[1] == {"x": 6}


@pytest.mark.parametrize("codec", [None, "lz4"])
def test_files_are_joined_and_columns_renamed_and_converted(tmp_path, codec):
    (folder := tmp_path / "set").mkdir()
    long = list(range(2000))
    first = {"a": pa.array([long], pa.list_(pa.int16())), "b": [1.0], "s": [{"x": 1}]}
    write(folder / "0.arrow", first, compression=codec)
    write(folder / "1.arrow", {"b": [2.5], "a": [[2**40] * 9000]}, "file", compression=codec)
    data = fb.open(folder, rename={"a": "b", "b": "a", "s": "t"}, classes={"t.x": ["no", "yes"]})
    assert data.fields == {"b": "int64[?]", "a": "float64", "t.x": "int64"}
    assert data.classes == ["no", "yes"]
    assert (data[0]["b"].tolist(), data[1]["b"][-1], data[1]["t"]) == (long, 2**40, {"x": None})
    data = fb.open(folder, dtypes={"a": "int32", "b": "uint8"})
    assert data[0]["a"].dtype == np.int32 and (data[0]["a"].tolist(), data[0]["b"]) == (long, 1)
    for name, number in ("a", 2**40), ("b", 2.5):
        with pytest.raises(fb.DataError, match=f"1.arrow, row 0.*has {number}, which does not fit"):
            load(data, name)
    for options in {"rename": {"c": "d"}}, {"dtypes": {"c": "int8"}}, {"columns": ["c"]}:
        with pytest.raises(fb.SpecError, match='no column "c"'):
            fb.open(folder, **options)


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("stream", lambda file: file[:-100], "claims 400 bytes.*cut short"),
        ("file", lambda file: file[:-100], "without ARROW1"),
        ("file", lambda file: file[:-10] + b"\xff\xff\xff\x7fARROW1", "claims 2147483647 bytes"),
        ("file", lambda _: b"", "empty or is not Arrow"),
        ("file", lambda _: b"FEA1" + bytes(30), "version 1.*\n.*version=2"),
        ("file", lambda _: b"version https://git-lfs.github.com/spec/v1", "LFS.*\n.*git lfs pull"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_at_once(tmp_path, kind, change, message):
    file = write(tmp_path / "a.arrow", {"x": np.arange(100)}, kind)
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(fb.DataError, match=f"a.arrow.*{message}"):
        fb.open(file)


def test_a_stream_that_ends_oddly_is_warned_of(tmp_path):
    whole = write(file := tmp_path / "a.arrow", {"x": np.arange(100)}).read_bytes()
    for content, message in (whole[:-8], "may be cut short"), (whole * 2, "the rest is not read"):
        file.write_bytes(content)
        with pytest.warns(UserWarning, match=message):
            assert len(fb.open(file)) == 100


@pytest.mark.parametrize("codec", [None, "lz4"])
def test_damage_anywhere_gives_values_or_an_error(tmp_path, codec):
    columns = {name: column for name, column in mixed(4, 60).items() if name != "floats"}
    columns["kinds"] = columns["word"].dictionary_encode()
    whole = write(tmp_path / "a.arrow", columns, compression=codec).read_bytes()
    rng, folder = random.Random(0), tmp_path / "damaged"
    folder.mkdir()
    for number in range(150):
        content = bytearray(whole)
        content[rng.randrange(len(whole)) & ~3 | rng.choice([0, 3])] = rng.choice(
            [0, 1, 9, 127, 255]
        )
        (folder / f"{number}.arrow").write_bytes(content)
    for file in folder.iterdir():
        with contextlib.suppress(fb.DataError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            list(fb.open(file))


@pytest.mark.parametrize("dtypes", [{}, {"doc.ids": "int32"}])
def test_lists_are_packed_from_where_they_lie(tmp_path, cache, dtypes):
    documents = [np.arange(n * n % 700 * 9, dtype=np.int16) + n for n in range(200)]
    file = write(tmp_path / "a.arrow", {"doc": [{"ids": ids} for ids in documents]})
    rows = fb.open(file, dtypes=dtypes).pack("doc.ids", 1000, strategy="concat")
    ids, positions, segments = load(rows, ("doc.ids", "position_ids", "segment_ids"))
    np.testing.assert_array_equal(np.sort(ids[segments > 0]), np.sort(np.concatenate(documents)))
    assert (np.diff(ids)[(positions > 0)[:, 1:] & (segments > 0)[:, 1:]] == 1).all()
    assert sum(each.stat().st_size for each in cache.glob("*/*")) < file.stat().st_size / 20


def test_a_file_that_changes_under_its_dataset_is_an_error(tmp_path):
    data = fb.open(file := write(tmp_path / "a.arrow", {"text": ["a" * 99]}))
    assert data[0]["text"] == "a" * 99
    write(file, {"text": ["b" * 999]})
    with pytest.raises(fb.DataError, match="has changed"):
        data[0]
    assert fb.open(file)[0]["text"] == "b" * 999
