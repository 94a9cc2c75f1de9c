"""Files, .npy, JSON and lists, against NumPy and Python's json."""

import io
import json
import math

import numpy as np
import pytest

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import load

X = fb.field("x")
DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
# More records than a type is fitted to.
EARLY = 40


def run(rows, expr, **options):
    return load(fb.from_columns({"x": rows}), {"y": expr}, **options)["y"]


def lists(rows, expr):
    return [row.tolist() for row in run(rows, expr)]


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def dumps(*values):
    return [json.dumps({"k": value}) for value in values]


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_files_give_numpys_arrays(dtype):
    array = (np.arange(60).reshape(3, 4, 5) % 7 * 9).astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    arrays = [array, swapped, np.asfortranarray(array), np.asfortranarray(swapped), array[:, :0]]
    files = [npy(each, version) for each in arrays for version in [(1, 0), (2, 0), (3, 0)]]
    # A byte after each file leaves the next one unaligned.
    for got, file in zip(run([file + b"\0" for file in files], X.decode_npy()), files, strict=True):
        np.testing.assert_array_equal(got, np.load(io.BytesIO(file)).astype(dtype), strict=True)


def test_npy_arrays_are_ragged_until_they_are_given_a_shape():
    files = [npy(np.ones((2, 3)))] * 3
    assert isinstance(run(files, X.decode_npy()), fb.Ragged)
    assert run(files, X.decode_npy().cast("float32", (2, 3))).shape == (3, 2, 3)
    assert run([npy(np.int16(7))], X.decode_npy()).tolist() == [7]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (npy(np.array([{}], object)), "never unpickled"),
        (npy(np.zeros(2, [("a", "i4")])), "structured"),
        (npy(["text"]), "strings"),
        (npy([1j]), "complex"),
        (npy(np.zeros(2, "M8[s]")), "the dtype <M8"),
        (npy(np.zeros(9))[:-1], "cut short"),
        (npy(np.zeros(9))[:30], "cut short"),
        (npy(np.zeros(9)).replace(b"(9,)", b"(-9)"), "damaged"),
        (npy(np.zeros(9)).replace(b"(9,), }" + b" " * 18, b"(" + b"9" * 19 + b",0),}"), "cut"),
        (b"PK\3\4", "npz"),
        (b"", "not a .npy"),
    ],
    ids=range(11),
)
def test_a_bad_npy_file_is_refused_in_words(file, words):
    with pytest.raises(fb.DataError, match=f"decode_npy.*record 1.*{words}"):
        run([npy(np.zeros(1)), file], X.decode_npy())


def test_a_later_array_of_another_type_is_refused_until_it_is_cast():
    early = [npy(np.float32([1, 2]))] * EARLY
    with pytest.raises(fb.DataError, match=r"(?s)record 40.*float64\[1\].*cast\(dtype\)"):
        run([*early, npy([0.1])], X.decode_npy())
    assert lists([*early, npy([0.1])], X.decode_npy().cast("float64"))[-2:] == [[1, 2], [0.1]]
    with pytest.raises(fb.DataError, match=r"cast\(dtype, shape="):
        run([*early, npy([[3], [4]])], X.decode_npy().cast("int8"))
    assert run([*early, npy([[3], [4]])], X.decode_npy().cast("int8", 2))[-1].tolist() == [3, 4]


@pytest.mark.parametrize("options", [{}, {"indent": 2, "ensure_ascii": False}])
def test_json_values_are_those_of_pythons_json(options):
    records = [
        {
            "skip": {"n": ['"}]', {"\\": []}]},
            "n": n,
            'é"\n😀': text,
            "f": f,
            "in": {"boxes": [[n, 1.5]] * (n % 3), "ok": n > 0},
        }
        for n, text, f in [
            (0, "", 1),
            (-(2**40), 'a\\"\t\b\f\r/\0', 1e-300),
            (7, "é😀\u2028", -math.inf),
        ]
    ]
    data = fb.from_columns({"x": [json.dumps(r, **options).encode("utf-8-sig") for r in records]})
    doc = X.parse_json()
    columns = doc["n"], doc['é"\n😀'], X["f"], doc["in"]["boxes"], doc["in"]["ok"], doc["skip"]
    n, text, f, boxes, ok, skip = load(data, columns)
    np.testing.assert_array_equal(n, [r["n"] for r in records], strict=True)
    np.testing.assert_array_equal(f, [r["f"] for r in records], strict=True)
    np.testing.assert_array_equal(ok, [False, False, True], strict=True)
    assert text == [r['é"\n😀'] for r in records]
    assert [row.tolist() for row in boxes] == [r["in"]["boxes"] for r in records]
    assert [json.loads(row) for row in skip] == [r["skip"] for r in records]


