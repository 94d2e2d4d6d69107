"""The expressions that ATen nodes are lowered to, before they are written as a trace."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from solder.torch._sizes import SYMBOLIC, Size, simplified

DTYPE_NAMES = {
    torch.bool: "bool",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


@dataclass(eq=False)
class Value:
    """One op of a trace. Its arguments are values and constants."""

    op: str
    dtype: torch.dtype
    args: tuple[Operand, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    # A host scalar, which reaches kernels by value and widens no tensor.
    is_weak: bool = False

    def __add__(self, other: Operand) -> Value:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return apply("subtract", self, other)

    def __mul__(self, other: Operand) -> Value:
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return apply("divide", self, other)

    def __and__(self, other: Operand) -> Value:
        return apply("logical_and", self, other)

    def __neg__(self) -> Value:
        return apply("negative", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Value:
        return predicate("less", self, other)

    def __gt__(self, other: Operand) -> Value:
        return predicate("greater", self, other)

    def __ge__(self, other: Operand) -> Value:
        return predicate("greater_equal", self, other)


class Argument(Value):
    """The result of another node of the graph."""

    def __init__(self, node: fx.Node, *, is_weak: bool) -> None:
        self.node = node
        self.example: torch.Tensor = node.meta["val"]
        self.shape: list[Size] = list(self.example.shape)
        self.rank = len(self.shape)
        super().__init__("argument", self.example.dtype, is_weak=is_weak)


class HostNumber(Value):
    """A number that the host works out from the sizes at each call."""

    def __init__(self, number: Any) -> None:
        self.number = number
        kinds = {int: torch.int64, float: torch.float64, bool: torch.bool}
        super().__init__("number", kinds[number.node.pytype], is_weak=True)


Operand = Value | bool | int | float


def apply(op: str, *args: Operand, **attributes: Any) -> Value:
    """An op whose result has the dtype of its tensor arguments."""
    values = [arg for arg in args if isinstance(arg, Value)]
    return Value(op, min(values, key=lambda value: value.is_weak).dtype, args, attributes)


def predicate(op: str, *args: Operand, **attributes: Any) -> Value:
    return Value(op, torch.bool, args, attributes)


def where(condition: Value, then: Operand, otherwise: Operand) -> Value:
    return Value("where", apply("where", then, otherwise).dtype, (condition, then, otherwise))


def operand(x: Any, dtype: torch.dtype) -> Operand:
    """`x` ready to meet a tensor of `dtype`. As in PyTorch, a float scalar keeps its precision."""
    if isinstance(x, SYMBOLIC):
        x = simplified(x) if isinstance(simplified(x), (int, float)) else HostNumber(x)
    if isinstance(x, Value):
        return x if x.is_weak and dtype.is_floating_point else cast(x, dtype)
    if dtype.is_floating_point:
        return float(x)
    if dtype == torch.bool:
        return bool(x)
    limits = torch.iinfo(dtype)
    return (int(x) - limits.min) % 2**limits.bits + limits.min


def cast(x: Any, dtype: torch.dtype) -> Value:
    """A tensor of `dtype`, from a value or a number."""
    if not isinstance(x, Value):
        x = operand(x, dtype)
    if not isinstance(x, Value):
        exact = torch.float64 if dtype.is_floating_point else dtype
        x = Value("full", exact, (), {"shape": [], "value": x, "dtype": exact})
    if x.dtype == dtype and not x.is_weak:
        return x
    return Value("astype", dtype, (x,), {"dtype": dtype})


def _is_wider_scalar(x: Any, dtype: torch.dtype) -> bool:
    return isinstance(x, Argument) and not x.is_weak and x.example.ndim == 0 and x.dtype != dtype


def promote(dtype: torch.dtype, *args: Any) -> list[Any]:
    """Operands for an op that computes in `dtype`. At least one of them is a tensor."""
    if dtype in (torch.float16, torch.bfloat16) and any(_is_wider_scalar(x, dtype) for x in args):
        dtype = torch.float32  # Rounded first, such a scalar could turn to 0 or infinity.
    operands = [operand(arg, dtype) for arg in args]
    if not any(isinstance(x, Value) and not x.is_weak for x in operands):
        operands[0] = cast(operands[0], dtype)
    return operands


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    return apply("reshape", x, shape=list(shape))


def broadcast(x: Value, shape: Sequence[Size]) -> Value:
    return apply("broadcast_to", x, shape=list(shape))


def narrow(x: Value, axis: int, start: Size, stop: Size | None, step: int = 1) -> Value:
    return apply("slice", x, axis=axis, start=start, stop=stop, step=step)


def arange(stop: Size) -> Value:
    return Value("arange", torch.int64, (), {"stop": stop, "dtype": torch.int64})
