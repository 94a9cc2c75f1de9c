"""Captions, masks and other files that are named after a folder's records."""

import json
import pickle

import numpy as np
import pytest

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import PHOTO, load

pytestmark = pytest.mark.filterwarnings("error")


def folder(root, names):
    """Each file holds its own name."""
    return write_files(root, {name: name.encode() for name in names.split()})


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (".png", "photos/{}.png"),
        ("*.png", "photos/{}.png"),
        (".jpg.json", "photos/{}.jpg.json"),
        ("_mask.jpg", "photos/{}_mask.jpg"),
        (".wav", "photos/{}.wav"),
        (".csv", "photos/{}.csv"),
        ("*/mask.png", "photos/{}/mask.png"),
        ("masks/*.png", "photos/masks/{}.png"),
        ("./a/masks/*.png", "photos/a/masks/{}.png"),
        ("../photos/zz/*.bin", "photos/zz/{}.bin"),
        ("../masks/*.png", "masks/{}.png"),
        ("{root}/masks/*_1.png", "masks/{}_1.png"),
    ],
)
@pytest.mark.parametrize("stems", [["1", "2.x", "3"], ["cat/1", "cat/deep/2.x", "dog/3"]])
def test_sidecars_add_a_field_and_neither_records_nor_classes(tmp_path, pattern, name, stems):
    root = folder(tmp_path, " ".join(f"photos/{stem}.jpg" for stem in stems)) / "photos"
    plain = fb.open(root)
    records, state = list(plain), fb.Loader(plain, "path", shuffle=True).state_dict()
    names = [name.format(stem) for stem in stems[1:]]
    folder(tmp_path, " ".join(names))

    data = fb.open(root, sidecars={"more": pattern.format(root=tmp_path)})
    wanted = [None, *map(str.encode, names)]
    assert list(data) == [r | {"more": more} for r, more in zip(records, wanted, strict=True)]
    assert data.classes == plain.classes
    assert fb.Loader(data, "path", shuffle=True).state_dict() == state


@pytest.mark.parametrize(
    "content",
    [
        "é, a\nb".encode(),
        "é, a\nb \n".encode(),
        "é, a\nb\r\n\r\n".encode("utf-8-sig"),
        "é, a\nb\r\n".encode("utf-16"),
    ],
)
def test_a_txt_file_is_text_however_an_editor_saved_it(tmp_path, content):
    write_files(tmp_path, {"a.jpg": b"x", "a.txt": content, "b.jpg": b"x", "b.txt": b""})
    assert load(fb.open(tmp_path, sidecars={"caption": ".txt"}), "caption") == ["é, a\nb", ""]


def test_a_sidecar_that_is_absent_or_bad_is_named(tmp_path):
    write_files(folder(tmp_path, "a.jpg a.txt b.jpg c.jpg d.jpg"), {"c.txt": "é".encode("latin-1")})
    (tmp_path / "d.txt").symlink_to("nowhere")
    data = fb.open(tmp_path, sidecars={"caption": ".txt"})
    filled = fb.field("caption").fill_missing("")
    assert load(data.select([0, 1]), filled) == ["a.txt", ""]
    for index, cause in enumerate(["no file .*b.txt", "c.txt: .*not UTF-8", "d.txt: the link"], 1):
        with pytest.raises(fb.DataError, match=cause):
            load(data.select([index]), "caption")


def test_a_sidecar_that_no_record_has_gets_a_warning_at_each_opening(tmp_path):
    folder(tmp_path, "images/a.jpg images/b.jpg masks/b.png")
    fb.open(tmp_path / "images", sidecars={"mask": "../masks/*.png"})
    for _ in range(2):
        with pytest.warns(UserWarning, match=r'No record has the sidecar "mask".*mask/a\.png'):
            fb.open(tmp_path / "images", sidecars={"mask": "../mask/*.png"})


def test_images_that_only_look_like_sidecars_are_not_lost_in_silence(tmp_path):
    folder(tmp_path, "a.jpg a.png b.png")
    with pytest.warns(UserWarning, match="1 file.* belong to no record, such as b.png"):
        assert len(fb.open(tmp_path, sidecars={"mask": ".png"})) == 1
    with pytest.raises(fb.SpecError, match=r"every image or clip .* is named as a sidecar"):
        fb.open(tmp_path, sidecars={"mask": ".png", "other": ".jpg"})


@pytest.mark.parametrize(
    ("sidecars", "cause"),
    [
        ({"mask": "../masks"}, r"has no \*"),
        ({"mask": "*/*.png"}, r"more than one \*"),
        ({"caption": "txt"}, "has no dot"),
        ({"mask": "s3://bucket/*.png"}, "not on a disk"),
        ({"mask": 1}, "not text"),
        ({"path": ".txt"}, 'a field called "path" already'),
        ([".txt"], 'option "sidecars"'),
    ],
)
def test_a_wrong_pattern_is_refused(tmp_path, sidecars, cause):
    with pytest.raises(fb.SpecError, match=cause):
        fb.open(folder(tmp_path, "a.jpg a.txt"), sidecars=sidecars)


@pytest.mark.parametrize(
    ("names", "inner"),
    [("a.jpg a.txt", ""), ("a.png a_mask.png", ""), ("img/a.jpg gt/a.png", "img")],
)
def test_the_option_that_a_warning_suggests_works(tmp_path, names, inner):
    with pytest.warns(UserWarning, match="sidecars=") as warned:
        fb.open(folder(tmp_path, names))
    sidecars, _ = json.JSONDecoder().raw_decode(str(warned[0].message).split("sidecars=")[1])
    [record], [field] = fb.open(tmp_path / inner, sidecars=sidecars), sidecars
    assert record[field] in (names.split()[1], names.split()[1].encode())


def test_sidecars_go_with_globs_metadata_pickles_and_specs(tmp_path):
    folder(tmp_path, "a.png a_mask.png a.txt b.png b_mask.png b.txt")
    sidecars = {"mask": "_mask.png", "caption": ".txt"}
    data = fb.open(tmp_path / "*", format="folder", sidecars=sidecars)
    assert list(data.fields) == ["image", "path", "mask", "caption"] and len(data) == 2
    assert list(pickle.loads(pickle.dumps(data))) == list(data)
    again = fb.Loader.from_json(fb.Loader(data, {"caption": "caption"}, 2).to_json())
    assert next(iter(again))["caption"] == ["a.txt", "b.txt"]
    (tmp_path / "metadata.csv").write_text("file_name,n\nb.png,7\na.png,8")
    batch = load(fb.open(tmp_path, sidecars=sidecars), ("n", "caption"))
    assert (batch[0].tolist(), batch[1]) == ([7, 8], ["b.txt", "a.txt"])


def test_a_mask_follows_its_image_and_a_cached_one_follows_its_file(tmp_path):
    write_files(tmp_path, {"a.bmp": encoded(picture(9, 7), "BMP"), "a.png": encoded(picture(9, 7))})
    data, mask = fb.open(tmp_path, sidecars={"mask": ".png"}), fb.field("mask").decode_image("raw")
    image = PHOTO.random_crop(4).random_horizontal_flip()
    np.testing.assert_array_equal(*load(data, (image, mask.follow(image))))
    for width in 3, 5:
        (tmp_path / "a.png").write_bytes(encoded(picture(width, 2)))
        assert load(data, mask.shape().cache()).tolist() == [[3, 2, width]]
