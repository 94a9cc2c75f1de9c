"""Folders of Parquet files are read as pyarrow.dataset reads them."""

import datetime
import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
from support.files import write_files
from support.loading import load
from support.servers import KEY, SECRET, seaweedfs

pytestmark = pytest.mark.filterwarnings("error")


def write(root, files, **options):
    """``files`` has each one's table or columns, or for a list, its column ``x``."""
    for name, columns in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        table = pa.table({"x": columns} if isinstance(columns, list) else columns)
        pq.write_table(table, root / name, **options)
    return root


def rows(data):
    return [
        {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in record.items()}
        for record in data
    ]


def reference(source):
    return ds.dataset(source, partitioning="hive").to_table()


SPARK = {
    "part-0.snappy.parquet": [1, 2],
    "_temporary/0/part-0.snappy.parquet": [1, 2],
    "k=1/_temporary/0/part-0.parquet": [9],
    "k=1/part-0.parquet": [3],
    ".hive-staging/000000_0": [9],
    "_metadata": [9],
}
# More than are looked into one by one.
ATHENA = {f"day={n % 2}/20240101_120000_{n:05}_abcde_{n:x}f": [n] for n in range(20)}
LAYOUTS = {
    "spark": SPARK,
    "athena": ATHENA,
    "hive": {"000000_0": [1], "000001_0": [2], "a.parquet.snappy": [3], "b.c000": [4]},
    "padded numbers": {"k=01/a.parquet": [1], "k=-2/a.parquet": [2], "k=0x1f/a.parquet": [3]},
    "a sign": {"k=+1/a.parquet": [1]},
    "too large": {"k=3000000000/a.parquet": [1], "k=1/a.parquet": [2]},
    "other types": {"f=1.5/b=true/d=2024-01-31/a.parquet": [1]},
    "empty and null": {"k=/a.pq": [1], "k=__HIVE_DEFAULT_PARTITION__/a.pq": [2], "b.pq": [3]},
    "escapes": {"a%20b=c+d%2F%zz%C3%A9%/plain/e=f=g/h=1.parquet": [1]},
    "twice": {"k=1/k=2/a.parquet": [1]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_gives_pyarrows_rows_and_types(tmp_path, layout):
    root = write(tmp_path / "_lr=1", LAYOUTS[layout])
    (root / "_SUCCESS").touch()
    table, data = reference(root), fb.open(root)
    assert rows(data) == rows(fb.open(root)) == table.to_pylist()
    assert list(data.fields) == table.column_names
    for field in table.schema:
        assert (field.type == pa.int32()) == (data.fields[field.name] == "int32")


def test_what_is_no_parquet_is_passed_over(tmp_path):
    write(tmp_path, {"000000_0": [1], "000002_0": [2]})
    write_files(tmp_path, {"000001_0": b"", "LICENSE": b"MIT license", "README.md": b"# Data"})
    assert fb.open(tmp_path).column("x").tolist() == [1, 2]


@pytest.mark.parametrize("data", ["a.parquet", "000000_0"])
@pytest.mark.parametrize("name", ["old.parquet.bak", "b.parquet.tmp", "b.pq.part", "b.parquet~"])
def test_backups_and_unfinished_files_are_left_out_and_warned_of(tmp_path, data, name):
    write(tmp_path, {data: [1], name: [2]})
    write_files(tmp_path, {"z.parquet.part": b"PAR1 and no more"})
    with pytest.warns(UserWarning, match=f"backups.*{name}"):
        assert fb.open(tmp_path).column("x").tolist() == [1]


def test_files_with_the_ending_leave_out_those_without(tmp_path):
    write(tmp_path, {"000000_0": [1], "a.parquet": [2]})
    with pytest.warns(UserWarning, match="without that ending.*000000_0.*a list or a pattern"):
        assert fb.open(tmp_path).column("x").tolist() == [2]
    for path in f"{tmp_path}/*", sorted(tmp_path.iterdir()):
        assert fb.open(path).column("x").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (pa.duration("s"), pa.duration("ms"), "in milliseconds, .* a duration in seconds"),
        (pa.timestamp("ms"), pa.time64("us"), "a time of day, .* a timestamp"),
        (pa.timestamp("us"), pa.time64("us"), "a time of day, .* a timestamp"),
    ],
)
def test_times_that_count_other_things_are_not_joined(tmp_path, first, second, cause):
    write(tmp_path, {f"{n}.parquet": {"x": pa.array([1], first)} for n in range(2)})
    assert fb.open(tmp_path).column("x").tolist() == [1, 1]
    write(tmp_path, {"2.parquet": {"x": pa.array([1], second)}})
    with pytest.raises(fb.DataError, match=f"2.parquet.*{cause}"):
        fb.open(tmp_path)


