#!/usr/bin/env python3
"""Times example-llm beside transformers on one checkpoint: a prompt, and each token after it.

Both are greedy, keep a key-value cache, and compute the logits of the prompt's last token alone.
They take turns, and a figure is the median of their wall times.
"""

import argparse
import re
import statistics
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
TASKS = ["prefill", "a token"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", default="build/bin/example-llm")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder"
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--dtype", choices=DTYPES, default="bf16")
    parser.add_argument("--prompt", type=int, default=512, help="its length")
    parser.add_argument("--generate", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    return parser.parse_args()


def time_solder(arguments: argparse.Namespace, folder: str, prompt: list[int]) -> list[float]:
    command = [arguments.example, folder, "--tokens", ",".join(map(str, prompt))]
    command += [f"--{name}={getattr(arguments, name)}" for name in ("device", "dtype", "generate")]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    times = dict(re.findall(r"(?m)^(.+): (\S+) ms$", log))
    return [float(times[task]) for task in TASKS]


@torch.inference_mode()
def time_transformers(model: Any, prompt: list[int], count: int) -> list[float]:
    tokens, cache, clock = torch.tensor([prompt], device=model.device), None, [time.perf_counter()]
    for turn in range(count):
        output = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
        tokens, cache = output.logits.argmax(-1), output.past_key_values
        if turn in (0, count - 1):
            tokens.item()  # Waits for a GPU.
            clock.append(time.perf_counter())
    return [1e3 * (clock[1] - clock[0]), 1e3 * (clock[-1] - clock[1]) / max(count - 1, 1)]


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.model
    if not Path(folder).is_dir():
        folder = snapshot_download(folder, allow_patterns=["*.json", "*.safetensors"])
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[arguments.dtype])
    model.to(arguments.device)
    torch.manual_seed(0)
    prompt = torch.randint(model.config.vocab_size, (arguments.prompt,)).tolist()

    time_transformers(model, prompt, 2)
    runs = defaultdict(list)
    for _ in range(arguments.repeats):
        runs["transformers"].append(time_transformers(model, prompt, arguments.generate))
        runs["solder"].append(time_solder(arguments, folder, prompt))
    print("| ms | transformers | Solder | speedup |\n|---|---:|---:|---:|")
    for place, task in enumerate(TASKS):
        theirs, ours = (statistics.median(run[place] for run in each) for each in runs.values())
        print(f"| {task} | {theirs:.4g} | {ours:.4g} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
