"""Compiles regions and runs them on PyTorch's stream and allocator."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from solder._core import Error, Program
from solder.torch._graph import example
from solder.torch._partition import Region
from solder.torch._sizes import hint
from solder.torch._trace import Trace
from solder.torch._values import DTYPE_NAMES, HostNumber

# A tensor that doesn't exist yet: its address, DLPack type code, bits, shape and strides.
Description = tuple[int, int, int, tuple[int, ...], tuple[int, ...]]

# Made-up addresses lie this far apart. They tell Solder of alignment and of writes in place.
_SPACING = 1 << 44


@dataclass(frozen=True)
class Settings:
    """What `torch.compile(options=...)` chooses."""

    host_device: str = "cpu"
    compiler_options: str = ""


@dataclass(frozen=True)
class Request:
    """All that decides a region's code. Repeated layers make equal requests."""

    trace: str
    device: torch.device
    inputs: tuple[Description, ...]
    outputs: tuple[Description, ...]


def _dlpack_type(dtype: torch.dtype) -> tuple[int, int]:
    kind = DTYPE_NAMES[dtype].rstrip("0123456789")
    return {"i": 0, "u": 1, "f": 2, "bf": 4, "bool": 6}[kind], 8 * dtype.itemsize


def make_request(region: Region, trace: Trace, targets: dict[fx.Node, fx.Node]) -> Request:
    """`targets` maps an output to the graph input that it overwrites."""
    starts: dict[fx.Node, int] = {}

    def scalar(dtype: torch.dtype) -> Description:
        return 0, *_dlpack_type(dtype), (), ()

    def describe(node: fx.Node) -> Description:
        tensor = example(node)
        if tensor.device != region.device:
            return scalar(tensor.dtype)
        start = starts.setdefault(node, (len(starts) + 1) * _SPACING)
        address = start + hint(tensor.storage_offset()) * tensor.element_size() % 16
        shape, strides = (tuple(map(hint, sizes)) for sizes in (tensor.shape, tensor.stride()))
        return address, *_dlpack_type(tensor.dtype), shape, strides

    inputs = [describe(node) for node in region.inputs]
    inputs += [scalar(HostNumber(number).dtype) for number in trace.numbers]
    inputs += [(0, *_dlpack_type(torch.uint8), (hint(size), 0), (1, 1)) for size in trace.unbound]
    outputs = [describe(targets.get(node, node)) for node in region.outputs]
    return Request(trace.text, region.device, tuple(inputs), tuple(outputs))


class Launcher:
    def __init__(self, request: Request, settings: Settings) -> None:
        device = request.device
        name = str(device) if device.type == "cuda" else settings.host_device
        self.program = Program(request.trace, name, settings.compiler_options)
        self.gpu = device.index if device.type == "cuda" else -1
        self.program.warm_up(request.inputs + request.outputs, len(request.inputs), self.gpu)
        if self.gpu >= 0:
            allocate = functools.partial(_allocate, self.gpu)
            self.program.set_allocator(allocate, torch.cuda.caching_allocator_delete)

    def run(self, inputs: tuple[Any, ...], outputs: tuple[torch.Tensor, ...]) -> None:
        if self.gpu < 0:
            self.program.run(inputs, outputs, 0)
            self.program.synchronize(0)  # Reports an index out of range.
        else:
            self.program.poll()  # Reports one that an earlier run met, without waiting.
            self.program.run(inputs, outputs, torch._C._cuda_getCurrentRawStream(self.gpu))


def _allocate(gpu: int, size: int, stream: int) -> int:
    address: int = torch.cuda.caching_allocator_alloc(size, gpu, stream)
    return address


def compile_all(requests: Sequence[Request], settings: Settings) -> dict[Request, Launcher | Error]:
    """Compiles each distinct request once, and all of them side by side."""

    def attempt(request: Request) -> Launcher | Error:
        try:
            return Launcher(request, settings)
        except Error as error:
            return error

    distinct = sorted(dict.fromkeys(requests), key=lambda request: -len(request.trace))
    with ThreadPoolExecutor() as pool:
        return dict(zip(distinct, pool.map(attempt, distinct), strict=True))
