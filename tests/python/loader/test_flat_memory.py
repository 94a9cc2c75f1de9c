"""Memory stays flat in Python. The benchmark fails on growth, and on a planted leak it misses."""

import gc
import subprocess
import sys

import pytest
from torchvision import datasets, transforms

import flatbatch as fb
from support.files import ROOT
from support.loading import PHOTO


@pytest.mark.parametrize(
    ("case", "tensors"),
    [("records", "torch"), ("records", "numpy"), ("photos", "torch"), ("loaders", "torch")],
)
def test_memory_stays_flat_with_the_collector_off(case, tensors, photos):
    command = [sys.executable, ROOT / "benches/flat_memory.py", case, photos, "--tensors", tensors]
    subprocess.run([*command, "--photos", "50000"], check=True)


def loaders(photos):
    data, crop = fb.open(photos), PHOTO.random_resized_crop(8)
    usual = transforms.Compose([transforms.RandomResizedCrop(8), transforms.ToTensor()])
    other = fb.random_record(data).field("label")
    return {
        "ops": lambda: fb.Loader(data, {"x": [crop.normalize(0.5, 0.5), other]}, 8),
        "mix": lambda: fb.Loader(fb.mix([data, data]), crop, 8, batcher=fb.ShapeBatcher(crop)),
        "sampler": lambda: fb.Loader(data, "label", 8, sampler=fb.WeightedSampler([1] * 40)),
        "listed": lambda: fb.Loader(data, "label", 8, sampler=range(40)),
        "transform": lambda: fb.Loader(data, PHOTO.transform(usual), 8),
        "workers": lambda: fb.Loader(data, fb.field("label").map(abs), 8, workers=1),
        "DataLoader": lambda: fb.DataLoader(datasets.ImageFolder(photos, usual), 8),
        "DataLoader in workers": lambda: fb.DataLoader(list(range(9)), 8, num_workers=1),
    }


def test_a_dropped_loader_leaves_nothing_for_the_collector(photos):
    garbage = {}
    for name, make in loaders(photos).items():
        list(make())
        gc.collect()
        gc.disable()
        try:
            list(make())
            garbage[name] = gc.collect()
        finally:
            gc.enable()
    assert garbage == dict.fromkeys(garbage, 0)
