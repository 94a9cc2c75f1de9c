"""cast, shape, multi_hot and random_replace, against NumPy and torch."""

import numpy as np
import pytest
import torch

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

X = fb.field("x")
WHOLE = [np.dtype(name) for name in ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"]]
DTYPES = [np.dtype(name) for name in ["?", "f2", "f4", "f8"]] + WHOLE


def run(rows, expr, **options):
    return load(fb.from_columns({"x": rows}), {"y": expr}, **options)["y"]


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_values_that_fit_are_cast_as_numpy_casts_them(source):
    rows = np.random.default_rng(0).uniform(-0.9, 127.9, (2, 700)).astype(source)
    got = load(fb.from_columns({"x": rows}), tuple(X.cast(dtype) for dtype in DTYPES))
    for column, dtype in zip(got, DTYPES, strict=True):
        np.testing.assert_array_equal(column, rows.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", WHOLE, ids=str)
def test_whole_numbers_fit_up_to_their_limits_and_no_further(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert run([str(least), str(most)], X.cast(dtype)).tolist() == [least, most]
    assert run([float(least)], X.cast(dtype)).tolist() == [least]
    beyond = [[str(least - 1)], [str(most + 1)], np.float32([most + 1]), [np.nan], [-np.inf]]
    beyond += [np.uint64([most + 1])] if most < 2**63 else [np.int8([-1])]
    for rows in beyond:
        with pytest.raises(fb.DataError, match=f"cast.*record 0.*does not fit {dtype}"):
            run(rows, X.cast(dtype))


@pytest.mark.parametrize("source", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_sixteen_bit_floats_round_as_torch_does(source):
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32)
    ties = np.concatenate([bits & 0xFFFF0000 | 0x8000, bits & 0xFFFFE000 | 0x1000, bits])
    floats = torch.from_numpy(ties.view(np.float32)).double()
    rows = torch.stack([floats, floats * (1 + 2**-40), floats * (1 - 2**-40)]).to(source)
    dtypes = torch.float16, torch.bfloat16, torch.float32
    got = load(fb.from_columns({"x": rows}), tuple(map(X.cast, dtypes)), tensors="torch")
    for column, dtype in zip(got, dtypes, strict=True):
        torch.testing.assert_close(column, rows.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_every_float16_is_widened_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[None]
    got = run(halves, X.cast("float32"))
    np.testing.assert_array_equal(got, halves.astype(np.float32), strict=True)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(halves))


def test_bytes_are_read_as_little_endian_values():
    embedding = np.arange(12, dtype="<f2").reshape(3, 4)
    data = fb.from_columns({"x": [b"?", embedding.tobytes()]}).select([1])
    columns = X.cast("float16", (3, 4)), X.cast("float16", (-1, 4)), X.cast("float16")
    dense, rows, flat = load(data, columns)
    np.testing.assert_array_equal(dense, embedding[None], strict=True)
    np.testing.assert_array_equal(rows[0], embedding, strict=True)
    np.testing.assert_array_equal(flat[0], embedding.ravel(), strict=True)
    with pytest.raises(fb.DataError, match="3 bytes are not a whole number of int16"):
        run([b"abc"], X.cast("int16"))


def test_a_shape_makes_a_column_dense_and_is_held_to():
    ragged = [np.zeros((2, 3)), np.zeros((1, 6)), np.zeros((3, 2)), np.zeros((1, 1))]
    data, fixed = fb.from_columns({"x": ragged}), {"y": X.cast("int8", (2, 3))}
    assert load(data.select([0, 1]), fixed)["y"].shape == (2, 2, 3)
    assert run(np.zeros((1, 2, 3)), X.cast("int8", (-1, 2))).shape == (1, 3, 2)
    for record, words in [(2, "does not transpose"), (3, r"\[1, 1\], which does not fit \[2, 3\]")]:
        with pytest.raises(fb.DataError, match=words):
            load(data.select([record]), fixed)


@pytest.mark.parametrize("shape", [(4,), (-1, 4), (-1, -1), (-2, 3), (0, -1), (2**62, 2**62)])
def test_a_shape_that_can_never_fit_is_refused_at_once(shape):
    with pytest.raises(fb.SpecError, match=r"cast.*shape"):
        fb.Loader(fb.from_columns({"x": np.zeros((1, 6))}), {"y": X.cast("int8", shape)})


def test_the_text_of_a_number_is_parsed():
    assert run([" 007\n", "-1e2", "True"], X.cast("int16")).tolist() == [7, -100, 1]
    with pytest.raises(fb.DataError, match='"1,5" is not a number'):
        run(["1,5"], X.cast("float32"))


def test_an_image_is_cast_with_its_channels_first():
    image = picture(13, 9)
    got = load([encoded(image)], {"y": PHOTO.cast("int64", (3, 9, 13))}, channels_last=True)["y"]
    np.testing.assert_array_equal(got[0], chw(image).astype(np.int64), strict=True)


def test_shape_gives_extents_and_decodes_no_pixel_of_a_jpeg():
    whole = encoded(picture(200, 120), "JPEG")
    shape = PHOTO.shape()
    columns = shape, PHOTO.resize(60).shape(), shape[-1]
    got = load([whole[: len(whole) // 2]], columns)
    assert [column.tolist() for column in got] == [[[3, 120, 200]], [[3, 60, 100]], [200]]
    shapes = run([np.zeros((2, 3)), np.zeros((0, 1))], X.shape())
    np.testing.assert_array_equal(shapes, [[2, 3], [0, 1]], strict=True)


def test_multi_hot_marks_each_label():
    got = run(["[0, 2, 2]", "[]"], X.parse_list("int32").multi_hot(3))
    np.testing.assert_array_equal(got, np.float32([[1, 0, 1], [0, 0, 0]]), strict=True)
    assert run([1], X.multi_hot(2)).tolist() == [[0, 1]]
    for label in (-1, 3):
        with pytest.raises(fb.DataError, match=f"label {label} is not from 0 to 2"):
            run([label], X.multi_hot(3))
    with pytest.raises(fb.SpecError, match="parse_list"):
        run(["[1]"], X.multi_hot(3))


def test_random_replace_takes_whole_values_as_often_as_asked():
    rows = run(np.ones((4000, 3), np.float16), X.random_replace(0, 0.25))
    assert set(rows.sum(1).tolist()) == {0, 3}
    assert abs((rows[:, 0] == 0).mean() - 0.25) < 0.03
    assert set(run(["caption"] * 50, X.random_replace("", 0.5))) == {"", "caption"}


def test_random_replace_gives_numbers_arrays_and_bytes():
    ragged = [[1], [2, 3]]
    assert [row.tolist() for row in run(ragged, X.random_replace(-4, 1))] == [[-4], [-4, -4]]
    assert [row.tolist() for row in run(ragged, X.random_replace([7, 8], 1))] == [[7, 8]] * 2
    null = torch.randn(2, 3).bfloat16()
    got = run(torch.zeros(1, 2, 3).bfloat16(), X.random_replace(null, 1), tensors="torch")
    assert torch.equal(got[0], null)
    assert run([b"a"], X.random_replace(b"\xff", 1)) == [b"\xff"]


def test_one_random_replace_serves_datasets_of_different_dtypes():
    expr = X.random_replace(3, 1)
    assert run([1.5], expr).tolist() == run(np.uint8([1]), expr).tolist() == [3]


@pytest.mark.parametrize("channels_last", [False, True])
def test_random_replace_works_on_images_before_and_after_floats(channels_last):
    files = [encoded(picture(40, 30, seed), "JPEG") for seed in range(12)]
    small, blank = PHOTO.resize((9, 11)), np.arange(297.0).reshape(3, 9, 11)
    normal = small.normalize(0.5, 0.25)
    cases = [
        (small, small.random_replace(200, 0.5), 200),
        (normal, PHOTO.random_replace(255, 0.5).resize((9, 11)).normalize(0.5, 0.25), 2),
        (normal, small.to_float().random_replace(0, 0.5).normalize(0.5, 0.25), -2),
        (normal, normal.random_replace(0, 0.5), 0),
        (normal, normal.random_replace(-1.25, 0.5), -1.25),
        (normal, normal.random_replace(blank, 0.5), blank),
    ]
    for plain, replacing, value in cases:
        kept, got = load(files, (plain, replacing), channels_last=channels_last)
        same, replaced = (got == kept).all((1, 2, 3)), np.isclose(got, value).all((1, 2, 3))
        assert (same ^ replaced).all() and 0 < replaced.sum() < len(files)


@pytest.mark.parametrize("source", ["f4", "f8", "u1", "i8"])
@pytest.mark.parametrize("shape", [(), (3,), (5, 3)])
def test_standardize_is_numpys_arithmetic(source, shape):
    rows = np.random.default_rng(0).uniform(0, 200, (40, *shape)).astype(source)
    for mean, std in [(4.5, 0.3), ([1, 2, 3], 7), (-1, [0.5, 2, 9])][: 3 if shape else 1]:
        wanted = (rows.astype("f8") - mean) / std
        for dtype in "float32", "float16":
            got = run(rows, X.standardize(mean, std, dtype))
            np.testing.assert_array_equal(got, wanted.astype(dtype), strict=True)


def test_standardize_takes_the_features_of_a_table(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,10\n3,\n5,30\n")
    expr = fb.features(["a", "b"]).fill_missing([0, 20]).standardize([3, 20], [2, 10])
    assert load(fb.open(tmp_path / "t.csv"), expr).tolist() == [[-1, -1], [0, 0], [1, 1]]


def test_standardize_checks_the_last_axis_of_each_record():
    rows = [np.full((1, 2), 3.0), np.full((2, 2), 5.0)]
    assert run(rows, X.standardize([1, 3], 2))[1].tolist() == [[2, 1], [2, 1]]
    with pytest.raises(fb.DataError, match="2 means and 1 deviations for a last axis of 3"):
        run([np.zeros(2), np.zeros(3)], X.standardize([1, 3], 2))
    for rows in np.zeros((2, 3)), np.zeros(2):
        with pytest.raises(fb.SpecError, match="2 means and 1 deviations"):
            run(rows, X.standardize([1, 3], 2))
    with pytest.raises(fb.SpecError, match="std cannot be 0"):
        run([1.0], X.standardize(0, 0))


def test_standardize_and_normalize_name_each_other():
    with pytest.raises(fb.SpecError, match="use standardize"):
        run(np.zeros((2, 1, 4, 9), "f4"), X.normalize(0, 1))
    with pytest.raises(fb.SpecError, match="Use normalize"):
        load([encoded(picture(8, 8))], PHOTO.standardize(0, 1))
    for arithmetic in lambda: X / 1000, lambda: "query: " + X:
        with pytest.raises(TypeError, match="standardize"):
            arithmetic()


def test_a_mask_that_is_dropped_is_warned_of():
    masked = np.ma.array([0, 1], mask=[False, True])
    with pytest.warns(UserWarning, match="mask is dropped"):
        fb.from_columns({"x": masked})
    with pytest.warns(UserWarning, match="mask is dropped"):
        fb.range(2).select(masked)
