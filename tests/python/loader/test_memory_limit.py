"""The process's real peak stays under memory_limit, whatever the records are."""

import gzip
import io
import json
import lzma
import os
import re
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import flatbatch as fb
from support.files import write_files
from support.images import encoded, picture
from support.loading import PHOTO
from support.memory import (
    ORDINARY_RECORDS,
    UNCOUNTED_MIB,
    probe_memory,
    spec_of,
    write_outsized_folder,
)
from support.shards import tar_of
from support.sources import UNPACKED, write_source
from support.text import trained

CLIP = fb.field("audio").decode_audio()


def assert_holds(path, column, limit_mib, hold=False):
    """The same run without a limit is the control, and must pass it."""
    runs = []
    for limit in (f"{limit_mib}MiB", "8GiB"):
        spec = spec_of(fb.open(path), column, threads=8, memory_limit=limit)
        shutil.rmtree(Path(os.environ["FLATBATCH_CACHE"], "shards"), ignore_errors=True)
        runs.append(probe_memory("epoch", path, spec, hold))
    limited, free = runs
    assert limited["peak"] < limit_mib + UNCOUNTED_MIB < free["peak"]
    assert hold or limited["end"] < 8
    return limited


def test_100_megapixel_photos_among_small_ones(tmp_path):
    huge = Image.new("L", (10_000, 10_000), 90)
    png, jpeg = encoded(huge, compress_level=1), encoded(huge, "JPEG")
    write_outsized_folder(tmp_path, [png, png, png, jpeg], encoded(picture(20, 20)), "png")
    assert_holds(tmp_path, fb.field("image").decode_image("gray").resize(8, "nearest"), 120)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("WEBP", "RGB", {"lossless": True, "method": 0}),
        ("WEBP", "RGBA", {"method": 0}),
        ("GIF", "L", {}),
        ("TIFF", "L", {"compression": "tiff_lzw"}),
    ],
)
def test_what_each_decoder_takes_for_itself(format, mode, options, tmp_path):
    large, small = (
        encoded(Image.new(mode, (side, side), "#40608090"), format, **options)
        for side in (3000 if mode == "L" else 1500, 20)
    )
    write_outsized_folder(tmp_path, [large] * 8, small, format.lower())
    assert_holds(tmp_path, PHOTO.resize(8, "nearest"), 44)


