"""Two jobs on MosaicML's MDS shards: text-to-image from stored T5 embeddings, and CLIP.

python examples/jobs/mds_captions.py                            on shards that it makes itself
python examples/jobs/mds_captions.py SHARDS --tokenizer FILE    on a folder or URL of MDS

A record is an "image", a "t5" of 77 by 4096 float16 as bytes, a "caption", and "tags" such as
"[3, 17]". The tokenizer is a tokenizer.json; by default, the one beside the shards.
"""

from pathlib import Path

import numpy as np
from PIL import Image

import flatbatch as fb
from command_line import argument_parser, open_or_generate

EMBEDDING = (77, 4096)
TAGS = 1000
REPLACEMENTS = {"<PERSON>": "person", "&amp;": "and", "colour": "color"}
CLIP_MEAN, CLIP_STD = (0.4815, 0.4578, 0.4082), (0.2686, 0.2613, 0.2758)
PHOTO = fb.field("image").decode_image()


def text_to_image_columns() -> dict[str, fb.Expr]:
    return {
        "image": PHOTO.resize(256).center_crop(256).normalize(0.5, 0.5),
        # Half of the samples have no text, for classifier-free guidance.
        "t5": fb.field("t5").cast("float16", EMBEDDING).random_replace(0, p=0.5),
    }


def clip_columns(tokenizer: Path) -> dict[str, fb.Expr]:
    crop = PHOTO.random_resized_crop(224, scale=(0.9, 1.0), interpolation="bicubic")
    tokens = fb.field("caption").replace(REPLACEMENTS).tokenize(tokenizer, max_length=77)
    return {
        "pixel_values": crop.normalize(CLIP_MEAN, CLIP_STD),
        "input_ids": tokens["input_ids"],
        "attention_mask": tokens["attention_mask"],
        "tags": fb.field("tags").parse_list("int64").multi_hot(TAGS),
    }


def generate(folder: Path, records: int) -> None:
    """Shards, and a ``tokenizer.json`` that is trained on their captions."""
    import streaming
    import tokenizers

    rng = np.random.default_rng(0)
    words = ["a", "photo", "of", "bright", "clouds", "over", "the", "sea", *REPLACEMENTS]
    captions = [" ".join(rng.choice(words, rng.integers(3, 90))) for _ in range(records)]
    columns = {"image": "jpeg", "t5": "bytes", "caption": "str", "tags": "str"}
    with streaming.MDSWriter(out=str(folder), columns=columns, size_limit="16mb") as shards:
        for caption in captions:
            coarse = Image.fromarray(rng.integers(0, 256, (96, 96, 3), np.uint8))
            record = {
                "image": coarse.resize(tuple(rng.integers(350, 520, 2).tolist())),
                "t5": rng.random(EMBEDDING, np.float32).astype(np.float16).tobytes(),
                "caption": caption,
                "tags": str(rng.choice(TAGS, rng.integers(6), replace=False).tolist()),
            }
            shards.write(record)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(captions, special_tokens=["<pad>"], show_progress=False)
    tokenizer.enable_padding(pad_id=0, pad_token="<pad>")
    tokenizer.save(str(folder / "tokenizer.json"))


def main() -> None:
    parser = argument_parser(
        "Loads images and their text from MDS shards.", "a folder or URL of MDS shards"
    )
    parser.add_argument("--tokenizer", type=Path, help="a tokenizer.json")
    options = parser.parse_args()
    with open_or_generate(options.path, generate) as (data, temporary):
        tokenizer = options.tokenizer or Path(options.path or temporary / "data", "tokenizer.json")
        for columns in (text_to_image_columns(), clip_columns(tokenizer)):
            loader = fb.Loader(data, columns, batch_size=16, shuffle=True)
            for epoch in range(options.epochs):
                for batch in loader:
                    shapes = {name: list(column.shape) for name, column in batch.items()}
                print(f"epoch {epoch}: {shapes}")


if __name__ == "__main__":
    main()
