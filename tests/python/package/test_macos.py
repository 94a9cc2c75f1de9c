"""The package as it behaves where Linux's own functions are missing. No Mac is needed."""

import sys

from support.toolchain import run

AS_ON_MACOS = """
import ctypes, mmap, os, signal, socket, sys, warnings
import numpy, pytest, torch

class Libc(ctypes.CDLL):
    def __getitem__(self, name):
        if name in ("prctl", "memfd_create"):
            raise AttributeError(name)
        return super().__getitem__(name)

ctypes.CDLL, sys.platform = Libc, "darwin"
del os.sched_getaffinity, os.waitid, mmap.MAP_POPULATE, socket.MSG_CMSG_CLOEXEC, os.fork
del signal.SIGRTMIN, signal.SIGRTMAX, signal.sigtimedwait
import flatbatch as fb
sys.platform = "linux"

double = fb.field("_index").map(lambda number: 2 * number)
assert next(iter(fb.Loader(fb.range(3), double, 3))).tolist() == [0, 2, 4]
with pytest.raises(fb.SpecError, match="workers need Linux"):
    fb.Loader(fb.range(3), double, 3, workers=2)

loader = fb.DataLoader([5, 6, 7], batch_size=2, num_workers=2)
assert "in this process" in str(loader.explain())
with pytest.warns(UserWarning, match="workers need Linux"):
    assert [batch.tolist() for batch in loader] == [[5, 6], [7]]

warnings.simplefilter("error")
native = fb.DataLoader(torch.utils.data.TensorDataset(torch.arange(3)), 3, num_workers=2)
print(next(iter(native))[0].tolist())
"""


def test_it_imports_and_runs_python_code_without_workers():
    assert run(sys.executable, "-c", AS_ON_MACOS) == "[0, 1, 2]\n"
