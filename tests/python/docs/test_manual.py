"""The package installs as the README says, and the manual's code runs."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv

import pytest

import flatbatch as fb
import scenes
from support.files import ROOT, SHARED, write_files
from support.images import encoded, picture
from support.toolchain import PROFILE

PAGES = sorted(
    str(page.relative_to(ROOT)) for name in ("*.md", "docs/**/*.md") for page in ROOT.glob(name)
)
# Their code needs a GPU, a compiler or a dataset of its own, and runs in the tests that have one.
RUN_ELSEWHERE = {f"docs/reference/{name}.md" for name in ("c", "cpp", "gpu")}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def has_code(page):
    return page not in RUN_ELSEWHERE and bool(blocks(page, "(?:python|json)"))


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    """What GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def write_coco(folder):
    """Two pictures of different sizes, with one object and with two."""
    sizes = [(60, 40), (40, 50)]
    shape = {"bbox": [5, 5, 20, 20], "segmentation": [[5, 5, 25, 5, 25, 25]], "iscrowd": 0}
    annotations = {
        "images": [
            {"id": i, "file_name": f"{i}.jpg", "width": width, "height": height}
            for i, (width, height) in enumerate(sizes)
        ],
        "annotations": [
            {"id": i, "image_id": min(i, 1), "category_id": category, **shape}
            for i, category in enumerate([1, 3, 1])
        ],
        "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
    }
    files = {f"val2017/{i}.jpg": encoded(picture(*size, i), "JPEG") for i, size in enumerate(sizes)}
    files["annotations/instances_val2017.json"] = json.dumps(annotations).encode()
    write_files(folder, files)


@pytest.fixture
def workplace(tmp_path, photos, monkeypatch):
    """A folder outside the checkout with the manual's datasets. ImageNet is real if at hand."""
    write_coco(tmp_path / "coco")
    scenes.write_masks(tmp_path / "streets", scenes.drawn(2), ids=(7, 11, 21, 26))
    scenes.write_captions(tmp_path / "portraits", scenes.drawn(2))
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/train").symlink_to(SHARED / "imagenet" if SHARED.is_dir() else photos)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(ROOT / page)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", [page for page in PAGES if has_code(page)])
def test_the_manuals_code_runs(page, workplace):
    programs, specs = blocks(page, "python"), blocks(page, "json")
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
    if (ROOT / "target" / PROFILE).is_dir():
        # This spares compiling the dependencies once more.
        shutil.copytree(ROOT / "target" / PROFILE, folder / "target" / PROFILE)
        environment["CARGO_TARGET_DIR"] = str(folder / "target")
    # pip builds under TMPDIR, where cargo finds this. Optimising would add minutes, and no proof.
    config = f"profile.{PROFILE}.package.flatbatch.opt-level = 0"
    write_files(folder, {".cargo/config.toml": config.encode()})
    environment["TMPDIR"] = str(folder)
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_a_wheel, pytest.param(from_git, marks=pytest.mark.long)])
def test_pip_installs_it_into_a_new_environment(source, workplace):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    venv.create("new", with_pip=True)
    install = ["new/bin/pip", "install", "--quiet", source(workplace, environment)]
    subprocess.run(install, check=True, env=environment)
    check = "assert batch['image'].shape[1:] == (3, 224, 224) and 'new' in fb.__file__"
    example = blocks("README.md", "python")[1] + check
    subprocess.run(["new/bin/python", "-c", example], check=True, env=environment)
