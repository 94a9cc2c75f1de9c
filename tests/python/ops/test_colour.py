"""Colour ops give torchvision's pixels on Pillow images, and draw as it does."""

import collections
import io
import itertools
import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import flatbatch as fb
from support.draws import assert_drawn_from, murky, same_frequencies
from support.images import chw, encoded, picture
from support.loading import PHOTO, draw, load
from support.simd import output_at_every_level

MODES = [("rgb", "RGB"), ("gray", "L"), ("rgba", "RGBA")]
SIZES = [(83, 51), (32, 8), (5, 6)]
ADJUST = {
    "brightness": F.adjust_brightness,
    "contrast": F.adjust_contrast,
    "saturation": F.adjust_saturation,
    "hue": F.adjust_hue,
}


def one(image, column):
    return load([encoded(image)], column)[0]


@pytest.mark.parametrize(("mode", "stored"), MODES)
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_each_factor_of_a_jitter_is_exact(name, mode, stored):
    factors = [0, 0.1, 0.5, 1, 1.2, 2, 99.7, 1e30, *np.random.default_rng(0).uniform(0, 2, 25)]
    images = [picture(*size, 1, stored) for size in SIZES]
    photo = fb.field("image").decode_image(mode)
    columns = tuple(photo.color_jitter(**{name: (factor, factor)}) for factor in factors)
    for factor, column in zip(factors, load(list(map(encoded, images)), columns), strict=True):
        for pixels, image in zip(column, images, strict=True):
            np.testing.assert_array_equal(pixels, chw(ADJUST[name](image, factor)), f"{factor}")


def test_hue_and_grey_are_exact_for_every_colour():
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(1, 4096, 4096, 4)[..., :3]
    x, image = fb.field("x"), Image.fromarray(colours[0])
    hue, grey = load(
        fb.from_columns({"x": colours}), (x.color_jitter(hue=(0.3, 0.3)), x.grayscale())
    )
    assert np.array_equal(hue[0], chw(F.adjust_hue(image, 0.3)))
    assert np.array_equal(grey[0], chw(image.convert("L")))


@pytest.mark.parametrize("size", [(67, 40), (5, 6)])
def test_every_turn_of_the_hue_is_exact(size):
    image, turns = picture(*size), np.linspace(-0.5, 0.5, 300, dtype=np.float32).tolist()
    batch = load([encoded(image)], tuple(PHOTO.color_jitter(hue=(turn, turn)) for turn in turns))
    for turn, column in zip(turns, batch, strict=True):
        np.testing.assert_array_equal(column[0], chw(F.adjust_hue(image, turn)))


def test_a_jitter_takes_every_order_equally_often():
    image, amounts = picture(20, 12), dict(zip(ADJUST, (1.375, 0.625, 1.75, 0.125), strict=True))
    results = []
    for order in itertools.permutations(ADJUST):
        result = image
        for name in order:
            result = ADJUST[name](result, amounts[name])
        results.append(chw(result).tobytes())
    jitter = PHOTO.color_jitter(**{name: (amount, amount) for name, amount in amounts.items()})
    counts = collections.Counter(row.tobytes() for row in load([encoded(image)] * 1200, jitter))
    assert len(set(results)) == 24 and set(counts) == set(results)
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "reference", "arguments"),
    [
        ("color_jitter", v2.ColorJitter, {"brightness": 1.5}),
        ("color_jitter", v2.ColorJitter, {"contrast": (0.2, 0.9)}),
        ("color_jitter", v2.ColorJitter, {"saturation": 0.4}),
        ("color_jitter", v2.ColorJitter, {"hue": 0.1}),
        ("gaussian_blur", v2.GaussianBlur, {"kernel_size": 3}),
        ("random_grayscale", v2.RandomGrayscale, {}),
        ("random_solarize", v2.RandomSolarize, {"threshold": 60}),
        ("random_invert", v2.RandomInvert, {}),
        ("random_posterize", v2.RandomPosterize, {"bits": 3}),
        ("random_autocontrast", v2.RandomAutocontrast, {}),
        ("random_adjust_sharpness", v2.RandomAdjustSharpness, {"sharpness_factor": 2}),
        ("random_photometric_distort", v2.RandomPhotometricDistort, {}),
    ],
)
def test_amounts_are_drawn_as_torchvision_draws_them(name, reference, arguments):
    image = Image.new("RGB", (3, 3), (0, 30, 10))
    image.putpixel((1, 1), (60, 100, 20))
    ours = load([encoded(image)] * 1000, getattr(PHOTO.center_crop(3), name)(**arguments))
    ours = ours[:, :, 1, 1]
    torch.manual_seed(0)
    theirs = [reference(**arguments)(image).getpixel((1, 1)) for _ in range(1000)]
    assert np.ptp(ours[:, 0]) > 10
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-3


