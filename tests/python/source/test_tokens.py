"""Files of tokens give what NumPy reads from them."""

import gzip
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import flatbatch as fb
from support.loading import load
from support.sites import files_of
from support.tokens import documents, write_llm_c, write_megatron

TOKENS = np.random.default_rng(0).integers(0, 50_257, 9000).astype(np.uint16)


def stream(data):
    return data.windows(len(data))[0]["tokens"]


@pytest.mark.parametrize("dtype", ["uint8", np.uint16, "int32", np.dtype("uint32"), "int64"])
@pytest.mark.parametrize("format", [None, "tokens"])
def test_a_bare_file_has_a_record_for_each_token(dtype, format, tmp_path):
    (tokens := TOKENS.astype(dtype)).tofile(tmp_path / "train.bin")
    data = fb.open(tmp_path / "train.bin", format=format, dtype=dtype)
    assert data.fields == {"tokens": tokens.dtype.name} and data[-1] == {"tokens": tokens[-1]}
    assert_array_equal(data.column("tokens"), tokens, strict=True)
    assert_array_equal(stream(data), tokens, strict=True)


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_an_llm_c_file_states_its_own_dtype(dtype, tmp_path):
    path = write_llm_c(tmp_path / "a.bin", tokens := TOKENS.astype(dtype))
    for data in (fb.open(path), fb.open(tmp_path), fb.open(path, "tokens", dtype=dtype)):
        assert_array_equal(stream(data), tokens, strict=True)
    assert len(fb.open(path.rename(tmp_path / "unnamed"))) == len(tokens)


def test_files_of_every_kind_are_read_end_to_end(tmp_path):
    parts = np.split(TOKENS, [1000, 1000, 1003, 5000])
    write_llm_c(tmp_path / "0.bin", parts[0])
    for number in (1, 2, 4):
        parts[number].tofile(tmp_path / f"{number}.bin")
    (tmp_path / "3.bin.gz").write_bytes(gzip.compress(parts[3].tobytes()))
    wanted = np.lib.stride_tricks.sliding_window_view(TOKENS, 65)[::64]
    for path in (tmp_path, tmp_path / "*.bin*", sorted(tmp_path.iterdir())):
        rows = fb.open(path, dtype="uint16").windows(65, stride=64)
        assert_array_equal(load(rows, "tokens"), wanted)


def test_tokens_may_be_in_npy_files_with_or_without_a_header(tmp_path):
    np.save(tmp_path / "a.npy", TOKENS[:600].reshape(3, 200))
    TOKENS[600:].tofile(tmp_path / "b.npy")
    assert_array_equal(stream(fb.open(tmp_path, "tokens", dtype="uint16")), TOKENS)
    with pytest.raises(fb.DataError, match=r'b\.npy: it does not begin(.|\n)*format="tokens"'):
        fb.open(tmp_path)


def test_more_files_than_stay_open(tmp_path):
    for number, part in enumerate(np.split(TOKENS, 150)):
        part.tofile(tmp_path / f"{number:03}.bin")
    rows = fb.open(tmp_path, dtype="uint16").windows(90, stride=90)
    assert_array_equal(load(rows, "tokens").ravel(), TOKENS)


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_megatrons_index_gives_documents_and_its_bin_gives_tokens(dtype, tmp_path):
    written = documents(50, 3000 if dtype == "int32" else 40, dtype)
    written[7] = written[7][:0]
    write_megatron(tmp_path / "a_text_document", written[:20])
    index = write_megatron(tmp_path / "b_text_document", written[20:])
    for path in (tmp_path, tmp_path / "*.idx", tmp_path / "*_document*"):
        data = fb.open(path)
        assert data.fields == {"tokens": f"{dtype}[?]"}
        assert [own.tolist() for own in data.column("tokens")] == [d.tolist() for d in written]
    assert_array_equal(stream(fb.open(index.with_suffix(".bin"))), np.concatenate(written[20:]))


@pytest.mark.parametrize(
    ("bounds", "lengths"),
    [([0, 2, 2, 5], [3, 0, 12]), ([0], [1, 2, 3, 4, 5]), ([0, 3], [6, 9]), ([], [1, 2, 3, 4, 5])],
)
def test_a_document_is_all_of_its_sentences(bounds, lengths, tmp_path):
    index = write_megatron(tmp_path / "a", np.split(TOKENS[:15], [1, 3, 6, 10]), bounds)
    # Multimodal data has a byte for each sequence here.
    index.write_bytes(index.read_bytes() + bytes(5))
    found = list(fb.open(index).column("tokens"))
    assert [len(own) for own in found] == lengths
    assert_array_equal(np.concatenate(found), TOKENS[:15])


def patched(path, offset, content):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: os.truncate(f / "a.bin", 10), "take 60 bytes, but its .bin has 10"),
        (lambda f: os.truncate(f / "a.idx", 50), "states 3 sequences"),
        (lambda f: os.truncate(f / "a.idx", 20), "cut short"),
        (lambda f: patched(f / "a.idx", 18, b"\xff" * 8), "states 18446744073709551615 seq"),
        (lambda f: patched(f / "a.idx", 17, b"\x63"), "dtype 99"),
        (lambda f: patched(f / "a.idx", 34, b"\xff" * 4), "sequence 1 is at byte 20"),
        (lambda f: patched(f / "a.idx", 78, b"\x09"), "ends at sequence 9"),
        (lambda f: patched(f / "a.idx", 0, b"TNT"), "not Megatron's"),
        (lambda f: (f / "a.bin").unlink(), "a.bin does not exist"),
        (lambda f: (f / "b.bin").touch(), "b.bin has no .idx"),
    ],
)
def test_damage_to_megatrons_files_is_found_on_opening(damage, message, tmp_path):
    write_megatron(tmp_path / "a", np.split(TOKENS[:30], 3))
    damage(tmp_path)
    with pytest.raises(fb.DataError, match=message):
        fb.open(tmp_path, "tokens")


