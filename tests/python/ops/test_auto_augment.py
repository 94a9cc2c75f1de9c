"""The automatic augmentations give torchvision's pixels on Pillow images, and draw as it does."""

import collections
import itertools

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

import flatbatch as fb
from support.draws import assert_drawn_from, murky
from support.images import chw, encoded
from support.loading import PHOTO, draw, load


def candidates(reference, image, magnitudes):
    """All that one of torchvision's changes can make of the image, with how likely each is."""
    shares = collections.Counter()
    for name, (scale, signed) in reference._AUGMENTATION_SPACE.items():
        amounts = scale(reference.num_magnitude_bins, image.height, image.width)
        for magnitude, sign in itertools.product(magnitudes, (1, -1 if signed else 1)):
            amount = 0.0 if amounts is None else sign * float(amounts[magnitude])
            result = reference._apply_image_or_video_transform(
                image, name, amount, reference.interpolation, reference._fill
            )
            shares[chw(result).tobytes()] += 1 / (28 * len(magnitudes))
    return shares


@pytest.mark.parametrize("magnitude", range(31))
def test_rand_augment_is_exact_for_every_change_and_magnitude(magnitude):
    interpolation = InterpolationMode(["nearest", "bilinear", "bicubic"][magnitude % 3])
    arguments = (1, magnitude, 31, interpolation, [None, (9, 99, 200)][magnitude % 2])
    shares = candidates(v2.RandAugment(*arguments), murky(), [magnitude])
    assert_drawn_from(shares, load([encoded(murky())] * 300, PHOTO.rand_augment(*arguments)))


@pytest.mark.parametrize(("mode", "stored", "bins"), [("gray", "L", 31), ("rgb", "RGB", 4)])
def test_trivial_augment_is_exact_for_every_change_and_magnitude(mode, stored, bins):
    image = murky(stored)
    shares = candidates(v2.TrivialAugmentWide(bins), image, range(bins))
    data = fb.from_columns({"image": [encoded(image)]}).select([0] * (400 * bins))
    column = fb.field("image").decode_image(mode).trivial_augment_wide(bins)
    assert_drawn_from(shares, load(data, column))


def test_rand_augment_makes_two_changes_by_default():
    reference, twice = v2.RandAugment(), set()
    for once in candidates(reference, murky(), [9]):
        pixels = np.frombuffer(once, np.uint8).reshape(3, 24, 31).transpose(1, 2, 0)
        twice |= set(candidates(reference, Image.fromarray(pixels), [9]))
    ours = {row.tobytes() for row in load([encoded(murky())] * 500, PHOTO.rand_augment())}
    assert ours <= twice and len(ours) > 200


def outcomes(reference, image, step):
    """What one step of a policy can make of the image, and how likely each is."""
    name, p, magnitude = step
    scale, signed = reference._AUGMENTATION_SPACE[name]
    amounts = scale(10, image.height, image.width)
    yield image, 1 - p
    for sign in (1, -1 if signed else 1):
        amount = 0.0 if amounts is None else sign * float(amounts[magnitude])
        arguments = amount, reference.interpolation, reference._fill
        yield reference._apply_image_or_video_transform(image, name, *arguments), p / 2


@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
@pytest.mark.parametrize(
    ("mode", "stored", "arguments"),
    [("gray", "L", ()), ("rgb", "RGB", (InterpolationMode.BICUBIC, (9, 99, 200)))],
)
def test_auto_augment_is_exact_for_every_pair_of_every_policy(policy, mode, stored, arguments):
    reference, shares = v2.AutoAugment(policy, *arguments), collections.Counter()
    for first, second in reference._policies:
        for between, share in outcomes(reference, murky(stored), first):
            for result, chance in outcomes(reference, between, second):
                shares[chw(result).tobytes()] += share * chance / 25
    column = fb.field("image").decode_image(mode).auto_augment(policy, *arguments)
    assert_drawn_from(+shares, draw(column, murky(stored), 8000))


def test_auto_augment_has_torchvisions_defaults():
    reference = v2.AutoAugment()
    explicit = PHOTO.auto_augment(reference.policy, reference.interpolation, reference.fill)
    ours = draw(PHOTO.auto_augment(), murky(), 50)
    np.testing.assert_array_equal(ours, draw(explicit, murky(), 50))
