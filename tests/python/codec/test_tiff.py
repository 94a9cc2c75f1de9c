"""TIFFs from tifffile and from libtiff decode as their own readers decode them."""

import io
import itertools
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import flatbatch as fb
from support.images import MODES, chw, decode, encoded, picture, pillow
from support.loading import load
from support.tiffs import RAW, values, written

DTYPES = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
LAYOUTS = [{}, {"rowsperstrip": 5}, {"tile": (16, 32)}, {"tile": (64, 64)}]


def with_tags(file, **tags):
    stream = io.BytesIO(file)
    with tifffile.TiffFile(stream, mode="r+b") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value)
    return stream.getvalue()


def assert_raw(files, expected):
    column = load(list(files.values()), RAW)
    for name, got in zip(files, column, strict=True):
        np.testing.assert_array_equal(got, expected, str(name), strict=True)


def assert_as_pillow(file):
    for mode, name in MODES.items():
        np.testing.assert_array_equal(decode(file, mode=mode), pillow(file, name), mode)


@pytest.mark.parametrize("bands", [1, 3, 13])
@pytest.mark.parametrize("dtype", DTYPES)
def test_raw_keeps_every_band_of_every_dtype(dtype, bands):
    array, files = values(dtype, bands, 21, 35), {}
    codings = [(None, None), ("lzw", None), ("zlib", dtype not in ("u8", "i8"))]
    for planar, order, layout, (compression, predictor) in itertools.product(
        (False, True), "<>", LAYOUTS[1:3], codings
    ):
        options = dict(byteorder=order, compression=compression, predictor=predictor, **layout)
        files[planar, str(options)] = written(array, planar, bigtiff=len(files) % 2, **options)
    assert_raw(files, array)


@pytest.mark.parametrize("compression", ["lzw", "zlib", "deflate", "packbits", "zstd", "lzma"])
def test_each_compression_in_strips_and_tiles(compression):
    array = values("u2", 2)
    predictors = [False] if compression == "packbits" else [False, True]
    files = {
        (str(layout), predictor): written(
            array, compression=compression, predictor=predictor, **layout
        )
        for layout in LAYOUTS
        for predictor in predictors
    }
    assert_raw(files, array)


@pytest.mark.parametrize("block", [1, 7, 50, 300])
def test_lzw_tiles_with_long_runs(block):
    coarse = np.random.default_rng(block).integers(0, 256, (3, 300, 300), np.uint8)
    array = coarse[:, np.arange(300) // block][:, :, np.arange(300) // block]
    files = {
        "libtiff": imagecodecs.tiff_encode(
            array.transpose(1, 2, 0), compression="lzw", tile=(256, 256)
        ),
        "tifffile": written(array, compression="lzw", tile=(256, 256)),
    }
    assert_raw(files, array)


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 7, 10, 12, 14])
def test_samples_of_any_depth(bits):
    array = values("u2", 1) >> (16 - bits)
    array = array.astype(np.uint8) if bits < 8 else array
    files = {str(layout): written(array, bitspersample=bits, **layout) for layout in LAYOUTS}
    assert_raw(files, array)
    scaled = array >> (bits - 8) if bits > 8 else array.astype(int) * 255 // (2**bits - 1)
    np.testing.assert_array_equal(decode(files["{}"], mode="gray"), scaled)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(
    ("photometric", "bands", "extra"),
    [
        ("rgb", 3, ()),
        ("rgb", 4, ["unspecified"]),
        ("rgb", 4, ["unassalpha"]),
        ("rgb", 4, ["assocalpha"]),
        ("rgb", 6, ["unassalpha", "unspecified", "unspecified"]),
        ("separated", 4, ()),
    ],
)
def test_colours_are_pillows_and_raw_drops_no_band(photometric, bands, extra, dtype):
    array = values(dtype, bands)
    array[-1, 0] = 0
    options = {
        "photometric": photometric,
        "extrasamples": extra,
        "compression": "zlib",
        "tile": (16, 16),
    }
    files = {planar: written(array, planar, **options) for planar in (False, True)}
    assert_raw(files, array)
    # Pillow reads only 8 bits with so many bands.
    known = written((array >> 8).astype("u1"), **options) if bands > 4 and dtype == "u2" else None
    for (mode, name), file in itertools.product(MODES.items(), files.values()):
        np.testing.assert_array_equal(decode(file, mode=mode), pillow(known or files[False], name))


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha"])
def test_grey_with_one_more_band(extra):
    assert_as_pillow(written(values("u1", 2), extrasamples=[extra]))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("photometric", ["miniswhite", "palette"])
def test_raw_gives_stored_values_and_not_what_they_show(photometric, bits):
    array = values("u1", 1) >> (8 - bits)
    colours = values("u2", 3, 1, 256)[:, 0] if photometric == "palette" else None
    file = written(array, photometric=photometric, bitspersample=bits, colormap=colours)
    assert_raw({"": file}, array)
    assert_as_pillow(file)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "I;16"])
