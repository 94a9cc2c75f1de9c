"""CPU time for a segment of a long recording and for speech features, beside each peer.

python benches/speech.py

It makes up its own sound, checks that both sides give the same values, and prints a table. Each
side has one thread. flatbatch's time is that of a whole loader, and a peer's only that of its call.
Measure a release build.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import torch
import torchaudio
from transformers import WhisperFeatureExtractor

import flatbatch as fb

RATE = 16000
RECORDS = 32


class Case(NamedTuple):
    job: str
    data: fb.Dataset
    column: fb.Expr
    peer: str
    make: Callable[[int], Any]
    """The peer's result for the record of that number."""


def speech(seconds: int, seed: int) -> np.ndarray:
    """Harmonics and noise in bursts, with pauses between them."""
    rng, clock = np.random.default_rng(seed), np.arange(seconds * RATE) / RATE
    phase = 2 * np.pi * (140 * clock + 8 * np.sin(2 * clock))
    voice = np.sin(phase) + np.sin(3 * phase) / 2 + rng.normal(0, 0.1, len(clock))
    loudness = np.interp(clock, np.arange(seconds * 5) / 5, rng.uniform(0, 1, seconds * 5) ** 3)
    return np.asarray(0.3 * voice * loudness + rng.normal(0, 1e-3, len(clock)), np.float32)


def segment_cases(folder: Path) -> Iterator[Case]:
    sound = speech(9 * 60, 0)
    offsets = np.random.default_rng(0).uniform(0, 9 * 60 - 5, 4 * RECORDS).round(2).tolist()
    for format in "FLAC", "WAV":
        path, manifest = folder / f"long.{format.lower()}", folder / f"{format}.json"
        soundfile.write(path, sound, RATE)
        lines = [{"audio_filepath": path.name, "offset": at, "duration": 5} for at in offsets]
        manifest.write_text("\n".join(map(json.dumps, lines)))

        def seek_and_read(index: int, path: Path = path) -> Any:
            with soundfile.SoundFile(path) as file:
                file.seek(round(offsets[index] * RATE))
                return file.read(5 * RATE, "float32")

        clip = fb.field("audio_filepath").read_file().decode_audio(RATE, 1, "offset", "duration")
        job, data = f"5 s of a 9-minute {format}", fb.open(manifest, cache_dir=folder / "cache")
        yield Case(job, data, clip.pad_to(), "`soundfile`'s seek and read", seek_and_read)


def feature_cases() -> Iterator[Case]:
    transforms, clip = torchaudio.transforms, fb.field("clip")
    extract = WhisperFeatureExtractor()  # type: ignore[no-untyped-call]
    mel = torch.nn.Sequential(
        transforms.MelSpectrogram(hop_length=160, n_mels=80), transforms.AmplitudeToDB()
    )
    speed = transforms.SpeedPerturbation(RATE, [1.1])

    def case(job: str, seconds: int, column: fb.Expr, peer: str, make: Any) -> Case:
        clips = np.stack([speech(seconds, seed)[None] for seed in range(4)])
        data = fb.from_columns({"clip": clips}).select(np.arange(RECORDS) % 4)
        tensors = torch.from_numpy(clips)
        return Case(f"{job} of {seconds} s", data, column, peer, lambda at: make(tensors[at % 4]))

    def whisper(samples: torch.Tensor) -> Any:
        return extract(samples[0].numpy(), sampling_rate=RATE, return_tensors="np").input_features

    def kaldi(samples: torch.Tensor) -> Any:
        return torchaudio.compliance.kaldi.fbank(samples, num_mel_bins=80)

    for seconds in 30, 10:
        features = clip.whisper_log_mel()
        yield case("Whisper's log-mel", seconds, features, "`WhisperFeatureExtractor`", whisper)
    decibels = clip.mel_spectrogram(hop_length=160, n_mels=80).amplitude_to_db()
    yield case("80 mel bands in decibels", 10, decibels, "torchaudio", mel)
    yield case("80 of Kaldi's bands", 10, clip.kaldi_fbank(num_mel_bins=80), "torchaudio", kaldi)
    faster = clip.random_speed([1.1]).pad_to()
    yield case("A change of speed", 10, faster, "torchaudio", lambda samples: speed(samples)[0])


def measure(case: Case, rounds: int) -> str:
    """A row of the table."""
    records = len(case.data)

    def cpu_ms(work: Callable[[], None]) -> float:
        start = time.process_time()
        work()
        return (time.process_time() - start) * 1000 / records

    def ours() -> None:
        for _ in loader:
            pass

    def theirs() -> None:
        for index in range(records):
            case.make(index)

    # Without prefetching, no work is done during the peer's turn.
    with fb.Loader(case.data, case.column, 8, threads=1, prefetch=0, tensors="numpy") as loader:
        rows = [row for batch in loader for row in batch][:4]
        gaps = [np.abs(row - np.asarray(case.make(at))).max() for at, row in enumerate(rows)]
        assert max(gaps) < 0.01, f"{case.job}: the two differ by {max(gaps)}"
        del rows
        times = [(cpu_ms(ours), cpu_ms(theirs)) for _ in range(rounds)]
    own, other = map(statistics.median, zip(*times, strict=True))
    ratio = statistics.median(other / own for own, other in times)
    cells = case.job, f"{own:.2f}", case.peer, f"{other:.2f}", f"{ratio:.1f}", f"{max(gaps):.1g}"
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="the median of so many is shown")
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    print("| Job | flatbatch, CPU ms | Peer | Its CPU ms | Ratio | Largest difference |")
    print("|---|--:|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for cases in segment_cases(Path(folder)), feature_cases():
            for case in cases:
                print(measure(case, rounds), flush=True)


if __name__ == "__main__":
    main()
