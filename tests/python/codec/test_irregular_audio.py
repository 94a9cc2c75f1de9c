"""Files with unfinished headers, junk or gaps give the same audio as well-formed ones."""

import io
import struct

import numpy as np
import pytest
import soundfile

from support.audio import (
    LOSSY,
    OPUS,
    assert_bad,
    assert_reads_as,
    assert_same,
    decoded,
    ffmpeg_read,
    ffmpeg_written,
    ogg_pages,
    patched_page,
    reference,
    sound,
    written,
)

ID3V2 = b"ID3\3\0\0\0\0\1\0" + bytes(128)
ID3V1 = b"TAG" + b"\xff" * 125
LIST = b"LIST\x0e\0\0\0INFOINAM\2\0\0\0a\0"
JUNK = np.random.default_rng(1).bytes(3001)


def ape_tag():
    item = struct.pack("<II", 5, 0) + b"Title\0a\xff\xfb\x90d"
    ends = [struct.pack("<IIII8x", 2000, len(item) + 32, 1, flags << 29) for flags in (5, 4)]
    return b"APETAGEX" + ends[0] + item + b"APETAGEX" + ends[1]


def patched(file, at, layout, number):
    return file[:at] + struct.pack(layout, number) + file[at + struct.calcsize(layout) :]


def with_sizes(wav, whole, data):
    return patched(patched(wav, 4, "<I", whole % 2**32), wav.index(b"data") + 4, "<I", data)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT", "MS_ADPCM"])
@pytest.mark.parametrize(
    ("whole", "data"),
    [(size, size) for size in (0, 0x7FFFFFFF, 0xFFFFFFFF, 0xFFFFFFFE)]
    + [(size + 36, size) for size in (0, 0x7FFFF000, 0x7FFFEFFC, 0x80000000, 0x7FFF0000)]
    + [(8, 0), (0xFFFFFFFF, 0), (0x7FFFFFFF, 0x7FFFFFDB), (0xFFFFFFFF, 0xFFFFFFDB)],
)
def test_a_wav_with_placeholder_sizes_is_read_to_its_last_whole_frame(whole, data, subtype):
    tidy = written(sound(3000, 2), "WAV", subtype=subtype)
    for tail in (b"", b"\1\2\3", LIST, ID3V1):
        assert_same(decoded(with_sizes(tidy, whole, data) + tail), reference(tidy))


@pytest.mark.parametrize(
    ("format", "marker", "offset", "layout", "sizes"),
    [
        ("AIFF", b"SSND", 4, ">I", [0, 8, 0x7F000008, 0xFFFFFFFF]),
        ("AU", b".snd", 8, ">I", [0, 0xFFFFFFFF]),
        ("CAF", b"data", 4, ">q", [-1, 4]),
        ("W64", b"data", 16, "<q", [-1, 0, 24, 2**63 - 1]),
        ("RF64", b"ds64", 16, "<q", [-1, 0]),
        ("NIST", b"sample_count", 16, "4s", [b"0   "]),
    ],
)
def test_other_headers_that_were_never_finished(format, marker, offset, layout, sizes):
    tidy = written(sound(3000, 2), format)
    for size in sizes:
        file = patched(tidy, tidy.index(marker) + offset, layout, size)
        assert_same(decoded(file + b"\1"), reference(tidy))


@pytest.mark.parametrize(
    ("format", "codec"),
    [(format, "pcm_s16le") for format in ("wav", "w64", "caf", "matroska")]
    + [("aiff", "pcm_s16be"), ("au", "pcm_s16be"), ("flac", "flac"), ("ogg", "flac")],
)
def test_what_ffmpeg_writes_to_a_pipe(format, codec):
    values = (sound(9001, 2) * 32768).round() / 32768
    assert_reads_as(ffmpeg_written(values, format, codec, piped=True), np.float32(values).T)


class Unseekable(io.BytesIO):
    def seek(self, *_):
        return self.tell()


