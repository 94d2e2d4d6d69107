"""Times Solder beside PyTorch's eager mode, torch.compile and XLA."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from capi import Library
from namespaces import Jax, Torch
from timing import Rotation, describe_machine, finish, measure, torch_device, wall_seconds
from trial import Compiled, Trial, attempt
from workloads import select

Row = dict[str, Any]


def _torch_function(trial: Trial) -> Callable[..., list[torch.Tensor]]:
    xp, program = Torch(torch_device(trial.device)), trial.workload.program
    # A view would put the work off on whoever reads the result.
    return lambda *inputs: [y.contiguous() for y in program(xp, *inputs)]


def _eager(trial: Trial) -> Rotation:
    function = trial.workload.builtin or _torch_function(trial)
    return [partial(function, *inputs) for inputs in trial.inputs]


def _inductor(trial: Trial, mode: str | None = None) -> Rotation:
    torch.compiler.reset()
    function = torch.compile(_torch_function(trial), fullgraph=True, dynamic=False, mode=mode)
    return [partial(function, *inputs) for inputs in trial.inputs]


def _xla(trial: Trial) -> Rotation:
    import jax

    function = jax.jit(partial(trial.workload.program, Jax()))
    return [partial(function, *map(jax.dlpack.from_dlpack, inputs)) for inputs in trial.inputs]


PEERS: dict[str, Callable[[Trial], Rotation]] = {
    "eager": _eager,
    "inductor": _inductor,
    "inductor-tuned": partial(_inductor, mode="max-autotune-no-cudagraphs"),
    "xla": _xla,
}


def _figures(rotation: Rotation, first_call_seconds: float, device: str) -> Row:
    (timing,) = measure([rotation], device)
    return {
        "us": timing.microseconds,
        "wall_us": timing.wall_microseconds,
        "launches": timing.launches,
        "first_call_ms": 1e3 * first_call_seconds,
    }


def _time_solder(trial: Trial, library: Library, options: str) -> Row:
    compiled: list[Compiled] = []
    first_call = wall_seconds(lambda: compiled.append(trial.compile(library, options)))
    trial.check(compiled[0])
    figures = _figures(compiled[0].rotation, first_call, trial.device)
    return figures | {"schedules": compiled[0].program.explained("schedule")}


def _time_everyone(trial: Trial, library: Library, args: argparse.Namespace) -> Row:
    row: Row = {}
    name = trial.workload.name
    finish()
    attempt(name, lambda: row.update(solder=_time_solder(trial, library, args.options)))
    for peer in args.peers:
        try:
            rotation = PEERS[peer](trial)
            row[peer] = _figures(rotation, wall_seconds(rotation[0]), trial.device)
        except Exception as error:  # The frameworks raise anything.
            print(f"{name}: {peer} failed: {error}"[:400], flush=True)
    for time, speedup in (("us", "speedup"), ("wall_us", "wall_speedup")):
        times = [row[peer][time] for peer in args.peers if peer in row]
        if times and "solder" in row:
            row[speedup] = min(times) / row["solder"][time]
    return row


def _print_line(name: str, cells: list[str]) -> None:
    print(f"| {name:<20} | " + " | ".join(f"{cell:>14}" for cell in cells) + " |", flush=True)


def _cell(figures: Row | None) -> str:
    if not figures:
        return "failed"
    return f"{figures['us']:.1f}" + (f" ({figures['launches']:.3g})" if figures["launches"] else "")


def _print_wall_times(rows: dict[str, Row], contestants: list[str]) -> None:
    print("\nMicroseconds of wall time per call.\n")
    _print_line("workload", [*contestants, "speedup"])
    _print_line("---", ["---:"] * (len(contestants) + 1))
    for name, row in rows.items():
        cells = [f"{row[who]['wall_us']:.1f}" if who in row else "failed" for who in contestants]
        _print_line(name, [*cells, f"{row['wall_speedup']:.2f}" if "wall_speedup" in row else ""])
    if speedups := [row["wall_speedup"] for row in rows.values() if "wall_speedup" in row]:
        print(f"\nspeedup in wall time: geometric mean {statistics.geometric_mean(speedups):.3f}")


def _print_summary(rows: dict[str, Row], contestants: list[str]) -> None:
    print()
    for who in contestants:
        if firsts := [row[who]["first_call_ms"] for row in rows.values() if who in row]:
            print(f"{who}: first call {statistics.median(firsts):.0f} ms", end=" ")
            print(f"at the median, {max(firsts):.0f} ms at most")
    if speedups := {name: row["speedup"] for name, row in rows.items() if "speedup" in row}:
        mean = statistics.geometric_mean(speedups.values())
        worst = min(speedups, key=speedups.__getitem__)
        print(f"speedup over the best peer: geometric mean {mean:.3f}", end=" ")
        print(f"on {len(speedups)} workloads, lowest {speedups[worst]:.2f} ({worst})")


def run(library: Library, args: argparse.Namespace) -> dict[str, Any]:
    workloads = select(args.only, args.scale, args.device)
    machine = describe_machine(args.device, args.scale)
    contestants = [*args.peers, "solder"]
    print("\nMicroseconds per call, and launches in brackets.\n")
    _print_line("workload", ["floor", *contestants, "speedup"])
    _print_line("---", ["---:"] * (len(contestants) + 2))
    rows = {}
    for workload in workloads:
        row = _time_everyone(Trial(workload, args.device), library, args)
        row["floor_us"] = workload.least_bytes() / machine["copy_bytes_per_us"]
        rows[workload.name] = row
        speedup = f"{row['speedup']:.2f}" if "speedup" in row else ""
        cells = [_cell(row.get(who)) for who in contestants]
        _print_line(workload.name, [f"{row['floor_us']:.1f}", *cells, speedup])
        torch.cuda.empty_cache()  # JAX has an allocator of its own.
    _print_summary(rows, contestants)
    if args.device == "cuda":
        _print_wall_times(rows, contestants)
    failures = sum(who not in row for row in rows.values() for who in contestants)
    return machine | {"workloads": rows, "failures": failures}
