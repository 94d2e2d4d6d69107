"""What rules work with: Solder's tensors, and PyTorch's dtypes, numbers and sizes."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true

import solder
from solder import Tensor as Value
from solder.torch._graph import Unsupported
from solder.torch._symbols import SYMBOLIC, Size, simplified

DTYPES = {getattr(torch, dtype.name): dtype for dtype in solder.DType}
_TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}
HALF_PRECISION = [dtype for dtype in DTYPES if dtype.is_floating_point and dtype.itemsize == 2]
_NARROW = [dtype for dtype in DTYPES if dtype.is_floating_point and dtype.itemsize < 4]
_WRAP_FROM_FLOATS = (torch.int8, torch.int16, torch.uint8, torch.uint16, torch.uint32)


class Scope(Protocol):
    """The trace that is being built."""

    def size(self, size: Size) -> Any:
        """One of PyTorch's sizes as one of Solder's."""

    def number(self, number: Any) -> Value:
        """A scalar input, for a number that the host works out at each call."""


SCOPE: ContextVar[Scope] = ContextVar("scope")


class Argument(Value):
    """The result of another node of the graph, with what PyTorch knows of it."""

    def __init__(self, value: Value, example: torch.Tensor) -> None:
        super().__init__(value)
        self.example = example
        self.sizes: list[Size] = list(example.shape)
        self.rank = len(self.sizes)


def dtype_of(x: Value) -> torch.dtype:
    return _TORCH_DTYPES[x.dtype]


def length(size: Size) -> Any:
    return SCOPE.get().size(size)


def fixed(number: Size, what: str) -> int:
    if not isinstance(value := simplified(number), int):
        raise Unsupported(f"{what} that changes between calls")
    return value


def shape_of(sizes: Sequence[Size]) -> list[Any]:
    return list(map(length, sizes))


def _nearest(number: float, dtype: torch.dtype) -> float:
    with unset_fake_temporarily():
        return float(torch.tensor(number, dtype=torch.float64, device="cpu").to(dtype))


def operand(x: Any, dtype: torch.dtype) -> Any:
    """`x` converted to meet a tensor of `dtype`. As in PyTorch's arithmetic, an integer wraps."""
    if isinstance(x, SYMBOLIC):
        x = simplified(x) if isinstance(simplified(x), (int, float)) else SCOPE.get().number(x)
    if isinstance(x, Value):
        return x if x._is_weak and dtype in (torch.float32, torch.float64) else cast(x, dtype)
    if dtype.is_floating_point:
        return _nearest(x, dtype) if dtype in _NARROW else float(x)
    if dtype == torch.bool:
        return bool(x)
    limits = torch.iinfo(dtype)
    return (int(x) - limits.min) % 2**limits.bits + limits.min


def fitting(x: Any, dtype: torch.dtype) -> Any:
    """`x`, for an op that refuses a number beyond its dtype. Such an op stays with PyTorch."""
    if not isinstance(x, (int, float, torch.SymInt, torch.SymFloat)) or dtype == torch.bool:
        return x
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    if isinstance(number := simplified(x), (int, float)):
        is_special = dtype.is_floating_point and not math.isfinite(number)
        fits = is_special or limits.min <= number <= limits.max
    else:
        holds_any_size = limits.max >= torch.iinfo(torch.int64).max
        fits = holds_any_size or statically_known_true((x >= limits.min) & (x <= limits.max))
    if not fits:
        raise Unsupported("a number that may not fit its dtype")
    return x


def cast(x: Any, dtype: torch.dtype) -> Value:
    """A tensor of `dtype`, from a value or a number, converted as PyTorch does it."""
    if not isinstance(x, Value):
        x = operand(x, dtype)
    if not isinstance(x, Value):
        x = solder.full([], x, dtype=solder.float64 if dtype.is_floating_point else DTYPES[dtype])
    given = dtype_of(x)
    if given == dtype and not x._is_weak:
        return x
    if given.is_floating_point and dtype in _WRAP_FROM_FLOATS:
        x = solder.astype(x, solder.int64)  # Solder would saturate.
    elif dtype in _NARROW and given.itemsize >= 4 and given != torch.float32:
        x = solder.astype(x, solder.float32)  # PyTorch rounds twice.
    if dtype == torch.float8_e4m3fn and math.isfinite(most := _nearest(math.inf, dtype)):
        # Later versions of PyTorch saturate, where Solder gives NaN.
        x = solder.minimum(solder.maximum(solder.astype(x, solder.float32), -most), most)
    return solder.astype(x, DTYPES[dtype])


def rounded(x: Value) -> Value:
    """`x` as eager would store it. Solder itself keeps a narrow float in float32."""
    return solder.astype(x, x.dtype) if dtype_of(x) in _NARROW else x


def operands(dtype: torch.dtype, *args: Any) -> list[Any]:
    """For an op that PyTorch computes in `dtype`. At least one of them is a tensor."""
    converted = [operand(arg, dtype) for arg in args]
    if not any(isinstance(x, Value) and not x._is_weak for x in converted):
        converted[0] = cast(converted[0], dtype)
    return converted


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    return solder.reshape(x, shape_of(shape))


def broadcast(x: Value, shape: Sequence[Size]) -> Value:
    return solder.broadcast_to(x, shape_of(shape))
