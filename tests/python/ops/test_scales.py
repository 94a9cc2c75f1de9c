"""Random scales, zooms, letterboxes and buckets give their references' pixels, boxes and draws."""

import io
import math
import random
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

import flatbatch as fb
import scenes
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

FILTERS = ("bilinear", "bicubic", "nearest", "lanczos", "box")
SIZES = [(61, 47), (30, 75), (40, 40), (97, 23), (49, 98)]
MASK, BOXES = fb.field("mask").decode_image(mode="raw"), fb.field("boxes")


def scene(width, height):
    """An image, a mask and boxes."""
    boxes = np.array([[0.1, 0.2, 0.6, 0.7], [0, 0, 1, 1], [0.8, 0.9, 0.95, 1]], np.float32)
    boxes *= [width, height] * 2
    return picture(width, height), picture(width, height, 1, "L"), boxes


def ours(image, sizes=SIZES):
    """Each scene's image, mask and boxes, and the image's original size and corner."""
    images, masks, boxes = zip(*(scene(*size) for size in sizes), strict=True)
    files = {"image": [*map(encoded, images)], "mask": [*map(encoded, masks)]}
    facts = image.geometry()
    columns = (image, MASK.follow(image), BOXES.follow(image))
    columns += (facts["original_size"], facts["crop_top_left"])
    batch = load(fb.from_columns({**files, "boxes": list(boxes)}), columns)
    return zip(sizes, *batch, strict=True)


def assert_is_torchvisions(size, got, transforms, fill=0):
    """``transforms(interpolation, fill)`` gives the reference."""
    image, mask, boxes = scene(*size)
    boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size[::-1])
    image, boxes = transforms(None, fill)(image, boxes)
    np.testing.assert_array_equal(got[0], chw(image))
    np.testing.assert_array_equal(got[1], chw(transforms(InterpolationMode.NEAREST, 0)(mask)))
    np.testing.assert_allclose(got[2], boxes, atol=1e-3)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize(
    ("name", "reference", "arguments"),
    [
        ("resize", v2.Resize, {"size": None, "max_size": 50}),
        ("resize", v2.Resize, {"size": None, "max_size": 131}),
        ("random_resize", v2.RandomResize, {"min_size": 33, "max_size": 34}),
        ("random_shortest_size", v2.RandomShortestSize, {"min_size": 1}),
        ("random_shortest_size", v2.RandomShortestSize, {"min_size": [58], "max_size": 100}),
        ("scale_jitter", v2.ScaleJitter, {"target_size": (90, 50), "scale_range": (0.7, 0.7)}),
        ("scale_jitter", v2.ScaleJitter, {"target_size": (64, 64), "scale_range": (2, 2)}),
    ],
)
def test_a_fixed_scale_is_torchvisions(name, reference, arguments, interpolation):
    def transforms(for_mask, _):
        return reference(**arguments, interpolation=for_mask or InterpolationMode(interpolation))

    # With a side of 49, torchvision's `1 / 49 * 49` leaves no pixel, and it raises.
    sizes = SIZES[:-1] if arguments.get("min_size") == 1 else SIZES
    for size, *got in ours(getattr(PHOTO, name)(**arguments, interpolation=interpolation), sizes):
        assert_is_torchvisions(size, got, transforms)


def shapes(image, size, count):
    data = fb.from_columns({"image": [encoded(picture(*size), "JPEG")]}).select([0] * count)
    return load(data, image.shape())[:, 1:]


def test_sizes_are_rounded_as_torchvision_rounds_them():
    rng = random.Random(0)
    sizes = [(rng.randint(20, 700), rng.randint(20, 700)) for _ in range(150)]
    files = [encoded(Image.new("L", size), "JPEG") for size in sizes]
    pairs = [
        (PHOTO.random_shortest_size(n, 1333), v2.RandomShortestSize(n, 1333)) for n in (480, 800)
    ]
    for scale in (0.3, 1, 1.7):
        arguments = (1000, 600), (scale, scale)
        pairs.append((PHOTO.scale_jitter(*arguments), v2.ScaleJitter(*arguments)))
    for image, reference in pairs:
        expected = [reference.make_params([Image.new("1", size)])["size"] for size in sizes]
        np.testing.assert_array_equal(load(files, image.shape())[:, 1:], expected)


