"""The five jobs: their examples run and give what they should, and their memory is flat."""

import io
import json
import os
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import soundfile
import streaming
import tokenizers
import torch
import webdataset

import flatbatch as fb
from support.files import ROOT

EXAMPLES = ROOT / "examples/jobs"


@pytest.mark.parametrize("named", [False, True], ids=["generated", "named"])
@pytest.mark.parametrize(
    ("name", "file", "options", "printed"),
    [
        ("dino_views", "", [], "[32, 3, 224, 224] and [128, 3, 96, 96] of torch.bfloat16"),
        ("audio_tars", "", [], "audio [16, 1, 80000] and labels [16, 527]"),
        ("speech_pairs", "pairs.jsonl", [], "noise of 0.10 in [16, 4000, 10]"),
        ("maskformer_trainer", "", ["--size", "32"], "eval_count_error"),
        ("mds_captions", "", [], "'input_ids': [16, 77]"),
    ],
)
def test_an_example_runs_on_its_own_data_and_on_yours(
    name, file, options, printed, named, tmp_path, monkeypatch, capsys
):
    if named:
        import_module(name).generate(tmp_path / "data", 16)
        options = [str(tmp_path / "data" / file), *options]
    monkeypatch.setattr(sys, "argv", [name, "--epochs", "1", *options])
    import_module(name).main()
    assert printed in capsys.readouterr().out


def test_each_cached_clip_keeps_its_labels_and_names_over_two_ranks(tmp_path):
    job = import_module("audio_tars")
    job.generate(tmp_path / "data", 12)
    tars = sorted(map(str, tmp_path.glob("data/*.tar")))
    stored = {json.loads(r["json"])["id"]: r for r in webdataset.WebDataset(tars, shardshuffle=0)}
    data = fb.open(tmp_path / "data")
    ranks = [job.make_loader(data, 3, rank=rank, world_size=2) for rank in (0, 1)]
    for _ in range(2):
        rows = [row for loader in ranks for b in loader for row in zip(*b.values(), strict=True)]
        assert sorted(name for *_, name in rows) == sorted(stored)
        for audio, labels, dataset, name in rows:
            record = stored[name]
            assert np.array_equal(labels, np.load(io.BytesIO(record["npy"])))
            assert dataset == json.loads(record["json"])["dataset"]
            clip = soundfile.read(io.BytesIO(record["flac"]))[0]
            # The tone's pitch survives the cut, the gain and the noise.
            pitches = [np.abs(np.fft.rfft(x[:16_000])).argmax() for x in (clip, audio[0].numpy())]
            assert abs(pitches[0] - pitches[1]) <= 5


def test_both_sides_of_a_pair_are_the_same_stretch_of_their_files(tmp_path):
    job = import_module("speech_pairs")
    job.generate(tmp_path, 12)
    batch, starts = next(iter(job.make_loader(fb.open(tmp_path / "pairs.jsonl"), 12))), {}
    for side in batch.values():
        for audio, number, path, encoded in zip(*side.values(), strict=True):
            whole = np.load(tmp_path / path)
            first = int((whole == audio[0].numpy()).all(1).argmax())
            start = starts.setdefault(int(number), first)
            assert np.array_equal(audio, whole[start : start + 4000])
            assert bytes(encoded.tolist()).rstrip(b"\0") == path.encode()
    assert len(starts) == 12 and len(set(starts.values())) > 6


def test_embeddings_tokens_and_tags_are_those_of_the_shards(tmp_path):
    job = import_module("mds_captions")
    job.generate(tmp_path / "data", 16)
    file = tmp_path / "data/tokenizer.json"
    columns = {**job.text_to_image_columns(), **job.clip_columns(file)}
    batch = next(iter(fb.Loader(fb.open(tmp_path / "data"), columns, 16)))
    tokenizer, stored = (
        tokenizers.Tokenizer.from_file(str(file)),
        streaming.LocalDataset(file.parent),
    )
    for row in range(16):
        record, t5 = stored[row], batch["t5"][row]
        assert not t5.any() or t5.numpy().tobytes() == record["t5"]
        caption = record["caption"].replace("<PERSON>", "person").replace("&amp;", "and")
        ids = tokenizer.encode(caption.replace("colour", "color")).ids[:77]
        assert batch["input_ids"][row].tolist() == ids + [0] * (77 - len(ids))
        assert torch.where(batch["tags"][row])[0].tolist() == sorted(json.loads(record["tags"]))
    assert 2 < batch["t5"].flatten(1).any(1).sum() < 14


@pytest.mark.long
@pytest.mark.parametrize("job", ["dino", "audio", "speech", "maskformer", "mds"])
def test_a_jobs_memory_is_flat_and_planted_faults_are_caught(job):
    paths = [ROOT / "benches", EXAMPLES, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, "-m", "jobs", "--check", "--jobs", job, "--epochs", "18"]
    subprocess.run(command, check=True, env=environment)
