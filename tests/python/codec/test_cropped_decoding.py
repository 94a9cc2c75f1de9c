"""PNG, WebP and progressive JPEG are decoded only as far as the crop needs, which never shows."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import flatbatch as fb
from support.files import SHARED, needs_shared_data
from support.images import chw, encoded, picture, pillow
from support.loading import PHOTO, load

RGBA = fb.field("image").decode_image("rgba")
# By PNG's colour type.
CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


def windows(height, width, count=12):
    """The whole, a pixel at two corners, and some more. Each is its top, left, height and width."""
    rng = np.random.default_rng(height * width)
    found = [(0, 0, height, width), (0, 0, 1, 1), (height - 1, width - 1, 1, 1)]
    for _ in range(count):
        top, left = int(rng.integers(height)), int(rng.integers(width))
        found.append((top, left, *map(int, 1 + rng.integers([height - top, width - left]))))
    return found


def assert_crops(file, image, wanted, count=12):
    """Each is loaded alone, so that it has its own decode. All but the first have checkpoints."""
    for top, left, height, width in reversed(windows(*wanted.shape[1:], count)):
        crop = load([file], image.crop(top, left, height, width))[0]
        expected = wanted[:, top : top + height, left : left + width]
        np.testing.assert_array_equal(crop, expected, (top, left, height, width))


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(size, rows, bits=8, colour=2, chunk_len=5000, edit=lambda chunks: chunks):
    """A PNG of these filtered rows. ``edit`` may change its list of data chunks."""
    data = zlib.compress(bytes(rows), 1)
    chunks = [chunk(b"IDAT", data[at : at + chunk_len]) for at in range(0, len(data), chunk_len)]
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, bits, colour, 0, 0, 0))
    palette = chunk(b"PLTE", np.random.default_rng(0).bytes(3 << bits)) if colour == 3 else b""
    return b"".join([b"\x89PNG\r\n\x1a\n", head, palette, *edit(chunks), chunk(b"IEND", b"")])


def random_rows(size, bits=8, colour=2):
    """Noise, with any filter in each row."""
    rng, length = np.random.default_rng(1), -(-size[0] * CHANNELS[colour] * bits // 8)
    rows = rng.integers(0, 256, (size[1], 1 + length), np.uint8)
    rows[:, 0] %= 5
    return rows


@pytest.mark.parametrize("size", [(203, 170), (3, 40), (50, 2)])
@pytest.mark.parametrize(
    ("colour", "bits"),
    [(0, 1), (3, 2), (3, 4), (3, 8), (0, 16), (4, 8), (2, 8), (6, 8), (2, 16), (6, 16)],
)
def test_any_crop_of_a_png_has_pillows_pixels_whatever_its_filters(colour, bits, size):
    file = png(size, random_rows(size, bits, colour), bits, colour)
    assert_crops(file, RGBA, pillow(file, "RGBA"), 4)
    if colour == 3 or (colour, bits) == (0, 16):
        mask = fb.field("image").decode_image("raw")
        assert_crops(file, mask, chw(Image.open(io.BytesIO(file))), 4)


def test_a_png_whose_rows_are_longer_than_deflates_window():
    size = (40_000, 9)
    file = png(size, np.tile(random_rows((40_000, 1)) % 5, (9, 1)))
    assert_crops(file, PHOTO, pillow(file), 3)


def damaged_pngs():
    size = (203, 170)
    rows, wrong_filter = random_rows(size), random_rows(size)
    wrong_filter[-1, 0] = 5
    return {
        "cut": png(size, rows)[:-200],
        "cut, with an end": png(size, rows, edit=lambda chunks: chunks[:-1]),
        "a row too few": png(size, rows[:-1]),
        "no such filter": png(size, wrong_filter),
        "checksum": png(size, rows, edit=lambda chunks: [*chunks[:-1], chunks[-1][:-4] + bytes(4)]),
    }


@pytest.mark.parametrize("damage", damaged_pngs())
def test_damage_at_the_end_of_a_png_is_one_error_for_any_crop_in_any_epoch(damage, tmp_path, cache):
    (tmp_path / "a.png").write_bytes(png((203, 170), random_rows((203, 170))))
    data, messages = fb.open(tmp_path), set()
    load(data, PHOTO.crop(0, 0, 1, 1))
    assert any(cache.glob("checkpoints/*"))
    (tmp_path / "a.png").write_bytes(damaged_pngs()[damage])
    for window in windows(170, 203, 0) * 2:
        with pytest.raises(fb.DataError, match="PNG") as error:
            load(data, PHOTO.crop(*window))
        messages.add(str(error.value))
    assert len(messages) == 1


def test_a_png_with_rows_to_spare_decodes_as_in_pillow():
    file = png((203, 150), random_rows((203, 170)))
    assert_crops(file, PHOTO, pillow(file), 2)


@pytest.mark.parametrize("size", [(101, 75), (64, 48), (1, 9), (2, 2)])
@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_any_crop_of_a_webp_has_pillows_pixels_up_to_its_edges(mode, lossless, size):
    file = encoded(picture(*size, mode=mode), "WEBP", lossless=lossless, quality=60)
    assert_crops(file, RGBA, pillow(file, "RGBA"))


@pytest.mark.parametrize("method", [0, 4])
@pytest.mark.parametrize("quality", [0, 30, 75, 100])
def test_a_lossy_webp_of_any_quality_has_pillows_pixels(quality, method):
    """It has flat, smooth, grainy and harsh parts, for every mode and size of coefficient."""
    image = picture(20, 15).resize((211, 163), Image.Resampling.BICUBIC)
    image.paste(picture(100, 70), (0, 0))
    image.paste(picture(90, 60, 1, "L").point(lambda level: level % 2 * 255), (121, 50))
    image.paste((0, 0, 255), (0, 110, 120, 163))
    file = encoded(image, "WEBP", quality=quality, method=method)
    assert_crops(file, PHOTO, pillow(file), 4)


@needs_shared_data
def test_any_crop_of_other_writers_webps():
    for path in (SHARED / "public/webp").iterdir():
        assert_crops(path.read_bytes(), RGBA, pillow(path.read_bytes(), "RGBA"), 4)


@pytest.mark.parametrize("lossless", [False, True])
def test_the_first_frame_of_an_animated_webp_may_be_smaller_than_the_image(lossless):
    first = Image.new("RGBA", (90, 70))
    first.paste(picture(41, 33, mode="RGBA"), (22, 14))
    frames = {"save_all": True, "append_images": [picture(90, 70, mode="RGBA")]}
    file = encoded(first, "WEBP", lossless=lossless, **frames)
    assert file[file.index(b"ANMF") + 8] == 22 // 2
    assert_crops(file, RGBA, pillow(file, "RGBA"))


@pytest.mark.parametrize("lossless", [False, True])
def test_a_cut_webp_is_an_error_wherever_the_crop_falls_even_with_mended_lengths(lossless):
    cut = encoded(picture(200, 200), "WEBP", lossless=lossless)[:-100]
    files = [cut, cut[:4] + struct.pack("<I", len(cut) - 8) + cut[8:]]
    files.append(files[1][:16] + struct.pack("<I", len(cut) - 20) + cut[20:])
    for file in files:
        for window in windows(200, 200, 0):
            with pytest.raises(fb.DataError, match="WebP"):
                load([file], PHOTO.crop(*window))


@pytest.mark.parametrize("restarts", [0, 7])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
def test_any_crop_of_a_progressive_jpeg_has_pillows_pixels(subsampling, restarts, cache):
    image = picture(330, 250)
    image.paste((9, 99, 199), (40, 60, 330, 140))
    options = {"quality": 92, "subsampling": subsampling, "restart_marker_blocks": restarts}
    file = encoded(image, "JPEG", progressive=True, **options)
    load([file], PHOTO.crop(0, 0, 1, 1), threads=1)
    [store] = (path for path in cache.glob("checkpoints/*") if not path.suffix)
    assert 0.015 < store.stat().st_size / len(file) < 0.03
    assert_crops(file, PHOTO, pillow(file))


@pytest.mark.parametrize("format", ["PNG", "WEBP"])
def test_each_of_several_views_finds_its_pixels(format):
    file = encoded(picture(150, 160), format)
    views = PHOTO.crop(5, 7, 20, 30), PHOTO.crop(60, 41, 20, 30)
    later = PHOTO.random_invert(1).crop(120, 100, 30, 40).resize((30, 40))
    (first,), (second,), (third,) = load([file], (*views, later))
    np.testing.assert_array_equal(first, pillow(file)[:, 5:25, 7:37])
    np.testing.assert_array_equal(second, pillow(file)[:, 60:80, 41:71])
    np.testing.assert_array_equal(third, 255 - pillow(file)[:, 120:150, 100:140])
