"""NumPy's files give what numpy.load does."""

import gzip
import io
import json
import os
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import load
from support.sites import files_of

RNG = np.random.default_rng(0)
X = RNG.random((70, 3, 5)).astype(np.float32)
Y = RNG.integers(0, 9, 70)
WRITERS = {
    "stored": np.savez,
    "compressed": np.savez_compressed,
}


def assert_gives(data, field, wanted):
    """By each way that a row is read: in a batch, through an op, alone, and in a window."""
    wanted = wanted.astype(wanted.dtype.newbyteorder("="))
    columns = {"copied": field, "computed": fb.field(field).cast(wanted.dtype), "index": "_index"}
    batch = load(data, columns, shuffle=True)
    assert_array_equal(batch["copied"], wanted[batch["index"]], strict=True)
    assert_array_equal(batch["computed"], wanted[batch["index"]], strict=True)
    assert_array_equal(data[-1][field], wanted[-1])
    assert_array_equal(data.windows(len(data) - 1)[1][field], wanted[1:], strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(70,), (70, 1), (70, 3, 5), (3, 1400), (4, 0)])
@pytest.mark.parametrize("dtype", ["?", "u1", "<i2", ">u4", "i8", "f2", ">f4", ">f8"])
def test_a_file_has_a_record_for_each_row(dtype, shape, order, tmp_path):
    array = RNG.integers(0, 2 if dtype == "?" else 200, shape).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    assert_gives(fb.open(tmp_path / "a.npy"), "value", array)


def test_a_large_array_in_fortran_order_is_transposed_in_blocks(tmp_path):
    array = np.arange(1_300_000, dtype=np.int32).reshape(3250, 8, 50, order="F")
    np.save(tmp_path / "a.npy", array)
    assert_array_equal(fb.open(tmp_path / "a.npy").column("value"), array)


def test_several_files_of_every_kind_are_one_dataset(tmp_path):
    parts = np.split(X, [10, 10, 25, 40, 55])
    np.save(tmp_path / "0.npy", parts[0])
    np.save(tmp_path / "1.npy", parts[1])
    np.save(tmp_path / "2.npy", np.asfortranarray(parts[2]))
    with gzip.open(tmp_path / "3.npy.gz", "wb") as file:
        np.save(file, parts[3])
    for number, version in ((4, (2, 0)), (5, (3, 0))):
        with open(tmp_path / f"{number}.npy", "wb") as file:
            np.lib.format.write_array(file, parts[number], version)
    for path in (tmp_path, tmp_path / "*", sorted(tmp_path.iterdir())):
        assert_gives(fb.open(path), "value", X)
    np.save(tmp_path / "0.npy", parts[0].astype(">f4"))
    assert_gives(fb.open(tmp_path), "value", X)
    assert_gives(
        fb.concat([fb.open(tmp_path / "2.npy")] * 2), "value", np.tile(parts[2], (2, 1, 1))
    )


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_an_archive_has_a_field_for_each_member(write, tmp_path):
    write(tmp_path / "a.npz", x=X[:30], y=Y[:30], **{"f.order": np.asfortranarray(X[:30])})
    write(tmp_path / "b.npz", **{"f.order": X[30:]}, y=Y[30:], x=X[30:])
    data = fb.open(tmp_path)
    assert data.fields == {"x": "float32[3, 5]", "y": "int64", "f.order": "float32[3, 5]"}
    for field, wanted in (("x", X), ("y", Y), ("f.order", X)):
        assert_gives(data, field, wanted)
    assert (
        len(list(fb.Loader(data, "y", 7, sampler=fb.BalancedSampler("y"), tensors="numpy"))) == 10
    )
    assert len(fb.open((tmp_path / "a.npz").rename(tmp_path / "unnamed"))) == 30


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_members_of_different_lengths_are_chosen_by_name(write, tmp_path):
    images = RNG.integers(0, 256, (9, 28, 28), np.uint8)
    members = {"x_train": images[:6], "y_train": Y[:6], "x_test": images[6:], "y_test": Y[6:9]}
    write(path := tmp_path / "mnist.npz", **members, version=3)
    with pytest.raises(fb.SpecError, match=r'fields=\["x_train", "y_train"\]'):
        fb.open(path)
    with pytest.raises(fb.SpecError, match='Did you mean "x_test"'):
        fb.open(path, fields=["x_tests"])
    for split, wanted in (("train", images[:6]), ("test", images[6:])):
        data = fb.open(path, fields=[f"x_{split}", f"y_{split}"])
        crops = load(data, fb.field(f"x_{split}").center_crop(20))
        assert_array_equal(crops[:, 0], wanted[:, 4:24, 4:24])


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("shape", [(20,), (20, 2)])
@pytest.mark.parametrize("order", "CF")
def test_a_structured_array_has_its_own_fields(align, shape, order, tmp_path):
    point = [("x", ">f4"), ("flag", "?")]
    fields = [("id", "u1"), (("Title", "größe"), "<f8", (2, 3)), ("at", point), ("path", point, 3)]
    array = np.zeros(shape, np.dtype(fields, align=align), order=order)
    parts = {"id": array["id"], "größe": array["größe"]}
    parts |= {f"{a}.{b}": array[a][b] for a in ("at", "path") for b in ("x", "flag")}
    for part in parts.values():
        part[:] = RNG.integers(0, 3, part.shape)
    np.save(tmp_path / "a.npy", array)
    data = fb.open(tmp_path / "a.npy")
    assert list(data.fields) == list(parts) and set(data[0]["at"]) == {"x", "flag"}
    for name, part in parts.items():
        assert_gives(data, name, part)
    assert list(fb.open(tmp_path / "a.npy", fields=["at"]).fields) == ["at.x", "at.flag"]
    np.savez(tmp_path / "a.npz", t=array)
    assert_gives(fb.open(tmp_path / "a.npz"), "t.path.x", parts["path.x"])


