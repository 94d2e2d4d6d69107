"""Which programs the benchmark runs, and on what data."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import programs
import torch
from namespaces import Torch, record_trace, torch_dtype
from torch.nn import functional

GPT2_VOCABULARY, LLAMA_VOCABULARY = 50257, 128256
WIDTH = 4096
BATCH = -1  # Stands in a shape for the workload's `batch`.


@dataclass(frozen=True)
class Input:
    """Uniform within `limits` where it has them, else standard normal."""

    dtype: str
    shape: tuple[int, ...]
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    program: Callable[..., list[Any]]
    batch: int
    inputs: Sequence[Input]
    # PyTorch's own kernel for the job. Eager mode runs it in place of the primitive ops.
    builtin: Callable[..., Any] | None = None
    # The share of the first input that the job has to read.
    needed: float = 1.0

    def shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return [
            (entry.dtype, tuple(self.batch if size == BATCH else size for size in entry.shape))
            for entry in self.inputs
        ]

    def input_sizes(self) -> list[int]:
        return [math.prod(shape) * torch_dtype(dtype).itemsize for dtype, shape in self.shapes()]

    def trace(self) -> str:
        return record_trace(self.program, self.shapes())

    def make_inputs(self, device: str) -> list[torch.Tensor]:
        tensors = []
        for entry, (dtype, shape) in zip(self.inputs, self.shapes()):
            tensor = torch.empty(shape, dtype=torch_dtype(dtype), device=device)
            fill = tensor.uniform_ if tensor.is_floating_point() else tensor.random_
            tensors.append(fill(*entry.limits) if entry.limits else tensor.normal_())
        return tensors

    def make_outputs(self, device: str) -> list[torch.Tensor]:
        results = self.program(Torch("meta"), *self.make_inputs("meta"))
        return [torch.empty(y.shape, dtype=y.dtype, device=device) for y in results]

    def least_bytes(self) -> float:
        """The memory traffic of an implementation that touches nothing twice."""
        first, *others = self.input_sizes()
        return first * self.needed + sum(others) + sum(y.nbytes for y in self.make_outputs("meta"))


def _of(dtype: str, *shape: int, limits: tuple[float, float] | None = None) -> Input:
    return Input(dtype, shape, limits)


_f32, _bf16 = partial(_of, "f32"), partial(_of, "bf16")
_ACTIVATIONS, _GAIN = _bf16(BATCH, WIDTH), _bf16(WIDTH)


def _softmax(name: str, dtype: str, rows: int, columns: int, axis: int = -1) -> Workload:
    program = partial(programs.softmax, dtype=dtype, axis=axis)
    builtin = partial(torch.softmax, dim=axis)
    return Workload(name, program, rows, [_of(dtype, BATCH, columns)], builtin)


def _classified(classes: int) -> list[Input]:
    return [_bf16(BATCH, classes), _of("i64", BATCH, 1, limits=(0, classes))]


_ELEMENTWISE = [
    Workload("bias_gelu", programs.bias_gelu, 16384, [_ACTIVATIONS, _GAIN]),
    Workload("swiglu", partial(programs.swiglu, hidden=11008), 8192, [_bf16(BATCH, 2 * 11008)]),
    Workload("adamw", programs.adamw, 2**25, [_f32(BATCH)] * 3 + [_f32(BATCH, limits=(0, 1))]),
    Workload(
        "rope",
        partial(programs.rope, half=64),
        2048,
        [_bf16(8, BATCH, 32, 128)] + [_f32(BATCH, 1, 128)] * 2,
    ),
    Workload(
        "black_scholes",
        programs.black_scholes,
        2**25,
        [_f32(BATCH, limits=limits) for limits in ((5, 30), (1, 100), (0.25, 10))],
    ),
    Workload("jacobi_stencil", programs.jacobi, 8192, [_f32(BATCH, 8192)]),
    Workload(
        "add_transposed", programs.add_transposed, 8192, [_bf16(BATCH, 8192), _bf16(8192, BATCH)]
    ),
    Workload(
        "image_to_planar",
        programs.image_to_planar,
        512,
        [_of("u8", BATCH, 224, 224, 3, limits=(0, 256)), _f32(3), _f32(3)],
    ),
]

_ROWS = [
    _softmax("softmax_24", "f32", 2**21, 24),
    _softmax("softmax_1k", "bf16", 2**16, 2**10),
    _softmax("softmax_32k", "f32", 2**11, 2**15),
    _softmax("softmax_50257", "bf16", 2**11, GPT2_VOCABULARY),
    _softmax("softmax_256k", "bf16", 2**10, 2**18),
    Workload(
        "causal_softmax",
        partial(programs.causal_softmax, length=1024),
        64,
        [_bf16(BATCH, 1024, 1024)],
        needed=1025 / 2048,
    ),
    Workload(
        "layer_norm",
        programs.layer_norm,
        16384,
        [_ACTIVATIONS, _GAIN, _GAIN],
        lambda x, gain, bias: functional.layer_norm(x, [WIDTH], gain, bias),
    ),
    Workload("add_norm_quantize", programs.add_norm_quantize, 16384, [_ACTIVATIONS] * 2 + [_GAIN]),
    Workload(
        "embed_norm",
        programs.embed_norm,
        16384,
        [_bf16(LLAMA_VOCABULARY, WIDTH), _of("i64", BATCH, limits=(0, LLAMA_VOCABULARY)), _GAIN],
        needed=16384 / LLAMA_VOCABULARY,
    ),
    Workload("cross_entropy", programs.cross_entropy, 4096, _classified(GPT2_VOCABULARY)),
    Workload(
        "cross_entropy_grad",
        partial(programs.cross_entropy_grad, classes=LLAMA_VOCABULARY),
        2048,
        _classified(LLAMA_VOCABULARY),
    ),
    Workload(
        "group_norm_silu",
        partial(programs.group_norm_silu, image=(512, 64, 64), groups=32),
        32,
        [_bf16(BATCH, 512, 64, 64)] + [_bf16(512, 1, 1)] * 2,
        lambda x, gain, bias: functional.silu(
            functional.group_norm(x, 32, gain.view(-1), bias.view(-1))
        ),
    ),
]

_COLUMNS_AND_GRIDS = [
    Workload(
        "layer_norm_backward",
        programs.layer_norm_backward,
        16384,
        [_ACTIVATIONS, _ACTIVATIONS, _GAIN, _f32(BATCH, 1), _f32(BATCH, 1, limits=(0.5, 2))],
    ),
    Workload("bias_grad", programs.bias_grad, 2**16, [_bf16(BATCH, 1024)] * 2),
    Workload(
        "tall_min_max",
        programs.bounding_box,
        2**24,
        [_f32(BATCH, 3)],
        partial(torch.aminmax, dim=0),
    ),
    _softmax("softmax_columns", "f32", 2**11, 2**15, axis=0),
    Workload(
        "batch_norm_nhwc",
        programs.batch_norm_relu,
        128,
        [_of("f16", BATCH, 56, 56, 256), _f32(256), _f32(256)],
        lambda x, gain, bias: torch.relu_(
            functional.batch_norm(x.movedim(3, 1), None, None, gain, bias, training=True)
        ),
    ),
    Workload(
        "vector_matrix",
        programs.vector_matrix,
        8192,
        [_bf16(BATCH, 1), _bf16(BATCH, 14336)],
        lambda vector, matrix: torch.mm(vector.t(), matrix),
    ),
    Workload("mean_squared_error", programs.mean_squared_error, 2**25, [_f32(BATCH)] * 2),
    Workload("standardize", programs.standardize, 2**22, [_f32(BATCH)]),
    Workload(
        "nearest_centre",
        partial(programs.nearest_centre, features=8),
        2**21,
        [_f32(BATCH, 8), _f32(32, 8)],
    ),
]

_DECODING = [
    Workload(
        "decode_rms_norm",
        programs.rms_norm,
        8,
        [_ACTIVATIONS, _GAIN],
        lambda x, gain: functional.rms_norm(x, [WIDTH], gain, eps=1e-6),
    ),
    Workload("decode_softmax", programs.sampling_softmax, 4, [_f32(BATCH, LLAMA_VOCABULARY)]),
    Workload("decode_argmax", programs.greedy_token, 8, [_f32(BATCH, LLAMA_VOCABULARY)]),
]

WORKLOADS = _ELEMENTWISE + _ROWS + _COLUMNS_AND_GRIDS + _DECODING


def select(pattern: str, scale: float, device: str) -> list[Workload]:
    """The workloads whose names match, with their batches scaled.

    Host devices leave out those with over 300 MiB of input, on which PyTorch's eager mode needs
    many gigabytes and seconds a call.
    """
    scaled = [
        replace(workload, batch=max(3, round(workload.batch * scale)))
        for workload in WORKLOADS
        if re.search(pattern, workload.name)
    ]
    chosen = [w for w in scaled if device == "cuda" or sum(w.input_sizes()) <= 300 * 2**20]
    if not chosen:
        raise SystemExit(f"no workload for {device} matches '{pattern}'")
    return chosen
