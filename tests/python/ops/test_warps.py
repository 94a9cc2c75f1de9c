"""Rotations and affine warps give torchvision's pixels on Pillow images, and draw as it does."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

FILTERS = ("nearest", "bilinear", "bicubic")
MODES = [("rgb", "RGB"), ("gray", "L"), ("rgba", "RGBA")]


def fixed_warp(rng, channels):
    """An op whose ranges hold one number each: our name, torchvision's class and the arguments."""
    angle = rng.choice([0, 90, 180, -90, 45, 30, 360, *(rng.uniform(-400, 400) for _ in range(7))])
    arguments = {
        "degrees": (angle, angle),
        "interpolation": InterpolationMode(rng.choice(FILTERS)),
        "center": rng.choice([None, None, (0, 0), (rng.uniform(-5, 40), rng.randint(0, 30))]),
        "fill": rng.choice([0, 200, [rng.randrange(256) for _ in range(channels)]]),
    }
    if rng.random() < 0.5:
        return "random_rotation", v2.RandomRotation, {**arguments, "expand": rng.random() < 0.5}
    scale, x, y = (
        rng.choice([2, 0.4, rng.uniform(0.3, 3)]),
        rng.uniform(-50, 50),
        rng.randint(0, 40),
    )
    arguments["scale"] = rng.choice([None, (scale, scale)])
    arguments["shear"] = rng.choice([None, (x, x), (x, x, y, y)])
    return "random_affine", v2.RandomAffine, arguments


@pytest.mark.parametrize(("mode", "stored"), MODES)
def test_warps_are_exact(mode, stored):
    rng = random.Random(stored)
    sizes = [(37, 22), (30, 30), (20, 48), (1, 1), (2, 9)]
    images = [picture(*size, seed, stored) for seed, size in enumerate(sizes)]
    warps = [fixed_warp(rng, len(stored)) for _ in range(150)]
    photo = fb.field("image").decode_image(mode)
    columns = tuple(getattr(photo, name)(**arguments) for name, _, arguments in warps)
    batch = load([encoded(image) for image in images], columns)
    for column, (_, reference, arguments) in zip(batch, warps, strict=True):
        for pixels, image in zip(column, images, strict=True):
            expected = chw(reference(**arguments)(image))
            np.testing.assert_array_equal(pixels, expected, f"{image.size} {arguments}")


@pytest.mark.parametrize("interpolation", FILTERS[1:])
def test_sums_that_lie_on_a_whole_number_are_rounded_as_pillow_rounds_them(interpolation):
    rng, ramp = np.random.default_rng(0), np.add.outer(np.arange(90), 2 * np.arange(83))
    planes = [ramp, 255 * (ramp // 40 % 2), 100 + (rng.random(ramp.shape) < 0.1)]
    images = [Image.fromarray(np.dstack(planes).astype(np.uint8)), picture(300, 200)]
    warps = [
        {"degrees": (45, 45)},
        {"degrees": (90, 90)},
        {"degrees": (17, 17)},
        {"degrees": 0, "scale": (2, 2)},
        {"degrees": 0, "scale": (0.5, 0.5)},
        {"degrees": 0, "shear": (45, 45)},
        {"degrees": 0, "shear": (0, 0, 11, 11)},
    ]
    mode = InterpolationMode(interpolation)
    columns = tuple(PHOTO.random_affine(**warp, interpolation=mode) for warp in warps)
    for column, warp in zip(load(list(map(encoded, images)), columns), warps, strict=True):
        for pixels, image in zip(column, images, strict=True):
            expected = chw(v2.RandomAffine(**warp, interpolation=mode)(image))
            np.testing.assert_array_equal(pixels, expected, f"{warp}")


def test_geometry_may_come_before_and_after_a_warp():
    image = picture(90, 70)
    ours = PHOTO.resize(50).random_rotation((20, 20), "bilinear").random_horizontal_flip(1)
    ours = ours.random_affine((5, 5)).random_rotation((9, 9)).center_crop(40).resize(32)
    theirs = F.hflip(F.rotate(F.resize(image, 50), 20, InterpolationMode.BILINEAR))
    theirs = F.rotate(F.affine(theirs, 5, [0, 0], 1, [0, 0]), 9)
    theirs = F.resize(F.center_crop(theirs, 40), 32)
    np.testing.assert_array_equal(load([encoded(image)], ours)[0], chw(theirs))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_raw_image_is_never_blended(dtype):
    most = np.iinfo(dtype).max
    mask = Image.fromarray(np.random.default_rng(0).integers(0, most, (31, 40), dtype))
    ours = fb.field("image").decode_image("raw").random_rotation((33, 33), "bicubic", fill=255)
    np.testing.assert_array_equal(
        load([encoded(mask)], ours)[0], chw(mask.rotate(33, Image.NEAREST, fillcolor=255))
    )


def test_a_shift_is_by_whole_pixels():
    image = picture(10, 8)
    shifted = {
        chw(F.affine(image, 0, [x, y], 1, [0, 0])).tobytes()
        for x in range(-3, 4)
        for y in range(-1, 2)
    }
    batch = load(
        [encoded(image)] * 600, PHOTO.random_affine(0, (0.3, 0.125), None, None, "bilinear")
    )
    assert {pixels.tobytes() for pixels in batch} == shifted


def matrix_of(pixels):
    """The map from a warped ramp's places to the places that they show."""
    ys, xs = np.nonzero(pixels[2])
    places = np.stack([xs, ys, np.ones_like(xs)], 1)
    return np.linalg.lstsq(places, pixels[:2, ys, xs].T.astype(float))[0].ravel()


@pytest.mark.parametrize(
    ("name", "reference", "arguments"),
    [
        ("random_rotation", v2.RandomRotation, (40,)),
        ("random_rotation", v2.RandomRotation, ((10, 70),)),
        ("random_affine", v2.RandomAffine, (20, (0.1, 0.3), (0.7, 1.4), (-10, 20, 0, 15))),
        ("random_affine", v2.RandomAffine, (0, None, None, 25)),
    ],
)
def test_warps_draw_as_torchvision_does(name, reference, arguments):
    ys, xs = np.mgrid[:24, :32]
    ramp = Image.fromarray(np.stack([xs, ys, np.ones_like(xs)], -1).astype(np.uint8))
    ours = load([encoded(ramp)] * 1000, getattr(PHOTO, name)(*arguments))
    torch.manual_seed(0)
    theirs = [chw(reference(*arguments)(ramp)) for _ in range(1000)]
    ours, theirs = (np.round([matrix_of(each) for each in side], 6) for side in (ours, theirs))
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (PHOTO.random_rotation(-5), "degrees must be 0 or more"),
        (PHOTO.random_rotation((9, 3)), "from low to high"),
        (PHOTO.random_rotation(5, fill=(1, 2)), "fill has 2 levels"),
        (PHOTO.random_rotation(5, center=(1e300, 0)), "center must lie"),
        (PHOTO.to_float().random_rotation(5), "before to_float"),
        (PHOTO.random_affine(5, translate=(2, 0)), "translate must be"),
        (PHOTO.random_affine(5, scale=(0, 1)), "scale must be above 0"),
        (PHOTO.random_affine(5, shear=(1, 2, 3)), "1, 2 or 4 numbers"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.from_columns({"image": [b""]}), column)
