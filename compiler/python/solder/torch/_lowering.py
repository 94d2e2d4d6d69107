"""Decides for each node of an ATen graph whether Solder can compute it, and how."""

import json
import operator
import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from solder._core import Error
from solder.torch._aliases import KEEP_STORAGE
from solder.torch._control_flow import CONTROL_FLOW
from solder.torch._graph import Unsupported, aten, example, is_mutation, is_random
from solder.torch._rules import has_rule
from solder.torch._symbols import SYMBOLIC, Symbols, simplified
from solder.torch._trace import Trace
from solder.torch._values import DTYPES

# Work that PyTorch's libraries do best, by words in the op's name.
LIBRARY_WORK = {
    "attention": {"attention"},
    "convolution": {"convolution"},
    "matrix product": {"mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot"},
}

_OVER_AN_AXIS = re.compile("cumulative|matmul|scan|scatter|sort|top_k")


@dataclass
class Lowered:
    # The tensors that it reads, apart from `host_reads`: CPU scalars of an op on a GPU.
    reads: list[fx.Node]
    host_reads: list[fx.Node]
    # Whether it goes over all that it reads, as a reduction, a scan, a scatter or a sort does.
    is_reduction: bool
    checks_indices: bool
    is_scatter: bool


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
        self._misshapen: set[fx.Node] = set()
        self._checked = _checked_numbers(graph)
        for node in graph.nodes:
            if node.op == "call_function":
                self._classify(node)
                is_pytorchs = not (node in self.lowered or node in self.numbers)
                if is_pytorchs and node not in self._misshapen and self.symbols.learn_from(node):
                    node.meta["gives_a_symbol"] = True

    def keep(self, node: fx.Node, reason: str) -> None:
        self.lowered.pop(node, None)
        self.kept[node] = reason

    def _classify(self, node: fx.Node) -> None:
        # The gradient of `index_fill` calls `_unique`, whose result is traced with a made-up size.
        if node.target is aten._unique.default or self._misshapen & set(node.all_input_nodes):
            if getattr(example(node), "ndim", 1):
                self._misshapen.add(node)
            if node.target is not operator.getitem:
                self.keep(node, "a size or number that depends on a tensor's contents")
        elif node in self._checked or node.target is aten._local_scalar_dense.default:
            if node.target is not operator.getitem:
                self.keep(node, "checks a size or number")
        elif isinstance(example(node), SYMBOLIC) and self.symbols.determine(example(node)):
            self.numbers.add(node)
        elif node.target is not operator.getitem:
            try:
                self.lowered[node] = self._lower(node)
            except Unsupported as reason:
                self.keep(node, str(reason))
            except Error as error:
                self.keep(node, f"Solder refused it: {error}")
            except Exception as error:  # PyTorch either takes such arguments, or says why not.
                self.keep(node, f"its rule failed with {error!r}")
        # Other writes, such as `set_`, may change an input's shape or memory.
        self._follows_mutation |= is_mutation(node) and node.target is not aten.copy_.default

    def _lower(self, node: fx.Node) -> Lowered:
        if not has_rule(node) or isinstance(example(node), (tuple, list)):
            raise Unsupported(_reason_for_no_rule(node))
        if self._follows_mutation:
            raise Unsupported("follows a write to an input")
        if node.target in KEEP_STORAGE and node.meta.get("read_by_address"):
            raise Unsupported("its storage is read by address")
        if node.meta.get("reads_an_input") and _has_absolute_offset(node):
            raise Unsupported("reads memory by address")
        out = example(node)
        self._require_tensor(out)
        if simplified(out.numel()) == 0:
            raise Unsupported("an empty result")
        if node.kwargs.get("pin_memory"):
            raise Unsupported("pinned memory")
        tensors = [source for source in node.all_input_nodes if self._is_tensor(source)]
        # A trace of the node alone shows whether Solder takes it, and what it reads.
        trace = json.loads(Trace(self.symbols, tensors, [node], [node]).text)
        used = {arg for op in trace["ops"] for arg in op["args"]}.union(trace["outputs"])
        inputs = zip(tensors, trace["inputs"])
        reads = [tensor for tensor, entry in inputs if entry["name"] in used]
        host_reads = [each for each in reads if example(each).device != out.device]
        if any(example(each).dim() or not example(each).is_cpu for each in host_reads):
            raise Unsupported("tensors on several devices")
        names = " ".join(op["op"] for op in trace["ops"])
        return Lowered(
            reads=[each for each in reads if each not in host_reads],
            host_reads=host_reads,
            is_reduction=any("keepdims" in op for op in trace["ops"])
            or bool(_OVER_AN_AXIS.search(names)),
            checks_indices="take" in names or "scatter" in names,
            is_scatter="scatter" in names,
        )

    def _is_tensor(self, node: fx.Node) -> bool:
        """Raises unless it is a tensor or a number that a trace can hold."""
        value = example(node)
        if isinstance(value, (*SYMBOLIC, int, float)):
            self.symbols.require(value)
            return False
        self._require_tensor(value)
        return True

    def _require_tensor(self, tensor: Any) -> None:
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            raise Unsupported("not a dense tensor")
        if tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor():
            raise Unsupported("a nested tensor, or one that is lazily negated or zero")
        if tensor.dtype not in DTYPES:
            raise Unsupported(f"dtype {tensor.dtype}")
        if not (tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)):
            raise Unsupported(f"device {tensor.device.type}")
        for size in tensor.shape:
            self.symbols.require_formula(size)
        for step in (*tensor.stride(), tensor.storage_offset()):
            self.symbols.require(step)


def _checked_numbers(graph: fx.Graph) -> set[fx.Node]:
    """Assertions and their arithmetic run as written, for their formulas assume that they hold."""
    pending = list(graph.find_nodes(op="call_function", target=aten._assert_scalar.default))
    checked = set()
    while pending:
        if (node := pending.pop()) not in checked:
            checked.add(node)
            sources = node.all_input_nodes
            pending += [each for each in sources if not isinstance(example(each), torch.Tensor)]
    return checked


def _has_absolute_offset(as_strided: fx.Node) -> bool:
    """An input's own offset may change between calls, and nothing guards on that."""
    offsets = (*as_strided.args[3:], as_strided.kwargs.get("storage_offset"))
    return any(offset is not None for offset in offsets)


def _reason_for_no_rule(node: fx.Node) -> str:
    name = getattr(node.target, "__name__", "").partition(".")[0]
    for reason, words in LIBRARY_WORK.items():
        if words.intersection(name.split("_")):
            return f"{reason}: {node.meta['why_kept']}" if "why_kept" in node.meta else reason
    if node.target in CONTROL_FLOW:
        return "control flow, whose bodies are graphs of their own"
    if is_random(node):
        return "draws from PyTorch's random generator"
    return "writes to an input" if is_mutation(node) else "no rule for this op"
