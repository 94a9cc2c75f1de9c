"""`spec_augment`, `random_speed` and `add_noise`, beside torchaudio's."""

import json

import numpy as np
import pytest
import torch
import torchaudio

import flatbatch as fb
from support.audio import AUDIO, assert_same, reference, run, sound, written
from support.files import write_files
from support.loading import load

X, NOISE = fb.field("x"), fb.field("noise")


def repeated(times, column, **values):
    """So many samples of one record."""
    data = fb.from_columns({name: np.float32(value)[None] for name, value in values.items()})
    return load(data.select([0] * times), column)


@pytest.mark.parametrize(
    "arguments", [(2, 12, 1, 7), (1, 100, 0, 5), (3, 30, 2, 30, True, 0.2, True)], ids=str
)
def test_spec_augment_masks_each_place_as_often_as_torchaudio(arguments):
    values, times = np.float32(np.random.default_rng(0).uniform(1, 2, (1, 16, 40))), 4000
    torch.manual_seed(0)
    batch = torch.from_numpy(values).repeat(times, 1, 1, 1)
    theirs = torchaudio.transforms.SpecAugment(*arguments)(batch).numpy()
    ours = repeated(times, X.spec_augment(*arguments), x=values)
    assert_same(np.unique(ours[ours != values]), np.unique(theirs[theirs != values]), 1e-4)
    masked = [each != values for each in (ours, theirs)]
    assert_same(masked[0].mean(0), masked[1].mean(0), 0.045)
    assert abs(masked[0].mean() - masked[1].mean()) < 0.02
    assert abs(masked[0].mean((1, 2, 3)).std() - masked[1].mean((1, 2, 3)).std()) < 0.02


@pytest.mark.parametrize("iid_masks", [True, False])
def test_channels_share_their_masks_only_without_iid_masks(iid_masks):
    column = X.spec_augment(2, 9, 2, 9, iid_masks, zero_masking=True)
    masked = repeated(20, column, x=np.ones((2, 20, 30)))
    assert masked.min() == 0 and (masked[:, 0] != masked[:, 1]).any() == iid_masks


def test_time_masks_cover_the_frames_of_kaldi_fbank():
    clip = np.random.default_rng(0).normal(size=(1, 8000))
    bank, arguments = X.kaldi_fbank(), (4, 10, 0, 0, True, 1, True)
    copied = bank.map(np.copy, shape=(None, 23))
    for column in bank.spec_augment(*arguments), copied.spec_augment(*arguments, time_axis=-2):
        is_masked = repeated(1, column, x=clip)[0] == 0
        assert is_masked.any() and (is_masked.any(1) == is_masked.all(1)).all()
    for unsure in copied, X.map(lambda clip: clip.reshape(-1, 80), shape=(None, 80)):
        with pytest.raises(fb.SpecError, match="time_axis=-2"):
            repeated(1, unsure.spec_augment(*arguments), x=clip)


@pytest.mark.parametrize(
    ("factor", "rate"),
    [(0.9, 16000), (1.1, 16000), (1, 16000), (0.5, 8000), (1.037, 1001), (3, 100)],
)
def test_random_speed_is_torchaudios(factor, rate):
    clips = [np.float32(sound(length + 3000, 2).T[:, 3000:]) for length in (1, 7, 9001)]
    transform = torchaudio.transforms.SpeedPerturbation(rate, [factor])
    changed = load(fb.from_columns({"x": clips}), X.random_speed([factor], rate))
    for own, clip in zip(changed, clips, strict=True):
        assert_same(own, transform(torch.from_numpy(clip).contiguous())[0].numpy(), 1e-6)


def test_speeds_are_drawn_evenly_and_a_follower_gets_its_leaders():
    faster = X.random_speed([0.5, 1, 2])
    clip = np.random.default_rng(0).normal(size=100)
    leaders, followers = repeated(900, (faster, NOISE.follow(faster)), x=clip, noise=-clip)
    lengths, counts = np.unique([len(each) for each in leaders], return_counts=True)
    assert lengths.tolist() == [50, 100, 200] and counts.min() > 250
    assert_same(followers.values, -leaders.values)


@pytest.mark.parametrize("noise_channels", [1, 2])
def test_add_noise_is_torchaudios(noise_channels):
    clip, noise = (
        np.float32(sound(9000, 2).T),
        np.float32(sound(9000, noise_channels, 1).T[:, ::-1]),
    )
    tensors = torch.from_numpy(clip), torch.from_numpy(noise.copy()).expand(2, -1)
    wanted = torchaudio.functional.add_noise(*tensors, torch.tensor([7.5, 7.5]))
    assert_same(
        repeated(1, X.add_noise("noise", 7.5), x=clip, noise=noise)[0], wanted.numpy(), 1e-6
    )


@pytest.mark.parametrize(("length", "starts"), [(7, 7), (20, 1), (25, 6)])
def test_noise_begins_anywhere_and_is_looped_or_cut(length, starts):
    noise = np.arange(1.0, length + 1)
    added = repeated(200, X.add_noise(NOISE, 0), x=np.ones(20), noise=noise) - 1
    runs = np.stack([np.resize(np.roll(noise, -start), 20) for start in range(starts)])
    runs /= np.sqrt((runs**2).mean(1, keepdims=True))
    is_run = np.abs(added[:, None] - runs).max(2) < 1e-5
    assert is_run.any(1).all() and is_run.any(0).all()


