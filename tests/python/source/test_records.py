"""Looking at a dataset without a loader: one record, or one column."""

import numpy as np
import pytest

import flatbatch as fb

COLUMNS = {
    "clean": {"path": ["a", "é", ""], "x": np.arange(12, dtype=np.float16).reshape(3, 2, 2)},
    "meta.json": [b"{}", b"\xff\0", b""],
    "tokens": [[1], [], [2, 3]],
    "n": np.array([1, 2, 2**64 - 1], np.uint64),
    "ok": [True, False, True],
}


def test_a_record_comes_as_from_columns_took_it():
    record = fb.from_columns(COLUMNS).select([2, 1])[-1]
    assert list(record) == list(COLUMNS)
    assert record["clean"]["path"] == record["clean.path"] == "é"
    np.testing.assert_array_equal(record["clean"]["x"], COLUMNS["clean"]["x"][1], strict=True)
    assert record["meta.json"] == b"\xff\0"
    assert record["tokens"].shape == (0,)
    assert type(record["n"]) is int and record["ok"] is False
    assert fb.from_columns(COLUMNS)[2]["n"] == 2**64 - 1


def test_an_index_past_the_end_is_an_index_error():
    data = fb.from_columns({"n": [4, 5]})
    assert list(data) == [{"n": 4}, {"n": 5}]
    for index in (2, -3, 2**70):
        with pytest.raises(IndexError):
            data[index]
    with pytest.raises(TypeError, match="column"):
        data["n"]


def test_a_folders_record_is_its_file(photos):
    record = fb.open(photos)[np.int64(11)]
    assert record["image"] == (photos / record["path"]).read_bytes()
    assert record["label"] == 1


def test_a_column_is_the_whole_selection_on_every_rank(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    data = fb.from_columns(COLUMNS).select([2, 0, 2])
    np.testing.assert_array_equal(data.column("n"), COLUMNS["n"][[2, 0, 2]], strict=True)
    assert data.column("_index").tolist() == [2, 0, 2]
    assert data.column("clean.path") == ["", "a", ""]
    assert [row.tolist() for row in data.column("tokens")] == [[2, 3], [1], [2, 3]]
    with pytest.raises(fb.SpecError, match='Did you mean "tokens"'):
        data.column("token")


def test_a_column_of_no_records_keeps_its_type():
    data = fb.from_columns(COLUMNS).select([])
    assert (data.column("clean.x").shape, data.column("clean.x").dtype) == ((0, 2, 2), np.float16)
    assert data.column("clean.path") == data.column("tokens").tolist() == []


def test_bfloat16_comes_as_float32():
    import torch

    data = fb.from_columns({"x": torch.tensor([[1.5, -2]]).bfloat16()})
    for got in (data[0]["x"], data.column("x")[0]):
        np.testing.assert_array_equal(got, np.float32([1.5, -2]), strict=True)
