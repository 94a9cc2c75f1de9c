"""``loader.preview()``, and the reprs of datasets, expressions and loaders."""

import io

import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.images import encoded, picture

PIXELS = np.stack([np.asarray(picture(100, 96, seed)) for seed in range(4)])
IMAGE = fb.field("image")
GREY = np.full((1, 100, 100, 3), 77, np.uint8)


def sheet(fields, columns, samples=4, **options):
    loader = fb.Loader(fb.from_columns(fields), columns, tensors="numpy", **options)
    return pixels_of(loader.preview(samples))


def pixels_of(preview):
    return np.asarray(Image.open(io.BytesIO(preview._repr_png_()))).astype(int)


def find(tile, sheet, within=0):
    """The top and left at which the sheet has this tile, if it does."""
    height, width = tile.shape[:2]
    near = (abs(sheet[:-height, :-width] - tile[0, 0]) <= within).all(-1)
    for y, x in np.argwhere(near):
        if (abs(sheet[y : y + height, x : x + width] - tile) <= within).all():
            return y, x
    return None


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        IMAGE,
        IMAGE.to_float("float16"),
        IMAGE.normalize([0.1, 0.5, 0.9], [2, 0.5, 0.1]),
        IMAGE.normalize(0.5, 0.25).pad_to(110),
        IMAGE.map(lambda pixels: pixels),
    ],
)
def test_images_get_their_own_colours_back(column, channels_last):
    drawn = sheet({"image": PIXELS}, column, channels_last=channels_last)
    places = [find(image, drawn) for image in PIXELS]
    assert None not in places and places == sorted(places)


def test_bfloat16_is_within_its_own_rounding():
    column = IMAGE.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD, "bfloat16")
    loader = fb.Loader(fb.from_columns({"image": PIXELS}), column)
    assert find(PIXELS[0], pixels_of(loader.preview(1)), within=1)


def test_views_lie_side_by_side_each_with_its_own_normalisation():
    views = fb.stack([IMAGE.normalize(0.2, 0.3), IMAGE.random_vertical_flip(1).to_float()])
    drawn = sheet({"image": PIXELS}, views, 2)
    for image in PIXELS[:2]:
        (top, left), (other_top, other_left) = find(image, drawn), find(image[::-1], drawn)
        assert top == other_top and 100 <= other_left - left < 110


def test_boxes_and_masks_are_drawn_on_the_image_that_they_follow():
    ids = np.zeros((1, 100, 100), np.uint8)
    ids[0, 60:80, 10:30] = 3
    fields = {"image": GREY, "ids": ids, "where": np.float32([[[5, 10, 35, 40]]])}
    flipped = IMAGE.random_horizontal_flip(1)
    followers = fb.field("ids").follow(flipped, mask=True), fb.field("where").follow(flipped)
    drawn = sheet(fields, (IMAGE.random_vertical_flip(1), flipped, *followers))
    top, left = find(GREY[0], drawn)
    changed = (drawn[top : top + 100, left + 104 : left + 204] != 77).any(-1)
    expected = np.zeros((100, 100), bool)
    expected[60:80, 70:90] = expected[10:40, 65:95] = True
    expected[12:38, 67:93] = False
    np.testing.assert_array_equal(changed, expected)


@pytest.mark.parametrize("format", ["xyxy", "cxcywh"])
def test_visible_keypoints_and_converted_boxes_are_drawn_where_they_lie(format):
    points = np.float32([[[[20, 70, 2], [50, 80, 0]], [[60, 60, 2], [70, 70, 2]]]])
    fields = {"image": GREY, "where": np.float32([[[5, 10, 35, 40], [9, 9, 9, 9]]]), "at": points}
    flipped = IMAGE.random_horizontal_flip(1)
    objects = fb.objects(boxes="where", keypoints="at", flip_pairs=[])
    objects = objects.follow(flipped).sanitize()
    target = {"boxes": objects["boxes"].box_format(format, True), "at": objects["keypoints"]}
    drawn = sheet(fields, (IMAGE.random_vertical_flip(1), flipped, fb.per_sample(target)))
    top, left = find(GREY[0], drawn)
    changed = (drawn[top : top + 100, left + 104 : left + 204] != 77).any(-1)
    expected = np.zeros((100, 100), bool)
    expected[67:74, 76:83] = expected[10:40, 65:95] = True
    expected[12:38, 67:93] = False
    np.testing.assert_array_equal(changed, expected)


