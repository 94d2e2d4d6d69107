"""Dropout on a GPU, fused and with eager's very numbers.

Eager's kernel has as many threads as the GPU holds. Each has a stream of Philox's, and they take
turns at runs of 16 bytes. A fused dropout takes the seed and its share of the offsets from
PyTorch's generator, in its turn among the draws, and is then a pure op of those two numbers.
"""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import is_contiguous_or_false
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

import solder
from solder.torch._aliases import final_values
from solder.torch._effects import is_barrier
from solder.torch._graph import aten, example, first_argument, owner
from solder.torch._rules import lowers
from solder.torch._symbols import hint
from solder.torch._values import Argument, Value, shape_of

_RUN_BYTES = 16
_BLOCK_THREADS = 256
_TURNS = threading.Lock()


@functools.cache
def _threads(device: torch.device) -> int:
    gpu = torch.cuda.get_device_properties(device)
    blocks = gpu.multi_processor_count * (gpu.max_threads_per_multi_processor // _BLOCK_THREADS)
    return int(blocks * _BLOCK_THREADS)


def _generator(device: torch.device) -> torch.Generator:
    return torch.cuda.default_generators[device.index]


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _take_turn(generator: torch.Generator, threads: int, count: int) -> tuple[int, int]:
    """The key and the first counter, for `count` elements."""
    with _TURNS:
        offset = generator.get_offset()
        generator.set_offset(offset + 4 * -(-count // (4 * threads)))
    return (generator.initial_seed() + 2**63) % 2**64 - 2**63, offset // 4


def _reserve(device: torch.device, count: int) -> tuple[Tensor, ...]:
    turn = _take_turn(_generator(device), _threads(device), count)
    return torch.tensor(turn, device="cpu").unbind()


def _is_kept(key: Any, skipped: Any, shape: Any, like: Tensor, p: float) -> Value:
    run = _RUN_BYTES // like.itemsize
    bits = solder.random_bits(key, shape, streams=_threads(like.device), run=run, skipped=skipped)
    return solder.astype(bits, solder.float32) * 2.0**-32 + 2.0**-33 < 1 - p


def _scaled(x: Value, is_kept: Value, p: float) -> Value:
    share = solder.astype(1 - p, solder.float32)
    return solder.astype(x, solder.float32) * is_kept * (1 / share)


@functools.cache
def _draws_as_eager(device: torch.device, dtype: torch.dtype) -> bool:
    """PyTorch doesn't promise its kernel's layout, so this version's is put to the test."""
    if device.type != "cuda" or torch.version.hip is not None:
        return False
    p, threads = 0.3, _threads(device)
    with unset_fake_temporarily(), _disable_current_modes(), torch.cuda.device(device):
        ours, theirs = (torch.Generator(device).manual_seed(2**63 + 5) for _ in range(2))
        for count in (1000, 9 * threads + 8, 1000):
            x = torch.linspace(1, 2, count, dtype=torch.float32, device=device).to(dtype)
            expected, _ = aten._fused_dropout(x, 1 - p, theirs)
            key, skipped = _take_turn(ours, threads, count)
            result = _scaled(solder.asarray(x), _is_kept(key, skipped, [count], x, p), p)
            if not torch.from_dlpack(result).to(dtype).equal(expected):
                return False
        return ours.get_offset() == theirs.get_offset()


def _memory_order(x: Tensor) -> list[int]:
    return sorted(range(x.ndim), key=lambda axis: -hint(x.stride(axis)))


def _is_fusable(node: fx.Node) -> bool:
    """Eager's kernel has another layout for a tensor that has gaps or isn't made of whole runs."""
    x, (_, p, trains) = example(first_argument(node)), node.args
    if x.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        return False
    run = _RUN_BYTES // x.itemsize
    memory = owner(first_argument(node))
    # What a custom op gives may start anywhere.
    if is_barrier(first_argument(memory) if memory.target is operator.getitem else memory):
        return False
    offset = x.storage_offset() - example(memory).storage_offset()
    return (
        isinstance(p, float)
        and 0 < p < 1
        and trains is not False
        and all(statically_known_true(n % run == 0) for n in (x.numel(), offset))
        and statically_known_true(x.numel() > 0)
        and is_contiguous_or_false(x.permute(_memory_order(x)))
        and _draws_as_eager(x.device, x.dtype)
    )


def fusable_dropouts(graph: fx.Graph) -> list[fx.Node]:
    nodes = graph.find_nodes(op="call_function", target=aten.native_dropout.default)
    return [] if not nodes or _is_capturing() else list(filter(_is_fusable, nodes))


def reserve_numbers(graph: fx.Graph) -> Callable[[Sequence[Any]], bool]:
    """Makes those dropouts pure. Gives a test of the arguments, which a call must then pass.

    Under capture the generator's state is on the GPU, where Python can't reach it.
    """
    inputs, updates = list(graph.find_nodes(op="placeholder")), final_values(graph)
    must_be_aligned = set()
    for node in fusable_dropouts(graph):
        source = first_argument(node)
        x, memory = example(source), updates.get(owner(source), owner(source))
        if memory in inputs:
            must_be_aligned.add(inputs.index(memory))
        with graph.inserting_before(node), x.fake_mode:
            count: Any = x.numel()
            if not isinstance(count, int):
                count = graph.call_function(aten.sym_numel.default, (source,))
                count.meta["val"] = x.numel()
            pair = graph.call_function(_reserve, (x.device, count))
            pair.meta = {
                "val": torch.empty(2, dtype=torch.int64, device="cpu").unbind(),
                "is_draw": True,
            }
            numbers = [graph.call_function(operator.getitem, (pair, index)) for index in (0, 1)]
            for number, value in zip(numbers, example(pair), strict=True):
                number.meta["val"] = value
            pure = graph.call_function(_pure_dropout, (source, node.args[1], *numbers))
        pure.meta = node.meta | {"is_pure": True}
        node.replace_all_uses_with(pure)
        graph.erase_node(node)
    return functools.partial(_may_fuse, must_be_aligned)


def _may_fuse(must_be_aligned: set[int], arguments: Sequence[Any]) -> bool:
    return not _is_capturing() and all(
        arguments[index].data_ptr() % _RUN_BYTES == 0 for index in must_be_aligned
    )


def _pure_dropout(x: Tensor, p: float, key: Tensor, skipped: Tensor) -> tuple[Tensor, Tensor]:
    """What PyTorch runs if Solder doesn't take the node after all."""
    generator = torch.Generator(x.device).manual_seed(int(key) % 2**64)
    generator.set_offset(4 * int(skipped))
    result, is_kept = aten._fused_dropout(x.clone(), 1 - p, generator)
    return result, is_kept.bool()


@lowers(_pure_dropout)
def _dropout(
    out: Tensor, x: Argument, p: float, key: Value, skipped: Value, *, result: int
) -> Value:
    order = _memory_order(x.example)
    is_kept = _is_kept(key, skipped, shape_of([x.sizes[axis] for axis in order]), x.example, p)
    is_kept = solder.permute_dims(is_kept, list(map(order.index, range(x.rank))))
    return is_kept if result == 1 else _scaled(x, is_kept, p)
