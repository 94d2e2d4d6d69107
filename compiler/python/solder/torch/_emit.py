"""Turns a graph's steps into straight-line Python."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from typing import Any

import sympy
import torch
from torch import fx
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda, _reinterpret_tensor
from torch.utils import _pytree as pytree

from solder.torch._effects import is_barrier
from solder.torch._function import Function
from solder.torch._graph import (
    aten,
    example,
    first_argument,
    is_gradient,
    is_mutation,
    is_view,
    owner,
)
from solder.torch._lowering import Lowering
from solder.torch._mutation import run_custom_write
from solder.torch._partition import Region
from solder.torch._programs import Launcher
from solder.torch._rules import has_rule
from solder.torch._symbols import have_one_layout, host_function, simplified
from solder.torch._trace import Trace

# The same ops by PyTorch's Python bindings, which take microseconds less to call.
_QUICKER_CALLS = {
    aten.mm.default: torch.mm,
    aten.addmm.default: torch.addmm,
    aten.bmm.default: torch.bmm,
    aten.convolution.default: torch.convolution,
}


def _empty_on(device: torch.device) -> Callable[..., torch.Tensor]:
    """What allocates a tensor from its shape, strides and dtype during this call."""
    if device.type == "cpu":
        return _empty_strided_cpu
    if device.index == torch._C._cuda_getDevice():
        return _empty_strided_cuda
    return lambda *layout: torch.empty_strided(*layout[:2], dtype=layout[2], device=device)


def _with_strides(tensor: torch.Tensor, strides: tuple[int, ...]) -> torch.Tensor:
    """Copies in the rare case that a PyTorch kernel chose other strides than it foretold."""
    if tensor.stride() == strides:
        return tensor
    axes = list(zip(tensor.shape, tensor.stride(), strides, strict=True))
    if all(size == 1 or actual == expected for size, actual, expected in axes):
        return tensor
    copy = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=tensor.device)
    once = tuple(slice(1 if stride == 0 else None) for stride in strides)
    copy[once] = tensor[once]
    return copy


def _shared_view(base: torch.Tensor, shape: Any, strides: Any, offset: int) -> torch.Tensor:
    """Shares the base's version counter, so that autograd notices a write through the view."""
    return base.as_strided(shape, strides, base.storage_offset() + offset).detach()


def _returned_with_shared_memory(graph: fx.Graph) -> set[fx.Node]:
    """The results whose memory the caller may reach through another tensor too."""
    results = graph.output_node().all_input_nodes
    counts = Counter(map(owner, results))
    # What any other op gives or takes may have been kept elsewhere.
    private = {
        memory
        for memory, count in counts.items()
        if count == 1 and (has_rule(memory) or memory.target in _QUICKER_CALLS)
    }
    for barrier in filter(is_barrier, graph.nodes):
        private.difference_update(map(owner, barrier.all_input_nodes))
    return {node for node in results if owner(node) not in private}


def _materialized(gradient: torch.Tensor) -> torch.Tensor:
    """Autograd may pass zeros that have no memory, or a view whose sign is still to be changed."""
    if gradient._is_zerotensor():
        return torch.zeros(gradient.shape, dtype=gradient.dtype, device=gradient.device)
    return gradient.resolve_neg().resolve_conj()


def _check_number(result: Any, path: Any, assumed: Any) -> None:
    """AOTAutograd drops the assertion on a number from data that it has equated with another."""
    if (found := pytree.key_get(result, path)) != assumed:
        raise RuntimeError(
            f"Runtime assertion failed: a number from data is {found}, not {assumed}"
        )


