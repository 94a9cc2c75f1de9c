"""Builds the native library with cargo, and puts it in the wheel, with what C++ needs.

``FLATBATCH_TARGET``, such as ``aarch64-unknown-linux-gnu.2.28``, builds with cargo-zigbuild for
that processor and that version of glibc.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# It has this name on macOS too, as Python's own extensions do.
LIBRARY = "libflatbatch.so"
OLDEST_MACOS = "11.0"
CMAKE_FILES = {
    "flatbatch-config.cmake": "flatbatch-wheel-config.cmake.in",
    "flatbatch-config-version.cmake": "flatbatch-config-version.cmake.in",
}


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    """The package calls a C ABI through ctypes, so one wheel serves every Python 3."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        target = os.environ.get("FLATBATCH_TARGET")
        build_data.update(pure_python=False, tag=f"py3-none-{platform_tag(target)}")
        built = {LIBRARY: self.build_library(target), "include": Path(self.root, "include")}
        if version == "editable":
            package = Path(self.root, "bindings/python/flatbatch")
            self.write_cmake_package(package / "share")
            for name, path in built.items():
                (package / name).unlink(missing_ok=True)
                (package / name).symlink_to(path)
        else:
            self.share = tempfile.TemporaryDirectory()
            self.write_cmake_package(Path(self.share.name))
            for name, path in {**built, "share": Path(self.share.name)}.items():
                build_data["force_include"][str(path)] = f"flatbatch/{name}"

    def write_cmake_package(self, share: Path) -> None:
        folder = share / "cmake/flatbatch"
        folder.mkdir(parents=True, exist_ok=True)
        for name, template in CMAKE_FILES.items():
            text = Path(self.root, "scripts/templates", template).read_text()
            (folder / name).write_text(text.replace("@VERSION@", self.metadata.version))

    def build_library(self, target: str | None) -> Path:
        cargo = shutil.which("cargo") or shutil.which("cargo", path=Path.home() / ".cargo/bin")
        if cargo is None:
            raise RuntimeError("Building flatbatch needs Rust. Install it from https://rustup.rs")
        options = ["--profile", os.environ.get("FLATBATCH_PROFILE", "release"), "--locked", "--lib"]
        options += ["--features", os.environ.get("FLATBATCH_FEATURES", "")]
        options.append("--message-format=json-render-diagnostics")
        if target:
            command = [cargo, "zigbuild", "--target", target, *options]
        elif sys.platform == "darwin":
            os.environ["MACOSX_DEPLOYMENT_TARGET"] = OLDEST_MACOS
            # Otherwise C++ programs would look for the library where it was built.
            name = f"-Clink-arg=-Wl,-install_name,@rpath/{LIBRARY}"
            command = [cargo, "rustc", *options, "--", name]
        else:
            command = [cargo, "build", *options]
        output = subprocess.run(command, cwd=self.root, check=True, stdout=subprocess.PIPE).stdout
        built = (json.loads(line).get("filenames", []) for line in output.splitlines())
        paths = (Path(path) for paths in built for path in paths)
        return next(path for path in paths if path.name in (LIBRARY, "libflatbatch.dylib"))


def platform_tag(target: str | None) -> str:
    if target:
        triple, _, glibc = target.partition(".")
        system = f"manylinux_{glibc}" if glibc else "linux"
        return f"{system.replace('.', '_')}_{triple.partition('-')[0]}"
    system = f"macosx_{OLDEST_MACOS}" if sys.platform == "darwin" else "linux"
    return f"{system.replace('.', '_')}_{platform.machine()}"
