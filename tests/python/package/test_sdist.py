"""The source distribution has all that a build reads."""

import sys
import tarfile

from support.files import ROOT
from support.toolchain import run


def test_cargo_accepts_the_sdist(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT)
    [archive] = tmp_path.glob("*.tar.gz")
    with tarfile.open(archive) as sdist:
        sdist.extractall(tmp_path, filter="data")
    source = tmp_path / archive.name.removesuffix(".tar.gz")
    run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=source)
    assert (source / "scripts/templates/flatbatch-wheel-config.cmake.in").exists()
