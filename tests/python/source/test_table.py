"""Tables give what pandas and pyarrow give, however they were saved, or say what is wrong."""

import bz2
import gzip
import json
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json
import pytest

import flatbatch as fb
from support.files import write_files
from support.loading import load

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = """\
name,age,score,ok,zip,note
José,31,1.5,true,00123,"a, b"
Bo,4200,-0.25,false,10001,"say ""hi""\"
"""
RECORDS = [
    {"name": "José", "age": 31, "score": 1.5, "ok": True, "zip": "00123", "note": "a, b"},
    {"name": "Bo", "age": 4200, "score": -0.25, "ok": False, "zip": "10001", "note": 'say "hi"'},
]
TYPES = ["text", "int64", "float64", "bool", "text", "text"]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.fixture
def table(tmp_path):
    def table(content, name="t.csv", **options):
        write_files(tmp_path, {name: content.encode() if isinstance(content, str) else content})
        return fb.open(tmp_path / name, **options)

    return table


def records(data):
    return [data[i] for i in range(len(data))]


def column(data, name):
    return [v.tolist() if isinstance(v := row[name], np.ndarray) else v for row in records(data)]


def saved(**options):
    return pd.DataFrame(RECORDS).to_csv(index=False, **options)


def test_a_large_awkward_csv_is_read_as_pandas_reads_it(table, tmp_path):
    rng, rows = np.random.default_rng(0), 6000
    letters = list('ab é表,;"\n\r\t\\')
    frame = pd.DataFrame(
        {
            "whole": rng.integers(-(2**63), 2**63, rows),
            "real": rng.normal(size=rows) * 10.0 ** rng.integers(-300, 300, rows),
            "late": np.array([*range(rows - 1), 0.5], object),
            "flag": rng.random(rows) < 0.5,
            "text": ["x" + "".join(rng.choice(letters, n)) for n in rng.integers(0, 90, rows)],
        }
    )
    data = table(frame.to_csv(index=False, lineterminator="\r\n"))
    wanted = pd.read_csv(tmp_path / "t.csv")
    assert list(data.fields.values()) == ["int64", "float64", "float64", "bool", "text"]
    for name, values in load(data, {name: name for name in wanted}).items():
        assert values.tolist() == wanted[name].tolist()


def test_json_lines_are_read_as_pyarrow_reads_them(table, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "id": i,
            "text": f'"é\\😀\n{i}' * int(rng.integers(40)),
            "meta": {"gain": float(rng.normal()), "deep": {"ok": i % 3 == 0}},
            "tokens": rng.integers(0, 99, i % 5).tolist(),
            "point": rng.random(2).tolist(),
            "boxes": rng.random((i % 3, 4)).tolist(),
        }
        for i in range(1500)
    ]
    data = table("\n".join(map(json.dumps, rows)), "t.jsonl")
    assert data.fields == {
        "id": "int64",
        "text": "text",
        "meta.gain": "float64",
        "meta.deep.ok": "bool",
        "tokens": "int64[?]",
        "point": "float64[2]",
        "boxes": "float64[?, 4]",
    }
    wanted = pyarrow.json.read_json(tmp_path / "t.jsonl").flatten().flatten().to_pydict()
    for name, values in load(data, {name: name for name in wanted}, ragged="list").items():
        assert [v if isinstance(v, str) else v.tolist() for v in values] == wanted[name]
    assert data[3]["meta"] == rows[3]["meta"]
    assert data[3]["boxes"].shape == (0, 4)


