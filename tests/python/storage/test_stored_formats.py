"""What users have stored keeps its meaning: states, and the index files in their caches."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash

import flatbatch as fb
import stored
from stored import FORMATS, INDEXED, RUNS, STORED, index_files, open_dataset, reproducible_copy


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_state_resumes_at_the_same_records_and_draws(name):
    run = json.loads((STORED / "runs.json").read_text())[name]
    with stored.make_loader(name) as loader:
        loader.load_state_dict(run["state"])
        assert stored.next_batches(loader) == run["following"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_state_holds_where_the_dataset_is_moved_and_not_for_another(format, tmp_path):
    def loader(folder):
        return fb.Loader(open_dataset(format, folder), "_index", 3, shuffle=True, tensors="numpy")

    stored.write(format, tmp_path / "own")
    stored.write(format, tmp_path / "other", first=10)
    running = iter(first := loader(tmp_path / "own"))
    next(running)
    state, rest = first.state_dict(), [batch.tolist() for batch in running]

    moved = loader((tmp_path / "own").rename(tmp_path / "moved"))
    moved.load_state_dict(state)
    assert [batch.tolist() for batch in moved] == rest
    other = loader((tmp_path / "other").rename(tmp_path / "own"))
    assert len(other.dataset) == len(moved.dataset)
    with pytest.raises(fb.SpecError, match="another dataset"):
        other.load_state_dict(state)


def test_a_state_holds_whether_tars_are_counted_or_their_counts_are_given():
    def state(**counts):
        data = open_dataset("webdataset", STORED / "data/webdataset", **counts)
        return fb.Loader(data, "_index", shuffle=True, tensors="numpy").state_dict()

    assert state() == state(samples_per_shard=[3, 1, 3])


def test_a_state_of_a_later_version_is_refused():
    loader = fb.Loader(fb.range(9), "_index", tensors="numpy")
    with pytest.raises(fb.SpecError, match="version 2"):
        loader.load_state_dict(loader.state_dict() | {"version": 2})


def sections(format, file):
    content = file.read_bytes()
    words = np.frombuffer(content, "<u8").tolist()
    assert content[:8] == b"FBINDEX\0" and words[-1] == xxhash.xxh3_64_intdigest(content[:-8])
    found, start = [], 8 * (3 + words[2])
    for size in words[3 : 3 + words[2]]:
        found.append(content[start : start + size])
        start += size + -size % 8
    if format == "folder":
        # The folders' stamps hold their time of change, which cannot be set.
        found[1] = len(found[1])
    if format in ("yolo", "voc"):
        # So do these, beside absolute paths.
        found[7:] = [len(found[9])]
    return found


@pytest.mark.parametrize("format", INDEXED)
def test_an_index_changes_only_with_its_version(format, cache):
    with reproducible_copy(format) as folder:
        open_dataset(format, folder)
    assert index_files(format, cache)
    for name, file in index_files(format, cache).items():
        earlier = STORED / "indexes" / name
        assert earlier.exists(), "this version is new: run python tests/python/stored.py"
        assert sections(format, file) == sections(format, earlier), "raise the index's VERSION"


@pytest.mark.parametrize("run", stored.KEYED)
def test_a_table_of_keys_changes_only_with_its_version(run):
    name, content = stored.key_table(run)
    assert content == (STORED / "indexes" / name).read_bytes()


@pytest.mark.parametrize("image", stored.CHECKPOINTED)
def test_an_images_checkpoints_change_only_with_their_version(image):
    name, content = stored.checkpoints(image)
    assert content == (STORED / "indexes" / name).read_bytes()


@pytest.mark.parametrize("change", [-1, 0, 1])
@pytest.mark.parametrize("format", INDEXED)
def test_an_index_of_another_version_is_built_again(format, change, cache):
    with reproducible_copy(format) as folder:
        open_dataset(format, folder)
        for file in index_files(format, cache).values():
            own, words = file.read_bytes(), np.fromfile(file, "<i8")[:-1]
            words[1] += change
            file.write_bytes(words.tobytes() + xxhash.xxh3_64_digest(words.tobytes())[::-1])
            inode = file.stat().st_ino
            assert len(open_dataset(format, folder)) == stored.RECORDS
            assert file.read_bytes() == own and (file.stat().st_ino == inode) == (change == 0)


@pytest.mark.parametrize("name", sorted(each.name for each in (STORED / "shards").iterdir()))
def test_shards_in_the_cache_serve_without_their_originals(name, cache):
    format = name.rpartition("-")[0]
    wanted = list(open_dataset(format, STORED / "data" / format, cache_dir=cache / "other"))
    for shard in shutil.copytree(STORED / "shards" / name, cache / "shards").iterdir():
        seal = int.from_bytes(shard.read_bytes()[-8:], "little")
        os.utime(shard, (seal, seal))
    before = set((cache / "shards").iterdir())
    with reproducible_copy(format) as folder:
        for tar in Path(folder).glob("*.tar.gz"):
            tar.write_bytes(tar.read_bytes()[:10].ljust(tar.stat().st_size, b"\xff"))
            os.utime(tar, (1e9, 1e9))
        assert list(open_dataset(format, folder)) == wanted
    after = set(cache.glob("shards/*.fbshard"))
    # Only the tars of version 1 are converted.
    assert len(after) == len(before) and (after == before) == (name != "webdataset-1")
