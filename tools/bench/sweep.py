"""Times softmax and sum over row lengths at a constant total size, to find cliffs."""

import argparse
import itertools
import math
from functools import partial
from typing import Any

import programs
import torch
from capi import Library, Program
from checking import check, exact_outputs
from namespaces import record_trace, torch_dtype
from timing import Call, describe_machine, measure, torch_device
from trial import Compiled, attempt, compile_all

PROGRAMS = {"softmax": programs.softmax, "sum": programs.row_sum}
DTYPES = ("f32", "bf16")
INPUT_BYTES = 128 * 2**20
LONGEST = 2**20


def _next_prime(start: int) -> int:
    return next(
        n for n in itertools.count(start) if all(n % d for d in range(2, math.isqrt(n) + 1))
    )


def row_lengths() -> list[int]:
    """Powers of two, their neighbours, and a prime about halfway between each pair of them."""
    lengths = set()
    for power in (2**exponent for exponent in range(1, LONGEST.bit_length())):
        lengths |= {power - 1, power, power + 1, _next_prime(power * 3 // 2)}
    return sorted(length for length in lengths if length <= LONGEST)


class Series:
    """One program and dtype. Every row length is a view of the same two pairs of buffers."""

    def __init__(self, op: str, dtype: str, library: Library, args: argparse.Namespace) -> None:
        self.op, self.dtype, self.library, self.args = op, dtype, library, args
        self.name = f"{op} {dtype}"
        self.program = partial(PROGRAMS[op], dtype=dtype)
        self.elements = round(INPUT_BYTES * args.scale) // torch_dtype(dtype).itemsize
        placement = {"dtype": torch_dtype(dtype), "device": torch_device(args.device)}
        self.sources = torch.randn(2, self.elements, **placement)
        self.targets = torch.empty_like(self.sources)

    def tensors(self, length: int, turn: int) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.elements // length
        x = self.sources[turn, : rows * length].view(rows, length)
        target = self.targets[turn]
        return x, target[:rows] if self.op == "sum" else target[: x.numel()].view_as(x)

    def compile(self, length: int) -> Compiled:
        pairs = [self.tensors(length, turn) for turn in range(2)]
        trace = record_trace(self.program, [(self.dtype, pairs[0][0].shape)])
        program = Program(self.library, trace, self.args.device, self.args.options)
        rotation: list[Call] = [program.call_with([x], [y]) for x, y in pairs]
        rotation[0]()
        return Compiled(program, rotation)

    def check(self, length: int, compiled: Compiled) -> None:
        check(compiled.rotation[0], exact_outputs(self.program, [self.tensors(length, 0)[0]]))

    def run(self, lengths: list[int], copy_speed: float) -> dict[int, dict[str, Any]]:
        compiled = compile_all(lengths, self.compile, self.args.device == "cuda")
        right = {
            length: one
            for length, one in compiled.items()
            if attempt(f"{self.name} at {length}", partial(self.check, length, one))
        }
        timings = measure([one.rotation for one in right.values()], self.args.device)
        points = {}
        for (length, one), timing in zip(right.items(), timings):
            speed = sum(tensor.nbytes for tensor in self.tensors(length, 0)) / timing.microseconds
            points[length] = {
                "us": timing.microseconds,
                "share": speed / copy_speed,
                "schedules": one.program.explained("schedule"),
            }
        return points


def _print_table(results: dict[str, dict[int, Any]], lengths: list[int], below: float) -> None:
    print("\nShare of copy bandwidth.\n")
    print(f"{'length':>8}" + "".join(f"{name:>14}" for name in results))
    for length in lengths:
        cells = [f"{p[length]['share']:.0%}" if length in p else "failed" for p in results.values()]
        print(f"{length:>8}" + "".join(f"{cell:>14}" for cell in cells))
    print()
    for name, points in results.items():
        for length, point in points.items():
            if point["share"] < below:
                schedules = " | ".join(point["schedules"])
                print(f"{name} at {length}: {point['share']:.0%} with {schedules}")


def run(library: Library, args: argparse.Namespace) -> dict[str, Any]:
    machine = describe_machine(args.device, args.scale)
    longest = INPUT_BYTES * args.scale // torch.float32.itemsize
    lengths = [length for length in args.lengths or row_lengths() if length <= longest]
    results = {}
    for op, dtype in itertools.product(args.ops, args.dtypes):
        series = Series(op, dtype, library, args)
        results[series.name] = series.run(lengths, machine["copy_bytes_per_us"])
    _print_table(results, lengths, args.explain_below)
    failures = sum(len(lengths) - len(points) for points in results.values())
    return machine | {"sweep": results, "failures": failures}