def test_the_ratio_and_the_chance_are_drawn_for_each_clip():
    added = repeated(2000, X.add_noise(NOISE, (-5, 15), 0.25), x=np.ones(8), noise=[1, -1]) - 1
    ratios = -10 * np.log10((added[added.any(1)] ** 2).mean(1))
    assert 430 < len(ratios) < 570
    np.testing.assert_allclose(np.quantile(ratios, [0, 0.5, 1]), [-5, 5, 15], atol=1.5)


def test_silence_on_either_side_leaves_the_clip_as_it_is():
    assert repeated(1, X.add_noise(NOISE, 0), x=[1, 2], noise=[0]).tolist() == [[1, 2]]
    assert repeated(1, X.add_noise(NOISE, 0), x=[0, 0], noise=[1]).tolist() == [[0, 0]]


def test_noise_that_is_silent_but_for_a_decoders_rounding_is_not_made_loud():
    silence = run([written(np.zeros(9000), "OGG", subtype="OPUS")], AUDIO.decode_audio())[0]
    for noise in silence, [1e-42]:
        assert repeated(1, X.add_noise(NOISE, 0), x=[1, 2], noise=noise).tolist() == [[1, 2]]


def test_noise_from_files_is_that_of_their_samples_and_has_a_spec(tmp_path):
    rng = np.random.default_rng(0)
    files = {f"{n}.flac": written(rng.normal(0, 0.1, n)) for n in (900, 200_000)}
    noise = fb.open(write_files(tmp_path / "noise", files))
    samples = fb.from_columns({"audio": [reference(files[name]) for name in sorted(files)]})
    speech = fb.open(write_files(tmp_path / "speech", {"a.wav": written(sound(5000), "WAV")}))

    def loader(other):
        column = AUDIO.decode_audio(16000, 1).add_noise(other, (0, 20)).pad_to()
        return fb.Loader(speech.select([0] * 12), {"x": column}, 12, tensors="numpy")

    from_files = loader(fb.random_record(noise).field("audio").decode_audio())
    [wanted] = loader(fb.random_record(samples).field("audio"))
    spec = from_files.to_json()
    assert json.loads(spec)["columns"]["x"]["ops"][1]["noise"]["ops"]
    for [batch] in from_files, fb.Loader.from_json(spec, tensors="numpy"):
        assert_same(batch["x"], wanted["x"])


def test_noise_of_another_rate_or_other_channels_is_refused():
    noise = fb.from_columns({"audio": [written(sound(900, 2), rate=8000)]})
    other, files = fb.random_record(noise).field("audio"), [written(sound(900))]
    with pytest.raises(fb.SpecError, match="mixes sound at 16000 Hz with sound at 8000 Hz"):
        run(files, AUDIO.decode_audio(16000).add_noise(other.decode_audio(8000), 0))
    with pytest.raises(fb.DataError, match=r"its random record is.*rate is 8000 Hz"):
        run(files, AUDIO.decode_audio(16000).add_noise(other.decode_audio(), 0))
    with pytest.raises(fb.DataError, match="it is at 16000 Hz, but its noise at 8000 Hz"):
        run(files, AUDIO.decode_audio().add_noise(other.decode_audio(), 0))
    with pytest.raises(fb.DataError, match="its noise has 2"):
        run(files, AUDIO.decode_audio(16000).add_noise(other.decode_audio(16000), 0))
    with pytest.raises(fb.SpecError, match=r"noise: it takes an array(.|\n)*decode_audio"):
        run(files, AUDIO.decode_audio().add_noise(other, 0))


@pytest.mark.parametrize(
    "between", [lambda clip: clip.random_speed([0.9]), lambda clip: clip.cache()], ids=[1, 2]
)
def test_noise_of_another_rate_is_refused_after_other_ops_too(between):
    narrow, wide = (written(sound(900), rate=rate) for rate in (8000, 16000))
    data = fb.from_columns({"audio": [narrow] * 2, "noise": [narrow, wide]})
    clip, noise = AUDIO.decode_audio(), NOISE.decode_audio()
    for column in between(clip).add_noise(noise, 0), clip.add_noise(between(noise), 0):
        load(data.select([0]), column)
        with pytest.raises(fb.DataError, match=r"record 1.*is 16000 Hz, but a later op takes 8000"):
            load(data, column)


def test_noise_must_be_an_expression():
    data = fb.from_columns({"x": np.ones((1, 9), np.float32)})
    for noise in None, 0.5, np.ones(9), data, fb.random_record(data):
        with pytest.raises(fb.SpecError, match=r"not an expression(.|\n)*decode_audio"):
            X.add_noise(noise, 1)
    for given, words in ({}, "a clip and its noise"), ({"noise": 0.5}, "expected an expression"):
        column = {"field": "x", "ops": [{"op": "add_noise", "snr_db": 1, **given}]}
        with pytest.raises(fb.SpecError, match=words):
            fb.Loader.from_json(json.dumps({"columns": [column], "batch_size": 1}), data)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (X.spec_augment(1, 1, 1, 1, p=2), "p must be from 0 to 1"),
        (X.spec_augment(1, 1, 1, 1, time_axis=0), "time_axis must be -1 or -2"),
        (X[0].spec_augment(1, 1, 1, 1), "it takes a spectrogram"),
        (X.random_speed([]), "factors must be speeds"),
        (X.random_speed([90, 110]), "factors must be speeds from 0.1 to 10"),
        (X.add_noise(X, (9, 1)), "snr_db must be a number, or a pair"),
    ],
)
def test_wrong_arguments_are_refused(column, words):
    with pytest.raises(fb.SpecError, match=words):
        repeated(1, column, x=np.ones((2, 9)))