@pytest.mark.parametrize(
    "column",
    [
        PHOTO.color_jitter((2, 3), p=0.3),
        PHOTO.gaussian_blur(3, 1, p=0.3),
        PHOTO.random_grayscale(0.3),
        PHOTO.random_solarize(0, 0.3),
        PHOTO.random_erasing(0.3),
        PHOTO.random_invert(0.3),
        PHOTO.random_posterize(2, 0.3),
        PHOTO.random_autocontrast(0.3),
        PHOTO.random_equalize(0.3),
        PHOTO.random_adjust_sharpness(2, 0.3),
    ],
)
def test_p_is_the_share_of_images_that_change(column):
    image = murky()
    changed = sum((row != chw(image)).any() for row in draw(column, image, 1000))
    assert stats.binomtest(changed, 1000, 0.3).pvalue > 1e-3


@pytest.mark.parametrize(("mode", "stored"), MODES)
def test_a_blur_is_seldom_off_and_only_by_a_level(mode, stored):
    cases = [*itertools.product([1, 3, 9, (3, 7), (9, 1)], [0.1, 0.3, 0.77, 2, 30])]
    images = [picture(*size, 2, stored) for size in SIZES]
    photo = fb.field("image").decode_image(mode)
    batch = load(list(map(encoded, images)), tuple(photo.gaussian_blur(*case) for case in cases))
    differences = np.concatenate(
        [
            (pixels.astype(int) - chw(v2.GaussianBlur(*case)(image))).ravel()
            for case, column in zip(cases, batch, strict=True)
            for pixels, image in zip(column, images, strict=True)
        ]
    )
    assert np.abs(differences).max() <= 1 and np.mean(differences != 0) < 0.01


@pytest.mark.parametrize("kernel_size", [23, 31, 33, 101])
@pytest.mark.parametrize("sigma", [2, 20])
def test_a_wide_blur_is_as_near_and_leaves_flat_colour_alone(kernel_size, sigma):
    image, blur = picture(70, 60), PHOTO.gaussian_blur(kernel_size, sigma)
    differences = one(image, blur).astype(int) - chw(F.gaussian_blur(image, kernel_size, sigma))
    assert np.abs(differences).max() <= 1 and np.mean(differences != 0) < 0.02
    flat = Image.new("RGB", (9, 9), (1, 127, 255))
    np.testing.assert_array_equal(one(flat, blur), chw(flat))


def test_a_kernel_may_be_larger_than_the_image():
    for size in [(1, 1), (3, 2), (4, 30)]:
        image = picture(*size)
        padded = Image.fromarray(np.pad(image, [(11, 11), (11, 11), (0, 0)], "reflect"))
        expected = chw(F.gaussian_blur(padded, 23, 4))[:, 11:-11, 11:-11]
        np.testing.assert_allclose(one(image, PHOTO.gaussian_blur(23, 4)), expected, atol=1)


