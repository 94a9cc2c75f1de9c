"""``follow`` keeps masks, boxes, second images and arrays with their leader."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

MASK = fb.field("mask").decode_image(mode="raw")
BOXES = fb.field("boxes")
CORNERS = np.array([[10, 8, 40, 30], [0, 0, 61, 47], [50.5, 40.25, 60, 46]], np.float32)
IDS = np.zeros((47, 61), np.uint8) + 200
IDS[8:30, 10:40] = 7


def pairs(count=1):
    return fb.from_columns(
        {
            "image": [encoded(picture(61, 47), "JPEG")] * count,
            "other": [encoded(picture(61, 47, 1))] * count,
            "mask": [encoded(Image.fromarray(IDS))] * count,
            "ids": [IDS] * count,
            "boxes": [CORNERS[: 3 - at % 4] for at in range(count)],
        }
    )


FIXED = [
    [("resize", "Resize", (30,), {})],
    [("resize", "Resize", ((20, 90),), {}), ("center_crop", "CenterCrop", (16,), {})],
    [("center_crop", "CenterCrop", ((51, 69),), {})],
    [("pad", "Pad", ((1, 2, 3, 4),), {"fill": 99}), ("resize", "Resize", (33,), {})],
    [("pad", "Pad", ((-12, 2, 3, -4),), {})],
    [("random_horizontal_flip", "RandomHorizontalFlip", (1,), {})],
    [("random_vertical_flip", "RandomVerticalFlip", (1,), {})],
    [("random_crop", "RandomCrop", ((51, 65),), {"padding": 2, "fill": (1, 2, 3)})],
    [("random_resized_crop", "RandomResizedCrop", (24, (2, 2), (0.5, 0.5)), {})],
    [("random_rotation", "RandomRotation", ((25, 25),), {"fill": 50})],
    [("random_rotation", "RandomRotation", ((90, 90),), {"expand": True})],
    [("random_affine", "RandomAffine", ((10, 10), None, (0.8, 0.8), (5, 5, 9, 9)), {"fill": 50})],
]


@pytest.mark.parametrize("ops", FIXED, ids=lambda ops: "+".join(op[0] for op in ops))
def test_followers_match_torchvision(ops):
    image, other, mask = PHOTO, picture(61, 47, 1), Image.fromarray(IDS)
    boxes = tv_tensors.BoundingBoxes(CORNERS, format="XYXY", canvas_size=(47, 61))
    for name, theirs, arguments, options in ops:
        image, make = getattr(image, name)(*arguments, **options), getattr(v2, theirs)
        other, boxes = make(*arguments, **options)(other), make(*arguments, **options)(boxes)
        for_mask = make(*arguments, **{k: v for k, v in options.items() if k != "fill"})
        for_mask.interpolation = v2.InterpolationMode.NEAREST
        mask = for_mask(mask)
    image = image.normalize(0.5, 0.5)
    followers = [fb.field("other").decode_image(), MASK, BOXES]
    columns = [each.follow(image) for each in followers] + [fb.field("ids").follow(image, True)]
    ours = [column[0] for column in load(pairs(), columns)]
    assert np.array_equal(ours[0], chw(other))
    assert np.array_equal(ours[1], chw(mask)) and np.array_equal(ours[3], chw(mask))
    assert ours[2].dtype == np.float32
    np.testing.assert_allclose(ours[2], boxes, atol=1e-4)


def drawn(image):
    image = image.random_resized_crop(48, scale=(0.5, 1)).random_horizontal_flip()
    image = image.random_rotation(20, expand=True).random_vertical_flip().random_crop(44, padding=4)
    return image.random_affine(0, translate=(0.1, 0.1))


@pytest.mark.parametrize("mask_first", [False, True])
def test_a_follower_repeats_the_leaders_draws_in_each_view(mask_first):
    image = drawn(PHOTO.views(3))
    columns = {"image": image, "again": fb.field("image").decode_image().follow(image.to_float())}
    batch = load(pairs(8), dict(reversed(columns.items())) if mask_first else columns)
    assert np.array_equal(batch["image"], batch["again"])
    assert len(np.unique(batch["image"].reshape(24, -1), axis=0)) == 24


def test_following_changes_none_of_the_leaders_bytes_and_survives_json():
    image = drawn(PHOTO)
    loader = fb.Loader(pairs(4), (image, MASK.follow(image)), 4)
    first = next(iter(loader))
    second = next(iter(fb.Loader.from_json(loader.to_json(), pairs(4))))
    assert np.array_equal(load(pairs(4), (image,))[0], first[0])
    assert torch.equal(first[1], second[1])


def test_colour_is_not_repeated_and_does_not_disturb_the_draws():
    image = PHOTO.random_solarize(0, p=1).random_crop(20).random_grayscale(0).random_vertical_flip()
    image, plain = load(pairs(12), (image, fb.field("image").decode_image().follow(image)))
    assert np.array_equal(plain, 255 - image)


def test_a_map_in_the_leader_is_left_out_unless_it_changes_the_size():
    def led(function):
        return PHOTO.views(2).random_crop(30).map(function, dtype="uint8").random_crop(9)

    leader = led(lambda pixels: 255 - pixels)
    image, plain = load(pairs(6), (leader.center_crop(9), PHOTO.follow(leader)))
    assert np.array_equal(plain, 255 - np.reshape(image, plain.shape))
    for follower in (MASK, BOXES):
        with pytest.raises(fb.DataError, match=r"30x30.*30x20.\n.*map"):
            load(pairs(), follower.follow(led(lambda pixels: pixels[:20])).pad_to())


def doubled(pixels):
    return pixels.repeat(2, 0).repeat(2, 1)


RESIZING = {
    "array": doubled,
    "pillow": lambda pixels: Image.fromarray(doubled(pixels)),
    "dict": lambda pixels: {"image": doubled(pixels)},
}


@pytest.mark.parametrize("follower", [BOXES, MASK], ids=["boxes", "mask"])
@pytest.mark.parametrize("code", RESIZING)
@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_map_that_resizes_is_refused_wherever_it_stands(follower, code, before, after):
    image = (PHOTO.random_vertical_flip() if before else PHOTO).map(RESIZING[code])
    image = image["image"] if code == "dict" else image
    image = image.random_horizontal_flip() if after else image
    with pytest.raises(fb.DataError, match=r"61x47.*122x94.*\n.*map\(\)"):
        load(pairs(), (image, follower.follow(image)))


def test_a_map_may_change_the_layout_but_not_the_size():
    flipped = PHOTO.random_horizontal_flip(1)
    for code in (v2.ToImage(), v2.Compose([v2.ToImage(), v2.Grayscale()]), np.ravel):
        [boxes] = load(pairs(), BOXES.follow(flipped.map(code)))
        assert boxes[0].tolist() == [21, 8, 51, 30]
    with pytest.raises(fb.DataError, match=r"61x47 before map Compose, but 9x8 after"):
        load(pairs(), BOXES.follow(flipped.map(v2.Compose([v2.ToImage(), v2.Resize((8, 9))]))))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF", "BMP"])
def test_a_map_that_decodes_must_keep_the_size_of_the_file(format):
    def boxes_after(code):
        image = fb.field("file").map(lambda file: code(np.array(Image.open(io.BytesIO(file)))))
        return load(data, BOXES.follow(image.random_horizontal_flip(1)))[0]

    data = fb.from_columns({"file": [encoded(picture(61, 47), format)], "boxes": [CORNERS]})
    assert boxes_after(np.copy)[0].tolist() == [21, 8, 51, 30]
    with pytest.raises(fb.DataError, match=r"61x47.*122x94"):
        boxes_after(doubled)


def test_a_map_may_cut_the_last_image_into_patches():
    def boxes_after(code):
        return load(pairs(), BOXES.follow(PHOTO.resize((6, 8)).map(code)))[0]

    for code in (
        lambda a: a.reshape(12, 12),
        lambda a: a.reshape(12, 4, 3),
        lambda a: a.reshape(48, 3),
        lambda a: a[..., 0].reshape(12, 4),
    ):
        assert np.array_equal(boxes_after(code), boxes_after(np.copy))
    for code in (
        lambda a: doubled(a)[..., 0].copy(),
        lambda a: doubled(a).transpose(2, 0, 1).copy(),
        lambda a: np.rot90(a).copy(),
    ):
        with pytest.raises(fb.DataError, match="8x6 before"):
            boxes_after(code)


def test_followers_that_were_resized_too_follow_the_rest():
    both = fb.map(
        lambda pixels, boxes: {"image": doubled(pixels), "boxes": 2 * boxes}, PHOTO, BOXES
    )
    apart = PHOTO.map(doubled), BOXES.map(lambda boxes: 2 * boxes)
    for image, boxes in [(both["image"], both["boxes"]), apart]:
        image = image.random_horizontal_flip(1)
        mask = fb.field("ids").map(doubled).follow(image, mask=True)
        [boxes], [mask] = load(pairs(), (boxes.follow(image), mask))
        assert boxes[0].tolist() == [42, 16, 102, 60]
        assert np.array_equal(mask[0], doubled(IDS)[:, ::-1])


@pytest.mark.parametrize("exif", [False, True])
def test_a_turned_photo_gets_the_exif_setting_that_cures_it(exif):
    tags = Image.Exif()
    tags[0x0112] = 6
    mask = np.zeros((20, 40) if exif else (40, 20), np.uint8)
    data = fb.from_columns({"image": [encoded(picture(40, 20), "JPEG", exif=tags)], "ids": [mask]})

    def followed(exif):
        return load(data, fb.field("ids").follow(fb.field("image").decode_image(exif=exif), True))

    with pytest.raises(fb.DataError, match=f"with exif={not exif}"):
        followed(exif)
    assert followed(not exif)[0].shape[1:] == mask.shape


def test_a_box_stays_on_its_object_and_its_row_is_kept():
    image = PHOTO.random_resized_crop(90).random_horizontal_flip().random_vertical_flip()
    image = image.random_crop(60, padding=9)
    masks, boxes = load(pairs(200), (MASK.follow(image), BOXES.follow(image)))
    assert [len(rows) for rows in boxes] == [3, 2, 1, 0] * 50
    assert boxes.values.min() == 0 and boxes.values.max() == 60
    seen = 0
    for mask, rows in zip(masks, boxes, strict=True):
        ys, xs = np.nonzero(mask[0] == 7)
        if len(rows) and len(ys):
            seen += 1
            assert np.abs(rows[0] - [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).max() <= 0.51
    assert seen > 100


def test_boxes_follow_views_once_they_are_padded():
    image = PHOTO.views(2).random_horizontal_flip()
    masks, boxes = load(pairs(9), (MASK.follow(image).crop(0, 0, 47, 61), padded(image)))
    assert boxes.shape == (2, 9, 3, 4) and (boxes[:, 3] == -1).all()
    flipped = masks[:, ::4, 0, 10, 10] != 7
    assert np.array_equal(boxes[:, ::4, 0, 0], np.where(flipped, 21, 10)) and flipped.any()


def padded(image):
    return BOXES.follow(image).pad_to(axis=0, value=-1)


def test_geometry_that_both_have_had_is_not_repeated_and_a_follower_can_lead():
    small = PHOTO.random_crop(30)
    image = small.random_crop(9)
    mask = MASK.follow(image)
    columns = [
        image,
        small.follow(image),
        mask,
        MASK.follow(small).follow(image),
        MASK.follow(mask),
    ]
    image, again, mask, in_two_steps, second_hand = load(pairs(20), columns)
    assert np.array_equal(image, again)
    assert np.array_equal(mask, in_two_steps) and np.array_equal(mask, second_hand)


def test_arrays_are_cut_alike():
    clean = [np.arange(length * 2, dtype=np.float32).reshape(-1, 2) for length in (50, 3, 90, 70)]
    data = fb.from_columns({"clean": clean, "noisy": [-each[:, :1] for each in clean]})
    leader = fb.field("clean").views(2).fix_length(8, axis=0)
    clean, noisy = load(data, (leader.pad_to(), fb.field("noisy").follow(leader).pad_to()))
    assert np.array_equal(clean[..., :1], -noisy) and (clean[0] != clean[1]).any()


def test_another_size_is_a_bad_record_that_names_both():
    data = fb.from_columns(
        {
            "image": [encoded(picture(61, 47))],
            "mask": [encoded(picture(60, 47, mode="L"))],
            "a": [np.zeros(9)],
            "b": [np.zeros(8)],
        }
    )
    for leader in (PHOTO, PHOTO.resize((8, 8))):
        with pytest.raises(fb.DataError, match=r"\(follow\): record 0: .*60x47.*61x47"):
            load(data, MASK.follow(leader))
    with pytest.raises(fb.DataError, match=r"8 long.* 9"):
        load(data, fb.field("b").follow(fb.field("a").fix_length(4)))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (fb.field("mask").follow(PHOTO), "decode_image"),
        (MASK.to_float().follow(PHOTO), "before to_float"),
        (fb.field("_index").follow(PHOTO), "gets int64"),
        (MASK.follow(PHOTO.rand_augment()), "how rand_augment moves pixels"),
        (MASK.follow(PHOTO.auto_augment()), "how auto_augment moves pixels"),
        (BOXES.follow(PHOTO.timm_rand_augment()), "how timm_rand_augment moves pixels"),
        (MASK.follow("image"), "not bytes"),
        (MASK.views(2).follow(PHOTO.views(3)), "2 views with 3"),
        (BOXES.follow(PHOTO.views(2)), "need one shape"),
    ],
)
def test_what_cannot_follow_is_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(pairs(4), column)


def test_a_leader_that_is_written_out_twice_is_refused():
    def crop():
        return PHOTO.random_crop(20).random_horizontal_flip()

    with pytest.raises(fb.SpecError, match=r'"mask".* a copy of column "image", op 2 .random_crop'):
        fb.Loader(pairs(), {"image": crop().to_float(), "mask": MASK.follow(crop())}, 1)
    # Two crops of one image are sound, with either or both followed, and so is a follower alone.
    first, second = crop(), crop()
    fb.Loader(pairs(), (first, second, MASK.follow(second)), 1)
    fb.Loader(pairs(), (first, MASK.follow(first), MASK.follow(second)), 1)
    fb.Loader(pairs(), MASK.follow(first), 1)


def low_and_high(scale, format="PNG"):
    """Each pixel of ``low`` says where it lies, so a crop of it shows its own window."""
    low = np.stack([*np.indices((21, 30)), np.full((21, 30), 255)], -1).astype(np.uint8)
    high = encoded(picture(30 * scale, 21 * scale), format)
    data = fb.from_columns({"low": [low], "image": [high]}).select([0] * 24)
    return data, Image.open(io.BytesIO(high))


@pytest.mark.parametrize(("scale", "format"), [(2, "PNG"), (3, "JPEG"), (4, "PNG")])
def test_an_image_at_a_scale_gets_the_same_window_and_flips(scale, format):
    data, whole = low_and_high(scale, format)
    low = fb.field("low").crop(1, 2, 19, 27).center_crop((16, 24)).random_crop((6, 8))
    low = low.random_horizontal_flip().random_vertical_flip()
    lows, highs = load(data, (low, PHOTO.follow(low, scale=scale)))
    assert len({crop.tobytes() for crop in lows}) > 12
    for (rows, columns, _), high in zip(lows, highs, strict=True):
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], int)
        down, across = (1 if at[0, 0] < at[-1, -1] else -1 for at in (rows, columns))
        wanted = chw(whole.crop(tuple(box * scale)))[:, ::down, ::across]
        np.testing.assert_array_equal(high, wanted, strict=True)


@pytest.mark.parametrize("mode", ["constant", "edge", "symmetric"])
def test_padding_lines_up_at_a_scale(mode):
    doubled = IDS.repeat(2, 0).repeat(2, 1)
    data = fb.from_columns({"ids": [IDS], "doubled": [doubled]}).select([0] * 9)
    low = fb.field("ids").random_crop((60, 70), padding=12, fill=9, padding_mode=mode)
    lows, highs = load(data, (low, fb.field("doubled").follow(low, scale=2)))
    np.testing.assert_array_equal(highs, lows.repeat(2, 2).repeat(2, 3))
    if mode == "constant":
        masks = load(data, (low, fb.field("doubled").follow(low, True, 255, scale=2)))[1]
        np.testing.assert_array_equal(masks.reshape(highs.shape), np.where(highs == 9, 255, highs))


def test_what_cannot_follow_at_a_scale_is_refused():
    data, low = low_and_high(2)[0], fb.field("low")
    for leader in low.resize(8), low.random_crop(8, 2, padding_mode="reflect"):
        with pytest.raises(fb.SpecError, match="at another scale"):
            load(data, PHOTO.follow(leader, scale=2))
    with pytest.raises(fb.SpecError, match="at least 1"):
        load(data, PHOTO.follow(low.random_crop(8), scale=0))
    with pytest.raises(fb.SpecError, match="a scale is for an image or a mask"):
        load(pairs(), BOXES.follow(PHOTO, scale=2))
    with pytest.raises(fb.DataError, match=r"(?s)60x42.*30x21.*the leader's times scale"):
        load(data, PHOTO.follow(low.random_crop(8), scale=3))
    with pytest.raises(fb.DataError, match="pass their ratio as scale"):
        load(data, PHOTO.follow(low.random_crop(8)))
