"""The installed package, and an ABI that stays as it is."""

import ctypes
import os
import re
import shutil

import pytest

from flatbatch._native import lib
from support.files import ROOT
from support.toolchain import SANITIZED, SOURCES, cases_in, run

HEADER = re.sub(r"//.*", "", (ROOT / "include/flatbatch.h").read_text())
FUNCTIONS = set(re.findall(r"\b(flatbatch_\w+)\(", HEADER))
FROZEN = SOURCES / "abi.txt"


def abi_of(include, folder):
    """A line for each constant, function and field, with the compiler's own sizes and offsets."""
    text = "".join((include / name).read_text() for name in ("flatbatch_dlpack.h", "flatbatch.h"))
    text = re.sub(r"//.*", "", text)
    lines = [f"{name} = {n}" for name, n in re.findall(r"#define (FLATBATCH_\w+) (-?\d+)", text)]
    lines += [" ".join(f.split()) for f in re.findall(r"^\w.*\bflatbatch_\w+\([^;]*", text, re.M)]
    prints = []
    for body, name in re.findall(r"typedef struct \w* ?\{(.*?)\} (\w+);", text, re.DOTALL):
        prints.append(f'printf("{name} has %zu bytes\\n", sizeof({name}));')
        for declared in (" ".join(part.split()) for part in body.split(";")[:-1]):
            field = (re.search(r"\(\*(\w+)\)", declared) or re.search(r"(\w+)$", declared))[1]
            prints.append(f'printf("{name} at %zu: {declared}\\n", offsetof({name}, {field}));')
    source = "#include <stdio.h>\n#include <flatbatch.h>\nint main(void) {%s}"
    (folder / "layout.c").write_text(source % "\n".join(prints))
    run("cc", f"-I{include}", folder / "layout.c", "-o", folder / "layout")
    return set(lines + run(folder / "layout").splitlines())


def test_no_function_layout_or_number_has_changed(installed, tmp_path):
    found = abi_of(installed.prefix / "include", tmp_path)
    if os.environ.get("FLATBATCH_UPDATE_ABI"):
        FROZEN.write_text("".join(f"{line}\n" for line in sorted(found)))
    assert found == set(FROZEN.read_text().splitlines()), (
        "Only add functions, constants, and fields at a struct's end. Then raise "
        "FLATBATCH_ABI_VERSION, and run this test with FLATBATCH_UPDATE_ABI=1."
    )


@pytest.mark.parametrize(
    "old, new",
    [
        ("FLATBATCH_TIMEOUT 2", "FLATBATCH_TIMEOUT 3"),
        ("size_t rows;", "size_t first; size_t rows;"),
        ("int64_t timeout_ms", "int32_t timeout_ms"),
        ("flatbatch_loader_close(", "flatbatch_loader_shut("),
    ],
)
def test_a_planted_change_to_the_abi_is_caught(old, new, tmp_path):
    include = shutil.copytree(ROOT / "include", tmp_path / "include")
    (include / "flatbatch.h").write_text(HEADER.replace(old, new))
    assert set(FROZEN.read_text().splitlines()) - abi_of(include, tmp_path)


@pytest.mark.parametrize("library, table", [("libflatbatch.so", "-D"), ("libflatbatch.a", "-g")])
def test_the_libraries_export_the_headers_functions_and_nothing_else(installed, library, table):
    listed = run("nm", table, "--defined-only", installed.prefix / "lib" / library)
    assert set(re.findall(r"^[0-9a-f]+ \w (\S+)", listed, re.MULTILINE)) == FUNCTIONS


def test_a_program_asks_for_the_versioned_soname(installed):
    assert "[libflatbatch.so.1]" in run("readelf", "-d", installed.program("dump.c", *SANITIZED))
    assert installed.pkg_config("--modversion") == [lib.VERSION]


def test_pythons_structs_have_the_headers_sizes():
    structs = {
        "DLTensor": lib.DLTensor,
        "flatbatch_batch_info": lib.BatchInfo,
        "flatbatch_column": lib.Column,
        "flatbatch_hooks": lib.Hooks,
        "flatbatch_loader_options": lib.LoaderOptions,
    }
    for name, struct in structs.items():
        assert f"{name} has {ctypes.sizeof(struct)} bytes" in FROZEN.read_text()


def test_every_function_is_documented_and_is_tried_with_null():
    header, tests = (
        (ROOT / "include/flatbatch.h").read_text(),
        (SOURCES / "arguments.c").read_text(),
    )
    for name in FUNCTIONS:
        assert re.search(rf"^//.*\n\w.*\b{name}\(", header, re.MULTILINE), name
        assert re.search(rf"MISUSED\({name},|{name}\((NULL|\))", tests), name


@pytest.mark.parametrize("case", cases_in("arguments.c"))
def test_in_c(installed, case):
    program = installed.program("arguments.c", *SANITIZED)
    assert run(program, case, ASAN_OPTIONS="detect_leaks=1") == "passed\n"


def test_a_moved_package_links_statically_through_cmake(installed, photos, tmp_path):
    moved = shutil.copytree(installed.prefix, tmp_path / "moved", symlinks=True)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(read C)
        find_package(flatbatch 999 QUIET PATHS {moved} NO_DEFAULT_PATH)
        if(flatbatch_FOUND)
          message(FATAL_ERROR "it claims to be a later version")
        endif()
        find_package(flatbatch {lib.VERSION} REQUIRED PATHS {moved} NO_DEFAULT_PATH)
        add_executable(read {ROOT}/examples/c/read.c)
        target_link_libraries(read flatbatch::static)
    """)
    installed.cmake(tmp_path, tmp_path / "build")
    assert "libflatbatch" not in run("readelf", "-d", tmp_path / "build/read")
    assert len(run(tmp_path / "build/read", photos).splitlines()) == 3
