"""Writes the small files and datasets that the cases read, into the working folder."""

import bz2
import gzip
import io
import json
import lzma
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from support import audio, tiffs
from support.files import write_files
from support.images import encoded, picture
from support.shards import tar_of, write_mds, write_numbered
from support.text import trained

Files = dict[str, bytes]


def images() -> Files:
    rgba = picture(37, 26, 1, "RGBA")
    rgb, exif = rgba.convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    modes = {"jpeg": "L RGB CMYK", "png": "1 L LA P RGB RGBA I;16", "webp": "RGB RGBA"}
    modes |= {"avif": "RGB RGBA", "bmp": "1 P RGB", "gif": "P", "ppm": "1 L RGB"}
    modes |= {"tiff": "1 L P RGB RGBA CMYK", "ico": "RGB", "jpeg2000": "RGB"}
    variants: dict[str, dict[str, Any]] = {
        "444.jpeg": {"subsampling": 0},
        "422.jpeg": {"subsampling": 1},
        "progressive.jpeg": {"progressive": True},
        "restarts.jpeg": {"restart_marker_blocks": 2},
        "lossless.webp": {"lossless": True},
        **{f"turned.{format}": {"exif": exif} for format in ("jpeg", "png", "webp", "avif")},
        **{f"{name}.tiff": {"compression": name} for name in ("tiff_lzw", "packbits", "jpeg")},
    }
    files = {name: encoded(rgb, name.split(".")[1], **each) for name, each in variants.items()}
    for format, names in modes.items():
        for mode in names.split():
            source = rgba if "A" in mode else rgb.convert("L") if "I" in mode else rgb
            files[f"{mode}.{format}"] = encoded(source.convert(mode), format)
    raw: list[tuple[str, int, dict[str, Any]]] = [
        ("u2", 5, {"compression": "zstd", "planar": True}),
        ("i4", 1, {"compression": "zlib", "predictor": True, "byteorder": ">"}),
        ("f4", 2, {"tile": (16, 16), "bigtiff": True}),
        ("f8", 1, {"compression": "lzma"}),
    ]
    for dtype, bands, options in raw:
        files[f"{dtype}.tiff"] = tiffs.written(tiffs.values(dtype, bands, 20, 24), **options)
    return files


def clips() -> Files:
    sound, files = audio.sound(3000, 2), {}
    subtypes = {"wav": "PCM_U8 PCM_16 PCM_24 FLOAT DOUBLE ULAW ALAW IMA_ADPCM MS_ADPCM"}
    subtypes |= {"flac": "PCM_S8 PCM_16 PCM_24", "ogg": "VORBIS OPUS", "mp3": "MPEG_LAYER_III"}
    subtypes |= dict.fromkeys(["aiff", "au", "caf", "w64", "rf64", "nist", "voc"], "PCM_16")
    for format, names in subtypes.items():
        for subtype in names.split():
            files[f"{subtype}.{format}"] = audio.written(sound, format, subtype=subtype)
    for name in [
        "aac.mp4",
        "alac.mp4",
        "aac.adts",
        "libopus.webm",
        "flac.matroska",
        "flac.ogg",
        "mp2.mp2",
    ]:
        codec, format = name.split(".")
        files[name] = audio.ffmpeg_written(sound, format, codec)
    files["piped.flac"] = audio.ffmpeg_written(sound, "flac", "flac", piped=True)
    files["piped.wav"] = audio.ffmpeg_written(sound, "wav", "pcm_s16le", piped=True)
    files["long.flac"] = audio.written(audio.sound(30_000))
    return files


def npy(array: Any) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def tables() -> Files:
    csv = 'id,zip,age,ok,name\n1,007,3.5,true,Ada\n2,010,NA,false,"B,\no"\n3,123,8,true,Zoë\n'
    rows = [{"a": n, "b": [[n, 1]] * n, "c": {"d": "x", "e": [1.5]}, "f": ["s"]} for n in range(4)]
    lines = "\n".join(map(json.dumps, rows))
    texts = {
        "plain.csv": csv,
        "tabs.tsv": csv.replace(",", "\t"),
        "semicolons.csv": "a;b\r\n1,5;x\r\n2,5;y\r\n",
        "title.csv": "My table\n\n" + csv,
        "comments.csv": "# made today\n" + csv,
        "headless.csv": "1,2.5,a.jpg\n2,3.5,b.jpg\n3,4.5,c.jpg\n",
        "names.csv": "a,a,\n1,2,3\n",
        "large.csv": "a,b\n99999999999999999999,1\n1,x\n",
        "short_row.csv": "a,b\n1,2\n3\n4,5\n",
        "open_quote.csv": 'a,b\n1,"2\n',
        "empty.csv": "",
        "lines.jsonl": lines,
        "list.json": json.dumps(rows, indent=1),
        "escapes.jsonl": '{"a\\u00e9": "\\ud83d\\ude00\\ud800\\n", "n": NaN}\n{"n": -1e3}\n',
        "broken.jsonl": lines[:-9],
        "scalars.jsonl": "1\n2\n",
        "deep.jsonl": '{"a": ' * 70 + "1" + "}" * 70,
        "object.json": '{"a": 1}',
    }
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"{name}.csv": csv.encode(name) for name in ("utf-16", "utf-8-sig", "cp1252")}
    packers: dict[str, Any] = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    return files | {f"packed.csv.{end}": pack(csv.encode()) for end, pack in packers.items()}


