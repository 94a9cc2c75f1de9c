"""The examples build against the installed package, and the trainers learn."""

import sys

import pytest

from support.files import ROOT
from support.toolchain import SANITIZED, TORCH, losses, run

EXAMPLES = ROOT / "examples"


def test_the_c_example_reads_a_folder_and_explains_a_missing_one(installed, photos, tmp_path):
    program = installed.program(EXAMPLES / "c/read.c", *SANITIZED)
    shapes, paths = zip(
        *(line.split("] ") for line in run(program, photos).splitlines()), strict=True
    )
    assert shapes == ("[16, 3, 224, 224", "[16, 3, 224, 224", "[8, 3, 224, 224")
    assert all((photos / path).is_file() for path in paths)
    assert "does not exist" in run(program, tmp_path / "absent", status=1)


@pytest.fixture
def trainer(request, tmp_path):
    if request.param == "python":
        return [sys.executable, EXAMPLES / "train.py"], []
    request.getfixturevalue("installed").cmake(
        EXAMPLES / "libtorch", tmp_path, f"-DTORCH_ROOT={TORCH}"
    )
    if (TORCH / "lib/libtorch_cuda.so").exists():
        assert "libtorch_cuda.so" in run("readelf", "-d", tmp_path / "train")
    return [tmp_path / "train"], ["4"]


@pytest.mark.parametrize("trainer", ["python", "libtorch"], indirect=True)
def test_the_trainers_loss_falls(trainer, photos):
    command, classes = trainer
    on_stripes = losses(run(*command, OMP_NUM_THREADS=1))
    on_photos = losses(run(*command, photos, *classes, OMP_NUM_THREADS=1))
    print(on_stripes, on_photos)
    assert len(on_stripes) == 5 and on_stripes[-1] < on_stripes[0] / 4
    # Their labels are arbitrary, so it is enough that they are read.
    assert len(on_photos) == 5 and max(on_photos) < 2
