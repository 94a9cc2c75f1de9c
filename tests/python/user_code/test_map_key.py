"""``map(key=)``, which lets ``cache()``, samplers and batchers store a function's results."""

import functools
import os
import pickle

import numpy as np
import pytest

import flatbatch as fb
from support.loading import load

calls = []


def size(file):
    calls.append(None)
    return len(file)


def test_cached_results_are_made_once_for_each_key(photos):
    data, files = fb.open(photos), fb.field("image")
    expected = load(data, files.map(size))
    for key, made in (("v1", 40), ("v1", 0), ("v2", 40)):
        column = files.map(size, dtype="int64", shape=(), key=key).cache()
        calls.clear()
        np.testing.assert_array_equal(load(data, pickle.loads(pickle.dumps(column))), expected)
        assert len(calls) == made


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, label):
        return label * self.factor


def times(factor):
    return lambda label: label * factor


def test_different_functions_with_one_key_do_not_share_results(photos):
    data = fb.open(photos)
    functions = [lambda n: n * 2, lambda n: n * 3, times(4), times(5), Scale(6), Scale(7)]
    functions += [functools.partial(np.multiply, 8), functools.partial(np.multiply, 9)]
    functions += [Scale(10).__call__, Scale(11).__call__, np.negative, np.positive]
    for fn in functions:
        got = load(data, fb.map(fn, "label", key="v1").cache())
        np.testing.assert_array_equal(got, fn(data.column("label")))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batcher_takes_its_key_from_a_keyed_map(workers):
    texts, parent = [" ".join("x" * (1 + 7 * i % 20)) for i in range(60)], os.getpid()

    def words(text):
        assert (os.getpid() != parent) == bool(workers)
        return len(text.split())

    def batches(key, workers):
        batcher = fb.LengthBatcher(key, 40)
        columns = "_index", "text"
        loader = fb.Loader(data, columns, 16, batcher=batcher, workers=workers, tensors="numpy")
        return [batch[0].tolist() for batch in loader]

    data = fb.from_columns({"text": texts})
    expected = batches(np.array([len(text.split()) for text in texts]), 0)
    assert batches(fb.map(words, "text", dtype="int64", shape=(), key="v1"), workers) == expected


def test_without_a_key_or_with_rng_it_is_refused():
    data, plain = fb.range(4), fb.map(lambda i: i + 1, "_index")
    with pytest.raises(fb.SpecError, match='key="v1"'):
        load(data, plain.cache())
    with pytest.raises(fb.SpecError, match='key="v1"'):
        load(data, "_index", sampler=fb.WeightedSampler(plain))
    with pytest.raises(fb.SpecError, match="is random"):
        load(data, fb.map(lambda rng: 1, rng=True, key="v1").cache())
    with pytest.raises(fb.SpecError, match="key is 1, not text"):
        fb.map(int, key=1)
