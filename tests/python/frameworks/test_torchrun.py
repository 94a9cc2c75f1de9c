"""Checkpoints of real PyTorch jobs."""

import json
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


def torchrun(rendezvous, ranks, *script):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", f"--master-port={rendezvous['MASTER_PORT']}", *script]
    environment = {**rendezvous, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)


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

    killed = torchrun(two_ranks, 2, tmp_path / "killed.py", data, saved, *flags)
    assert "SIGKILL" in killed.stderr and not (saved / "final.pt").exists(), killed.stderr
    resumed = torchrun(two_ranks, 3, EXAMPLE, data, saved, *flags)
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


MIXED = """
import json, os, signal, sys
import numpy as np, torch, torch.distributed as dist
import flatbatch as fb

def make_loader():
    data = fb.mix([fb.range(70), fb.range(9)], [2, 1])
    batcher = fb.LengthBatcher(np.random.default_rng(0).lognormal(2, 1, 79), max_total=60)
    noisy = fb.field("_index").random_replace(-1, 0.5)
    return fb.Loader(data, ("_index", noisy, "_valid"), 8, shuffle=True, batcher=batcher, threads=1)

if __name__ == "__main__":
    os.chdir(sys.argv[1])
    dist.init_process_group("gloo")
    loader, seen = make_loader(), []
    if is_resumed := os.path.exists("saved.pt"):
        state, seen = torch.load("saved.pt")
        loader.load_state_dict(state)
    for epoch in range(loader.state_dict()["epoch"], 3):
        for step, (index, noisy, valid) in enumerate(loader):
            batches = [None] * dist.get_world_size()
            dist.all_gather_object(batches, [index[valid].tolist(), noisy[valid].tolist()])
            seen += [batch for batch in batches if batch[0]]
            if step == 2 and dist.get_rank() == 0:
                torch.save((loader.state_dict(), seen), "saved.pt")
            if (epoch, step) == (1, 4) and not is_resumed:
                os.kill(os.getpid(), signal.SIGKILL)
    if dist.get_rank() == 0:
        print(json.dumps(seen))
    dist.destroy_process_group()
"""


def test_a_killed_job_with_a_mix_and_a_batcher_loses_and_repeats_nothing(tmp_path, two_ranks):
    (script := tmp_path / "mixed.py").write_text(MIXED)
    killed = torchrun(two_ranks, 2, script, tmp_path)
    assert "SIGKILL" in killed.stderr and torch.load(tmp_path / "saved.pt")[0]["epoch"] == 1
    resumed = torchrun(two_ranks, 3, script, tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    loader = runpy.run_path(script)["make_loader"]()
    unbroken = [[index.tolist(), noisy.tolist()] for _ in range(3) for index, noisy, _ in loader]
    assert json.loads(resumed.stdout.splitlines()[-1]) == unbroken


def test_a_state_passes_through_torch_save_as_weights_only(tmp_path):
    first, second = (fb.Loader(fb.range(20), "_index", n, shuffle=True) for n in (5, 15))
    taken = next(iter(first)).tolist()
    torch.save({"loader": first.state_dict()}, tmp_path / "saved.pt")
    second.load_state_dict(torch.load(tmp_path / "saved.pt", weights_only=True)["loader"])
    assert sorted(taken + torch.cat(list(second)).tolist()) == list(range(20))
