"""The C++ headers under AddressSanitizer, their memory, and the same bytes in every language."""

import json

import pytest

import flatbatch as fb
from support.files import ROOT
from support.loading import PHOTO, TRAIN
from support.manual import blocks, pages_with
from support.toolchain import PROFILE, SANITIZED, SOURCES, cases_in, run

# CUDA maps memory where the sanitizer would keep a gap.
CHECKED = {"ASAN_OPTIONS": "detect_leaks=1:protect_shadow_gap=0", "FLATBATCH_POISON": 1}
CASES = [(source, case) for source in ("loader.cpp", "torch.cpp") for case in cases_in(source)]


def rustc(source, program):
    """Compiles a program against the crate that the ``installed`` fixture has built."""
    described = run("cargo", "metadata", "--format-version=1", "--no-deps", cwd=ROOT)
    built = f"{json.loads(described)['target_directory']}/{PROFILE}"
    crates = [f"--extern=flatbatch={built}/libflatbatch.rlib", f"-Ldependency={built}/deps"]
    run("rustc", "--edition=2024", *crates, source, "-o", program, cwd=ROOT)
    return program


@pytest.mark.parametrize("source, case", CASES)
def test_in_cpp(installed, source, case):
    assert run(installed.program(source, *SANITIZED), case, **CHECKED) == "passed\n"


def test_the_sanitizer_catches_a_tensor_that_is_never_released(installed):
    report = run(installed.program("loader.cpp", *SANITIZED), "leak", status=1, **CHECKED)
    assert "detected memory leaks" in report


@pytest.mark.parametrize("leak", [False, True])
def test_rss_is_flat_over_five_million_records_unless_a_leak_is_planted(installed, leak):
    program = installed.program("flat_rss.cpp", "-O1")
    kib = [int(line) for line in run(program, *["leak"] * leak).split()]
    print(f"RSS in KiB, after each 250,000 records: {kib}")
    assert len(kib) == 20
    assert (max(kib[1:]) - kib[1] > 1024) == leak


def test_one_spec_gives_the_same_bytes_in_rust_c_cpp_and_python(installed, photos, tmp_path):
    columns = {"image": TRAIN, "small": PHOTO.resize(20), "label": "label", "path": "path"}
    spec = fb.Loader(fb.open(photos), columns, 7, shuffle=True, seed=3).to_json()
    loader = fb.Loader.from_json(spec, tensors="numpy")
    wanted = b"".join(
        buffer.tobytes()
        for batch in [*loader, *loader]
        for buffer in (batch["image"], batch["small"].values, batch["label"], batch["path"].data)
    )
    assert len(wanted) > 80 * 3 * 32 * 32 * 4

    rustc(SOURCES / "dump.rs", tmp_path / "dump")
    programs = [installed.program(source, *SANITIZED) for source in ("dump.c", "dump.cpp")]
    for program in [tmp_path / "dump", *programs]:
        assert run(program, spec, text=False) == wanted, program


def manual_page(page):
    """All of LibTorch's headers take a minute to compile."""
    is_slow = "<torch/torch.h>" in (ROOT / page).read_text()
    return pytest.param(page, marks=[pytest.mark.long] * is_slow)


@pytest.mark.parametrize("page", [manual_page(p) for p in pages_with("c", "cpp", "cmake", "rust")])
def test_the_manuals_programs_run_and_print_what_it_says(installed, page, photos, tmp_path):
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/train").symlink_to(photos)
    for block in blocks(page, "c", "cpp", "rust"):
        source = tmp_path / f"line{block.line}.{block.language}"
        source.write_text(block.code)
        is_rust = block.language == "rust"
        program = rustc(source, tmp_path / "main") if is_rust else installed.program(source)
        output = run(program, cwd=tmp_path)
        assert output.strip() == block.printed.strip() if block.printed else output
    for project in blocks(page, "cmake"):
        (tmp_path / "CMakeLists.txt").write_text(project.code)
        (tmp_path / "main.cpp").write_text(blocks("docs/reference/cpp.md", "cpp")[0].code)
        installed.cmake(tmp_path, tmp_path / "build")
        assert run(tmp_path / "build/main", cwd=tmp_path)
