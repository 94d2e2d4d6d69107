"""Times many programs with default fusion and with fusion=off, at two sizes."""

import argparse
import re
import statistics
from dataclasses import dataclass
from typing import Any

import families
import torch
from capi import Library, Program
from namespaces import Torch, record_trace
from timing import Call, measure, torch_device
from trial import compile_all

DEPTH = 6
# The sides of the fields: one that launches dominate, and one that is larger than the caches.
SIDES = {"cuda": (128, 4096), "cpu": (64, 1024), "cuda-sim": (16, 32)}
LIMIT = 1.25
SETTINGS = ("", "fusion=off")
BATCH = 16
RETRIES = 8


@dataclass
class Entry:
    name: str
    family: families.Family
    dtype: str

    def trace(self, n: int, depth: int = DEPTH) -> str:
        program = self.family
        return record_trace(
            lambda xp, *arrays: program(xp, n, depth, *arrays), families.inputs(n, self.dtype)
        )


def _entries(args: argparse.Namespace) -> list[Entry]:
    entries = [Entry(name, family, "f32") for name, family in families.FAMILIES.items()]
    for seed in range(args.first_seed, args.first_seed + args.programs):
        dtype = ("f32", "f32", "f32", "f64")[seed % 4]
        entries.append(Entry(f"random{seed}", families.random_program(seed), dtype))
    return [entry for entry in entries if re.search(args.only, entry.name)]


class _Bench:
    """The inputs of one size, which all programs share."""

    def __init__(self, library: Library, args: argparse.Namespace, n: int) -> None:
        self.library, self.args, self.n = library, args, n
        device = torch_device(args.device)
        fields = [torch.rand(n, n, device=device) * 2 - 1 for _ in range(3)]
        order = torch.randperm(n * n, device=device)
        self.inputs = {"f32": [*fields, order], "f64": [*(x.double() for x in fields), order]}

    def compile(self, entry: Entry, setting: str) -> tuple[Program, Call]:
        inputs = self.inputs[entry.dtype]
        shapes = entry.family(Torch("meta"), self.n, DEPTH, *(x.to("meta") for x in inputs))
        outputs = [torch.empty(y.shape, dtype=y.dtype, device=inputs[0].device) for y in shapes]
        options = ",".join(filter(None, [self.args.options, setting]))
        program = Program(self.library, entry.trace(self.n), self.args.device, options)
        call = program.call_with(inputs, outputs)
        call()
        return program, call

    def ratios(self, pairs: list[list[Call]]) -> list[tuple[float, float]]:
        timings = measure(
            [[call] for pair in pairs for call in pair], self.args.device, gpu_calls=1
        )
        times = [timing.microseconds for timing in timings]
        return list(zip(times[::2], times[1::2], strict=True))

    def run(self, entries: list[Entry]) -> dict[str, dict[str, Any]]:
        jobs = {f"{entry.name} {each}": (entry, each) for entry in entries for each in SETTINGS}
        compiled = compile_all(list(jobs), lambda job: self.compile(*jobs[job]), parallel=True)
        pairs = {
            entry.name: [compiled[f"{entry.name} {each}"] for each in SETTINGS]
            for entry in entries
            if all(f"{entry.name} {each}" in compiled for each in SETTINGS)
        }
        calls = {name: [call for _, call in pair] for name, pair in pairs.items()}
        calls = {name: pair for name, pair in calls.items() if _agree(name, *pair)}
        rows = {}
        for (name, pair), times in zip(calls.items(), self.ratios(list(calls.values()))):
            # A disturbance must not count as a loss, so both get more tries.
            if times[0] > times[1]:
                times = tuple(map(min, zip(*self.ratios([pair] * RETRIES))))
            launches = [program.plan()["launches"] for program, _ in pairs[name]]
            rows[name] = {"us": times[0], "unfused_us": times[1], "launches": launches}
        return rows


def _agree(name: str, fused: Call, unfused: Call) -> bool:
    """Only reductions may differ, and then a comparison after one may flip a few elements."""
    for ours, plain in zip(fused(), unfused(), strict=True):
        if torch.isclose(ours, plain, 1e-3, 1e-4, equal_nan=True).float().mean() < 0.995:
            print(f"{name}: the results differ", flush=True)
            return False
    return True


def run(library: Library, args: argparse.Namespace) -> dict[str, Any]:
    entries = _entries(args)
    results, failures = {}, 0
    for side in SIDES[args.device]:
        n = max(16, round(side * args.scale**0.5 / 16) * 16)
        bench = _Bench(library, args, n)
        rows: dict[str, dict[str, Any]] = {}
        for start in range(0, len(entries), BATCH):
            rows |= bench.run(entries[start : start + BATCH])
        failures += len(entries) - len(rows)
        ratios = {name: row["us"] / row["unfused_us"] for name, row in rows.items()}
        print(f"\n{len(rows)} programs on {n} x {n}. Fused time over unfused time:")
        print(f"  geometric mean {statistics.geometric_mean(ratios.values()):.2f}", end=", ")
        print(f"{sum(ratio > LIMIT for ratio in ratios.values())} over {LIMIT}")
        for name in sorted(ratios, key=ratios.__getitem__, reverse=True)[: args.worst]:
            row = rows[name]
            print(f"  {ratios[name]:5.2f} {name:<18} {row['us']:10.1f} us, launches", end=" ")
            print("{} against {}".format(*row["launches"]), flush=True)
        results[str(n)] = rows
    return {"survey": results, "failures": failures}