def test_json_oddities_are_read_as_python_reads_them():
    assert run(['{"k": 1, "k": 2}'], X["k"]).tolist() == [2]
    assert np.isnan(run(dumps(math.nan), X["k"])).all()
    assert run(dumps("a\ud83d\u0041"), X["k"]) == ["a\ufffdA"]
    assert run(dumps(["a", "b", "c"]), X["k"][1]) == ["b"]
    assert run(dumps([1, 2, 3]), X["k"][-1]).tolist() == [3]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        '{"k": 1,}',
        "{'k': 1}",
        '{"k": 01}',
        '{"k": 1.}',
        '{"k": "\\x"}',
        '{"k": 1} 2',
        '{"k": "\\u+123"}',
        '{"k": tru}',
        '{"k" 1}',
        '{"k": "é',
        "[1 2]",
    ],
)
def test_what_pythons_json_refuses_is_refused(text):
    with pytest.raises(json.JSONDecodeError):
        json.loads(text)
    with pytest.raises(fb.DataError, match=r"parse_json.*record 0.*not valid.*byte \d"):
        run([text], X.parse_json()["k"])


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"[" * 100_000, "128 levels"),
        ('{"k": 1}'.encode("utf-16"), "UTF-16"),
        ('{"k": "é"}'.encode("latin-1"), "not UTF-8"),
        (b"[1]", "not an object"),
        (b'{"other": 1}', 'key "k" is missing'),
        (b'{"k": [[1], [2, 3]]}', "differ in length"),
    ],
    ids=range(6),
)
def test_json_that_gives_no_value_says_why(file, words):
    with pytest.raises(fb.DataError, match=words):
        run([file], X["k"])


@pytest.mark.parametrize(
    ("early", "later", "dtype"),
    [
        (1, 2.5, "float32"),
        (True, 2, "int8"),
        (1, 2**63, "uint64"),
        (0.5, 2**60 + 1, "int64"),
        (1, "17", "int32"),
        ("17", 1, "int32"),
        ([1], [0.5], "float64"),
    ],
)
def test_a_later_json_value_of_another_type_is_refused_until_it_is_cast(early, later, dtype):
    rows = dumps(*[early] * EARLY, later)
    with pytest.raises(fb.DataError, match=r"(?s)record 40.*cast\(dtype\)"):
        run(rows, X.parse_json()["k"])
    got = run(rows, X.parse_json()["k"].cast(dtype))[-1]
    np.testing.assert_array_equal(got, np.array(later).astype(dtype), strict=True)


def test_a_value_that_is_cast_and_also_used_bare_is_both():
    value = X["k"]
    bare, cast = load(fb.from_columns({"x": dumps(1, 2)}), (value, value.cast("float16")))
    assert (bare.dtype, cast.dtype) == (np.int64, np.float16)


def test_missing_json_values_are_filled():
    rows = [*dumps(*[3] * EARLY, None), "{}", "null"]
    assert run(rows, X.parse_json()["k"].fill_missing(-1))[-4:].tolist() == [3, -1, -1, -1]
    assert np.isnan(run(rows, X.parse_json()["k"].fill_missing(math.nan))[-3:]).all()
    assert run(["{}"] * EARLY + dumps("late"), X["k"].fill_missing('"'))[-2:] == ['"', "late"]
    assert lists(dumps(None, [[1, 2]]), X["k"].fill_missing([])) == [[], [[1, 2]]]
    assert run(dumps([1]), X["k"][5].fill_missing(9)).tolist() == [9]
    late = dumps(*[3] * EARLY, None, 0.5)
    assert run(late, X["k"].fill_missing(0).cast("float32"))[-2:].tolist() == [0, 0.5]


