"""decode_audio against soundfile, whole and by the part."""

import struct

import numpy as np
import pytest

import flatbatch as fb
from support.audio import AUDIO, LOSSY, OPUS, assert_same, decoded, reference, run, sound, written
from support.files import SHARED, needs_shared_data
from support.loading import load

KINDS = ["WAV", "FLAC", "MP3", "OGG"]
REAL = SHARED / "public/audio"


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize(
    ("format", "subtype", "endian"),
    [("WAV", each, "LITTLE") for each in ("PCM_U8", "PCM_16", "PCM_32", "DOUBLE", "ULAW", "ALAW")]
    + [(each, "PCM_24", "FILE") for each in ("WAV", "WAVEX", "RF64", "FLAC")]
    + [("WAV", "PCM_24", "BIG"), ("WAV", "FLOAT", "BIG"), ("WAVEX", "FLOAT", "FILE")]
    + [("FLAC", "PCM_S8", "FILE"), ("FLAC", "PCM_16", "FILE")],
)
def test_lossless_audio_equals_soundfile(format, subtype, endian, channels):
    noise = np.random.default_rng(0).uniform(-1, 1, (5000, channels))
    values = np.concatenate([sound(13_001, channels), noise])
    file = written(values, format, subtype=subtype, endian=endian)
    assert_same(decoded(file), reference(file))


@pytest.mark.parametrize("level", [0, 0.5, 1])
@pytest.mark.parametrize("length", [1, 15, 4096, 20_000])
def test_flac_equals_soundfile_at_any_level_and_length(length, level):
    alike = sound(length, 1) + sound(length, 2, seed=1) * [0.01, 0.002]
    for values in (alike, alike[:, ::-1], (alike * 128).round() / 128):
        file = written(values, rate=12_345, compression_level=level)
        assert_same(decoded(file), reference(file))


@pytest.mark.parametrize(
    ("format", "rate", "channels"),
    [("MP3", 8000, 1), ("MP3", 22050, 2), ("MP3", 44100, 1), ("MP3", 48000, 2)]
    + [("OGG", rate, channels) for rate in (8000, 16000, 44100) for channels in (1, 2)],
)
def test_lossy_audio_has_soundfiles_length_and_values(format, rate, channels):
    for length in (700, 15_001):
        file = written(sound(length, channels), format, rate)
        assert_same(decoded(file), reference(file), LOSSY)


def box(name, *content):
    return struct.pack(">I4s", 8 + sum(map(len, content)), name) + b"".join(content)


