"""Measures the f32 functions' errors, in units in the last place, against float64."""

import argparse
import math
import re
from typing import Any

import torch
from capi import Library, Program
from namespaces import record_trace
from timing import finish, torch_device

SAMPLES = 2**24
# Each function's ordinary arguments: a range for each operand.
RANGES: dict[str, list[tuple[float, float]]] = {
    "divide": [(-1e3, 1e3), (-1e3, 1e3)],
    "reciprocal": [(-1e3, 1e3)],
    "sqrt": [(0, 1e6)],
    "rsqrt": [(0, 1e6)],
    "exp": [(-20, 20)],
    "exp2": [(-30, 30)],
    "expm1": [(-20, 20)],
    "log": [(0, 1e6)],
    "log1p": [(-1, 1e3)],
    "log2": [(0, 1e6)],
    "log10": [(0, 1e6)],
    "pow": [(0, 100), (-8, 8)],
    "sin": [(-100, 100)],
    "cos": [(-100, 100)],
    "tan": [(-100, 100)],
    "asin": [(-1, 1)],
    "acos": [(-1, 1)],
    "atan": [(-100, 100)],
    "atan2": [(-100, 100), (-100, 100)],
    "sinh": [(-20, 20)],
    "cosh": [(-20, 20)],
    "tanh": [(-10, 10)],
    "asinh": [(-100, 100)],
    "acosh": [(1, 100)],
    "atanh": [(-1, 1)],
    "erf": [(-5, 5)],
    "erfc": [(-5, 9)],
    "erfinv": [(-1, 1)],
    "lgamma": [(0, 1000)],
    "sigmoid": [(-20, 20)],
}


def _ordinary(low: float, high: float, count: int) -> torch.Tensor:
    """Half are uniform in the range. The others are scaled toward 0 by up to 2^-24."""
    shifts = torch.rand(count).mul(48).sub(24).clamp(min=0)
    return torch.empty(count).uniform_(low, high) * torch.exp2(-shifts)


def _any_bits(count: int) -> torch.Tensor:
    return torch.randint(-(2**31), 2**31, (count,), dtype=torch.int32).view(torch.float32)


def _is_normal(x: torch.Tensor) -> torch.Tensor:
    limits = torch.finfo(torch.float32)
    return (x.abs() >= limits.tiny) & (x.abs() <= limits.max)


def _worst_ulps(program: Program, op: str, operands: list[torch.Tensor], device: str) -> float:
    """Over the points whose operands and exact result are normal numbers."""
    operands = [x.to(torch_device(device)) for x in operands]
    actual = torch.empty_like(operands[0])
    finish(program.call_with(operands, [actual])())
    exact = getattr(torch, op)(*(x.double() for x in operands))
    counts = torch.stack([_is_normal(x) for x in (*operands, exact)]).all(0)
    ulp = torch.exp2(torch.frexp(exact).exponent.double() - 24)
    errors = ((actual - exact).abs() / ulp).nan_to_num(math.inf, math.inf)
    return float(errors[counts].max())


def run(library: Library, args: argparse.Namespace) -> dict[str, Any]:
    count = round(SAMPLES * args.scale)
    print(f"Largest error in ULP on {args.device}, of {count} samples each.\n")
    print("| function | ordinary arguments | there | on any normal number |\n|---|---|---:|---:|")
    rows = {}
    for op, ranges in RANGES.items():
        if not re.search(args.only, op):
            continue
        trace = record_trace(
            lambda xp, *xs, op=op: [xp.record(op, *xs)], [("f32", [count])] * len(ranges)
        )
        program = Program(library, trace, args.device, args.options)
        ordinary = _worst_ulps(program, op, [_ordinary(*r, count) for r in ranges], args.device)
        anywhere = _worst_ulps(program, op, [_any_bits(count) for _ in ranges], args.device)
        rows[op] = {"ordinary": ordinary, "anywhere": anywhere}
        limits = "; ".join(f"{low:g} to {high:g}" for low, high in ranges)
        print(f"| `{op}` | {limits} | {ordinary:.1f} | {anywhere:.1f} |", flush=True)
    # The documented outer limit is a relative error of 2e-5, and an ULP is at least 2^-24.
    failures = sum(max(row.values()) > 2e-5 * 2**24 for row in rows.values())
    return {"device": args.device, "ulps": rows, "failures": failures}
