"""The Trainer's tests again, on the oldest transformers that is supported."""

import os
import sys

import numpy as np
import pytest

from support.files import ROOT
from support.toolchain import run

OLDEST = "4.46.3"


@pytest.mark.long
def test_the_trainer_works_on_the_oldest_transformers(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--no-compile", "--target"]
    folders = [tmp_path / "transformers", tmp_path / "others"]
    run(*install, folders[0], f"transformers=={OLDEST}", f"numpy=={np.__version__}")
    # These use the torch and pyarrow that are here. A new datasets cannot import the old hub.
    run(*install, folders[1], "--no-deps", "accelerate==1.1.1", "datasets==4.0.0")
    path = os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])
    # Nor can the new hub's plugin for pytest.
    variables = {"PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
    script = "import transformers; print(transformers.__version__)"
    assert run(sys.executable, "-c", script, **variables).strip() == OLDEST
    tests = ["-m", "pytest", "tests/python/frameworks/test_hf_trainer.py", "-p", "no:cacheprovider"]
    print(run(sys.executable, *tests, f"--basetemp={tmp_path / 'runs'}", cwd=ROOT, **variables))
