"""Trains a small CTC model on Kaldi's filter banks, in batches of segments of like duration.

python examples/jobs/ctc_buckets.py               on tones that it generates
python examples/jobs/ctc_buckets.py train.json    on your NeMo manifest

Each line of the manifest has audio_filepath, duration and text, and perhaps offset.
"""

import itertools
from typing import Any

import torch
from torch import nn

import flatbatch as fb
import recordings
from command_line import argument_parser, open_or_generate

RATE = 16000
BINS = 80
# The targets are the bytes of the text. No text has the byte 0, so that is the blank.
BLANK, CLASSES = 0, 256
STRIDE = 2


def make_loader(data: fb.Dataset, training: bool, max_seconds: float) -> fb.Loader:
    """A batch holds up to ``max_seconds`` of sound, padding included, before its speed changes."""
    offset = "offset" if "offset" in data.fields else None
    clip = fb.field("audio_filepath").read_file().decode_audio(RATE, 1, offset, "duration")
    if training:
        clip = clip.random_speed([0.9, 1.0, 1.1])
    features = clip.kaldi_fbank(num_mel_bins=BINS, scale=32768, subtract_mean=True)
    if training:
        features = features.spec_augment(2, 40, 2, 15, p=0.1)
    targets = fb.field("text").lower().encode_utf8().cast("int64")
    columns = {
        "features": features.pad_to(axis=0),
        "frames": features.shape()[0],
        "targets": targets.pad_to(),
        "target_lengths": targets.shape()[0],
    }
    batcher = fb.LengthBatcher("duration", max_total=max_seconds)
    return fb.Loader(data, columns, 256, shuffle=training, batcher=batcher)


def small_model() -> nn.Module:
    """It takes ``[B, bins, frames]``, and gives scores for every second frame."""
    return nn.Sequential(
        nn.Conv1d(BINS, 64, 5, STRIDE, padding=2),
        nn.BatchNorm1d(64),
        nn.GELU(),
        nn.Conv1d(64, 64, 5, padding=2),
        nn.BatchNorm1d(64),
        nn.GELU(),
        nn.Conv1d(64, CLASSES, 1),
    )


def scores(model: nn.Module, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Log probabilities of ``[B, classes, steps]``, and the steps that are not padding."""
    return model(batch["features"].mT).log_softmax(1), (batch["frames"] + STRIDE - 1) // STRIDE


def train_epoch(model: nn.Module, optimizer: torch.optim.Optimizer, loader: fb.Loader) -> float:
    model.train()
    losses = []
    for batch in loader:
        log_probs, steps = scores(model, batch)
        targets, lengths = batch["targets"], batch["target_lengths"]
        loss = nn.functional.ctc_loss(
            log_probs.permute(2, 0, 1), targets, steps, lengths, BLANK, zero_infinity=True
        )
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


@torch.no_grad()
def share_right(model: nn.Module, loader: fb.Loader) -> float:
    """The share of the transcripts that greedy decoding gets exactly."""
    model.eval()
    right = []
    for batch in loader:
        log_probs, steps = scores(model, batch)
        for row, best in enumerate(log_probs.argmax(1).tolist()):
            heard = [id for id, _ in itertools.groupby(best[: steps[row]]) if id != BLANK]
            right.append(heard == batch["targets"][row, : batch["target_lengths"][row]].tolist())
    return sum(right) / len(right)


def main() -> None:
    parser = argument_parser("Trains a small CTC model.", "a NeMo manifest", epochs=20)
    parser.add_argument("--max-seconds", type=float, help="in a batch; 200, or 8 of generated data")
    options = parser.parse_args()
    max_seconds = options.max_seconds or (200 if options.path else 8)
    torch.manual_seed(0)
    model = small_model()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    generating = recordings.write_speech, 128, recordings.MANIFEST
    with open_or_generate(options.path, *generating) as (data, _):
        train, held_out = data.split(0.8)
        training = make_loader(train, True, max_seconds)
        evaluation = make_loader(held_out, False, max_seconds)
        for epoch in range(options.epochs):
            loss, right = train_epoch(model, optimizer, training), share_right(model, evaluation)
            print(f"epoch {epoch}: loss {loss:.3f}, {right:.0%} of held-out transcripts right")


if __name__ == "__main__":
    main()
