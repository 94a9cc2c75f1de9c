"""Audio tagging from tars: clips of any length, cut to five seconds and augmented.

python examples/jobs/audio_tars.py           on clips that it makes itself
python examples/jobs/audio_tars.py SHARDS    on a folder, pattern or URL of WebDataset tars

A record is a clip, an .npy of 527 labels, and a .json with a "dataset" and an "id".
Under torchrun, each rank takes its share of every epoch, and all share the decoded clips.
"""

import io
from pathlib import Path
from typing import Any

import numpy as np

import flatbatch as fb
from command_line import argument_parser, open_or_generate

RATE = 16_000
SAMPLES = 5 * RATE
CLASSES = 527


def make_loader(
    data: fb.Dataset, batch_size: int = 16, cache: bool = True, **options: Any
) -> fb.Loader:
    clip = fb.field("flac", "wav", "mp3", "ogg", "m4a").decode_audio(RATE, channels=1)
    if cache:
        clip = clip.cache()
    metadata = fb.field("json").parse_json()
    columns = {
        "audio": clip.fix_length(SAMPLES).random_gain(6).gaussian_noise(0.005, p=0.5),
        "labels": fb.field("npy").cast("float32", (CLASSES,)),
        "dataset": metadata["dataset"],
        "id": metadata["id"],
    }
    return fb.Loader(data, columns, batch_size, shuffle=True, **options)


def generate(folder: Path, records: int) -> None:
    """Eight tars of FLAC clips, from 1 to 15 seconds long: a beating tone in noise."""
    import soundfile
    import webdataset

    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    with webdataset.ShardWriter(f"{folder}/%03d.tar", -(-records // 8), verbose=0) as shards:
        for record in range(records):
            phase = 2 * np.pi * np.arange(rng.integers(RATE, 15 * RATE)) / RATE
            tone = 0.2 * np.sin(rng.uniform(90, 300) * phase) * np.sin(2 * phase)
            flac = io.BytesIO()
            soundfile.write(flac, tone + rng.normal(0, 0.003, tone.size), RATE, format="FLAC")
            members = {
                "flac": flac.getvalue(),
                "npy": (rng.random(CLASSES) < 0.01).astype(np.float32),
                "json": {"dataset": ("tones", "hums")[record % 2], "id": f"clip-{record:06}"},
            }
            shards.write({"__key__": f"{record:06}", **members})


def main() -> None:
    options = argument_parser(
        "Loads audio clips from tars.", "a folder, pattern or URL of tars"
    ).parse_args()
    with open_or_generate(options.path, generate) as (data, _):
        loader = make_loader(data)
        for epoch in range(options.epochs):
            for batch in loader:
                audio, labels = batch["audio"], batch["labels"]
            print(f"epoch {epoch}: audio {list(audio.shape)} and labels {list(labels.shape)},")
            print(f"  ending with {batch['id'][-1]} of {batch['dataset'][-1]}")


if __name__ == "__main__":
    main()
