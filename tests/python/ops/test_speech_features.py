"""Spectrograms have the values of torchaudio's and of transformers'."""

import hashlib
import inspect

import numpy as np
import pytest
import torch
import torchaudio
from torchaudio.compliance import kaldi

import flatbatch as fb
from support.audio import AUDIO, run, sound, written
from support.loading import load
from support.simd import output_at_every_level

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filterbank")
CLIP = fb.field("clip")


def clip_of(length, channels=1, seed=0):
    return np.float32(sound(length, channels, seed).T)


def of_clips(clips, column, **options):
    return load(fb.from_columns({"clip": clips}), column, **options)


def assert_close(got, wanted, tolerance=1e-4):
    np.testing.assert_allclose(got, np.asarray(wanted), rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("n_mels", [80, 128])
def test_whisper_log_mel_is_the_feature_extractors(n_mels):
    from transformers import WhisperFeatureExtractor

    lengths = [0, 1, 199, 16_001, 479_900, 480_000, 500_000]
    clips = [clip_of(length + 2000)[0, 2000:] for length in lengths] + [np.zeros(999, np.float32)]
    extract = WhisperFeatureExtractor(n_mels)
    for own, clip in zip(of_clips(clips, CLIP.whisper_log_mel(n_mels)), clips, strict=True):
        assert_close(own, extract(clip, sampling_rate=16000).input_features[0])


def test_whisper_log_mel_of_a_file_is_that_of_its_samples():
    files = [written(sound(length), "WAV") for length in (5000, 490_000)]
    clips, features = run(files, (AUDIO.decode_audio(), AUDIO.decode_audio().whisper_log_mel()))
    assert_close(features, of_clips(list(clips), CLIP.whisper_log_mel()), 0)


MEL_ARGUMENTS = [
    {},
    {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 80, "f_min": 20, "f_max": 7600},
    {"sample_rate": 22050, "n_fft": 1024, "power": 1, "norm": "slaney", "mel_scale": "slaney"},
    {"n_fft": 401, "win_length": 250, "n_mels": 40, "normalized": True, "pad": 33},
    {"n_fft": 254, "n_mels": 20, "normalized": "frame_length", "center": False, "power": 1.5},
    {"n_fft": 2048, "hop_length": 3000, "pad_mode": "constant", "window_fn": torch.hamming_window},
    {"pad_mode": "replicate", "window_fn": torch.blackman_window, "wkwargs": {"periodic": False}},
    {"pad_mode": "circular", "window_fn": torch.bartlett_window, "f_max": 9000},
    {"n_fft": 6, "n_mels": 2, "window_fn": torch.ones},
]


@pytest.mark.parametrize("arguments", MEL_ARGUMENTS)
def test_mel_spectrogram_is_torchaudios(arguments):
    clips = [clip_of(length + 3000, 2)[:, 3000:] for length in (1100, 16_000, 23_457)]
    transform = torchaudio.transforms.MelSpectrogram(**arguments)
    for own, clip in zip(of_clips(clips, CLIP.mel_spectrogram(**arguments)), clips, strict=True):
        wanted = transform(torch.from_numpy(clip)).numpy()
        # Energies have no upper bound, so each frame is compared at the scale of its largest.
        scale = wanted.max(axis=1, keepdims=True) + np.float32(1e-12)
        assert_close(own / scale, wanted / scale)


@pytest.mark.parametrize("arguments", [{}, {"top_db": 30}, {"stype": "magnitude", "top_db": 80}])
def test_amplitude_to_db_is_torchaudios(arguments):
    values = np.float32(10 ** np.random.default_rng(0).uniform(-14, 9, (3, 2, 2, 5, 7)))
    values[0, 0, 0, 0, :3], values[1, 0] = [0, -1, 1], values[1, 0] / 1e6
    wanted = torchaudio.transforms.AmplitudeToDB(**arguments)(torch.from_numpy(values))
    assert_close(of_clips(values, CLIP.amplitude_to_db(**arguments)), wanted)


KALDI_ARGUMENTS = [
    {},
    {"num_mel_bins": 80, "snip_edges": False, "high_freq": -400},
    {"use_energy": True, "energy_floor": 0, "window_type": "hamming", "channel": 1},
    {"use_energy": True, "htk_compat": True, "raw_energy": False, "window_type": "hanning"},
    {"window_type": "blackman", "blackman_coeff": 0.4, "subtract_mean": True, "low_freq": 100},
    {"window_type": "rectangular", "remove_dc_offset": False, "preemphasis_coefficient": 0},
    {"use_log_fbank": False, "use_power": False, "round_to_power_of_two": False},
    {"sample_frequency": 22050, "frame_length": 10, "frame_shift": 32, "snip_edges": False},
    {"vtln_warp": 1.1},
    {"vtln_warp": 0.9, "vtln_low": 200, "vtln_high": 7000},
]


@pytest.mark.parametrize("arguments", KALDI_ARGUMENTS, ids=str)
def test_kaldi_fbank_is_torchaudios(arguments):
    clips = [clip_of(length + 3000, 2)[:, 3000:] for length in (400, 16_000, 23_457)]
    for own, clip in zip(of_clips(clips, CLIP.kaldi_fbank(**arguments)), clips, strict=True):
        wanted = kaldi.fbank(torch.from_numpy(clip).contiguous(), **arguments).numpy()
        if arguments.get("use_log_fbank") is False:
            np.testing.assert_allclose(own, wanted, rtol=1e-4, atol=1e-7, strict=True)
            continue
        # Far below a frame's loudest band, both are mostly the rounding errors of their FFTs.
        is_loud = wanted > wanted.max(axis=1, keepdims=True) - np.log(1e4)
        assert_close(own[is_loud], wanted[is_loud])
        assert_close(own, wanted, 5e-3)


def test_kaldi_fbank_scales_first_and_gives_no_frames_under_min_duration():
    clips = [clip_of(8000), clip_of(7999)]
    long, short = of_clips(clips, CLIP.kaldi_fbank(scale=32768, min_duration=0.5))
    assert_close(long, kaldi.fbank(torch.from_numpy(clips[0]) * 32768), 1e-3)
    assert short.shape == (0, 23)


def test_dither_has_torchaudios_strength_and_is_drawn_for_each_record():
    silence = np.zeros((2, 1, 160_000), np.float32)
    own = of_clips(silence, CLIP.kaldi_fbank(dither=0.5))
    torch.manual_seed(0)
    assert_close(own[0].mean(0), kaldi.fbank(torch.zeros(1, 160_000), dither=0.5).mean(0), 0.15)
    assert (own[0] != own[1]).mean() > 0.99


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fb.Expr.mel_spectrogram, torchaudio.transforms.MelSpectrogram),
        (fb.Expr.amplitude_to_db, torchaudio.transforms.AmplitudeToDB),
        (fb.Expr.spec_augment, torchaudio.transforms.SpecAugment),
        (fb.Expr.kaldi_fbank, kaldi.fbank),
    ],
)
def test_arguments_have_torchaudios_names_order_and_defaults(ours, theirs):
    def listed(function):
        all = inspect.signature(function).parameters.values()
        named = [(each.name, getattr(each.default, "__name__", each.default)) for each in all]
        return [pair for pair in named if pair[0] not in ("self", "waveform", "scale", "time_axis")]

    assert listed(ours) == listed(theirs)


