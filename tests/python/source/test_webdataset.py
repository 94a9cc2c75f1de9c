"""WebDataset tars, plain and compressed."""

import bz2
import gzip
import io
import lzma
import os
import random
import tarfile

import numpy as np
import pytest
import webdataset

import flatbatch as fb
from support.files import SHARED, needs_shared_data, write_files
from support.loading import load
from support.shards import NUMBERED, numbers_of, tar_of, write_numbered, write_tars


def as_webdataset_reads(paths):
    """Its own reader's samples, with its decoders for the types that flatbatch decodes too."""
    for sample in webdataset.WebDataset([str(path) for path in paths], shardshuffle=False):
        record = {"__key__": sample["__key__"]}
        for name, content in sample.items():
            if not name.startswith("__"):
                typed = name.removesuffix(".gz").split(".")[-1] in ("cls", "txt", "npy", "id")
                decoded = typed and webdataset.autodecode.Decoder([])({name: content})[name]
                record[name] = decoded if typed else content
        yield record


def assert_same(data, paths):
    expected = list(as_webdataset_reads(paths))
    assert len(data) == len(expected) > 0
    for place, record in enumerate(expected):
        own = {name: value for name, value in data[place].items() if value is not None}
        np.testing.assert_equal(own, record)


@needs_shared_data
@pytest.mark.parametrize("path", sorted(SHARED.glob("public/tar/*")), ids=lambda path: path.name)
def test_other_projects_tars_read_as_webdataset_reads_them(path):
    assert_same(fb.open(path), [path])


@pytest.mark.parametrize("ending", ["tar", "tar.gz"])
def test_its_writers_shards_give_its_readers_values(ending, tmp_path):
    def sample(n):
        values = {
            "cls": n - 3,
            "txt": f" größe {n}\n",
            "npy": np.arange(2 * n, dtype="f4").reshape(2, n),
        }
        values |= (
            {"meta.json": {"n": n}, "bin": os.urandom(511 + n)}
            if n % 2
            else {"txt.gz": "zip" * 999}
        )
        return {"__key__": f"{'földer/' * 5 * n}{n}", **values}

    write_tars(
        tmp_path, [[sample(n) for n in shard] for shard in ([1, 2, 3], [], [4], [5, 6])], ending
    )
    data = fb.open(tmp_path)
    assert_same(data, [path for path in sorted(tmp_path.iterdir()) if "0001" not in path.name])
    assert [data.fields[name] for name in ("cls", "txt", "npy")] == [
        "int64",
        "text",
        "float32[?, ?]",
    ]


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.filterwarnings("ignore:.*link", "ignore:.*no field in common")
def test_long_names_and_whole_compression_are_told_by_content(format, pack, tmp_path):
    link, folder = tarfile.TarInfo("link.txt"), tarfile.TarInfo("a.b")
    link.type, link.linkname, folder.type = tarfile.SYMTYPE, "elsewhere", tarfile.DIRTYPE
    long = "d" * 120 + "/" + "e" * 80
    members = [(folder, b""), (f"{long}.TXT", b"one"), (link, b""), (f"{long}.cls", b" 4\n")]
    members += [("README", b"no dot"), ("__meta__/x.txt", b""), ("./a.b/c.d.JPG", b"two")]
    (tmp_path / "a.tar").write_bytes(pack(tar_of(members, format)))
    assert_same(fb.open(tmp_path / "a.tar"), [tmp_path / "a.tar"])


def test_a_key_with_a_dot_is_explained_and_nothing_is_dropped(tmp_path):
    names = ["v1.0/a.jpg", "v1.0/a.cls", "v1.0/b 2.0.jpg", "v1.0/b 2.0.cls"]
    write_files(tmp_path, {"s.tar": tar_of([(name, b"1") for name in names])})
    data = fb.open(tmp_path)
    assert data.column("__key__").tolist() == ["v1.0/a", "v1.0/b 2"]
    with pytest.raises(fb.DataError, match=r's\.tar.*"v1.0/b 2".*"0.jpg", "0.cls".*first dot'):
        load(data, "jpg")
    assert load(data, fb.field("jpg", "0.jpg")).tolist() == [b"1", b"1"]


def test_macos_litter_splits_no_record_and_joined_tars_lose_none(tmp_path):
    member = tarfile.TarInfo("d/a.txt")
    member.pax_headers = {"SCHILY.xattr.com.apple.x": "x" * 9000}
    first = tar_of([("d/._a.txt", b"x"), (member, b"a"), ("d/._a.cls", b"x"), ("d/a.cls", b"1")])
    write_files(tmp_path, {"s.tar": first + tar_of([("b.txt", b"b")]), "._s.tar": b"junk"})
    assert list(fb.open(tmp_path)) == [
        {"txt": "a", "cls": 1, "__key__": "d/a"},
        {"txt": "b", "cls": None, "__key__": "b"},
    ]