def m4a(samples, delay):
    """Mono ALAC at 8 kHz whose packets of 256 samples are stored plain, with an edit list."""

    def table(name, *numbers):
        return box(name, struct.pack(f">{len(numbers) + 1}I", 0, *numbers))

    bits = [
        "0" * 22 + "1" + "".join(f"{int(x) & 0xFFFF:016b}" for x in block) + "111000000"
        for block in samples.reshape(-1, 256)
    ]
    packets = [int(each, 2).to_bytes(len(each) // 8, "big") for each in bits]
    count, start = len(packets), box(b"ftyp", b"M4A \0\0\0\0")
    cookie = struct.pack(">IIBBBBBBHIII", 0, 256, 0, 16, 40, 10, 14, 1, 255, 0, 0, 8000)
    entry = box(b"alac", struct.pack(">6xH8xHH4xI", 1, 1, 16, 8000 << 16), box(b"alac", cookie))
    tables = [
        box(b"stsd", struct.pack(">II", 0, 1), entry),
        table(b"stts", 1, count, 256),
        table(b"stsc", 1, 1, count, 1),
        table(b"stsz", len(packets[0]), count),
        table(b"stco", 1, len(start) + 8),
    ]
    media = [
        table(b"mdhd", 0, 0, 8000, len(samples), 0),
        box(b"hdlr", bytes(8), b"soun", bytes(13)),
        box(b"minf", table(b"smhd", 0), box(b"stbl", *tables)),
    ]
    edits = box(b"edts", table(b"elst", 1, len(samples) - delay, delay, 1 << 16))
    track = box(b"trak", table(b"tkhd", 0, 0, 1, *[0] * 17), edits, box(b"mdia", *media))
    header = table(b"mvhd", 0, 0, 8000, len(samples), *[0] * 20)
    return start + box(b"mdat", *packets) + box(b"moov", header, track)


def test_m4a_starts_where_its_edit_list_says():
    samples = (sound(2048)[:, 0] * 32767).astype(np.int16)
    wanted = samples[None, 300:] / np.float32(32768)
    assert_same(decoded(m4a(samples, 300)), wanted)
    middle = run([m4a(samples, 300)], AUDIO.decode_audio().fix_length(348, "center"))
    assert_same(middle[0], wanted[:, 700:1048])


# libsndfile cannot read these. FFmpeg gave their shapes, and their sums of place times
# squared value over the first nine tenths.
BY_FFMPEG = {
    "ietf_22_12_bit_per_sample.flac": (2, 218666, 1.352486e08),
    "ietf_45_no_total_number_of_samples_set.flac": (2, 336410, 7.207338e08),
    "rodio_RL.m4a": (2, 1208320, 5.085995e10),
    "tinytag_alac_silence.m4a": (2, 800, 0.0001221001),
    "tinytag_mpeg4_with_image.m4a": (1, 11264, 0.01075948),
}
TOLERANCES = {".mp3": LOSSY, ".ogg": LOSSY, ".opus": OPUS}


@needs_shared_data
@pytest.mark.parametrize("name", sorted(path.name for path in REAL.glob("*")))
def test_real_files_equal_their_reference(name):
    path = REAL / name
    file = path.read_bytes()
    got = decoded(file)
    if name in BY_FFMPEG:
        *shape, moment = BY_FFMPEG[name]
        assert got.shape == tuple(shape)
        own = (np.float64(got) ** 2 * np.arange(shape[1]))[:, : shape[1] * 9 // 10].sum()
        assert own == pytest.approx(moment, rel=1e-5)
    else:
        assert_same(got, reference(file), TOLERANCES.get(path.suffix, 0))
    third = max(got.shape[1] // 3, 1)
    start = (got.shape[1] - third) // 2
    middle = run([file], AUDIO.decode_audio().fix_length(third, "center"))
    assert_same(middle[0], got[:, start : start + third])


@pytest.mark.parametrize("arguments", [(), (16000,), (48000, 1), (None, 1)])
@pytest.mark.parametrize(
    ("format", "rate"), [(each, 44100) for each in KINDS] + [("MP3", 8000), ("MP3", 24000)]
)
def test_a_crop_has_the_values_of_the_whole(format, rate, arguments):
    file, clip = written(sound(30_000, 2), format, rate), AUDIO.decode_audio(*arguments)
    whole = decoded(file, *arguments)
    places = np.broadcast_to(np.arange(whole.shape[1]), (24, whole.shape[1]))
    for samples in (700, whole.shape[1] - 1):
        crops = run([file] * 24, clip.fix_length(samples))
        # One column's draws are the same whatever it crops.
        kept = load(fb.from_columns({"x": places}), fb.field("x").fix_length(samples))
        assert len(set(kept[:, 0])) > 1
        assert_same(crops, whole[:, kept].transpose(1, 0, 2))
    longer = run([file], clip.fix_length(whole.shape[1] + 5))
    assert_same(longer[0], np.pad(whole, [(0, 0), (0, 5)]))


def test_a_second_clip_follows_the_crop():
    clean = sound(9000)
    data = {"audio": [written(clean)] * 8, "noisy": [written(clean[::-1], "WAV")] * 8}
    crop = AUDIO.decode_audio().fix_length(50)
    places = load(fb.from_columns({"x": [np.arange(9000)] * 8}), fb.field("x").fix_length(50))
    got = load(fb.from_columns(data), (crop, fb.field("noisy").decode_audio().follow(crop)))
    for column, [file, *_] in zip(got, data.values(), strict=True):
        assert_same(column[:, 0], reference(file)[0, places])


def test_any_op_may_follow_and_share_a_decode():
    file, clip = written(sound(3000, 2)), AUDIO.decode_audio()
    columns = (
        clip,
        clip.random_gain(0),
        clip.fix_length(1, "start", 0),
        clip.fix_length(9, "start"),
    )
    whole, same, left, start = (column[0] for column in run([file], columns))
    assert_same(whole, reference(file))
    assert_same(same, whole)
    assert_same(left, whole[:1])
    assert_same(start, whole[:, :9])


@pytest.mark.parametrize(
    ("stored", "rate"),
    [(44100, 16000), (48000, 16000), (8000, 44100), (22050, 24000), (8001, 8000)],
)
def test_resampling_keeps_tones_in_place_and_drops_those_too_high(stored, rate):
    def tones(rate, length, shares):
        hertz = np.multiply(shares, nyquist)
        return np.sin(2 * np.pi * hertz * np.arange(length)[:, None] / rate).sum(1) / 4

    nyquist, length = min(stored, rate) / 2, 20_001
    too_high = [1.01] if stored > 1.1 * rate else []
    values = tones(stored, length, [0.03, 0.5, 0.88, *too_high])
    [got] = decoded(written(values, "WAV", stored, subtype="FLOAT"), rate)
    assert len(got) == -(-length * rate // stored)
    edge = len(got) // 4
    assert np.abs(got - tones(rate, len(got), [0.03, 0.5, 0.88]))[edge:-edge].max() < 1e-4


def test_channels_are_averaged_or_repeated():
    mono, three = written(sound(900)), written(sound(900, 3))
    assert_same(decoded(three, None, 1), reference(three).mean(0, keepdims=True), 1e-7)
    assert_same(decoded(mono, None, 2), reference(mono).repeat(2, 0))
    with pytest.raises(fb.DataError, match="3 channels cannot be mixed into 2"):
        decoded(three, None, 2)


def test_the_first_clips_decide_the_layout():
    mono, stereo = written(sound(50)), written(sound(60, 2))
    fixed = AUDIO.decode_audio(16000).fix_length(55)
    assert run([mono] * 3, fixed).shape == (3, 1, 55)
    assert run([mono, stereo], fixed).shapes.tolist() == [[1, 55], [2, 55]]
    assert run([mono, written(sound(70))], AUDIO.decode_audio().pad_to()).shape == (2, 1, 70)
    late = [mono] * 32 + [stereo]
    assert run(late, AUDIO.decode_audio())[32].shape == (2, 60)
    for expr in (fixed, AUDIO.decode_audio().random_gain(1)):
        with pytest.raises(fb.DataError, match=r"(?s)record 32.*is 2, but 1.*number of channels"):
            run(late, expr)


@pytest.mark.parametrize("format", KINDS)
def test_tags_around_the_audio_change_nothing(format):
    file = written(sound(9000), format)
    before, after = b"ID3\3\0\0\0\0\1\0" + bytes(128), b"TAG" + b"\xff" * 125
    for tagged in (before + file + after, file + b"other bytes"):
        assert_same(decoded(tagged), decoded(file))


def test_files_written_to_a_pipe_are_read_to_their_end():
    wav, flac = written(sound(9000), "WAV"), written(sound(9000))
    for size in (0xFFFFFFFF, 0x7FFFF000):
        assert_same(decoded(wav[:40] + struct.pack("<I", size) + wav[44:]), reference(wav))
    unknown = flac[:22] + bytes(4) + flac[26:]
    assert_same(decoded(unknown), reference(flac))
    with pytest.raises(fb.DataError, match="cut short"):
        decoded(unknown[:-9])


def example(format):
    return m4a(np.arange(2048), 0) if format == "M4A" else written(sound(40_000), format)


@pytest.mark.parametrize("format", [*KINDS, "M4A"])
def test_a_cut_file_is_bad_wherever_the_crop_falls(format):
    file = example(format)
    for size in (20, 60, len(file) // 2, len(file) * 9 // 10, len(file) - 1):
        with pytest.raises(fb.DataError, match=r"record 0.*cut short"):
            run([file[:size]], AUDIO.decode_audio().fix_length(10, "start"))


@pytest.mark.parametrize(("format", "lost"), [("FLAC", 1), ("OGG", 1), ("MP3", 1500)])
def test_damage_is_found_outside_the_crop_too(format, lost):
    file = example(format)
    for at in range(len(file) // 2, len(file) - 2000, 1009):
        spoilt = file[:at] + bytes(x ^ 4 for x in file[at : at + lost]) + file[at + lost :]
        with pytest.raises(fb.DataError, match="damaged"):
            run([spoilt], AUDIO.decode_audio().fix_length(10, "start"))


@pytest.mark.parametrize("format", [*KINDS, "M4A"])
def test_any_changed_byte_gives_samples_or_a_bad_record(format):
    file = m4a(np.arange(256), 0) if format == "M4A" else written(sound(900), format)
    rng, files = np.random.default_rng(0), []
    for at in rng.integers(0, min(len(file), 150 if format == "WAV" else 9999), 150):
        files += [file[:at] + bytes([rng.choice([0, 1, 127, 255])]) + file[at + 1 :], file]
    clip = AUDIO.decode_audio(None, 1).fix_length(500)
    with pytest.warns(match="record"):
        assert len(run([*files, b"", file], clip, on_error="skip", max_error_rate=1)) == 302


def test_a_tiny_file_that_claims_hours_is_bad_and_not_large():
    wav, flac, mp3 = (written(sound(900), format) for format in KINDS[:3])
    count = mp3.index(b"Xing") + 8
    for file, at in [(wav, 40), (flac, 22), (mp3, count)]:
        with pytest.raises(fb.DataError, match="cut short"):
            run(
                [file[:at] + b"\x70" * 4 + file[at + 4 :]],
                AUDIO.decode_audio(),
                memory_limit="16MiB",
            )


def test_a_long_clip_needs_memory_only_for_what_is_kept():
    file = written(np.zeros(16000 * 600, np.int16), compression_level=0)
    with pytest.raises(fb.MemoryLimitError, match="memory_limit"):
        run([file], AUDIO.decode_audio(), memory_limit="16MiB")
    crop = AUDIO.decode_audio(8000).fix_length(8000)
    pair = run([file], (crop, AUDIO.decode_audio(8000).follow(crop)), memory_limit="16MiB")
    assert_same(np.array(pair), np.zeros((2, 1, 1, 8000), np.float32))


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        (AUDIO.decode_audio(16), "sample_rate must be"),
        (AUDIO.decode_audio(channels=0), "channels must be"),
        (AUDIO.decode_audio().decode_audio(), "takes bytes"),
        (AUDIO.fix_length(5), r"Put decode_audio\(\)"),
    ],
)
def test_wrong_arguments_are_refused_at_once(expr, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(fb.from_columns({"audio": [b"x"]}), expr)