def test_what_libtiff_writes(mode):
    image = picture(53, 38, mode="RGBA")
    image = Image.fromarray(values("u2", 1)[0]) if mode == "I;16" else image.convert(mode)
    for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "zstd", "lzma"):
        file = encoded(image, "TIFF", compression=compression, strip_size=999)
        assert_as_pillow(file)
        np.testing.assert_array_equal(decode(file, mode="raw"), chw(image))


@pytest.mark.parametrize("fill_order", [1, 2])
@pytest.mark.parametrize(
    ("compression", "options"),
    [("tiff_ccitt", 0), *(("group3", n) for n in (0, 1, 4, 5)), ("group4", 0), ("tiff_lzw", 0)],
)
def test_faxes(compression, options, fill_order):
    tags = {266: fill_order} | ({292: options} if compression == "group3" else {})
    wide = np.zeros((9, 6000), bool)
    wide[2:5, 2700:], wide[6], wide[7, :1] = True, True, True
    blocks = picture(61, 47).convert("L").point(lambda level: 255 * (level > 128)).convert("1")
    for image in (picture(53, 38).convert("1"), blocks, Image.fromarray(wide)):
        file = encoded(image, "TIFF", compression=compression, tiffinfo=tags, strip_size=200)
        np.testing.assert_array_equal(decode(file, mode="gray"), chw(image.convert("L")))


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "CMYK", "YCbCr"])
def test_jpeg_strips_with_shared_tables(mode):
    image = picture(131, 97, mode="RGBA").convert(mode)
    assert_as_pillow(encoded(image, "TIFF", compression="jpeg", strip_size=5000))


@pytest.mark.parametrize("layout", [{"rowsperstrip": 32}, {"tile": (32, 48)}, {"tile": (256, 256)}])
@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2)])
def test_ycbcr_jpeg(subsampling, layout):
    options = dict(photometric="rgb", compression="jpeg", subsampling=subsampling, **layout)
    file = written(chw(picture(131, 97)), **options)
    assert_as_pillow(file)
    assert_raw({"": file}, chw(tifffile.imread(io.BytesIO(file))))


def test_jpeg_in_separate_planes():
    file = written(values("u1", 5), planar=True, compression="jpeg", tile=(16, 32))
    assert_raw({"": file}, tifffile.imread(io.BytesIO(file)))


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_webp_tiles(mode, lossless):
    array = chw(picture(53, 38, mode=mode)).copy()
    array[3:, :16] = 255
    options = {"compression": "webp", "compressionargs": {"lossless": lossless}, "tile": (16, 32)}
    file = written(array, photometric="rgb", **options)
    assert_raw({"": file}, chw(tifffile.imread(io.BytesIO(file))))


