"""The SDXL example: its batches, its size conditioning and its captions."""

import sys

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import stats

import flatbatch as fb
import sdxl_buckets
from sdxl_buckets import SIDECARS


@pytest.mark.parametrize("named", [False, True], ids=["generated", "named"])
def test_it_runs_on_its_own_data_and_on_yours(named, tmp_path, monkeypatch, capsys):
    sdxl_buckets.generate(tmp_path, 8)
    options = [str(tmp_path)] * named
    monkeypatch.setattr(sys, "argv", ["sdxl", "--epochs", "1", "--resolution", "128", *options])
    sdxl_buckets.main()
    assert "[(96, 168), (112, 144), (128, 128), (144, 112)]" in capsys.readouterr().out


def test_each_image_is_pillows_and_lies_where_its_time_ids_say(tmp_path):
    sdxl_buckets.generate(tmp_path, 12)
    files, seen, flips = sorted(tmp_path.glob("*.jpg")), [], 0
    for file in files:
        file.with_suffix(".txt").write_text(file.stem)
    photos = {file.stem: Image.open(file).convert("RGB") for file in files}
    for batch in sdxl_buckets.make_loader(fb.open(tmp_path, sidecars=SIDECARS), 2, 64):
        rows = batch["pixel_values"], sdxl_buckets.time_ids(batch).tolist(), batch["caption"]
        for pixels, (*original, top, left, height, width), caption in zip(*rows, strict=True):
            ratio = max(height / original[0], width / original[1])
            covering = [int(side * ratio + 0.5) for side in original[::-1]]
            matches = []
            for name, photo in photos.items():
                scaled = photo.resize(covering, Image.Resampling.LANCZOS)
                for flipped, whole in enumerate([scaled, ImageOps.mirror(scaled)]):
                    crop = np.asarray(whole)[top : top + height, left : left + width] / 127.5 - 1
                    if np.allclose(pixels.permute(1, 2, 0), crop, atol=1e-5):
                        matches.append((name, flipped))
            [(name, flipped)] = matches
            assert caption in ("", name) and original == list(photos[name].size[::-1])
            seen, flips = [*seen, name], flips + flipped
    assert sorted(seen) == list(photos) and 0 < flips < 12


def test_a_tenth_of_the_captions_are_dropped(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "1.jpg")
    (tmp_path / "1.txt").write_text("a dark room\n")
    data = fb.open(tmp_path, sidecars=SIDECARS).select([0] * 1000)
    [batch] = sdxl_buckets.make_loader(data, 1000, 16)
    captions = list(batch["caption"])
    assert set(captions) == {"", "a dark room"}
    assert stats.binomtest(captions.count(""), 1000, 0.1).pvalue > 1e-3
