"""The detection example: its targets are right from each format, and its detectors learn."""

import sys

import numpy as np
import pytest
import torch

import detection
import flatbatch as fb
import scenes


def dataset(format, folder, records):
    getattr(detection, f"generate_{format}")(folder, records)
    return fb.open(folder / scenes.COCO_FILE if format == "coco" else folder)


@pytest.mark.parametrize(
    ("named", "options"),
    [(False, ["--preset", "lsj", "--masks"]), (True, ["--format", "yolo"])],
    ids=["generated", "named"],
)
def test_it_runs_on_its_own_data_and_on_yours(named, options, tmp_path, monkeypatch, capsys):
    if named:
        detection.generate_yolo(tmp_path, 8)
        options = [str(tmp_path), *options]
    monkeypatch.setattr(sys, "argv", ["detection", "--epochs", "1", "--scale", "0.05", *options])
    detection.main()
    assert np.isfinite(float(capsys.readouterr().out.removeprefix("epoch 0: loss ")))


@pytest.mark.parametrize("preset", detection.PRESETS)
def test_coco_and_yolo_give_the_same_targets(preset, tmp_path):
    datasets = (dataset(format, tmp_path / format, 8) for format in ("coco", "yolo"))
    loaders = [detection.make_loader(data, preset, scale=0.125, batch_size=8) for data in datasets]
    [(images, targets)], [(same_images, same_targets)] = loaders
    assert all(map(torch.equal, images, same_images))
    for target, same in zip(targets, same_targets, strict=True):
        torch.testing.assert_close(target, same, atol=0.01, rtol=0)
    assert {label for target in targets for label in target["labels"].tolist()} == {1, 2, 3}


def test_an_objects_mask_has_the_colour_of_its_label(tmp_path):
    scenes.write_coco(tmp_path, scenes.drawn(16, most_objects=1))
    loader = detection.make_loader(fb.open(tmp_path / scenes.COCO_FILE), "lsj", True, 0.25, 16)
    [(images, targets)], seen = loader, 0
    for image, target in zip(images, targets, strict=True):
        for label, mask in zip(target["labels"], target["masks"].bool(), strict=True):
            if mask.sum() > 20:
                seen += 1
                assert image[:, mask].float().mean(1).argmax() + 1 == label
    assert seen > 8


@pytest.mark.long
@pytest.mark.parametrize(
    ("format", "preset", "masks"),
    [("coco", "ssd", False), ("coco", "lsj", True), ("yolo", "multiscale", False)],
)
def test_the_loss_falls(format, preset, masks, tmp_path):
    torch.manual_seed(0)
    loader = detection.make_loader(dataset(format, tmp_path, 32), preset, masks, scale=0.08)
    losses = list(detection.train(detection.small_model(3, masks, 0.08), loader, epochs=20))
    print(f"the loss went from {losses[0]:.2f} to {np.mean(losses[-3:]):.2f}")
    assert np.mean(losses[-3:]) < 0.7 * losses[0]
