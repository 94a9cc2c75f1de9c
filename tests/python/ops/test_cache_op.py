"""`cache()` changes no sample, spares the work before it, and never serves a stale value."""

import io
import json
import os
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import tokenizers
from PIL import Image

import flatbatch as fb
from support.files import write_files
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

SMALL = PHOTO.resize((12, 12))


def bitmap(seed):
    """Every seed gives a file of one size."""
    return encoded(picture(20, 16, seed), "BMP")


def small(seeds):
    return [chw(picture(20, 16, seed).resize((12, 12), Image.BILINEAR)) for seed in seeds]


def same(one, other):
    if isinstance(one, fb.Strings):
        return one == other
    rows = zip(one, other, strict=True)
    return type(one) is type(other) and all(np.array_equal(*pair) for pair in rows)


def stores(cache):
    return sorted(path for path in (cache / "values").iterdir() if not path.suffix)


def rewrite(path, content, later):
    """It has the size of before, and its time is ``later`` by so many seconds."""
    time = path.stat().st_mtime_ns + later * 10**9
    assert len(content) == path.stat().st_size
    path.write_bytes(content)
    os.utime(path, ns=(time, time))


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "data", {f"{i}.bmp": bitmap(i) for i in range(6)})


def test_every_kind_of_value_comes_back_as_it_was():
    ids = [np.arange(99, dtype=np.uint16).reshape(9, 11) * (600 + i) for i in range(3)]
    mask = [picture(11, 9, i).getchannel(0).point(lambda v: v // 100) for i in range(3)]
    data = fb.from_columns(
        {
            "image": [encoded(picture(11, 9, i)) for i in range(3)],
            "ids": [encoded(Image.fromarray(each)) for each in ids],
            "mask": [encoded(each) for each in mask],
            "json": ['{"a": [1, 2], "b": "é"}', '{"a": []}', '{"a": [3], "b": ""}'],
        }
    )

    def columns(kept):
        raw, parsed = fb.field("mask").decode_image("raw"), fb.field("json").parse_json()
        resized = PHOTO.resize((6, 7))
        return [
            kept(PHOTO).random_resized_crop(5).random_horizontal_flip(),
            kept(resized.normalize(0.5, 0.25, "float16")),
            kept(kept(PHOTO).grayscale()).views(2).random_crop(3),
            kept(fb.field("ids").decode_image("raw")).resize((5, 5)),
            kept(raw.instance_masks())["masks"],
            kept(raw).follow(kept(resized).random_crop(4)),
            kept(raw.follow(resized)),
            kept(parsed)["a"],
            kept(parsed["b"]).fill_missing("none"),
            kept(fb.field("image")),
            kept(fb.field("_index").multi_hot(3).pad_to(5)),
        ]

    plain = load(data, columns(lambda expr: expr))
    for _ in ("miss", "hit"):
        cached = load(data, columns(fb.Expr.cache))
        assert [same(*pair) for pair in zip(plain, cached, strict=True)] == [True] * len(plain)


def test_coco_masks_come_back_one_for_each_object(tmp_path):
    images = [{"id": i, "file_name": f"{i}.bmp", "width": 20, "height": 16} for i in range(2)]
    objects = [
        {"id": i, "image_id": 0, "category_id": 1, "bbox": [i, 1, 9, 9], "iscrowd": 0}
        | {"segmentation": [[i, 1, i + 9, 1, i + 9, 10]]}
        for i in range(6)
    ]
    listed = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}
    files = {"coco.json": json.dumps(listed).encode(), "0.bmp": bitmap(0), "1.bmp": bitmap(1)}
    data = fb.open(write_files(tmp_path, files) / "coco.json", "coco", images=tmp_path)
    masks = fb.field("masks")
    wanted = load(data, masks.resize((8, 9)))
    assert wanted[0].shape == (6, 8, 9) and wanted[0].any()
    assert all(same(load(data, masks.cache().resize((8, 9))), wanted) for _ in range(2))


def test_a_clip_is_kept_whole_and_cut_anew_each_epoch():
    samples = np.random.default_rng(0).integers(-9000, 9000, (3, 500), np.int16)
    files = [io.BytesIO() for _ in samples]
    for file, clip in zip(files, samples, strict=True):
        soundfile.write(file, clip, 8000, format="FLAC")
    data, clip = fb.from_columns({"a": [f.getvalue() for f in files]}), fb.field("a").decode_audio()

    def epochs(clip):
        loader = fb.Loader(data, clip.fix_length(100), 3, tensors="numpy")
        return [[row.tolist() for row in next(iter(loader))] for _ in range(2)]

    first, second = epochs(clip.cache())
    assert [first, second] == epochs(clip) and first != second
    assert same(load(data, clip.cache()), load(data, clip.map(lambda whole: whole)))
    assert np.array_equal(load(data, clip.cache())[2][0], samples[2] / 32768)


def test_a_vocabulary_or_a_tokenizers_file_names_the_store(tmp_path, cache):
    data, text, path = fb.from_columns({"t": ["a", "c"]}), fb.field("t"), tmp_path / "t.json"
    for words in ("abcdefgh", "abcdefgh", "hgfedcba"):
        ids = {word: number for number, word in enumerate(words)}
        tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "b")).save(str(path))
        tokens = text.tokenize(path, 1, pad_id=0).cache()["input_ids"]
        looked_up, tokenized = load(data, (text.lookup(ids).cache(), tokens))
        assert looked_up.tolist() == tokenized[:, 0].tolist() == [ids["a"], ids["c"]]
    assert len(stores(cache)) == 4


