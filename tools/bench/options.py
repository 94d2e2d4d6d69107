"""Times workloads under several option strings: what a mechanism gains, which schedule is best."""

import argparse
from functools import partial
from typing import Any

from capi import Library
from timing import describe_machine, measure
from trial import Trial, attempt, compile_all
from workloads import select


def _candidate_options(trial: Trial, library: Library) -> list[str]:
    """An option string for each schedule that the autotuner would try."""
    candidates = trial.compile(library, "").program.explained("candidate")
    return [f"schedule={candidate}" for candidate in candidates]


def _time_settings(trial: Trial, library: Library, settings: list[str]) -> dict[str, Any]:
    name = trial.workload.name
    compiled = compile_all(settings, partial(trial.compile, library), trial.device == "cuda")
    right = {
        setting: one
        for setting, one in compiled.items()
        if attempt(f"{name} with '{setting}'", partial(trial.check, one))
    }
    timings = measure([one.rotation for one in right.values()], trial.device)
    return {
        setting: {
            "us": timing.microseconds,
            "wall_us": timing.wall_microseconds,
            "launches": one.program.plan()["launches"],
            "schedules": one.program.explained("schedule"),
        }
        for (setting, one), timing in zip(right.items(), timings)
    }


def run(library: Library, args: argparse.Namespace) -> dict[str, Any]:
    workloads = select(args.only, args.scale, args.device)
    machine = describe_machine(args.device, args.scale)
    results, failures = {}, 0
    for workload in workloads:
        trial = Trial(workload, args.device)
        settings = ["", *args.settings]
        if args.candidates:
            attempt(workload.name, lambda: settings.extend(_candidate_options(trial, library)))  # noqa: B023
        settings = list(dict.fromkeys(settings))
        floor = workload.least_bytes() / machine["copy_bytes_per_us"]
        print(f"\n{workload.name}: floor {floor:.1f} us", flush=True)
        rows = results[workload.name] = _time_settings(trial, library, settings)
        failures += len(settings) - len(rows)
        for setting, row in rows.items():
            ratio = f"{row['us'] / rows['']['us']:5.2f}x" if "" in rows else ""
            schedules = " | ".join(row["schedules"][:3])
            wall = f"{row['wall_us']:8.1f} us wall  " if args.device == "cuda" else ""
            print(f"  {row['us']:8.1f} us {ratio}  {wall}{setting or 'default':<36}", end=" ")
            print(f"-> {row['launches']}: {schedules}", flush=True)
    return machine | {"options": results, "failures": failures}
