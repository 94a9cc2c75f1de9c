"""Long recordings with a manifest of segments, for the speech jobs. Each letter is a tone."""

import json
from pathlib import Path

import numpy as np
import soundfile

LETTERS = "abcdefgh"
MANIFEST = "manifest.json"
RATE = 22050
SEGMENTS_IN_A_FILE = 16


def spoken(text: str, rng: np.random.Generator) -> np.ndarray:
    tones = []
    for letter in text:
        time = np.arange(int(rng.uniform(0.12, 0.2) * RATE)) / RATE
        pitch = 300 * 1.45 ** LETTERS.index(letter)
        tones.append(0.3 * np.sin(2 * np.pi * pitch * time) * np.hanning(len(time)))
    return np.concatenate(tones)


def write_speech(folder: Path, records: int) -> None:
    """FLAC files, and a manifest as NeMo has it."""
    rng, lines = np.random.default_rng(0), []
    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, records, SEGMENTS_IN_A_FILE):
        name, sound = f"{first:04}.flac", np.zeros(0)
        for _ in range(min(SEGMENTS_IN_A_FILE, records - first)):
            text = "".join(rng.choice(list(LETTERS), rng.integers(2, 12)))
            clip = spoken(text, rng)
            line = {"audio_filepath": name, "duration": round(len(clip) / RATE, 3), "text": text}
            lines.append(line | {"offset": round(len(sound) / RATE, 3)} if len(sound) else line)
            sound = np.concatenate([sound, clip, np.zeros(RATE // 5)])
        soundfile.write(folder / name, sound + rng.normal(0, 0.002, len(sound)), RATE)
    (folder / MANIFEST).write_text("".join(json.dumps(line) + "\n" for line in lines))


def write_noise(folder: Path) -> Path:
    """Hiss and rumble, in files that are shorter and longer than a segment."""
    rng = np.random.default_rng(1)
    folder.mkdir(parents=True, exist_ok=True)
    for seconds, smoothing in (1, 1), (5, 4), (10, 16):
        noise = np.convolve(rng.normal(0, 0.1, seconds * 16000), np.ones(smoothing) / smoothing)
        soundfile.write(folder / f"{seconds}.wav", noise, 16000)
    return folder
