"""Data that could be misread: files found twice, mixed splits, and formats that look alike."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flatbatch as fb
from support.loading import load
from support.shards import tar_of, write_mds


def write(format, folder, name, numbers):
    """One file or part of that name, whose records have these numbers in ``cls``."""
    folder.mkdir(exist_ok=True)
    if format == "mds":
        write_mds(folder / name, {"cls": "int"}, [{"cls": number} for number in numbers])
    elif format == "tar":
        members = [(f"{number}.cls", str(number).encode()) for number in numbers]
        (folder / f"{name}.tar").write_bytes(tar_of(members))
    elif format == "csv":
        (folder / f"{name}.csv").write_text("\n".join(["cls", *map(str, numbers)]))
    else:
        pq.write_table(pa.table({"cls": numbers}), folder / f"{name}.parquet")


@pytest.mark.parametrize("format", ["tar", "csv", "parquet"])
@pytest.mark.parametrize("pattern", ["", "/**/a.*"])
def test_a_loop_of_links_is_refused_and_repeats_no_record(format, pattern, tmp_path):
    write(format, tmp_path / "data", "a", [1, 2])
    write(format, tmp_path / "more", "a", [3])
    (tmp_path / "data/more").symlink_to(tmp_path / "more")
    assert fb.open(f"{tmp_path}/data{pattern}").column("cls").tolist() == [1, 2, 3]
    (tmp_path / "data/latest").symlink_to(".")
    with pytest.raises(fb.DataError, match="latest leads back to a folder that holds it"):
        fb.open(f"{tmp_path}/data{pattern}")


@pytest.mark.parametrize("format", ["tar", "csv", "mds"])
def test_a_folder_of_several_splits_gets_a_warning_with_a_pattern_that_works(format, tmp_path):
    write(format, tmp_path / "data", "train", [1, 2])
    write(format, tmp_path / "data", "val", [3])
    with pytest.warns(UserWarning, match="holds the splits train and validation") as caught:
        assert len(fb.open(tmp_path / "data")) == 3
    assert fb.open(str(caught[0].message).split('"')[1]).column("cls").tolist() == [1, 2]


def test_parts_of_mds_are_neither_lost_nor_taken_from_hidden_folders(tmp_path):
    for name, numbers in {"0": [1], "1": [2], ".old": [3]}.items():
        write("mds", tmp_path, name, numbers)
    (tmp_path / "logs").mkdir()
    assert fb.open(tmp_path).column("cls").tolist() == [1, 2]
    (tmp_path / "1/index.json").unlink()
    with pytest.raises(fb.DataError, match=f"no index.json at {tmp_path}/1"):
        fb.open(tmp_path)


def test_a_row_group_whose_count_is_damaged_to_nothing_is_not_left_out(tmp_path):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"cls": range(100)}), file, row_group_size=61)
    whole, count = file.read_bytes(), bytes([0x16, 2 * 39])
    at = whole.rindex(count)
    file.write_bytes(whole[: at + 1] + b"\0" + whole[at + 2 :])
    assert pq.read_metadata(file).row_group(1).num_rows == 0
    with pytest.raises(fb.DataError, match="row group 1 has 0 rows, but 39"):
        fb.open(file)


def test_cache_tells_apart_shards_of_one_size_and_time(tmp_path):
    def cached():
        return load(fb.open(tmp_path), fb.field("cls").cache()).tolist()

    def add(name, number):
        write("tar", tmp_path, name, [number])
        os.utime(tmp_path / f"{name}.tar", (0, 0))

    add("a", 1)
    add("b", 2)
    assert cached() == [1, 2]
    (tmp_path / "b.tar").unlink()
    add("c", 3)
    assert cached() == [1, 3]


def test_a_table_that_is_rewritten_at_once_is_read_afresh(tmp_path):
    for number in range(10, 40):
        write("csv", tmp_path, "a", [number])
        assert fb.open(tmp_path / "a.csv")[0]["cls"] == number
