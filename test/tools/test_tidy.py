"""tools/tidy.py must never pass a file on a stale verdict."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

if not all(map(shutil.which, ["clang-tidy-22", "ninja"])):
    pytest.skip("needs clang-tidy-22 and Ninja", allow_module_level=True)

ROOT = Path(__file__).parents[2]


def test_a_change_in_a_header_voids_the_verdict(tmp_path):
    shutil.copy(ROOT / ".clang-tidy", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("project(P CXX)\nadd_library(p p.cpp)\n")
    (tmp_path / "p.cpp").write_text('#include "p.h"\nResult f() { return 0; }\n')

    def lint(header):
        (tmp_path / "p.h").write_text(header)
        for command in (
            "cmake -S . -B build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
            "cmake --build build",
        ):
            subprocess.run(command.split(), cwd=tmp_path, check=True)
        command = [
            sys.executable,
            ROOT / "tools/tidy.py",
            "--build=build",
            "--cache=cache",
            "p.cpp",
        ]
        status = subprocess.run(command, cwd=tmp_path).returncode
        return status, len(list((tmp_path / "cache").iterdir()))

    assert lint("using Result = int;\n") == (0, 1)
    assert lint("using Result = int *;\n") == (1, 1)
    assert lint("using Result = int;\n") == (0, 1)
