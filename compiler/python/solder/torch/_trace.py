"""Writes a region as a trace."""

import json
import math
from typing import Any

import sympy
import torch
from torch import fx

from solder.torch._graph import example
from solder.torch._lowering import Lowering
from solder.torch._partition import Region
from solder.torch._sizes import SYMBOLIC, formula, simplified
from solder.torch._values import DTYPE_NAMES, Argument, HostNumber, Operand, Value


class Trace:
    """Everything is named by order of appearance, so repeated layers give the same text.

    The program's inputs are the region's, then `numbers`, then an empty tensor of shape [s, 0] for
    each symbol s in `unbound`, which no other input has as a size.
    """

    def __init__(self, region: Region, lowering: Lowering) -> None:
        self.numbers: list[Any] = []
        self._symbols: dict[sympy.Symbol, str] = {}
        self._inputs: list[dict[str, Any]] = []
        self._ops: list[dict[str, Any]] = []
        self._names: dict[fx.Node | Value | sympy.Basic, Any] = {}

        for node in region.inputs:
            tensor = example(node)
            is_scalar = tensor.device != region.device
            self._names[node] = self._input(tensor.dtype, list(tensor.shape), is_scalar)
        for node in region.nodes:
            self._names[node] = self._name(lowering.lowered[node].value)
        outputs = [self._names[node] for node in region.outputs]

        bound = [size for each in self._inputs for size in each["shape"]]
        self.unbound = [
            lowering.symbols.examples[symbol]
            for symbol, name in self._symbols.items()
            if name not in bound
        ]
        for size in self.unbound:
            self._input(torch.uint8, [size, 0], is_scalar=False)
        trace = {"version": 1, "inputs": self._inputs, "ops": self._ops, "outputs": outputs}
        self.text = json.dumps(trace)

    def _input(self, dtype: torch.dtype, shape: list[Any], is_scalar: bool) -> str:
        name = f"x{len(self._inputs)}"
        # An input's size can only be a name. A broadcast then says which formula it equals.
        sizes = self._attribute(shape)
        declared = [
            size if isinstance(size, int) or size.isidentifier() else f"{name}_size{axis}"
            for axis, size in enumerate(sizes)
        ]
        entry = {"name": name, "dtype": DTYPE_NAMES[dtype], "shape": declared}
        self._inputs.append(entry | ({"scalar": True} if is_scalar else {}))
        return name if declared == sizes else self._op("broadcast_to", [name], {"shape": sizes})

    def _name(self, value: Operand) -> Any:
        if not isinstance(value, Value):
            return self._attribute(value)
        if isinstance(value, Argument):
            return self._names[value.node]
        key = simplified(value.number) if isinstance(value, HostNumber) else value
        if key not in self._names:
            self._names[key] = self._define(value)
        return self._names[key]

    def _define(self, value: Value) -> str:
        if isinstance(value, HostNumber):
            self.numbers.append(value.number)
            return self._input(value.dtype, [], is_scalar=True)
        args = [self._name(arg) for arg in value.args]
        attributes = {key: self._attribute(each) for key, each in value.attributes.items()}
        return self._op(value.op, args, attributes)

    def _op(self, op: str, args: list[Any], attributes: dict[str, Any]) -> str:
        name = f"v{len(self._ops)}"
        self._ops.append({"out": name, "op": op, "args": args, **attributes})
        return name

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._attribute(each) for each in value]
        if isinstance(value, torch.dtype):
            return DTYPE_NAMES[value]
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        if isinstance(value, SYMBOLIC) and isinstance(value := simplified(value), sympy.Basic):
            return formula(value, self._symbol_name)
        return value

    def _symbol_name(self, symbol: sympy.Symbol) -> str:
        return self._symbols.setdefault(symbol, f"s{len(self._symbols)}")
