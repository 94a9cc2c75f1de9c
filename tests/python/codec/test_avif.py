"""AVIFs from libavif decode to the very pixels that Pillow gives."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.images import MODES, chw, decode, encoded, picture, pillow
from support.loading import PHOTO, load
from support.memory import UNCOUNTED_MIB, probe_memory, spec_of, write_outsized_folder

SUBSAMPLINGS = ["4:2:0", "4:2:2", "4:4:4", "4:0:0"]


def avif(image, **options):
    return encoded(image, "AVIF", **{"speed": 9, "max_threads": 1, **options})


def deep(mode, bits, **options):
    """A file of any depth, which Pillow does not write."""
    pixels = np.asarray(picture(35, 22, mode=mode))
    if bits > 8:
        low = np.random.default_rng(0).integers(0, 1 << (bits - 8), pixels.shape, np.uint16)
        pixels = pixels.astype(np.uint16) << (bits - 8) | low
    options = {"level": 80, "speed": 9, "numthreads": 1, **options}
    return bytes(imagecodecs.avif_encode(pixels, bitspersample=bits, **options))


def with_coding(file, matrix, full_range, primaries=1):
    at = file.index(b"colrnclx") + 8
    return file[:at] + struct.pack(">HHHB", primaries, 13, matrix, full_range << 7) + file[at + 7 :]


def assert_as_pillow(*files, mode="rgba", **options):
    column = load(list(files), fb.field("image").decode_image(mode, **options))
    for number, (got, file) in enumerate(zip(column, files, strict=True)):
        np.testing.assert_array_equal(got, pillow(file, MODES[mode], **options), f"file {number}")


def box(kind, *parts):
    return struct.pack(">I", 8 + sum(map(len, parts))) + kind + b"".join(parts)


def box_in(file, kind):
    at = file.index(kind) - 4
    return file[at : at + struct.unpack_from(">I", file, at)[0]]


def grid_of(tiles, columns, size):
    """The container that avifenc --grid writes round these files' AV1 data, each in two pieces."""
    pack, ids = struct.pack, range(2, len(tiles) + 2)
    data = [pack(">4B2H", 0, 0, len(tiles) // columns - 1, columns - 1, *size)]
    data += [box_in(tile, b"mdat")[8:] for tile in tiles]
    starts = np.cumsum([0, *map(len, data)])
    places = [
        pack(">4H4I", n + 1, 1, 0, 2, starts[n], 5, starts[n] + 5, len(item) - 5)
        for n, item in enumerate(data)
    ]
    kinds = [(1, b"grid"), *((n, b"av01") for n in ids)]
    entries = [box(b"infe", pack(">B3x2H4sx", 2, n, 0, kind)) for n, kind in kinds]
    properties = [box_in(tiles[0], kind) for kind in (b"ispe", b"av1C", b"colr", b"pixi")]
    uses = [pack(">H4B", 1, 3, 5, 3, 4), *(pack(">H5B", n, 4, 1, 0x82, 3, 4) for n in ids)]
    return box_in(tiles[0], b"ftyp") + box(
        b"meta",
        bytes(4),
        box_in(tiles[0], b"hdlr"),
        box(b"pitm", pack(">4xH", 1)),
        box(b"iloc", pack(">B3x2H", 1, 0x4400, len(data)), *places),
        box(b"iinf", pack(">4xH", len(data)), *entries),
        box(b"iref", bytes(4), box(b"dimg", pack(f">{len(ids) + 2}H", 1, len(ids), *ids))),
        box(
            b"iprp",
            box(b"ipco", *properties, box(b"ispe", pack(">4x2I", *size))),
            box(b"ipma", pack(">4xI", len(data)), *uses),
        ),
        box(b"idat", *data),
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_each_layout_at_even_and_odd_sizes(subsampling, mode):
    files = [
        avif(picture(*size, mode=mode), subsampling=subsampling, range=span)
        for size in ((1, 1), (2, 3), (3, 2), (34, 21), (35, 22))
        for span in ("full", "limited")
    ]
    for wanted in MODES:
        assert_as_pillow(*files, mode=wanted)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("layout", ["yuv420", "yuv422", "yuv444", "yuv400"])
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_each_depth_matrix_and_range(bits, layout, mode):
    file = deep(mode, bits, pixelformat=layout)
    matrices = [1, 2, 4, 5, 6, 7, 9, 12] + [0] * (layout in ("yuv444", "yuv400"))
    files = [with_coding(file, matrix, full) for matrix in matrices for full in (True, False)]
    assert_as_pillow(*files, with_coding(file, 8, True), with_coding(file, 12, True, primaries=9))


def test_the_coding_comes_from_the_av1_data_if_the_container_has_none():
    files = [deep("RGB", 8, matrix=matrix, pixelformat="yuv420") for matrix in (1, 6, 9)]
    files.append(avif(picture(20, 20), range="limited"))
    assert_as_pillow(*(file.replace(b"colrnclx", b"freenclx") for file in files))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_raw_keeps_the_depth_and_the_alpha(bits, mode):
    for options in ({"level": 100}, {"pixelformat": "yuv420"} if "RGB" in mode else {}):
        file = deep(mode, bits, **options)
        got = decode(file, mode="raw")
        if (bits, options.get("pixelformat")) == (8, "yuv420"):
            expected = chw(Image.open(io.BytesIO(file)))
        else:
            expected = chw(imagecodecs.avif_decode(file))
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:4:4"])
def test_premultiplied_alpha(subsampling):
    image = picture(64, 48, mode="RGBA")
    image.putalpha(Image.fromarray(np.resize(np.arange(256, dtype=np.uint8), (48, 64))))
    assert_as_pillow(avif(image, alpha_premultiplied=True, subsampling=subsampling))


def test_coding_tools_that_other_encoders_use():
    image = picture(200, 136)
    assert_as_pillow(
        avif(image, advanced={"film-grain-test": "3"}),
        avif(image, tile_rows=1, tile_cols=1, autotiling=False),
        avif(image.crop((0, 0, 70, 70)), speed=3, quality=30, advanced={"enable-restoration": "1"}),
        avif(image.quantize(6).convert("RGB"), speed=6, advanced={"tune-content": "screen"}),
    )


@pytest.mark.parametrize("exif", [False, True])
def test_turns_and_mirrors_apply_only_when_asked(exif):
    tags = [Image.Exif() for _ in range(8)]
    for orientation, tag in enumerate(tags, 1):
        tag[0x0112] = orientation
    files = [avif(picture(30, 20), exif=tag) for tag in tags]
    assert b"irot" in files[5] and b"imir" in files[1]
    assert_as_pillow(*files, exif=exif)


@pytest.mark.parametrize("subsampling", SUBSAMPLINGS)
def test_a_grid(subsampling):
    tiles = [avif(picture(64, 66, seed), subsampling=subsampling) for seed in range(6)]
    assert_as_pillow(grid_of(tiles, 3, (150, 100)), grid_of(tiles, 2, (128, 198)))
    with pytest.raises(fb.DataError, match="do not make up its grid"):
        decode(grid_of(tiles, 3, (200, 100)))


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_sequence_gives_its_first_frame(mode):
    first, *rest = (picture(40, 30, seed, mode) for seed in range(3))
    file = avif(first, save_all=True, append_images=rest)
    assert_as_pillow(file)
    np.testing.assert_array_equal(decode(file.replace(b"meta", b"free", 1)), pillow(file))
    with pytest.raises(fb.DataError, match="cut short"):
        decode(file[:-5])


def test_damaged_av1_data_is_a_bad_record_where_pillow_fails():
    whole, rng, files = avif(picture(40, 30)), np.random.default_rng(0), []
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.integers(whole.index(b"mdat") + 4, len(whole))] ^= 1 << rng.integers(8)
        files += [whole, bytes(damaged)]
    image = fb.field("image").decode_image().center_crop((30, 40))
    with pytest.warns(UserWarning, match="skipped"):
        pixels, valid = load(files, (image, "_valid"), on_error="skip", max_error_rate=1)
    assert valid[::2].all()
    for file, got in zip(np.array(files, object)[valid], pixels[valid], strict=False):
        np.testing.assert_array_equal(got, pillow(file))


def test_rare_kinds_are_refused_by_name():
    file = avif(picture(20, 20))
    larger = file.replace(box_in(file, b"ispe"), box(b"ispe", struct.pack(">4x2I", 40, 40)))
    for rare, kind in ((with_coding(file, 14, True), "matrix number 14"), (larger, "another size")):
        with pytest.raises(fb.DataError, match=f"{kind}.*cannot decode"):
            decode(rare)


def test_max_pixels_refuses_from_the_header():
    with pytest.raises(fb.DataError, match="20x20, over the limit of 399"):
        decode(avif(picture(20, 20)), max_pixels=399)


@pytest.mark.long
def test_the_decoders_heap_counts_against_the_limit(tmp_path):
    large, small = (avif(Image.new("RGBA", (side, side), "#40608090")) for side in (1500, 20))
    folder = write_outsized_folder(tmp_path, [large] * 3, small, "avif")
    # Stacks are not counted, and the unoptimised decoder takes over 1 MiB of each.
    limited, free = (
        probe_memory(
            "epoch",
            folder,
            spec_of(fb.open(folder), PHOTO.center_crop(8), threads=3, memory_limit=limit),
        )
        for limit in ("36MiB", "8GiB")
    )
    assert limited["peak"] < 36 + UNCOUNTED_MIB < free["peak"]
