"""The DeiT job: its batches are like those of timm's own transforms, and its model learns."""

import collections
import random
import re
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from timm.data import create_transform
from torchvision.datasets import ImageFolder

import deit_timm
import flatbatch as fb


def losses(arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["deit_timm", *map(str, arguments)])
    deit_timm.main()
    return [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]


@pytest.mark.parametrize("named", [False, True], ids=["generated", "named"])
def test_the_example_runs_on_its_own_data_and_on_yours(named, photos, monkeypatch, capsys):
    arguments = [*[photos] * named, "--epochs", 1, "--size", 32, "--model", "test_vit"]
    [loss] = losses(arguments, monkeypatch, capsys)
    assert 0 < loss < 3


def test_the_loader_repeats_records_and_draws_as_timms_transform_does(tmp_path):
    deit_timm.generate(tmp_path, 12)
    loader = deit_timm.make_loader(fb.open(tmp_path), 12, 32, tensors="numpy")
    batches = [batch for _ in range(75) for batch in loader]
    ours, labels = (np.concatenate(column) for column in zip(*batches, strict=True))
    assert (labels[::3] == labels.reshape(-1, 3).T).all()
    assert len({row.tobytes() for row in ours}) > 0.95 * len(ours)

    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    transform = create_transform(32, is_training=True, interpolation="bicubic", **recipe)
    photos = list(ImageFolder(tmp_path))
    theirs = np.stack([transform(image) for image, _ in photos * 75])
    assert collections.Counter(labels) == collections.Counter(label for _, label in photos * 75)

    def measures(rows):
        # The fill is the mean colour, and only erasing leaves values between the levels.
        std, mean = (np.reshape(each, (3, 1, 1)) for each in (fb.IMAGENET_STD, fb.IMAGENET_MEAN))
        levels = 255 * (rows * std + mean)
        filled, erased = (np.abs(rows) < 0.01).all(1), np.abs(levels - levels.round()) > 0.01
        shares = [each.reshape(len(rows), -1).mean(1) for each in (rows, filled, erased)]
        return np.stack([*shares, rows.std((1, 2, 3))], 1).round(3)

    assert stats.ks_2samp(measures(ours), measures(theirs), method="asymp").pvalue.min() > 1e-3


@pytest.mark.long
def test_the_loss_falls(monkeypatch, capsys):
    curve = losses(["--epochs", 90, "--size", 32], monkeypatch, capsys)
    assert np.mean(curve[-15:]) < 0.9 * np.mean(curve[:15])
