"""`decode_audio` with an offset and a duration."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import flatbatch as fb
from support.audio import AUDIO, assert_same, ffmpeg_written, reference, run, sound, written
from support.files import write_files
from support.loading import load

RATE = 16000
FILE = fb.field("audio_filepath").read_file()
SEGMENT = FILE.decode_audio(offset="offset", duration="duration")
SOUND = sound(8 * RATE, 2)
# The start, an ordinary segment, one across a silence, one sample, and the end.
TIMES = [(0, 0.3), (1.2345, 0.777), (2.5, 2), (5.00003, 1 / RATE), (7.5, 0.5)]


def manifest(folder, files, lines):
    text = "\n".join(map(json.dumps, lines)).encode()
    return fb.open(write_files(folder, files | {"manifest.json": text}) / "manifest.json")


def segments_of(folder, file, times):
    lines = [{"audio_filepath": "a", "offset": at, "duration": span} for at, span in times]
    return manifest(folder, {"a": file}, lines)


def cut(whole, offset, duration, rate=RATE):
    return whole[:, int(offset * rate + 0.5) :][:, : int(duration * rate + 0.5)]


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def with_block(flac, kind, content):
    """A FLAC file with one more block after its first."""
    return flac[:42] + bytes([kind]) + len(content).to_bytes(3, "big") + content + flac[42:]


def with_seek_table(flac):
    """It has a point for the first frame and for a placeholder."""
    return with_block(flac, 3, struct.pack(">QQH", 0, 0, 4096) + b"\xff" * 8 + bytes(10))


def with_chunk(wav, size):
    return wav[:12] + b"JUNK" + struct.pack("<I", size) + bytes(size) + wav[12:]


ID3 = b"ID3\x03\0\0\0\0\x7f\x7f" + bytes(16383)
FORMATS = {
    "flac": lambda: written(SOUND),
    "flac with a seek table": lambda: with_seek_table(written(SOUND)),
    "flac with a picture and tags": lambda: (
        ID3 + with_block(written(SOUND), 6, bytes(70_000)) + b"TAG" + bytes(125)
    ),
    "flac with junk after it": lambda: written(SOUND) + b"junk" * 9000,
    "flac of no stated length": lambda: ffmpeg_written(SOUND, "flac", "flac", RATE, piped=True),
    "flac of 24 bits": lambda: written(SOUND, subtype="PCM_24"),
    "wav": lambda: written(SOUND, "WAV"),
    "wav with a long header": lambda: with_chunk(written(SOUND, "WAV", subtype="PCM_24"), 9000),
    "wav with a huge header": lambda: with_chunk(written(SOUND, "WAV"), 300_000),
    "wav from a pipe": lambda: ffmpeg_written(SOUND, "wav", "pcm_s16le", RATE, piped=True),
    "caf": lambda: written(np.tile(SOUND, 2), "CAF", subtype="ALAW"),
    "ima": lambda: written(np.vstack([SOUND, SOUND]), "WAV", subtype="IMA_ADPCM"),
    "gsm": lambda: written(SOUND[:, :1], "WAV", subtype="GSM610"),
    "rf64": lambda: written(SOUND, "RF64", subtype="FLOAT"),
    "w64": lambda: written(SOUND, "W64"),
    "aiff": lambda: written(SOUND, "AIFF"),
    "au": lambda: written(SOUND, "AU"),
    "sphere": lambda: written(SOUND, "NIST"),
    "alac": lambda: written(SOUND, "CAF", subtype="ALAC_16"),
    "mp3": lambda: ffmpeg_written(SOUND, "mp3", "libmp3lame", RATE, b="160k"),
    "vorbis": lambda: written(SOUND, "OGG"),
    "opus": lambda: written(SOUND[:, :1], "OGG", subtype="OPUS"),
    "aac": lambda: ffmpeg_written(SOUND[:, :1], "mp4", "aac", RATE),
    "flac in matroska": lambda: ffmpeg_written(SOUND, "matroska", "flac", RATE),
}


@pytest.mark.parametrize("format", FORMATS)
def test_a_segment_has_exactly_the_samples_of_the_whole(format, tmp_path):
    file = FORMATS[format]()
    data = segments_of(tmp_path, file, TIMES)
    for rate, channels in (None, None), (11025, 1):
        whole = run([file], AUDIO.decode_audio(rate, channels))[0]
        clips = load(data, FILE.decode_audio(rate, channels, "offset", "duration"))
        for clip, times in zip(clips, TIMES, strict=True):
            assert_same(clip, cut(whole, *times, rate or RATE))
        held = run([file], AUDIO.decode_audio(rate, channels, *TIMES[1]))
        assert_same(held[0], clips[1])


@pytest.fixture(scope="module")
def long():
    """Five minutes, in which loud noise and digital silence make a FLAC's bit rate uneven."""
    values = np.random.default_rng(0).integers(-3000, 3000, (300 * RATE, 1), np.int16)
    values[20 * RATE : 150 * RATE] = 0
    values[150 * RATE : 200 * RATE] //= 1000
    flac = written(values)
    files = {"flac": flac, "table": with_seek_table(flac), "wav": written(values, "WAV")}
    return np.float32(values.T / 32768), files


