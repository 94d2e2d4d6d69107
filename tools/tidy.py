#!/usr/bin/env python3
"""Runs clang-tidy on the files that it hasn't yet passed in their present form.

A clean verdict is stored under a hash of everything that it depends on: the tool, its settings,
the compile command, and the content of the file and of all that it includes. The checkout's own
path is left out, so clones share verdicts.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def included_files(build: Path) -> dict[str, list[Path]]:
    """What each up-to-date object file was compiled from, as Ninja recorded it."""
    records = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        heading, *paths = record.strip().split("\n")
        if heading.endswith("(VALID)"):
            records[heading.split(":")[0]] = [build / path.strip() for path in paths]
    return records


class Checker:
    def __init__(self, build: Path, cache: Path) -> None:
        self.build, self.cache = build, cache
        entries = json.loads((build / "compile_commands.json").read_text())
        self.commands = {Path(entry["file"]): entry["command"] for entry in entries}
        self.includes = included_files(build)
        self.settings = output_of(TIDY, "--version") + (ROOT / ".clang-tidy").read_text()
        cache.mkdir(parents=True, exist_ok=True)

    def verdict_file(self, source: Path) -> Path | None:
        """None for a file that the build hasn't compiled, whose includes are unknown."""
        command = self.commands.get(source, "")
        words = shlex.split(command)
        includes = self.includes.get(words[words.index("-o") + 1]) if command else None
        if not includes or not all(path.exists() for path in includes):
            return None
        # A precompiled header holds paths, and only third-party code.
        hashes = [content_hash(path) for path in includes if "cmake_pch" not in path.name]
        parts = [self.settings, command.replace(str(ROOT), ""), *hashes]
        return self.cache / hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def passes(self, source: Path) -> bool:
        verdict = self.verdict_file(source)
        if verdict and verdict.exists():
            return True
        command = [TIDY, "--quiet", "-p", str(self.build), str(source)]
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if result.returncode:
            print(result.stdout, flush=True)
        elif verdict:
            verdict.touch()
        return not result.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a finished Ninja build")
    parser.add_argument("--cache", type=Path, required=True, help="where verdicts are kept")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("sources", nargs="+", type=Path)
    args = parser.parse_args()
    checker = Checker(args.build.resolve(), args.cache)
    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = list(pool.map(checker.passes, (source.resolve() for source in args.sources)))
    print(f"clang-tidy: {verdicts.count(True)} of {len(verdicts)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