SAME = {
    "bom.csv": b"\xef\xbb\xbf" + CLEAN.encode(),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "unended.CSV": CLEAN.rstrip(),
    "dos.csv": CLEAN + "\x1a",
    "empty rows.csv": "\n" + CLEAN.replace("\nBo", "\n\n  \n,,,,,\nBo") + ",,,,,\n\n",
    "semicolons.csv": saved(sep=";"),
    "decimal commas.csv": saved(sep=";", decimal=","),
    "sep.csv": "sep=;\r\n" + saved(sep=";"),
    "bars.csv": saved(sep="|"),
    "tabs.tsv": saved(sep="\t"),
    "quoted.csv": saved(quoting=1),
    "trailing.csv": CLEAN.replace("\n", ",\n"),
    "spaced.csv": CLEAN.replace(",", ", ").replace("a,  b", "a, b"),
    "joined.csv": CLEAN.replace("\nBo", "\nname,age,score,ok,zip,note\nBo"),
    "utf16.csv": saved(sep="\t").encode("utf-16"),
    "utf16be.csv": CLEAN.encode("utf-16-be"),
    "t.csv.gz": gzip.compress(CLEAN.encode()),
    "t.csv.bz2": bz2.compress(CLEAN.encode()),
    "xz.csv": lzma.compress(CLEAN.encode()),
    "t.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "t.jsonl": LINES,
    "windows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "list.json": json.dumps(RECORDS, indent=2),
    "lines.json": LINES,
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_saved_another_way_gives_the_same_records(table, name):
    data = table(SAME[name], name)
    assert (records(data), list(data.fields.values())) == (RECORDS, TYPES)


@pytest.mark.parametrize(
    ("content", "warning", "options"),
    [
        (CLEAN.encode("cp1252"), "read as Windows-1252", {"encoding": "cp1252"}),
        ("Report,,,,,\n,,,,,\n" + CLEAN, 'line 3 is taken.*"Report', {"skip_rows": 2}),
        ("# a, b\n# c\n" + saved(sep=";"), "line 3 is taken", {"skip_rows": 2}),
    ],
)
def test_a_guess_that_could_be_wrong_is_warned_of(table, content, warning, options):
    with pytest.warns(UserWarning, match=f"t.csv: .*{warning}"):
        assert records(table(content)) == RECORDS
    assert records(table(content, **options)) == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", 'a,b\n1,x\n2,"open\n3,y\n', "line 3: a quote opens.*file ends"),
        ("t.csv", 'a,b\n1,"open\n2,"y"\n', "line 2: a quote opens.*none closes"),
        ("t.tsv", 'a\tb\n1\t"open\n2\ty"\n', "line 2: .*whole rows"),
        ("t.csv", 'a,b\n1,"two\nlines"\n2,x,y\n', "line 4: the row has 3 cell"),
        ("t.csv", "a,b\n" + "1,2\n" * 70_000 + "3", "line 70002: the row has 1 cell"),
        ("t.csv", "a\né\n".encode() + b"\xe9\n", "line 3: .*not valid UTF-8"),
        ("t.csv", b"PK\x03\x04", "Excel"),
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], ""),
        ("t.jsonl", '{"a": 1}\n{"a": True}\n', "line 2: .*`True}`"),
        ("t.jsonl", '{"a": 1}\n{"a": "cut', "line 2: .*inside a string"),
        ("t.jsonl", '{"a": 1}\n{"a": [1', "line 2: the file ends"),
        ("t.jsonl", '{"a": 1}\n7\n', "line 2: .*an object"),
        ("t.jsonl", '{"a": ' + "[" * 9999, "line 1: .*nests"),
        ("t.jsonl", json.dumps({"by": dict.fromkeys(range(5000), 1)}), "4096 fields"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_a_damaged_table_is_refused_with_its_file_line_and_cause(table, name, content, cause):
    with pytest.raises(fb.DataError, match=f"{name}.*{cause}"):
        table(content, name)


def test_quotes_that_are_part_of_the_text_are_kept(table):
    assert column(table('a\tb\n"Yes," she said\t5" nail\n', "t.tsv"), "a") == ['"Yes," she said']
    assert column(table('a\tb\n1\t"x\n2\ty"\n', "t.tsv", quoting=False), "b") == ['"x', 'y"']


def test_empty_and_repeated_names_are_those_of_pandas(table, tmp_path):
    data = table(",a,a,b,,a\n0,1,2,3,4,5\n")
    assert records(data) == pd.read_csv(tmp_path / "t.csv").to_dict("records")


def test_a_file_without_a_header_is_warned_of_and_can_be_named(table):
    with pytest.warns(UserWarning, match="line 1 is taken for the header, but has numbers"):
        table("a.jpg,3\nb.jpg,4\n")
    assert column(table("a.jpg,3\nb.jpg,4\n", names=["file", "label"]), "label") == [3, 4]


def test_missing_values_are_missing_and_words_in_text_are_words(table):
    data = table('n,country\n1,NA\n,None\nNA,\nNaN,""\n5,x\n')
    assert data.fields == {"n": "int64", "country": "text"}
    assert column(data, "n") == [1, None, None, None, 5]
    assert column(data, "country") == ["NA", "None", None, None, "x"]
    assert load(data, fb.field("n").fill_missing(-1)).tolist() == [1, -1, -1, -1, 5]
    with pytest.raises(fb.DataError, match=r't.csv, data row 2 \(record 1\).*no value for "n"'):
        load(data, "n")
    assert column(table('only\nx\n""\n\ny\n'), "only") == ["x", None, "y"]

    rows = [{"a": 1, "m": None}] * 70 + [{"m": {"s": ""}, "a": None}, {"a": float("nan")}]
    data = table("\n".join(map(json.dumps, rows)), "t.jsonl")
    assert records(data)[69:] == [
        {"a": a, "m": {"s": s}} for a, s in [(1, None), (None, ""), (None, None)]
    ]


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (["1", "9223372036854775808"], 'line 3 .*"9223372036854775808", which int64 cannot hold'),
        (["0.5", "9007199254740993"], "float64 would round"),
        (["1", "2", "#DIV/0!"], 'line 4 .*"#DIV/0!"'),
        (["1,5", "2"], "decimal="),
        (["1,234.5", "7"], "1,234.5"),
    ],
)
def test_a_number_is_never_changed_in_silence(table, cells, why):
    with pytest.warns(UserWarning, match=f'"x" is read as text, because .*{why}'):
        assert column(table("x\ty\n" + "\t0\n".join([*cells, ""]), "t.tsv"), "x") == cells