def test_strings_times_and_complex_numbers(tmp_path):
    words = ["", "a", "Crème 東京 🐈", "Ā\0Ā"]
    members = {
        "text": np.array(words),
        "big": np.array(words, ">U12"),
        "bytes": np.array([b"", b"a\0b", b"\xff", b"cd"]),
        "pairs": np.array([words, words[::-1]]).T,
        "day": np.arange("2020-01-01", "2020-01-05", dtype="M8[D]"),
        "z": np.array([1 + 2j, 3j, -1, 0], ">c8"),
        "raw": np.frombuffer(b"a\0b\0c\0d\0", "V2"),
    }
    np.savez(tmp_path / "a.npz", **members)
    np.savez(tmp_path / "b.npz", **members | {"text": np.array(list("wxyz"))})
    data = fb.open(tmp_path)
    assert list(data.column("text")) == [*words, *"wxyz"] and list(data.column("big")) == words * 2
    assert list(data.column("bytes"))[:4] == members["bytes"].tolist()
    assert json.loads(data[1]["pairs"]) == members["pairs"][1].tolist()
    assert list(data.column(fb.field("pairs")[1]))[:4] == words[::-1]
    assert data[3]["day"] == 18265 and data[0]["z"].tolist() == [1, 2] and data[1]["raw"] == b"b\0"
    assert json.loads(data.windows(2)[1]["text"]) == words[1:3]


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_pickle_is_never_loaded(tmp_path):
    objects = np.array([Tripwire(str(tmp_path / "loaded"))] * 70)
    np.save(tmp_path / "a.npy", objects)
    np.save(tmp_path / "b.npy", np.rec.fromarrays([Y, objects]))
    np.savez(tmp_path / "c.npz", x=X, names=objects, version=2)
    for name, options in (("a.npy", {}), ("b.npy", {}), ("c.npz", {"fields": ["names"]})):
        with pytest.raises(fb.DataError, match=rf"{name}.*never unpickled"):
            fb.open(tmp_path / name, **options)
    with pytest.warns(UserWarning, match='"names" holds Python objects.*"version" is one value'):
        assert list(fb.open(tmp_path / "c.npz").fields) == ["x"]
    assert not fb.open(tmp_path / "c.npz", fields=["x"])._warnings
    assert not (tmp_path / "loaded").exists()


