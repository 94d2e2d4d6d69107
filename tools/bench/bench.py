#!/usr/bin/env python3
"""Solder's benchmarks. They need PyTorch, and JAX for the peer `xla`."""

import argparse
import ctypes
import json
import os
import tempfile
from pathlib import Path

import accuracy
import compare
import growth
import options
import survey
import sweep
import torch
from capi import Library

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for module in (compare, sweep, options, accuracy, survey, growth):
        command = parsers[module] = commands.add_parser(module.__name__, help=module.__doc__)
        command.set_defaults(run=module.run)
        command.add_argument("--library", type=Path, default=ROOT / "build/lib/libsolder.so")
        devices = ["cuda", "cpu", "cuda-sim"] if module in (accuracy, survey) else ["cuda", "cpu"]
        command.add_argument("--device", choices=devices, help="default: cuda if present")
        command.add_argument("--scale", type=float, default=1.0, help="multiplies the data's size")
        command.add_argument("--json", type=Path, help="where to write every figure")
        if module is not sweep:
            command.add_argument("--only", default="", metavar="REGEX", help="picks by name")
        if module is not options:
            command.add_argument("--options", default="", help="Solder's option string")

    peers = list(compare.PEERS)
    parsers[compare].add_argument("--peers", nargs="*", choices=peers, default=peers)

    add = parsers[sweep].add_argument
    add("--ops", nargs="+", choices=list(sweep.PROGRAMS), default=list(sweep.PROGRAMS))
    add("--dtypes", nargs="+", choices=sweep.DTYPES, default=sweep.DTYPES)
    add("--lengths", nargs="+", type=int, help="in place of the standard row lengths")
    add("--explain-below", type=float, default=0.75, help="names the schedule below this share")

    add = parsers[options].add_argument
    add("settings", nargs="*", help="option strings to time beside the defaults")
    add("--candidates", action="store_true", help="also time the autotuner's candidates")

    add = parsers[survey].add_argument
    add("--programs", type=int, default=200, help="how many random ones")
    add("--first-seed", type=int, default=0)
    add("--worst", type=int, default=8, help="how many to name")

    args = parser.parse_args()
    args.device = args.device or ("cuda" if torch.cuda.is_available() else "cpu")
    return args


def stop_returning_memory() -> None:
    """Peers allocate their results. Without this, glibc would hand them new pages every call."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(-1, -1)  # M_TRIM_THRESHOLD: never.
    mallopt(-4, 0)  # M_MMAP_MAX
    mallopt(-8, 1)  # M_ARENA_MAX


def main() -> int:
    # A first call is timed with every cache cold. The libraries read these when they first compile.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name in ("SOLDER_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[name] = os.path.join(folder, name)
        os.environ["CUDA_CACHE_PATH"] = os.path.join(folder, "driver")
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        args = parse_arguments()
        if args.device == "cpu":
            stop_returning_memory()
        torch.manual_seed(0)
        results = args.run(Library(args.library), args)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    if results["failures"]:
        print(f"{results['failures']} measurements failed")
    return 1 if results["failures"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
