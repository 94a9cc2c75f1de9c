import io
import os
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toolchain import Installed

import flatbatch as fb

# transformers takes mlx-data, which the benchmarks install, for all of mlx.
sys.modules["mlx"] = None
# A run that was started in the background ignores Ctrl-C, and so would each process that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"{SHARED} is absent")
PHOTO = fb.field("image").decode_image()
TRAIN = PHOTO.random_resized_crop(32).random_horizontal_flip().normalize(0.5, 0.25)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("it takes minutes: run scripts/test --long")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FLATBATCH_CACHE", str(folder))
    for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def two_ranks():
    """The environment in which processes meet at a free port of the loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    return {**os.environ, **meeting}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("native"))


def picture(width, height, seed=0, mode="RGB"):
    """Smooth colours with hard edges and grain, so that any misplaced pixel shows."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 9 + 1, width // 9 + 1, len(mode)))
    blocks = coarse.repeat(9, 0).repeat(9, 1)[:height, :width]
    pixels = (blocks + rng.integers(-20, 21, blocks.shape)).clip(0, 255).astype(np.uint8)
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def chw(image):
    pixels = np.asarray(image)
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def load(data, columns, **options):
    """All of a dataset, or of a list of image files, as one batch."""
    data = fb.from_columns({"image": data}) if isinstance(data, list) else data
    with fb.Loader(data, columns, len(data), **{"tensors": "numpy", **options}) as loader:
        return next(iter(loader))


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Forty JPEGs of different sizes and samplings, in four classes."""
    files = {
        f"class{i % 4}/{i:02}.jpg": encoded(
            picture(260 + 7 * i, 400 - 5 * i, i), "JPEG", quality=92, subsampling=i % 3
        )
        for i in range(40)
    }
    return write_files(tmp_path_factory.mktemp("photos"), files)
