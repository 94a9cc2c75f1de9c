"""``LengthBatcher`` and ``ShapeBatcher``."""

import io
import json

import numpy as np
import pytest
import soundfile
from PIL import Image

import flatbatch as fb
from support.images import encoded, picture
from support.loading import PHOTO
from support.orders import loader

SIZES = [(40, 24), (24, 40), (32, 32), (33, 32)]


def log_normal(count, sigma=0.8):
    return np.ceil(np.random.default_rng(0).lognormal(5, sigma, count))


@pytest.mark.parametrize(
    ("records", "batch_size", "max_total"),
    [(140_000, 32, None), (30_000, 256, 6000), (3000, 64, 2000)],
)
def test_little_is_wasted_on_padding_and_each_epoch_has_other_batches(
    records, batch_size, max_total
):
    lengths = log_normal(records)
    batcher = fb.LengthBatcher("length", max_total)
    own = loader(
        fb.from_columns({"length": lengths}), "_index", batch_size, shuffle=True, batcher=batcher
    )
    seen = []
    for _ in range(2):
        steps, batches = len(own), [batch.copy() for batch in own]
        assert steps == len(batches) and sorted(np.concatenate(batches)) == list(range(records))
        rows, longest = np.array([(len(batch), lengths[batch].max()) for batch in batches]).T
        assert 1 - lengths.sum() / (rows @ longest) < 0.05 and rows.max() <= batch_size
        assert abs(np.corrcoef(np.log(longest), np.arange(steps))[0, 1]) < 0.2
        if max_total:
            assert (rows[rows * longest > max_total] == 1).all() and longest.max() > max_total / 3
            is_full = (rows == batch_size) | ((rows + 1) * longest > 0.85 * max_total)
            assert is_full.mean() > 0.97
        else:
            assert (rows < batch_size).sum() <= 1
        seen.append({frozenset(batch.tolist()) for batch in batches if len(batch) > 3})
    assert len(seen[0] & seen[1]) < 0.1 * len(seen[0])


def test_a_total_is_filled_exactly_and_a_record_that_is_too_long_is_alone():
    batcher = fb.LengthBatcher([0.25] * 12 + [7, 1, 0], max_total=1)
    batches = loader(fb.range(15), shuffle=True, batcher=batcher)
    assert sorted(map(len, batches)) == [1, 1, 1, 4, 4, 4]


def test_without_a_shuffle_every_epoch_is_the_same():
    batches = loader(fb.range(6), batch_size=2, batcher=fb.LengthBatcher([5, 1, 6, 2, 101, 100]))
    for _ in range(2):
        assert [batch.tolist() for batch in batches] == [[0, 2], [1, 3], [5, 4]]


def wav(samples):
    soundfile.write(file := io.BytesIO(), np.zeros(samples), 8000, format="WAV")
    return file.getvalue()


@pytest.mark.parametrize(
    "key",
    [
        "tokens",
        "text",
        fb.field("text").encode_utf8().pad_to(),
        fb.field("audio").decode_audio(16000),
        fb.field("image").decode_image(),
    ],
    ids=repr,
)
def test_a_length_is_an_arrays_last_axis(key):
    lengths = [9, 2, 30, 3, 8, 31]
    fields = {
        "tokens": [np.zeros((50 - n, n)) for n in lengths],
        "text": ["x" * n for n in lengths],
        "audio": [wav(n) for n in lengths],
        "image": [encoded(Image.new("L", (n, 50 - n))) for n in lengths],
    }
    batches = loader(fb.from_columns(fields), batch_size=2, batcher=fb.LengthBatcher(key))
    assert [batch.tolist() for batch in batches] == [[4, 0], [1, 3], [2, 5]]


@pytest.fixture
def pictures():
    images = [picture(*SIZES[n % 7 % 4], n) for n in range(45)]
    files = [encoded(image, ["PNG", "JPEG"][n % 2]) for n, image in enumerate(images)]
    masks = [encoded(image.convert("L")) for image in images]
    return fb.from_columns({"image": files, "mask": masks, "tags": [[0] * n for n in range(45)]})