@pytest.mark.parametrize("format", ["flac", "table", "wav"])
@pytest.mark.parametrize("io_threads", [0, 2])
def test_only_the_segment_is_read(long, format, io_threads, tmp_path):
    whole, file = long[0], long[1][format]
    times = [(at, 1) for at in np.random.default_rng(0).uniform(0, 299, 60).round(2).tolist()]
    data, before = segments_of(tmp_path, file, times), bytes_read()
    clips = load(data, SEGMENT, io_threads=io_threads, prefetch=0)
    # The 32 first records are also opened to learn their channels.
    assert (bytes_read() - before) / len(times) < (60_000 if format == "wav" else 250_000)
    for clip, own in zip(clips, times, strict=True):
        assert_same(clip, cut(whole, *own))


def test_only_a_part_is_read_in_folders_in_joined_datasets_for_a_key_and_of_noise(long, tmp_path):
    whole, files = long
    plain = fb.open(write_files(tmp_path / "a", {"1.flac": files["flac"], "2.wav": files["wav"]}))
    metadata = {"1.flac": files["flac"], "metadata.csv": b"file_name,start\n1.flac,250"}
    described = fb.open(write_files(tmp_path / "b", metadata))
    paired = fb.open(tmp_path / "b", metadata=False, sidecars={"other": "../a/*.flac"})
    before, clip = bytes_read(), AUDIO.decode_audio(RATE, 1, offset=250, duration=1)
    for data, column in [
        (plain, clip),
        (fb.concat([plain, plain]), clip),
        (described, AUDIO.decode_audio(offset="start", duration=1)),
        (paired, fb.field("other").decode_audio(offset=250, duration=1)),
        (plain, fb.random_record(described).field("audio").decode_audio(offset=250, duration=1)),
    ]:
        for own in load(data, column, prefetch=0):
            assert_same(own, cut(whole, 250, 1))
    noise = fb.random_record(plain).field("audio").decode_audio(RATE, 1)
    load(plain, clip.add_noise(noise, 0), prefetch=0)
    by_length = fb.LengthBatcher(AUDIO.decode_audio(offset=0), max_total=whole.size)
    assert len(fb.Loader(plain, "_index", 2, batcher=by_length)) == 2
    assert bytes_read() - before < len(files["flac"])


def test_only_a_part_is_fetched_from_a_bucket(long, bucket):
    whole, files = long
    server = bucket({"long.wav": files["wav"]})
    data = fb.from_columns({"audio_filepath": ["s3://b/long.wav"]})
    assert_same(load(data, FILE.decode_audio(RATE, 1, 250, 1), prefetch=0)[0], cut(whole, 250, 1))
    fetches = [request for request in server.log if request.method == "GET"]
    assert fetches and all("Range" in request.headers for request in fetches)


def test_a_file_that_is_a_column_too_is_read_whole(long, tmp_path):
    whole, files = long
    data = segments_of(tmp_path, files["flac"], [(3, 1)])
    clips, raw, size = load(data, (SEGMENT, FILE, FILE.cast("uint8").shape()))
    assert_same(clips[0], cut(whole, 3, 1))
    assert raw[0] == files["flac"] and size[0] == len(files["flac"])


def test_no_file_stays_open(long, tmp_path):
    data = segments_of(tmp_path, long[1]["flac"], [(3, 1), (400, 1)] * 20)
    with pytest.warns(match="skipped"):
        load(data, SEGMENT, on_error="skip", max_error_rate=1, prefetch=0)
    links = [Path(f"/proc/self/fd/{name}").resolve() for name in os.listdir("/proc/self/fd")]
    assert tmp_path / "a" not in links