def in_a_folder(folder):
    return fb.open(folder), SMALL, folder / "2.bmp", bitmap


def named_in_memory(folder):
    data = fb.from_columns({"name": list(range(6))})
    column = fb.field("name").read_file(folder, ".bmp").decode_image().resize((12, 12))
    return data, column, folder / "2.bmp", bitmap


def in_a_concat(folder):
    data = fb.open(folder)
    return fb.concat([data.select([0]), data.select(range(1, 6))]), SMALL, folder / "2.bmp", bitmap


def in_a_tar(folder):
    def tar(third):
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
            for key, seed in enumerate([0, 1, third, 3, 4, 5]):
                member = tarfile.TarInfo(f"{key}.image")
                member.size = len(bitmap(seed))
                archive.addfile(member, io.BytesIO(bitmap(seed)))
        return file.getvalue()

    if not (path := folder.parent / "shard.tar").exists():
        path.write_bytes(tar(2))
    return fb.open(path), SMALL, path, tar


def in_parquet(folder):
    def table(third):
        column = {"image": [bitmap(seed) for seed in [0, 1, third, 3, 4, 5]]}
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        pyarrow.parquet.write_table(pyarrow.table(column), file := io.BytesIO(), **plain)
        return file.getvalue()

    if not (path := folder.parent / "shard.parquet").exists():
        path.write_bytes(table(2))
    return fb.open(path), SMALL, path, table


@pytest.mark.parametrize(
    "source", [in_a_folder, named_in_memory, in_a_concat, in_a_tar, in_parquet]
)
def test_a_hit_reads_no_file_and_a_changed_file_is_noticed(folder, source):
    def loaded():
        data, column, *_ = source(folder)
        return load(data, column.cache())

    *_, path, content = source(folder)
    assert np.array_equal(loaded(), small(range(6)))
    rewrite(path, content(77), later=0)
    assert np.array_equal(loaded(), small(range(6)))
    rewrite(path, content(77), later=1)
    assert np.array_equal(loaded(), small([0, 1, 77, 3, 4, 5]))


def test_a_source_without_files_is_never_served_another_ones_values(cache):
    for seeds in ([0, 1], [1, 0], [2, 1]):
        files = [bitmap(seed) for seed in seeds]
        for data in (
            fb.from_columns({"image": files}),
            fb.from_dataset([{"image": f} for f in files]),
        ):
            assert np.array_equal(load(data, SMALL.cache()), small(seeds))


def test_values_that_keep_changing_take_no_more_room(cache):
    items = [{"image": bitmap(0)}]
    data, sizes = fb.from_dataset(items), set()
    for seed in range(5):
        items[0] = {"image": bitmap(seed)}
        assert np.array_equal(load(data, SMALL.cache()), small([seed]))
        sizes |= {store.stat().st_size for store in stores(cache)}
    assert len(sizes) == 1


