"""`random_choice` takes each item of a list with the same chance."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import flatbatch as fb
from support.loading import load

CAPTIONS = ['a "cat", asleep', "é\\", "[1]"]
LIST = fb.field("list")


@pytest.mark.parametrize(
    ("value", "chosen", "items"),
    [
        (json.dumps(CAPTIONS), LIST.random_choice(), CAPTIONS),
        (json.dumps({"all": CAPTIONS}).encode(), LIST["all"].random_choice(), CAPTIONS),
        ("\r\n\r\n".join([*CAPTIONS, " "]), LIST.random_choice("\n"), CAPTIONS),
        ('{"all": "a | b"}', LIST["all"].random_choice("|"), ["a", "b"]),
        ('[{"n": 4}, {"n": 5}]', LIST.random_choice()["n"], [4, 5]),
        (np.arange(8).reshape(4, 2), LIST.random_choice()[1], [1, 3, 5, 7]),
    ],
)
def test_each_item_is_as_likely(value, chosen, items):
    counts = Counter(load(fb.from_columns({"list": [value] * 1200}), chosen).tolist())
    assert sorted(counts) == sorted(items)
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4


def test_a_list_of_strings_in_parquet_gives_another_caption_in_each_epoch(tmp_path):
    pq.write_table(pa.table({"list": [CAPTIONS, ["one"], []]}), tmp_path / "a.parquet")
    loader = fb.Loader(fb.open(tmp_path), LIST.random_choice().fill_missing("none"), 3)
    first, second, third = zip(*(next(iter(loader)) for _ in range(30)), strict=True)
    assert (set(first), set(second), set(third)) == (set(CAPTIONS), {"one"}, {"none"})


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("[]", "list to choose from is empty"),
        (np.zeros(0), "list to choose from is empty"),
        ('{"a": 1}', "is not a list"),
        ("A cat.\nA dog.", "(?s)not valid.*separator="),
    ],
)
def test_a_record_without_a_list_is_bad(value, cause):
    with pytest.raises(fb.DataError, match=cause):
        load(fb.from_columns({"list": [value]}), LIST.random_choice())


def test_what_cannot_be_a_list_is_refused():
    with pytest.raises(fb.SpecError, match="takes a list in JSON, or an array, but gets int64"):
        fb.Loader(fb.range(1), fb.field("_index").random_choice())
    with pytest.raises(fb.SpecError, match="separator must not be empty"):
        fb.Loader(fb.from_columns({"list": ["a"]}), LIST.random_choice(""))