def test_patterns_lists_and_globs_name_shards_in_their_order(tmp_path, monkeypatch):
    write_numbered("webdataset", tmp_path, [1] * 12)
    monkeypatch.setenv("WDS_ROOT", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for path, expected in [
        ("s-{0008..0010}.tar", [8, 9, 10]),
        ("s-00{1,0}{1..0}.tar", [11, 10, 1, 0]),
        ("s-000{1..5..2}.tar::${ROOT}/s-{0000,00{10,11}}.tar", [1, 3, 5, 0, 10, 11]),
        ("s-001*.tar", [10, 11]),
        ([tmp_path / "s-0004.tar", "s-000[12].tar"], [4, 1, 2]),
    ]:
        assert fb.open(path).column("cls").tolist() == expected
    for path, error in [
        ("s-{0010..0012}.tar", "s-0012.tar does not exist"),
        ("t-*.tar", "nothing matches"),
        ("s-{0..99999}{0..99999}.tar", "stands for more than"),
        ("pipe:cat s-0000.tar", "is a command"),
        ([], "empty"),
    ]:
        with pytest.raises(fb.Error, match=error):
            fb.open(path)


def test_an_ambiguous_folder_lists_the_choices(tmp_path):
    write_files(tmp_path, {"0.tar": tar_of([("a.cls", b"1")]), "0.parquet": b"PAR1"})
    with pytest.raises(fb.SpecError, match=r'format="parquet".*format="webdataset" for 0.tar'):
        fb.open(tmp_path)
    assert len(fb.open(tmp_path, "webdataset")) == 1
    with pytest.raises(fb.SpecError, match='Did you mean "samples_per_shard"'):
        fb.open(tmp_path, "webdataset", sample_per_shard=1)


def test_bad_records_are_named_and_others_of_their_shard_stand_in(tmp_path):
    first = [("a.cls", b"1"), ("b.cls", b"two")]
    second = [("c.cls", b"3"), ("c.CLS", b"3"), ("d.cls", b"4")]
    data = fb.open(write_files(tmp_path, {"0.tar": tar_of(first), "1.tar": tar_of(second)}))
    with pytest.raises(fb.DataError, match=r'0.tar, key "b".*"two", not a whole number'):
        load(data, "cls")
    with pytest.warns(UserWarning) as warned:
        assert load(data, "cls", on_error="skip").tolist() == [1, 1, 4, 4]
        assert load(data.select([3, 1, 2, 0]), "cls", on_error="skip").tolist() == [4, 1, 4, 1]
    assert "two members" in str(warned[1].message)


WHOLE = tar_of([(f"{n}.bin", bytes(2000)) for n in range(3)], tarfile.USTAR_FORMAT)
HUGE = tarfile.TarInfo("a.bin")
HUGE.size = 1 << 60


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:4000], "cut short in a member of 2000 bytes, at byte 4000"),
        (WHOLE[:2700], "cut short in a header"),
        (WHOLE[:2570] + b"!" + WHOLE[2571:], "damaged header, at byte 2560"),
        (gzip.compress(WHOLE)[:-20], "cannot unpack"),
        (b"<html>" * 200, "is no tar"),
        (b"", "hold no records"),
        (HUGE.tobuf(tarfile.GNU_FORMAT) + WHOLE, "cut short"),
        (HUGE.tobuf(tarfile.PAX_FORMAT) + WHOLE, "cut short"),
        (tar_of([("a" * 5000 + ".txt", b"")]), "name of over 4096"),
        (tar_of([(f"a.{n}.jpg", b"") for n in range(1100)]), "(?s)over 1024 fields.*first dot"),
    ],
    ids=range(10),
)
def test_a_damaged_tar_is_refused_with_its_name_and_place(content, message, tmp_path):
    with pytest.raises(fb.DataError, match=message) as raised:
        fb.open(write_files(tmp_path, {"bad.tar": content}) / "bad.tar")
    assert "bad.tar" in str(raised.value)


def test_a_tar_that_was_never_closed_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="s.tar lacks the end"):
        assert len(fb.open(write_files(tmp_path, {"s.tar": WHOLE[:5120]}))) == 2


def test_a_gzip_bomb_stops_at_the_cache_limit(tmp_path, cache):
    bomb = io.BytesIO()
    with gzip.open(bomb, "wb", 1) as file:
        file.write(HUGE.tobuf(tarfile.GNU_FORMAT) + bytes(30_000_000))
    with pytest.raises(fb.DataError, match=r"b.tar.gz.*cache_limit is 4.0 MiB"):
        fb.open(write_files(tmp_path, {"b.tar.gz": bomb.getvalue()}), cache_limit="4MiB")
    assert not list(cache.glob("shards/*.fb*"))


def test_random_damage_is_an_error_or_harmless(tmp_path):
    whole, rng = tar_of([("é" * 90 + f"{n}.txt", b"text") for n in range(3)]), random.Random(0)
    for trial in range(150):
        content = bytearray(whole[:7200])
        content[rng.randrange(6000)] = rng.choice(b"\0\xff0179 x")
        (tmp_path / f"{trial}.tar").write_bytes(content)
        try:
            assert len(list(fb.open(tmp_path / f"{trial}.tar"))) == 3
        except fb.DataError as error:
            assert f"{trial}.tar" in str(error)


def test_a_changed_tar_is_noticed_in_use_and_indexed_again(tmp_path):
    data = fb.open(write_numbered("webdataset", tmp_path, [2, 2]))
    assert data[3]["cls"] == 3
    write_numbered("webdataset", tmp_path, [1, 5])
    with pytest.raises(fb.DataError, match=r"s-0001.tar has changed"):
        data[3]
    assert fb.open(tmp_path).column("cls").tolist() == list(range(6))


def test_open_files_are_bounded_and_nothing_is_written_beside_the_data(tmp_path):
    data = fb.open(write_numbered("webdataset", tmp_path, [1] * 400))
    before = len(os.listdir("/proc/self/fd"))
    with fb.Loader(data, NUMBERED, 16, shuffle=True, tensors="numpy") as loader:
        assert sorted(numbers_of(loader)) == list(range(400))
        assert len(os.listdir("/proc/self/fd")) - before <= 140
    assert len(list(tmp_path.iterdir())) == 400
