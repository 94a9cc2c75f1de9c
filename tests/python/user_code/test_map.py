"""`map` and `from_dataset`: a user's code on the loader's threads."""

import dataclasses
import gc
import threading
import traceback
import tracemalloc
import weakref
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

import flatbatch as fb
from support.images import chw, encoded, picture
from support.loading import PHOTO, load

NUMBER = fb.field("_index")


class Items:
    def __init__(self, records, item):
        self.records, self.item, self.calls = records, item, Counter()

    def __len__(self):
        return self.records

    def __getitem__(self, i):
        self.calls[i] += 1
        return self.item(i)


def test_a_function_gets_its_own_copies_as_python_has_them():
    x = np.arange(6, dtype=np.int16).reshape(2, 3)
    fields = {"x": x, "text": ["é", ""], "raw": [b"\0", b"ab"], "f": [0.5, 1.5]}
    images, kept = [picture(5, 4, i) for i in range(2)], {}
    data = fb.from_columns({**fields, "image": [encoded(image) for image in images]})

    def spoil(i, *values):
        kept[i] = [value.copy() if hasattr(value, "copy") else value for value in values], values
        values[0][:] = values[1][:] = 0
        return i

    column = fb.map(spoil, "_index", "x", PHOTO, "text", "raw", "f", "_valid")
    batch = load(data, {"i": column, "x": "x", "image": PHOTO})
    assert batch["i"].tolist() == [0, 1] and np.array_equal(batch["x"], x)
    for i, ((row, pixels, *rest), originals) in kept.items():
        assert row.dtype == np.int16 and row.tolist() == x[i].tolist()
        assert np.array_equal(pixels, images[i]) and not originals[1].any()
        assert np.array_equal(batch["image"][i], chw(images[i]))
        assert rest == [fields["text"][i], fields["raw"][i], fields["f"][i], True]
        assert list(map(type, rest)) == [str, bytes, float, bool]


def test_the_layout_follows_from_dtype_and_shape():
    columns = {
        "number": NUMBER.map(lambda i: i / 2),
        "text": NUMBER.map(str),
        "bytes": NUMBER.map(bytes, dtype=bytes),
        "ragged": NUMBER.map(lambda i: np.ones(2, np.float32)),
        "empty first": NUMBER.map(lambda i: [[1, 2]] * i),
        "dense": NUMBER.map(lambda i: torch.full((2,), i), shape=2),
        "cast": NUMBER.map(lambda i: [i + 0.5] * 2, dtype=np.uint8, shape=(2,)),
        "partly": NUMBER.map(lambda i: np.ones((i, 2)).T[::-1], dtype="int8", shape=(2, None)),
        "filled": NUMBER.map(lambda i: i or None).fill_missing(-1),
    }
    batch = load(fb.range(3), columns)
    assert batch["number"].tolist() == [0, 0.5, 1] and batch["filled"].tolist() == [-1, 1, 2]
    assert batch["text"] == ["0", "1", "2"] and batch["bytes"] == [b"", b"\0", b"\0\0"]
    assert isinstance(batch["ragged"], fb.Ragged) and batch["ragged"].values.dtype == np.float32
    assert [row.tolist() for row in batch["empty first"]] == [[], [[1, 2]], [[1, 2], [1, 2]]]
    assert batch["dense"].tolist() == batch["cast"].tolist() == [[0, 0], [1, 1], [2, 2]]
    assert (batch["dense"].dtype, batch["cast"].dtype) == (np.int64, np.uint8)
    assert batch["partly"].shapes.tolist() == [[2, 0], [2, 1], [2, 2]]


def test_bfloat16_comes_as_float32_and_is_rounded_as_torch_does():
    x = torch.randn(4, 64)
    data = fb.from_columns({"x": x, "half": x.bfloat16()})
    columns = (
        fb.map(lambda row: row, "x", dtype=torch.bfloat16, shape=64),
        fb.map(lambda row: row, "half", shape=64),
        fb.map(lambda row: torch.from_numpy(row).bfloat16(), "x", shape=64),
    )
    rounded, widened, kept = load(data, columns, tensors="torch")
    assert rounded.equal(x.bfloat16()) and kept.equal(rounded) and widened.equal(rounded.float())


@pytest.mark.parametrize(
    "declared", [{}, {"dtype": {"a": "float32", "b": str}, "shape": {"a": ()}}]
)
def test_the_parts_of_a_dict_come_from_one_call(declared):
    calls = []

    def both(i):
        calls.append(i)
        return {"b": f"#{i}", "a": np.float32(i)}

    parts = NUMBER.map(both, **declared)
    joined = parts.map(lambda whole: whole["b"] * int(whole["a"]), dtype=str)
    batch = load(fb.range(3), (parts["a"], parts["b"], joined), prefetch=0)
    assert [list(column) for column in batch] == [[0, 1, 2], ["#0", "#1", "#2"], ["", "#1", "#2#2"]]
    assert sorted(calls) == [0] * (not declared) + [0, 1, 2]