def test_missing_arrays_and_bytes_are_filled():
    rows = dumps(None, [1, 2])
    dense = X["k"].cast("float16", 2)
    assert run(rows, dense.fill_missing(7)).tolist() == [[7, 7], [1, 2]]
    assert run(rows, dense.fill_missing(np.array([np.inf, 4]))).tolist() == [[np.inf, 4], [1, 2]]
    assert lists(rows, X["k"].parse_list("int8").fill_missing([])) == [[], [1, 2]]
    assert run([""], X.read_file().fill_missing(b"\0\xff")) == [b"\0\xff"]


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (X.fill_missing(0), "cannot stand for text"),
        (X.cast("int8").fill_missing(""), "cannot stand for int8"),
        (X.cast("int8").fill_missing(0.5), "0.5 does not fit int8"),
        (X.cast("uint8").fill_missing(-1), "-1 does not fit uint8"),
        (X.cast("int8", 2).fill_missing([1, 2, 3]), r"cannot stand for int8\[2\]"),
        (X.parse_list("int8").fill_missing(0), "shape varies"),
        (X.decode_npy(), "read_file"),
        (X.cast("int8")["k"], "takes JSON"),
        (X.cast("int8", 2)[2], "no row 2"),
        (X.read_file("/no/such/folder"), "not a folder"),
    ],
)
def test_a_misused_op_is_refused_when_the_loader_is_made(expr, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.from_columns({"x": ["1"]}), {"y": expr})


def test_lists_are_read_however_they_were_written():
    import torch

    array = np.array([3, -10, 200])
    written = [str(array), repr(array), repr(array.astype("i2")), repr(array.astype(float))]
    written += [repr(list(array)), repr(torch.tensor(array).double()), str(array * 1e0)]
    written += ["[3, -10, 200]", "3,-10,200", " 3 -10\t200\r\n", "(3, -10, 200,)", "3;-10;2e2"]
    written += ["3|-10|200", "{3,-10,200}", "['3', '-10', '200']"]
    assert lists(written, X.parse_list("int64")) == [array.tolist()] * len(written)
    short = ["[]", "", "()", repr(np.zeros(0, int)), "(1,)", "1", "[True]"]
    assert lists(short, X.parse_list(int)) == [[]] * 4 + [[1]] * 3
    assert lists([4, 5], X.parse_list("uint8")) == [[4], [5]]


def test_nested_lists_are_arrays():
    array = np.array([[[0.5, np.nan]], [[-np.inf, 1e-5]]])
    written = ["[]", str(array), repr(array), str(array.tolist()), repr(list(array))]
    empty, *rows = run(written, X.parse_list("float64"))
    assert empty.shape == (0, 0, 0)
    for row in rows:
        np.testing.assert_array_equal(row, array, strict=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[1, 2.5]", "2.5 does not fit int8"),
        ("[1, 128]", "128 does not fit int8"),
        ("[1, cat]", '"cat" is not a number'),
        (str(np.zeros(2000, int)), r"\.\.\."),
        ("1,5; 2,5", "separated both"),
        ("1,,2", "where a number belongs"),
        ("[1, 2)", "where a number belongs"),
        ("[1, 2", "closing bracket"),
        ("range(3)", "not a number"),
        ("[[1], [2, 3]]", "differ"),
        ("[1, []]", "differ"),
        ("[[], 1]", "differ"),
        ("[" * 100_000, "32 levels"),
        ("array(" * 100_000, "32 levels"),
    ],
    ids=range(14),
)
def test_a_bad_list_is_refused_in_words(text, words):
    with pytest.raises(fb.DataError, match=f"parse_list.*record 0.*{words}"):
        run([text], X.parse_list("int8"))


def test_read_file_reads_what_a_name_or_a_number_names(tmp_path, monkeypatch):
    (tmp_path / "7.bin").write_bytes(b"seven")
    assert run(["7", str(tmp_path / "7")], X.read_file(tmp_path, ".bin")) == [b"seven"] * 2
    assert run([7], X.read_file(tmp_path, ".bin")) == [b"seven"]
    monkeypatch.chdir(tmp_path)
    assert run(dumps("7.bin"), X["k"].read_file()) == [b"seven"]