@pytest.mark.parametrize("run", ["1,0,", "a ", "東京", "qzxj"])
@pytest.mark.parametrize("kind", ["bytes", "wordpiece", "unsplit"])
def test_what_a_tokenizer_takes_for_any_text(kind, run, tmp_path):
    """The least limit that lets a text through holds its peak."""
    trained(kind).save(path := str(tmp_path / "tokenizer.json"))
    peak, limit = probe_memory("tokenizing", path, run * (100_000 // len(run.encode())))
    assert 2 < peak < limit + 1


def test_copies_that_carry_photos_through_python_on_many_threads(tmp_path):
    files = {f"{n}.jpg": encoded(picture(700 + 9 * n, 600, n), "JPEG") for n in range(40)}
    write_files(tmp_path, files)
    limited, free = (probe_memory("identity_map", tmp_path, limit) for limit in ("32MiB", "8GiB"))
    assert limited < 32 + UNCOUNTED_MIB < free


def clip(format, samples=900):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(samples, np.int16), 16_000, format=format)
    return file.getvalue()


def patched(file, at, layout, *values):
    return file[:at] + struct.pack(layout, *values) + file[at + struct.calcsize(layout) :]


def test_clips_of_an_hour(tmp_path):
    size = 2 * 16_000 * 3600
    header = patched(patched(clip("WAV")[:44], 4, "<I", size + 36), 40, "<I", size)
    write_outsized_folder(tmp_path, [header] * 4, clip("WAV"), "wav")
    for number in range(4):
        os.truncate(tmp_path / f"{number:04}.wav", 44 + size)
    assert_holds(tmp_path, CLIP.fix_length(16_000), 128)


@pytest.mark.parametrize("kind", ["folder", "mds", *UNPACKED])
def test_records_of_10_mb(kind, tmp_path):
    large = [[bytes([2 * shard + n]) * 10_000_000 for n in range(2)] for shard in range(4)]
    source = write_source(kind, tmp_path, [*large, [b"small" * 100] * ORDINARY_RECORDS])
    assert_holds(source.path, "image", 64)


@pytest.mark.parametrize("column", [PHOTO.pad(100).center_crop(280).to_float(), PHOTO.pad(270)])
def test_every_batch_is_held_until_the_error_and_then_the_loader_works_again(column, tmp_path):
    write_files(tmp_path, {f"{n}.png": encoded(picture(20 + n % 2, 20)) for n in range(110)})
    error = assert_holds(tmp_path, column, 32, hold=True)["error"]
    assert re.search(r"32\.0 MiB; [23]\d batches are held", error)


def test_a_codecs_window_counts_against_the_limit(tmp_path, cache):
    tar = lzma.compress(tar_of([("a.cls", b"7")]), preset=6)
    data = fb.open(write_files(tmp_path, {"a.tar.xz": tar}))
    shutil.rmtree(cache / "shards")
    with pytest.raises(fb.MemoryLimitError, match=r"a\.tar\.xz.*8\.0 MiB more"):
        list(fb.Loader(data, "cls", memory_limit="6MiB", on_error="skip", tensors="numpy"))
    assert list(fb.Loader(data, "cls", memory_limit="10MiB", tensors="numpy")) == [7]


def boastful_images(side):
    """Files of 8 by 8 pixels, whose headers say otherwise."""
    small = {
        format: encoded(picture(8, 8), format, lossless=True)
        for format in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "PPM")
    }
    png, tiff, jpeg = patched(small["PNG"], 16, ">II", side, side), small["TIFF"], small["JPEG"]
    for tag in (256, 257, 278):
        tiff = patched(tiff, tiff.index(struct.pack("<HHI", tag, 4, 1)) + 8, "<I", side)
    progressive = encoded(picture(8, 8), "JPEG", progressive=True)
    images = {
        "png": patched(png, 29, ">I", zlib.crc32(png[12:29])),
        "jpeg": patched(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH", side, side),
        "progressive": patched(progressive, progressive.index(b"\xff\xc2") + 5, ">HH", side, side),
        "gif": small["GIF"].replace(b"\x08\0\x08\0", struct.pack("<HH", side, side)),
        "bmp": patched(small["BMP"], 18, "<II", side, side),
        "tiff": tiff,
        "ppm": small["PPM"].replace(b"8 8", b"%d %d" % (side, side), 1),
    }
    # A WebP of one colour really can be this small, so only max_pixels refuses one.
    webp = {"webp": patched(small["WEBP"], 21, "<I", 16_382 | 16_382 << 14)}
    return images | (webp if side > 16_383 else {})


def test_a_small_file_that_claims_a_huge_size_is_refused_at_once(tmp_path):
    cases = {}

    def case(name, files, column, **options):
        folder, sample = write_files(tmp_path / name, files), {"image": [b""], "audio": [b""]}
        if not isinstance(column, dict):
            column = json.loads(spec_of(fb.from_columns(sample), column))["columns"]["x"]
        spec = json.dumps({"columns": {"x": column}, "threads": 1})
        cases[name] = folder / options.pop("file", ""), options, spec

    # Just within max_pixels, and far beyond it.
    for side in (13_000, 65_000):
        for name, file in boastful_images(side).items():
            case(f"{name} {side}", {"a.png": file}, PHOTO.resize((8, 8)))
    for format, at in (("WAV", 40), ("FLAC", 22)):
        case(format, {"a.wav": patched(clip(format), at, "<I", 0x70707070)}, CLIP)

    npy = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(npy, header)
    member = gzip.compress(b"text")[:-4] + b"\xff" * 4
    npy_column = {"field": "bin", "ops": [{"op": "decode_npy"}]}
    case("npy", {"a.tar": tar_of([("a.bin", npy.getvalue() + bytes(64))])}, npy_column)
    case("gzip member", {"a.tar": tar_of([("a.bin.gz", member)])}, {"field": "bin.gz"})
    xz = patched(lzma.compress(tar_of([("a.cls", b"7")]), preset=0), 16, "B", 39)
    case("xz", {"a.tar.xz": patched(xz, 20, "<I", zlib.crc32(xz[12:20]))}, {"field": "cls"})

    def written(kind, content):
        file = write_source(kind, tmp_path / "written" / kind, [[content]]).files[0]
        return {other.name: other.read_bytes() for other in file.parent.iterdir()}, file.name

    image = {"field": "image"}
    files, name = written("mds", b"text")
    start = struct.unpack_from("<I", files[name], 4)[0]
    shard = patched(patched(files[name], 8, "<I", start + 4 + 2**31), start, "<I", 2**31)
    case("mds sample", files | {name: shard}, image)
    files, name = written("mds.zstd", b"text")
    manifest = json.loads(files["index.json"])
    manifest["shards"][0]["raw_data"]["bytes"] = 2**31
    case("mds shard", files | {"index.json": json.dumps(manifest).encode()}, image)
    files, name = written("parquet.zstd", bytes(2**20))
    case("parquet footer", {name: patched(files[name], len(files[name]) - 8, "<I", 2**31)}, image)
    # The first page's size is a varint of four bytes, which can say 128 MiB.
    case("parquet page", {name: patched(files[name], 7, ">I", 0xFEFFFF7F)}, image)

    runs = {"size": [10**6, 10**6], "counts": [0, 2**31]}
    objects = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "segmentation": runs}]
    images = [{"id": 1, "file_name": "a.png", "width": 10**6, "height": 10**6}]
    coco = json.dumps({"images": images, "annotations": objects}).encode()
    options = {"file": "a.json", "images": tmp_path / "coco"}
    case("coco", {"a.json": coco, "a.png": b""}, {"field": "masks"}, **options)

    found = probe_memory("oversized_headers", cases)
    assert not {name: why for name, why in found["errors"].items() if "DataError" not in why}
    assert found["peak"] < 40