def test_each_argument_has_its_own_store_and_nothing_else_does(folder, cache):
    data = fb.open(folder)
    variants = [SMALL, PHOTO.resize((12, 12), "nearest"), PHOTO.crop(0, 1, 12, 12)]
    variants += [PHOTO.crop(1, 0, 12, 12), fb.field("path")]
    assert all(same(load(data, each.cache()), load(data, each)) for each in variants)
    before = [(store, store.stat().st_size) for store in stores(cache)]
    assert len(before) == len(variants)
    others = {"p": "path", "x": SMALL.cache().random_crop(3)}
    load(data.select([4, 2, 2]), others, seed=3, shuffle=True)
    assert [(store, store.stat().st_size) for store in stores(cache)] == before


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (PHOTO.random_crop(4).resize(3).to_float(), r"op 5 \(cache\): random_crop .* is random"),
        (PHOTO.to_float().random_erasing(), "random_erasing .* is random"),
        (PHOTO.map(np.flipud), "map flipud comes before it"),
        (PHOTO.follow(PHOTO.random_crop(4)), "follow .* is random"),
    ],
)
def test_nothing_random_or_foreign_may_come_before_it(folder, column, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.open(folder), column.cache())


def test_a_bad_record_is_blamed_on_its_own_op_every_time(folder):
    (folder / "1.bmp").write_bytes(b"not a picture")
    for _ in range(2):
        with pytest.raises(fb.DataError, match=r"op 1 \(decode_image\).*1\.bmp"):
            load(fb.open(folder), SMALL.cache())


def test_a_damaged_store_costs_only_time(folder, cache):
    data, wanted = fb.open(folder), small(range(6))
    load(data, SMALL.cache(), threads=1, prefetch=0)
    [store] = stores(cache)
    whole = store.read_bytes()
    flipped = [bytearray(whole) for _ in range(0, len(whole), 61)]
    for number, content in enumerate(flipped):
        content[61 * number] ^= 0x41
    swapped = whole[:32] + whole[80:128] + whole[32:80] + whole[128:]
    for content in [*flipped, swapped, b"", whole[:100], whole[:-700], b"\xff" * len(whole)]:
        store.write_bytes(content)
        assert np.array_equal(load(data, SMALL.cache()), wanted)
    rewrite(folder / "2.bmp", bitmap(77), later=0)
    assert np.array_equal(load(data, SMALL.cache()), wanted), "it has not been mended"


def test_a_cache_that_cannot_be_written_or_is_full_costs_only_time(folder, cache):
    (cache / "values").write_text("not a folder")
    assert np.array_equal(load(fb.open(folder), SMALL.cache()), small(range(6)))
    (cache / "values").unlink()
    for _ in range(2):
        data = fb.open(folder, cache_limit=1500)
        assert np.array_equal(load(data, SMALL.cache(), threads=1), small(range(6)))
    assert 1000 < stores(cache)[0].stat().st_size <= 1500


FILLER = """
import resource, sys, flatbatch as fb
data, photo = fb.open(sys.argv[1]), fb.field("image").decode_image().resize((12, 12))
if sys.argv[2] == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
loader = fb.Loader(data, (photo.cache(), photo), 4, shuffle=True, threads=3, tensors="numpy")
assert all((kept == made).all() for _ in range(3) for kept, made in loader)
"""


def test_processes_fill_one_store_at_once_and_outlive_a_full_disk(tmp_path):
    folder = write_files(tmp_path, {f"{i:02}.bmp": bitmap(i) for i in range(60)})
    command = [sys.executable, "-c", FILLER, folder]
    fb.open(folder)
    subprocess.run([*command, "full disk"], check=True, timeout=120)
    writers = [subprocess.Popen([*command, ""]) for _ in range(3)]
    assert [writer.wait(120) for writer in writers] == [0] * 3
    for path in folder.iterdir():
        rewrite(path, bytes(path.stat().st_size), later=0)
    assert np.array_equal(load(fb.open(folder), SMALL.cache()), small(range(60)))
