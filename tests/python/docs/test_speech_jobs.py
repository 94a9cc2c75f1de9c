"""The speech examples give their references' batches, learn, keep flat memory and resume."""

import itertools
import json
import sys
from importlib import import_module

import numpy as np
import pytest
import soundfile
import torch
import torchaudio

import flatbatch as fb
import recordings
from support.memory import probe_memory

QUIET = {"report_to": [], "disable_tqdm": True, "save_strategy": "no", "use_cpu": True}


@pytest.fixture(scope="module")
def whisper():
    return import_module("whisper_trainer")


@pytest.fixture(scope="module")
def ctc():
    return import_module("ctc_buckets")


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    """It is at the models' rate, so that soundfile gives the same samples."""
    monkeypatch.setattr(recordings, "RATE", 16000)
    recordings.write_speech(tmp_path / "speech", 20)
    return tmp_path / "speech" / recordings.MANIFEST


def segments(manifest):
    for line in map(json.loads, manifest.read_text().splitlines()):
        start, frames = (round(line.get(key, 0) * 16000) for key in ("offset", "duration"))
        path = manifest.parent / line["audio_filepath"]
        yield soundfile.read(path, frames, start, dtype="float32")[0], line["text"]


@pytest.fixture(params=["whisper", "ctc"])
def make_loader(request, tmp_path):
    """Makes a job's loader for training."""
    recordings.write_speech(tmp_path / "speech", 20)
    data = fb.open(tmp_path / "speech" / recordings.MANIFEST)
    job = request.getfixturevalue(request.param)
    if request.param == "ctc":
        return lambda: job.make_loader(data, True, 4)
    noise, tokenizer = fb.open(recordings.write_noise(tmp_path / "noise")), job.tiny_model()[1]
    return lambda: job.make_loader(data, tokenizer, True, noise)


def test_whispers_batch_is_that_of_its_feature_extractor_and_tokenizer(whisper, manifest):
    from transformers import WhisperFeatureExtractor

    tokenizer = whisper.tiny_model()[1]
    batch = next(iter(whisper.make_loader(fb.open(manifest), tokenizer, False)))
    clips, texts = zip(*itertools.islice(segments(manifest), 4), strict=True)
    wanted = WhisperFeatureExtractor()(list(clips), sampling_rate=16000).input_features
    np.testing.assert_allclose(batch["input_features"], wanted, atol=1e-4)
    ids = tokenizer(list(texts), padding=True, return_tensors="pt")
    assert torch.equal(
        batch["labels"], ids.input_ids.masked_fill(ids.attention_mask == 0, -100)[:, 1:]
    )


def test_ctcs_batches_have_torchaudios_features_and_little_padding(ctc, manifest):
    clips, frames, slots = {text: clip for clip, text in segments(manifest)}, 0, 0
    for batch in ctc.make_loader(fb.open(manifest), False, 4):
        for features, count, targets, length in zip(*batch.values(), strict=True):
            clip = torch.from_numpy(clips.pop(bytes(targets[:length].tolist()).decode()))
            options = {"num_mel_bins": 80, "subtract_mean": True}
            wanted = torchaudio.compliance.kaldi.fbank(clip[None] * 32768, **options)
            gaps = (features[:count] - wanted).abs()
            assert gaps.mean() < 1e-4 and gaps.max() < 0.1
            assert not features[count:].any()
        assert batch["features"][..., 0].numel() <= 400
        frames, slots = frames + batch["frames"].sum(), slots + batch["features"][..., 0].numel()
    assert not clips and frames / slots > 0.8


def test_a_job_resumes_exactly(make_loader):
    def steps(loader, epochs):
        for _ in range(epochs):
            for batch in loader:
                yield {name: column.numpy().tobytes() for name, column in batch.items()}

    loader, resumed = make_loader(), make_loader()
    running = steps(loader, 3)
    first_epoch = list(itertools.islice(running, len(loader) + 2))
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    rest = list(running)
    assert rest == list(steps(resumed, 2))
    assert not any(batch in first_epoch for batch in rest)


def test_a_jobs_memory_is_flat_and_a_leak_would_show(make_loader):
    spec = json.dumps(json.loads(make_loader().to_json()) | {"threads": 1})
    flat, leaking = probe_memory("growth_in_epochs", spec, 25, 1024)
    print(flat, leaking)
    assert flat < 0.125 < leaking


@pytest.mark.parametrize("job", ["whisper", "ctc"])
def test_a_job_runs_on_your_data(job, request, tmp_path, monkeypatch, capsys):
    recordings.write_speech(tmp_path, 10)
    # No line of this one has an offset.
    lines = (tmp_path / recordings.MANIFEST).read_text().splitlines()
    (tmp_path / "first.json").write_text("\n".join(lines[:1] * 10))
    monkeypatch.setattr(sys, "argv", [job, str(tmp_path / "first.json"), "--epochs", "1"])
    request.getfixturevalue(job).main()
    assert {"whisper": "eval_exact", "ctc": "epoch 0: loss"}[job] in capsys.readouterr().out


@pytest.mark.long
def test_ctc_learns_to_transcribe(ctc, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["ctc"])
    ctc.main()
    assert int(capsys.readouterr().out.rpartition(", ")[2].partition("%")[0]) >= 70


@pytest.mark.long
def test_whispers_loss_falls_on_segments_that_it_does_not_train_on(whisper, manifest, tmp_path):
    torch.manual_seed(0)
    noise = fb.open(recordings.write_noise(tmp_path / "noise"))
    arguments = {"num_train_epochs": 6, "learning_rate": 1e-2, "predict_with_generate": False}
    arguments |= {"prediction_loss_only": True, **QUIET}
    model, tokenizer = whisper.tiny_model()
    trainer = whisper.make_trainer(
        fb.open(manifest), noise, model, tokenizer, tmp_path, **arguments
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.6 * before
