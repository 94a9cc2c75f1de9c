"""Object detection from COCO or YOLO labels: a small DETR under Hugging Face's Trainer.

python examples/jobs/detr_trainer.py                    on blobs that it draws, with COCO's labels
python examples/jobs/detr_trainer.py --format yolo      the same with YOLO's
python examples/jobs/detr_trainer.py instances.json     on your COCO file
python examples/jobs/detr_trainer.py data.yaml --format yolo --split train
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torchvision.ops import box_convert, box_iou

import flatbatch as fb
import scenes
from command_line import argument_parser, open_or_generate
from flatbatch.hf import TrainerMixin


class Trainer(TrainerMixin, transformers.Trainer):
    pass


def class_ids(data: fb.Dataset) -> list[int]:
    """The labels that are in use. COCO's have gaps, and the model's must not."""
    named = [label for label, name in enumerate(data.classes) if name]
    return named or np.unique(data.column("labels").values).tolist()


def make_loader(
    data: fb.Dataset, ids: list[int], training: bool, size: int, exif: bool, batch_size: int = 8
) -> fb.Loader:
    """``size`` is the shorter side. DETR's own is 800, and from 480 up in training."""
    image, longest = fb.field("image").decode_image(exif=exif), size * 1333 // 800
    if training:
        sizes = [size * side // 800 for side in range(480, 801, 32)]
        image = image.random_horizontal_flip().random_shortest_size(sizes, max_size=longest)
    else:
        image = image.resize(size, max_size=longest)
    objects = fb.objects(boxes="boxes", labels="labels", iscrowd="iscrowd")
    objects = objects.follow(image).sanitize(drop="iscrowd")
    target = {
        "class_labels": objects["labels"].lookup(ids),
        "boxes": objects["boxes"].box_format("cxcywh", normalize=True),
    }
    columns = {
        "pixel_values": image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD).pad_to(),
        "pixel_mask": image.pixel_mask().pad_to(),
        "labels": fb.per_sample(target),
    }
    return fb.Loader(data, columns, batch_size, shuffle=training)


def small_model(classes: int) -> Any:
    """For real work, take ``AutoModelForObjectDetection.from_pretrained``."""
    settings: dict[str, Any] = {
        "backbone_config": {
            "model_type": "resnet",
            "layer_type": "basic",
            "embedding_size": 16,
            "hidden_sizes": [16, 32],
            "depths": [1, 1],
            "out_features": ["stage2"],
        },
        "d_model": 32,
        "encoder_layers": 1,
        "encoder_ffn_dim": 64,
        "encoder_attention_heads": 2,
        "decoder_layers": 1,
        "decoder_ffn_dim": 64,
        "decoder_attention_heads": 2,
        "num_queries": 8,
        "dropout": 0.0,
        "init_std": 0.1,
        "num_labels": classes,
    }
    return transformers.DetrForObjectDetection(transformers.DetrConfig(**settings))


def compute_metrics(results: Any) -> dict[str, float]:
    """How well the nearest predicted box covers each object. Both lists have an entry a batch."""

    def corners(boxes: Any) -> Any:
        return box_convert(torch.as_tensor(boxes), "cxcywh", "xyxy")

    overlaps = []
    for (_, _, boxes, *_), targets in zip(results.predictions, results.label_ids, strict=True):
        for found, target in zip(boxes, targets, strict=True):
            overlaps += box_iou(corners(target["boxes"]), corners(found)).amax(1).tolist()
    return {"objects": len(overlaps), "best_iou": float(np.mean(overlaps or [0]))}


def make_trainer(data: fb.Dataset, output: str, size: int, exif: bool, **arguments: Any) -> Trainer:
    (train, held_out), ids = data.split(0.75), class_ids(data)
    args = transformers.TrainingArguments(
        output,
        eval_strategy="epoch",
        logging_strategy="epoch",
        eval_do_concat_batches=False,
        learning_rate=2e-3,
        **arguments,
    )
    transformers.set_seed(args.seed)
    return Trainer(
        small_model(len(ids)),
        args,
        train_dataset=make_loader(train, ids, True, size, exif),
        eval_dataset=make_loader(held_out, ids, False, size, exif),
        compute_metrics=compute_metrics,
    )


def main() -> None:
    parser = argument_parser("Trains a small DETR.", "a COCO file, or a YOLO dataset", epochs=20)
    parser.add_argument("--format", choices=["coco", "yolo"], help="by default, coco for .json")
    parser.add_argument("--split", help="of a YOLO dataset, such as train")
    parser.add_argument("--images", help="the folder of a COCO file's images, unless it is nearby")
    parser.add_argument("--size", type=int, default=64, help="of the shorter side")
    parser.add_argument("--output", help="where to keep checkpoints")
    options = parser.parse_args()
    format = options.format or ("coco" if ".json" in (options.path or ".json") else "yolo")
    is_yolo = format == "yolo"

    def generate(folder: Path, records: int) -> None:
        (scenes.write_yolo if is_yolo else scenes.write_coco)(folder, scenes.drawn(records))

    file = "data.yaml" if is_yolo else scenes.COCO_FILE
    opening = {"format": format, "split": options.split, "images": options.images}
    with open_or_generate(options.path, generate, 128, file, **opening) as (data, temporary):
        output, epochs = options.output or str(temporary), options.epochs
        # YOLO's labels are for the upright picture, and COCO's for the one that is stored.
        make_trainer(data, output, options.size, exif=is_yolo, num_train_epochs=epochs).train()


if __name__ == "__main__":
    main()
