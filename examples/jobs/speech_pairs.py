"""Speech enhancement: nested pairs of clean and noisy features, cropped alike.

python examples/jobs/speech_pairs.py             on pairs that it makes itself
python examples/jobs/speech_pairs.py MANIFEST    on a JSON Lines file

A line is {"clean": {"path": ..., "id": ...}, "noisy": {...}}. Each path starts from the
manifest's folder, and names an .npy of [frames, 10].
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

import flatbatch as fb
from command_line import argument_parser, open_or_generate

FRAMES, BANDS = 4000, 10


def features(side: str) -> fb.Expr:
    return fb.field(f"{side}.path").read_file().decode_npy().cast("float32", (-1, BANDS))


def side_columns(side: str, audio: fb.Expr) -> dict[str, fb.Expr]:
    path = fb.field(f"{side}.path")
    return {
        "audio": audio,
        "id": fb.field(f"{side}.id"),
        "path": path,
        "path_bytes": path.encode_utf8().pad_to(),
    }


def make_loader(data: fb.Dataset, batch_size: int = 16, **options: Any) -> fb.Loader:
    clean = features("clean").fix_length(FRAMES, axis=0)
    noisy = features("noisy").follow(clean)
    columns = {"clean": side_columns("clean", clean), "noisy": side_columns("noisy", noisy)}
    return fb.Loader(data, columns, batch_size, shuffle=True, **options)


def generate(folder: Path, records: int) -> None:
    """Arrays of 5000 by 10, and ``pairs.jsonl``."""
    rng = np.random.default_rng(0)
    for side in ("clean", "noisy"):
        (folder / side).mkdir(parents=True)
    with (folder / "pairs.jsonl").open("w") as manifest:
        for record in range(records):
            clean, noise = rng.standard_normal((2, 5000, BANDS), np.float32)
            line = {}
            for side, array in (("clean", clean), ("noisy", clean + 0.1 * noise)):
                np.save(folder / f"{side}/{record}.npy", array)
                line[side] = {"path": f"{side}/{record}.npy", "id": record}
            print(json.dumps(line), file=manifest)


def main() -> None:
    options = argument_parser(
        "Loads pairs of clean and noisy speech.", "a JSON Lines manifest"
    ).parse_args()
    with open_or_generate(options.path, generate, file="pairs.jsonl") as (data, _):
        loader = make_loader(data)
        for epoch in range(options.epochs):
            for batch in loader:
                clean, noisy = batch["clean"], batch["noisy"]
                noise = noisy["audio"] - clean["audio"]
            print(f"epoch {epoch}: noise of {noise.std():.2f} in {list(noise.shape)},")
            print(f"  ending with {noisy['path'][-1]}, or {noisy['path_bytes'][-1].tolist()}")


if __name__ == "__main__":
    main()