@pytest.mark.parametrize("format", ["WAV", "W64", "CAF", "AIFF", "AU"])
def test_the_headers_that_libsndfile_repeats_in_a_pipe_are_not_audio(format):
    soundfile.write(file := Unseekable(), sound(3000, 2), 16000, format=format)
    assert_reads_as(file.getvalue(), reference(written(sound(3000, 2), format)))


def test_live_webm():
    file = ffmpeg_written(sound(30_000), "webm", "libopus", piped=True, muxer={"live": "1"})
    assert_reads_as(file, ffmpeg_read(file), OPUS)
    assert_bad(file[:-200])
    assert_bad(file + file, "joined end to end")


def test_wrong_sizes_and_odd_chunks_in_a_wav():
    tidy = written(sound(3001), "WAV", subtype="PCM_U8")
    start, fmt, data, odd = tidy[:12], tidy[12:36], tidy[36:], b"odd \3\0\0\0abc"
    files = [patched(tidy, 4, "<I", size) for size in (0, 36, len(tidy), 10**9)]
    files += [start + odd + pad + fmt + odd + pad + data for pad in (b"", b"\0", b" ")]
    files += [tidy[:-1], tidy[:-1] + LIST, tidy + LIST[:-3], start + data + fmt]
    files += [with_sizes(tidy[:-1], len(tidy) - 9, len(tidy) - 9)]
    files += [tidy + b"id3 \0\0\2\0" + b"x" * 2**17, tidy + bytes(2**17)]
    for file in files:
        assert_same(decoded(file), reference(tidy))


def test_an_empty_wav_is_empty_whatever_chunks_follow():
    assert decoded(written(np.zeros((0, 2)), "WAV") + LIST).shape == (2, 0)


@pytest.mark.parametrize("format", ["WAV", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "OGG"])
def test_tags_and_junk_are_not_audio(format):
    tidy = written(sound(3000), format)
    wanted = decoded(tidy)
    for tail in (JUNK, ID3V2, ape_tag() + ID3V1, bytes(500)):
        assert_same(decoded(ID3V2 + tidy + tail), wanted)


def test_audio_that_a_header_leaves_out_is_never_lost_in_silence():
    wav, flac = written(sound(40_000), "WAV"), written(sound(40_000))
    assert_bad(with_sizes(wav, 4036, 4000), "76000 more follow")
    assert_bad(wav + wav, "joined end to end")
    assert_bad(flac + flac, "joined end to end")
    assert_reads_as(patched(flac, 22, ">I", 4096), reference(flac))


@pytest.mark.parametrize("subtype", ["IMA_ADPCM", "MS_ADPCM"])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_short_last_block_of_adpcm_gives_the_samples_that_it_has(subtype, channels):
    tidy = written(sound(3000, channels), "WAV", subtype=subtype)
    file = tidy[: -100 * channels]
    file = with_sizes(file, len(file) - 8, len(file) - file.index(b"data") - 8)
    assert_reads_as(file, reference(tidy)[:, :-200])


def test_flac_with_no_total_may_have_junk_after_it():
    tidy = written(sound(9000))
    for tail in (JUNK, ID3V1):
        assert_reads_as(patched(tidy, 22, ">I", 0) + tail, reference(tidy))


