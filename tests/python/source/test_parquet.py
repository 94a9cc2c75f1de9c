"""Parquet files are read as pyarrow reads them."""

import datetime
import decimal
import json
import random
import re
import threading
import warnings
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import flatbatch as fb
from support.files import SHARED, needs_shared_data
from support.loading import TRAIN, load
from support.tables import assert_reads_as, mixed

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

PUBLIC = sorted([*SHARED.glob("public/parquet/*.parquet"), *SHARED.glob("written/hf_*/*.parquet")])


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def shards_in(cache):
    return [file for file in cache.glob("shards/*") if file.stat().st_size > 1000]


@pytest.fixture
def served(tmp_path):
    """The address of ``tmp_path`` on the loopback, and the sizes of what has been sent from it."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = tmp_path / self.path.lstrip("/")
            if not file.is_file():
                return self.send_error(404)
            whole, asked = file.read_bytes(), re.findall(r"\d+", self.headers.get("Range", ""))
            start, last = map(int, asked or (0, len(whole) - 1))
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", str(last + 1 - start))
            self.send_header("Content-Range", f"bytes {start}-{last}/{len(whole)}")
            self.send_header("ETag", f'"{file.stat().st_mtime_ns}"')
            self.end_headers()
            if self.command == "GET":
                sent.append(last + 1 - start)
                self.wfile.write(whole[start : last + 1])

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", sent
        server.shutdown()


@needs_shared_data
@pytest.mark.parametrize("file", PUBLIC, ids=lambda file: file.stem)
def test_other_writers_files_give_pyarrows_values_from_a_disk_and_a_server(file, tmp_path, served):
    table = pq.read_table(file)
    assert_reads_as(fb.open(file), table)
    (tmp_path / "file.parquet").symlink_to(file)
    assert_reads_as(fb.open(f"{served[0]}/file.parquet"), table, most=30)


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_every_codec_and_kind_of_page_gives_pyarrows_values(tmp_path, codec, version, dictionary):
    table, file = pa.table(mixed(blob=900)), tmp_path / "a.parquet"
    pages = {"data_page_size": 64, "write_batch_size": 7, "dictionary_pagesize_limit": 9000}
    options = {"compression": codec, "data_page_version": version, "use_dictionary": dictionary}
    with pq.ParquetWriter(file, table.schema, write_page_checksum=True, **pages, **options) as out:
        for start, rows in [(0, 0), (0, 1), (1, 70), (71, 0), (71, 49)]:
            out.write_table(table.slice(start, rows))
    assert_reads_as(fb.open(file), table)


def test_delta_and_split_encodings_are_read(tmp_path):
    columns = {name: mixed(700)[name] for name in ["id", "real", "word", "blob"]}
    names = [
        "DELTA_BINARY_PACKED",
        "BYTE_STREAM_SPLIT",
        "DELTA_BYTE_ARRAY",
        "DELTA_LENGTH_BYTE_ARRAY",
    ]
    options = {"use_dictionary": False, "column_encoding": dict(zip(columns, names, strict=True))}
    assert_reads_as(fb.open(write(tmp_path / "a.parquet", columns, **options)), pa.table(columns))


def test_numbers_keep_their_dtypes(tmp_path):
    whole = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
    columns = {name: np.array([np.iinfo(name).min, np.iinfo(name).max], name) for name in whole}
    columns |= {f"float{bits}": np.array([-0.1, 7], f"float{bits}") for bits in [16, 32, 64]}
    columns["bool"] = np.array([True, False])
    data = fb.open(write(tmp_path / "a.parquet", columns))
    for name, values in columns.items():
        np.testing.assert_array_equal(data.column(name), values, strict=True)


@pytest.mark.parametrize("old", [False, True])
def test_times_are_counts_of_their_unit_and_decimals_are_floats(tmp_path, old):
    amounts = [decimal.Decimal("-12.34"), decimal.Decimal("0.07")]
    columns = {
        "at": pa.array([-5, 1_700_000_000_123_456], pa.timestamp("us")),
        "day": [datetime.date(1969, 12, 31), datetime.date(1970, 2, 1)],
        **{f"d{digits}": pa.array(amounts, pa.decimal128(digits, 2)) for digits in [5, 12, 30]},
    }
    options = {"use_deprecated_int96_timestamps": old, "store_decimal_as_integer": old}
    data = fb.open(write(tmp_path / "a.parquet", columns, **options))
    unit = 1000 if old else 1
    assert data.column("at").tolist() == [-5 * unit, 1_700_000_000_123_456 * unit]
    assert data.column("day").tolist() == [-1, 31]
    for name in ["d5", "d12", "d30"]:
        assert data.column(name).tolist() == [-12.34, 0.07]


def test_fixed_size_lists_are_dense_and_other_lists_are_ragged(tmp_path):
    box = pa.list_(pa.float32(), 2)
    columns = {
        "dense": pa.array([[[1, 2]], [[3, 4]]], pa.list_(box, 1)),
        "boxes": pa.array(
            [{"xy": []}, {"xy": [[1, 2], [3, 4]]}], pa.struct([("xy", pa.list_(box))])
        ),
        "same": [[1, 2], [3, 4]],
    }
    data = fb.open(write(tmp_path / "a.parquet", columns))
    assert data.column("dense").shape == (2, 1, 2)
    assert data.column("boxes.xy").shapes.tolist() == [[0, 2], [2, 2]]
    assert isinstance(data.column("same"), fb.Ragged)


def test_lists_that_are_no_array_raise_and_can_be_had_as_json(tmp_path):
    rows = [[[1], [2]], [[1, 2], [3]], [[None]]]
    file = write(tmp_path / "a.parquet", {"x": rows})
    assert fb.open(file).select([0]).column("x")[0].tolist() == rows[0]
    for row in [1, 2]:
        with pytest.raises(fb.DataError, match=rf"(?s)a.parquet, row {row} .*as_json=\[\"x\"\]"):
            fb.open(file).select([row]).column("x")
    assert list(map(json.loads, fb.open(file, as_json=["x"]).column("x"))) == rows


def test_a_string_that_is_not_utf8_is_a_bad_record(tmp_path):
    data = fb.open(
        write(tmp_path / "a.parquet", {"x": pa.array([b"a", b"\xff"]).view(pa.string())})
    )
    assert data[0] == {"x": "a"}
    with pytest.raises(fb.DataError, match=r"row 1 .*UTF-8"):
        data.column("x")


def test_hugging_faces_features_give_classes_shapes_and_media(tmp_path, photos):
    datasets = pytest.importorskip("datasets")
    files = sorted(photos.glob("*/*"))[:2]
    features = {
        "coarse": datasets.ClassLabel(names=["x", "y"]),
        "label": datasets.ClassLabel(names=["zebra", "ant"]),
        "grid": datasets.Array2D((2, 3), "uint8"),
        "image": datasets.Image(decode=False),
    }
    grids = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    images = [
        {"bytes": files[0].read_bytes(), "path": "a.jpg"},
        {"bytes": None, "path": str(files[1])},
    ]
    columns = {"coarse": [0, 0], "label": [1, -1], "grid": grids, "image": images}
    made = datasets.Dataset.from_dict(columns, datasets.Features(features))
    made.to_parquet(tmp_path / "a.parquet")
    data = fb.open(tmp_path)
    assert (data.classes, data.column("label").tolist()) == (["zebra", "ant"], [1, -1])
    np.testing.assert_array_equal(data.column("grid"), grids, strict=True)
    assert data.column("image").tolist() == [file.read_bytes() for file in files]
    assert data[0]["image.path"] == "a.jpg"


def test_paths_start_from_their_own_files_folder(tmp_path):
    for folder in "ab":
        media = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
        images = pa.array([{"path": "x.bin"}, {"path": "gone.bin"}], media)
        write(tmp_path / folder / "0.parquet", {"image": images})
        (tmp_path / folder / "x.bin").write_text(folder)
    data = fb.open(tmp_path)
    for column in ["image", fb.field("image.path").read_file()]:
        assert data.select([0, 2]).column(column).tolist() == [b"a", b"b"]
    with pytest.raises(fb.DataError, match=r'"gone.bin" is not a file'):
        data.column("image")


@pytest.mark.parametrize(
    ("codec", "dictionary", "unpacked"),
    [("none", False, 0), ("none", True, 0), ("snappy", True, 6)],
)
def test_photos_give_a_folders_bytes_and_only_compressed_ones_are_copied(
    tmp_path, photos, cache, codec, dictionary, unpacked
):
    folder = fb.open(photos)
    for part in range(2):
        records = [folder[row] for row in range(20 * part, 20 * part + 20)]
        columns = {
            "image": [{"bytes": record["image"], "path": record["path"]} for record in records],
            "label": [record["label"] for record in records],
        }
        options = {"compression": codec, "use_dictionary": dictionary, "row_group_size": 8}
        write(tmp_path / f"train-{part}.parquet", columns, **options)
    before, data = sorted(tmp_path.rglob("*")), fb.open(tmp_path)
    assert data.column("label").tolist() == folder.column("label").tolist()
    assert not shards_in(cache)
    assert data.column("image").tolist() == folder.column("image").tolist()

    def crops(photos):
        return load(photos.select([0, 39]), {"x": TRAIN})["x"]

    first, second = crops(data), crops(data)
    assert any(file.stat().st_size for file in cache.glob("checkpoints/*"))
    np.testing.assert_array_equal(first, crops(folder))
    np.testing.assert_array_equal(first, second)
    assert len(shards_in(cache)) == unpacked
    assert sum(file.stat().st_size for file in cache.glob("index/*")) < 50_000
    assert sorted(tmp_path.rglob("*")) == before
    if not unpacked:
        orders = [load(one, {"i": "_index"}, shuffle=True)["i"].tolist() for one in [data, folder]]
        assert orders[0] == orders[1]


def test_a_remote_file_opens_from_its_footer_and_is_fetched_by_row_group(tmp_path, served):
    blobs = [random.Random(row).randbytes(50_000) for row in range(40)]
    write(tmp_path / "a.parquet", {"blob": blobs, "id": range(40)}, row_group_size=4)
    address, sent = served
    data = fb.open(f"{address}/a.parquet")
    assert len(sent) == 1 and sent.pop() < 70_000
    assert [data[row] for row in [13, 14]] == [{"blob": blobs[row], "id": row} for row in [13, 14]]
    assert len(sent) == 1 and sent.pop() < 210_000
    assert fb.open(f"{address}/a.parquet")[12]["id"] == 12 and not sent
    assert fb.open(f"{address}/a.parquet", columns=["id"]).column("id").tolist() == list(range(40))
    assert sum(sent) < 80_000


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_a_changed_file_is_noticed(tmp_path, codec):
    def rewrite(byte, size):
        columns = {"blob": [bytes([byte + row]) * size for row in range(4)], "id": [byte] * 4}
        return write(tmp_path / "a.parquet", columns, compression=codec)

    data = fb.open(rewrite(1, 30_000))
    assert data[0] == {"blob": b"\1" * 30_000, "id": 1}
    cached = fb.field("blob").cache()
    assert data.column(cached)[0] == b"\1" * 30_000
    file = rewrite(2, 31_000)
    with pytest.raises(fb.Error, match=r"a.parquet has changed"):
        data[0]
    assert fb.open(file)[0] == {"blob": b"\2" * 31_000, "id": 2}
    assert fb.open(file).column(cached)[0] == b"\2" * 31_000


def test_files_are_joined_by_name_and_a_conflict_names_both_types(tmp_path):
    write(tmp_path / "0.parquet", {"a": [1], "b": [None], "c": [[]]})
    write(tmp_path / "1.parquet", {"c": [["x"]], "b": ["text"], "d": [0.5]})
    assert list(fb.open(tmp_path)) == [
        {"a": 1, "b": None, "c": "[]", "d": None},
        {"a": None, "b": "text", "c": '["x"]', "d": 0.5},
    ]
    write(tmp_path / "2.parquet", {"a": ["one"], "b": ["more"]})
    with pytest.raises(fb.DataError, match=r'2.parquet: its column "a" is text, .* it is int64'):
        fb.open(tmp_path)
    assert [record["b"] for record in fb.open(tmp_path, columns=["b"])] == [None, "text", "more"]
    with pytest.raises(fb.SpecError, match='no column "bb"'):
        fb.open(tmp_path, columns=["bb"])


def test_an_epoch_passes_through_a_cache_smaller_than_the_data(tmp_path, cache):
    blobs = [random.Random(row).randbytes(2000) for row in range(400)]
    file = write(tmp_path / "a.parquet", {"blob": blobs, "id": range(400)}, row_group_size=10)
    data = fb.open(file, cache_limit=250_000)
    with fb.Loader(data, ("id", "blob"), 8, shuffle=True, lanes=2, tensors="numpy") as loader:
        seen = [pair for ids, values in loader for pair in zip(ids.tolist(), values, strict=True)]
    assert sorted(seen) == list(enumerate(blobs)) != seen
    assert 0 < sum(shard.stat().st_size for shard in shards_in(cache)) <= 250_000


def test_many_files_come_in_the_order_of_their_names(tmp_path):
    for file in range(150):
        write(tmp_path / f"{file:03}.parquet", {"x": [b"%03d" % file * 200]}, compression="none")
    assert fb.open(tmp_path).column("x").tolist() == [b"%03d" % file * 200 for file in range(150)]


@pytest.mark.parametrize("name", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet"])
def test_a_folder_of_several_splits_warns_with_a_pattern_that_works(tmp_path, name):
    for split in ["train", "test"]:
        write(tmp_path / name.format(split), {"split": [split]})
    with pytest.warns(UserWarning, match="splits train and test") as caught:
        assert len(fb.open(tmp_path)) == 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(fb.open(str(caught[0].message).split('"')[1])) == [{"split": "train"}]


@pytest.mark.parametrize("size", [10, 40_000])
def test_a_damaged_chunk_is_named_and_spares_the_rest(tmp_path, size):
    columns = {"id": range(6), "blob": [random.Random(row).randbytes(size) for row in range(6)]}
    options = {"row_group_size": 3, "write_page_checksum": True, "use_dictionary": False}
    file = write(tmp_path / "a.parquet", columns, **options)
    chunk, content = pq.read_metadata(file).row_group(1).column(1), bytearray(file.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 1] ^= 1
    file.write_bytes(content)
    with warnings.catch_warnings(record=True):
        data = fb.open(file)
    assert data.column("id").tolist() == list(range(6))
    assert data.select(range(3)).column("blob").tolist() == columns["blob"][:3]
    place = f'a.parquet: row group 1, column "blob": the page at byte {chunk.data_page_offset}'
    with pytest.raises(fb.DataError, match=f"{place}: its checksum"):
        data.column("blob")


def framed(footer):
    return b"PAR1" + bytes(40) + footer + len(footer).to_bytes(4, "little") + b"PAR1"


HUGE = b"\x80\x80\x80\x80\x80\x40"
ROOT_NODE, INT_NODE = b"\x48\x01r\x15\x02\x00", b"\x15\x02\x25\x00\x18\x01x\x00"
HUGE_GROUP = b"\x19\x1c\x3c\x56" + HUGE + b"\x26\x10\x26\x08\x00\x00\x26" + HUGE + b"\x00"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut short"),
        (framed(b"\x00")[:-1], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PAR1\xff\xff\xff\x7fPAR1", "claims 2147483647 bytes"),
        (framed(b"\x29\xfc" + HUGE + b"\x00"), "ends too early"),
        (framed(b"\x1c" * 100_000), "not valid Thrift"),
        (framed(b"\x29\xfc\xe9\x07" + ROOT_NODE * 1000 + INT_NODE + b"\x00"), "64 levels"),
        (
            framed(b"\x29\x2c" + ROOT_NODE + INT_NODE + b"\x29\x1c" + HUGE_GROUP + b"\x00"),
            "claims 1099511627776 values",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_file_or_a_huge_claim_is_refused(tmp_path, content, cause):
    (tmp_path / "a.parquet").write_bytes(content)
    with pytest.raises(fb.DataError, match=f"(?s)a.parquet.*{cause}"):
        fb.open(tmp_path / "a.parquet")


@pytest.mark.filterwarnings("ignore:.*column chunks")
@pytest.mark.parametrize(("codec", "version"), [("none", "1.0"), ("none", "2.0"), ("lz4", "1.0")])
def test_seeded_damage_gives_values_or_an_error_that_names_the_file(tmp_path, codec, version):
    options = {"compression": codec, "data_page_version": version, "write_statistics": False}
    options |= {"use_dictionary": ["blob", "real"], "column_encoding": {"word": "DELTA_BYTE_ARRAY"}}
    columns = mixed(12) | {"large": [bytes([row]) * 300 for row in range(12)]}
    clean, rng, refused = (
        write(tmp_path / "clean", columns, **options).read_bytes(),
        random.Random(0),
        0,
    )
    for trial in range(100):
        content, file = bytearray(clean), tmp_path / f"{trial}.parquet"
        for _ in range(rng.randrange(1, 4)):
            content[rng.randrange(len(content))] = rng.choice([0, 0x7F, 0xFF, rng.randrange(256)])
        file.write_bytes(content)
        try:
            list(fb.open(file))
        except fb.DataError as error:
            assert file.name in str(error)
            refused += 1
    assert refused > 15