@pytest.mark.parametrize("returned", [np.asarray, Image.fromarray])
def test_image_ops_follow_a_returned_picture(returned):
    images = [picture(20 + i, 17, i) for i in range(3)]
    column = PHOTO.map(lambda pixels: returned(255 - pixels)).resize((8, 9), "nearest")
    wanted = [image.point(lambda v: 255 - v).resize((9, 8), Image.NEAREST) for image in images]
    batch = load([encoded(image) for image in images], column)
    assert np.array_equal(batch, [chw(image) for image in wanted])


def test_draws_depend_on_the_record_and_epoch_and_not_on_threads():
    def run(batch_size, threads):
        drawn = {"x": fb.map(lambda rng: rng.random(), rng=True)}
        loader = fb.Loader(fb.range(20), drawn, batch_size, threads=threads)
        return [x for _ in range(2) for batch in loader for x in batch["x"].tolist()]

    assert run(3, 1) == run(8, 4) and len(set(run(3, 1))) == 40


class OwnError(Exception):
    def __init__(self, record, reason):
        self.record = record


def failing(i):
    if i in (0, 9, 10, 14):
        raise OwnError(i, "bad")
    return i


@pytest.mark.parametrize("through", ["map", "dataset"])
def test_an_exception_arrives_as_itself_in_batch_order(through):
    source = (fb.range(20), NUMBER.map(failing))
    data, column = source if through == "map" else (fb.from_dataset(Items(20, failing)), "0")
    loader = fb.Loader(data, {"x": column}, 4, threads=3, on_error="skip")
    for step, good, bad in [(0, [], 0), (1, [[4, 5, 6, 7]], 9), (3, [], 14)]:
        loader.set_epoch(0, step)
        seen = []
        with pytest.raises(OwnError) as raised:
            seen.extend(batch["x"].tolist() for batch in loader)
        assert (seen, raised.value.record) == (good, bad)
        printed = "".join(traceback.format_exception(raised.value))
        assert "raise OwnError(i" in printed and f"record {bad}:" in printed and '"x"' in printed
    loader.set_epoch(0, 4)
    assert next(iter(loader))["x"].tolist() == [16, 17, 18, 19]
    assert loader.stats()["skipped"] == 0


def test_stop_iteration_does_not_end_an_epoch_in_silence():
    loader = fb.Loader(fb.range(3), NUMBER.map(lambda i: next(iter([])), dtype=int, shape=()))
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader)


def test_a_function_that_always_fails_is_never_hidden_by_the_ops_after_it():
    broken = NUMBER.map(lambda i: 1 / 0)
    loader = fb.Loader(fb.range(3), broken)
    with pytest.raises(ZeroDivisionError):
        next(iter(loader))
    with pytest.raises(ZeroDivisionError):
        fb.Loader(fb.range(3), broken["key"])


@pytest.mark.parametrize(
    ("fn", "declared", "words"),
    [
        (lambda i: [0] * (i + 2), {"shape": 2}, r"record 1: .* int64\[3\], not int64\[2\]"),
        (lambda i: i and 0.5, {}, "record 1: .* float64, not int64.\nGive map a dtype"),
        (lambda i: i, {"dtype": str}, "record 0: .* int64, not text"),
        (lambda i: None, {}, "record 0: your code gave None"),
    ],
)
def test_a_result_that_does_not_fit_is_a_bad_record(fn, declared, words):
    with pytest.raises(fb.DataError, match=words):
        load(fb.range(2), NUMBER.map(fn, **declared))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: fb.map("_index", abs), "function first"),
        (lambda: NUMBER.map(abs, dtype="flaot32"), 'mean "float32"'),
        (lambda: NUMBER.map(abs, shape="2"), "shape is"),
        (lambda: NUMBER.map(abs, shap=2), 'mean "shape"'),
        (lambda: load(fb.range(2), {"x": fb.map(abs, "_indx")}), 'column "x".*no field'),
        (lambda: load(fb.range(2), NUMBER.map(lambda i: object())), "no column can hold"),
        (lambda: load(fb.range(2), NUMBER.map(lambda i: {"a": i})["b"]), 'no part "b"'),
        (lambda: fb.Loader(fb.range(2), NUMBER.map(abs)).to_json(), "map abs calls a Python"),
        (lambda: fb.from_dataset(iter([1])), "map-style"),
        (lambda: fb.from_dataset([{"ab": 1}], shape={"abc": ()}), 'mean "ab"'),
    ],
)
def test_mistakes_are_refused_in_words(make, words):
    with pytest.raises(fb.SpecError, match=words):
        make()


def test_each_thread_keeps_its_python_state():
    own = threading.local()

    def count(i):
        own.calls = getattr(own, "calls", 0) + 1
        return own.calls

    column = NUMBER.map(count, dtype=int, shape=())
    assert load(fb.range(5), column, threads=1).tolist() == [1, 2, 3, 4, 5]


