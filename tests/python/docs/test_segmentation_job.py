"""The segmentation example: its masks stay on their objects, and its model learns."""

import re
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import flatbatch as fb
import segmentation
from segmentation import IDS, IGNORED, SIDECARS


def losses_of(options, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["segmentation", "--size", "48", *options])
    segmentation.main()
    return [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]


def test_it_learns_its_own_data(monkeypatch, capsys):
    losses = losses_of(["--epochs", "8"], monkeypatch, capsys)
    assert len(losses) == 8 and losses[-1] < 0.3 * losses[0]


def test_it_runs_on_your_data_with_your_ids(tmp_path, monkeypatch, capsys):
    segmentation.generate(tmp_path, 8)
    options = [str(tmp_path / "images"), "--ids", "7", "26", "--epochs", "1"]
    [loss] = losses_of(options, monkeypatch, capsys)
    assert np.isfinite(loss)


@pytest.mark.parametrize("mode", ["L", "P", "I;16"])
def test_each_pixel_has_the_class_of_its_colour_and_padding_is_ignored(mode, tmp_path):
    # Each stripe has a colour and an id. The last id is no class, and no stripe is black.
    colours = np.uint8([[250, 0, 0], [0, 250, 0], [0, 0, 250], [250, 250, 0], [0, 250, 250]])
    stripes = np.arange(100)[None].repeat(80, 0) // 20
    mask = Image.fromarray(np.uint8([*IDS, 9])[stripes]).convert(mode)
    for file, image in {"images": Image.fromarray(colours[stripes]), "masks": mask}.items():
        (tmp_path / file).mkdir()
        image.save(tmp_path / file / "1.png")
    data = fb.open(tmp_path / "images", sidecars=SIDECARS).select([0] * 32)
    [batch] = segmentation.make_loader(data, 32, crop_size=64, normalize=False, tensors="numpy")
    pixels, classes = batch["image"].transpose(0, 2, 3, 1), batch["mask"][:, 0]

    for colour, wanted in zip([*colours, 0], [*range(len(IDS)), IGNORED, IGNORED], strict=True):
        is_painted = (pixels == colour).all(-1)
        assert is_painted.sum() > 1000 and (classes[is_painted] == wanted).all()
    # Only the borders between stripes are blended, so nearly all pixels have been checked.
    is_blend = ~np.isin(pixels, [0, 250]).all(-1)
    assert not ndimage.binary_erosion(is_blend, np.ones((1, 1, 5))).any()