def header(descr="<f4", shape=(2**40, 8)):
    file = io.BytesIO()
    described = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, described)
    return file.getvalue() + bytes(64)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (header(), r"states the shape \[1099511627776, 8\].*but it holds 64"),
        (header(shape=(2**62, 2**62, 4)), "no file could hold"),
        (header([("a", "<f8", (2**61,))], (1,)), "no file could hold"),
        (header("<x", (1,)), "unknown dtype"),
        (header("<f16", (1,)), "has the dtype <f16"),
        (header(shape=()), "has no rows"),
        (header()[:40], "cut short"),
        (header().replace(b"shape", b"shapo"), "header is damaged"),
        (b"", "does not begin as"),
    ],
    ids=range(9),
)
def test_a_bad_header_is_refused_at_once(content, message, tmp_path):
    (tmp_path / "a.npy").write_bytes(content)
    with pytest.raises(fb.DataError, match=rf"a\.npy: .*{message}"):
        fb.open(tmp_path / "a.npy")
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content)
    with pytest.raises(fb.DataError, match=rf'a\.npz: .*"x".*({message}|not a .npy)'):
        fb.open(tmp_path / "a.npz")


def test_damage_to_an_archive_is_an_error(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", x=RNG.integers(0, 256, (99, 999), np.uint8))
    content = bytearray(path.read_bytes())
    path.write_bytes(content[:-30])
    with pytest.raises(fb.DataError, match="archive is damaged"):
        fb.open(path)
    content[90_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(fb.DataError, match=r"a\.npz.*checksum"):
        load(fb.open(path), "x", on_error="skip")


def test_files_that_disagree_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", X[:, :2])
    with pytest.raises(fb.DataError, match=r"b\.npy: a row .* float32\[2, 5\](.|\n)*decode_npy"):
        fb.open(tmp_path)
    np.savez(tmp_path / "c.npz", x=X)
    with pytest.raises(fb.DataError, match=r'c\.npz: it has the fields \["x"\]'):
        fb.open([tmp_path / "a.npy", tmp_path / "c.npz"])


def test_arrays_that_were_saved_after_the_first_are_warned_of(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.save(file, X)
        np.save(file, X)
    with pytest.warns(UserWarning, match="bytes after its array"):
        assert len(fb.open(tmp_path)) == len(X)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("name", ["stats.npy", "model.bin"])
def test_arrays_beside_another_dataset_do_not_change_its_format(name, tmp_path):
    stray = {name: header(shape=(2, 8))}
    assert list(fb.open(write_files(tmp_path / "t", stray | {"a.csv": b"n\n1"})).fields) == ["n"]
    photos = write_files(tmp_path / "p", stray | {"cat/a.png": encoded(picture(2, 2, 0))})
    assert fb.open(photos).classes == ["cat"]


@pytest.mark.parametrize("column", ["value", fb.field("value").cast("float64")])
def test_a_file_that_is_saved_again_under_a_loader_is_an_error(column, tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones((50_000, 8), np.float32))
    loader = fb.Loader(fb.open(path), column, 64, shuffle=True, prefetch=0, tensors="numpy")
    batches = iter(loader)
    assert next(batches).all()
    np.save(path, np.zeros((1, 8), np.float32))
    with pytest.raises(fb.DataError, match=r"a\.npy has changed since"):
        next(batches)


def test_remote_files_give_the_same_rows(site, tmp_path):
    np.save(tmp_path / "0.npy", X[:30])
    np.save(tmp_path / "1.npy", np.asfortranarray(X[30:]))
    for name, write in WRITERS.items():
        write(tmp_path / f"{name}.npz", x=X, y=Y)
    url = site(files_of({file.name: file.read_bytes() for file in tmp_path.glob("*.np?")})).url
    assert_gives(fb.open(url + "/{0..1}.npy"), "value", X)
    for name in WRITERS:
        assert_gives(fb.open(f"{url}/{name}.npz"), "y", Y)
