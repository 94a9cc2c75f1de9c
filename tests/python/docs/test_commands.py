"""Each shell command in the manual is run, or is parsed by its program, or is listed as skipped."""

import argparse
import os
import re
import runpy
import shlex
import sys
from unittest import mock

import pytest

from support.files import ROOT
from support.manual import LEFT_TO, PAGES, PARSED, RUN, blocks, commands, prose

IN_BLOCKS = {line for page in PAGES for block in blocks(page, "sh") for line in commands(block)}
IN_PROSE = {
    " ".join(quoted.split()) for page in PAGES for quoted in re.findall(r"`([^`]+)`", prose(page))
}
TESTS = "".join(file.read_text() for file in (ROOT / "tests/python").rglob("test_*.py"))


class Parsed(BaseException):
    """Stops a program once it has accepted its arguments."""


def parse_and_stop(parser, *_):
    _, unknown = parser.parse_known_args()
    assert not unknown
    raise Parsed


@pytest.mark.parametrize("command", sorted(filter(PARSED.match, IN_BLOCKS | IN_PROSE)))
def test_a_benchmark_or_an_example_takes_the_manuals_arguments(command, monkeypatch, tmp_path):
    # Of a choice such as {a,b}, the first is tried.
    program, *arguments = shlex.split(re.sub(r"\{(\w+),\S*\}", r"\1", command))[
        command.startswith("python") :
    ]
    is_file = program.endswith(".py")
    source = ROOT / (program if is_file else f"benches/{os.path.basename(program)}/__main__.py")
    if not re.search(r"\.parse_args\(", source.read_text()):
        assert not any(each.startswith("-") for each in arguments)
        return
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [program, *arguments])
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with mock.patch.dict(os.environ), pytest.raises(Parsed):
        if is_file:
            monkeypatch.syspath_prepend(source.parent)
            runpy.run_path(str(source), run_name="__main__")
        else:
            runpy.run_module(source.parent.name, run_name="__main__")


@pytest.mark.parametrize(
    "command", sorted(each for each in IN_BLOCKS if not (RUN.match(each) or PARSED.match(each)))
)
def test_any_other_command_is_accounted_for(command):
    reason = next((LEFT_TO[start] for start in LEFT_TO if re.match(start, command)), None)
    assert reason, "no test runs this command: add it to one of the lists in support/manual.py"
    assert not reason.startswith("test_") or f"def {reason}" in TESTS
    pytest.skip(f"a command in the manual is not run here: {reason}")
