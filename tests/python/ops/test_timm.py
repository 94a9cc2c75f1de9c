"""timm's RandAugment and erasing: its pixels on Pillow images, and its distributions."""

import collections
import itertools
import random
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from timm.data import auto_augment
from timm.data.random_erasing import RandomErasing

import flatbatch as fb
from support.draws import assert_drawn_from, murky
from support.images import chw, encoded, picture
from support.loading import PHOTO, draw, load

FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}


def reference(config, interpolation="random", fill=(128, 128, 128)):
    chosen = {} if interpolation == "random" else {"interpolation": FILTERS[interpolation]}
    return auto_augment.rand_augment_transform(config, {"img_mean": fill, **chosen})


def outcomes(op, image):
    """What one of timm's ops can make of the image, and how likely each is."""
    if op.prob < 1:
        yield image, 1 - op.prob
    for sign, which in itertools.product((0.0, 1.0), (0, 1)):
        draws = mock.Mock(choice=lambda filters, which=which: filters[which])
        draws.random.side_effect = [0.0, sign] if op.prob < 1 else [sign]
        with mock.patch.object(auto_augment, "random", draws):
            result = op(image)
        yield result, op.prob / 4


def shares_of_one_change(transform, image):
    weights, shares = transform.choice_weights, collections.Counter()
    for number, op in enumerate(transform.ops):
        weight = 1 / len(transform.ops) if weights is None else weights[number]
        for result, chance in outcomes(op, image):
            shares[chw(result).tobytes()] += weight * chance
    return shares


@pytest.mark.parametrize("parts", ["", "-inc1", "-t3a"])
@pytest.mark.parametrize("magnitude", [*range(11), 14, 23, 30, 60])
def test_every_change_is_exact_at_every_magnitude(magnitude, parts):
    config = f"rand-m{magnitude}-mmax60-n1-p1{parts}"
    interpolation = ["bicubic", "random", "bilinear", "nearest"][(magnitude + len(parts)) % 4]
    arguments = config, interpolation, (124, 116, 104)
    shares = shares_of_one_change(reference(*arguments), murky())
    assert_drawn_from(shares, draw(PHOTO.timm_rand_augment(*arguments), murky(), 900))


@pytest.mark.parametrize(
    "parts", ["", "-m15", "-m7-inc0", "-m8-mmax6-p0.9", "-m9-tweights-p1", "-t3aw-inc1-m6-mstd0"]
)
def test_the_defaults_and_the_weights_are_timms(parts):
    config = f"rand-n1{parts}"
    shares = shares_of_one_change(reference(config), murky())
    assert_drawn_from(shares, draw(PHOTO.timm_rand_augment(config), murky(), 8000))


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (7, 3), (67, 40)])
@pytest.mark.parametrize("parts", ["", "-t3a"])
def test_grey_images_of_any_size_are_exact(size, parts):
    image, config = picture(*size, 0, "L"), f"rand-m9-n1-p1{parts}"
    column = fb.field("image").decode_image("gray").timm_rand_augment(config, "bicubic", 7)
    shares = shares_of_one_change(reference(config, "bicubic", 7), image)
    assert {row.tobytes() for row in draw(column, image, 400)} == set(shares)


@pytest.mark.parametrize("parts", ["-t3a", "-t3aw-p1"])
def test_two_changes_are_picked_and_a_weighted_set_repeats_none(parts):
    config, shares = f"rand-m6{parts}", collections.Counter()
    transform = reference(config, "bilinear")
    weighted, ops = transform.choice_weights is not None, transform.ops
    weights = transform.choice_weights if weighted else [1 / len(ops)] * len(ops)
    for first, one in zip(ops, weights, strict=True):
        # Most ops have one outcome or two.
        betweens = collections.Counter()
        for between, share in outcomes(first, murky()):
            betweens[between.tobytes()] += share
        for second, other in zip(ops, weights, strict=True):
            if weighted and second is first:
                continue
            pair = one * other / (1 - one if weighted else 1)
            for pixels, share in betweens.items():
                between = Image.frombytes("RGB", murky().size, pixels)
                for result, chance in outcomes(second, between):
                    shares[chw(result).tobytes()] += pair * share * chance
    column = PHOTO.timm_rand_augment(config, "bilinear")
    assert_drawn_from(shares, draw(column, murky(), 6000))