def long_ogg(subtype, seed=0):
    values = np.random.default_rng(seed).normal(0, 0.1, (36_000, 1))
    return written(values, "OGG", 8000, subtype=subtype, compression_level=0.5)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_that_stops_between_pages_is_a_stream_and_inside_one_is_cut(subtype):
    *pages, last = ogg_pages(tidy := long_ogg(subtype))
    stopped, ended = b"".join(pages), b"".join([*pages[:-1], patched_page(pages[-1], 5, b"\4")])
    for file, twin in [(stopped, ended), (stopped + patched_page(last, 5, b"\0"), tidy)]:
        assert_reads_as(file, reference(twin), OPUS)
        assert_same(decoded(file + ID3V1), decoded(file))
    for tail in (last[:2], last[:-1], b"x" + last[1:], bytes(len(last))):
        assert_bad(stopped + tail)
    assert_bad(b"".join(pages[:2]))


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_may_lack_pages_only_at_the_start_of_a_broadcast(subtype):
    pages = ogg_pages(long_ogg(subtype))
    late = pages[:2] + pages[3:-1]
    # libsndfile wants the pages numbered in turn, and Opus's positions to begin at 0.
    granules = [struct.unpack_from("<q", page, 6)[0] for page in [pages[2], *late]]
    origin, tidy = granules[0] if subtype == "OPUS" else 0, b""
    for number, (page, granule) in enumerate(zip(late, granules[1:], strict=True)):
        tidy += patched_page(
            page, 6, struct.pack("<q4sI", max(granule - origin, 0), page[14:18], number)
        )
    assert_reads_as(b"".join(late), reference(tidy), OPUS)
    for lost in range(1, len(pages) - 1):
        assert_bad(b"".join(pages[:lost] + pages[lost + 1 :]))
    assert_same(decoded(b"junk".join(pages)), decoded(b"".join(pages)))


def test_all_links_of_a_chained_ogg_are_read():
    kinds = enumerate(["VORBIS", "OPUS", "VORBIS"])
    links = [written(sound(3000 + seed, 2, seed), "OGG", subtype=kind) for seed, kind in kinds]
    wanted = np.concatenate([reference(link) for link in links], 1)
    for between in (b"", ID3V1):
        assert_reads_as(between.join(links), wanted, OPUS)
    assert_bad(b"".join(links)[:-5])
    assert_bad(links[0] + b"x" + links[1][1:])
    assert_bad(links[0] + written(sound(900), "OGG"), "differ in rate or channels")


def test_other_streams_beside_oggs_audio_are_passed_over():
    tidy = written(sound(3000), "OGG")
    first, *others = ogg_pages(tidy)
    other = patched_page(patched_page(first, 14, b"skel"), 28, b"fishead\0")
    assert_same(decoded(b"".join([other, first, *others])), decoded(tidy))


def broadcast_mp3(rate=48000, channels=2):
    """Frames of one size, with nothing that tells their number."""
    bare = {"write_xing": "0", "id3v2_version": "0"}
    return ffmpeg_written(sound(30_000, channels), "mp3", "libmp3lame", rate, muxer=bare, b="64k")


@pytest.mark.parametrize(("rate", "channels", "frame"), [(48000, 2, 192), (16000, 1, 288)])
def test_an_mp3_captured_from_a_stream_gives_its_whole_frames(rate, channels, frame):
    stream = broadcast_mp3(rate, channels)
    for first in (1, 4, 7):
        wanted = reference(stream[first * frame : 22 * frame])
        assert_reads_as(stream[first * frame - 50 : 22 * frame + 70], wanted, LOSSY)


def test_junk_and_tags_in_an_mp3():
    counted, stream = written(sound(20_000), "MP3"), broadcast_mp3()
    for tidy in (counted, stream):
        wanted = decoded(tidy)
        for file in (JUNK * 4 + tidy + JUNK, ID3V2 + bytes(99) + tidy + ape_tag() + ID3V1):
            assert_same(decoded(file), wanted)
    for tag in (ape_tag(), ID3V1 + ID3V2):
        assert_same(decoded(stream[:1920] + tag + stream[1920:]), decoded(stream))
    # Only a stated number of frames shows that junk stands in place of none.
    at = counted.index(counted[:2], len(counted) // 2)
    assert_same(decoded(counted[:at] + JUNK + counted[at:]), decoded(counted))
    assert_bad(stream[:1920] + JUNK + stream[1920:], "gap")
    assert_bad(stream + broadcast_mp3(16000), "rate or channels change")
