"""The pages of the README and the manual, and their blocks of code."""

import re
from typing import NamedTuple

from .files import ROOT

PAGES = sorted(
    str(page.relative_to(ROOT)) for name in ("*.md", "docs/**/*.md") for page in ROOT.glob(name)
)
# What a block prints is in the sentence after it, or in a block of text that comes straight after.
BLOCK = re.compile(
    r"^( *)```([^\n]*)\n(.*?)^\1```(?=\s+It prints `(.*?)`|\s+```text\n(.*?)```|)",
    re.DOTALL | re.MULTILINE,
)


class Block(NamedTuple):
    language: str
    code: str
    line: int
    """How many lines of the page come before the code."""
    printed: str


def blocks(page, *languages):
    """A page's blocks in these languages, or else all of them."""
    text = (ROOT / page).read_text()
    return [
        Block(found[2], found[3], text.count("\n", 0, found.start(3)), found[4] or found[5] or "")
        for found in BLOCK.finditer(text)
        if not languages or found[2] in languages
    ]


def pages_with(*languages):
    return [page for page in PAGES if blocks(page, *languages)]


def prose(page):
    return BLOCK.sub("", (ROOT / page).read_text())


def commands(block):
    """A shell block's commands, each on one line, without the comments."""
    lines = re.sub(r" *\\\n *", " ", block.code).splitlines()
    return list(filter(None, (re.sub(r"(^|\s+)#.*", "", line) for line in lines)))


# A shell command is of one of three kinds. These are run as they stand, by test_manual.py.
RUN = re.compile(r"(flatbatch|python -m flatbatch|python -c|printf|mkdir|export|srun) |\w+=\$\(")
# These take long, so test_commands.py gives their arguments to the program's own parser.
PARSED = re.compile(r"python (benches|examples)/\S+\.py|scripts/(compare|jobs|vision|workers)\b")
# These build or install. Each is listed as skipped, with what does the same.
LEFT_TO = {
    r"scripts/test|source \.venv|pytest |.*cargo test": "scripts/test is this run",
    r"pip install": "test_pip_installs_it_into_a_new_environment",
    r"cargo run --release -- bench": "test_bench_needs_no_dataset",
    r"scripts/install|cc ": "test_the_manuals_programs_run_and_print_what_it_says",
    r"cmake ": "test_the_trainers_loss_falls",
    r"scripts/gpu-kit|python build/gpu-kit": "test_the_gpu_kit_runs_from_its_own_files",
    r"scripts/docs": "scripts/test --lint builds the site",
    r"scripts/(try-)?release": "it is run by hand, for a release",
    r".*cargo bench": "scripts/test --lint compiles the benchmarks, which are run by hand",
    r"cargo (\+nightly )?fuzz": "the fuzzers are run by hand",
}
