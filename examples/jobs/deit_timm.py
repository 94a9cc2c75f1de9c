"""DeiT, as timm trains it: RandAugment, erasing and repeated augmentation, with MixUp in the loop.

python examples/jobs/deit_timm.py           on pictures that it draws itself
python examples/jobs/deit_timm.py FOLDER    on a folder of images, with a folder for each class
"""

from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import Mixup
from timm.loss import SoftTargetCrossEntropy

import flatbatch as fb
import scenes
from command_line import argument_parser, open_or_generate

AUGMENTATION, REPEATS = "rand-m9-mstd0.5-inc1", 3
MEAN_COLOUR = [round(255 * share) for share in fb.IMAGENET_MEAN]


def make_loader(
    data: fb.Dataset, batch_size: int = 16, size: int = 224, **options: Any
) -> fb.Loader:
    image = (
        fb.field("image")
        .decode_image()
        .random_resized_crop(size, interpolation="bicubic")
        .random_horizontal_flip()
        .timm_rand_augment(AUGMENTATION, interpolation="bicubic", fill=MEAN_COLOUR)
        .normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
        .random_erasing(0.25, scale=(0.02, 1 / 3), ratio=(0.3, 1 / 0.3), value="random")
    )
    # timm's MixUp needs an even number of rows, so a last, short batch is dropped.
    sampler = fb.RepeatSampler(REPEATS)
    return fb.Loader(data, (image, "label"), batch_size, sampler=sampler, drop_last=True, **options)


def generate(folder: Path, records: int) -> None:
    scenes.write_classes(folder, scenes.drawn(records, most_objects=1))


def main() -> None:
    parser = argument_parser("Trains DeiT.", "images, in a folder for each class")
    parser.add_argument("--model", default="deit_tiny_patch16_224", help="one of timm's")
    parser.add_argument("--size", type=int, default=224, help="the side of each crop")
    parser.add_argument("--batch-size", type=int, default=16, help="an even number")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    with open_or_generate(options.path, generate) as (data, _):
        loader = make_loader(data, options.batch_size, options.size, device=device)
        classes = len(data.classes)
        torch.manual_seed(0)
        model = timm.create_model(options.model, num_classes=classes, img_size=options.size)
        model.to(device)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.05)
        mixup = Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, label_smoothing=0.1, num_classes=classes)
        criterion = SoftTargetCrossEntropy()
        for epoch in range(options.epochs):
            total = torch.zeros((), device=device)
            for images, labels in loader:
                images, targets = mixup(images, labels)
                loss = criterion(model(images), targets)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                total += loss.detach()
            print(f"epoch {epoch} on {device}: loss {total.item() / len(loader):.4f}")


if __name__ == "__main__":
    main()
