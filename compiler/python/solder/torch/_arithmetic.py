"""Rules for sums, products, quotients and powers, which round where eager's kernels do.

A number that meets a 16-bit tensor is normally rounded to that dtype first. These kernels keep it
in float32 instead:

    on a GPU    either term of a sum or product, `alpha`, and a divisor
    on the CPU  a second factor, and a divisor
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._inductor import inductor_prims
from torch.fx.experimental.symbolic_shapes import statically_known_true

import solder
from solder import where
from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers, overloads
from solder.torch._values import (
    HALF_PRECISION,
    Argument,
    Value,
    cast,
    dtype_of,
    fitting,
    operand,
    operands,
    rounded,
)


def _is_number(x: Any) -> bool:
    """Whether eager's kernel gets `x` by value. A rank-0 tensor on the CPU counts."""
    return not isinstance(x, Argument) or (x.rank == 0 and x.example.is_cpu)


def _operands(out: Tensor, args: list[Any], keep_precision: list[bool]) -> list[Any]:
    """Converts `args`. A number among them stays in float32 where `keep_precision` says so."""
    is_wide = [keep and _is_number(x) for x, keep in zip(args, keep_precision, strict=True)]
    if out.dtype not in HALF_PRECISION or not any(is_wide):
        return operands(out.dtype, *args)
    args = [x if wide else operand(x, out.dtype) for x, wide in zip(args, is_wide, strict=True)]
    return operands(torch.float32, *args)


def _sum(op: Callable[..., Value], out: Tensor, x: Any, y: Any, alpha: Any = 1) -> Value:
    if isinstance(alpha, (int, float)) and alpha == 1:
        return op(*_operands(out, [x, y], [out.is_cuda] * 2))
    x, y, alpha = _operands(out, [x, y, fitting(alpha, out.dtype)], [out.is_cuda] * 3)
    has_value = isinstance(y, Value) or isinstance(alpha, Value)
    return op(x, y * alpha if has_value else operand(y * alpha, dtype_of(x)))


lowers(*overloads("add"))(partial(_sum, solder.add))
lowers(*overloads("sub"))(partial(_sum, solder.subtract))
lowers(*overloads("rsub"))(lambda out, x, y, alpha=1: _sum(solder.subtract, out, y, x, alpha))


@lowers(inductor_prims.fma)
def _fma(out: Tensor, *args: Any) -> Value:
    """What Dynamo makes of `addcmul_` and its kin, whose kernels round once."""
    if not out.is_floating_point():
        x, y, z = (cast(arg, out.dtype) for arg in args)
        return x * y + z
    return solder.fma(*operands(torch.promote_types(out.dtype, torch.float32), *args))


@lowers(*overloads("mul"))
def _mul(out: Tensor, x: Any, y: Any) -> Value:
    return solder.multiply(*_operands(out, [x, y], [out.is_cuda, True]))


def _divisor(out: Tensor, y: Any) -> Any:
    """On the CPU, eager refuses an integer zero. `check_divisors` sees to those in tensors."""
    must_check = out.is_cpu and not (out.is_floating_point() or isinstance(y, Value))
    if must_check and not statically_known_true(y != 0):
        raise Unsupported("a divisor that may be zero")
    return y


def _truncated_quotient(x: Value, y: Any) -> Value:
    """Of integers."""
    return (x - solder.fmod(x, y)) // y


def _floored_in_16_bits(x: Value, y: Value) -> Value:
    """Python's way to a floored quotient, with each step rounded."""
    remainder = solder.fmod(x, y)
    quotient = rounded(rounded(x - remainder) / y)
    signs_differ = (remainder < 0) != (y < 0)
    quotient = where((remainder != 0) & signs_differ, rounded(quotient - 1.0), quotient)
    floor = solder.floor(quotient)
    return where(y == 0, x / y, where(quotient - floor > 0.5, floor + 1.0, floor))


@lowers(*overloads("div"), aten.true_divide.Tensor, aten.div.Tensor_mode, aten.div.Scalar_mode)
def _div(out: Tensor, x: Any, y: Any, rounding_mode: str | None = None) -> Value:
    by_reciprocal = out.is_cuda and _is_number(y)
    x, y = _operands(out, [x, _divisor(out, y)], [False, True])
    dtype = dtype_of(x if isinstance(x, Value) and not x._is_weak else y)
    x = cast(x, dtype)
    if rounding_mode == "floor":
        if dtype in HALF_PRECISION and out.is_cpu:
            return _floored_in_16_bits(x, cast(y, dtype))
        return solder.floor_divide(x, y)
    if not dtype.is_floating_point:
        return _truncated_quotient(x, y)
    # As eager does on a GPU, which shows in the last bit.
    if by_reciprocal and (isinstance(y, Value) or y != 0):
        quotient = solder.multiply(x, 1 / y)
    else:
        quotient = solder.divide(x, y)
    return solder.trunc(rounded(quotient)) if rounding_mode == "trunc" else quotient


lowers(*overloads("floor_divide"))(partial(_div, rounding_mode="floor"))


def _remainder(op: Callable[..., Value], out: Tensor, x: Any, y: Any) -> Value:
    return op(*operands(out.dtype, x, _divisor(out, y)))


lowers(*overloads("remainder"))(partial(_remainder, solder.remainder))
lowers(*overloads("fmod"))(partial(_remainder, solder.fmod))


@lowers(*overloads("pow"))
def _pow(out: Tensor, base: Any, exponent: Any) -> Value:
    is_integer_by_number = not (out.is_floating_point() or isinstance(exponent, Value))
    if is_integer_by_number and not statically_known_true(exponent >= 0):
        raise Unsupported("an integer to a power that may be negative")
    rounds_each_product = out.dtype in HALF_PRECISION and (
        out.is_cuda or out.dtype != torch.float16
    )
    if rounds_each_product and isinstance(exponent, (int, float)) and exponent in (3, -2):
        base = cast(base, out.dtype)
        square = rounded(base * base)
        return solder.multiply(square, base) if exponent == 3 else solder.reciprocal(square)
    dtype = torch.uint8 if out.dtype == torch.bool else out.dtype
    return solder.pow(*operands(dtype, base, fitting(exponent, dtype)))