def test_marks_that_may_set_off_thousands_are_not_guessed_in_silence(table):
    with pytest.warns(UserWarning, match='"a" is read as text'):
        assert records(table("a;b\n4.200;1,5\n")) == [{"a": "4.200", "b": 1.5}]
    for number in ("4,200", "4.200"):
        with pytest.warns(UserWarning, match="might set off thousands"):
            table(f"a;b\n{number};1\n")
    assert records(table('a,b\n"4,200",1\n', decimal=",")) == [{"a": 4.2, "b": 1}]


def test_json_that_is_no_array_stays_json(table):
    row = {"words": ["a"], "uneven": [[1], [2, 3]], "holes": [1, None], "kept": {"a": [1]}}
    data = table(json.dumps(row), "t.jsonl", dtypes={"kept": str})
    assert {name: json.loads(text) for name, text in data[0].items()} == row
    assert table('{"a.b": 1, "a": {"b": 2}, "c": 3, "c": 4}', "t.jsonl")[0] == {"a.b": 1, "c": 4}


def test_an_array_that_few_rows_have_takes_no_room_in_the_others(table, cache):
    data = table("{}\n" * 5000 + json.dumps({"v": [1] * 999}) + '\n{"v": null}', "t.jsonl")
    assert column(data, "v")[-3:] == [None, [1] * 999, None]
    assert sum(index.stat().st_size for index in (cache / "index").iterdir()) < 100_000


def test_dtypes_override_the_guess(table):
    dtypes = {"age": np.uint16, "score": "float32", "zip": int, "ok": "str"}
    data = table(CLEAN, dtypes=dtypes)
    assert list(data.fields.values()) == ["text", "uint16", "float32", "text", "int64", "text"]
    assert data[0] == RECORDS[0] | {"zip": 123, "ok": "true"}
    data = table(
        '{"v": [1, 2], "n": "18446744073709551615"}',
        "t.jsonl",
        dtypes={"v": "uint8", "n": "uint64"},
    )
    assert (data.fields["v"], data[0]["n"]) == ("uint8[2]", 2**64 - 1)
    for dtypes, cause in [
        ({"age": "uint8"}, 'line 3: .*"4200"'),
        ({"score": int}, 'line 2: .*"1.5"'),
    ]:
        with pytest.raises(fb.DataError, match=cause):
            table(CLEAN, dtypes=dtypes)
    for dtypes, nearest in [({"scroe": "str"}, "score"), ({"age": "flaot32"}, "float32")]:
        with pytest.raises(fb.SpecError, match=f'Did you mean "{nearest}"'):
            table(CLEAN, dtypes=dtypes)


def test_files_join_by_column_name_and_find_their_own_neighbours(tmp_path):
    tables = {"a/t.csv": b"n,file\n1,x\n", "b/t.csv": b"file;n\nx;2,5\n"}
    write_files(tmp_path, tables | {"a/x": b"first", "b/x": b"second"})
    for path in (tmp_path, tmp_path / "*/t.csv", [tmp_path / name for name in tables]):
        numbers, files = load(fb.open(path), ("n", fb.field("file").read_file()))
        assert (numbers.tolist(), files) == ([1, 2.5], [b"first", b"second"])


def test_a_wide_table_needs_no_file_for_each_column(table):
    values = np.random.default_rng(0).integers(0, 256, (40, 3000))
    data = table(pd.DataFrame(values).to_csv(index=False))
    assert list(data[39].values()) == values[39].tolist()


def test_long_values_are_read_without_mapping_them(table):
    def resident():
        with open("/proc/self/smaps") as smaps:
            lines = iter(smaps)
            indexes = (line for line in lines if "/index/" in line)
            return sum(
                int(next(x for x in lines if x.startswith("Rss:")).split()[1]) for _ in indexes
            )

    texts, tokens = [f"{i} é" * 9000 for i in range(100)], [[i] * (2000 + i) for i in range(100)]
    rows = ({"text": text, "tokens": ids} for text, ids in zip(texts, tokens, strict=True))
    data = table("\n".join(map(json.dumps, rows)), "t.jsonl")
    before = resident()
    batch = load(data, ("text", "tokens"))
    assert (batch[0], [ids.tolist() for ids in batch[1]]) == (texts, tokens)
    assert resident() - before < 2500  # KiB, of 6,000


def test_a_changed_table_is_noticed_and_a_moved_one_keeps_its_state(table):
    state = fb.Loader(table("a\n1\n2\n"), "a", tensors="numpy").state_dict()
    fb.Loader(table("a\r\n1\r\n2\r\n", "moved.csv"), "a", tensors="numpy").load_state_dict(state)
    changed = table("a\n1\n3\n")
    assert column(changed, "a") == [1, 3]
    with pytest.raises(fb.Error, match="dataset"):
        fb.Loader(changed, "a", tensors="numpy").load_state_dict(state)