@pytest.mark.parametrize("op", ["whisper_log_mel", "mel_spectrogram", "kaldi_fbank"])
def test_a_spec_has_the_defaults_of_python(op):
    data = fb.from_columns({"clip": [clip_of(3000)]})
    spec = f'{{"columns": [{{"field": "clip", "ops": [{{"op": "{op}"}}]}}]}}'
    [from_spec] = next(iter(fb.Loader.from_json(spec, data, tensors="numpy")))
    assert_close(from_spec[0], load(data, getattr(CLIP, op)())[0], 0)


def test_features_pad_into_a_batch_with_their_lengths():
    clips = [clip_of(length) for length in (4000, 9000)]
    bank, mel = CLIP.kaldi_fbank(), CLIP[0].mel_spectrogram(n_mels=40)
    columns = bank, bank.pad_to(axis=0), bank.shape()[0], mel.pad_to(), mel.shape()[-1]
    ragged, padded, frames, mels, mel_frames = of_clips(clips, columns)
    assert padded.shape == (2, 54, 23) and frames.tolist() == [23, 54]
    assert_close(padded[0], np.pad(ragged[0], ((0, 31), (0, 0))), 0)
    assert mels.shape == (2, 40, 46) and mel_frames.tolist() == [21, 46]


def test_bins_are_refused_as_a_length():
    with pytest.raises(fb.SpecError, match="last axis is no length"):
        of_clips([clip_of(400), clip_of(900)], CLIP, batcher=fb.LengthBatcher(CLIP.kaldi_fbank()))


def test_a_clip_of_fixed_length_gives_a_dense_column():
    fixed = CLIP[0].fix_length(4000)
    bank, mel = of_clips([clip_of(5000)], (fixed.kaldi_fbank(), fixed.mel_spectrogram()))
    assert (bank.shape, mel.shape) == ((1, 23, 23), (1, 128, 21))


