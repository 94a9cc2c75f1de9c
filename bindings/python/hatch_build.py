"""Builds the native library with cargo, and puts it in the wheel."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "libflatbatch.so"


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    """The package calls a C ABI through ctypes, so one wheel serves every Python 3."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = self.build_library()
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        if version == "editable":
            link = Path(self.root, "bindings/python/flatbatch", LIBRARY)
            link.unlink(missing_ok=True)
            link.symlink_to(library)
        else:
            build_data["force_include"][library] = f"flatbatch/{LIBRARY}"

    def build_library(self) -> str:
        cargo = shutil.which("cargo") or shutil.which("cargo", path=Path.home() / ".cargo/bin")
        if cargo is None:
            raise RuntimeError("Building flatbatch needs Rust. Install it from https://rustup.rs")
        profile = os.environ.get("FLATBATCH_PROFILE", "release")
        command = [cargo, "build", "--profile", profile, "--locked", "--lib"]
        command += ["--features", os.environ.get("FLATBATCH_FEATURES", "")]
        command.append("--message-format=json-render-diagnostics")
        output = subprocess.run(command, cwd=self.root, check=True, stdout=subprocess.PIPE).stdout
        built = (json.loads(line).get("filenames", []) for line in output.splitlines())
        paths = (Path(path) for paths in built for path in paths)
        return next(str(p) for p in paths if p.name in (LIBRARY, "libflatbatch.dylib"))
