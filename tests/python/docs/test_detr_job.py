"""The DETR example gives what transformers' image processor does, and its model learns."""

import json
import sys
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
import scenes

QUIET = {"report_to": [], "disable_tqdm": True, "save_strategy": "no", "use_cpu": True}


@pytest.fixture(scope="module")
def job():
    return import_module("detr_trainer")


def test_a_batch_is_that_of_the_image_processor(job, tmp_path):
    from transformers.models.detr.image_processing_pil_detr import DetrImageProcessorPil

    scenes.write_coco(tmp_path, scenes.drawn(3))
    content = json.loads((tmp_path / scenes.COCO_FILE).read_text())
    content["annotations"][0]["iscrowd"] = 1
    (tmp_path / scenes.COCO_FILE).write_text(json.dumps(content))
    data = fb.open(tmp_path / scenes.COCO_FILE)
    batch = next(iter(job.make_loader(data, job.class_ids(data), False, 48, exif=False)))

    images = [Image.open(file).convert("RGB") for file in sorted(tmp_path.glob("train/*"))]
    objects = [[each for each in content["annotations"] if each["image_id"] == n] for n in range(3)]
    annotations = [{"image_id": n, "annotations": own} for n, own in enumerate(objects)]
    process = DetrImageProcessorPil(size={"shortest_edge": 48, "longest_edge": 79})
    wanted = process(images, annotations=annotations, return_tensors="pt")
    np.testing.assert_allclose(batch["pixel_values"], wanted["pixel_values"], atol=1e-5)
    np.testing.assert_array_equal(batch["pixel_mask"], wanted["pixel_mask"])
    for own, theirs, mask in zip(
        batch["labels"], wanted["labels"], batch["pixel_mask"], strict=True
    ):
        assert (own["class_labels"] + 1).tolist() == theirs["class_labels"].tolist()
        # The processor divides by the padded size, and DETR itself by the image's own.
        share = [float(mask[0].float().mean()), float(mask[:, 0].float().mean())] * 2
        np.testing.assert_allclose(own["boxes"].numpy() * share, theirs["boxes"], atol=1e-5)


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_it_runs_on_your_data(job, format, tmp_path, monkeypatch, capsys):
    getattr(scenes, f"write_{format}")(tmp_path, scenes.drawn(8))
    path = tmp_path / (scenes.COCO_FILE if format == "coco" else "data.yaml")
    monkeypatch.setattr(sys, "argv", ["detr", str(path), "--epochs", "1", "--size", "32"])
    job.main()
    assert "eval_best_iou" in capsys.readouterr().out


@pytest.mark.long
@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_its_loss_falls_on_images_that_it_does_not_train_on(job, format, tmp_path):
    getattr(scenes, f"write_{format}")(tmp_path, scenes.drawn(128))
    data = fb.open(tmp_path / (scenes.COCO_FILE if format == "coco" else "data.yaml"))
    trainer = job.make_trainer(data, str(tmp_path), 64, False, num_train_epochs=20, **QUIET)
    before = trainer.evaluate()
    trainer.train()
    after = trainer.evaluate()
    print(before, after)
    assert after["eval_loss"] < 0.75 * before["eval_loss"]
    assert after["eval_best_iou"] > before["eval_best_iou"] + 0.1
