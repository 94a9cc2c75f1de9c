"""A pack holds every token once, in the rows that a plain best fit would make."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import flatbatch as fb
from support.loading import load
from support.text import CAPTIONS, trained
from support.tokens import documents, pieces, write_megatron

DOCUMENTS = documents(200, longest=50)
LISTS = [document.tolist() for document in DOCUMENTS]
TOKENS = fb.field("tokens")


def stored(kind, folder, written=DOCUMENTS):
    match kind:
        case "columns":
            return fb.from_columns({"tokens": written})
        case "python":
            return fb.from_dataset([{"tokens": document} for document in written])
        case "megatron":
            return fb.open(write_megatron(folder / "a", written))
        case "concat":
            first = stored("megatron", folder, written[:70][::-1]).select(range(69, -1, -1))
            return fb.concat([first, stored("table", folder, written[70:])])
        case "table":
            lines = (json.dumps({"tokens": document.tolist()}) for document in written)
            (path := folder / "a.jsonl").write_text("\n".join(lines))
        case "parquet":
            pq.write_table(pa.table({"tokens": written}), path := folder / "a.parquet", 30)
    return fb.open(path)


def cut(lists, length):
    return [each[start : start + length] for each in lists for start in range(0, len(each), length)]


def best_fit(lengths, length):
    """How full each row is, by the textbook's best fit decreasing."""
    rows = []
    for own in sorted(lengths, reverse=True):
        fitting = [row for row in range(len(rows)) if rows[row] + own <= length]
        if fitting:
            rows[max(fitting, key=rows.__getitem__)] += own
        else:
            rows.append(own)
    return sorted(rows)


def assert_numbered(rows):
    for row in rows:
        lengths = np.bincount(row["segment_ids"])[1:]
        padding = [0] * (len(row["segment_ids"]) - lengths.sum())
        assert row["segment_ids"].tolist() == [
            *np.repeat(range(1, len(lengths) + 1), lengths),
            *padding,
        ]
        assert row["position_ids"].tolist() == [p for n in lengths for p in range(n)] + padding


@pytest.mark.parametrize("kind", ["columns", "python", "megatron", "table", "parquet", "concat"])
@pytest.mark.parametrize("column", [TOKENS, TOKENS.cast("int64"), TOKENS[:]], ids=repr)
def test_best_fit_cuts_only_what_is_longer_than_a_row(kind, column, tmp_path):
    rows = list(stored(kind, tmp_path).pack({"ids": column}, 32, separator=1, pad_value=2))
    wanted = cut([[*each, 1] for each in LISTS], 32)
    assert sorted(pieces(rows, "ids")) == sorted(wanted)
    filled = sorted(np.count_nonzero(row["segment_ids"]) for row in rows)
    assert filled == best_fit(map(len, wanted), 32)
    assert all((row["ids"][row["segment_ids"] == 0] == 2).all() for row in rows)
    assert_numbered(rows)


@pytest.mark.parametrize("column", [TOKENS, TOKENS[:]], ids=repr)
@pytest.mark.parametrize("length", [1, 7, 64, 9999])
def test_concat_pads_only_the_last_row(column, length, tmp_path):
    data = stored("megatron", tmp_path, DOCUMENTS[:40])
    wanted = np.concatenate([[*each, 1] for each in LISTS[:40]])
    in_order, shuffled = (
        data.pack({"ids": column}, length, "concat", separator=1, seed=seed) for seed in (None, 0)
    )
    assert_array_equal(in_order.column("ids").ravel(), np.pad(wanted, (0, -len(wanted) % length)))
    found = shuffled.column("ids").ravel()[: len(wanted)]
    whole = [each[:-1].tolist() for each in np.split(found, np.flatnonzero(found == 1) + 1)[:-1]]
    assert sorted(whole) == LISTS[:40] != whole
    assert_numbered(shuffled)


def test_padding_is_under_one_percent_for_documents_of_usual_lengths():
    lengths = np.random.default_rng(0).lognormal(5.5, 1, 3000).astype(int) + 1
    data = fb.from_columns({"tokens": [np.ones(length, np.uint8) for length in lengths]})
    rows = data.pack("tokens", 1024).column("tokens")
    assert rows.sum() == lengths.sum() and rows.mean() > 0.99


