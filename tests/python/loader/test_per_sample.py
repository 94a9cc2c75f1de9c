"""``fb.per_sample`` gives a list with a dict of views for each sample."""

import gc
from typing import NamedTuple

import numpy as np
import pytest
import torch

import flatbatch as fb
from support.fake_gpu import FakeGpu

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 3), np.uint8)
BOXES = [np.full((n, 4), n, np.float32) for n in range(5)]
TARGET = {
    "boxes": "boxes",
    "id": "_index",
    "name": "name",
    "more": {"views": fb.field("image").views(2), "image": fb.field("image").to_float()},
}


def make(columns, **options):
    data = fb.from_columns({"image": PIXELS, "boxes": BOXES, "name": list("abcde")})
    return fb.Loader(data, columns, 3, threads=1, **options)


def check(targets, numbers):
    assert type(targets) is list
    for target, n in zip(targets, numbers, strict=True):
        assert list(target) == list(TARGET) and target["name"] == "abcde"[n]
        assert target["id"].shape == () and target["id"] == n
        assert np.array_equal(target["boxes"], BOXES[n])
        assert np.array_equal(target["more"]["views"], [PIXELS[n]] * 2)
        assert np.allclose(target["more"]["image"], PIXELS[n].transpose(2, 0, 1) / 255)


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize("options", [{}, {"tensors": "numpy"}, {"ragged": "list"}])
def test_each_sample_has_its_own_rows_alone_nested_and_from_json(options):
    first, last = make(fb.per_sample(TARGET), **options)
    check(first + last, range(5))
    loader = make({"before": "_index", "target": fb.per_sample(TARGET), "after": "name"}, **options)
    for batch in [*loader, *fb.Loader.from_json(loader.to_json(), loader.dataset, **options)]:
        check(batch["target"], batch["before"].tolist())
        assert [target["name"] for target in batch["target"]] == batch["after"]


def test_rows_are_views_of_one_buffer_in_the_users_own_type():
    class Target(NamedTuple):
        boxes: object
        image: object

    [_, one, two], _ = make(fb.per_sample(Target("boxes", "image")))
    assert two.boxes.data_ptr() == one.boxes.data_ptr() + one.boxes.nbytes
    assert two.image.data_ptr() == one.image.data_ptr() + one.image.nbytes


@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_rows_arrive_on_the_device(monkeypatch):
    gpu = FakeGpu(monkeypatch)
    with make(("_index", fb.per_sample(TARGET)), device="cuda", normalize_on="device") as loader:
        for numbers, targets in loader:
            gpu.finish()
            check(targets, numbers.tolist())
            assert targets[0]["id"]._base.used_on is gpu.work
        assert len(loader._runner._normalizers) == 1
    del loader
    gc.collect()
    assert not gpu.faults


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_rows_arrive_on_a_real_gpu():
    targets, _ = make(fb.per_sample(TARGET), device="cuda")
    assert all(target["boxes"].is_cuda for target in targets)
    assert [target["boxes"].tolist() for target in targets] == [each.tolist() for each in BOXES[:3]]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ("boxes", "takes a dict of columns"),
        ({}, "no columns"),
        ({"inner": fb.per_sample({"id": "_index"})}, "within per_sample"),
        ({"hidden": fb.block_mask(4)["masks"]}, "belongs to a whole batch"),
    ],
)
def test_what_has_no_row_for_each_sample_is_refused(columns, words):
    with pytest.raises(fb.SpecError, match=words):
        make(fb.per_sample(columns))
