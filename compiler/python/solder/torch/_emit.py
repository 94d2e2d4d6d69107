"""Turns a graph's steps into straight-line Python."""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import fx
from torch._C._dynamo.guards import _reinterpret_tensor

from solder.torch._graph import example, first_argument, is_view
from solder.torch._lowering import Lowering
from solder.torch._partition import Region
from solder.torch._programs import Launcher
from solder.torch._sizes import host_function, simplified
from solder.torch._trace import Trace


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


class Emitter:
    """Builds an FX graph, whose generated code drops each tensor after its last use."""

    def __init__(self, module: fx.GraphModule, lowering: Lowering) -> None:
        self._module, self._lowering = module, lowering
        self._graph = fx.Graph()
        self._graph.set_codegen(fx.graph._BoxedCodeGen())
        self._attributes: dict[str, Any] = {}
        self._values: dict[fx.Node, fx.Node] = {}
        self._numbers: dict[sympy.Basic, fx.Node] = {}
        self._has_known_strides: set[fx.Node] = set()
        for node in module.graph.find_nodes(op="placeholder"):
            self._values[node] = self._graph.placeholder(node.name)
        # Read first, since a tensor may be resized or dropped later.
        for symbol, (node, method, arguments) in lowering.symbols.origins.items():
            source = self._values[node]
            read = self._graph.call_method(method, (source, *arguments)) if method else source
            self._numbers[symbol] = read

    def add_node(self, node: fx.Node, replacement: Callable[..., Any] | None = None) -> None:
        if node.op == "get_attr":
            self._attributes[str(node.target)] = fx.graph_module._get_attr(
                self._module, str(node.target)
            )
        self._values[node] = self._graph.node_copy(node, self._value)
        self._values[node].meta = {}
        self._values[node].target = replacement or node.target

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
        name = f"region_{len(self._attributes)}"
        self._attributes[name] = launcher
        arguments = tuple(inputs), tuple(self._values[node] for node in region.outputs)
        self._graph.call_method("run", (self._graph.get_attr(name), *arguments))

    def finish(self) -> Callable[[list[Any]], Any]:
        """A function that takes its arguments as one list and empties it, to free them early."""
        self.add_node(self._module.graph.output_node())
        forward = fx.GraphModule(self._attributes, self._graph).forward

        def run(arguments: list[Any]) -> Any:
            return forward(arguments)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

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
        layout = self._tuple(view.shape), self._tuple(view.stride()), offset
        return self._graph.call_function(_reinterpret_tensor, (self._values[base], *layout))

    def _empty(self, shape: Any, strides: Any, dtype: torch.dtype, device: torch.device) -> fx.Node:
        layout = self._tuple(shape), self._tuple(strides)
        return self._graph.call_function(
            torch.empty_strided, layout, {"dtype": dtype, "device": device}
        )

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