@pytest.mark.parametrize(("mode", "stored"), MODES)
def test_grey_is_exact(mode, stored):
    image, photo = picture(45, 20, 0, stored), fb.field("image").decode_image(mode)
    for channels in (1, 3):
        expected = chw(v2.Grayscale(channels)(image))
        np.testing.assert_array_equal(one(image, photo.grayscale(channels)), expected)
    expected = chw(image.convert("LA").convert(stored))
    np.testing.assert_array_equal(one(image, photo.random_grayscale(1)), expected)


@pytest.mark.parametrize(("mode", "stored"), MODES[:2])
@pytest.mark.parametrize("threshold", [0, 127.5, 128, 255, 256])
def test_solarize_is_exact(threshold, mode, stored):
    image = Image.linear_gradient("L").convert(stored)
    ours = one(image, fb.field("image").decode_image(mode).random_solarize(threshold, 1))
    np.testing.assert_array_equal(ours, chw(F.solarize(image, threshold)))


@pytest.mark.parametrize(("mode", "stored"), MODES[:2])
@pytest.mark.parametrize(
    ("name", "reference", "arguments"),
    [
        ("random_invert", v2.RandomInvert, [()]),
        ("random_autocontrast", v2.RandomAutocontrast, [()]),
        ("random_equalize", v2.RandomEqualize, [()]),
        ("random_posterize", v2.RandomPosterize, [(bits,) for bits in range(1, 9)]),
        ("random_adjust_sharpness", v2.RandomAdjustSharpness, [(0,), (0.3,), (1,), (2,), (300,)]),
    ],
)
def test_a_change_of_levels_is_exact(name, reference, arguments, mode, stored):
    images = [picture(*size, 4, stored) for size in [*SIZES, (1, 1), (2, 300)]]
    images += [murky(stored), Image.new(stored, (30, 30), "teal")]
    method = getattr(fb.field("image").decode_image(mode), name)
    batch = load(list(map(encoded, images)), tuple(method(*given, p=1) for given in arguments))
    for column, given in zip(batch, arguments, strict=True):
        for pixels, image in zip(column, images, strict=True):
            np.testing.assert_array_equal(pixels, chw(reference(*given, p=1)(image)), f"{given}")


def test_posterizing_to_no_bits_gives_black_as_on_tensors():
    expected = F.posterize(F.pil_to_tensor(murky()), 0)
    np.testing.assert_array_equal(one(murky(), PHOTO.random_posterize(0, 1)), expected)


@pytest.mark.parametrize(("mode", "stored"), MODES[:2])
@pytest.mark.parametrize(("hue", "p"), [(-0.125, 0.5), (0, 0.75)])
def test_a_photometric_distortion_is_exact_and_as_likely_in_every_outcome(hue, p, mode, stored):
    amounts = dict(zip(ADJUST, (1.375, 0.625, 1.75, hue), strict=True))
    ranges = {name: (amount, amount) for name, amount in amounts.items()}
    reference, image = v2.RandomPhotometricDistort(**ranges), picture(20, 12, 0, stored)
    orders, shares = list(itertools.permutations(range(len(stored)))), collections.Counter()
    for *chosen, shuffled, early in itertools.product([False, True], repeat=6):
        share = np.prod([p if each else 1 - p for each in (*chosen, shuffled)]) / 2
        drawn = zip(amounts.items(), chosen, strict=True)
        params = {f"{name}_factor": amount if on else None for (name, amount), on in drawn}
        for order in orders:
            order = list(order) if shuffled else None
            params |= {"contrast_before": early, "channel_permutation": order}
            shares[chw(reference.transform(image, params)).tobytes()] += share / len(orders)
    column = fb.field("image").decode_image(mode).random_photometric_distort(**ranges, p=p)
    assert_drawn_from(shares, draw(column, image, 5000))