def test_the_rows_depend_on_the_seed_and_on_nothing_else(tmp_path, monkeypatch):
    def rows(folder, column, **options):
        monkeypatch.setenv("FLATBATCH_CACHE", str(tmp_path / folder))
        return fb.from_columns({"tokens": DOCUMENTS}).pack({"x": column}, 64, **options).column("x")

    first = rows("a", TOKENS[:], threads=1)
    assert_array_equal(first, rows("b", TOKENS[:], threads=5))
    assert_array_equal(first, rows("b", TOKENS))
    assert first.tolist() != rows("a", TOKENS[:], seed=1).tolist()


@pytest.mark.parametrize("least", [0, -100, -40_000, -(2**40)])
@pytest.mark.parametrize("most", [100, 255, 256, 65_535, 65_536, 2**31, 2**40])
def test_computed_numbers_of_any_size_come_back(least, most):
    data = fb.from_columns({"tokens": [np.array([least, 5]), np.array([most])]})
    rows = data.pack({"x": TOKENS[:]}, 6, separator=2**41, pad_value=-(2**42))
    assert rows[0]["x"].tolist() == [least, 5, 2**41, most, 2**41, -(2**42)]


def test_columns_stay_in_step_and_each_has_its_own_marks():
    codes = [np.stack([each, each + 1], 1).astype(np.float32) for each in DOCUMENTS]
    data = fb.from_columns({"tokens": DOCUMENTS, "codes": codes})
    columns = {
        "ids": "tokens",
        "labels": TOKENS.map(lambda ids: ids.astype(int) * 2, key="v1"),
        "codes": fb.field("codes").cast("float32", (-1, 2)),
    }
    separator = {"ids": 1, "labels": 2, "codes": 0.5}
    marks = {"pad_value": {"labels": -100, "codes": np.nan}, "start_value": {"labels": -100}}
    packed = data.pack(columns, 32, separator=separator, **marks)
    assert packed.fields["codes"] == "float32[32, 2]" and packed.fields["ids"] == "uint16[32]"
    rows = load(packed, {name: name for name in packed.fields})
    ids = rows["ids"].astype(int)
    assert_array_equal(rows["labels"], np.where(rows["position_ids"] == 0, -100, 2 * ids))
    assert_array_equal(
        rows["codes"][..., 1], np.select([ids == 0, ids == 1], [np.nan, 0.5], ids + 1)
    )


def test_an_empty_document_is_only_its_separator():
    data = fb.from_columns({"tokens": [np.array([7, 8]), np.array([], int)]})
    assert data.pack("tokens", 5)[0]["segment_ids"].tolist() == [1, 1, 0, 0, 0]
    assert data.pack("tokens", 5, separator=1)[0]["tokens"].tolist() == [7, 8, 1, 1, 0]
    for strategy in ("best_fit", "concat"):
        assert len(data.select([1]).pack("tokens", 5, strategy)) == 0
        assert len(data.select([]).pack({"x": TOKENS[:]}, 5, strategy)) == 0


def cached_bytes(cache):
    return sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())


@pytest.mark.parametrize("kind", ["megatron", "table"])
def test_stored_tokens_are_not_copied(kind, tmp_path, cache):
    written = documents(20, longest=30_000, dtype="int32")
    data = stored(kind, tmp_path, written)
    before = cached_bytes(cache)
    rows = data.pack({"ids": TOKENS.cast("int64"), "again": "tokens"}, 2048)
    assert cached_bytes(cache) - before < sum(map(len, written)) / 50
    assert sorted(pieces(rows, "ids")) == cut([each.tolist() for each in written], 2048)


def test_text_is_tokenized_once_and_again_when_it_changes(tmp_path):
    tokenizer, path = trained("bytes"), tmp_path / "a.jsonl"
    ids = fb.field("text").tokenize(tokenizer, None, padding=False)["input_ids"]
    for texts in (CAPTIONS, [text.upper() for text in CAPTIONS]):
        path.write_text("\n".join(json.dumps({"text": text}) for text in texts))
        wanted = cut([[*tokenizer.encode(text).ids, 4] for text in texts], 48)
        assert sorted(pieces(fb.open(path).pack({"x": ids}, 48, separator=4), "x")) == sorted(
            wanted
        )


RANK = """
import os, sys, time, flatbatch as fb

def doubled(ids):
    with open(os.environ["CALLS"], "a") as log:
        log.write(f"{os.getpid()}\\n")
    time.sleep(0.002)
    return 2 * ids

column = fb.field("tokens").map(doubled, dtype="int32", shape=(None,), key=sys.argv[2])
data = fb.open(sys.argv[1])
print(flush=True), input()
print(data.pack({"x": column}, 64).column("x").sum())
"""