def test_files_that_an_underscore_hides_are_warned_of_and_can_be_named(tmp_path):
    write(tmp_path, {"a.parquet": [1], "_old/b.parquet": [2]})
    with pytest.warns(UserWarning, match="underscore.*_old/b.parquet"):
        assert len(fb.open(tmp_path)) == 1
    assert fb.open(tmp_path / "_old").column("x").tolist() == [2]


@pytest.fixture
def partitioned(tmp_path):
    table = pa.table(
        {
            "x": range(12),
            "label": [0, 1, None] * 4,
            "site": ["a b", "c/d=é", "100%", None] * 3,
        }
    )
    pq.write_to_dataset(table, tmp_path / "data", partition_cols=["label", "site"])
    return tmp_path / "data"


def test_partitions_come_with_lists_patterns_columns_and_loaders(partitioned):
    table, files = reference(partitioned), sorted(map(str, partitioned.rglob("*.parquet")))
    for path in partitioned, files, f"{partitioned}/*/*/*.parquet", f"{partitioned}/label=*":
        assert rows(fb.open(path)) == table.to_pylist()
    assert rows(fb.open(files[:2])) == reference(files[:2]).to_pylist()
    for one in files[0], partitioned / "label=1":
        assert rows(fb.open(one)) == reference(one).select(list(fb.open(one).fields)).to_pylist()
        assert "label" not in fb.open(one).fields
    for columns in ["label"], ["x", "site"]:
        assert rows(fb.open(partitioned, columns=columns)) == table.select(columns).to_pylist()
    labels = load(fb.open(partitioned), fb.field("label").fill_missing(-1).cache())
    assert labels.tolist() == table["label"].fill_null(-1).to_pylist()


def test_a_key_that_is_also_stored_is_one_field(tmp_path):
    day = datetime.date(1970, 1, 3)
    write(tmp_path, {"k=1/d=1970-01-03/a.parquet": {"k": [1], "d": [day]}, "k=2/a.parquet": [5]})
    data = fb.open(tmp_path)
    assert rows(data) == [{"k": 1, "d": 2, "x": None}, {"k": 2, "d": None, "x": 5}]
    assert data.fields["k"] == "int64"
    write(tmp_path, {"k=3/a.parquet": {"k": [4]}})
    with pytest.warns(UserWarning, match=r'k=3/a.parquet stores another "k"'):
        assert fb.open(tmp_path)[2]["k"] == 4


TABLES = {
    "Delta": ("k=1/part-0.parquet", "_delta_log/00000000000000000000.json"),
    "Iceberg": ("data/k=1/0-a.parquet", "metadata/00001-a.metadata.json"),
    "Hudi": ("k=1/a-0_1-2-3_20240101120000123.parquet", ".hoodie/hoodie.properties"),
}


