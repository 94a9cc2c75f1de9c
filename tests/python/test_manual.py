"""The package installs as the README says, and the manual's code runs."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv

import pytest
from conftest import ROOT, SHARED, write_files

import flatbatch as fb

PAGES = [
    "README.md",
    "docs/python.md",
    "docs/distributed.md",
    "docs/images.md",
    "docs/spec.md",
    "docs/cli.md",
    "docs/frameworks.md",
    "docs/from-dataloader.md",
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def workplace(tmp_path, photos, monkeypatch):
    """A folder outside the checkout that has ``imagenet/train``, with real photos if at hand."""
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/train").symlink_to(SHARED / "imagenet" if SHARED.is_dir() else photos)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_code_runs(page, workplace):
    programs, specs = blocks(page, "python"), blocks(page, "json")
    assert programs or specs
    exec("\n".join(programs), {"__name__": "manual"})
    for spec in specs:
        assert set(next(iter(fb.Loader.from_json(spec)))) == set(json.loads(spec)["columns"])


def from_a_wheel(folder, environment):
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", "-w", folder, ROOT]
    subprocess.run(command, check=True, env=environment)
    [wheel] = folder.glob("*.whl")
    assert "-py3-none-linux_" in wheel.name
    return wheel


def from_git(folder, environment):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    if (ROOT / "target/release").is_dir():
        # This spares compiling the dependencies once more.
        shutil.copytree(ROOT / "target/release", folder / "target/release")
        environment["CARGO_TARGET_DIR"] = str(folder / "target")
    # pip builds under TMPDIR, where cargo finds this. Optimising would add minutes, and no proof.
    write_files(folder, {".cargo/config.toml": b"profile.release.package.flatbatch.opt-level = 0"})
    environment["TMPDIR"] = str(folder)
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, from_git])
def test_pip_installs_it_into_a_new_environment(source, workplace):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    venv.create("new", with_pip=True)
    install = ["new/bin/pip", "install", "--quiet", source(workplace, environment)]
    subprocess.run(install, check=True, env=environment)
    check = "assert batch['image'].shape[1:] == (3, 224, 224) and 'new' in fb.__file__"
    example = blocks("README.md", "python")[0] + check
    subprocess.run(["new/bin/python", "-c", example], check=True, env=environment)
