"""Decides for each node of an ATen graph whether Solder can compute it, and how."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from solder.torch import _elementwise, _movement  # noqa: F401 (they fill the table of rules)
from solder.torch._graph import Unsupported, example, is_mutation, is_random
from solder.torch._reductions import REDUCTIONS
from solder.torch._rules import RULES
from solder.torch._sizes import SYMBOLIC, Symbols, simplified
from solder.torch._values import DTYPE_NAMES, Argument, Value, cast

# Work that PyTorch's libraries do best, by words in the op's name.
LIBRARY_WORK = {
    "attention": {"attention"},
    "convolution": {"convolution"},
    "matrix product": {"mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot"},
}


@dataclass
class Lowered:
    value: Value
    # The tensors that it reads, apart from `host_reads`: CPU scalars of an op on a GPU.
    reads: list[fx.Node]
    host_reads: list[fx.Node]
    is_reduction: bool


class Lowering:
    """Every call in a graph is in `lowered`, in `kept`, in `numbers`, or picks from a tuple."""

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.symbols = Symbols(graph)
        self.lowered: dict[fx.Node, Lowered] = {}
        # What stays with PyTorch, and why.
        self.kept: dict[fx.Node, str] = {}
        # Arithmetic on sizes, which needs none of the tensors that it may name.
        self.numbers: set[fx.Node] = set()
        self._follows_mutation = False
        for node in graph.nodes:
            if node.op == "call_function":
                self._classify(node)

    def keep(self, node: fx.Node, reason: str) -> None:
        self.lowered.pop(node, None)
        self.kept[node] = reason

    def _classify(self, node: fx.Node) -> None:
        if isinstance(example(node), SYMBOLIC) and self.symbols.determine(example(node)):
            self.numbers.add(node)
        elif node.target is not operator.getitem:
            try:
                self.lowered[node] = self._lower(node)
            except Unsupported as reason:
                self.keep(node, str(reason))
        self._follows_mutation |= is_mutation(node)

    def _lower(self, node: fx.Node) -> Lowered:
        if node.target not in RULES:
            raise Unsupported(_reason_for_no_rule(node))
        if self._follows_mutation:
            raise Unsupported("follows a write to an input")
        out = example(node)
        self._require_tensor(out)
        if simplified(out.numel()) == 0:
            raise Unsupported("an empty result")
        if node.kwargs.get("pin_memory"):
            raise Unsupported("pinned memory")
        args, kwargs = fx.node.map_arg(
            (node.args, node.kwargs), lambda source: self._argument(source, out.device)
        )
        value = cast(RULES[node.target](out, *args, **kwargs), out.dtype)
        values = list(_walk(value, set()))
        for size in tree_leaves([each.attributes for each in values if each.attributes]):
            self.symbols.require_formula(size)
        arguments = [each for each in values if isinstance(each, Argument)]
        if any(each.is_weak and (each.rank or not each.example.is_cpu) for each in arguments):
            raise Unsupported("tensors on several devices")
        return Lowered(
            value,
            reads=[each.node for each in arguments if not each.is_weak],
            host_reads=[each.node for each in arguments if each.is_weak],
            is_reduction=any(each.op in REDUCTIONS for each in values),
        )

    def _argument(self, node: fx.Node, device: torch.device) -> Any:
        value = example(node)
        if isinstance(value, (*SYMBOLIC, int, float)):
            self.symbols.require(value)
            return value
        self._require_tensor(value)
        return Argument(node, is_weak=value.device != device)

    def _require_tensor(self, tensor: Any) -> None:
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            raise Unsupported("not a dense tensor")
        if tensor.is_nested or tensor.is_neg():
            raise Unsupported("a nested or lazily negated tensor")
        if tensor.dtype not in DTYPE_NAMES:
            raise Unsupported(f"dtype {tensor.dtype}")
        if not (tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)):
            raise Unsupported(f"device {tensor.device.type}")
        for size in tensor.shape:
            self.symbols.require_formula(size)
        for step in (*tensor.stride(), tensor.storage_offset()):
            self.symbols.require(step)


def _reason_for_no_rule(node: fx.Node) -> str:
    name = getattr(node.target, "__name__", "").partition(".")[0]
    for reason, words in LIBRARY_WORK.items():
        if words.intersection(name.split("_")):
            return reason
    if is_random(node):
        return "draws from PyTorch's random generator"
    return "writes to an input" if is_mutation(node) else "no rule for this op"


def _walk(value: Value, seen: set[Value]) -> Iterator[Value]:
    seen.add(value)
    yield value
    for arg in value.args:
        if isinstance(arg, Value) and arg not in seen:
            yield from _walk(arg, seen)
