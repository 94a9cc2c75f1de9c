"""JPEG checkpoints are kept, shared and checked, and never change a pixel."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.files import SHARED, needs_shared_data, write_files
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

CROP = PHOTO.random_resized_crop(48)
PLAIN = fb.field("image").decode_image(checkpoints=False).random_resized_crop(48)


def stores(cache):
    return [path for path in cache.glob("checkpoints/*") if not path.suffix]


def test_the_switch_leaves_the_cache_alone_and_the_pixels_the_same(photos, cache):
    data = fb.open(photos)
    wanted = load(data, PLAIN)
    assert not stores(cache)
    np.testing.assert_array_equal(load(data, CROP), wanted)
    [store] = stores(cache)
    gathered = store.stat()
    assert gathered.st_size > 40 * 100

    # A later run, and a selection, find all that they need.
    np.testing.assert_array_equal(load(fb.open(photos), CROP), wanted)
    load(data.select(range(39, 0, -2)), CROP)
    assert stores(cache) == [store]
    assert (store.stat().st_size, store.stat().st_mtime_ns) == (
        gathered.st_size,
        gathered.st_mtime_ns,
    )


def test_ranks_fill_one_store_at_once(photos, cache):
    def run(rank):
        return list(fb.Loader(fb.open(photos), CROP, 2, rank=rank, world_size=4, tensors="numpy"))

    with ThreadPoolExecutor(4) as ranks:
        list(ranks.map(run, range(4)))
    [store] = stores(cache)
    filled = store.read_bytes()
    np.testing.assert_array_equal(load(fb.open(photos), CROP), load(fb.open(photos), PLAIN))
    assert store.read_bytes() == filled


def test_records_in_memory_use_them_too(photos, cache):
    files = [path.read_bytes() for path in sorted(photos.rglob("*.jpg"))]
    wanted = load(files, PLAIN)
    for _ in range(2):
        np.testing.assert_array_equal(load(files, CROP), wanted)
    assert stores(cache)[0].stat().st_size > 40 * 100


def test_a_changed_file_is_noticed_and_the_store_stays_small(tmp_path, cache):
    versions = [encoded(picture(400, 300, seed), "JPEG", quality=90) for seed in (1, 2)]
    longest = max(map(len, versions))
    data, sizes = fb.open(write_files(tmp_path, {"a/1.jpg": b""})), []
    for version in versions * 5:
        (tmp_path / "a/1.jpg").write_bytes(version.ljust(longest, b"\0"))
        wanted = chw(Image.open(tmp_path / "a/1.jpg"))[:, 200:290, 250:390]
        for _ in range(2):
            np.testing.assert_array_equal(load(data, PHOTO.crop(200, 250, 90, 140))[0], wanted)
        sizes.append(stores(cache)[0].stat().st_size)
    assert sizes[-1] == sizes[1]


def test_a_damaged_store_is_noticed_and_mended(photos, cache):
    data, rng = fb.open(photos), np.random.default_rng(0)
    wanted = load(data, CROP)
    [store] = stores(cache)
    whole = np.fromfile(store, np.uint8)
    noisy = [whole.copy() for _ in range(12)]
    for damaged in noisy:
        damaged[rng.integers(0, len(whole), 60)] = rng.integers(0, 256, 60)
    shuffled = whole.copy()
    rng.shuffle(shuffled[32 : 32 + 8 * 40].view(np.uint64))
    for damaged in (*noisy, shuffled, whole[:0], whole[:100], whole[: len(whole) // 2], whole * 0):
        damaged.tofile(store)
        np.testing.assert_array_equal(load(data, CROP), wanted)
        mended = store.read_bytes()
        assert mended != damaged.tobytes()
        np.testing.assert_array_equal(load(data, CROP), wanted)
        assert store.read_bytes() == mended


def test_a_store_that_cannot_be_made_only_costs_time(photos, cache):
    (cache / "checkpoints").write_text("in the way")
    np.testing.assert_array_equal(load(fb.open(photos), CROP), load(fb.open(photos), PLAIN))


@pytest.mark.parametrize("checkpoints", [True, False])
def test_a_cut_file_gets_one_error_whichever_crop_is_drawn(photos, tmp_path, checkpoints):
    path = shutil.copy(photos / "class0/00.jpg", tmp_path)
    data, image = fb.open(tmp_path), fb.field("image").decode_image(checkpoints=checkpoints)
    load(data, image)
    with open(path, "r+b") as file:
        file.truncate(file.seek(0, 2) * 6 // 10)
    messages = set()
    crops = image.crop(0, 0, 1, 1), image.crop(-9, -9, 2, 2), image.random_resized_crop(8)
    for seed in range(30):
        with pytest.raises(fb.DataError, match="cut short") as error:
            load(data, crops[seed % 3], seed=seed)
        messages.add(str(error.value))
    assert len(messages) == 1


@needs_shared_data
@pytest.mark.parametrize("resaved", [False, True])
def test_the_store_takes_at_most_3_percent_of_the_photos(resaved, tmp_path, cache):
    root = SHARED / "imagenet"
    if resaved:
        files = {p.name: encoded(Image.open(p), "JPEG", quality=85) for p in root.rglob("*.JPEG")}
        root = write_files(tmp_path, files)
    load(fb.open(root), CROP)
    share = stores(cache)[0].stat().st_size / sum(p.stat().st_size for p in root.rglob("*.JPEG"))
    assert 0.001 < share <= 0.03
