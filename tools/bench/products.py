"""Times Solder's large products on a GPU, beside cuBLAS and PyTorch's attention.

The shapes are those of real models. Each result is checked against PyTorch's.
"""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from timing import measure

import solder

# m, n and k, and the layout: whether the left and the right factor lie along k.
LINEAR = {
    "square": (8192, 4096, 4096, "kk"),
    "llama-8b qkv": (4096, 6144, 4096, "kk"),
    "llama-8b up": (4096, 14336, 4096, "kk"),
    "llama-8b down": (4096, 4096, 14336, "kk"),
    "llama-8b prompt of 777": (777, 14336, 4096, "kk"),
    "llama-8b batch of 128": (128, 14336, 4096, "kk"),
    "llama-1b logits": (1024, 128256, 2048, "kk"),
    "llama-1b input gradient": (8192, 2048, 8192, "kn"),
    "llama-1b weight gradient": (8192, 2048, 8192, "mn"),
    "qwen-0.5b up": (2000, 4864, 896, "kk"),
    "qwen-7b down": (1500, 3584, 18944, "kk"),
    "gpt2 up": (8192, 3072, 768, "kn"),
    "gpt2 down": (8192, 768, 3072, "kn"),
    "gpt2 logits": (4096, 50257, 768, "kk"),
    "gpt2 weight gradient": (768, 768, 16384, "mn"),
    "bert up, one text": (128, 3072, 768, "kk"),
    "bert down, one text": (128, 768, 3072, "kk"),
    "bert logits": (4096, 30522, 768, "kk"),
    "t5 out": (16384, 768, 768, "kk"),
    "vit-b qkv": (64 * 197, 2304, 768, "kk"),
    "vit-l patches": (32 * 256, 1024, 588, "kk"),
    "swin-t up": (64 * 3136, 384, 96, "kk"),
    "whisper down": (1500, 1280, 5120, "kk"),
    "resnet 1x1": (64 * 196, 1024, 256, "mk"),
}
BYTES = ["square", "llama-8b qkv", "llama-8b up", "llama-8b down", "llama-8b prompt of 777"]
WIDE = [
    *("square", "llama-8b prompt of 777", "llama-8b batch of 128", "llama-1b weight gradient"),
    *("gpt2 up", "gpt2 weight gradient", "bert up, one text", "swin-t up"),
]
# The batch, the heads, the length, the head's size, and whether it is causal.
ATTENTION = {
    "llama prompt": (2, 32, 4096, 128, True),
    "llama short prompt": (1, 32, 777, 128, True),
    "gpt2": (16, 12, 1024, 64, True),
    "bert": (32, 12, 512, 64, False),
    "bert, one text": (1, 12, 128, 64, False),
    "vit-b": (64, 12, 197, 64, False),
    "whisper": (4, 20, 1500, 64, False),
    "phi-2": (4, 32, 2048, 80, True),
    "flux": (1, 24, 4608, 128, False),
    "gemma": (2, 16, 4096, 256, True),
}


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[..., Any]
    theirs: Callable[..., torch.Tensor]
    inputs: Sequence[torch.Tensor]
    tf32: bool = False


def _normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def _linear(name: str) -> Case:
    m, n, k, layout = LINEAR[name]
    left = _normal(m, k) if layout[0] == "k" else _normal(k, m).mT
    right = _normal(n, k).mT if layout[1] == "k" else _normal(k, n)
    return Case(f"{name}, {m} x {n} x {k}", solder.matmul, torch.matmul, [left, right])


def _bytes(name: str) -> Case:
    def ours(x: solder.Tensor, w: solder.Tensor, scale: solder.Tensor) -> solder.Tensor:
        product = solder.astype(x, solder.bfloat16) @ solder.astype(w, solder.bfloat16)
        return solder.astype(product * scale * scale, solder.bfloat16)

    def theirs(x: torch.Tensor, w: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        return torch._scaled_mm(x, w, scale, scale, out_dtype=torch.bfloat16)

    case = _linear(name)
    factors = [each.to(torch.float8_e4m3fn) for each in case.inputs]
    return Case(case.name, ours, theirs, [*factors, torch.tensor(0.5, device="cuda")])


def _integers(name: str) -> Case:
    def ours(x: solder.Tensor, w: solder.Tensor) -> solder.Tensor:
        return solder.astype(x, solder.int32) @ solder.astype(w, solder.int32)

    case = _linear(name)
    return Case(case.name, ours, torch._int_mm, [(x * 20).to(torch.int8) for x in case.inputs])


def _wide(dtype: torch.dtype, name: str) -> Case:
    case = _linear(name)
    return replace(case, inputs=[x.to(dtype) for x in case.inputs])


def _tf32(name: str) -> Case:
    def theirs(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        torch.set_float32_matmul_precision("high")
        product = x @ w
        torch.set_float32_matmul_precision("highest")
        return product

    return replace(_wide(torch.float32, name), theirs=theirs, tf32=True)


def _attention(name: str) -> Case:
    *shape, is_causal = ATTENTION[name]
    return Case(
        f"{name}, {' x '.join(map(str, shape))}",
        lambda q, k, v: solder.nn.attention(q, k, v, causal=is_causal),
        partial(F.scaled_dot_product_attention, is_causal=is_causal),
        [_normal(*shape) for _ in range(3)],
    )


def _cases(only: str) -> Iterator[tuple[str, Case]]:
    groups: list[tuple[str, Iterable[str], Callable[[str], Case]]] = [
        ("bf16", LINEAR, _linear),
        ("fp8", BYTES, _bytes),
        ("int8", BYTES, _integers),
        ("tf32", WIDE, _tf32),
        ("f32", WIDE, partial(_wide, torch.float32)),
        ("f64", WIDE, partial(_wide, torch.float64)),
        ("attention", ATTENTION, _attention),
    ]
    for group, names, make in groups:
        for name in names:
            if re.search(only, f"{group}/{name}"):
                yield group, make(name)


def _compile(case: Case) -> Callable[[], Any]:
    call = partial(solder.jit(lambda *inputs: case.ours(*inputs), tf32=case.tf32), *case.inputs)
    actual, expected = torch.from_dlpack(call()).float(), case.theirs(*case.inputs).float()
    if not (error := (actual - expected).norm() / expected.norm()) < 0.01:
        raise SystemExit(f"{case.name}: the relative error is {error:.3g}")
    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression, such as '^fp8/'")
    groups, cases = zip(*_cases(parser.parse_args().only), strict=True)
    with ThreadPoolExecutor(8) as pool:
        calls = list(pool.map(_compile, cases))
    speeds = defaultdict(list)
    print(f"{'':58} Solder us PyTorch us  speed")
    for group, case, call in zip(groups, cases, calls, strict=True):
        ours, theirs = measure([[call], [partial(case.theirs, *case.inputs)]], "cuda")
        speeds[group].append(speed := theirs.microseconds / ours.microseconds)
        times = f"{ours.microseconds:9.1f} {theirs.microseconds:10.1f}"
        print(f"{group:9} {case.name:48} {times} {speed:6.2f}", flush=True)
    for group, each in speeds.items():
        print(
            f"{group}: geometric mean {statistics.geometric_mean(each):.2f}, least {min(each):.2f}"
        )


if __name__ == "__main__":
    main()
