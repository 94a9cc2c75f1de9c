"""fix_length, random_gain and gaussian_noise, on arrays."""

import math

import numpy as np
import pytest

import flatbatch as fb
from support.loading import load
from support.simd import output_at_every_level

X = fb.field("x")


def run(rows, expr, **options):
    return load(fb.from_columns({"x": rows}), expr, **options)


def distance(draws, cdf):
    """Kolmogorov's statistic, scaled so that a true sample passes 2 once in 1,500 times."""
    draws = np.sort(np.ravel(draws))
    return np.abs(cdf(draws) - (np.arange(len(draws)) + 0.5) / len(draws)).max() * len(draws) ** 0.5


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("axis", [0, 1, -1, -3])
@pytest.mark.parametrize("crop", ["start", "center"])
def test_fix_length_cuts_and_pads_any_axis(dtype, axis, crop):
    rng, rows, expected = np.random.default_rng(0), [], []
    for length in (0, 1, 5, 6, 7, 13):
        row = rng.integers(1, 100, (length, 2, 3)).astype(dtype)
        start = max(length - 6, 0) // 2 if crop == "center" else 0
        fixed = np.concatenate([row[start:], np.zeros((6, 2, 3), dtype)])[:6]
        rows.append(np.moveaxis(row, 0, axis))
        expected.append(np.moveaxis(fixed, 0, axis))
    for got, wanted in zip(run(rows, X.fix_length(6, crop, axis)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_random_crop_is_any_window_with_the_same_chance():
    got = run(
        np.tile(np.arange(14).repeat(2).reshape(14, 2), (5000, 1, 1)), X.fix_length(10, axis=0)
    )
    starts = got[:, 0, 0]
    assert (got == (starts[:, None] + np.arange(10))[..., None]).all()
    assert np.abs(np.bincount(starts) - [1000] * 5).max() < 110


@pytest.mark.parametrize(("db", "low", "high"), [(6, -6, 6), ((-20, -3), -20, -3)])
def test_gain_is_uniform_in_decibels(db, low, high):
    got = run(np.tile(np.float32([1, -0.5]), (4000, 1)), X.random_gain(db))
    assert (got[:, 1] == got[:, 0] * -0.5).all()
    assert distance(20 * np.log10(got[:, 0]), lambda x: (x - low) / (high - low)) < 2


def test_noise_is_normal_and_white():
    noise = (run(np.ones((4, 1, 80_001), np.float32), X.gaussian_noise(0.25))[:, 0] - 1) * 4
    assert distance(noise, np.vectorize(lambda x: (1 + math.erf(x / 2**0.5)) / 2)) < 2
    assert 760 < (np.abs(noise) > 3).sum() < 970
    for values in (noise, noise**2 - 1):
        for lag in range(1, 130):
            assert abs((values[:, lag:] * values[:, :-lag]).mean() / values.var()) < 0.008
    assert np.abs(np.corrcoef(noise) - np.eye(4)).max() < 0.015


def test_each_clip_draws_its_sigma_from_a_range():
    got = run(np.zeros((300, 4000), np.float32), X.gaussian_noise((0.1, 0.5)))
    assert distance(got.std(1), lambda x: (x - 0.1) / 0.4) < 2


@pytest.mark.parametrize("expr", [X.random_gain(6, p=0.3), X.gaussian_noise(1, p=0.3)])
def test_p_is_the_share_of_clips_that_change(expr):
    assert 0.27 < (run(np.ones((4000, 3), np.float32), expr) != 1).any(1).mean() < 0.33


def test_noise_is_the_same_at_every_simd_level():
    program = (
        "import flatbatch as fb, numpy as np;"
        "data = fb.from_columns({'x': np.ones((1, 999), 'f')});"
        "[x] = fb.Loader(data, fb.field('x').gaussian_noise(1), tensors='numpy');"
        "print(x.tobytes().hex())"
    )
    here = run(np.ones((1, 999), "f"), X.gaussian_noise(1))
    assert output_at_every_level(program).decode().strip() == here.tobytes().hex()


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (X.fix_length(0), "1 or more"),
        (X.fix_length(4, axis=1), "no axis 1"),
        (X.fix_length(4, axis=-2), "no axis -2"),
        (X.fix_length(4, "centre"), 'Did you mean "center"'),
        (X.random_gain((3, 1)), "low <= high"),
        (X.random_gain(3, p=2), "from 0 to 1"),
        (X.gaussian_noise(-1), "0 or more"),
        (fb.field("_index").gaussian_noise(1), "takes float32"),
    ],
)
def test_wrong_arguments_are_refused_at_once(expr, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.from_columns({"x": np.ones((2, 9), np.float32)}), expr)
