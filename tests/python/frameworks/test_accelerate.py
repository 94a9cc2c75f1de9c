"""``fb.hf.prepare``, under real accelerate."""

import gc
import json
import subprocess
import sys
import warnings
from pathlib import Path

import accelerate
import pytest
import torch
from accelerate.state import AcceleratorState, GradientState

import flatbatch as fb
from support.fake_gpu import FakeGpu

IDS = [*range(9)]
KINDS = {
    "Loader": lambda: fb.Loader(fb.from_columns({"id": IDS}), "id", 2, shuffle=True),
    "DataLoader": lambda: fb.DataLoader(IDS, 2, shuffle=True),
}


def test_two_ranks_see_each_record_once_sync_at_the_end_and_resume(two_ranks, tmp_path):
    command = [sys.executable, Path(__file__).with_name("accelerate_ranks.py"), tmp_path]
    environment = {**two_ranks, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])

    for theirs, ours in found.pop("options"):
        assert ours == theirs
    assert found.pop("split") == [[[0, 1], [4, 5]], [[2, 3], [6, 7]]]
    [warning] = found.pop("unprepared")
    assert "fb.hf.prepare" in warning and len(found) == 10
    for name, own in found.items():
        for epoch in own["epochs"]:
            assert sorted(epoch["tensors"]) == IDS and epoch["objects"] == epoch["tensors"], name
            steps = range(1, epoch["length"] + 1)
            assert epoch["syncs"] == [n % 4 == 0 or n == steps[-1] for n in steps], name
        for unbroken, resumed, skipped in own["resumed"]:
            assert unbroken == resumed == skipped and unbroken[0] != unbroken[1], name
    for name in ("Loader", "DataLoader", "Loader, torch sampler", "DataLoader, distributed"):
        assert found[name]["epochs"][0]["tensors"] != found[name]["epochs"][1]["tensors"]
    assert found["Loader, last step of 3"]["epochs"][0]["tensors"] == IDS


@pytest.fixture
def accelerator():
    AcceleratorState._reset_state(True)
    yield accelerate.Accelerator(cpu=True, gradient_accumulation_steps=3)
    AcceleratorState._reset_state(True)
    GradientState._reset_state()


@pytest.mark.parametrize("kind", KINDS)
def test_an_unprepared_loader_warns_once(kind, accelerator):
    loader = accelerator.prepare(KINDS[kind]())
    with pytest.warns(UserWarning, match=r"fb\.hf\.prepare\(accelerator, loader\)") as caught:
        list(loader), list(loader)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("kind", KINDS)
def test_one_process_syncs_at_the_end_and_resumes_in_silence(kind, accelerator, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loader, syncs, seen = fb.hf.prepare(accelerator, KINDS[kind]()), [], []
        assert accelerator.prepare(loader) is fb.hf.prepare(accelerator, loader) is loader
        for batch in loader:
            with accelerator.accumulate():
                syncs.append(accelerator.sync_gradients)
            seen += accelerator.gather_for_metrics(batch).tolist()
            if len(seen) == 4:
                accelerator.save_state(tmp_path)
        assert syncs == [False, False, True, False, True] and sorted(seen) == IDS
        accelerator.load_state(tmp_path)
        loader.set_epoch(0)
        assert torch.cat(list(loader)).tolist() == seen[4:]
        accelerator.load_state(tmp_path)
        loader.set_epoch(1)
        assert len(list(loader)) == 5 and not accelerator.gradient_state.in_dataloader
    with pytest.raises(fb.SpecError, match=r"Use accelerator\.skip_first_batches"):
        accelerate.skip_first_batches(loader, 1)
    with pytest.raises(fb.SpecError, match="an Accelerator and then a flatbatch loader"):
        fb.hf.prepare(KINDS[kind](), accelerator)


@pytest.mark.parametrize("kind", KINDS)
def test_batches_arrive_on_the_accelerators_device(kind, accelerator, monkeypatch):
    accelerator.state.device = torch.device("meta")
    assert all(batch.is_meta for batch in fb.hf.prepare(accelerator, KINDS[kind]()))
    gpu = FakeGpu(monkeypatch)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    accelerator.state.device = torch.device("cuda:1")
    batches = list(fb.hf.prepare(accelerator, KINDS[kind]()))
    gpu.finish()
    assert gpu.used == {1} and sorted(torch.cat(batches).tolist()) == IDS
    gc.collect()
