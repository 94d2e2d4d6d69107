"""Compiles regions and runs them on PyTorch's stream and allocator."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx

from solder._core import DType, Error, Program
from solder.torch._graph import example
from solder.torch._partition import Region
from solder.torch._sources import label_of, without_sources
from solder.torch._symbols import estimate
from solder.torch._trace import Trace, dtype_of_number
from solder.torch._values import DTYPES

# A tensor that doesn't exist yet: its address, dtype, shape and strides.
Description = tuple[int, DType, tuple[int, ...], tuple[int, ...]]

# Made-up addresses lie this far apart. They tell Solder of alignment and of writes in place.
_SPACING = 1 << 44


@dataclass(frozen=True)
class Settings:
    """What `torch.compile(mode=..., options=...)` chooses."""

    host_device: str = "cpu"
    products: str = "auto"
    compiler_options: str = ""
    tunes: bool = False
    replays: bool = False


@dataclass(frozen=True)
class Request:
    """All that decides a region's code, and where it was written."""

    trace: str
    device: torch.device
    inputs: tuple[Description, ...]
    outputs: tuple[Description, ...]
    label: str


def make_request(region: Region, trace: Trace, targets: dict[fx.Node, fx.Node]) -> Request:
    """`targets` maps an output to the graph input that it overwrites."""
    starts: dict[fx.Node, int] = {}

    def scalar(dtype: torch.dtype) -> Description:
        return 0, DTYPES[dtype], (), ()

    def describe(node: fx.Node) -> Description:
        tensor = example(node)
        if tensor.device != region.device:
            return scalar(tensor.dtype)
        start = starts.setdefault(node, (len(starts) + 1) * _SPACING)
        address = start + estimate(tensor.storage_offset()) * tensor.element_size() % 16
        shape, strides = (tuple(map(estimate, sizes)) for sizes in (tensor.shape, tensor.stride()))
        return address, DTYPES[tensor.dtype], shape, strides

    inputs = [describe(node) for node in region.inputs]
    inputs += [scalar(dtype_of_number(number)) for number in trace.numbers]
    inputs += [(0, DTYPES[torch.uint8], (estimate(size), 0), (1, 1)) for size in trace.unbound]
    outputs = [describe(targets.get(node, node)) for node in region.outputs]
    return Request(trace.text, region.device, tuple(inputs), tuple(outputs), label_of(region.nodes))


def distinct(requests: Iterable[Request]) -> list[Request]:
    """The first of each kind. Repeated layers are of one kind, and share their code."""
    firsts: dict[Request, Request] = {}
    for request in requests:
        kind = replace(request, trace=without_sources(request.trace), label="")
        firsts.setdefault(kind, request)
    return list(firsts.values())


class Launcher:
    def __init__(self, request: Request, settings: Settings) -> None:
        self.request, device = request, request.device
        name = str(device) if device.type == "cuda" else settings.host_device
        options = [settings.compiler_options, "tune" if _is_tuned(request, settings) else ""]
        self.program = Program(request.trace, name, ",".join(filter(None, options)))
        self.gpu = device.index if device.type == "cuda" else -1
        if self.gpu >= 0:
            allocate = functools.partial(_allocate, self.gpu)
            self.program.set_allocator(allocate, torch._C._cuda_cudaCachingAllocator_raw_delete)
        try:
            self.program.warm_up(request.inputs + request.outputs, len(request.inputs), self.gpu)
        except Error as error:
            # The run reports that. From here it would reach the caller as a failure to compile.
            if not _is_out_of_memory(error):
                raise

    def run(self, inputs: tuple[Any, ...], outputs: tuple[torch.Tensor, ...]) -> None:
        try:
            with torch._C._profiler._RecordFunctionFast(self.request.label):
                self._launch(inputs, outputs)
        except Error as error:
            if _is_out_of_memory(error):  # Programs catch PyTorch's error to try a smaller batch.
                raise torch.OutOfMemoryError(str(error)) from error
            if not any(map(_is_misaligned, (*inputs, *outputs))):
                raise
            self._run_on_aligned_copies(inputs, outputs)

    def _launch(self, inputs: tuple[Any, ...], outputs: tuple[torch.Tensor, ...]) -> None:
        if self.gpu < 0:
            self.program.run(inputs, outputs, 0)
            self.program.synchronize(0)  # Reports an index out of range.
        else:
            self.program.poll()  # Reports one that an earlier run met, without waiting.
            self.program.run(inputs, outputs, torch._C._cuda_getCurrentRawStream(self.gpu))

    def _run_on_aligned_copies(
        self, inputs: tuple[Any, ...], outputs: tuple[torch.Tensor, ...]
    ) -> None:
        """Weights that are mapped from a file may start at any byte, which Solder refuses."""
        results = tuple(map(_aligned, outputs))
        self.run(tuple(map(_aligned, inputs)), results)
        for output, result in zip(outputs, results, strict=True):
            output.copy_(result)


def _is_tuned(request: Request, settings: Settings) -> bool:
    return settings.tunes and request.device.type == "cuda"


def _is_misaligned(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.data_ptr() % x.element_size() != 0


def _aligned(x: Any) -> Any:
    return x.clone() if _is_misaligned(x) else x


def _is_out_of_memory(error: Error) -> bool:
    return "out of memory" in str(error)


def _allocate(gpu: int, size: int, stream: int) -> int:
    if gpu == torch._C._cuda_getDevice():  # Changing devices takes longer than allocating.
        return torch._C._cuda_cudaCachingAllocator_raw_alloc(size, stream)
    return int(torch.cuda.caching_allocator_alloc(size, gpu, stream))


def compile_all(requests: Sequence[Request], settings: Settings) -> dict[Request, Launcher | Error]:
    """Compiles each distinct request once, and all of them side by side."""
    longest_first = sorted(distinct(requests), key=lambda request: -len(request.trace))
    # The repeats come last, when they find their plans and hold up no thread.
    results: dict[Request, Any] = dict.fromkeys([*longest_first, *requests])
    next_last = list(reversed(results))

    def work() -> None:
        with contextlib.suppress(IndexError):
            while request := next_last.pop():
                try:
                    results[request] = Launcher(request, settings)
                except Exception as error:
                    results[request] = error

    # The pools of `concurrent.futures` refuse work once the main thread has ended.
    count = min(len(longest_first), os.cpu_count() or 1)
    if any(_is_tuned(request, settings) for request in requests):
        count = 1  # Or each would disturb the others' timings.
    helpers = [threading.Thread(target=work) for _ in range(count - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    for result in results.values():
        if not isinstance(result, (Launcher, Error)):
            raise result
    return results