@pytest.mark.parametrize("channels_last", [False, True])
def test_columns_that_have_the_batchers_shape_are_dense(pictures, channels_last):
    flipped = PHOTO.random_horizontal_flip()
    columns = {
        "image": flipped.to_float(),
        "again": fb.field("image").decode_image().resize(16),
        "mask": fb.field("mask").decode_image("L").follow(flipped, mask=True),
        "scaled": PHOTO.random_resize(10, 20),
        "tags": "tags",
        "index": "_index",
    }
    (wanted,) = loader(pictures, columns, 45, shuffle=False)
    options = {"shuffle": True, "batcher": fb.ShapeBatcher(PHOTO), "channels_last": channels_last}
    batches = list(loader(pictures, columns, 4, threads=2, **options))
    assert sorted(n for batch in batches for n in batch["index"]) == list(range(45))
    assert {batch["image"].shape[:1:-1] for batch in batches} == set(SIZES)
    assert sum(len(batch["index"]) < 4 for batch in batches) <= len(SIZES)
    for batch in batches:
        dense = [name for name in columns if isinstance(batch[name], np.ndarray)]
        assert dense == ["image", "again", "mask", "index"]
        for name in columns:
            rows = zip(batch[name], batch["index"], strict=True)
            assert all(np.array_equal(row, wanted[name][n]) for row, n in rows)


def test_the_batchers_expression_may_draw_all_but_its_shape(pictures):
    bucket = PHOTO.resize_to_bucket([(16, 24), (24, 16)], crop="random")
    image = bucket.random_horizontal_flip().views(2).normalize(0.5, 0.5)
    batches = loader(
        pictures, image, 8, batcher=fb.ShapeBatcher(bucket.color_jitter(0.2).to_float())
    )
    assert {(batch.shape[0], *batch.shape[2:]) for batch in batches} == {
        (2, 3, 16, 24),
        (2, 3, 24, 16),
    }
    for random in PHOTO.random_resize(10, 20), PHOTO.random_rotation(9, expand=True).to_float():
        with pytest.raises(fb.SpecError, match="ShapeBatcher: its expr draws random numbers"):
            loader(pictures, batcher=fb.ShapeBatcher(random))


def test_stored_arrays_are_batched_by_shape_and_a_spec_does_the_same():
    data = fb.from_columns({"x": [np.full((n % 3, 2), n) for n in range(20)]})
    own = loader(data, ("x", "_index"), 4, shuffle=True, batcher=fb.ShapeBatcher("x"))
    assert own.preview(2)._repr_png_() and "batches of up to 4" in repr(own)
    for (x, index), (again, _) in zip(own, fb.Loader.from_json(own.to_json(), data), strict=True):
        assert x.shape == (len(index), index[0] % 3, 2) and (index == x.T).all()
        assert np.array_equal(x, again)


@pytest.mark.parametrize(
    "batcher", [fb.ShapeBatcher(PHOTO), fb.LengthBatcher(PHOTO)], ids=["shape", "length"]
)
@pytest.mark.parametrize("option", ["drop_last", "pad_last"])
def test_short_batches_are_dropped_or_filled(pictures, batcher, option):
    options = {"shuffle": True, "batcher": batcher, option: True, "world_size": 2}
    ranks = [loader(pictures, ("_index", "_valid"), 4, rank=rank, **options) for rank in (0, 1)]
    seen = set()
    for _ in range(8):
        steps = len(ranks[0])
        index, valid = np.array([list(rank) for rank in ranks]).transpose(2, 0, 1, 3)
        assert index.shape == (2, steps, 4) and len(set(index[valid > 0])) == valid.sum()
        assert valid.all() if option == "drop_last" else valid.sum() == 45
        seen |= set(index.flat)
    assert len(seen) == 45


@pytest.mark.parametrize(
    "batcher", [fb.ShapeBatcher(PHOTO), fb.LengthBatcher(PHOTO, 100)], ids=["shape", "length"]
)
def test_a_record_of_the_same_batch_stands_in_for_a_bad_one(batcher):
    files = [encoded(picture(*SIZES[n % 2], n), "JPEG", quality=99) for n in range(20)]
    files[3], files[8] = b"no image", files[8][:-300]
    data, options = fb.from_columns({"image": files}), {"shuffle": True, "batcher": batcher}
    with pytest.raises(fb.DataError, match="record 3"):
        loader(data, PHOTO, **options)
    with pytest.warns(UserWarning, match=r"record [38]\b"):
        batches = list(loader(data, (PHOTO, "_index", "_valid"), 4, on_error="skip", **options))
    assert sorted(n for _, index, valid in batches for n in index[valid]) == [
        n for n in range(20) if n not in (3, 8)
    ]
    assert sum(len(valid) for *_, valid in batches) == 20
    if isinstance(batcher, fb.LengthBatcher):
        assert all(len(images) * images.shapes[:, 2].max() <= 100 for images, *_ in batches)
    else:
        assert all(isinstance(images, np.ndarray) for images, *_ in batches)