def test_a_dtype_is_never_guessed_or_overruled(tmp_path):
    TOKENS[:3].tofile(bare := tmp_path / "train.bin")
    for path in (bare, tmp_path):
        with pytest.raises(fb.SpecError, match=r'train\.bin: it has no header.*\n.*dtype="uint16"'):
            fb.open(path)
    with pytest.raises(fb.DataError, match="6 bytes are not a whole number of uint32"):
        fb.open(bare, dtype="uint32")
    index = write_megatron(tmp_path / "m", [TOKENS])
    for path in (write_llm_c(tmp_path / "c.bin", TOKENS), index, index.with_suffix(".bin")):
        with pytest.raises(fb.SpecError, match=r"dtype is int32, but .* says uint16"):
            fb.open(path, dtype="int32")
    wide = write_llm_c(tmp_path / "wide.bin", TOKENS.astype("uint32"))
    with pytest.raises(fb.DataError, match=r"wide\.bin: its tokens are uint32"):
        fb.open([tmp_path / "c.bin", wide])


@pytest.mark.parametrize("stated", [8999, 9001, 2**31 - 1])
def test_a_header_that_miscounts_is_refused(stated, tmp_path):
    with pytest.raises(fb.DataError, match=f"states {stated} tokens, but it holds 9000"):
        fb.open(write_llm_c(tmp_path / "a.bin", TOKENS, stated))


def test_a_folder_of_train_and_val_is_warned_of(tmp_path):
    for name in ("train", "val"):
        TOKENS.tofile(tmp_path / f"{name}.bin")
    with pytest.warns(UserWarning, match="holds the splits train and validation"):
        fb.open(tmp_path, dtype="uint16")


@pytest.mark.parametrize("size", [16, 4000])
def test_a_file_that_is_cut_after_opening_is_an_error(size, tmp_path):
    TOKENS.tofile(path := tmp_path / "a.bin")
    rows = fb.open(path, dtype="uint16").windows(size)
    assert_array_equal(rows[-1]["tokens"], TOKENS[-size:])
    os.truncate(path, 100)
    with pytest.raises(fb.DataError, match=r"a\.bin has changed since"):
        rows[-1]
    assert len(fb.open(path, dtype="uint16")) == 50


def test_remote_files_give_the_same_tokens(site, tmp_path):
    written = documents(30)
    write_megatron(tmp_path / "m", written)
    for number, part in enumerate(np.split(TOKENS, 3)):
        write_llm_c(tmp_path / f"{number}.bin", part)
    url = site(files_of({file.name: file.read_bytes() for file in tmp_path.glob("?.*")})).url
    rows = fb.open(url + "/{0..2}.bin", "tokens").windows(100, stride=100)
    batch = load(rows, {"tokens": "tokens", "index": "_index"}, shuffle=True)
    assert sorted(batch["index"]) == list(range(90))
    assert_array_equal(batch["tokens"], TOKENS.reshape(90, 100)[batch["index"]])
    assert_array_equal(fb.open(url + "/m.idx")[29]["tokens"], written[29])


def test_windows_of_tokens_have_a_spec_a_pickle_and_a_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TOKENS.tofile("train.bin")
    rows = fb.open("train.bin", format="tokens", dtype="uint16").windows(65, stride=64)
    tokens = fb.field("tokens").cast("int64")
    loader = fb.Loader(rows, (tokens[:-1], tokens[1:]), 32, shuffle=True, tensors="numpy")
    source = {"path": "train.bin", "dtype": "uint16", "format": "tokens"}
    assert json.loads(loader.to_json())["source"]["windows"] == source
    twin = fb.Loader.from_json(loader.to_json(), tensors="numpy")
    (x, y), (x_twin, _) = next(running := iter(loader)), next(iter(twin))
    assert x.dtype == np.int64 and x.shape == (32, 64)
    assert_array_equal(x[:, 1:], y[:, :-1])
    assert_array_equal(x, x_twin)

    pickled, state = pickle.dumps(rows.select(range(5, 9))), loader.state_dict()
    (tmp_path / "moved").mkdir()
    monkeypatch.chdir(tmp_path / "moved")
    assert_array_equal(pickle.loads(pickled)[0]["tokens"], TOKENS[320:385])
    shutil.copy(tmp_path / "train.bin", "train.bin")
    moved = fb.Loader.from_json(loader.to_json(), tensors="numpy")
    moved.load_state_dict(state)
    assert_array_equal(next(iter(moved))[0], next(running)[0])
    TOKENS[::-1].tofile("train.bin")
    with pytest.raises(fb.SpecError, match="another dataset"):
        fb.Loader.from_json(loader.to_json(), tensors="numpy").load_state_dict(state)
