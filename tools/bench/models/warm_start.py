#!/usr/bin/env python3
"""Times the first call of a compiled language model, in new processes that share their caches.

Each back end starts once with empty caches. Then they take turns at starting warm. The time
includes importing the back end and Dynamo's tracing. CPU time is that of the process and of the
children that it has waited for, and depends less on what else the machine is doing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

from gpt2 import CACHES, TASKS, make_step

CONTENDERS = ["inductor", "solder"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cpu")
    parser.add_argument("--task", choices=TASKS, default="inference")
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=3, help="warm starts of each back end")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    return parser.parse_args()


def cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure(contender: str, arguments: argparse.Namespace) -> dict[str, float]:
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, use_cache=False)
    model.loss_type = "ForCausalLM"  # Or transformers logs a warning, which breaks the graph.
    model.to(arguments.device).train(arguments.task == "training")
    tokens = torch.randint(model.config.vocab_size, (1, arguments.length), device=arguments.device)
    make_step(model, tokens, arguments.task)().item()  # Starts PyTorch's libraries.

    wall, cpu = time.perf_counter(), cpu_seconds()
    check = make_step(torch.compile(model, backend=contender), tokens, arguments.task)().item()
    return {"wall": time.perf_counter() - wall, "cpu": cpu_seconds() - cpu, "check": check}


def measure_in_child(contender: str, folder: str) -> dict[str, float]:
    environment = os.environ | {name: os.path.join(folder, contender, name) for name in CACHES}
    command = [sys.executable, *sys.argv, "--child", contender]
    child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    result: dict[str, float] = json.loads(child.stdout.splitlines()[-1])
    return result


def print_medians(contender: str, start: str, runs: list[dict[str, float]]) -> None:
    wall, cpu = (statistics.median(run[clock] for run in runs) for clock in ("wall", "cpu"))
    print(
        f"| {contender} | {start} | {wall:.2f} | {cpu:.2f} | {runs[-1]['check']:.4f} |", flush=True
    )


def main() -> None:
    arguments = parse_arguments()
    if arguments.child:
        print(json.dumps(measure(arguments.child, arguments)))
        return
    print("| back end | caches | first call, s | CPU time, s | check |")
    print("|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for contender in CONTENDERS:
            print_medians(contender, "empty", [measure_in_child(contender, folder)])
        warm: dict[str, list[dict[str, float]]] = {contender: [] for contender in CONTENDERS}
        for contender in CONTENDERS * arguments.repeats:
            warm[contender].append(measure_in_child(contender, folder))
        for contender, runs in warm.items():
            print_medians(contender, "warm", runs)


if __name__ == "__main__":
    main()