def test_a_waveform_is_tall_where_the_clip_is_loud():
    clip = np.resize(np.float32([1, -1]), 8400) * np.float32([0, 0.5, 0.25]).repeat(2800)
    drawn = sheet({"clip": clip[None]}, fb.field("clip").fix_length(8400))
    heights = (drawn[..., 2] - drawn[..., 0] > 100).sum(0)
    silent, loud, half = (np.median(part) for part in np.array_split(heights[heights > 0], 3))
    assert silent == 1 and loud > 60 and abs(loud - 2 * half) <= 2


def test_captions_show_and_awkward_values_do_no_harm():
    def drawn(text):
        fields = {"text": [text], "none": [np.zeros((0, 4))], "nan": np.full((1, 9, 9), np.nan)}
        return sheet(fields, ("text", "none", "nan", fb.block_mask(4)["masks"]))

    assert (drawn("a cat") != drawn("a dog")).any()
    assert drawn("猫\x1b " * 9999).shape[0] < 400


def test_a_preview_shows_what_comes_next_and_moves_nothing(tmp_path):
    def make():
        column = IMAGE.random_crop(96).random_horizontal_flip()
        data = fb.from_columns({"image": PIXELS})
        return fb.Loader(data, column, 1, shuffle=True, tensors="numpy")

    expected, loader = list(make()), make()
    batches = iter(loader)
    next(batches)
    state, preview = loader.state_dict(), loader.preview(1)
    assert find(expected[1][0].transpose(1, 2, 0), pixels_of(preview))
    assert loader.state_dict() == state and loader.stats()["samples"] == 1
    np.testing.assert_array_equal(list(batches), expected[1:])
    preview.save(tmp_path / "a.png")
    assert "{}x{}".format(*Image.open(tmp_path / "a.png").size) in repr(preview)


def test_bad_records_and_arguments_are_told_of():
    data = fb.from_columns({"image": [b"?", encoded(picture(9, 9))]})
    with pytest.raises(fb.DataError, match="record 0"):
        fb.Loader(data, IMAGE.decode_image(), tensors="numpy").preview()
    loader = fb.Loader(data, IMAGE.decode_image(), on_error="skip", tensors="numpy")
    with pytest.warns(match="record 0"):
        loader.preview()
    with pytest.raises(fb.SpecError, match="1 to 256"):
        loader.preview(0)


@pytest.mark.parametrize(
    "code",
    [
        "field('a', 'b').decode_image().random_resized_crop(224).random_horizontal_flip(p=0.1)",
        "field('a').decode_image(mode='raw').follow(field('b').resize([8, 9]), mask=True)",
        "stack([field('a').parse_json()['size'][0], field('b').views(2)]).cast('float32')",
        "block_mask(14, p=1)['masks']",
        "field('a').random_iou_crop(objects(boxes=field('b'), area=field('c')), trials=9)",
        "objects(masks=field('a')).follow(field('b'), fill=255).sanitize(min_size=2)['masks']",
        "field('a').map(len, field('b')).pad_to().cache()",
    ],
)
def test_an_expression_reads_as_it_was_written(code):
    assert repr(eval(code, dict(vars(fb)))) == code


def test_long_arguments_and_lists_of_fields_are_abridged():
    words = fb.field("a").lookup({f"w{i}": i for i in range(5000)})
    assert repr(words) == "field('a').lookup({'w0': 0, 'w1': 1, 'w2': 2, ... 4,997 more})"
    assert len(repr(fb.from_columns({f"f{i}": [1] for i in range(500)}))) < 300


def test_a_loader_tells_its_size_and_columns():
    data = fb.from_columns({"image": PIXELS, "name": list("abcd")})
    loader = fb.Loader(data, {"x": IMAGE.to_float(), "name": "name"}, 2, tensors="numpy")
    assert (
        repr(loader) == "Loader(2 batches of 2 from 4 records; x: float32[3, 96, 100], name: text)"
    )
