"""Audio files from libsndfile's and FFmpeg's writers, and the samples that their readers decode."""

import io
import struct

import av
import numpy as np
import pytest
import soundfile

import flatbatch as fb
from support.loading import load

AUDIO = fb.field("audio")
LOSSY = 1e-5
OPUS = 1e-5
# Versions of libopus differ for 5 ms where a stream changes between speech and music coding.
OPUS_MODE_CHANGE = 5e-3


def sound(length, channels=1, seed=0):
    """Tones and noise that swell and fade, with a click and a silence: ``[samples, channels]``."""
    rng, time = np.random.default_rng(seed), np.arange(length)[:, None]
    tones = np.sin(time * 0.05) + np.sin(time * rng.uniform(0.01, 0.6, channels))
    values = (tones + rng.normal(0, 0.05, tones.shape)) * np.sin(time / 3000) * 0.3
    values[length // 3 : length // 2] = 0
    values[length // 2 : length // 2 + 1] = 0.9
    return values


def written(values, format="FLAC", rate=16000, **options):
    file = io.BytesIO()
    soundfile.write(file, values, rate, format=format, **options)
    return file.getvalue()


def reference(file):
    return soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)[0].T


def run(files, columns, **options):
    return load(fb.from_columns({"audio": files}), columns, **options)


def decoded(file, *arguments):
    return run([file], AUDIO.decode_audio(*arguments))[0]


def assert_same(got, wanted, tolerance=0):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, strict=True)


def assert_reads_as(file, wanted, tolerance=0):
    """The file decodes to these values, and a crop is exactly a slice of the whole."""
    whole = decoded(file)
    assert_same(whole, wanted, tolerance)
    for samples in (whole.shape[1] // 7 + 1, whole.shape[1] // 2 + 1):
        start = (whole.shape[1] - samples) // 2
        crop = run([file], AUDIO.decode_audio().fix_length(samples, "center"))
        assert_same(crop[0], whole[:, start : start + samples])


def assert_bad(file, words="cut short"):
    """It is a bad record even if only its start is wanted."""
    with pytest.raises(fb.DataError, match=f"record 0.*{words}"):
        run([file], AUDIO.decode_audio().fix_length(10, "start"))


class Pipe:
    """An output that cannot seek."""

    def __init__(self, file):
        self.write = file.write


def ffmpeg_written(values, format, codec, rate=48000, piped=False, muxer=None, **options):
    file, channels = io.BytesIO(), values.shape[1]
    layout = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 6: "5.1", 8: "7.1"}[channels]
    with av.open(Pipe(file) if piped else file, "w", format, options=muxer) as container:
        options = {"strict": "experimental", **options}
        stream = container.add_stream(codec, rate, options, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.float32(values).reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def remuxed(files, format):
    """The files' streams, side by side in another container."""
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        sources = [av.open(io.BytesIO(each)) for each in files]
        streams = [container.add_stream_from_template(each.streams[0]) for each in sources]
        for source, stream in zip(sources, streams, strict=True):
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    container.mux(packet)
    return file.getvalue()


def ffmpeg_read(file):
    with av.open(io.BytesIO(file)) as container:
        stream = container.streams.audio[0]
        decoder = stream.codec_context
        if decoder.name == "opus":
            # FFmpeg's own decoder resamples speech differently from the reference decoder.
            decoder = av.CodecContext.create("libopus", "r")
            decoder.extradata, decoder.layout = stream.extradata, stream.layout
            decoder.options = {"request_sample_fmt": "flt"}
        floats = av.AudioResampler("flt")
        frames = [frame for packet in container.demux(stream) for frame in decoder.decode(packet)]
        parts = [part.to_ndarray() for frame in frames for part in floats.resample(frame)]
        return np.concatenate(parts, 1).reshape(-1, stream.channels).T


def ogg_pages(file):
    pages = []
    while file:
        size = 27 + file[26] + sum(file[27 : 27 + file[26]])
        pages.append(file[:size])
        file = file[size:]
    return pages


def patched_page(page, at, content):
    """An Ogg page with some bytes changed, and its checksum recomputed."""
    page, crc = bytearray(page), 0
    page[at : at + len(content)], page[22:26] = content, bytes(4)
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1) ^ (0x104C11DB7 if crc >> 31 else 0)
    return bytes(page[:22] + struct.pack("<I", crc) + page[26:])