def test_a_nemo_manifest_opens_as_it_is(tmp_path):
    file = written(SOUND)
    lines = [
        {"audio_filepath": str(tmp_path / "a.flac"), "duration": 8, "text": "whole"},
        {"audio_filepath": "a.flac", "offset": 2, "duration": 1.5, "text": "part"},
        {"audio_filepath": "a.flac", "offset": 6.5, "duration": None, "text": "rest"},
    ]
    data, whole = manifest(tmp_path, {"a.flac": file}, lines), reference(file)
    wanted = [whole, cut(whole, 2, 1.5), cut(whole, 6.5, 9)]
    ops = [{"op": "read_file"}, {"op": "decode_audio", "offset": "offset", "duration": "duration"}]
    spec = {"columns": {"clip": {"field": "audio_filepath", "ops": ops}}, "batch_size": 3}
    from_spec = next(iter(fb.Loader.from_json(json.dumps(spec), data, tensors="numpy")))["clip"]
    computed = FILE.decode_audio(offset=fb.field("offset").cast("float32"), duration="duration")
    for clips in load(data, SEGMENT), from_spec, load(data, computed), load(data, SEGMENT.cache()):
        for clip, own in zip(clips, wanted, strict=True):
            assert_same(clip, own)
    assert repr(SEGMENT).endswith(".decode_audio(offset='offset', duration='duration')")


def test_offsets_that_are_all_null_or_nan_are_the_start(tmp_path):
    file = written(SOUND)
    nans = fb.from_columns({"audio": [file], "offset": np.array([np.nan])})
    for data, start in (segments_of(tmp_path, file, [(None, 1)]), FILE), (nans, AUDIO):
        clips = load(data, start.decode_audio(offset="offset", duration=1))
        assert_same(clips[0], reference(file)[:, :RATE])


def test_cached_segments_of_one_file_are_kept_apart(tmp_path):
    file = written(SOUND)
    data = fb.open(write_files(tmp_path, {"a.flac": file}))
    for offset in 1, 2, 1:
        clips = load(data, AUDIO.decode_audio(offset=offset, duration=1).cache())
        assert_same(clips[0], cut(reference(file), offset, 1))


def test_a_crop_of_a_segment_ends_where_the_segment_does():
    file = written(SOUND)
    clip = AUDIO.decode_audio(offset=1, duration=1)
    middle, padded = run([file], (clip.fix_length(RATE // 2, "center"), clip.fix_length(2 * RATE)))
    assert_same(middle[0], cut(reference(file), 1.25, 0.5))
    assert_same(padded[0], np.pad(cut(reference(file), 1, 1), ((0, 0), (0, RATE))))


def test_a_rounded_duration_may_pass_the_end_a_little():
    file = written(SOUND)
    assert_same(run([file], AUDIO.decode_audio(None, None, 7, 1.1))[0], reference(file)[:, -RATE:])
    with pytest.raises(fb.DataError, match=r"ends at 8 s(.|\n)*fix_length"):
        run([file], AUDIO.decode_audio(duration=30))


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ((7, 1.2), "its segment is from 7 to 8.2 s, but the file ends at 8 s"),
        ((8, 0.01), "its segment is from 8 to 8.01 s"),
        ((9000, None), "its segment begins at 9000 s"),
        ((-1, 1), "offset must be 0 seconds or more, not -1"),
        ((1, 0), "duration must be more than 0 seconds, not 0"),
        (("1:30", 1), 'its offset is the text "1:30"'),
    ],
)
def test_a_segment_that_the_file_lacks_is_a_bad_record(times, words, tmp_path):
    with pytest.raises(fb.DataError, match=f"data row 1.*{tmp_path}/a.*{words}"):
        load(segments_of(tmp_path, written(SOUND), [times]), SEGMENT)


@pytest.mark.parametrize("format", ["flac", "wav"])
def test_a_cut_file_is_a_bad_record_wherever_the_segment_lies(long, format, tmp_path):
    data = segments_of(tmp_path, long[1][format][:1_000_001], [(1, 1)])
    with pytest.raises(fb.DataError, match=f"{tmp_path}/a.*cut short"):
        load(data, SEGMENT)


def test_damage_spoils_only_the_segments_that_it_lies_in(long, tmp_path):
    file = bytearray(long[1]["flac"])
    file[100_000] ^= 1
    data = segments_of(tmp_path, file, [(250, 1), (2, 4)])
    assert_same(load(data.select([0]), SEGMENT)[0], cut(long[0], 250, 1))
    with pytest.raises(fb.DataError, match=rf"op 2 \(decode_audio\).*{tmp_path}/a.*damaged"):
        load(data, SEGMENT.random_gain(1))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"offset": -1}, "offset must be 0 seconds or more"),
        ({"duration": 0}, "duration must be more than 0"),
        ({"offset": "start"}, 'there is no field "start"'),
        ({"offset": "audio"}, "its offset is bytes, not a number"),
        ({"duration": [1, 2]}, "expected a number, a field's name or an expression"),
    ],
)
def test_wrong_arguments_are_refused(arguments, words):
    with pytest.raises(fb.SpecError, match=words):
        run([b""], AUDIO.decode_audio(**arguments))
