"""Files decode as Pillow decodes them."""

import io
import re
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.files import SHARED, needs_shared_data, write_files
from support.images import MODES, chw, decode, encoded, picture, pillow
from support.loading import PHOTO, load

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM"]
FOLDERS = ("jpeg", "png", "webp", "other_images", "coco/val2017", "coco/two_channel_masks")
PUBLIC = sorted(path for folder in FOLDERS for path in (SHARED / "public" / folder).glob("*"))
# docs/reference/images.md lists these kinds.
REFUSED = {
    "ijg_testimgari.jpg": "arithmetic",
    "suite_progarith_32x32x8_ycbcr_interleaved.jpg": "arithmetic",
    "suite_progarith_32x32x8_restarts.jpg": "arithmetic",
    "suite_lossless_32x32x8_grayscale.jpg": "lossless",
    "imagers_partial_progressive.jpg": "damaged JPEG",
}


@needs_shared_data
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", PUBLIC or [None], ids=lambda path: path and path.name)
def test_public_files_decode_as_in_pillow_or_are_refused(path):
    file = path.read_bytes()
    if path.name in REFUSED:
        with pytest.raises(fb.DataError, match=f"(?s){REFUSED[path.name]}.*on_error"):
            decode(file)
        return
    for mode, name in MODES.items():
        np.testing.assert_array_equal(decode(file, mode=mode), pillow(file, name), mode)
    np.testing.assert_array_equal(decode(file, exif=True), pillow(file, exif=True), "exif")


