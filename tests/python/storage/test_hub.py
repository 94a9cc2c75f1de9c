"""``hf://`` URLs, against a stand-in for the Hub that its own client accepts."""

import io
import json
import pickle
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
from support.hub import Hub
from support.sites import labelled_tar

REPO, TOKEN = "hf://datasets/owner/name", "hf_only_for_tests"


def parquet(*labels):
    file = io.BytesIO()
    pq.write_table(pa.table({"cls": labels}), file)
    return file.getvalue()


FILES = {
    "README.md": b"# A dataset",
    **{f"data/train-{n}.parquet": parquet(n, n + 10) for n in range(5)},
    "tables/a b#1+%.csv": b"cls\n7\n",
    "tables/user@host.csv": b"cls\n8\n",
    "tars/0.tar": labelled_tar(0, 1),
    "tars/1.tar": labelled_tar(1, 1),
}
TRAIN = [label for n in range(5) for label in (n, n + 10)]


def labels(path, **options):
    return fb.open(path, **options).column("cls").tolist()


@pytest.fixture
def hub(site, monkeypatch):
    hub = Hub(site)
    hub.push(FILES)
    monkeypatch.setenv("HF_ENDPOINT", hub.server.url)
    return hub


ITS_OWN_CLIENT = """
import sys
from huggingface_hub import HfFileSystem, hf_hub_download
files = HfFileSystem()
for name in files.find("datasets/owner/name"):
    path = name.removeprefix("datasets/owner/name/")
    with open(hf_hub_download("owner/name", path, repo_type="dataset"), "rb") as file:
        assert file.read() == files.cat_file(name)
    print(path)
for url in sys.argv[1:]:
    print(files.cat_file(url).decode().split()[1])
"""


def test_the_hubs_own_client_accepts_the_stand_in_and_reads_revisions_alike(hub, monkeypatch):
    refs = {"v1.0": "v1.0", "refs/convert/parquet": "refs/convert/parquet"}
    refs |= {"refs/pr/3": "refs%2Fpr%2F3", "feature/x": "feature%2Fx"}
    for number, ref in enumerate(refs):
        commit = hub.push({"in/a.csv": f"cls\n{number}\n".encode()}, ref)
    urls = [f"{REPO}@{written}/in/a.csv" for written in [*refs.values(), commit]]
    hub.token = TOKEN
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    for name in ("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"):
        monkeypatch.setenv(name, "1")
    command = [sys.executable, "-c", ITS_OWN_CLIENT, *urls]
    said = subprocess.run(command, check=True, text=True, stdout=-1).stdout.splitlines()
    assert said[: len(FILES)] == sorted(FILES)
    assert list(map(int, said[len(FILES) :])) == labels(urls) == [0, 1, 2, 3, 3]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("data", TRAIN),
        ("data/train-*.parquet", TRAIN),
        ("data/train-{3..4}.parquet", TRAIN[6:]),
        ("**/*.parquet", TRAIN),
        ("tables/a b#1+%.csv", [7]),
        ("tables/user@host.csv", [8]),
        ("tables/", [7, 8]),
        ("tars", [0, 1]),
    ],
)
def test_files_folders_and_patterns(path, expected, hub):
    assert labels(f"{REPO}/{path}", retries=0) == expected


def test_a_whole_repository(hub):
    hub.push({path: FILES[path] for path in FILES if not path.startswith("t")})
    assert labels(REPO) == labels(REPO + "@main") == TRAIN


def test_a_push_changes_nothing_in_a_dataset_that_is_open_or_pickled(hub):
    data, commit = fb.open(REPO + "/data"), hub.refs["main"]
    hub.push(FILES | {"data/train-4.parquet": parquet(-1)})
    assert data.column("cls").tolist() == TRAIN
    assert pickle.loads(pickle.dumps(data)).column("cls").tolist() == TRAIN
    spec = json.loads(fb.Loader(data, "cls", tensors="numpy").to_json())
    assert spec["source"]["path"] == f"{REPO}@{commit}/data"
    assert labels(REPO + "/data") == [*TRAIN[:8], -1]


def test_a_new_commit_fetches_only_what_it_changed(hub):
    assert labels(REPO + "/tars") == [0, 1]
    hub.push(FILES | {"tars/1.tar": labelled_tar(2, 1)})
    hub.server.log.clear()
    assert labels(REPO + "/tars/{0,1}.tar") == [0, 2]
    asked = [each.path for each in hub.server.log if each.method == "GET"]
    assert [path[-5:] for path in asked if "/resolve/" in path] == ["1.tar"]


@pytest.mark.parametrize("place", ["HF_TOKEN", "HOME", "HF_HOME", "HF_TOKEN_PATH"])
def test_the_token_goes_to_the_hub_and_nowhere_else(place, hub, monkeypatch, tmp_path, cache):
    hub.token, file = TOKEN, tmp_path / ".cache/huggingface/token"
    if place != "HOME":
        file = tmp_path / "elsewhere/token"
        value = {"HF_TOKEN": TOKEN, "HF_HOME": file.parent, "HF_TOKEN_PATH": file}[place]
        monkeypatch.setenv(place, str(value))
    file.parent.mkdir(parents=True)
    file.write_text(TOKEN + "\n")
    data = fb.open(REPO + "/data")
    assert data.column("cls").tolist() == TRAIN
    assert hub.cdn.log and not any(TOKEN in f"{each.path}{each.headers}" for each in hub.cdn.log)
    kept = [file.read_bytes() for file in cache.rglob("*") if file.is_file()]
    kept += [pickle.dumps(data), fb.Loader(data, "cls", tensors="numpy").to_json().encode()]
    assert not any(TOKEN.encode() in each for each in kept)


def test_a_saved_token_that_is_renewed_is_read_again(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
    (tmp_path / "token").write_text("first")
    data = fb.open(REPO + "/data")
    hub.token = "second"
    (tmp_path / "token").write_text(hub.token)
    assert data.column("cls").tolist() == TRAIN


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        (REPO + "@v9/data", {}, 'no dataset owner/name with a revision "v9"'),
        (REPO + "/none.csv", {}, "none.csv does not exist"),
        (REPO + "/none", {}, "no dataset at"),
        ("hf://datasets/owner/other", {}, r"(?s)refused.*RepoNotFound.*HF_TOKEN"),
        ("hf://owner/name/data", {}, "Write hf://datasets/OWNER/NAME"),
        ("hf://datasets/name", {}, "Write hf://datasets/OWNER/NAME"),
        (REPO, {"token": TOKEN}, r"(?s)cannot be among.*HF_TOKEN"),
    ],
)
def test_mistakes_get_errors_without_the_token(url, options, message, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with pytest.raises(fb.Error, match=message) as raised:
        fb.open(url, storage_options=options)
    assert TOKEN not in str(raised.value)
