"""Builds and runs C and C++ programs against an installed flatbatch."""

import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from support.files import ROOT

PROFILE = os.environ.get("FLATBATCH_PROFILE", "release")
SOURCES = ROOT / "tests/c"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZED = ["-g1", "-fsanitize=address", "-fno-omit-frame-pointer"]
TORCH = Path(importlib.util.find_spec("torch").origin).parent


def run(*command, text=True, status=0, cwd=None, **variables):
    """The command's output, if it ends with ``status``."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, env=environment, cwd=cwd, timeout=1800
    )
    errors = done.stderr.decode(errors="replace")
    assert done.returncode == status, f"{done.stdout[-3000:].decode(errors='replace')}\n{errors}"
    return errors if status else done.stdout.decode() if text else done.stdout


def cases_in(source):
    return re.findall(r"^  RUN\((\w+)\)", (SOURCES / source).read_text(), re.MULTILINE)


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


def cmake(project, build, prefix, *options):
    """Builds a project that says ``find_package(flatbatch)``."""
    options += ("-GNinja",) if shutil.which("ninja") else ()
    options += (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}")
    run("cmake", "-S", project, "-B", build, *options)
    run("cmake", "--build", build)


class Installed:
    """A prefix that ``scripts/install`` has filled."""

    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "prefix"
        run(ROOT / "scripts/install", self.prefix)
        self.program = functools.cache(self._program)

    def pkg_config(self, *options):
        found = run(
            "pkg-config", *options, "flatbatch", PKG_CONFIG_PATH=self.prefix / "lib/pkgconfig"
        )
        return shlex.split(found)

    def _program(self, source, *flags):
        """Compiles a file of tests/c, or one at an absolute path, with pkg-config's flags."""
        source = SOURCES / source
        program = self.folder / f"{source.stem}-{self.program.cache_info().misses}"
        compiler = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++17"]
        libraries = [*self.pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{self.prefix}/lib"]
        if "flatbatch_torch.hpp" in source.read_text():
            headers = f"{TORCH}/include", f"{TORCH}/include/torch/csrc/api/include"
            compiler = ["c++", "-std=c++20", *(f"-isystem{folder}" for folder in headers)]
            libraries += [
                f"-L{TORCH}/lib",
                f"-Wl,-rpath,{TORCH}/lib",
                "-ltorch_cpu",
                "-lc10",
                "-ldl",
            ]
            if (TORCH / "lib/libtorch_cuda.so").exists():
                libraries += ["-Wl,--no-as-needed", "-ltorch_cuda"]
        run(*compiler, *STRICT, *flags, source, "-o", program, *libraries, "-pthread")
        return program

    def cmake(self, project, build):
        cmake(project, build, self.prefix)
