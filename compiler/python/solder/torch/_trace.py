"""Runs the rules of some nodes on Solder's trace builder."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx

import solder
from solder._core import Scope, TraceBuilder
from solder.torch import (  # noqa: F401 (rules)
    _arithmetic,
    _convolution,
    _distances,
    _elementwise,
    _movement,
    _ordering,
    _padding,
    _pooling,
    _reductions,
    _resizing,
    _sampling,
    _scatters,
)
from solder.torch._graph import example
from solder.torch._rules import apply_rule
from solder.torch._sources import source_of
from solder.torch._symbols import Size, Symbols, estimate, formula, simplified
from solder.torch._values import DTYPES, SCOPE, Value


def dtype_of_number(number: Any) -> torch.dtype:
    return {int: torch.int64, float: torch.float64, bool: torch.bool}[number.node.pytype]


class Trace:
    """Everything is named by order of appearance, so repeated layers differ only in sources.

    The program's inputs are `inputs`, then `numbers`, then an empty tensor of shape [s, 0] for
    each symbol s in `unbound`, which no other input has as a size.
    """

    def __init__(
        self,
        symbols: Symbols,
        inputs: Sequence[fx.Node],
        nodes: Sequence[fx.Node],
        outputs: Sequence[fx.Node],
    ) -> None:
        device = example(outputs[0]).device

        def body(builder: TraceBuilder) -> list[Value]:
            scope = _Scope(builder, symbols)
            token = SCOPE.set(scope)
            try:
                values = {node: scope.input(example(node), device) for node in inputs}
                for node in nodes:
                    with Scope(*source_of(node)):
                        values[node] = apply_rule(node, values)
            finally:
                SCOPE.reset(token)
            self.numbers, self.unbound = scope.numbers, scope.bind_other_symbols()
            return [values[node] for node in outputs]

        self.text = TraceBuilder.build(body)


class _Scope:
    """Declares inputs and symbols as the rules come to need them."""

    def __init__(self, builder: TraceBuilder, symbols: Symbols) -> None:
        self._builder, self._symbols = builder, symbols
        self._names: dict[sympy.Symbol, str] = {}
        self._sizes: dict[sympy.Basic, solder.Size] = {}
        self._scalars: dict[sympy.Basic, Value] = {}
        self._bound: set[sympy.Basic] = set()
        self._derived_sizes = 0
        self.numbers: list[Any] = []

    def size(self, size: Size) -> Any:
        expression = simplified(size)
        if not isinstance(expression, sympy.Basic):
            return expression
        if expression not in self._sizes:
            self._symbols.require_formula(size)
            self._sizes[expression] = self._builder.size(formula(expression, self._name))
        return self._sizes[expression]

    def number(self, number: Any) -> Value:
        expression = simplified(number)
        if expression not in self._scalars:
            self.numbers.append(number)
            self._scalars[expression] = self._builder.input(
                DTYPES[dtype_of_number(number)], [], True
            )
        return self._scalars[expression]

    def input(self, tensor: torch.Tensor, device: torch.device) -> Value:
        """An input's size can only be a symbol. A broadcast then says which formula it equals."""
        shape = [self.size(size) for size in tensor.shape]
        declared, is_derived = list(shape), False
        for axis, expression in enumerate(map(simplified, tensor.shape)):
            if isinstance(expression, sympy.Symbol):
                self._bound.add(expression)
            elif isinstance(expression, sympy.Basic):
                name = f"derived{self._derived_sizes}"
                declared[axis] = self._builder.symbol(name, estimate(tensor.shape[axis]))
                self._derived_sizes, is_derived = self._derived_sizes + 1, True
        is_scalar = tensor.device != device and not shape
        value = self._builder.input(DTYPES[tensor.dtype], declared, is_scalar)
        return solder.broadcast_to(value, shape) if is_derived else value

    def bind_other_symbols(self) -> list[Any]:
        unbound = [self._symbols.examples[each] for each in self._names if each not in self._bound]
        for size in unbound:
            self._builder.input(solder.uint8, [self.size(size), 0], False)
        return unbound

    def _name(self, symbol: sympy.Symbol) -> str:
        if symbol not in self._names:
            self._names[symbol] = f"s{len(self._names)}"
            self._builder.symbol(self._names[symbol], estimate(self._symbols.examples[symbol]))
        return self._names[symbol]
