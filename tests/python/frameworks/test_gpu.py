"""``device=``: against a stand-in that reads late, and on a real GPU if there is one."""

import gc
import itertools
import json
import os
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image

import flatbatch as fb
from flatbatch._cuda import device as cuda_device
from support.fake_gpu import FakeGpu
from support.files import ROOT
from support.images import encoded
from support.toolchain import run

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 80, 96, 3), np.uint8)
TOKENS = [np.arange(n, n + 3000 + 7 * n) for n in range(40)]
COLUMNS = {"n": "_index", "image": "image", "tokens": "tokens", "name": "name"}
MEAN, STD = fb.IMAGENET_MEAN, fb.IMAGENET_STD
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture
def data():
    names = [f"record {n}" for n in range(40)]
    return fb.from_columns({"image": IMAGES, "tokens": TOKENS, "name": names})


@pytest.fixture
def gpu(monkeypatch):
    yield FakeGpu(monkeypatch)
    # Each loader must end while the stand-in is still in place.
    gc.collect()


def is_right(batch):
    records = batch["n"].tolist()
    tokens = zip(batch["tokens"], records, strict=True)
    return (
        np.array_equal(batch["image"], IMAGES[records])
        and all(np.array_equal(row, TOKENS[record]) for row, record in tokens)
        and batch["name"] == [f"record {record}" for record in records]
    )


def verdicts(gpu, data, eager=False, **options):
    """Whether each batch is right when the model gets to it. An eager model works at once."""
    found = []
    loader = fb.Loader(data, COLUMNS, 4, shuffle=True, threads=2, device="cuda", **options)
    for epoch, steps in [(0, 99), (1, 99), (7, 3), (8, 5)]:
        loader.set_epoch(epoch)
        for batch in itertools.islice(loader, steps):
            assert (
                batch["image"].used_on is gpu.work and batch["image"].data_ptr() not in gpu.pinned
            )
            gpu.work.queued.append(lambda batch=batch: found.append(is_right(batch)))
            assert len(gpu.work.queued) <= 6
            if eager:
                gpu.work.run()
    del loader
    gpu.finish()
    assert len(found) == 28 and not gpu.pinned
    return found


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("options", [{}, {"prefetch": 0}, {"ragged": "list"}])
def test_a_late_copy_reads_the_right_bytes_from_slabs_that_are_pinned_once(
    gpu, data, eager, options
):
    assert all(verdicts(gpu, data, eager, **options)) and not gpu.faults
    assert len(gpu.sent) >= 2 * 28 and gpu.pins <= 2 * 8


def test_without_the_wait_for_the_event_the_bytes_are_wrong(gpu, data):
    gpu.copies.waits = False
    assert verdicts(gpu, data).count(False) > 10


def test_without_the_models_wait_for_the_copy_the_bytes_are_wrong(gpu, data):
    gpu.work.wait_event = lambda event: None
    assert not all(verdicts(gpu, data, eager=True))


def test_a_slab_is_poisoned_when_it_comes_back(gpu, data):
    gpu.copies.waits = False
    with fb.Loader(data.select(range(4)), "image", 4, prefetch=0, device="cuda") as loader:
        [batch] = loader
        gpu.finish()
    assert (batch == 0xA5).all()


def test_the_next_batch_is_copied_ahead_once_and_counts_in_no_state(gpu, data):
    loader, plain = (fb.Loader(data, "image", 4, shuffle=True, device=d) for d in ("cuda", None))
    taken = ahead = 0
    while ahead < 15:
        for batch, wanted in zip(loader, plain, strict=True):
            taken += 1
            gpu.work.run()
            assert torch.equal(batch, wanted) and len(gpu.sent) <= taken + 1 and taken < 400
            assert loader.state_dict() == plain.state_dict()
            assert loader.stats()["samples"] == 4 * taken
            ahead += len(gpu.sent) > taken
            # The copy starts early only if the batch is ready, so the workers get ever more time.
            time.sleep(taken / 1000)


def test_an_error_comes_in_its_turn_and_the_loader_goes_on(gpu):
    files = [encoded(Image.fromarray(image)) for image in IMAGES[:6]]
    data = fb.from_columns({"image": [*files[:4], b"torn", files[5]]})
    loader = fb.Loader(data, fb.field("image").decode_image().resize((160, 160)), device="cuda")
    for _ in range(2):
        batches = iter(loader)
        assert len(list(itertools.islice(batches, 4))) == 4
        with pytest.raises(fb.DataError, match="record 4"):
            next(batches)


