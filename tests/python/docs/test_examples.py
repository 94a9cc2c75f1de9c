"""The examples build against the installed package, and the trainers learn."""

import os
import runpy
import sys
from unittest import mock

import pytest

import flatbatch as fb
from support.files import ROOT
from support.toolchain import SANITIZED, TORCH, cmake, losses, run

EXAMPLES = ROOT / "examples"


def test_the_c_example_reads_a_folder_and_explains_a_missing_one(installed, photos, tmp_path):
    program = installed.program(EXAMPLES / "c/read.c", *SANITIZED)
    shapes, paths = zip(
        *(line.split("] ") for line in run(program, photos).splitlines()), strict=True
    )
    assert shapes == ("[16, 3, 224, 224", "[16, 3, 224, 224", "[8, 3, 224, 224")
    assert all((photos / path).is_file() for path in paths)
    assert "does not exist" in run(program, tmp_path / "absent", status=1)


@pytest.fixture(scope="module")
def libtorch_trainer(tmp_path_factory):
    """It is built against the installed wheel, as by a user who has no Rust."""
    build = tmp_path_factory.mktemp("libtorch")
    cmake(EXAMPLES / "libtorch", build, fb.cmake_prefix_path, f"-DTORCH_ROOT={TORCH}")
    if (TORCH / "lib/libtorch_cuda.so").exists():
        assert "libtorch_cuda.so" in run("readelf", "-d", build / "train")
    return build / "train"


@pytest.fixture
def trainer(request):
    if request.param == "python":
        return [sys.executable, EXAMPLES / "train.py"], []
    return [request.getfixturevalue("libtorch_trainer")], ["4"]


def test_the_libtorch_trainer_resumes_exactly(libtorch_trainer, tmp_path):
    def train(*options):
        return run(libtorch_trainer, *options, OMP_NUM_THREADS=1, CUDA_VISIBLE_DEVICES="")

    # An epoch has 12 steps, so this stops within one, and then at the end of another.
    checkpoint = "--checkpoint", tmp_path / "checkpoint.pt"
    runs = [train(*checkpoint, "--steps", steps) for steps in (17, 19, 1000)]
    assert runs[1].startswith("resuming epoch 1 with 7 steps left")
    assert runs[2].startswith("resuming epoch 3 with 12 steps left")
    assert losses("".join(runs)) == losses(train())


@pytest.mark.parametrize("trainer", ["python", "libtorch"], indirect=True)
def test_the_trainers_loss_falls(trainer, photos):
    command, classes = trainer
    on_stripes = losses(run(*command, OMP_NUM_THREADS=1))
    on_photos = losses(run(*command, photos, *classes, OMP_NUM_THREADS=1))
    print(on_stripes, on_photos)
    assert len(on_stripes) == 5 and on_stripes[-1] < on_stripes[0] / 4
    # Their labels are arbitrary, so it is enough that they are read.
    assert len(on_photos) == 5 and max(on_photos) < 2


def test_jax_learns_on_two_devices_without_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    options = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": 2, "PYTHONPATH": paths}
    found = losses(run(sys.executable, EXAMPLES / "train_jax.py", **options))
    assert len(found) == 5 and found[-1] < found[0] / 4


@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=pytest.mark.long)])
def test_fabric_learns_and_resumes_exactly(devices, tmp_path, two_ranks, monkeypatch, capsys):
    def train(name, epochs, devices=devices):
        command = [EXAMPLES / "train_fabric.py", tmp_path / name, f"--epochs={epochs}"]
        if devices > 1:
            environment = {**two_ranks, "OMP_NUM_THREADS": 1, "CUDA_VISIBLE_DEVICES": ""}
            return losses(run(sys.executable, *command, "--devices=2", **environment))
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        with mock.patch.dict(os.environ):
            runpy.run_path(sys.argv[0], run_name="__main__")
        return losses(capsys.readouterr().out)

    unbroken = train("unbroken", 5, devices=1)
    assert len(unbroken) == 5 and unbroken[-1] < unbroken[0] / 4
    # Two ranks together take the very batches of one.
    assert train("resumed", 2) + train("resumed", 5) == pytest.approx(unbroken, abs=5e-3)