def test_a_photometric_distortion_leaves_alpha_in_its_place():
    image, rgba = picture(40, 9, 0, "RGBA"), fb.field("image").decode_image("rgba")
    ours, colours = (
        np.stack(list(load([encoded(image)] * 20, x.random_photometric_distort())))
        for x in (rgba, PHOTO)
    )
    np.testing.assert_array_equal(ours[:, :3], colours)
    assert (ours[:, 3] == chw(image)[3]).all()


def test_alpha_is_kept_where_torchvision_has_no_answer():
    image, rgba = picture(40, 9, 0, "RGBA"), fb.field("image").decode_image("rgba")
    ours = one(image, rgba.color_jitter(hue=(0.25, 0.25)).random_solarize(99, 1))
    colours = F.solarize(F.adjust_hue(image.convert("RGB"), 0.25), 99)
    np.testing.assert_array_equal(ours, [*chw(colours), chw(image)[3]])


def test_any_chain_of_colour_and_geometry_is_exact():
    steps = [
        (lambda x: x.resize((30, 41)), lambda x: F.resize(x, (30, 41))),
        (lambda x: x.center_crop(25), lambda x: F.center_crop(x, 25)),
        (lambda x: x.random_horizontal_flip(1), F.hflip),
        (lambda x: x.pad(2, (1, 2, 3)), lambda x: F.pad(x, 2, (1, 2, 3))),
        (lambda x: x.random_grayscale(1), v2.Grayscale(3)),
        (lambda x: x.random_solarize(140, 1), v2.RandomSolarize(140, 1)),
        (lambda x: x.color_jitter(0, (0.7, 0.7)), v2.ColorJitter(0, (0.7, 0.7))),
        (lambda x: x.color_jitter(0, 0, (1.3, 1.3)), v2.ColorJitter(0, 0, (1.3, 1.3))),
        (lambda x: x.color_jitter(hue=(0.2, 0.2)), v2.ColorJitter(hue=(0.2, 0.2))),
        (
            lambda x: x.random_rotation((9, 9), fill=(9, 99, 200)),
            v2.RandomRotation((9, 9), fill=(9, 99, 200)),
        ),
    ]
    rng, file = random.Random(0), encoded(picture(70, 55), "JPEG")
    # Each chain goes on from an earlier one, which must not be changed under it.
    chains = [(PHOTO, Image.open(io.BytesIO(file)))]
    for _ in range(300):
        (column, image), (ours, theirs) = rng.choice(chains), rng.choice(steps)
        chains.append((ours(column), theirs(image)))
    batch = load([file], tuple(column for column, _ in chains))
    for pixels, (column, image) in zip(batch, chains, strict=True):
        np.testing.assert_array_equal(pixels[0], chw(image), repr(column))


def test_colour_after_a_crop_still_decodes_only_the_crop():
    file = encoded(picture(2000, 2000), "JPEG", quality=30)
    crop = PHOTO.crop(8, 8, 40, 40).color_jitter(0.4, 0.4, 0.4, 0.1).gaussian_blur(3).rand_augment()
    limits = {"memory_limit": "6MiB", "threads": 1}
    assert load([file], crop, **limits).shape == (1, 3, 40, 40)
    with pytest.raises(fb.MemoryLimitError):
        load([file], PHOTO.gaussian_blur(3).crop(8, 8, 40, 40), **limits)


def test_a_crop_after_changes_of_single_pixels_decodes_only_the_crop():
    image, limits = picture(2000, 2000), {"memory_limit": "6MiB", "threads": 1}
    file = encoded(image, "JPEG", quality=30)
    changed = PHOTO.color_jitter(saturation=(1.5, 1.5)).random_invert(1)
    expected = F.invert(F.adjust_saturation(Image.open(io.BytesIO(file)).crop((9, 8, 49, 48)), 1.5))
    ours = load([file], changed.crop(8, 9, 40, 40), **limits)
    np.testing.assert_array_equal(ours[0], chw(expected))