def write_table_of(kind, root):
    file, log = TABLES[kind]
    write(root, {file: [1], file.replace("k=1", "k=2"): [2]})
    write_files(root, {log: b"{}"})
    return [file, file.replace("k=1", "k=2")]


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_with_a_log_is_refused_unless_its_files_are_listed(tmp_path, kind):
    root = tmp_path / "lake/table"
    files = [root / file for file in write_table_of(kind, root)]
    for folder in root, root.parent, files[0].parent:
        with pytest.raises(fb.DataError, match=rf"(?s)lake/table is an? {kind} table.*list of"):
            fb.open(folder)
    assert rows(fb.open(files)) == [{"x": 1, "k": 1}, {"x": 2, "k": 2}]
    with pytest.warns(UserWarning, match=f"{kind} table.*a pattern matches those too"):
        fb.open(f"{root}/**/*.parquet")


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (weed) is not installed")
def test_an_object_store_is_read_as_a_disk_is(partitioned, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with seaweedfs(tmp_path_factory.mktemp("s3")) as s3:
        options = {
            "endpoint": f"http://127.0.0.1:{s3.port}",
            "access_key_id": KEY,
            "secret_access_key": SECRET,
            "region": "us-east-1",
        }
        spark, athena = write(tmp_path / "spark", SPARK), write(tmp_path / "athena", ATHENA)
        for root in partitioned, spark, athena:
            data = fb.open(s3.upload(root, root.name), storage_options=options)
            assert rows(data) == reference(root).to_pylist()
        assert len(fb.open("s3://data/spark/**/*.parquet", storage_options=options)) == 3
        for kind in TABLES:
            files = write_table_of(kind, tmp_path / kind)
            url = s3.upload(tmp_path / kind, kind)
            for folder in url, f"{url}/{files[0].rpartition('/')[0]}":
                with pytest.raises(fb.DataError, match=f"{url} is an? {kind} table"):
                    fb.open(folder, storage_options=options)
            data = fb.open([f"{url}/{file}" for file in files], storage_options=options)
            assert data.column("k").tolist() == [1, 2]


NUMBERS = ["uint8", "int8", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


@pytest.mark.parametrize("first", NUMBERS)
def test_numbers_of_any_two_types_are_widened_without_loss(tmp_path, first):
    def column(dtype):
        if dtype.startswith("float"):
            return pa.array([0.1, None, -2.5], dtype)
        limits = np.iinfo(dtype)
        return pa.array([max(limits.min, -(2**40)), None, min(limits.max, 2**40)], dtype)

    for second in NUMBERS:
        parts = [column(first), column(second)]
        lists = [pa.ListArray.from_arrays([0, 1, 1, 3], part) for part in parts]
        files = {f"{n}.parquet": {"x": parts[n], "l": lists[n]} for n in range(2)}
        data = fb.open(write(tmp_path / second, files), as_json=["l"])
        assert [record["x"] for record in data] == [x for p in parts for x in p.to_pylist()]
        assert [json.loads(r["l"]) for r in data] == [x for p in lists for x in p.to_pylist()]
        if "uint64" not in (first, second):
            assert data.fields["x"] == np.promote_types(first, second).name


def test_drifting_schemas_give_pyarrows_unified_table(tmp_path):
    moment = datetime.datetime(2024, 1, 2, 3, 4, 5)
    files = {
        "0.parquet": {
            "a": pa.array([1], "int32"),
            "none": [None],
            "boxes": [[]],
            "tokens": pa.array([[1, 2]], pa.list_(pa.int16())),
            "time": pa.array([moment], pa.timestamp("ms")),
            "blob": ["text"],
        },
        "1.parquet": {
            "blob": [b"\xff"],
            "time": pa.array([moment], pa.timestamp("ns")),
            "tokens": [[2**40]],
            "boxes": [[[1.5, 2.0]]],
            "none": ["some"],
            "new": [True],
        },
    }
    tables = [pa.table(columns) for columns in files.values()]
    table = pa.concat_tables(tables, promote_options="permissive")
    table = table.set_column(4, "time", table["time"].cast("int64"))
    assert rows(fb.open(write(tmp_path, files))) == table.to_pylist()


def test_a_struct_that_one_file_never_has_is_missing_or_empty_there(tmp_path):
    files = {
        "0.parquet": {"meta": [None, None], "objects": [[], None]},
        "1.parquet": {"meta": [{"a": 1}], "objects": [[{"id": 2, "name": "b"}]]},
    }
    data = fb.open(write(tmp_path, files))
    assert list(data.fields) == ["meta.a", "objects.id", "objects.name"]
    assert [r["meta.a"] for r in data] == [None, None, 1]
    assert [r["objects.name"] for r in data] == ["[]", None, '["b"]']
    assert [ids.tolist() for ids in load(data.select([0, 2]), "objects.id")] == [[], [2]]


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x, x]], ids=["scalar", "list"])
def test_a_number_that_widening_would_round_is_a_bad_record(tmp_path, wrap):
    data = fb.open(write(tmp_path, {"0.pq": [wrap(2**53 + 1), wrap(3)], "1.pq": [wrap(0.5)]}))
    assert [r["x"] for r in rows(data.select([1, 2]))] == [wrap(3.0), wrap(0.5)]
    with pytest.raises(fb.DataError, match="9007199254740993, which does not fit float64"):
        load(data, "x")