def test_a_side_never_shrinks_to_nothing():
    assert shapes(PHOTO.scale_jitter((20, 20), (0.1, 0.1)), (200, 3), 1).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("image", "reference"),
    [
        (PHOTO.random_resize(20, 25), v2.RandomResize(20, 25)),
        (
            PHOTO.random_shortest_size(range(20, 45, 8), 50),
            v2.RandomShortestSize([20, 28, 36, 44], 50),
        ),
        (PHOTO.scale_jitter((40, 20)), v2.ScaleJitter((40, 20))),
    ],
)
def test_sizes_have_torchvisions_distribution(image, reference):
    torch.manual_seed(0)
    given = Image.new("L", (32, 24))
    theirs = np.array([reference(given).size[::-1] for _ in range(2000)])
    drawn = shapes(image, given.size, 2000)
    assert set(drawn[:, 0]) == set(theirs[:, 0])
    for axis in (0, 1):
        assert stats.ks_2samp(drawn[:, axis], theirs[:, axis]).pvalue > 1e-3


def test_a_zoom_out_is_torchvisions_padding():
    # torchvision's own preset writes these levels as floats.
    fill = (123.0, 117.0, 104.0)
    for size, *got, _, (top, left) in ours(PHOTO.random_zoom_out(fill, (2.3, 2.3), p=1)):
        reference = v2.RandomZoomOut(fill, (2.3, 2.3), p=1)
        height, width = chw(reference(picture(*size))).shape[1:]
        sides = [int(n) for n in (-left, -top, width - size[0] + left, height - size[1] + top)]
        assert_is_torchvisions(size, got, lambda _, fill, sides=sides: v2.Pad(sides, fill), fill)


def test_zooms_have_torchvisions_distribution():
    def measures(canvases):
        corners = [np.argwhere(canvas[0])[0] for canvas in canvases]
        return np.array([[*c.shape[1:], *at] for c, at in zip(canvases, corners, strict=True)])

    torch.manual_seed(0)
    white, reference = Image.new("L", (9, 6), 255), v2.RandomZoomOut(p=0.7)
    theirs = measures([chw(reference(white)) for _ in range(3000)])
    drawn = measures(load([encoded(white)] * 3000, PHOTO.random_zoom_out(p=0.7)).tolist())
    for measure in (*np.eye(4), [3, -2, 0, 0], [0, 0, 3, -2], [1, 0, -1, 0], [0, 1, 0, -1]):
        assert stats.ks_2samp(drawn @ measure, theirs @ measure).pvalue > 1e-3, measure


def moved_corners(image, size, count):
    """Where a warp puts each corner pixel, from boxes that are points. Also the batch."""
    (width, height), (photo, mask, boxes) = size, scene(*size)
    corners = np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]], float)
    stored = {"image": [encoded(photo)]}
    stored |= {"mask": [encoded(mask)], "boxes": [boxes], "corners": [np.tile(corners, 2)]}
    followers = [each.follow(image) for each in (MASK, BOXES, fb.field("corners"))]
    *batch, points = load(fb.from_columns(stored).select([0] * count), (image, *followers))
    points = np.array(list(points))[..., :2]
    np.testing.assert_allclose(points, points.round(), atol=1e-2)
    return corners.tolist(), points.round().astype(int), batch


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("size", SIZES[:2])
def test_a_perspective_is_torchvisions(size, interpolation):
    fill = (9, 99, 199)
    starts, ends, batch = moved_corners(
        PHOTO.random_perspective(0.6, 1, interpolation, fill), size, 40
    )
    for corners, *got in zip(ends.tolist(), *batch, strict=True):

        def transforms(for_mask, fill, corners=corners):
            filter = for_mask or InterpolationMode(interpolation)

            def warp(*values):
                moved = [
                    v2.functional.perspective(v, starts, corners, filter, fill) for v in values
                ]
                return moved if len(moved) > 1 else moved[0]

            return warp

        assert_is_torchvisions(size, got, transforms, fill)