@pytest.mark.parametrize("before", [PHOTO, PHOTO.resize(50), PHOTO.random_grayscale(1)], ids=repr)
def test_parts_of_a_distorted_image_are_those_of_the_whole(before):
    files, changed = [encoded(picture(70, 55), "JPEG")] * 64, before.random_photometric_distort()
    whole = np.stack(list(load(files, changed)))
    windows = [(3, 5, 20, 17), (30, 28, 9, 30)]
    crops = tuple(changed.crop(*window) for window in windows)
    # A second resize reads its input at once, before the others have said what they need.
    eager = tuple(crop.resize(8).resize(9) for crop in crops)
    for columns in (crops, (*crops, *eager)):
        for ours, (top, left, height, width) in zip(load(files, columns), windows, strict=False):
            np.testing.assert_array_equal(ours, whole[..., top : top + height, left : left + width])


def rectangle(changed):
    """The top, left, height and width of what is true in a plane."""
    ys, xs = (np.flatnonzero(changed.any(axis)) for axis in (1, 0))
    return (ys[0], xs[0], len(ys), len(xs)) if len(ys) else (0, 0, 0, 0)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("before", "value"),
    [
        (PHOTO.grayscale(3), (255, 0, 7.9)),
        (PHOTO.to_float("float16"), 2),
        (PHOTO.normalize(0.5, 0.25), (-3.3, 0, 5)),
        (PHOTO.random_vertical_flip().normalize(0.4, 0.3, "bfloat16"), 9.1),
    ],
)
def test_erasing_paints_one_rectangle_as_torchvision_does(before, value, channels_last):
    erased = before.random_erasing(1, value=value)
    columns = before, erased, erased.random_horizontal_flip(1).random_vertical_flip(1)
    batch = load([encoded(murky())] * 20, columns, tensors="torch", channels_last=channels_last)
    for whole, ours, flipped in zip(*batch, strict=True):
        place = rectangle((ours != whole)[0].numpy())
        assert place[2] > 0
        assert torch.equal(ours, F.erase(whole, *place, torch.tensor(value).reshape(-1, 1, 1)))
        assert torch.equal(flipped, ours.flip(1, 2))


def test_normalize_may_follow_erasing():
    erased = PHOTO.center_crop(20).to_float().random_erasing(1, value=(1, 2, 3))
    erased = erased.random_erasing(1, value="random")
    before, after = load([encoded(murky())] * 9, (erased, erased.normalize((0.1, 0.2, 0.3), 0.5)))
    assert (before[:, 2] == 3).any()
    np.testing.assert_allclose(after, (before - [[[0.1]], [[0.2]], [[0.3]]]) / 0.5, atol=1e-6)


def test_erasing_works_on_a_16_bit_raw_image():
    file = encoded(Image.fromarray(np.full((20, 20), 300, np.uint16)))
    column = fb.field("image").decode_image("raw").random_erasing(1, value=60000)
    assert set(load([file], column)[0].ravel()) == {300, 60000}


def test_random_erasing_fills_with_torchvisions_noise():
    files = [encoded(Image.new("RGB", (64, 64), (99, 99, 99)))] * 20
    columns = tuple(x.random_erasing(1, value="random") for x in (PHOTO.normalize(9, 1), PHOTO))
    floats, levels = (np.stack(list(column)) for column in load(files, columns))
    noise = floats[floats > -8]
    assert len(np.unique(noise)) > 0.99 * len(noise) > 10000
    assert stats.kstest(noise, "norm").pvalue > 1e-3
    torch.manual_seed(0)
    blank = torch.full((3, 300, 300), 99, dtype=torch.uint8)
    theirs = v2.RandomErasing(1, value="random")(blank).numpy()
    assert same_frequencies(levels[levels != 99], theirs[theirs != 99])