def test_two_columns_of_one_name_are_warned_of(tmp_path):
    pq.write_table(pa.table([[1], [2]], ["x", "x"]), tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match='several columns called "x"'):
        fb.open(tmp_path)


def extension(storage, name, metadata):
    """A table whose column ``t`` has this extension type."""
    keys = {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}
    return pa.table([storage], pa.schema([pa.field("t", storage.type, metadata=keys)]))


@pytest.mark.parametrize("permutation", [None, (0, 2, 1), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize(("dtype", "size"), [("uint8", 4), ("float32", 4000)])
def test_arrows_tensors_keep_their_shape(tmp_path, permutation, dtype, size):
    stored = np.random.default_rng(0).uniform(0, 255, (5, 2, 3, size)).astype(dtype)
    kind = pa.fixed_shape_tensor(pa.from_numpy_dtype(dtype), (2, 3, size), permutation=permutation)
    flat = pa.FixedSizeListArray.from_arrays(stored.ravel(), stored[0].size)
    tensors = pa.ExtensionArray.from_storage(kind, flat)
    pairs = pa.ListArray.from_arrays([0, 2, 2, 3, 4, 5], tensors)
    data = fb.open(write(tmp_path, {"a.parquet": {"t": tensors, "pairs": pairs}}))
    wanted = stored.transpose(0, *(axis + 1 for axis in permutation or range(3)))
    assert wanted.shape == tensors.to_numpy_ndarray().shape
    assert np.array_equal(load(data, "t"), wanted)
    assert np.array_equal(data[0]["pairs"], wanted[:2])
    assert data[1]["pairs"].shape == wanted[:0].shape


def test_tensors_of_other_shapes_in_other_files_are_ragged(tmp_path):
    arrays = [np.arange(6, dtype="int8").reshape(1, 2, 3), np.arange(6).reshape(1, 3, 2)]
    tensors = map(pa.FixedShapeTensorArray.from_numpy_ndarray, arrays)
    data = fb.open(write(tmp_path, {f"{n}.pq": {"t": t} for n, t in enumerate(tensors)}))
    assert rows(data) == [{"t": array[0].tolist()} for array in arrays]


@pytest.mark.parametrize("name", ["ray.data.arrow_tensor", "ray.data.arrow_tensor_v2"])
@pytest.mark.parametrize("dumps", [json.dumps, pickle.dumps])
@pytest.mark.parametrize("shape", [(300, 2), (1, 2, 3, 2)])
def test_rays_tensors_keep_their_shape(tmp_path, name, dumps, shape):
    wanted = np.arange(2 * np.prod(shape)).reshape(2, *shape)
    storage = pa.array(wanted.reshape(2, -1).tolist(), pa.large_list(pa.int64()))
    data = fb.open(write(tmp_path, {"a.pq": extension(storage, name, dumps(shape))}))
    assert np.array_equal(data.column("t"), wanted)


@pytest.mark.parametrize(
    ("name", "metadata", "axes"),
    [
        ("ray.data.arrow_variable_shaped_tensor", "2", (0, 1)),
        ("arrow.variable_shape_tensor", '{"permutation": [1, 0]}', (1, 0)),
    ],
)
def test_tensors_of_varying_shape_are_ragged(tmp_path, name, metadata, axes):
    arrays = [np.arange(6).reshape(2, 3), np.arange(4).reshape(4, 1)]
    parts = [{"data": array.ravel(), "shape": array.shape} for array in arrays]
    kind = pa.struct([("data", pa.list_(pa.int64())), ("shape", pa.list_(pa.int32(), 2))])
    storage = pa.array([*parts, {"data": [1], "shape": [2, 2]}], kind)
    data = fb.open(write(tmp_path, {"a.pq": extension(storage, name, metadata)}))
    assert [data[n]["t"].tolist() for n in (0, 1)] == [a.transpose(axes).tolist() for a in arrays]
    with pytest.raises(fb.DataError, match="shape does not fit its 1 values"):
        load(data, "t")


def test_a_tensor_whose_shape_cannot_be_read_is_flat_with_a_warning(tmp_path):
    table = extension(pa.array([[1, 2]]), "ray.data.arrow_tensor", "[2, -1]")
    with pytest.warns(UserWarning, match='"t" holds tensors whose shape cannot be read'):
        assert rows(fb.open(write(tmp_path, {"a.pq": table}))) == [{"t": [1, 2]}]
