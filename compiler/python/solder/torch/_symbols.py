"""PyTorch's symbolic sizes, as formulas in a trace and as code on the host."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy.functions import FloorDiv, Max, Min, Mod, PythonMod
from torch.utils._sympy.printers import PythonPrinter

from solder.torch._graph import Unsupported, bound, example

Size: TypeAlias = int | torch.SymInt
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# Stands for a size that depends on a tensor's contents.
_TYPICAL_SIZE = 64


def simplified(number: Any) -> Any:
    """A sympy expression if `number` may change between calls, else a plain number."""
    if not isinstance(number, SYMBOLIC):
        return number
    if not number.node.expr.free_symbols:
        return number.node.pytype(number.node.expr)
    # PyTorch broadcasts a size that it has proved to be 1, and Solder only a fixed 1.
    if (
        isinstance(number, torch.SymInt)
        and hint(number) == 1
        and statically_known_true(number == 1)
    ):
        return 1
    return number.node.expr


def hint(number: Any) -> Any:
    """The value in the call that is being compiled; None if it depends on a tensor's contents."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


def estimate(size: Size) -> int:
    """The size to compile for. Other values are as right, but may have to compile again."""
    if isinstance(known := hint(size), int):
        return known
    node: Any = size.node  # type: ignore[union-attr]
    shapes, values = node.shape_env, {}
    for symbol in node.expr.free_symbols:
        bounds = shapes.var_to_range[symbol]
        typical = sympy.Integer(min(max(_TYPICAL_SIZE, bounds.lower), bounds.upper))
        values[symbol] = shapes.backed_var_to_val.get(symbol, typical)
    return int(node.expr.xreplace(values))


def same_sizes(left: Iterable[Size], right: Iterable[Size]) -> bool:
    return [simplified(size) for size in left] == [simplified(size) for size in right]


def have_one_layout(node: fx.Node, other: fx.Node) -> bool:
    """Whether two tensors have the same dtype, device, shape and strides."""
    a, b = example(node), example(other)
    are_alike = (a.dtype, a.device) == (b.dtype, b.device)
    return are_alike and same_sizes((*a.shape, *a.stride()), (*b.shape, *b.stride()))


def formula(size: Any, name: Callable[[sympy.Symbol], str]) -> str:
    """A sympy expression in the syntax of a trace's formulas, where sums are multiplied out."""
    if size.has(Mod, PythonMod):
        for remainder in (Mod, PythonMod):
            size = size.replace(remainder, lambda a, b: a - b * FloorDiv(a, b))
    size = size.expand()
    if size.is_Symbol:
        return name(size)
    if size.is_Integer:
        return str(size) if size >= 0 else f"({size})"
    terms = [formula(term, name) for term in size.args]
    if size.is_Add or size.is_Mul:
        return f"({('+' if size.is_Add else '*').join(terms)})"
    if size.is_Pow and size.exp.is_Integer and size.exp > 0:
        return f"({'*'.join(terms[:1] * int(size.exp))})"
    if isinstance(size, FloorDiv) and size.args[1].is_nonnegative:
        return f"({terms[0]}/{terms[1]})"
    if isinstance(size, (Min, Max, sympy.Min, sympy.Max)):
        calls = f"{type(size).__name__.lower()}(" * (len(terms) - 1)
        return calls + terms[0] + "".join(f",{term})" for term in terms[1:])
    raise Unsupported("a size that Solder cannot express")


def host_function(expression: Any) -> tuple[Callable[..., Any], list[sympy.Symbol]]:
    """A Python function that evaluates `expression`, and the symbols that it takes."""
    symbols = sorted(expression.free_symbols, key=str)
    source = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(expression)}"
    return bound(_evaluate, source), symbols


def _evaluate(source: str, *numbers: Any) -> Any:
    return _parsed(source)(*numbers)


@functools.cache
def _parsed(source: str) -> Any:
    return eval(source, {"math": math, "torch": torch})


class Symbols:
    """The symbols that have values: from the graph's inputs, or from what PyTorch's ops give."""

    def __init__(self, graph: fx.Graph) -> None:
        # Each symbol's node, and the method and arguments that read it if the node is a tensor.
        self.origins: dict[sympy.Symbol, tuple[fx.Node, str | None, tuple[int, ...]]] = {}
        self.examples: dict[sympy.Symbol, Any] = {}
        inputs = graph.find_nodes(op="placeholder")
        for node in sorted(inputs, key=lambda node: isinstance(example(node), torch.Tensor)):
            self.learn_from(node)

    def learn_from(self, node: fx.Node) -> bool:
        """Whether the node's result is the first to give some symbol a value."""
        known, result = len(self.origins), example(node)
        self._add(result, node, None)
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            for axis in range(0 if result.is_nested else result.dim()):
                self._add(result.size(axis), node, "size", axis)
                self._add(result.stride(axis), node, "stride", axis)
            self._add(result.storage_offset(), node, "storage_offset")
        return len(self.origins) > known

    def _add(self, number: Any, node: fx.Node, method: str | None, *arguments: int) -> None:
        if isinstance(number, SYMBOLIC) and number.node.expr.is_Symbol:
            self.origins.setdefault(number.node.expr, (node, method, arguments))
            self.examples[number.node.expr] = number

    def determine(self, number: Any) -> bool:
        """Whether `number` follows from the symbols that have values so far."""
        return not isinstance(number, SYMBOLIC) or number.node.expr.free_symbols <= set(
            self.origins
        )

    def require(self, number: Any) -> None:
        if not self.determine(number):
            raise Unsupported("a size or number that depends on a tensor's contents")

    def require_formula(self, size: Any) -> None:
        """Raises unless a trace can hold `size`."""
        self.require(size)
        if isinstance(expression := simplified(size), sympy.Basic):
            formula(expression, str)
            for symbol in expression.free_symbols:
                if not statically_known_true(self.examples[symbol] >= 0):
                    raise Unsupported("a size computed from a number that may be negative")
