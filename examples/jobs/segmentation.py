"""Semantic segmentation, with torchvision's recipe: a random scale, a flip, and a padded crop.

python examples/jobs/segmentation.py                          on scenes that it draws itself
python examples/jobs/segmentation.py ROOT/images --ids 0 3 7  with masks in ROOT/masks

The masks' stored ids become the classes 0, 1, 2 and so on. Other ids, and the padding, are ignored.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

import flatbatch as fb
import scenes
from command_line import argument_parser, open_or_generate

SIDECARS = {"mask": "../masks/*.png"}
# The stored id of each class. As in Cityscapes, they have gaps.
IDS = (7, 11, 21, 26)
IGNORED = 255
BASE_SIZE, CROP_SIZE = 520, 480


def make_loader(
    data: fb.Dataset,
    batch_size: int = 8,
    ids: Sequence[int] = IDS,
    crop_size: int = CROP_SIZE,
    normalize: bool = True,
    **options: Any,
) -> fb.Loader:
    base = crop_size * BASE_SIZE // CROP_SIZE
    image = fb.field("image").decode_image().random_resize(base // 2, base * 2)
    image = image.random_horizontal_flip().random_crop(crop_size, pad_if_needed=True)
    classes = {stored: number for number, stored in enumerate(ids)}
    mask = fb.field("mask").decode_image(mode="raw").lookup(classes, IGNORED, "uint8")
    columns = {
        "image": image.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD) if normalize else image,
        # Without the fill, the padding would be labelled as class 0.
        "mask": mask.follow(image, fill=IGNORED),
    }
    return fb.Loader(data, columns, batch_size, shuffle=True, **options)


def generate(folder: Path, records: int) -> None:
    scenes.write_masks(folder, scenes.drawn(records), IDS)


def train(loader: fb.Loader, classes: int, epochs: int) -> None:
    """Trains a network that is only just large enough for the drawn scenes."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(16, classes, 1)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(epochs):
        losses = []
        for batch in loader:
            scores, target = model(batch["image"]), batch["mask"][:, 0].long()
            loss = torch.nn.functional.cross_entropy(scores, target, ignore_index=IGNORED)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f} on {list(target.shape)}")


def main() -> None:
    parser = argument_parser("Trains a small segmenter.", "a folder of images, beside masks/", 3)
    parser.add_argument("--ids", type=int, nargs="+", default=IDS, help="the ids of the classes")
    parser.add_argument("--size", type=int, default=CROP_SIZE, help="the side of the crop")
    options = parser.parse_args()
    with open_or_generate(options.path, generate, file="images", sidecars=SIDECARS) as (data, _):
        loader = make_loader(data, ids=options.ids, crop_size=options.size)
        train(loader, len(options.ids), options.epochs)


if __name__ == "__main__":
    main()