@pytest.mark.parametrize("reference", [(0, 255, 128, 255, 128, 255), (16, 235, 128, 240, 128, 240)])
@pytest.mark.parametrize(("across", "down"), [(1, 1), (2, 1), (2, 2), (4, 2)])
def test_ycbcr_outside_a_jpeg(across, down, reference):
    # No writer subsamples, so the strip's bytes are reinterpreted as blocks.
    file = written(values("u1", 3, 36, 44), photometric="ycbcr", compression="lzw")
    fractions = [part for level in reference for part in (level, 1)]
    assert_as_pillow(
        with_tags(file, YCbCrSubSampling=(across, down), ReferenceBlackWhite=fractions)
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_bands_of_floats_are_turned_as_pillow_turns_one(orientation):
    array, tags = values("f4", 5), [(274, "H", 1, orientation, True)]
    files = [written(band[None], extratags=tags, compression="lzw") for band in array]
    expected = np.stack([np.asarray(Image.open(io.BytesIO(file))) for file in files])
    assert_raw({"": written(array, extratags=tags)}, expected)


@pytest.mark.parametrize("no_data", [None, "-9999", "nan"])
def test_tiles_that_a_sparse_file_leaves_out(no_data):
    file, tile = io.BytesIO(), values("f4", 1, 16, 16)[0]
    tags = [(42113, "s", 0, no_data, True)] if no_data else []
    tiles = iter([tile, None, None, tile])
    tifffile.imwrite(
        file, tiles, shape=(30, 20), dtype="f4", tile=(16, 16), compression="zlib", extratags=tags
    )
    assert_raw({"": file.getvalue()}, tifffile.imread(io.BytesIO(file.getvalue()))[None])


@pytest.mark.parametrize("flavour", [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_an_array_with_a_page_for_each_band(flavour):
    array, file = values("u2", 6), io.BytesIO()
    tifffile.imwrite(file, array, **flavour)
    assert_raw({"": file.getvalue()}, array)
    assert_as_pillow(file.getvalue())
    with pytest.raises(fb.DataError, match="cut short"):
        decode(file.getvalue()[: len(file.getvalue()) // 2], mode="raw")


def saved(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"rowsperstrip": 5}])
def test_a_stack_with_tags_for_its_first_page_alone(options):
    array = values("u2", 5)
    file = saved(array, truncate=True, **options)
    assert_raw({"": file}, array)
    for end in len(file) // 2, len(file) - 100:
        with pytest.raises(fb.DataError, match="cut short"):
            decode(file[:end], mode="raw")


@pytest.mark.parametrize("shape", [(13, 37, 45), (8, 8, 8), (3, 9, 7), (1, 9, 7)])
def test_stated_axes_are_honoured(shape):
    array = values("u2", *shape)
    assert_raw({"": saved(array.transpose(1, 2, 0), metadata={"axes": "YXC"})}, array)
    assert_raw({"": saved(array, metadata={"axes": "CYX"}, photometric="minisblack")}, array)


def test_pages_that_are_no_images_are_refused():
    with pytest.raises(fb.DataError, match=r'(?s)a page for each row.*mode="raw"'):
        decode(saved(values("u1", 13), metadata={"axes": "YXC"}))
    with pytest.raises(fb.DataError, match=r"(?s)axes YCX.*CYX"):
        decode(saved(values("u1", 13), metadata={"axes": "YCX"}), mode="raw")


def test_other_images_and_overviews_are_not_bands():
    array = values("u2", 2)
    for second, options in (
        (array[1], {}),
        (array[1, ::2, ::2], {"subfiletype": 1, "metadata": None}),
    ):
        file = io.BytesIO()
        with tifffile.TiffWriter(file) as writer:
            writer.write(array[0])
            writer.write(second, **options)
        assert_raw({"": file.getvalue()}, array[:1])


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        (written(values("f4", 1)), "float32 samples"),
        (written(values("i2", 1)), "int16 samples"),
        (written(values("u2", 8)), "8 bands"),
        (written(values("u1", 8), planar=True), "8 bands"),
        (written(values("f4", 3), photometric="rgb"), "3 float32 bands"),
        (written(values("u1", 3), photometric="cielab"), "Lab"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_measurements_are_not_passed_off_as_colours(file, kind):
    with pytest.raises(fb.DataError, match=f'(?s){kind}.*mode="raw"'):
        decode(file)
    decode(file, mode="raw")


@pytest.mark.parametrize("mode", ["I", "F"])
def test_wide_samples_that_are_all_8_bit_levels_are_grey(mode):
    file = encoded(picture(20, 10, mode="L").convert(mode), "TIFF")
    np.testing.assert_array_equal(decode(file), chw(Image.open(io.BytesIO(file)).convert("RGB")))


@pytest.mark.parametrize(
    ("dtype", "options", "kind"),
    [
        ("u1", {"compression": "jpeg2000"}, "JPEG 2000 compression"),
        ("u1", {"compression": "jpegxl"}, "JPEG XL compression"),
        ("f4", {"compression": "lerc"}, "LERC compression"),
        ("u1", {"compression": "packbits", "predictor": True}, "PackBits TIFF with a predictor"),
        ("c8", {}, "complex numbers"),
        ("u1", {"extratags": [(50706, "B", 4, (1, 4, 0, 0), True)]}, "camera's raw photo"),
    ],
)
def test_rare_kinds_are_refused_by_name(dtype, options, kind):
    with pytest.raises(fb.DataError, match=f"{kind}, which flatbatch cannot decode"):
        decode(written(values("u1", 1).astype(dtype), **options), mode="raw")


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma", "jpeg"])
def test_a_cut_file_or_a_short_tile_is_an_error(compression):
    file = written(values("u1", 1, 64, 64), compression=compression, tile=(32, 32))
    counts = tifffile.TiffFile(io.BytesIO(file)).pages[0].databytecounts
    short = with_tags(file, TileByteCounts=(counts[0] // 2, *counts[1:]))
    for bad in (file[:-9], file[: len(file) // 2], file[:40], short):
        with pytest.raises(fb.DataError, match="damaged or cut short TIFF"):
            decode(bad, mode="raw")


def test_a_wrong_checksum_is_an_error():
    file = written(values("u1", 1), compression="zlib", tile=(64, 64))
    with pytest.raises(fb.DataError, match="cannot be decoded"):
        decode(file[:-1] + bytes([file[-1] ^ 1]))


def test_claimed_bands_and_tiles_are_checked_before_memory_is_spent():
    file = written(values("u1", 1), compression="zlib", tile=(64, 64))
    for tags in ({"SamplesPerPixel": 60_000}, {"TileWidth": 2**31}, {"TileLength": 2**32 - 16}):
        with pytest.raises(fb.DataError, match=r"cannot hold|unpacks to"):
            decode(with_tags(file, **tags), mode="raw")


def test_pages_that_form_a_loop_are_an_error():
    file = io.BytesIO()
    tifffile.imwrite(file, values("u1", 2), byteorder="<")
    file, last = bytearray(file.getvalue()), tifffile.TiffFile(io.BytesIO(file.getvalue())).pages[1]
    struct.pack_into("<I", file, last.offset + 2 + 12 * len(last.tags), last.offset)
    with pytest.raises(fb.DataError, match="loop"):
        decode(bytes(file), mode="raw")