def test_perspectives_have_torchvisions_distribution():
    size, theirs = (21, 14), []
    torch.manual_seed(0)
    module = "torchvision.transforms.v2._geometry._get_perspective_coeffs"
    with mock.patch(module, lambda _, corners: theirs.append(corners)):
        for _ in range(1500):
            v2.RandomPerspective().make_params([Image.new("L", size)])
    starts, drawn, _ = moved_corners(PHOTO.random_perspective(p=0.75), size, 2000)
    warped = (drawn != starts).any((1, 2))
    assert stats.binomtest(warped.sum(), 2000, 0.75).pvalue > 1e-3
    drawn, theirs = drawn[warped].reshape(-1, 8), np.reshape(theirs, (-1, 8))
    for measure in (*np.eye(8), np.ones(8), [1, -1] * 4):
        assert stats.ks_2samp(drawn @ measure, theirs @ measure).pvalue > 1e-3, measure
    assert np.array_equal(np.ptp(drawn, 0), np.ptp(theirs, 0))


def test_an_image_too_thin_for_a_perspective_stays_as_it_is():
    image = picture(9, 1)
    warped = load([encoded(image)], PHOTO.random_perspective(1, 1))[0]
    np.testing.assert_array_equal(warped, chw(image))


@pytest.mark.parametrize("target", [(64, 64), (33, 120)])
def test_a_letterbox_is_a_resize_and_even_padding(target):
    for size, *got, original, corner in ours(PHOTO.letterbox(target)):
        ratio = min(target[0] / size[1], target[1] / size[0])
        fitted = round(size[1] * ratio), round(size[0] * ratio)
        down, across = (target[0] - fitted[0]) / 2, (target[1] - fitted[1]) / 2
        sides = [math.floor(across), math.floor(down), math.ceil(across), math.ceil(down)]

        def transforms(for_mask, fill, fitted=fitted, sides=sides):
            return v2.Compose([v2.Resize(fitted, for_mask or "bilinear"), v2.Pad(sides, fill)])

        assert_is_torchvisions(size, got, transforms, 114)
        assert (*original, *corner) == (size[1], size[0], -sides[1], -sides[0])