@pytest.mark.parametrize("goes_on", [False, True])
def test_ctrl_c_amid_the_copies_loses_no_batch_and_frees_no_slab_under_them(gpu, data, goes_on):
    def interrupted(*arguments, **options):
        copied = FakeGpu.to(gpu, *arguments, **options)
        if len(gpu.sent) == 2:
            del gpu.to
            raise KeyboardInterrupt
        return copied

    gpu.to = interrupted
    with fb.Loader(data, COLUMNS, 4, device="cuda") as loader:
        batches = iter(loader)
        with pytest.raises(KeyboardInterrupt):
            next(batches)
        rest = list(batches) if goes_on else []
        del batches
    gc.collect()
    gpu.finish()
    assert len(rest) == 10 * goes_on and all(map(is_right, rest))
    assert not gpu.faults and not gpu.pinned


def test_kept_batches_hold_no_arena_so_room_for_one_is_enough(gpu, data):
    loader = fb.Loader(data, "image", 20, threads=1, memory_limit="600KiB", device="cuda")
    batches = [*loader, *loader]
    gpu.finish()
    assert np.array_equal(torch.cat(batches[2:]), IMAGES) and not gpu.faults


def test_memory_that_cannot_be_pinned_is_warned_of_and_still_right(gpu, data):
    gpu.refuses = True
    with pytest.warns(UserWarning, match="cannot be pinned"):
        assert all(verdicts(gpu, data))
    assert gpu.last_error == 0 and not gpu.faults


@pytest.mark.parametrize("channels_last", [False, True])
def test_normalizing_on_the_device_moves_a_quarter_of_the_bytes(gpu, data, channels_last):
    image = fb.field("image")
    columns = {
        "normalized": image.normalize(MEAN, STD),
        "more": (image.to_float().normalize(0.5, 0.5, "float16"), image.to_float()),
    }
    options = {"normalize_on": "device", "device": "cuda"}
    # The stand-in cannot defer torch's own kernels, so here the model's stream runs at once.
    gpu.work.wait_event = lambda event: gpu.copies.run(event.position)
    loader = fb.Loader(data, columns, 40, channels_last=channels_last, **options)
    assert json.loads(loader.to_json()) == json.loads(
        fb.Loader(data, columns, 40, channels_last=channels_last).to_json()
    )
    levels = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
    mean, std = (torch.tensor(numbers).view(3, 1, 1) for numbers in (MEAN, STD))
    for each in (
        loader,
        fb.Loader.from_json(loader.to_json(), data, **options),
    ):
        [batch] = each
        torch.testing.assert_close(batch["normalized"], (levels - mean) / std, rtol=0, atol=1e-6)
        torch.testing.assert_close(batch["more"], ((levels * 2 - 1).half(), levels))
        assert batch["normalized"].stride(1) == (1 if channels_last else 80 * 96)
    assert set(gpu.sent) == {IMAGES.nbytes}


@pytest.mark.parametrize("channels_last", [False, True])
def test_views_and_leaders_are_normalized_on_the_device(gpu, data, channels_last):
    image = fb.field("image")
    leader = image.random_crop(64).normalize(MEAN, STD)
    columns = (
        image.views(2).random_crop(64).normalize(MEAN, STD),
        fb.stack([leader, image.random_crop(64).normalize(MEAN, STD)]),
        leader,
        leader,
        image.follow(leader),
    )
    gpu.work.wait_event = lambda event: gpu.copies.run(event.position)
    options = {"batch_size": 40, "channels_last": channels_last}
    [wanted] = fb.Loader(data, columns, **options)
    [batch] = fb.Loader(data, columns, normalize_on="device", device="cuda", **options)
    torch.testing.assert_close(batch, wanted, rtol=0, atol=1e-6, check_stride=True)
    assert set(gpu.sent) == {40 * 3 * 64 * 64, 2 * 40 * 3 * 64 * 64}


def test_floats_that_the_device_cannot_make_are_made_on_the_host(gpu):
    deep = encoded(Image.fromarray(np.full((4, 4), 40000, np.uint16)))
    data, image = fb.from_columns({"image": [deep]}), fb.field("image")
    shared = image.decode_image().center_crop(2).to_float()
    columns = (
        image.decode_image("raw").center_crop(2).to_float(),
        shared.normalize(0.5, 0.5),
        shared.random_vertical_flip(),
        fb.stack([shared, shared.normalize(0.5, 0.5)]),
    )
    [wanted] = fb.Loader(data, columns)
    [batch] = fb.Loader(data, columns, normalize_on="device", device="cuda")
    assert all(map(torch.equal, batch, wanted))
    with pytest.raises(fb.SpecError, match="std cannot be 0"):
        fb.Loader(data, image.decode_image().normalize(0, 0), normalize_on="device", device="cuda")


@pytest.mark.parametrize(
    ("device", "when_made", "when_used", "wanted"),
    [("cuda", 0, 1, 1), (torch.device("cuda"), 0, 1, 1), ("cuda", 1, 0, 1), ("cuda:0", 0, 1, 0)],
)
def test_only_the_gpu_that_is_picked_after_the_loader_is_made_is_used(
    gpu, data, device, when_made, when_used, wanted
):
    gpu.index = when_made
    columns = "_index", fb.field("image").normalize(MEAN, STD)
    loader = fb.Loader(data, columns, 4, normalize_on="device", device=device)
    loader.set_epoch(0, len(loader) - 1)
    assert not gpu.used
    gpu.index = when_used
    assert [index.tolist() for index, _ in loader] == [[36, 37, 38, 39]]
    assert gpu.used == {wanted} and not gpu.faults