def coco() -> Files:
    shapes = [[[2, 3, 30, 4, 20, 25]], {"size": [30, 40], "counts": [40, 500, 660]}]
    box = {"bbox": [2, 3, 28, 22], "iscrowd": 0}
    objects = [
        {
            "id": n,
            "image_id": n % 2,
            "category_id": 1 + n % 3,
            "segmentation": shapes[n // 3],
            **box,
        }
        for n in range(5)
    ]
    photos = [{"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 30} for n in range(3)]
    kinds = [{"id": 1 + n, "name": name} for n, name in enumerate(["cat", "dog", "cow"])]
    changes: dict[str, dict[str, Any]] = {
        "plain": {},
        "paths": {"images": [{"id": str(n), "file_name": f"C:\\x\\{n}.jpg"} for n in range(3)]},
        "unlisted": {"images": photos[1:], "categories": kinds[:1]},
        "twice": {"images": photos * 2},
        "boxes": {"annotations": [{"id": 1, "image_id": 0, "category_id": 1, **box}]},
        "captions": {"annotations": [{"id": 1, "image_id": 0, "caption": "a cat"}]},
        "rle": {"annotations": [objects[0] | {"segmentation": {"size": [30, 40], "counts": "0a"}}]},
    }
    whole = {"images": photos, "annotations": objects, "categories": kinds}
    files = {f"{name}.json": json.dumps(whole | each).encode() for name, each in changes.items()}
    return files | {f"images/{n}.jpg": encoded(picture(40, 30, n), "JPEG") for n in range(3)}


def write_folders() -> None:
    jpegs = [encoded(picture(48 + 5 * n, 60 - 3 * n, n), "JPEG") for n in range(6)]
    write_files(Path("photos"), {f"{'ab'[n % 2]}/{n}.jpg": jpegs[n] for n in range(6)})
    write_files(Path("large"), {"0.jpg": encoded(picture(400, 300), "JPEG", quality=95)})
    sounds = [audio.written(audio.sound(900 + 99 * n, 1, n), "WAV", 8000) for n in range(4)]
    write_files(Path("speech"), {f"{'ab'[n % 2]}/{n}.wav": sounds[n] for n in range(4)})
    a, b = jpegs[:2]
    rows = b"file_name,mask_file_name,text\n1.jpg,2.jpg,one\n9.jpg,2.jpg,absent\n"
    folders = {
        "flat": {"1.jpg": a, "2.JPG": b, ".3.jpg": a},
        "bad": {"a/1.jpg": a, "a/2.jpg": b[:700], "b/3.jpg": b"text", "b/4.jpg": b},
        "loose": {"1.jpg": a, "x/2.jpg": b, "y/3.jpg": b, "y/4.wav": sounds[0]},
        "empty_class": {"x/1.jpg": a, "y/notes.md": b""},
        "captions": {"1.jpg": a, "1.txt": b"one", "2.jpg": b, "2.txt": b"two"},
        "masks": {"images/1.jpg": a, "masks/1.jpg": b},
        "splits": {"train/x/1.jpg": a, "test/x/1.jpg": b},
        "metadata": {"1.jpg": a, "2.jpg": b, "3.jpg": a, "metadata.csv": rows},
        "escape": {"1.jpg": a, "metadata.jsonl": b'{"file_name": "../1.jpg"}'},
        "mixed": {"a.csv": b"a\n1\n", "b.tar": tar_of([("1.cls", b"1")])},
        "video": {"1.mp4": b"", "2.h5": b""},
    }
    for name, files in folders.items():
        write_files(Path("folders", name), files)


def write_shards() -> None:
    for format in ("webdataset", "mds", "parquet"):
        for kind in ("plain", "packed"):
            folder = Path("shards", f"{format}-{kind}")
            write_numbered(format, folder, [5, 1, 7, 4], 400, kind == "packed")

    png, array = encoded(picture(9, 8)), npy(np.arange(6).reshape(2, 3))
    parts = {"png": png, "cls": b"3", "txt": b"hi", "npy": array, "a.json": b"{}"}
    parts["txt.gz"] = gzip.compress(b"hi")
    members = [(f"v/{n}.{name}", part) for n in range(3) for name, part in parts.items()]
    whole = tar_of(members)
    tars = {"whole.tar": whole, "joined.tar": whole * 2, "lacking.tar": tar_of(members[1:])}
    tars["unordered.tar"] = tar_of(sorted(members, key=lambda member: member[0][4:]))
    tars["apart.tar"] = tar_of([("images/1.png", png), ("labels/1.txt", b"x")])
    tars |= {"whole.tar.bz2": bz2.compress(whole), "whole.tar.xz": lzma.compress(whole)}
    write_files(Path("tars"), tars)

    image = picture(9, 8)
    row = {"int": 1, "float16": np.float16(2), "str": "é", "json": {"a": 1}, "str_int": 7}
    row |= {"pil": image, "jpeg": image, "png": image, "list[png]": [image, image], "pkl": 1}
    row |= dict.fromkeys(["ndarray", "ndarray:int64", "ndarray:int64:2"], np.arange(2))
    for codec in (None, "br", "bz2", "gz", "snappy"):
        write_mds(Path("mds", str(codec)), {n: n for n in row}, [row] * 3, compression=codec)

    table = pa.table(
        {
            "int": pa.array([1, None, 3], pa.uint16()),
            "text": ["a", "b", "a"],
            "flag": [True, False, True],
            "time": pa.array([1, 2, 3], pa.timestamp("ms")),
            "decimal": pa.array([1, 2, 3], pa.decimal128(20, 2)),
            "image": [{"bytes": png, "path": "a.png"}] * 3,
            "lists": [[[1, 2]], [], [[1], [2, 3]]],
            "fixed": pa.array([[1.0, 2.0]] * 3, pa.list_(pa.float32(), 2)),
            "blobs": [[b"\xff", b"ab", b"abc"], [], [b""]],
            "objects": [[{"x": 1, "y": "s"}]] * 3,
            "long": [bytes([n]) * 30_000 for n in range(3)],
        }
    )
    Path("parquet").mkdir()
    for codec in ("none", "snappy", "zstd", "gzip", "brotli", "lz4"):
        pq.write_table(table, f"parquet/{codec}.parquet", 2, compression=codec)
    pq.write_table(table, "parquet/v2.parquet", data_page_version="2.0", write_page_checksum=True)
    pq.write_to_dataset(table.select([0, 1]), "parquet/hive", partition_cols=["text"])
    for name, second in {"drift": 0.5, "conflict": "x"}.items():
        Path("parquet", name).mkdir()
        pq.write_table(pa.table({"a": [1], "b": [2]}), f"parquet/{name}/0.parquet")
        pq.write_table(pa.table({"a": [second]}), f"parquet/{name}/1.parquet")


def write_damaged() -> None:
    """Copies of each sharded dataset, in which one file is cut short or has a byte inverted."""
    for folder in Path("shards").iterdir():
        for which in (0, -1):
            for at in (1, 10, 50, 97, "cut"):
                copy = Path("damaged", f"{folder.name}{which:+}-{at}")
                target = sorted(shutil.copytree(folder, copy).iterdir())[which]
                content = bytearray(target.read_bytes())
                if isinstance(at, int):
                    content[len(content) * at // 100] ^= 0xFF
                else:
                    del content[len(content) // 9 :]
                target.write_bytes(content)


def write_inputs() -> None:
    folders = {"images": images(), "audio": clips(), "tables": tables(), "coco": coco()}
    for name, files in folders.items():
        write_files(Path(name), files)
    arrays = {f"{n}.npy": npy(np.arange(2 * n, dtype=">i2").reshape(2, n).T) for n in range(4)}
    write_files(Path("arrays"), arrays)
    kinds = ("clip", "wordpiece", "unigram", "unsplit")
    write_files(Path("tokenizers"), {f"{k}.json": trained(k).to_str().encode() for k in kinds})
    crop = [{"op": "decode_image"}, {"op": "resize", "size": 20}, {"op": "cache"}]
    spec = {"source": {"path": "photos"}, "columns": {"x": {"field": "image", "ops": crop}}}
    Path("spec.json").write_text(json.dumps(spec))
    write_folders()
    write_shards()
    write_damaged()