@pytest.mark.parametrize("arguments", [{}, {"scale": (0.5, 1), "ratio": (1, 4)}])
def test_erasing_draws_as_torchvision_does(arguments):
    white = Image.new("RGB", (40, 24), "white")
    ours = load([encoded(white)] * 1500, PHOTO.random_erasing(1, **arguments))
    torch.manual_seed(0)
    theirs = [
        chw(v2.RandomErasing(1, **arguments)(F.to_image(white)).permute(1, 2, 0)) for _ in ours
    ]
    ours, theirs = ([rectangle(row[0] == 0) for row in side] for side in (ours, theirs))
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3


def test_every_simd_level_gives_the_same_bytes(photos):
    program = f"""
import hashlib, flatbatch as fb
view = fb.field("image").decode_image().random_resized_crop((40, 70))
view = view.color_jitter(0.4, 0.4, 0.2, 0.5).random_grayscale().gaussian_blur(9).random_solarize(99)
view = view.rand_augment(3, interpolation="bicubic").random_rotation(9, "bilinear")
view = view.timm_rand_augment("rand-m7-n4-mstd2").timm_rand_augment("rand-mstd3-t3a")
view = view.random_photometric_distort().normalize(0.5, 0.2).random_erasing(value="random")
[batch] = fb.Loader(fb.open({str(photos)!r}), view, 40, tensors="numpy")
print(hashlib.sha256(batch).hexdigest())
"""
    assert output_at_every_level(program)


RAW = fb.field("image").decode_image("raw")


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (RAW.color_jitter(0.4), "raw image"),
        (RAW.resize(4).gaussian_blur(3), "raw image"),
        (RAW.rand_augment(), "raw image"),
        (PHOTO.to_float().random_grayscale(), "before to_float"),
        (PHOTO.color_jitter(-1), "brightness must be 0 or more"),
        (PHOTO.color_jitter(contrast=(-1, 1)), "contrast cannot be negative"),
        (PHOTO.color_jitter(hue=0.6), "hue must stay"),
        (PHOTO.color_jitter(p=2), "p must be"),
        (PHOTO.gaussian_blur(4), "odd numbers"),
        (PHOTO.gaussian_blur(3, 0), "sigma must be above 0"),
        (PHOTO.gaussian_blur(3, (2, 1)), "from low to high"),
        (PHOTO.grayscale(2), "1 or 3"),
        (PHOTO.grayscale().normalize(fb.IMAGENET_MEAN, 1), "1 channels"),
        (PHOTO.random_solarize(300), "threshold must be"),
        (PHOTO.random_erasing(value="noise"), '"random"'),
        (PHOTO.random_erasing(value=(1, 2)), "one for each channel"),
        (PHOTO.random_erasing(value=-1), "uint8 cannot hold"),
        (PHOTO.random_erasing(scale=(0, 2)), "scale must stay"),
        (PHOTO.random_erasing(max_count=0), "max_count must be from 1"),
        (PHOTO.random_erasing(per_pixel=False), 'with value="random"'),
        (RAW.random_equalize(), "raw image"),
        (RAW.random_photometric_distort(), "raw image"),
        (PHOTO.to_float().auto_augment(), "before to_float"),
        (PHOTO.random_invert(2), "p must be"),
        (PHOTO.random_posterize(9), "bits must be from 0 to 8"),
        (PHOTO.random_adjust_sharpness(-1), "0 or more"),
        (PHOTO.random_photometric_distort(contrast=(2, 1)), "from low to high"),
        (PHOTO.random_photometric_distort(hue=(0, 0.6)), "hue must stay"),
        (PHOTO.auto_augment("cifar100"), "cifar10"),
        (PHOTO.auto_augment(fill=(1, 2)), "fill has 2 levels"),
        (PHOTO.rand_augment(magnitude=31), "below num_magnitude_bins"),
        (PHOTO.trivial_augment_wide(1), "2 or more"),
    ],
)
def test_a_wrong_argument_or_input_is_refused_at_once(column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.from_columns({"image": [encoded(picture(4, 4))]}), column)
