import os
import signal
import socket
import sys

import pytest

from support.files import write_files
from support.images import encoded, picture
from support.sites import bucket, site  # noqa: F401
from support.toolchain import Installed

# transformers takes mlx-data, which the benchmarks install, for all of mlx.
sys.modules["mlx"] = None
# A run that was started in the background ignores Ctrl-C, and so would each process that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
    """An environment for torch.distributed's rendezvous, on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    rendezvous = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
    return {**os.environ, **rendezvous}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("native"))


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
