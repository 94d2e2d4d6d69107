"""Measures how compile time and memory grow with ten times the ops."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from capi import Library
from families import FAMILIES
from survey import Entry

SIDE = 1024
FEWER_OPS = 400


def _cost(args: argparse.Namespace, trace: str) -> tuple[float, float]:
    """The processor seconds and the peak MiB of `solder compile`, in a process of its own."""
    command = args.library.parents[1] / "bin/solder"
    target = ["--arch", "sm_90"] if args.device == "cuda" else ["--device", args.device]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        path.write_text(trace)
        arguments = ["compile", path, *target, "--options", args.options, "-o", f"{path}.plan"]
        # A child of this process would start with its peak.
        timed = ["time", "--format=%U %S %M", "--output", f"{path}.cost", command, *arguments]
        environment = os.environ | {"SOLDER_CACHE_MAX_MB": "0"}
        subprocess.run(
            list(map(str, timed)), check=True, stdout=subprocess.DEVNULL, env=environment
        )
        user, system, peak = map(float, Path(f"{path}.cost").read_text().split())
    return user + system, peak / 1024


def _count_ops(trace: str) -> int:
    return len(json.loads(trace)["ops"])


def run(library: Library, args: argparse.Namespace) -> dict[str, Any]:
    results = {}
    print(f"{'':18}{'ops':>16}{'seconds':>22}{'MiB':>20}")
    for name, family in FAMILIES.items():
        if not re.search(args.only, name):
            continue
        entry = Entry(name, family, "f32")
        per_turn = _count_ops(entry.trace(SIDE, 2)) - _count_ops(entry.trace(SIDE, 1))
        depth = max(1, round(FEWER_OPS * args.scale / per_turn))
        traces = [entry.trace(SIDE, turns) for turns in (depth, 10 * depth)]
        ops = list(map(_count_ops, traces))
        seconds, memory = zip(*(_cost(args, trace) for trace in traces), strict=True)
        results[name] = {"ops": ops, "seconds": seconds, "mib": memory}
        print(f"{name:18}{ops[0]:8}{ops[1]:8}", end="")
        for few, many in (seconds, memory):
            print(f"{few:8.2f}{many:8.2f}{many / max(few, 0.01):5.1f}x", end="")
        print(flush=True)
    return {"growth": results, "failures": 0}
