"""The datasets that ``fb.DataLoader`` runs natively give what they give under torch."""

import gc
import itertools
import os
import shutil
import struct
import threading
import warnings

import numpy as np
import pytest
import tifffile
import timm.data
import torch
from PIL import Image, ImageFile
from torch.utils import data
from torchvision import datasets, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

import flatbatch as fb
from support.fake_gpu import FakeGpu
from support.files import write_files
from support.images import encoded, picture
from support.parity import assert_as_torch, assert_same, with_workers

NORMALIZE = v1.Normalize(fb.IMAGENET_MEAN, fb.IMAGENET_STD)
EVALUATION = v1.Compose([v1.Resize(20), v1.CenterCrop(16), v1.ToTensor(), NORMALIZE])
TRAINING = v1.Compose(
    [v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor(), NORMALIZE]
)
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Files of several formats and modes. torchvision and ``fb.open`` list different ones."""
    kinds = [("jpg", "RGB"), ("jpg", "L"), ("jpg", "CMYK"), ("png", "RGBA"), ("bmp", "RGB")]
    files = {"b/.hidden.png": encoded(picture(30, 30).convert("P")), "B/x.gif": b""}
    for i, (ending, mode) in enumerate(kinds * 3):
        file = encoded(picture(40 + i, 50 - i, i, mode), ending.replace("jpg", "jpeg"))
        files[f"{['b', 'B', '10', '9/deep'][i % 4]}/{i}.{ending}"] = file
    return write_files(tmp_path_factory.mktemp("folder"), files)


def cifar(transform):
    dataset = datasets.CIFAR10.__new__(datasets.CIFAR10)
    dataset.data, dataset.targets = RNG.integers(0, 256, (11, 32, 32, 3), np.uint8), [*range(11)]
    dataset.transform, dataset.target_transform = transform, None
    return dataset


def mnist(folder, transform):
    files = {}
    for part in ("train", "t10k"):
        name = f"FashionMNIST/raw/{part}"
        files[f"{name}-images-idx3-ubyte"] = struct.pack(">4I", 0x803, 9, 28, 28) + RNG.bytes(
            9 * 784
        )
        files[f"{name}-labels-idx1-ubyte"] = struct.pack(">2I", 0x801, 9) + bytes(range(9))
    return datasets.FashionMNIST(write_files(folder, files), transform=transform)


def assert_native(dataset, **options):
    options = {"batch_size": 4, "shuffle": True, **options}
    loader = assert_as_torch(dataset, tolerance=1e-6, **options)
    assert "Python" not in loader.explain() and "native" in loader.explain()
    return loader


@pytest.mark.parametrize("workers", [0, 2])
def test_an_image_folder_gives_torchs_order_labels_and_pixels(root, workers):
    loader = assert_native(datasets.ImageFolder(root, EVALUATION), num_workers=workers)
    assert loader.stats()["samples"] == 32 and workers in (0, loader.stats()["threads"])
    assert loader.explain() == (
        "ImageFolder: native, on threads\n"
        "Resize, CenterCrop, ToTensor, Normalize: native, as resize, center_crop, normalize"
    )


def test_so_do_cifar_and_mnist(tmp_path):
    grey = v1.Compose([v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))])
    for transform in (v1.ToTensor(), v2.ToImage(), v1.Compose([v1.Pad(2), v1.PILToTensor()])):
        assert_native(cifar(transform))
        assert_native(mnist(tmp_path, transform))
    assert_native(cifar(EVALUATION))
    assert_native(mnist(tmp_path, grey))
    assert_native(mnist(tmp_path, v1.Compose([v1.Grayscale(3), EVALUATION])))


def test_so_do_subsets_and_concatenations_in_any_order(root, photos):
    first, second = (datasets.ImageFolder(each, EVALUATION) for each in (root, photos))
    part, rest = data.random_split(second, [0.3, 0.7])
    joined = data.Subset(first, torch.tensor([3, -1, 3])) + rest + data.Subset(first, []) + first
    assert_native(data.Subset(joined + part, range(1, 59, 2)))
    assert_native(joined, batch_size=1, shuffle=False, batch_sampler=[[-1], [0, 9, 9], [2] * 9])
    assert_native(cifar(EVALUATION) + cifar(EVALUATION), drop_last=True)
    with pytest.raises(IndexError):
        list(fb.DataLoader(first, sampler=[0, 16]))


@pytest.mark.parametrize(("workers", "width"), [(0, 3), (2, 100_000)])
def test_so_do_tensors_of_any_dtype(workers, width):
    def tensors(n):
        complex_rows, strided = torch.randn(n, 2, dtype=torch.complex64), torch.rand(width, n).T
        return data.TensorDataset(
            complex_rows, strided, torch.rand(n) > 0.5, torch.rand(n).bfloat16()
        )

    dataset = tensors(9)
    loader = assert_native(data.Subset(dataset + tensors(5), [13, 0, 8, 9, 2]), num_workers=workers)
    dataset.tensors[1].zero_()
    assert sum((batch[1] == 0).all(1).sum() for batch in loader) == 3


def test_images_that_keep_their_size_are_stacked_or_refused_as_by_torch(root):
    dataset = datasets.ImageFolder(root, v1.ToTensor())
    assert_native(data.Subset(dataset, [2, 2, 2]))
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(fb.DataLoader(dataset, 4))


@pytest.mark.parametrize(
    "options", [None, {}, {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25}]
)
def test_training_is_native_and_draws_from_torchs_seed(options, root):
    timms = timm.data.create_transform(16, True, interpolation="random", **options or {})
    dataset = data.Subset(
        datasets.ImageFolder(root, TRAINING if options is None else timms), [1] * 70
    )

    def images(seed, **options):
        torch.manual_seed(seed)
        loader = fb.DataLoader(dataset, **options)
        assert "Python" not in loader.explain()
        return torch.cat([images for images, _ in (*loader, *loader)])

    first = images(0)
    assert first.shape == (140, 3, 16, 16) and torch.equal(first, images(0, num_workers=2))
    assert len(torch.cat([first, images(1)]).unique(dim=0)) > 260


class Indexed(datasets.ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


def two_views(image):
    return [EVALUATION(image), {"size": image.size}]


def is_wrapped(image):
    return image.as_subclass(torch.Tensor), isinstance(image, tv_tensors.Image)


def change_the_dataset(_):
    data.get_worker_info().dataset.transform = v1.Compose([v1.CenterCrop(5), v1.ToTensor()])


def folder(*steps, **options):
    return lambda root: datasets.ImageFolder(root, v1.Compose(steps), **options)


PARTLY = {
    "Indexed is a subclass of ImageFolder": (lambda root: Indexed(root, EVALUATION), {}),
    "reads its files with open": (folder(v1.Grayscale(3), EVALUATION, loader=Image.open), {}),
    "Resize: native, as resize\ntwo_views: Python": (folder(v1.Resize(24), two_views), {}),
    "because two_views is your own code": (folder(two_views), {}),
    "is_wrapped: Python": (folder(v2.CenterCrop(8), v2.ToImage(), is_wrapped), {}),
    "Resize gets a tensor": (folder(v2.ToImage(), v2.CenterCrop(30), v2.Resize(9)), {}),
    "Normalize is refused by its twin": (
        folder(v1.CenterCrop(8), v1.Grayscale(), v1.ToTensor(), v2.Normalize([0, 1], [1, 2])),
        {},
    ),
    "target_transform: Python": (folder(EVALUATION, target_transform=str), {}),
    "collate_fn is list": (folder(EVALUATION), {"collate_fn": list}),
    "worker_init_fn needs": (folder(EVALUATION), {"worker_init_fn": int, "num_workers": 1}),
    "native, in 1": (folder(EVALUATION), {"worker_init_fn": change_the_dataset, "num_workers": 1}),
    "transforms differ": (lambda r: folder(EVALUATION)(r) + folder(v1.Pad(5), EVALUATION)(r), {}),
    "ConcatDataset(ImageFolder, CIFAR10): native": (
        lambda r: folder(EVALUATION)(r) + cifar(EVALUATION),
        {},
    ),
    "too small": (lambda _: cifar(v1.Compose([v1.ToTensor(), torch.flatten])), {"batch_size": 2}),
    "list is Python code": (lambda r: folder(EVALUATION)(r) + [(torch.ones(3, 16, 16), 0)], {}),  # noqa: RUF005
}


@pytest.mark.parametrize(("reason", "workers"), with_workers(PARTLY, "collate_fn is list"))
def test_what_is_not_known_runs_in_python_and_is_explained(reason, workers, root):
    make, options = PARTLY[reason]
    options = {"batch_size": 18, "shuffle": True, "num_workers": workers, **options}
    assert reason in assert_as_torch(make(root), tolerance=1e-6, **options).explain()


def test_changes_between_epochs_are_seen(root, monkeypatch):
    monkeypatch.chdir(root)
    photos, small = datasets.ImageFolder(".", EVALUATION), cifar(EVALUATION)
    ours = [fb.DataLoader(each, 5) for each in (photos, small)]
    crop = v1.CenterCrop(9)
    for change in (
        lambda: None,
        lambda: [
            setattr(each, "transform", v1.Compose([crop, v1.ToTensor()]))
            for each in (photos, small)
        ],
        lambda: setattr(crop, "size", (7, 7)),
        lambda: (photos.samples.reverse(), small.targets.reverse()),
        lambda: (photos.samples.pop(), small.data[3].fill(9)),
        lambda: setattr(small, "targets", [0.5] * 11),
    ):
        change()
        for loader in ours:
            assert_same(list(loader), list(data.DataLoader(loader.dataset, 5)), 1e-6)


def test_files_that_only_pillow_reads_and_those_that_it_does_not(root, tmp_path, monkeypatch):
    shutil.copytree(root, tmp_path / "copy")
    whole = encoded(picture(64, 64), "JPEG")
    write_files(tmp_path / "copy", {"b/cut.jpg": whole[: len(whole) // 2]})
    dataset = datasets.ImageFolder(tmp_path / "copy", EVALUATION)
    with pytest.raises(OSError, match="truncated") as caught:
        list(fb.DataLoader(dataset, 4))
    assert "cut.jpg" in str(caught.value.__cause__)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.warns(UserWarning, match=r"cut\.jpg.*\n.*made by Pillow"):
        assert_native(dataset)
    assert_as_torch(dataset, tolerance=1e-6, batch_size=4, num_workers=1, worker_init_fn=int)

    deep = encoded(Image.fromarray(RNG.integers(0, 999, (30, 30), np.uint16)))
    dataset = datasets.ImageFolder(write_files(tmp_path / "deep", {"a/a.png": deep}), EVALUATION)
    assert "over 8 bits" in assert_as_torch(dataset).explain()


@pytest.mark.parametrize("ending", ["png", "tiff"])
def test_a_stray_file_of_deep_grey_has_pillows_pixels(tmp_path, ending):
    files = {f"a/{i:02}.png": encoded(picture(30, 30, i)) for i in range(40) if i != 7}
    deep = Image.fromarray(RNG.integers(0, 999, (30, 30), np.uint16))
    files[f"a/07.{ending}"] = encoded(deep, ending)
    dataset = datasets.ImageFolder(write_files(tmp_path, files), EVALUATION)
    with pytest.warns(UserWarning, match=rf"07\.{ending}.*Pillow clamps"):
        assert_native(dataset)
    assert_as_torch(dataset, tolerance=1e-6, batch_size=4, num_workers=1, worker_init_fn=int)


def test_a_folder_of_deep_colour_stays_native(tmp_path):
    (tmp_path / "a").mkdir()
    for i in range(17):
        tifffile.imwrite(tmp_path / f"a/{i}.tif", RNG.integers(0, 65536, (30, 30, 3), np.uint16))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_native(datasets.ImageFolder(tmp_path, EVALUATION))


def test_timms_steps_are_not_taken_for_torchvisions_of_the_same_name():
    from timm.data.random_erasing import RandomErasing

    erasing = v1.RandomApply([RandomErasing(0, device="cpu")])
    dataset = cifar(v1.Compose([v1.ToTensor(), erasing]))
    assert_same(list(fb.DataLoader(dataset, 8)), list(data.DataLoader(dataset, 8)), 1e-6)


def test_passes_run_side_by_side_and_an_endless_one_is_read_as_it_goes():
    dataset = cifar(v1.ToTensor())
    loader = fb.DataLoader(dataset, 4)
    assert_same(
        list(zip(loader, loader, strict=True)), [(b, b) for b in data.DataLoader(dataset, 4)]
    )
    endless = fb.DataLoader(dataset, 2, sampler=itertools.cycle(range(11)))
    labels = torch.cat([labels for _, labels in itertools.islice(endless, 200)])
    assert labels.tolist() == [n % 11 for n in range(400)]


def test_a_read_that_hangs_times_out(root, tmp_path):
    dataset = datasets.ImageFolder(root, EVALUATION)
    big = write_files(tmp_path, {"big.png": encoded(Image.new("RGB", (3000, 3000)))})
    dataset.samples = [(str(big / "big.png"), 0)] * 8
    with pytest.raises(RuntimeError, match="timed out"):
        next(iter(fb.DataLoader(dataset, 8, num_workers=1, timeout=0.001)))


def test_a_dropped_loader_leaves_no_thread(root):
    def threads():
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    gc.collect()
    before = threads()
    with fb.DataLoader(datasets.ImageFolder(root, EVALUATION), num_workers=2) as loader:
        next(iter(loader))
        assert threads() >= before + 2
    assert threads() <= before and len(list(loader)) == 16


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("options", [{"device": "cuda:1"}, {"pin_memory": True}])
def test_every_tensor_reaches_the_device_or_is_pinned(options, workers, monkeypatch):
    gpu, arrived = FakeGpu(monkeypatch), []

    def noting(work):
        return lambda *a, **k: arrived.append(work(*a, **k)) or arrived[-1]

    if "device" in options:
        monkeypatch.setattr(torch.Tensor, "to", noting(torch.Tensor.to))
    pin = (lambda tensor: tensor) if "device" in options else noting(torch.clone)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: pin(tensor))
    records = [({"x": torch.tensor(n)}, str(n)) for n in range(9)]
    for dataset in (cifar(v1.PILToTensor()), data.TensorDataset(torch.arange(9)), records):
        batches = list(fb.DataLoader(dataset, 2, num_workers=workers, **options))
        gpu.finish()
        assert_same(batches, list(data.DataLoader(dataset, 2)))
        tensors = filter(torch.is_tensor, torch.utils._pytree.tree_leaves(batches))
        assert set(map(id, tensors)) <= set(map(id, arrived))
    assert gpu.used == ({1} if "device" in options else set()) and not gpu.faults
    gc.collect()
