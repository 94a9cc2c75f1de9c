"""Checkpoints of real PyTorch jobs."""

import runpy
import subprocess
import sys
from argparse import Namespace

import torch
import torch.distributed as dist

import flatbatch as fb
from support.files import ROOT
from support.images import encoded, picture
from support.shards import write_tars

EXAMPLE = ROOT / "examples/distributed.py"
KILLED = f"""
import itertools, os, runpy, signal
from torch.optim.optimizer import register_optimizer_step_post_hook

steps = itertools.count(1)
kill = lambda *_: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == 12 else None
register_optimizer_step_post_hook(kill)
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
"""


def test_a_killed_job_resumes_on_other_ranks_and_ends_with_the_same_weights(
    tmp_path, two_ranks, monkeypatch
):
    # 37 records in steps of 6 leave one for the last step, so the other ranks take padding.
    records = (
        {"__key__": str(n), "jpg": encoded(picture(48, 40, n), "JPEG"), "cls": n % 3}
        for n in range(37)
    )
    shards = [[next(records) for _ in range(size)] for size in (19, 1, 7, 10)]
    data, saved = write_tars(tmp_path / "data", shards, "tar.gz"), tmp_path / "saved"
    options = {"classes": 3, "epochs": 3, "global_batch": 6, "lanes": 3, "save_every": 3}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    (tmp_path / "killed.py").write_text(KILLED)

    def torchrun(ranks, script):
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        command += ["--master-addr=127.0.0.1", f"--master-port={two_ranks['MASTER_PORT']}"]
        environment = {**two_ranks, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        command += [script, data, saved, *flags]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)

    killed = torchrun(2, tmp_path / "killed.py")
    assert "SIGKILL" in killed.stderr and not (saved / "final.pt").exists(), killed.stderr
    resumed = torchrun(3, EXAMPLE)
    assert resumed.returncode == 0, resumed.stderr
    assert "starting in epoch 1, after 18 records" in resumed.stdout

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        alone = Namespace(data=data, checkpoints=tmp_path / "unbroken", **options)
        unbroken = runpy.run_path(EXAMPLE)["train"](alone, "cpu").state_dict()
    finally:
        dist.destroy_process_group()
    torch.testing.assert_close(torch.load(saved / "final.pt"), unbroken, rtol=0, atol=1e-5)


def test_a_state_passes_through_torch_save_as_weights_only(tmp_path):
    first, second = (fb.Loader(fb.range(20), "_index", n, shuffle=True) for n in (5, 15))
    taken = next(iter(first)).tolist()
    torch.save({"loader": first.state_dict()}, tmp_path / "saved.pt")
    second.load_state_dict(torch.load(tmp_path / "saved.pt", weights_only=True)["loader"])
    assert sorted(taken + torch.cat(list(second)).tolist()) == list(range(20))
