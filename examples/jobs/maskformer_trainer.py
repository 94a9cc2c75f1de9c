"""Instance segmentation from Parquet: a small MaskFormer under Hugging Face's Trainer.

python examples/jobs/maskformer_trainer.py            on rectangles that it draws itself
python examples/jobs/maskformer_trainer.py PARQUET    on a file, folder, pattern or URL

A record is an "image" and an "annotation", whose channel 0 is the class and channel 1 the
instance. Zero is the background in both.
"""

from pathlib import Path
from typing import Any

import numpy as np
import transformers
from PIL import Image

import flatbatch as fb
from command_line import argument_parser, open_or_generate
from flatbatch.hf import TrainerMixin

CLASSES = 3


class Trainer(TrainerMixin, transformers.Trainer):
    pass


def make_loader(
    data: fb.Dataset, training: bool, batch_size: int = 4, size: int = 256, **options: Any
) -> fb.Loader:
    image = fb.field("image").decode_image().resize((size, size))
    if training:
        image = image.random_horizontal_flip()
    annotation = fb.field("annotation").decode_image(mode="raw").follow(image)
    objects = annotation.instance_masks(
        instance_channel=1, class_channel=0, ignore_index=255, reduce_labels=True
    )
    columns = {
        "pixel_values": image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD),
        "pixel_mask": image.pixel_mask(),
        "mask_labels": objects["masks"],
        "class_labels": objects["labels"],
    }
    return fb.Loader(data, columns, batch_size, shuffle=training, **options)


def small_model(classes: int) -> Any:
    """For real work, take ``MaskFormerForInstanceSegmentation.from_pretrained``."""
    settings: dict[str, Any] = {
        "backbone_config": {
            "model_type": "resnet",
            "embedding_size": 8,
            "hidden_sizes": [32, 32],
            "depths": [1, 1],
            "out_features": ["stage1", "stage2"],
        },
        "decoder_config": {
            "model_type": "detr",
            "d_model": 32,
            "decoder_layers": 1,
            "decoder_ffn_dim": 32,
            "decoder_attention_heads": 2,
            "num_queries": 8,
        },
        "fpn_feature_size": 32,
        "mask_feature_size": 32,
        "num_labels": classes,
    }
    return transformers.MaskFormerForInstanceSegmentation(transformers.MaskFormerConfig(**settings))


def compute_metrics(results: Any) -> dict[str, float]:
    """How far off the number of objects is. Both lists have one entry for each batch."""
    errors = []
    for (logits, *_), (_, labels) in zip(results.predictions, results.label_ids, strict=True):
        found = (logits.argmax(-1) != logits.shape[-1] - 1).sum(-1)
        errors += [abs(count - len(row)) for count, row in zip(found, labels, strict=True)]
    return {"images": len(errors), "count_error": float(np.mean(errors))}


def make_trainer(
    data: fb.Dataset, output: str, size: int = 256, classes: int = CLASSES, **arguments: Any
) -> Trainer:
    train, held_out = data.split(0.75)
    args = transformers.TrainingArguments(
        output,
        gradient_accumulation_steps=2,
        eval_strategy="epoch",
        eval_do_concat_batches=False,
        learning_rate=1e-3,
        **arguments,
    )
    return Trainer(
        small_model(classes),
        args,
        train_dataset=make_loader(train, training=True, size=size),
        eval_dataset=make_loader(held_out, training=False, size=size),
        compute_metrics=compute_metrics,
    )


def generate(folder: Path, records: int) -> None:
    """Up to six rectangles on noise. The brightest colour of each is its class."""
    import datasets

    rng = np.random.default_rng(0)
    rows = []
    for _ in range(records):
        pixels = rng.integers(0, 32, (300, 400, 3), np.uint8)
        annotation = np.zeros_like(pixels)
        for instance in range(1, rng.integers(2, 8)):
            top, left, height, width = rng.integers((0, 0, 40, 40), (260, 360, 120, 120))
            box, label = np.s_[top : top + height, left : left + width], rng.integers(CLASSES)
            pixels[box] = 200 * np.eye(3, dtype=np.uint8)[label]
            annotation[box] = label + 1, instance, 0
        rows.append({"image": Image.fromarray(pixels), "annotation": Image.fromarray(annotation)})
    folder.mkdir(parents=True)
    datasets.Dataset.from_list(rows).to_parquet(folder / "train.parquet")


def main() -> None:
    parser = argument_parser(
        "Trains a small MaskFormer.", "a file, folder, pattern or URL of Parquet", epochs=40
    )
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--classes", type=int, default=CLASSES)
    parser.add_argument("--output", help="where to keep checkpoints")
    parser.add_argument("--resume", help="a checkpoint")
    options = parser.parse_args()
    with open_or_generate(options.path, generate, records=20) as (data, temporary):
        output, epochs = options.output or str(temporary), options.epochs
        trainer = make_trainer(data, output, options.size, options.classes, num_train_epochs=epochs)
        trainer.train(resume_from_checkpoint=options.resume)


if __name__ == "__main__":
    main()
