"""The package installs as the README says, and the manual's code runs."""

import gc
import io
import json
import os
import re
import shutil
import subprocess
import sys
import venv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
import recordings
import scenes
from support.fake_gpu import FakeGpu
from support.files import ROOT, SHARED, write_files
from support.hub import Hub
from support.images import encoded, picture
from support.manual import PAGES, RUN, blocks, commands, pages_with, prose
from support.shards import tar_of
from support.sites import files_of, s3_of
from support.toolchain import PROFILE, run

# The shell's stand-ins for the installed command, and for a cluster that runs two ranks.
SHELL = """
python() { "$0" "$@"; }
flatbatch() { python -m flatbatch "$@"; }
scontrol() { echo 127.0.0.1; }
srun() { "$@"; }
torchrun() { for rank in 0 1; do RANK=$rank WORLD_SIZE=2 python "${@: -1}"; done; }
"""
EXAMPLES = sorted(
    command
    for page in PAGES
    for block in blocks(page, "sh")
    for command in commands(block)
    if command.startswith("python examples/")
)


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
    recordings.write_speech(tmp_path / "speech", 4)
    recordings.write_noise(tmp_path / "noise")
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/train").symlink_to(SHARED / "imagenet" if SHARED.is_dir() else photos)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def stores(site, bucket, monkeypatch):
    """Stand-ins for ``s3://bucket``, the Hub and a web server. Gives the last one's URL."""
    jpeg, rows = encoded(picture(60, 40, 0), "JPEG"), io.BytesIO()
    members = [pair for n in range(8) for pair in ((f"{n}.jpg", jpeg), (f"{n}.cls", b"1"))]
    objects = {f"shards/{n:04}.tar": tar_of(members) for n in range(4)}
    answer = s3_of({**objects, "imagenet/train/cat/1.jpg": jpeg})

    def renamed(request):
        request.path = request.path.replace("/bucket", "/b", 1)
        return answer(request)

    bucket(renamed)
    pq.write_table(pa.table({"text": ["a"]}), rows)
    hub = Hub(site)
    hub.push({"data/train-0.parquet": rows.getvalue()})
    monkeypatch.setenv("HF_ENDPOINT", hub.server.url)
    files = {"1.jpg": jpeg}
    url = site(files_of(files)).url
    files["captions.csv"] = f"url,caption\n{url}/1.jpg,a cat\n".encode()
    return url


@pytest.fixture
def gpu(monkeypatch):
    gpu = FakeGpu(monkeypatch)
    yield gpu
    # Each loader must end while the stand-in is still in place.
    gc.collect()
    assert gpu.sent and not gpu.faults


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_first_page_lists_every_other():
    listed = re.findall(r"^- \[.*?\]\((.*?)\)", prose("docs/index.md"), re.MULTILINE)
    pages = {page.removeprefix("docs/") for page in PAGES if page.startswith("docs/")}
    assert pages - set(listed) == {"index.md"}


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_in_a_language_that_a_test_runs(page):
    # native/test_cpp.py has the compiled ones. Text is what a program prints, or a drawing.
    known = {"python", "json", "sh", "ini", "c", "cpp", "cmake", "rust", "text"}
    assert {block.language for block in blocks(page)} <= known
    assert "```" not in prose(page)


@pytest.mark.parametrize("page", pages_with("python", "json", "sh"))
def test_the_manuals_code_runs(page, workplace, request, capsys, monkeypatch):
    """A page's blocks run in turn, and its Python blocks share their variables."""
    found, names = blocks(page, "python", "json", "sh"), {"__name__": "manual"}
    if schemes := {scheme for block in found for scheme in re.findall(r"(\w+)://", block.code)}:
        assert schemes <= {"s3", "hf", "http", "https"}, "only these have stand-ins"
        url = request.getfixturevalue("stores")
        found = [b._replace(code=re.sub(r"https?://[\w.-]+", url, b.code)) for b in found]
    if page.endswith("/gpu.md") and blocks(page, "python"):
        request.getfixturevalue("gpu")
    monkeypatch.setenv("TMPDIR", str(workplace))
    for number, block in enumerate(found):
        if block.language == "python":
            if not number:
                (workplace / "train.py").write_text(block.code)
            exec(compile("\n" * block.line + block.code, ROOT / page, "exec"), names)
            assert block.printed in capsys.readouterr().out
        elif block.language == "json":
            batch = next(iter(fb.Loader.from_json(block.code)))
            assert set(batch) == set(json.loads(block.code)["columns"])
        elif script := "\n".join(filter(RUN.match, commands(block))):
            run("bash", "-ec", SHELL + script, sys.executable)
    names.clear()


@pytest.mark.long
@pytest.mark.parametrize("command", EXAMPLES)
def test_the_manuals_examples_run_for_an_epoch(command, workplace):
    (workplace / "examples").symlink_to(ROOT / "examples")
    run("bash", "-ec", f"{SHELL}{command} --epochs 1", sys.executable)


@pytest.mark.parametrize("page", pages_with("ini"))
def test_the_manuals_aws_profile_gets_its_keys_from_the_tool(page, bucket, tmp_path, monkeypatch):
    [profile] = blocks(page, "ini")
    keys = json.dumps({"Version": 1, "AccessKeyId": "from-the-tool", "SecretAccessKey": "secret"})
    tool = f"#!/bin/sh\necho '{keys}'"
    write_files(tmp_path, {".aws/config": profile.code.encode(), "bin/aws": tool.encode()})
    (tmp_path / "bin/aws").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("AWS_PROFILE", "training")
    server = bucket({"a.csv": b"x\n1\n"}, keys=False)
    assert fb.open("s3://b/a.csv")[0] == {"x": 1}
    assert "from-the-tool" in server.log[-1].headers["Authorization"]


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
    example = blocks("README.md", "python")[1].code + check
    subprocess.run(["new/bin/python", "-c", example], check=True, env=environment)