@pytest.mark.parametrize("op", ["whisper_log_mel", "mel_spectrogram", "kaldi_fbank"])
def test_sound_of_another_rate_is_refused(op):
    files = [written(sound(9000), rate=rate) for rate in (16000, 44100)]
    with pytest.raises(fb.SpecError, match="takes sound at 16000 Hz, but gets 8000 Hz"):
        run(files, getattr(AUDIO.decode_audio(8000).random_gain(3), op)())
    with pytest.raises(fb.DataError, match=r"record 1.*rate is 44100 Hz, but a later op takes"):
        run(files, getattr(AUDIO.decode_audio().random_gain(3), op)())
    # A function of the user's may have resampled it.
    run(files, getattr(AUDIO.decode_audio(32000).map(lambda clip: clip[:, ::2]), op)())


def test_a_clip_that_an_earlier_run_cached_is_held_to_the_rate_too(tmp_path):
    (tmp_path / "a.flac").write_bytes(written(sound(900), rate=8000))
    data, clip = fb.open(tmp_path), AUDIO.decode_audio().cache()
    load(data, clip)
    with pytest.raises(fb.DataError, match="rate is 8000 Hz, but a later op takes"):
        load(data, clip.whisper_log_mel())


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (CLIP.whisper_log_mel(), "it has 2 channels, not one"),
        (CLIP.mel_spectrogram(n_fft=1024), "it has 500 samples, and a spectrogram takes 513"),
        (CLIP.kaldi_fbank(frame_length=50), "it has 500 samples, and one frame takes 800"),
        (CLIP.kaldi_fbank(channel=2), "it has no channel 2"),
    ],
)
def test_a_clip_that_the_reference_refuses_is_a_bad_record(column, words):
    with pytest.raises(fb.DataError, match=f"record 0.*{words}"):
        of_clips([clip_of(500, 2), clip_of(9000)], column)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (lambda: CLIP.whisper_log_mel(0), "n_mels must be from 1"),
        (lambda: CLIP.cast("float64").whisper_log_mel(), "it takes float32"),
        (lambda: CLIP.mel_spectrogram(win_length=401), "win_length must be from 1 to 400"),
        (lambda: CLIP.mel_spectrogram(hop_length=0), "hop_length must be from 1"),
        (lambda: CLIP.mel_spectrogram(f_min=9000), "f_min and f_max must be a range"),
        (lambda: CLIP.mel_spectrogram(power=None), "power"),
        (lambda: CLIP.mel_spectrogram(onesided=False), "onesided"),
        (lambda: CLIP.mel_spectrogram(window_fn=np.hanning), "not one of torch's own"),
        (lambda: CLIP.mel_spectrogram(window_fn=torch.kaiser_window), "kaiser_window"),
        (lambda: CLIP.mel_spectrogram(wkwargs={"alpha": 0.5}), "alpha"),
        (lambda: CLIP.amplitude_to_db(top_db=-1), "top_db must be 0 or more"),
        (lambda: CLIP.amplitude_to_db("powr"), "powr"),
        (lambda: CLIP.kaldi_fbank(high_freq=9000), "low_freq and high_freq"),
        (lambda: CLIP.kaldi_fbank(frame_length=0.025), "frame_length"),
        (lambda: CLIP.kaldi_fbank(vtln_warp=-1), "vtln_warp"),
    ],
)
def test_wrong_arguments_are_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        of_clips([clip_of(9000)], column())


ALL_OPS = """
import sys, numpy as np, flatbatch as fb
whole = np.arange(3 * 9001).reshape(3, 1, -1) ** 2 % 65521
data = fb.from_columns({"clip": np.float32(whole / 65521 - 0.5)})
clip = fb.field("clip").add_noise(fb.random_record(data).field("clip"), (0, 9))
clip = clip.random_speed([0.9, 1.07]).fix_length(8000)
columns = [
    clip.whisper_log_mel().spec_augment(2, 50, 2, 20),
    clip.mel_spectrogram(n_fft=511, power=1).amplitude_to_db(top_db=60),
    clip.kaldi_fbank(dither=0.1, use_energy=True, subtract_mean=True),
]
for column in next(iter(fb.Loader(data, columns, 3, tensors="numpy"))):
    sys.stdout.buffer.write(column.tobytes())
"""


def test_every_processor_gives_the_same_bytes():
    made = output_at_every_level(ALL_OPS)
    assert hashlib.sha256(made).hexdigest()[:16] == "2855fcd7b310042d"
