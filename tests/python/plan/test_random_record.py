"""``fb.random_record``."""

import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.files import write_files
from support.loading import PHOTO, load
from support.orders import epochs, fits, loader
from support.shards import write_numbered


def test_fields_of_one_record_agree_and_two_records_are_independent():
    other = fb.from_columns({"x": np.arange(9) * 10, "name": list("abcdefghi")}).select(
        [1, 4, 6, 8]
    )
    one, two = fb.random_record(other), fb.random_record(other)
    columns = one.field("_index"), one.field("x"), one.field("name"), two.field("_index")
    index, x, name, second = load(fb.range(4000), columns)
    assert (x == 10 * index).all() and name == ["abcdefghi"[n] for n in index]
    pairs, counts = np.unique(10 * index + second, return_counts=True)
    assert len(pairs) == 16 and fits(counts, np.ones(16))


def test_the_draw_depends_on_the_sample_and_the_epoch_alone():
    column = fb.random_record(fb.range(10**9)).field("_index")
    first, second = epochs(loader(fb.range(50), column), 2).reshape(2, 50)
    assert not set(first) & set(second)
    index, drawn = load(fb.range(50), ("_index", column), threads=3, shuffle=True)
    assert len(set(drawn)) == 50
    assert (load(fb.range(50), ("_index", column))[1][index] == drawn).all()


def test_a_mix_is_drawn_from_by_its_weights():
    record = fb.random_record(fb.mix([fb.range(1000), fb.range(3)], [1, 3]))
    source, index = load(fb.range(4000), (record.field("_source"), record.field("_index")))
    assert fits(np.bincount(source), [1, 3]) and (source == (index >= 1000)).all()


def test_a_drawn_photo_has_pillows_pixels_in_every_epoch_beside_the_samples_own(photos):
    data = fb.open(photos)
    tile = fb.random_record(data)
    columns = (
        "path",
        PHOTO.crop(150, 150, 9, 9),
        tile.field("path"),
        tile.field("image").decode_image().crop(150, 150, 9, 9),
    )
    own = loader(data, columns, 40)
    for batches in own, own, fb.Loader.from_json(own.to_json(), tensors="numpy"):
        (batch,) = batches
        for paths, images in batch[:2], batch[2:]:
            wanted = [np.array(Image.open(photos / path))[150:159, 150:159] for path in paths]
            assert np.array_equal(images.transpose(0, 2, 3, 1), wanted)
        assert batch[0] != batch[2]


def test_paths_start_from_the_drawn_records_folder_and_a_spec_names_its_source(tmp_path):
    files = {
        f"{part}/{name}": text
        for part in "ab"
        for name, text in [("t.csv", b"file\nx.txt"), ("x.txt", part.encode())]
    }
    data, other = (fb.open(write_files(tmp_path, files) / f"{part}/t.csv") for part in "ab")
    own = loader(
        data, (fb.random_record(other).field("file").read_file(), fb.field("file").read_file())
    )
    for batches in own, fb.Loader.from_json(own.to_json()):
        assert [list(column) for column in next(iter(batches))] == [[b"b"], [b"a"]]


def test_a_bad_drawn_record_is_named():
    other = fb.from_columns({"image": [b"", b"", b"no image"]}).select([2])
    with pytest.raises(fb.DataError, match="record 0: its random record is record 2: "):
        load(fb.range(1), fb.random_record(other).field("image").decode_image())


def test_shards_that_are_unpacked_need_lanes_0(tmp_path):
    other = fb.open(write_numbered("webdataset", tmp_path, [4, 4], compressed=True))
    with pytest.raises(fb.SpecError, match=r"(?s)all the time.*lanes=0.*fb\.mix"):
        load(fb.range(9), fb.random_record(other).field("cls"))
    assert set(load(fb.range(200), fb.random_record(other, lanes=0).field("cls"))) == set(range(8))


RECORD = fb.random_record(fb.from_columns({"audio": [1]}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: load(fb.range(1), RECORD.field("adio")), 'Did you mean "audio"'),
        (lambda: load(fb.range(1), RECORD.field("audio").cache()), "random_record comes before it"),
        (lambda: load(fb.range(1), fb.random_record(fb.range(0)).field("_index")), "is empty"),
        (lambda: loader(fb.range(1), RECORD.field("audio")).to_json(), "dataset in memory"),
        (
            lambda: loader(fb.range(1), sampler=fb.WeightedSampler(RECORD.field("audio"))),
            "in random_record",
        ),
        (lambda: fb.random_record([1]), "takes a flatbatch dataset"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(fb.SpecError, match=message):
        make()