class Emitter:
    """Builds an FX graph, whose generated code drops each tensor after its last use."""

    def __init__(self, module: fx.GraphModule, lowering: Lowering) -> None:
        self._module, self._lowering = module, lowering
        self._graph = fx.Graph()
        self._graph.set_codegen(fx.graph._BoxedCodeGen())
        self._attributes: dict[str, Any] = {}
        self._values: dict[fx.Node, fx.Node] = {}
        self._numbers: dict[sympy.Basic, fx.Node] = {}
        self._allocators: dict[torch.device, fx.Node] = {}
        self._has_known_strides: set[fx.Node] = set()
        self._shared = _returned_with_shared_memory(module.graph)
        for node in module.graph.find_nodes(op="placeholder"):
            self._values[node] = self._graph.placeholder(node.name)
        for node in filter(is_gradient, list(self._values)):
            self._values[node] = self._graph.call_function(_materialized, (self._values[node],))
        self._symbols_of = defaultdict(list)
        for symbol, (node, _, _) in lowering.symbols.origins.items():
            self._symbols_of[node].append(symbol)
        for node in self._values:
            self._read_symbols(node)

    def add_node(self, node: fx.Node, replacement: Callable[..., Any] | None = None) -> None:
        if node.op == "get_attr":
            held = replacement or fx.graph_module._get_attr(self._module, str(node.target))
            self._values[node] = self._attribute("constant", held)
            return
        self._values[node] = self._graph.node_copy(node, self._value)
        self._values[node].meta = {}
        self._values[node].target = replacement or _QUICKER_CALLS.get(node.target, node.target)
        self._read_symbols(node)
        for path in (node.meta.get("unbacked_bindings") or {}).values():
            assumed = pytree.key_get(example(node), path)
            symbols: set[sympy.Basic] = getattr(simplified(assumed), "free_symbols", set())
            if symbols <= self._numbers.keys() - set(self._symbols_of[node]):
                arguments = self._values[node], self._attribute("path", path), self._number(assumed)
                self._graph.call_function(_check_number, arguments)

    def add_custom_write(self, node: fx.Node, in_place: Collection[fx.Node]) -> None:
        """A custom op that writes to copies of its arguments, but for those `in_place`."""
        bases = node.kwargs["_all_bases"]
        copied = tuple(index for index, base in enumerate(bases) if base not in in_place)
        offsets = {}
        for name, argument in node.kwargs.items():
            if name.endswith("_storage_offset") and name.startswith("_"):
                index = node.kwargs[name.replace("_storage_offset", "_base_index")]
                base = example(bases[index])
                offset = example(argument) if isinstance(argument, fx.Node) else argument
                offsets[name] = index, self._number(offset - base.storage_offset())
        arguments = fx.node.map_arg(node.kwargs, self._value)
        self._values[node] = self._graph.call_function(
            run_custom_write, (node.args[0], copied, offsets, dict(arguments))
        )

    def add_alias(self, node: fx.Node, other: fx.Node) -> None:
        self._values[node] = self._values[other]

    def add_region(
        self, region: Region, trace: Trace, launcher: Launcher, targets: dict[fx.Node, fx.Node]
    ) -> None:
        inputs = [self._value(node) for node in region.inputs]
        inputs += [self._number(number) for number in trace.numbers]
        inputs += [
            self._empty([size, 0], [1, 1], torch.uint8, region.device) for size in trace.unbound
        ]
        for node in region.outputs:
            if node in targets:
                self.add_alias(node, targets[node])
                continue
            tensor = example(node)
            self._values[node] = self._empty(
                tensor.shape, tensor.stride(), tensor.dtype, tensor.device
            )
            self._has_known_strides.add(node)
        arguments = tuple(inputs), tuple(self._values[node] for node in region.outputs)
        self._graph.call_method("run", (self._attribute("region", launcher), *arguments))

    def finish(self) -> Function:
        self.add_node(self._module.graph.output_node())
        code = self._graph.python_code("self")
        return Function(code.src, code.globals, self._attributes)

    def _read_symbols(self, node: fx.Node) -> None:
        """At once, since a tensor may be resized or dropped later."""
        source = self._values[node]
        for symbol in self._symbols_of[node]:
            _, method, arguments = self._lowering.symbols.origins[symbol]
            read = self._graph.call_method(method, (source, *arguments)) if method else source
            self._numbers[symbol] = read

    def _attribute(self, kind: str, value: Any) -> fx.Node:
        name = f"{kind}_{len(self._attributes)}"
        self._attributes[name] = value
        return self._graph.get_attr(name)

    def _value(self, node: fx.Node) -> Any:
        if node in self._lowering.numbers:
            return self._number(example(node))
        if node not in self._values:
            self._values[node] = self._view(node)
        return self._values[node]

    def _view(self, node: fx.Node) -> fx.Node:
        """A whole chain of views as one new header on their base's memory."""
        base = node
        while base in self._lowering.lowered and is_view(base):
            base = first_argument(base)
        view, whole = example(node), example(base)
        if base not in self._has_known_strides:
            self._has_known_strides.add(base)
            arguments = self._values[base], self._tuple(whole.stride())
            self._values[base] = self._graph.call_function(_with_strides, arguments)
        offset = self._number(view.storage_offset() - whole.storage_offset())
        # As where a linear layer's gradient transposes twice.
        is_whole = offset == 0 and have_one_layout(node, base)
        if is_whole and node not in self._shared and not any(map(is_mutation, base.users)):
            return self._values[base]
        layout = self._tuple(view.shape), self._tuple(view.stride()), offset
        make = _shared_view if node in self._shared else _reinterpret_tensor
        memory = self._values[base]
        if view.dtype != whole.dtype:
            memory = self._graph.call_method("view", (memory, view.dtype))
        return self._graph.call_function(make, (memory, *layout))

    def _empty(self, shape: Any, strides: Any, dtype: torch.dtype, device: torch.device) -> fx.Node:
        if device not in self._allocators:
            self._allocators[device] = self._graph.call_function(_empty_on, (device,))
        arguments = self._allocators[device], self._tuple(shape), self._tuple(strides), dtype
        return self._graph.call_function(operator.call, arguments)

    def _tuple(self, numbers: Any) -> tuple[Any, ...]:
        return tuple(self._number(number) for number in numbers)

    def _number(self, number: Any) -> Any:
        expression = simplified(number)
        if not isinstance(expression, sympy.Basic):
            return expression
        if expression not in self._numbers:
            function, symbols = host_function(expression)
            arguments = tuple(self._numbers[symbol] for symbol in symbols)
            self._numbers[expression] = self._graph.call_function(function, arguments)
        return self._numbers[expression]