def test_a_look_at_a_batch_does_not_tie_a_loader_to_gpu_0(gpu, data):
    loader, plain = (fb.Loader(data, COLUMNS, 4, shuffle=True, device=d) for d in ("cuda", None))
    next(iter(loader)), next(iter(plain))
    gpu.index, gpu.used = 1, set()
    batches = list(loader)
    gpu.finish()
    assert [batch["n"].tolist() for batch in batches] == [batch["n"].tolist() for batch in plain]
    assert all(map(is_right, batches)) and gpu.used == {1} and not gpu.faults
    loader.close()
    assert not gpu.pinned


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
def test_a_rank_uploads_to_its_own_gpu_and_opens_no_context_on_gpu_0():
    script = """
import numpy as np, torch, flatbatch as fb
images = np.random.default_rng(0).integers(0, 256, (40, 80, 96, 3), np.uint8)
data, column = fb.from_columns({"image": images}), fb.field("image").to_float()
loader = fb.Loader(data, column, 4, normalize_on="device", device="cuda")
torch.cuda.set_device(1)
got = torch.cat(list(loader))
loader.close()
assert got.device == torch.device("cuda:1") and not torch._C._cuda_hasPrimaryContext(0)
torch.testing.assert_close(got.cpu(), torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
"""
    run(sys.executable, "-c", script)


def test_cuda_without_cuda_gets_a_clear_error(data, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    wanted = r'device is "cuda", but .*(no CUDA device|without CUDA)\.\n.*pass device="cpu"'
    with pytest.raises(fb.SpecError, match=wanted):
        fb.Loader(data, COLUMNS, device="cuda")
    with pytest.raises(fb.SpecError, match=wanted):
        fb.Loader.from_json('{"source": {"range": 1}, "columns": ["_index"]}', device="cuda")
    assert is_right(next(iter(fb.Loader(data, COLUMNS, device=torch.device("cpu")))))


@pytest.mark.parametrize(
    "options, words",
    [
        ({"device": "cuda", "tensors": "numpy"}, "NumPy arrays stay on the host"),
        ({"device": "gpu"}, 'must be "cpu", "cuda" or "cuda:N"'),
        ({"device": "meta"}, r"\.to\(device\)"),
        ({"device": 2}, "only 2 GPUs"),
        ({"normalize_on": "devise"}, 'Did you mean "device"'),
    ],
)
def test_a_wrong_device_gets_a_clear_error(gpu, data, options, words):
    with pytest.raises(fb.SpecError, match=words):
        fb.Loader(data, COLUMNS, **options)


@pytest.mark.skipif(not torch.version.cuda, reason="this torch was built without CUDA")
def test_cudas_own_functions_are_found_in_torch():
    assert [function.__name__ for function in cuda_device.runtime()] == [
        "cudaHostRegister",
        "cudaHostUnregister",
        "cudaSetDevice",
        "cudaGetLastError",
    ]


@pytest.mark.long
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_gpu_kit_runs_from_its_own_files_without_cargo(device, tmp_path):
    run(ROOT / "scripts/gpu-kit", tmp_path / "built")
    kit = (tmp_path / "built").rename(tmp_path / "kit")
    output = run(sys.executable, kit / "gpu_check.py", "--device", device, PATH="", PYTHONPATH="")
    print(output)
    assert "ok     C++" in output and "FAILED" not in output
    cores = len(os.sched_getaffinity(0))
    assert all(f"| {name} | {cores} |" in output for name in ("Photos", "Small records"))


@pytest.mark.parametrize("normalize_on", ["host", "device"])
def test_batches_whose_shape_and_size_vary_reach_the_device(gpu, normalize_on):
    gpu.work.wait_event = lambda event: gpu.copies.run(event.position)
    images = [image[: 60 + 10 * (n % 3)] for n, image in enumerate(IMAGES)]
    parts = [fb.from_columns({"image": part}) for part in (images[:30], images[30:])]
    columns = fb.field("image").to_float(), "_index"
    options = {"shuffle": True, "batcher": fb.ShapeBatcher("image"), "normalize_on": normalize_on}
    loader, rows = fb.Loader(fb.mix(parts, [1, 1]), columns, 8, device="cuda", **options), 0
    for image, index in itertools.chain(loader, loader):
        gpu.work.run()
        wanted = torch.tensor(np.stack([images[n] for n in index])).permute(0, 3, 1, 2) / 255
        torch.testing.assert_close(image, wanted)
        rows += len(index)
    assert rows == 80
