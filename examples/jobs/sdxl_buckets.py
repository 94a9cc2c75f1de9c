"""SDXL fine-tuning's input: aspect buckets, size conditioning, and captions with dropout.

python examples/jobs/sdxl_buckets.py           on scenes that it draws itself
python examples/jobs/sdxl_buckets.py FOLDER    on images that each have a NAME.txt
"""

from pathlib import Path
from typing import Any

import torch

import flatbatch as fb
import scenes
from command_line import argument_parser, open_or_generate

SIDECARS = {"caption": ".txt"}
RESOLUTION = 1024
CAPTION_DROPOUT = 0.1


def buckets(resolution: int) -> list[tuple[int, int]]:
    return fb.aspect_buckets(resolution, resolution // 16, resolution // 2, resolution * 2)


def make_loader(
    data: fb.Dataset,
    batch_size: int = 4,
    resolution: int = RESOLUTION,
    normalize: bool = True,
    **options: Any,
) -> fb.Loader:
    photo = fb.field("image").decode_image(exif=True)
    bucketed = photo.resize_to_bucket(buckets(resolution), interpolation="lanczos")
    image = bucketed.random_horizontal_flip()
    geometry = image.geometry()
    columns = {
        "pixel_values": image.normalize(0.5, 0.5) if normalize else image,
        "original_size": geometry["original_size"],
        "crop_top_left": geometry["crop_top_left"],
        # An empty caption trains the model for classifier-free guidance.
        "caption": fb.field("caption").random_replace("", p=CAPTION_DROPOUT),
    }
    batcher = fb.ShapeBatcher(bucketed)
    return fb.Loader(data, columns, batch_size, shuffle=True, batcher=batcher, **options)


def time_ids(batch: dict[str, Any]) -> torch.Tensor:
    """The size conditioning, ``[B, 6]``: the original size, the corner and the target size."""
    rows, _, height, width = batch["pixel_values"].shape
    target_size = torch.tensor([height, width]).expand(rows, 2)
    return torch.cat([batch["original_size"], batch["crop_top_left"], target_size], dim=1)


def generate(folder: Path, records: int) -> None:
    scenes.write_captions(folder, scenes.drawn(records))


def main() -> None:
    parser = argument_parser("Loads images in aspect buckets.", "a folder of images and captions")
    parser.add_argument("--resolution", type=int, default=RESOLUTION)
    options = parser.parse_args()
    with open_or_generate(options.path, generate, sidecars=SIDECARS) as (data, _):
        loader = make_loader(data, resolution=options.resolution)
        for epoch in range(options.epochs):
            sizes = set()
            for batch in loader:
                sizes.add(tuple(batch["pixel_values"].shape[2:]))
            print(f"epoch {epoch}: batches of {sorted(sizes)}")
            print(f"  {batch['caption'][0]!r} has the time ids {time_ids(batch)[0].tolist()}")


if __name__ == "__main__":
    main()
