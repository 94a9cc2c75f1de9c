"""Views: ``[n, B, ...]`` columns whose views draw apart."""

import numpy as np
import pytest
import torch
from PIL import Image

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

X = fb.field("x")
# Each pixel tells where it is, so a crop tells what was drawn.
PLACES = fb.from_columns({"x": np.tile(np.arange(256, dtype=np.uint8).reshape(16, 16), (60, 1, 1))})


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_stack_has_pillows_pixels_view_by_view_in_short_batches_too(photos, channels_last):
    boxes = [(0, 0), (30, 50), (10, 20)]
    column = fb.stack([PHOTO.crop(top, left, 100, 120) for top, left in boxes]).resize((20, 24))
    columns = {"views": column, "path": "path"}
    sizes = []
    for batch in fb.Loader(fb.open(photos), columns, 16, channels_last=channels_last):
        views = batch["views"]
        sizes.append(tuple(views.shape))
        layout = torch.channels_last if channels_last else torch.contiguous_format
        assert views.view(-1, 3, 20, 24).is_contiguous(memory_format=layout)
        for row, path in enumerate(batch["path"]):
            for view, (top, left) in enumerate(boxes):
                cut = Image.open(photos / path).crop((left, top, left + 120, top + 100))
                assert np.array_equal(views[view, row], chw(cut.resize((24, 20), Image.BILINEAR)))
    assert sizes == [(3, 16, 3, 20, 24)] * 2 + [(3, 8, 3, 20, 24)]


@pytest.mark.parametrize(
    "column",
    [
        X.views(4).random_crop(1),
        fb.stack([X.random_crop(1) for _ in range(4)]),
        fb.stack([X] * 4).random_crop(1),
        fb.stack([X.random_crop(15) for _ in range(4)]).random_crop(1),
    ],
)
def test_each_view_has_its_own_draws(column):
    drawn = load(PLACES, column).reshape(4, 60)
    assert (drawn[:, None] == drawn).mean(-1)[~np.eye(4, dtype=bool)].max() < 0.1


def test_draws_before_views_and_of_a_shared_expression_are_shared():
    crop = X.random_crop(3)
    one, views, stack = load(PLACES, (crop, crop.views(2), fb.stack([crop, crop])))
    assert np.array_equal(views, [one, one]) and np.array_equal(stack, views)


def test_a_view_depends_on_neither_the_number_of_views_nor_the_batch_size():
    def run(n, batch_size):
        loader = fb.Loader(PLACES, X.views(n).random_crop(2), batch_size, tensors="numpy")
        return np.concatenate(list(loader), axis=1)

    assert np.array_equal(run(2, 60), run(5, 7)[:2])


@pytest.mark.parametrize("start", [PHOTO.views(12), fb.field("image").views(12).decode_image()])
def test_views_share_one_decode(start):
    # Decoding this at each view would not fit.
    data = fb.from_columns({"image": [encoded(picture(1000, 1000))]})
    assert load(data, start.random_crop(8), memory_limit="24MiB").shape == (12, 1, 3, 8, 8)


def test_views_of_numbers_and_a_spec_give_the_same_again():
    columns = {"index": fb.field("_index").views(2), "x": fb.stack(["x", "x"]).random_crop(2)}
    loader = fb.Loader(PLACES, columns, 3, tensors="numpy")
    again = fb.Loader.from_json(loader.to_json(), PLACES, tensors="numpy")
    first, second = next(iter(loader)), next(iter(again))
    assert first["index"].tolist() == [[0, 1, 2], [0, 1, 2]]
    assert np.array_equal(first["x"], second["x"])


def test_a_stand_in_fills_every_view():
    files = [b"junk", encoded(picture(9, 9))]
    with pytest.warns(UserWarning):
        views = load(files, PHOTO.views(2).center_crop(9), on_error="skip")
    assert (views == chw(picture(9, 9))).all()


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (PHOTO.views(2).resize(8), r"need one shape.*\n.*pad_to"),
        (fb.field("path").views(2), "need one shape, but holds text"),
        (fb.stack([PHOTO.center_crop(8), PHOTO.center_crop(9)]), "need one shape"),
        (
            fb.stack([PHOTO.center_crop(8), PHOTO.center_crop(8).to_float()]),
            "stacks .*uint8.* with",
        ),
        (PHOTO.views(2).views(2), "views of views"),
        (PHOTO.views(0), "1 to 1024 views, not 0"),
        (PHOTO.views(2**40), "1 to 1024 views"),
        (PHOTO.views(-1), "expected a whole number"),
        (fb.stack([]), "not 0"),
    ],
)
def test_views_without_one_shape_are_refused(photos, column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.open(photos), {"crops": column})