def test_tuples_give_what_a_dataloader_gives():
    ds = torch.utils.data.TensorDataset(torch.randn(7, 2, 3), torch.arange(7))
    ours, theirs = fb.Loader(fb.from_dataset(ds), ("0", "1"), 3), torch.utils.data.DataLoader(ds, 3)
    for (x, y), (wanted_x, wanted_y) in zip(ours, theirs, strict=True):
        assert x.equal(wanted_x) and y.equal(wanted_y) and x.dtype == torch.float32


@dataclasses.dataclass
class Meta:
    name: str
    size: tuple


def test_nested_items_of_every_kind_are_read_once_a_sample():
    def item(i):
        boxes, meta = torch.tensor([[0.0, 1, 2, i]] * i), Meta(f"n{i}", (i, 2))
        image = picture(9 + i, 8, i, "RGB" if i % 2 else "L")
        return {"image": image, "target": {"boxes": boxes, "ok": i > 1}, "meta": meta, "b": b"x"}

    ds = Items(4, item)
    data = fb.from_dataset(ds)
    assert data.fields == {
        "image": "an image of uint8[3, ?, ?]",
        "target.boxes": "float32[?, 4]",
        "target.ok": "bool",
        "meta.name": "text",
        "meta.size": "int64[2]",
        "b": "bytes",
    }
    ds.calls.clear()
    columns = {name: name for name in data.fields} | {"cut": fb.field("image").crop(0, 0, 4, 4)}
    batch = load(data.select([0, 1, 1, 2, 3]), columns, prefetch=0, threads=1)
    assert ds.calls == {0: 1, 1: 2, 2: 1, 3: 1}
    for row, i in enumerate([0, 1, 1, 2, 3]):
        pixels = chw(item(i)["image"].convert("RGB"))
        assert np.array_equal(batch["image"][row], pixels)
        assert np.array_equal(batch["cut"][row], pixels[:, :4, :4])
        assert batch["target.boxes"][row].tolist() == [[0, 1, 2, i]] * i
        assert (batch["meta.name"][row], batch["meta.size"][row].tolist()) == (f"n{i}", [i, 2])
    assert data[3]["meta"]["name"] == "n3" and np.array_equal(data[3]["image"], item(3)["image"])


def test_a_rare_shape_is_named_with_its_remedy_and_spoils_no_other_field():
    ds = Items(100, lambda i: {"x": np.zeros(2 + (i == 1)), "y": i})
    assert load(fb.from_dataset(ds), "y").tolist() == list(range(100))
    with pytest.raises(fb.DataError, match=r"(?s)record 1: .*float64\[3\].*shape=\{'x'"):
        load(fb.from_dataset(ds), "x")
    told = fb.from_dataset(ds, shape={"x": (None,)}, dtype={"y": "uint8"})
    x, y = load(told, ("x", "y"))
    assert (len(x[1]), y.dtype) == (3, np.uint8)


def test_a_field_that_no_column_can_hold_is_warned_of():
    with pytest.warns(UserWarning, match="leaves out the fields.*'1'"):
        assert list(fb.from_dataset([(1, [{"box": 2}])]).fields) == ["0"]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_nothing_waits_for_the_cycle_collector(no_collector):
    def run(leak):
        ds = Items(64, lambda i: {"x": np.zeros(next(lengths) % 500), "s": "a" * i})
        column = fb.map(lambda x, rng: leak(x) or {"x": x}, "x", rng=True)["x"]
        with fb.Loader(fb.from_dataset(ds), (column, "s"), 8, threads=2, tensors="numpy") as loader:
            assert sum(1 for _ in loader) == 8
        with (
            fb.Loader(fb.range(20), NUMBER.map(failing), 4, threads=2) as loader,
            pytest.raises(OwnError),
        ):
            list(loader)
        return weakref.ref(ds)

    def growth(leak):
        run(leak)
        before = tracemalloc.get_traced_memory()[0]
        assert not any(run(leak)() for _ in range(5))
        return tracemalloc.get_traced_memory()[0] - before

    lengths = iter(range(10**9))
    tracemalloc.start()
    try:
        assert growth(lambda x: None) < 100_000 < growth([].append)
    finally:
        tracemalloc.stop()


def test_an_object_that_maps_with_its_own_method_can_be_collected():
    class Owner:
        def __init__(self):
            self.loader = fb.Loader(fb.range(4), NUMBER.map(self.double), 4, prefetch=0)

        def double(self, i):
            return 2 * i

    owner = Owner()
    assert next(iter(owner.loader)).tolist() == [0, 2, 4, 6]
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


def test_each_view_gets_a_call_and_draws_of_its_own():
    drawn = NUMBER.views(3).map(lambda i, rng: i + rng.random(), rng=True)
    batch = load(fb.range(2), drawn)
    assert batch.astype(int).tolist() == [[0, 1]] * 3 and len(np.unique(batch)) == 6
