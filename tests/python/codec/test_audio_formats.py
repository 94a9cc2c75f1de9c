"""Every container and codec against libsndfile, or against FFmpeg where libsndfile has none."""

import contextlib
import io
import re
import struct

import numpy as np
import pytest
import soundfile

import flatbatch as fb
from support.audio import (
    AUDIO,
    LOSSY,
    OPUS,
    OPUS_MODE_CHANGE,
    assert_bad,
    assert_reads_as,
    assert_same,
    decoded,
    ffmpeg_read,
    ffmpeg_written,
    ogg_pages,
    patched_page,
    reference,
    remuxed,
    run,
    sound,
    written,
)
from support.images import encoded, picture

RARE_FORMATS = [
    "AVR",
    "HTK",
    "IRCAM",
    "MAT4",
    "MAT5",
    "MPC2K",
    "PAF",
    "PVF",
    "SDS",
    "SVX",
    "VOC",
    "WVE",
    "XI",
]
RARE_SUBTYPES = {"DWVW": "DWVW", "NMS": "NMS ADPCM"}
TOLERANCES = {"MPEG_LAYER_III": LOSSY, "VORBIS": LOSSY, "OPUS": OPUS}


def soundfile_kinds():
    """All that libsndfile can write into one file that tells its own format."""
    for format in sorted(set(soundfile.available_formats()) - {"RAW", "SD2"}):
        for subtype in soundfile.available_subtypes(format):
            with contextlib.suppress(soundfile.LibsndfileError):
                written(sound(500), format, 8000, subtype=subtype)
                yield format, subtype


def refusal(format, subtype):
    return format if format in RARE_FORMATS else RARE_SUBTYPES.get(subtype.split("_")[0])


KINDS = list(soundfile_kinds())
READ = [kind for kind in KINDS if not refusal(*kind)]


def variants(format, subtype):
    """Files in each byte order and of up to three channels, where libsndfile writes those."""
    files = []
    for endian in ("FILE", "LITTLE", "BIG"):
        for channels, length in [(1, 4500), (1, 4801), (2, 4501), (3, 4500)]:
            noise = np.random.default_rng(0).uniform(-0.99, 0.99, (500, channels))
            values = np.concatenate([sound(length, channels), noise])
            if subtype in ("ALAC_20", "ALAC_24", "ALAC_32") and channels > 1:
                # libsndfile writes a pair of these wrongly unless it compresses well.
                values = np.sin(np.arange(length)[:, None] * [0.01, 0.02, 0.03][:channels]) / 99
            with contextlib.suppress(soundfile.LibsndfileError, ValueError):
                files.append(written(values, format, 8000, subtype=subtype, endian=endian))
    return list(dict.fromkeys(files))


@pytest.mark.parametrize(("format", "subtype"), READ)
def test_what_soundfile_writes_is_read_as_it_reads_it(format, subtype):
    files = variants(format, subtype)
    assert len(files) >= 2
    for file in files:
        assert_reads_as(file, reference(file), TOLERANCES.get(subtype, 0))


@pytest.mark.parametrize(("format", "subtype"), [kind for kind in KINDS if refusal(*kind)])
def test_the_rest_is_refused_by_name(format, subtype):
    file = written(sound(2000), format, 8000, subtype=subtype)
    assert_bad(file, f"{refusal(format, subtype)}.*cannot decode")