def test_ranks_build_a_pack_once_between_them_and_again_for_a_new_key(tmp_path):
    index, log = write_megatron(tmp_path / "a", DOCUMENTS), tmp_path / "calls"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for key, world_size, builds in (("v1", 3, 1), ("v1", 1, 1), ("v2", 1, 2)):
        shared = {**os.environ, "CALLS": str(log), "WORLD_SIZE": str(world_size)}
        command = [sys.executable, "-c", RANK, index, key]
        ranks = [
            subprocess.Popen(command, env=shared | {"RANK": str(rank)}, **pipes)
            for rank in range(world_size)
        ]
        for rank in ranks:
            rank.stdout.readline()
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        assert {int(rank.communicate()[0]) for rank in ranks} == {2 * sum(map(sum, LISTS))}
        callers = log.read_text().split()
        assert (len(callers), len(set(callers))) == (builds * len(DOCUMENTS), builds)


def test_a_map_may_run_in_workers_and_its_exception_is_raised():
    data = fb.from_columns({"tokens": DOCUMENTS})
    pids = TOKENS.map(lambda ids: np.full(len(ids), os.getpid()), key="v1")
    assert os.getpid() not in data.pack({"x": pids}, 64, workers=2).column("x")
    with pytest.raises(ZeroDivisionError):
        data.pack({"x": TOKENS.map(lambda ids: ids * (1 // (len(ids) != 7)), key="v1")}, 64)


def reversed_tokens(ids):
    return ids[::-1]


def test_a_pack_by_a_map_pickles_but_has_no_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_megatron("a", DOCUMENTS)
    rows = fb.open("a.idx").pack({"tokens": TOKENS.map(reversed_tokens, key="v1")}, 64)
    mixed = fb.mix([rows.split(0.5)[1], fb.open("a.bin").windows(64), rows.select([3, 1])])
    pickled = pickle.dumps(mixed)
    monkeypatch.chdir("/")
    monkeypatch.setenv("FLATBATCH_CACHE", str(tmp_path / "another"))
    again = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert_array_equal(again.column("tokens"), mixed.column("tokens"))
    for data in (mixed, again, rows.pack("tokens", 128)):
        with pytest.raises(fb.SpecError, match="packed by map reversed_tokens"):
            fb.Loader(data, "tokens", tensors="numpy").to_json()


def test_a_mix_of_windows_and_packed_text_has_a_spec_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.concatenate(DOCUMENTS).tofile("train.bin")
    trained("bytes").save("tokenizer.json")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in CAPTIONS * 5))
    ops = [{"op": "tokenize", "tokenizer": "tokenizer.json", "padding": False}]
    tokens = {"field": "text", "ops": [*ops, {"op": "get", "key": "input_ids"}]}
    parts = [
        {"windows": {"path": "train.bin", "dtype": "uint16"}, "size": 33, "stride": 32},
        {"pack": {"path": "a.jsonl"}, "columns": {"tokens": tokens}, "length": 33, "separator": 4},
    ]
    source = {"mix": parts, "weights": [3, 1]}
    spec = {"source": source, "columns": ["tokens", "_source"], "batch_size": 8, "shuffle": True}
    written = fb.Loader.from_json(json.dumps(spec), tensors="numpy")

    ids = fb.field("text").tokenize("tokenizer.json", None, padding=False)["input_ids"]
    web = fb.open("train.bin", dtype="uint16").windows(33, stride=32)
    data = fb.mix([web, fb.open("a.jsonl").pack({"tokens": ids}, 33, separator=4)], [3, 1])
    loader = fb.Loader(data, ("tokens", "_source"), 8, shuffle=True, tensors="numpy")
    wanted = [[column.tolist() for column in batch] for batch in written]
    assert sum(wanted[0][1]) == 2
    assert [column.tolist() for column in next(iter(loader))] == wanted[0]

    monkeypatch.setenv("FLATBATCH_CACHE", str(tmp_path / "another"))
    for own in (None, pickle.loads(pickle.dumps(written.dataset))):
        resumed = fb.Loader.from_json(loader.to_json(), own, tensors="numpy")
        resumed.load_state_dict(loader.state_dict())
        assert [[column.tolist() for column in batch] for batch in resumed] == wanted[1:]

    (tmp_path / "spec.json").write_text(json.dumps(spec))
    command = [sys.executable, "-m", "flatbatch", "index", "spec.json", "--cache-dir", "ahead"]
    subprocess.run([*command, "--threads", "1"], check=True, capture_output=True)
    built = set((tmp_path / "ahead/index").iterdir())
    monkeypatch.setenv("FLATBATCH_CACHE", str(tmp_path / "ahead"))
    fb.Loader.from_json(json.dumps(spec), tensors="numpy")
    assert set((tmp_path / "ahead/index").iterdir()) == built


def test_a_bad_record_is_named_or_left_out_with_a_warning(tmp_path):
    lines = [{"a": [1, 2], "b": [3, 4]}, {"a": [5], "b": [6, 7]}, {"b": [8]}, {"a": [9], "b": [9]}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data = fb.open(tmp_path / "a.jsonl")
    for _ in range(2):
        with pytest.raises(fb.DataError, match=r'data row 2.*it has 1 values, but "b" has 2'):
            data.pack(["a", "b"], 4)
        with pytest.warns(UserWarning, match=r"skipped 2 bad record.*data row 2"):
            assert data.pack(["a", "b"], 4, on_error="skip")[0]["b"].tolist() == [3, 4, 9, 0]
    with pytest.raises(fb.DataError, match="every record is bad"):
        data.select([2]).pack("a", 4, on_error="skip")


def test_labels_and_masks_that_would_spoil_a_loss_are_warned_of():
    data = fb.from_columns({"tokens": [np.array([7, 8])], "mask": [np.array([0, 1])]})
    with pytest.warns(UserWarning, match='"labels" is padded with 0'):
        data.pack({"ids": "tokens", "labels": "tokens"}, 4)
    with pytest.warns(UserWarning, match='"keep" looks like a mask, but gets the separator'):
        data.pack({"ids": "tokens", "keep": fb.field("mask")[:]}, 4, separator=50_256)
    with pytest.warns(UserWarning, match='"mask" looks like a mask, but gets the separator'):
        data.pack(["tokens", "mask"], 4, separator=2)
    with pytest.warns(UserWarning, match='"mask" looks like a mask, but gets the pad_value'):
        data.pack(["tokens", "mask"], 4, pad_value=1)
    with pytest.warns(UserWarning, match='"labels" is padded with 50256'):
        data.pack({"ids": "tokens", "labels": "tokens"}, 4, pad_value=50_256)


def test_what_is_made_from_a_pack_follows_the_field_that_it_reads_in_place():
    data = fb.from_columns({"a": [np.array([1, 2])], "b": [np.array([3, 4])]})
    for name, wanted in (("a", [1, 2]), ("b", [3, 4])):
        again = data.pack({"tokens": name}, 2).pack({"x": TOKENS[:]}, 2)
        assert again[0]["x"].tolist() == wanted


def test_mistakes_are_named():
    data = fb.from_columns({"tokens": DOCUMENTS[:2], "text": ["a", "b"], "n": [1, 2]})
    padded = fb.field("text").tokenize(trained("bytes"), 16, pad_id=0)["input_ids"]
    drawn = fb.random_record(data).field("tokens")
    for columns, options, message in [
        ("text", {}, "Tokenize it"),
        ("n", {}, r"windows\(\)"),
        ("token", {}, 'Did you mean "tokens"'),
        ({}, {}, "no columns"),
        (TOKENS[1:], {}, "needs a name"),
        ({"x": padded}, {}, "padding would be packed"),
        ({"x": TOKENS.pad_to(64)}, {}, "padding would be packed"),
        ({"x": TOKENS.random_replace(0, 0.5)}, {}, "draws random numbers, in random_replace"),
        ({"x": drawn}, {}, "random_record"),
        ({"x": TOKENS.views(2)}, {}, "views"),
        ({"x": TOKENS.map(reversed_tokens)}, {}, 'key="v1"'),
        ({"position_ids": TOKENS}, {}, "another name"),
        ("tokens", {"length": 0}, "length must be"),
        ("tokens", {"strategy": "bestfit"}, 'Did you mean "best_fit"'),
        ("tokens", {"pad_value": -100}, 'pad_value of "tokens": -100 does not fit uint16'),
        ("tokens", {"pad_value": {"labels": 1}}, 'no column "labels"'),
        ("tokens", {"separator": "</s>"}, "expected a number"),
        ({"a": TOKENS, "b": TOKENS}, {"separator": {"a": 1}}, 'no separator for "b"'),
    ]:
        with pytest.raises(fb.SpecError, match=message):
            data.pack(columns, **{"length": 8} | options)
    with pytest.raises(fb.SpecError, match="weights would be lost"):
        fb.mix([data, data]).pack("tokens", 8)