@pytest.mark.parametrize(
    "parts", ["m9-mstd0.5", "m2-mstd3", "m9-mstd2-mmax12", "m7-mstd101", "m20-mstd200"]
)
def test_magnitudes_are_drawn_as_timm_draws_them(parts):
    # Of the three changes, only solarizing turns white to black. It shows its threshold.
    config = f"rand-{parts}-n1-p1-t3a"
    levels = np.arange(256, dtype=np.uint8)
    image, transform = Image.fromarray(levels[None]), reference(config)
    ours = draw(fb.field("image").decode_image("gray").timm_rand_augment(config), image, 3000)
    random.seed(0)
    theirs = np.stack([chw(transform.ops[0](image)) for _ in range(1000)])
    ours, theirs = (side[side[:, 0, 0, -1] == 0, 0, 0] for side in (ours, theirs))
    ours, theirs = ((side != levels).sum(1) for side in (ours, theirs))
    assert len(set(ours)) > 30 and stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3


def test_deits_recipe_changes_images_as_much_as_timms():
    image, transform = murky(), reference("rand-m9-mstd0.5-inc1")
    random.seed(0)
    np.random.seed(0)
    theirs = np.stack([chw(transform(image)) for _ in range(3000)])
    ours = draw(PHOTO.timm_rand_augment(), image, 6000)

    def measures(rows):
        change = np.abs(rows.astype(np.int16) - chw(image)).mean((1, 2, 3))
        return np.stack([change, rows.mean((1, 2, 3)), (rows == 128).sum((1, 2, 3))], 1)

    assert stats.ks_2samp(measures(ours), measures(theirs), method="asymp").pvalue.min() > 1e-3


def test_a_set_without_warps_can_be_followed():
    leader = PHOTO.random_crop(9).timm_rand_augment("rand-t3a")
    mask = fb.field("image").decode_image("raw")
    data = [encoded(murky())] * 8
    np.testing.assert_array_equal(
        load(data, (leader, mask.follow(leader)))[1], load(data, (PHOTO.random_crop(9), mask))[0]
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["original-mstd0.5"], '"original" is not "rand"'),
        (["augmix-m5"], "AugMix are not built in"),
        (["rand-m9-w0"], 'the part "w0" is unknown'),
        (["rand-m9-"], 'the part "" is unknown'),
        (["rand-tweight"], 'the part "tweight" is unknown'),
        (["rand-mstdinf"], 'the part "mstdinf" is unknown'),
        (["rand-inc"], "inc needs a whole number"),
        (["rand-m9.5"], "m needs a whole number"),
        (["rand-p2"], "p needs a number from 0 to 1"),
        (["rand-mmax0"], "mmax needs a number above 0"),
        (["rand-m9-m5"], "m is given twice"),
        (["rand-n101"], "at most 100"),
        (["rand-n15-t3aw"], "at most 14"),
        (["rand", "cubic"], '"random", "bicubic"'),
        (["rand", "bicubic", (1, 2)], "fill has 2 levels"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(arguments, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(
            fb.from_columns({"image": [encoded(murky())]}), PHOTO.timm_rand_augment(*arguments)
        )


@pytest.mark.parametrize(
    ("mode", "count", "arguments"),
    [
        ("pixel", 1, {"value": "random"}),
        ("rand", 1, {"value": "random", "per_pixel": False}),
        ("rand", 3, {"value": "random", "per_pixel": False}),
        ("const", 4, {}),
    ],
)
def test_erasing_draws_as_timm_does(mode, count, arguments):
    shapes = {"scale": (0.02, 1 / 3), "ratio": (0.3, 1 / 0.3)}
    column = PHOTO.normalize(-8, 1).random_erasing(0.7, **shapes, max_count=count, **arguments)
    ours = draw(column, Image.new("RGB", (30, 16)), 2000)
    random.seed(0)
    torch.manual_seed(0)
    erase = RandomErasing(0.7, mode=mode, max_count=count, device="cpu")
    theirs = erase(torch.full(ours.shape, 8.0)).numpy()

    def measures(rows):
        erased = rows[:, 0] != 8
        ys, xs = erased.any(2), erased.any(1)
        places = [erased.sum((1, 2)), ys.sum(1), xs.sum(1), ys.argmax(1), xs.argmax(1)]
        colours = [len(np.unique(row)) for row in rows]
        return np.stack([*places, colours, rows[:, 1].min((1, 2))], 1)

    assert stats.ks_2samp(measures(ours), measures(theirs), method="asymp").pvalue.min() > 1e-3