@pytest.mark.parametrize(("format", "subtype"), READ)
def test_a_cut_file_of_any_kind_is_bad(format, subtype):
    file = written(sound(9000), format, 8000, subtype=subtype)
    for size in (16, 30, len(file) // 2, len(file) - 2):
        assert_bad(file[:size])


@pytest.mark.parametrize("subtype", ["G721_32", "G723_24", "G723_40"])
def test_g72x_equals_soundfile_on_steady_tones_that_break_off(subtype):
    time = np.arange(6000)
    values = np.sin(time * (0.3 + time // 1500 * 0.7)) * np.where(time % 1500 < 1000, 0.05, 0.9)
    file = written(values, "AU", 8000, subtype=subtype)
    assert_reads_as(file, reference(file))


def test_gsm_equals_soundfile_on_any_bits():
    file = written(np.zeros(320 * 40), "WAV", 8000, subtype="GSM610")
    file = file[: -65 * 40] + np.random.default_rng(0).bytes(65 * 40)
    assert_reads_as(file, reference(file))


@pytest.mark.parametrize("channels", [4, 5, 6, 7, 8, 11])
@pytest.mark.parametrize(
    ("format", "subtype"), [("OGG", "VORBIS"), ("OGG", "OPUS"), ("CAF", "ALAC_16")]
)
def test_many_channels_come_in_soundfiles_order(format, subtype, channels):
    values = sound(5000, min(channels, 8) if format == "CAF" else channels)
    file = written(values, format, 48000, subtype=subtype)
    assert_reads_as(file, reference(file), TOLERANCES.get(subtype, 0))


@pytest.mark.parametrize("rate", [8000, 12000, 16000, 24000, 48000])
@pytest.mark.parametrize("level", [0.3, 0.97])
def test_opus_equals_soundfile_at_any_rate_and_length(rate, level):
    for length, channels in [(1, 1), (777, 2), (rate + 1, 1)]:
        values = sound(length, channels)
        file = written(values, "OGG", rate, subtype="OPUS", compression_level=level)
        assert_reads_as(file, reference(file), OPUS)


def with_opus_header(file, at, content):
    first, *others = ogg_pages(file)
    return patched_page(first, 28 + at, content) + b"".join(others)


@pytest.mark.parametrize(
    ("at", "content"),
    [(12, struct.pack("<I", rate)) for rate in (4000, 11025, 22050, 32000, 44100, 96000)]
    + [(10, struct.pack("<HI", skip, rate)) for skip in (0, 313, 3841) for rate in (48000, 8000)]
    + [(16, struct.pack("<h", gain)) for gain in (-1500, 700)]
    + [(21, bytes([2, 255, 0]))],
)
def test_opus_heeds_its_header_as_soundfile_does(at, content):
    file = with_opus_header(written(sound(9001, 3), "OGG", 48000, subtype="OPUS"), at, content)
    assert_reads_as(file, reference(file), OPUS)


def test_opus_of_unknown_input_rate_keeps_its_treble():
    file = written(sound(9001), "OGG", 48000, subtype="OPUS")
    assert_reads_as(with_opus_header(file, 12, bytes(4)), reference(file), OPUS)


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
@pytest.mark.parametrize(("channels", "level"), [(1, 0.985), (2, 0.93), (2, 0.985)])
def test_opus_at_bit_rates_that_change_its_mode(rate, channels, level):
    file = written(sound(2 * rate, channels), "OGG", rate, subtype="OPUS", compression_level=level)
    assert_reads_as(file, reference(file), OPUS_MODE_CHANGE)


def test_ffmpegs_alac_in_caf_gives_what_was_written():
    values = (sound(15_001, 2) * 32768).round() / 32768
    assert_reads_as(ffmpeg_written(values, "caf", "alac"), np.float32(values).T)


@pytest.mark.parametrize("milliseconds", ["2.5", "40", "60", "120"])
@pytest.mark.parametrize("vbr", ["on", "off"])
def test_opus_packets_of_any_length(milliseconds, vbr):
    file = ffmpeg_written(sound(13_000, 6), "ogg", "libopus", frame_duration=milliseconds, vbr=vbr)
    assert_reads_as(file, reference(file), OPUS)


@pytest.mark.parametrize(
    ("format", "codec", "tolerance"),
    [(format, "pcm_s16le", 0) for format in ("wav", "w64", "aiff", "caf")]
    + [(format, "pcm_s24be", 0) for format in ("aiff", "au", "caf")]
    + [("aiff", "pcm_f32be", 0), ("aiff", "adpcm_ima_qt", 0), ("caf", "pcm_mulaw", 0)]
    + [("wav", "adpcm_ms", 0), ("wav", "adpcm_ima_wav", 0), ("wav", "libmp3lame", LOSSY)]
    + [("ogg", "vorbis", LOSSY), ("ogg", "libopus", OPUS), ("mp2", "mp2", LOSSY)]
    + [("mp3", "libmp3lame", LOSSY)],
)
def test_what_ffmpeg_writes_is_read_as_soundfile_reads_it(format, codec, tolerance):
    file = ffmpeg_written(sound(15_001, 2), format, codec)
    assert_reads_as(file, reference(file), tolerance)


@pytest.mark.parametrize(
    ("format", "codec", "channels", "tolerance"),
    [("webm", "libopus", channels, OPUS) for channels in (1, 2, 3, 6, 8)]
    + [("webm", "vorbis", 2, LOSSY), ("matroska", "aac", 2, LOSSY), ("wav", "mp2", 2, 1e-4)]
    + [("matroska", codec, 2, 0) for codec in ("flac", "pcm_s16be", "pcm_s24le", "pcm_f32le")]
    + [("ogg", "flac", 1, 0), ("ogg", "flac", 6, 0)],
)
def test_what_soundfile_lacks_is_read_as_ffmpeg_reads_it(format, codec, channels, tolerance):
    file = ffmpeg_written(sound(15_001, channels), format, codec)
    assert_reads_as(file, ffmpeg_read(file), tolerance)
    for size in (30, len(file) // 2, len(file) - 2):
        assert_bad(file[:size])


@pytest.mark.parametrize("channels", [1, 2, 5, 6, 7])
def test_vorbis_in_webm_equals_ffmpeg(channels):
    file = remuxed([written(sound(15_001, channels), "OGG", 44100)], "webm")
    assert_reads_as(file, ffmpeg_read(file), LOSSY)


def element(id, *content, known=True):
    size = (1 << 56) + (sum(map(len, content)) if known else (1 << 56) - 1)
    return bytes.fromhex(id) + size.to_bytes(8, "big") + b"".join(content)


def live_matroska(*blocks):
    """16-bit mono in a segment and a cluster of unknown size, as a browser's recorder writes."""
    audio = element("e1", element("b5", struct.pack(">f", 8000)), element("6264", b"\x10"))
    entry = element("d7", b"\1"), element("83", b"\2"), element("86", b"A_PCM/INT/LIT"), audio
    info = element("1549a966", element("2ad7b1", struct.pack(">I", 10**6)))
    blocks = [element("a3", b"\x81\0\0" + block) for block in blocks]
    cluster = element("1f43b675", element("e7", b"\0"), *blocks, known=False)
    tracks = element("1654ae6b", element("ae", *entry))
    segment = element("18538067", info, tracks, cluster, known=False)
    return element("1a45dfa3", element("4282", b"matroska")) + segment


def test_live_matroska_is_read_with_any_lacing_up_to_its_last_whole_block():
    data = np.random.default_rng(0).bytes(900)
    lacings = [b"\x80", b"\x82\2\xff\x2d\x64", b"\x84\2", b"\x86\2\x41\x2c\x5f\x37"]
    file = live_matroska(*[lacing + data for lacing in lacings])
    wanted = ffmpeg_read(file)
    assert wanted.shape == (1, 1800)
    assert_reads_as(file, wanted)
    assert_reads_as(file + b"\xa3", wanted)
    assert_reads_as(file[:-100], wanted[:, :1350])
    assert_bad(file.replace(b"\0\xa3\1\0\0", b"\0\xa4\1\0\0", 1), "element at byte")


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (24000, 2), (32000, 1), (44100, 2)])
def test_mpeg_layer_2_equals_soundfile(rate, channels):
    file = ffmpeg_written(sound(15_001, channels), "mp2", "mp2", rate, b="96k")
    assert_reads_as(file, ffmpeg_read(file), 1e-4)
    # libsndfile guesses the length from the first frame, which falls short if others are smaller.
    wanted = reference(file)
    assert_same(decoded(file)[:, : wanted.shape[1]], wanted, LOSSY)


def test_mpeg_layer_1_equals_soundfile():
    """Nothing at hand encodes it, so these frames hold random samples of four bits."""
    rng, frames = np.random.default_rng(0), []
    for _ in range(20):
        scales = "".join(f"{scale:06b}" for scale in rng.integers(15, 40, 32))
        samples = "".join(f"{sample:04b}" for sample in rng.integers(0, 15, 384))
        bits = ("0011" * 32 + scales + samples).ljust(8 * 252, "0")
        frames.append(b"\xff\xff\x84\xc0" + int(bits, 2).to_bytes(252, "big"))
    file = b"".join(frames)
    assert_reads_as(file, reference(file), LOSSY)


def npy():
    np.save(file := io.BytesIO(), np.zeros(9))
    return file.getvalue()


def two_streams():
    return remuxed([written(sound(3000, seed=seed), "OGG") for seed in range(2)], "ogg")


def shortened():
    file = written(sound(900), "NIST")
    return file.replace(b"-s3 pcm", b"-s26 pcm,embedded-shorten-v2.00")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ffmpeg_written(sound(5000), "adts", "aac"), "raw AAC"),
        (lambda: ffmpeg_written(sound(5000), "ac3", "ac3"), "AC-3"),
        (lambda: ffmpeg_written(sound(5000), "wv", "wavpack"), "WavPack"),
        (lambda: ffmpeg_written(sound(5000), "matroska", "ac3"), "Matroska with A_AC3"),
        (lambda: ffmpeg_written(sound(5000), "avi", "libmp3lame"), "AVI"),
        (lambda: ffmpeg_written(sound(5000), "mpegts", "mp2"), "transport stream"),
        (lambda: ffmpeg_written(sound(5000), "mp4", "libopus"), "Opus inside MP4"),
        (lambda: ffmpeg_written(sound(5000), "mp2", "mp2", b="384k"), "mono MP2 at the non-st"),
        (two_streams, "several audio streams"),
        (shortened, "shorten.*\n.*sph2pipe"),
        (lambda: encoded(picture(9, 9)), r"an image.*\n.*decode_image"),
        (npy, r"NumPy.*\n.*decode_npy"),
        (lambda: b"<html>Not found</html>", 'no audio format.*"<html>Not found'),
        (lambda: (sound(90_000) * 40).astype("<i2")[99:].tobytes(), "raw samples"),
    ],
)
def test_other_kinds_of_file_are_named(make, words):
    with pytest.raises(fb.DataError, match=f"(?s){words}"):
        decoded(make())


