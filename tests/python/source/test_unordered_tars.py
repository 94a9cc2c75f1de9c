"""A tar's members are joined by key, in whatever order they lie."""

import gzip
import random
import subprocess
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
import webdataset

import flatbatch as fb
from support.files import write_files
from support.loading import load
from support.servers import serving
from support.shards import tar_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def members(keys):
    return [
        (f"{'d' * 120}/{key:03}.{field}", content)
        for key in keys
        for field, content in [("cls", b"%d" % key), ("txt", b"t" * key), ("bin", b"b" * 40 * key)]
    ]


def shuffled(members):
    return random.Random(0).sample(members, len(members))


def webdatasets_records(path):
    fields = "cls", "txt", "bin", "__key__"
    samples = webdataset.WebDataset(str(path), shardshuffle=False).decode()
    return [{field: sample[field] for field in fields} for sample in samples]


@pytest.mark.parametrize("counts", [None, [30, 3, 20]])
@pytest.mark.parametrize("place", ["disk", "gzip", "server"])
def test_scattered_members_give_the_records_of_the_sorted_tar(tmp_path, place, counts):
    shards = [
        shuffled(members(range(30))),
        members(range(30, 33)),
        shuffled(members(range(40, 60))),
    ]
    wanted = []
    for number, shard in enumerate(shards):
        keys = list(dict.fromkeys(name.split(".")[0] for name, _ in shard))
        in_order = sorted(shard, key=lambda member: keys.index(member[0].split(".")[0]))
        (tmp_path / "sorted.tar").write_bytes(tar_of(in_order))
        wanted += webdatasets_records(tmp_path / "sorted.tar")
        pack = gzip.compress if place == "gzip" else bytes
        (tmp_path / f"{number}.tar").write_bytes(pack(tar_of(shard)))
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        root = server.url if place == "server" else tmp_path
        for _ in range(2):
            data = fb.open(f"{root}/{{0..2}}.tar", samples_per_shard=counts)
            assert list(data) == wanted
        assert sorted(load(data, "cls", shuffle=True)) == sorted(r["cls"] for r in wanted)


def test_what_tar_makes_of_a_folder_is_read_whole(tmp_path):
    write_files(tmp_path / "files", dict(shuffled(members(range(40)))))
    for name, order in ("any.tar", "none"), ("sorted.tar", "name"):
        subprocess.run(["tar", "cf", name, f"--sort={order}", "files"], cwd=tmp_path, check=True)
    records = sorted(fb.open(tmp_path / "any.tar"), key=lambda record: record["cls"])
    assert records == webdatasets_records(tmp_path / "sorted.tar")


def test_joined_tars_that_use_a_key_again_keep_their_records(tmp_path):
    first, second = members(range(3)), [(name, b"7") for name, _ in members(range(3))]
    write_files(tmp_path, {"whole.tar": tar_of(first + second)})
    wanted = webdatasets_records(tmp_path / "whole.tar")
    assert list(fb.open(tmp_path / "whole.tar")) == wanted and len(wanted) == 6

    def by_field(members):
        return tar_of(sorted(members, key=lambda member: member[0][-3:]))

    write_files(tmp_path, {"scattered.tar": by_field(first) + by_field(second)})
    assert list(fb.open(tmp_path / "scattered.tar")) == wanted


def test_joined_tars_of_images_alone_keep_their_records_and_take_their_labels(tmp_path):
    def tar(ending):
        return tar_of([(f"{key}.{ending}", b"1") for key in "ab"])

    write_files(tmp_path, {"0.tar": tar("jpg") + tar("png"), "1.tar": tar("jpg") + tar("cls")})
    with pytest.warns(UserWarning, match="png begins a second record"):
        assert len(fb.open(tmp_path / "0.tar")) == 4
    assert list(fb.open(tmp_path / "1.tar")) == [
        {"jpg": b"1", "cls": 1, "__key__": k} for k in "ab"
    ]


def link(name):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.LNKTYPE, "a.cls"
    return member


@pytest.mark.parametrize(
    ("tars", "warning"),
    [
        ([["a.jpg", "b.png"], ["a.cls", "b.cls"]], r"a.jpg in .*0.tar and a.cls in .*--sort=name"),
        ([["images/a.jpg", "labels/a.txt"]], r"images/a.jpg in .* and labels/a.txt"),
        ([["a.jpg", "a.cls", "b.jpg", "b.cls", "a.cls"]], r"a.cls begins a second record"),
        ([["a.jpg", "a.cls", "b.jpg", link("b.cls")]], r"1 link.*--hard-dereference"),
    ],
)
def test_halves_that_cannot_be_joined_are_warned_of_at_each_opening(tmp_path, tars, warning):
    files = {f"{n}.tar": tar_of([(name, b"") for name in tar]) for n, tar in enumerate(tars)}
    write_files(tmp_path, files)
    for _ in range(2):
        with pytest.warns(UserWarning, match=warning):
            fb.open(tmp_path)


def test_images_of_several_formats_are_no_halves(tmp_path):
    write_files(tmp_path, {"0.tar": tar_of([("a.jpg", b""), ("b.PNG", b"")])})
    assert len(fb.open(tmp_path)) == 2