def test_the_length_is_that_of_the_next_pass_and_a_step_can_be_chosen():
    batcher = fb.LengthBatcher(log_normal(300), max_total=900)
    own = loader(fb.range(300), sampler=fb.WeightedSampler(np.ones(300)), batcher=batcher)
    lengths = [(len(own), [batch.tolist() for batch in own]) for _ in range(5)]
    assert all(steps == len(batches) for steps, batches in lengths) and len(dict(lengths)) > 1
    steps, batches = lengths[3]
    own.set_epoch(3, 7)
    assert len(own) == steps - 7 and [batch.tolist() for batch in own] == batches[7:]
    own.set_epoch(3, steps)
    assert not list(own)
    with pytest.raises(fb.SpecError, match=f"no step {steps + 1} in an epoch of {steps}"):
        own.set_epoch(3, steps + 1)


def test_an_endless_epoch_begins_without_counting_its_batches():
    batches = loader(fb.range(50), epoch_size=10**15, batcher=fb.LengthBatcher(np.arange(50), 99))
    assert len(next(iter(batches))) == 16


def test_six_shapes_take_little_more_memory_than_the_largest_alone():
    def memory(shapes, **options):
        data = fb.from_columns(
            {"x": [np.zeros(shape, "u1") for shape in shapes * (96 // len(shapes))]}
        )
        column = (
            fb.field("x")
            if options
            else fb.field("x").pad_to(shapes[0][0], axis=0).pad_to(shapes[0][1])
        )
        batches, most = loader(data, column, 8, shuffle=True, threads=2, **options), []
        for _ in range(12):
            most.append(max(batches.stats()["memory_in_use"] for _ in batches))
        return most

    shapes = [(512, 512), (384, 640), (640, 384), (448, 576), (256, 256), (320, 704)]
    alone, mixed = memory(shapes[:1]), memory(shapes, batcher=fb.ShapeBatcher("x"))
    assert max(mixed) <= 1.1 * max(alone) and max(mixed[6:]) <= max(mixed[:6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batcher": fb.LengthBatcher([1, -1, 1])}, "LengthBatcher: .*record 1: its length is -1"),
        ({"batcher": fb.LengthBatcher([1, 1])}, "2 numbers in its key, for 3 records"),
        ({"batcher": fb.LengthBatcher("_index", 0)}, "max_total must be .* above 0"),
        ({"batcher": fb.LengthBatcher("_index", 9), "pad_last": True}, "beyond max_total"),
        ({"batcher": fb.LengthBatcher("_index", 9), "batch_size": 1}, "batch_size is 1"),
        ({"batcher": fb.LengthBatcher(fb.field("_index").random_replace(1, 0.5))}, "draws random"),
        ({"batcher": fb.LengthBatcher(fb.field("_index").views(2))}, "without views"),
        ({"batcher": fb.ShapeBatcher("_index")}, "is int64, not an array or an image"),
        ({"batcher": fb.RepeatSampler(2)}, "Pass it as sampler="),
    ],
)
def test_a_wrong_batcher_is_refused_by_name(options, message):
    with pytest.raises(fb.SpecError, match=message):
        loader(fb.range(3), **options)


def test_a_state_needs_the_same_batcher_and_batch_size():
    def made(batch_size=4, max_total=50, **options):
        return loader(
            fb.range(30),
            "_index",
            batch_size,
            batcher=fb.LengthBatcher("_index", max_total),
            **options,
        )

    state = made().state_dict()
    made(rank=1, world_size=3).load_state_dict(state)
    for other in made(5), made(max_total=60), loader(fb.range(30), batch_size=4):
        with pytest.raises(fb.SpecError, match="sampler or batcher"):
            other.load_state_dict(state)


def test_a_misspelt_entry_of_a_spec_is_named():
    for entry, message in [
        ({"batcher": {"kind": "lenght", "key": "_index"}}, 'Did you mean "length"'),
        ({"batcher": {"kind": "length", "key": "_index", "max": 3}}, 'Did you mean "max_total"'),
        ({"sampler": {"kind": "group", "key": "_index"}}, 'sampler: the argument "k" is missing'),
        ({"sampler": "weighted"}, "sampler: "),
    ]:
        with pytest.raises(fb.SpecError, match=message):
            fb.Loader.from_json(
                json.dumps({"source": {"range": 3}, "columns": ["_index"], **entry})
            )