@pytest.mark.parametrize(
    "make",
    [
        lambda: written(sound(900, 2), "W64", subtype="MS_ADPCM"),
        lambda: written(sound(900, 2), "WAV", subtype="IMA_ADPCM"),
        lambda: written(sound(900), "AIFF", subtype="GSM610"),
        lambda: written(sound(900), "AU", subtype="G723_40"),
        lambda: written(sound(900, 2), "CAF", subtype="ALAC_16"),
        lambda: written(sound(900), "NIST"),
        lambda: ffmpeg_written(sound(900, 3), "webm", "libopus"),
        lambda: remuxed([written(sound(900, 3), "OGG")], "webm"),
    ],
)
def test_a_changed_byte_gives_samples_or_a_plain_message(make):
    file, rng, messages = make(), np.random.default_rng(0), []
    for at in rng.integers(0, 600 if file[0] == 0x1A else 160, 60):
        spoilt = file[:at] + bytes([rng.choice([0, 1, 127, 255])]) + file[at + 1 :]
        try:
            run([spoilt], AUDIO.decode_audio(None, 1).fix_length(500), memory_limit="256MiB")
        except fb.DataError as error:
            messages.append(str(error))
    assert messages
    assert not [text for text in messages if re.search(r"Some\(|Err\(|[{}]|::|index out", text)]