@pytest.mark.parametrize("crop", ["center", "random"])
def test_an_image_covers_the_bucket_of_nearest_aspect(crop):
    buckets = [(48, 48), (40, 40), (32, 64), (64, 32), (40, 56)]
    # 79 by 47 is nearer to 1.4 than to 2 by the difference, but not by the logarithm.
    expected = {(61, 47): (40, 56), (30, 75): (64, 32), (40, 40): (40, 40), (41, 41): (48, 48)}
    expected |= {(97, 23): (32, 64), (79, 47): (40, 56)}
    for size, *got, original, corner in ours(PHOTO.resize_to_bucket(buckets, crop), [*expected]):
        bucket = np.array(expected[size])
        covering = (np.array(size[::-1]) * max(bucket / size[::-1]) + 0.5).astype(int)
        assert tuple(original) == size[::-1] and (corner <= covering - bucket).all()
        assert crop == "random" or np.array_equal(corner, (covering - bucket) // 2)

        def transforms(for_mask, _, covering=covering, window=(*corner, *bucket)):
            resize = v2.Resize(covering.tolist(), for_mask or InterpolationMode.LANCZOS)
            cut = v2.Lambda(lambda value: v2.functional.crop(value, *map(int, window)))
            return v2.Compose([resize, cut])

        assert_is_torchvisions(size, got, transforms)


def test_every_random_crop_of_a_bucket_is_as_likely():
    image = PHOTO.resize_to_bucket([(8, 8)], "random")
    corners = load([encoded(picture(24, 16))] * 2000, image.geometry()["crop_top_left"])
    counts = np.bincount(corners[:, 1])
    assert not corners[:, 0].any() and len(counts) == 5 and stats.chisquare(counts).pvalue > 1e-3


def test_the_buckets_are_kohyas():
    wide = [(256, 832), (256, 896), (256, 960), (256, 1024), (320, 704), (320, 768), (384, 640)]
    wide += [(448, 576), (512, 512)]
    assert set(fb.aspect_buckets(512)) == {*wide, *(size[::-1] for size in wide)}
    assert set(map(max, fb.aspect_buckets())) == {1024} and len(fb.aspect_buckets()) == 25
    sdxl = {(1024, 1024), (896, 1152), (832, 1216), (768, 1344), (640, 1536), (512, 2048)}
    assert sdxl < set(fb.aspect_buckets(max_size=2048))
    assert fb.aspect_buckets(64, 32) == [(96, 32), (128, 32), (64, 64), (32, 96), (32, 128)]
    for arguments in [(512, 0), (512, 64, 640), (512, 64, 256, 448), (512.0,)]:
        with pytest.raises(fb.SpecError, match="aspect_buckets"):
            fb.aspect_buckets(*arguments)


def facts(image, data):
    geometry = image.geometry()
    return load(data, (image, geometry["original_size"], geometry["crop_top_left"]))


@pytest.mark.parametrize("cached", [False, True])
def test_the_corner_is_where_the_crop_lies_in_the_scaled_and_flipped_image(cached):
    photo = picture(60, 40)
    image = PHOTO.resize((60, 90))
    image = (image.cache() if cached else image).random_horizontal_flip().random_crop((50, 70), 3)
    image = (
        image.random_solarize(256).random_vertical_flip().random_crop(40).random_horizontal_flip()
    )
    whole = np.pad(chw(photo.resize((90, 60), Image.BILINEAR)), [(0, 0), (3, 3), (3, 3)])
    wholes = [whole, whole[:, ::-1], whole[..., ::-1], whole[:, ::-1, ::-1]]
    for _ in range(2):
        for crop, original, corner in zip(*facts(image, [encoded(photo)] * 30), strict=True):
            top, left = corner + 3
            assert original.tolist() == [40, 60]
            assert any(np.array_equal(w[:, top : top + 40, left : left + 40], crop) for w in wholes)


def test_a_crop_before_a_resize_is_counted_in_the_results_pixels():
    image = PHOTO.crop(4, 10, 20, 30).resize((40, 15)).crop(1, 1, 8, 8).resize(16).to_float()
    assert facts(image, [encoded(picture(60, 40))])[2].tolist() == [[18, 12]]


def test_the_original_size_is_that_after_the_exif_turn():
    exif = Image.Exif()
    exif[0x112] = 6
    file = encoded(picture(60, 40), "JPEG", exif=exif)
    _, original, _ = facts(fb.field("image").decode_image(exif=True).resize(8), [file])
    assert tuple(original[0]) == ImageOps.exif_transpose(Image.open(io.BytesIO(file))).size[::-1]


@pytest.mark.parametrize("channels_last", [False, True])
def test_large_enlargements_and_their_masks_are_pillows(channels_last):
    """Rows of this size are stored past the cache."""
    photos, masks, _ = zip(*(scene(*size) for size in SIZES), strict=True)
    data = fb.from_columns({"image": [*map(encoded, photos)], "mask": [*map(encoded, masks)]})
    for image in PHOTO.resize(531), PHOTO.resize((531, 613)):
        loaded = load(data, (image, MASK.follow(image)), channels_last=channels_last)
        for photo, mask, own_photo, own_mask in zip(photos, masks, *loaded, strict=True):
            size = own_photo.shape[:0:-1]
            assert np.array_equal(own_photo, chw(photo.resize(size, Image.BILINEAR)))
            assert np.array_equal(own_mask[0], mask.resize(size, Image.NEAREST))


def test_only_what_is_kept_is_computed():
    """In between, each of these would take gigabytes."""
    image = PHOTO.scale_jitter((1, 1), (9e4, 9e4)).random_zoom_out(7, (1.5, 1.5), 1)
    image = image.random_shortest_size(100_000).random_crop(16, padding=9).letterbox((8, 9))
    photo, mask, _ = scene(61, 47)
    data = fb.from_columns({"image": [encoded(photo, "JPEG")] * 4, "mask": [encoded(mask)] * 4})
    images, masks = load(data, (image, MASK.follow(image)), memory_limit="64MiB", threads=1)
    assert images.shape == (4, 3, 8, 9) and masks.shape == (4, 1, 8, 9)


def test_only_what_is_kept_of_polygons_and_remapped_masks_is_computed(tmp_path):
    scenes.write_coco(tmp_path, scenes.drawn(4))
    scenes.write_masks(tmp_path, scenes.drawn(4))
    image = PHOTO.random_resize(90_000, 90_001).random_horizontal_flip().random_crop(16)
    coco = fb.open(tmp_path / scenes.COCO_FILE)
    folders = fb.open(tmp_path / "images", sidecars={"mask": "../masks/*.png"})
    for data, masks in (coco, fb.field("masks")), (folders, MASK.lookup({1: 7}, default=255)):
        rows = load(data, masks.follow(image), memory_limit="64MiB", threads=1)
        assert [row.shape[1:] for row in rows] == [(16, 16)] * 4


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_shape_needs_only_the_header(format):
    whole = encoded(picture(200, 150), format)
    image = (
        PHOTO.resize_to_bucket([(40, 64)]).random_zoom_out(0, (2, 2), 1).resize(None, max_size=32)
    )
    image = image.random_perspective(p=1)
    assert load([whole[: len(whole) // 2]], image.shape()).tolist() == [[3, 20, 32]]
    with pytest.raises(fb.DataError, match=r"op 1 \(decode_image\)"):
        load([whole[: len(whole) // 2]], image)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (PHOTO.resize(None), "no size"),
        (PHOTO.random_resize(30, 30), "max_size is never drawn"),
        (PHOTO.random_shortest_size([]), "min_size is empty"),
        (PHOTO.scale_jitter((9, 9), (2, 1)), "scale_range"),
        (PHOTO.random_zoom_out(side_range=(0.5, 2)), "side_range"),
        (PHOTO.random_perspective(1.5), "distortion_scale"),
        (PHOTO.random_perspective(interpolation="lanczos"), "cannot warp"),
        (PHOTO.random_rotation(9, "box"), "cannot warp"),
        (PHOTO.rand_augment(interpolation="lanczos"), "cannot warp"),
        (PHOTO.trivial_augment_wide(interpolation="lanczos"), "cannot warp"),
        (PHOTO.auto_augment(interpolation="lanczos"), "cannot warp"),
        (PHOTO.timm_rand_augment("rand-m9", interpolation="lanczos"), "cannot warp"),
        (PHOTO.letterbox(9, fill=(1, 2)), "fill has 2 levels"),
        (PHOTO.letterbox(9, fill=0.5), "a whole level .* not 0.5"),
        (PHOTO.letterbox(9, fill=-1), "a whole level .* not -1"),
        (PHOTO.resize_to_bucket([]), "sizes is empty"),
        (PHOTO.resize_to_bucket([(0, 8)]), "a size must be"),
        (PHOTO.resize(9).map(np.copy).geometry()["crop_top_left"], "before the map"),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(image, message):
    with pytest.raises(fb.SpecError, match=message):
        fb.Loader(fb.from_columns({"image": [encoded(picture(9, 9))]}), image, 1)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("resize", [8]),
        ("random_resized_crop", [8]),
        ("random_resize", [8, 9]),
        ("random_shortest_size", [8]),
        ("scale_jitter", [(8, 8)]),
    ],
)
def test_turning_antialiasing_off_is_warned_of(op, arguments):
    with pytest.warns(UserWarning, match="antialias=False has no effect") as warned:
        getattr(fb.field("image"), op)(*arguments, antialias=False)
    assert warned[0].filename == __file__