def test_a_missing_file_is_named_and_can_be_skipped(tmp_path):
    (tmp_path / "here").write_bytes(b"!")
    with pytest.raises(fb.DataError, match=f"record 0.*{tmp_path}/gone does not exist"):
        run(["gone", "here"], X.read_file(tmp_path))
    with pytest.warns(UserWarning, match="gone"):
        assert run(["gone", "here"], X.read_file(tmp_path), on_error="skip") == [b"!"] * 2


def test_photos_by_path_have_the_folders_pixels_and_get_checkpoints(photos, cache):
    folder = fb.open(photos).select(range(6))
    paths = fb.from_columns({"x": folder.column("path").tolist()})
    crop = X.read_file(photos).decode_image().random_resized_crop(24)
    passes = [load(paths, {"y": crop})["y"] for _ in range(2)]
    assert any("checkpoints" in str(file) and file.is_file() for file in cache.rglob("*"))
    expected = load(folder, {"y": fb.field("image").decode_image().random_resized_crop(24)})["y"]
    np.testing.assert_array_equal(passes, [expected] * 2)


def test_two_files_of_one_name_keep_their_checkpoints_apart(tmp_path, cache):
    pair = {f"{seed}/a": encoded(picture(300, 300, seed), "JPEG", quality=95) for seed in (0, 1)}
    write_files(tmp_path, pair)
    crops = tuple(X.read_file(tmp_path / side).decode_image().center_crop(8) for side in "01")
    load(fb.from_columns({"x": ["a"]}), crops)
    assert len(list((cache / "checkpoints").glob("?" * 16))) == 2


def test_a_missing_image_is_filled_once_its_size_is_fixed(photos):
    image = X.read_file(photos).decode_image()
    got = run(["", "class0/00.jpg"], image.resize((5, 7)).fill_missing(51).to_float())
    assert got.shape == (2, 3, 5, 7) and (got[0] == np.float32(0.2)).all() and got[1].std() > 0
    with pytest.raises(fb.SpecError, match="fixes the image's size"):
        run([""], image.fill_missing(0))


@pytest.mark.parametrize("content", [b"not a picture", None])
def test_a_file_that_is_read_and_cannot_be_decoded_is_named(content, photos, tmp_path):
    whole = next(photos.rglob("*.jpg")).read_bytes()
    (tmp_path / "17.jpg").write_bytes(content or whole[: len(whole) // 2])
    image = fb.field("id").read_file(tmp_path, ".jpg").decode_image().resize(8)
    with pytest.raises(fb.DataError, match=r"record 0: .*/17\.jpg: the file"):
        load(fb.from_columns({"id": [17]}), image)


@pytest.mark.parametrize("parsed", [True, False])
@pytest.mark.parametrize("stored", [str, str.encode])
def test_many_keys_of_one_object_equal_pythons(stored, parsed):
    """From the third key on, a long object or list is read through an index."""
    keys = [f"k{n}" for n in range(40)] + ["é", 'a"b', "🐈", ""]
    texts = []
    for row in range(40):
        members = {key: row * 100 + n for n, key in enumerate(keys)} | {"all": [*range(row, 200)]}
        text = json.dumps(members, ensure_ascii=row % 2, indent=row % 3 or None)
        texts.append(f' {{"k39": -1, {text[1:-1]}, "k38": {-row}}} ')
    wanted = list(map(json.loads, texts))
    field = fb.field("json").parse_json() if parsed else fb.field("json")
    columns = {f"key {key}": field[key] for key in keys}
    items, places = field["all"], [0, 1, 2, 3, 150, -1, -160]
    columns |= {f"item {place}": items[place] for place in places}
    absent = {"absent": field["k40"], "beyond": items[200], "before": items[-201]}
    columns |= {name: expr.fill_missing(-7) for name, expr in absent.items()}
    got = load(fb.from_columns({"json": list(map(stored, texts))}), columns)
    for key in keys:
        assert got[f"key {key}"].tolist() == [each[key] for each in wanted]
    for place in places:
        assert got[f"item {place}"].tolist() == [each["all"][place] for each in wanted]
    assert {value for name in absent for value in got[name].tolist()} == {-7}