@pytest.mark.parametrize(
    ("format", "stored", "options"),
    [
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("PNG", "P", {"transparency": 3}),
        *(("WEBP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (0, 1)),
        *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")),
        ("GIF", "P", {}),
        ("GIF", "P", {"transparency": 3, "interlace": False}),
        *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *(("TIFF", "RGB", {"compression": c}) for c in ("tiff_lzw", "packbits", "tiff_deflate")),
        *(("PPM", mode, {}) for mode in ("1", "L", "RGB")),
    ],
)
def test_each_format_decodes_in_each_mode(format, stored, options):
    file = encoded(
        picture(53, 38, mode="RGBA").convert("RGBA" if "A" in stored else "RGB").convert(stored),
        format,
        **options,
    )
    for mode, name in MODES.items():
        np.testing.assert_array_equal(decode(file, mode=mode), pillow(file, name), mode)
    if stored != "1":
        np.testing.assert_array_equal(decode(file, mode="raw"), chw(Image.open(io.BytesIO(file))))


@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_file_is_an_error_or_whole(format):
    file = encoded(picture(120, 90), format)
    for share in (0.01, 0.3, 0.6, 0.95):
        with pytest.raises(fb.DataError, match="cut short"):
            decode(file[: int(len(file) * share)])


@pytest.mark.parametrize("format", FORMATS)
def test_damage_never_gives_more_than_a_bad_record(format, capfd):
    whole, rng = encoded(picture(40, 30), format), np.random.default_rng(0)
    files = [whole]
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(2, min(len(whole), 200), 3)] = rng.integers(0, 256, 3)
        files += [damaged.tobytes(), whole]
    image = fb.field("image").decode_image(max_pixels=10**6).resize((8, 8))
    data, options = fb.from_columns({"image": files}), {"on_error": "skip", "max_error_rate": 1}
    loader = fb.Loader(data, (image, "_valid"), len(files), tensors="numpy", **options)
    with pytest.warns(UserWarning, match="skipped"):
        [(_, valid)] = loader
    assert valid[::2].all()
    # Names and fields from a library's own types.
    assert not [
        error
        for error in loader.errors
        if re.search(r"[a-z][A-Z][a-z]|[{}`]", str(error).split("begins with")[0])
    ]
    assert "panicked" not in capfd.readouterr().err


def test_the_format_comes_from_the_content(tmp_path):
    image = picture(20, 10)
    data = fb.open(write_files(tmp_path, {"a/really_png.JPEG": encoded(image)}))
    np.testing.assert_array_equal(load(data, PHOTO)[0], chw(image))


def test_a_cmyk_jpeg_among_rgb_ones_is_red():
    red = encoded(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "JPEG", quality=100)
    batch = load([encoded(picture(16, 16), "JPEG"), red], PHOTO.center_crop(16))
    assert batch[1].reshape(3, -1).T.tolist() == [[255, 0, 0]] * 256


def test_a_cut_jpeg_names_its_file_or_gets_a_marked_stand_in(tmp_path):
    whole = encoded(picture(200, 200), "JPEG")
    files = {"a/0.jpg": whole, "a/1.jpg": whole[: len(whole) * 6 // 10], "a/2.jpg": whole}
    data, corner = fb.open(write_files(tmp_path, files)), PHOTO.crop(0, 0, 8, 8)
    place = r'column "x", op 1 \(decode_image\): .*a/1.jpg \(record 1\)'
    with pytest.raises(fb.DataError, match=f'(?s){place}.*cut short.*on_error="skip"'):
        load(data, {"x": corner})

    loader = fb.Loader(data, (corner, "path", "_valid"), 3, on_error="skip", tensors="numpy")
    with pytest.warns(UserWarning, match="a/1.jpg.*cut short"):
        [(_, paths, valid)] = loader
    assert paths == ["a/0.jpg", "a/2.jpg", "a/2.jpg"]
    assert valid.tolist() == [True, False, True]
    assert loader.stats()["skipped"] == len(loader.errors) == 1


def test_16_bit_grey_is_scaled_as_a_picture_and_kept_when_raw():
    stored = 257 * np.arange(256, dtype=np.uint16)[None]
    file = encoded(Image.fromarray(stored))
    assert decode(file).tolist() == [[list(range(256))]] * 3
    raw = decode(file, mode="raw")
    assert raw.dtype == np.uint16
    np.testing.assert_array_equal(raw, stored[None])
    floats = load([file], fb.field("image").decode_image("raw").to_float())[0]
    np.testing.assert_allclose(floats, stored[None] / 65535, rtol=1e-6)


@pytest.mark.parametrize(("bits", "indices"), [(8, [0, 1, 15, 255]), (4, [0, 1, 7, 15])])
def test_a_palette_mask_keeps_its_indices_through_a_resize(bits, indices):
    stored = np.random.default_rng(0).choice(np.uint8(indices), (30, 41))
    mask = Image.frombytes("P", (41, 30), stored.tobytes())
    mask.putpalette(np.random.default_rng(1).bytes(3 << bits))
    file, raw = encoded(mask, bits=bits), fb.field("image").decode_image("raw")
    whole, resized, colours = load([file], (raw, raw.resize((17, 64)), PHOTO))
    np.testing.assert_array_equal(whole[0], stored[None])
    assert resized.dtype == np.uint8
    np.testing.assert_array_equal(resized, chw(mask.resize((64, 17)))[None])
    np.testing.assert_array_equal(colours[0], chw(mask.convert("RGB")))


def test_a_late_16_bit_image_in_a_raw_column_says_what_to_pass():
    files = [encoded(picture(4, 4, mode="L"))] * 40
    files.append(encoded(Image.fromarray(np.full((4, 4), 999, np.uint16))))
    with pytest.raises(fb.DataError, match=r'(?s)record 40.*dtype="uint16"'):
        load(files, fb.field("image").decode_image("raw"))
    column = load(files, fb.field("image").decode_image("raw", dtype="uint16"))
    np.testing.assert_array_equal(column[0], chw(picture(4, 4, mode="L")))
    assert column[40].max() == 999


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_picture_only_when_asked(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(picture(40, 20), format, exif=exif)
    np.testing.assert_array_equal(decode(file), pillow(file))
    turned = fb.field("image").decode_image(exif=True)
    whole, part = load([file], turned), load([file], turned.crop(3, 5, 11, 13))
    np.testing.assert_array_equal(whole[0], pillow(file, exif=True))
    np.testing.assert_array_equal(part[0], pillow(file, exif=True)[:, 3:14, 5:18])


def test_max_pixels_refuses_from_the_header():
    small = encoded(picture(10, 10))
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small[24:29]
    bomb = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(fb.DataError, match=r"(?s)60000x60000.*max_pixels"):
        decode(bomb)
    with pytest.raises(fb.DataError, match="limit of 99 pixels"):
        decode(encoded(picture(10, 10), "JPEG"), max_pixels=99)
    assert decode(small, max_pixels=100).shape == (3, 10, 10)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", 'not a JPEG.*begins with "<!DOCTYPE html>'),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_a_file_that_is_no_image_says_what_it_is(file, cause):
    with pytest.raises(fb.DataError, match=cause):
        decode(file)


@pytest.mark.parametrize("orientation", [1, 6])
def test_draft_stays_close_and_is_unmoved_by_other_views(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(picture(203, 151).resize((2030, 1510)), "JPEG", quality=90, exif=exif)
    exact, draft = (fb.field("image").decode_image(exif=True, draft=d) for d in (False, True))
    for size in (90, 300, 600):
        view = draft.crop(101, 53, 1300, 1400).random_horizontal_flip(1).resize(size)
        wanted = load(
            [file], exact.crop(101, 53, 1300, 1400).random_horizontal_flip(1).resize(size)
        )
        alone = load([file], view)
        assert 0 < np.abs(alone.astype(int) - wanted).mean() < 3
        np.testing.assert_array_equal(load([file], (view, draft.resize(1000), view))[0], alone)
    np.testing.assert_array_equal(load([file], draft)[0], pillow(file, exif=True))


@pytest.mark.parametrize("most", [1, 100, 254, 255, 1000, 65535])
def test_pnm_samples_are_scaled_as_in_pillow(most):
    stored = np.linspace(0, most, 3000).astype(">u2" if most > 255 else "u1")
    file = b"P6 1000 1 %d\n" % most + stored.tobytes()
    np.testing.assert_array_equal(decode(file), pillow(file))
    np.testing.assert_array_equal(decode(file, mode="raw"), stored.reshape(1000, 1, 3).T)


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (imagecodecs.jpegxl_encode, "JPEG XL"),
        (lambda pixels: imagecodecs.jpegxl_encode(pixels, usecontainer=True), "JPEG XL"),
        (lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="jp2"), "JPEG 2000"),
        (lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k"), "JPEG 2000"),
        (imagecodecs.jpegxr_encode, "JPEG XR"),
        (imagecodecs.qoi_encode, "QOI"),
        (lambda pixels: encoded(Image.fromarray(pixels), "ICO"), "icon"),
        (lambda pixels: encoded(Image.fromarray(pixels), "PDF"), "PDF"),
        (lambda pixels: encoded(Image.fromarray(pixels).convert("F"), "PPM"), "PFM"),
        (lambda _: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (lambda _: b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 1\nMAXVAL 65535\nENDHDR\n\x12\x34", "PAM"),
    ],
)
def test_other_formats_are_refused_by_name(write, kind):
    with pytest.raises(fb.DataError, match=f"{kind}.*, which flatbatch cannot decode"):
        decode(bytes(write(np.array(picture(32, 32)))))
