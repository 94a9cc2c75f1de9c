"""Detection with torchvision's ssd, lsj and multiscale presets: a small Faster or Mask R-CNN.

python examples/jobs/detection.py --preset lsj --masks       on COCO files that it draws itself
python examples/jobs/detection.py --format yolo              on YOLO files that it draws itself
python examples/jobs/detection.py PATH --format yolo         on your dataset: coco, yolo or voc
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torchvision.models import detection
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign

import flatbatch as fb
import scenes
from command_line import argument_parser, open_or_generate

PRESETS = ["ssd", "lsj", "multiscale"]
MEAN_COLOUR = (123, 117, 104)


def augmented(image: fb.Expr, objects: fb.Expr, preset: str, scale: float = 1) -> fb.Expr:
    """One of torchvision's presets. ``scale`` shrinks its sizes, for a small model."""
    if preset == "ssd":
        image = image.random_photometric_distort().random_zoom_out(MEAN_COLOUR)
        image = image.random_iou_crop(objects.follow(image))
    elif preset == "lsj":
        side = round(1024 * scale)
        image = image.scale_jitter((side, side))
        image = image.random_crop(side, pad_if_needed=True, fill=MEAN_COLOUR)
    else:
        sides = [round(side * scale) for side in range(480, 801, 32)]
        image = image.random_shortest_size(sides, max_size=round(1333 * scale))
    return image.random_horizontal_flip()


def class_numbers(data: fb.Dataset) -> dict[int, int]:
    """Torchvision's detectors keep 0 for the background, where YOLO has a class."""
    ids = [id for id, name in enumerate(data.classes) if name]
    return {id: number for number, id in enumerate(ids, 1)}


def make_loader(
    data: fb.Dataset,
    preset: str,
    masks: bool = False,
    scale: float = 1,
    batch_size: int = 4,
    exif: bool = False,
    **options: Any,
) -> fb.Loader:
    """Each batch has a list of uint8 images, and a list with a dict of targets for each.

    YOLO's labels are for the upright picture, and so need ``exif``.
    """
    objects = fb.objects(boxes="boxes", labels="labels", masks="masks", iscrowd="iscrowd")
    image = augmented(fb.field("image").decode_image(exif=exif), objects, preset, scale)
    objects = objects.follow(image).sanitize(drop="iscrowd")
    target = {"boxes": objects["boxes"], "labels": objects["labels"].lookup(class_numbers(data))}
    if masks:
        target["masks"] = objects["masks"]
    columns = image, fb.per_sample(target)
    return fb.Loader(data, columns, batch_size, shuffle=True, ragged="list", **options)


def small_model(classes: int, masks: bool, scale: float) -> Any:
    """For real work, take one such as ``torchvision.models.detection.maskrcnn_resnet50_fpn``."""
    width, side = 32, round(800 * scale)
    layers = [Conv2dNormActivation(given, width, stride=2) for given in (3, width, width)]
    backbone: Any = torch.nn.Sequential(*layers, Conv2dNormActivation(width, width, dilation=2))
    backbone.out_channels = width
    anchors = (tuple(side // share for share in (8, 4, 2)),)
    settings = {
        "min_size": side,
        "max_size": round(1333 * scale),
        "rpn_anchor_generator": detection.rpn.AnchorGenerator(anchors),
        "rpn_post_nms_top_n_train": 64,
        "rpn_pre_nms_top_n_train": 256,
        "box_batch_size_per_image": 32,
        "box_roi_pool": MultiScaleRoIAlign(["0"], 4, 1),
        "box_head": detection.faster_rcnn.TwoMLPHead(width * 4 * 4, 64),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(64, classes + 1),
    }
    if not masks:
        return detection.FasterRCNN(backbone, **settings)
    return detection.MaskRCNN(
        backbone,
        mask_roi_pool=MultiScaleRoIAlign(["0"], 7, 1),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(width, [width], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(width, width, classes + 1),
        **settings,
    )


def train(model: Any, loader: fb.Loader, epochs: int) -> Iterator[float]:
    """Gives the mean loss of each epoch."""
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
    for _ in range(epochs):
        losses = []
        for images, targets in loader:
            # The pixels become floats on the model's device, so a quarter as much is sent there.
            terms = model([image / 255 for image in images], targets)
            loss = torch.stack(list(terms.values())).sum()
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.detach())
        yield torch.stack(losses).mean().item()


def generate_coco(folder: Path, records: int) -> None:
    scenes.write_coco(folder, scenes.drawn(records))


def generate_yolo(folder: Path, records: int) -> None:
    scenes.write_yolo(folder, scenes.drawn(records))


def main() -> None:
    parser = argument_parser("Trains a small detector.", "a COCO, YOLO or VOC dataset", epochs=20)
    parser.add_argument("--preset", choices=PRESETS, default="ssd")
    parser.add_argument("--format", choices=["coco", "yolo", "voc"], default="coco")
    parser.add_argument("--split", help="of a YOLO or VOC dataset, such as train")
    parser.add_argument("--masks", action="store_true", help="train on masks too")
    parser.add_argument("--scale", type=float, default=0.125, help="of the preset's sizes")
    options = parser.parse_args()
    if options.format == "voc" and not options.path:
        parser.error("it draws only COCO and YOLO files, so give the path of a VOC dataset")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    is_yolo = options.format == "yolo"
    generate, file = (generate_yolo, "") if is_yolo else (generate_coco, scenes.COCO_FILE)
    reading = {"format": options.format, **({"split": options.split} if options.split else {})}
    with open_or_generate(options.path, generate, file=file, **reading) as (data, _):
        masks, scale = options.masks, options.scale
        model = small_model(len(class_numbers(data)), masks, scale).to(device)
        loader = make_loader(data, options.preset, masks, scale, exif=is_yolo, device=device)
        for epoch, loss in enumerate(train(model, loader, options.epochs)):
            print(f"epoch {epoch}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
