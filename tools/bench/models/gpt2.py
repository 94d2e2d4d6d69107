#!/usr/bin/env python3
"""Times GPT-2 under eager PyTorch, Inductor and Solder: inference, a training step, and compiling.

Each contender runs alone, in a new process with empty caches. A training step is the forward and
backward passes with the loss and dropout; the optimizer would be the same for all.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

CONTENDERS = ["eager", "inductor", "solder"]
TASKS = ["inference", "training"]
CACHES = ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "SOLDER_CACHE_DIR", "CUDA_CACHE_PATH"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--repeats", type=int, default=9, help="timings, of 5 steps each")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--profile", action="store_true", help="list the costliest GPU kernels")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    return parser.parse_args()


def make_step(model: Any, tokens: Any, task: str) -> Callable[[], Any]:
    """The step gives a number that all contenders should roughly agree on."""
    import torch

    def infer() -> Any:
        with torch.no_grad():
            return model(tokens).logits[0, -1].abs().mean()

    def train() -> Any:
        model.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        return loss.detach()

    return infer if task == "inference" else train


def seconds(step: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    [step() for _ in range(count)][-1].item()  # Waits for the GPU.
    return (time.perf_counter() - start) / count


def print_profile(step: Callable[[], Any]) -> None:
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        seconds(step, 1)
    kernels = sorted(profile.key_averages(), key=lambda each: -each.device_time_total)
    for each in kernels[:30]:
        print(f"{each.device_time_total:9.0f} us {each.count:4} x {each.key[:90]}", file=sys.stderr)


def measure(contender: str, task: str, arguments: argparse.Namespace) -> dict[str, float]:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=arguments.layers, use_cache=False)
    with torch.device(arguments.device):
        model = transformers.GPT2LMHeadModel(config).to(getattr(torch, arguments.dtype))
        tokens = torch.randint(config.vocab_size, (arguments.batch, arguments.length))
    model.loss_type = "ForCausalLM"  # Or transformers logs a warning, which breaks the graph.
    model.train(task == "training")

    step = make_step(model, tokens, task)
    first = seconds(step, 1)  # Starts PyTorch's libraries, which is no part of compiling.
    if contender != "eager":
        start = time.perf_counter()
        step = make_step(torch.compile(model, backend=contender), tokens, task)
        seconds(step, 1)
        first = time.perf_counter() - start
    seconds(step, 5)
    if arguments.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    time_of_step = statistics.median(seconds(step, 5) for _ in range(arguments.repeats))
    if arguments.profile:
        print_profile(step)
    peak = torch.cuda.max_memory_allocated() if arguments.device == "cuda" else float("nan")
    return {"step": time_of_step, "first": first, "peak": peak, "check": step().item()}


def measure_in_child(contender: str, task: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {name: os.path.join(folder, name) for name in CACHES}
        command = [sys.executable, *sys.argv, "--child", contender, task]
        child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    result: dict[str, float] = json.loads(child.stdout.splitlines()[-1])
    return result


def main() -> None:
    arguments = parse_arguments()
    if arguments.child:
        print(json.dumps(measure(arguments.child[0], arguments.child[1], arguments)))
        return
    print("| task | back end | step, ms | first call, s | peak GiB | check |")
    print("|---|---|---|---|---|---|", flush=True)
    for task in arguments.tasks:
        for contender in arguments.contenders:
            row = measure_in_child(contender, task)
            figures = f"{row['step'] * 1e3:.2f} | {row['first']:.1f} | {row['peak'] / 2**30:.2f}"
            print(f"| {task} | {contender} | {figures} | {row['check']:.4f} |", flush=True)


if __name__ == "__main__":
    main()
