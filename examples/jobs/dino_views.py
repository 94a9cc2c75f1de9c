"""DINOv3's pre-training input: ten augmented views from one decode, and iBOT's patch masks.

python examples/jobs/dino_views.py           on pictures that it draws itself
python examples/jobs/dino_views.py FOLDER    on a folder of images
"""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import flatbatch as fb
from command_line import argument_parser, open_or_generate

PATCH = 16


def augmented(photo: fb.Expr, size: int, area: tuple[float, float]) -> fb.Expr:
    return (
        photo.random_resized_crop(size, scale=area, interpolation="bicubic")
        .random_horizontal_flip()
        .color_jitter(0.4, 0.4, 0.2, 0.1, p=0.8)
        .random_grayscale(0.2)
    )


def make_loader(data: fb.Dataset, batch_size: int = 16, **options: Any) -> fb.Loader:
    photo = fb.field("image").decode_image()
    first = augmented(photo, 224, (0.32, 1.0))
    second = augmented(photo, 224, (0.32, 1.0)).gaussian_blur(9, p=0.9).random_solarize(128, p=0.2)
    large = fb.stack([first, second])
    small = augmented(photo.views(8), 96, (0.05, 0.32)).gaussian_blur(9, p=0.5)
    hidden = fb.block_mask(224 // PATCH, views=2)
    columns = {
        "global_crops": large.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD, "bfloat16"),
        "local_crops": small.normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD, "bfloat16"),
        "masks": hidden["masks"],
        "mask_indices": hidden["indices"],
        "mask_weights": hidden["weights"],
    }
    return fb.Loader(data, columns, batch_size, shuffle=True, drop_last=True, **options)


def generate(folder: Path, records: int) -> None:
    """Grainy clouds of colour, with about the pixels and bytes of ImageNet's photos."""
    rng = np.random.default_rng(0)
    (folder / "clouds").mkdir(parents=True)
    for record in range(records):
        coarse = Image.fromarray(rng.integers(20, 236, (24, 32, 3), np.uint8))
        clouds = np.asarray(coarse.resize(tuple(rng.integers(350, 520, 2).tolist())))
        grain = rng.integers(-20, 20, (*clouds.shape[:2], 1))
        picture = Image.fromarray((clouds + grain).clip(0, 255).astype(np.uint8))
        picture.save(folder / f"clouds/{record:05}.jpg", quality=92)


def main() -> None:
    options = argument_parser("Loads DINOv3's views.", "a folder of images").parse_args()
    with open_or_generate(options.path, generate) as (data, _):
        loader = make_loader(data)
        for epoch in range(options.epochs):
            for batch in loader:
                # Views come first, so this copies nothing, and is in the order of the masks.
                large = batch["global_crops"].flatten(0, 1)
                small, masks = batch["local_crops"].flatten(0, 1), batch["masks"]
            print(f"epoch {epoch}: {list(large.shape)} and {list(small.shape)} of {large.dtype},")
            print(f"  with {len(batch['mask_indices'])} hidden patches in {list(masks.shape)}")


if __name__ == "__main__":
    main()
