"""Rules for elementwise ops and for tensors made from nothing."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from solder.torch._graph import Unsupported, aten, prims
from solder.torch._rules import lowers
from solder.torch._values import (
    Argument,
    Operand,
    Value,
    apply,
    arange,
    broadcast,
    cast,
    operand,
    predicate,
    promote,
    where,
)


def _overloads(name: str) -> list[Any]:
    """The overloads of an ATen op that take tensors and scalars and return a new tensor."""
    packet = getattr(aten, name)
    kinds = ["Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"]
    overloads = [
        getattr(packet, kind) for kind in [*kinds, "default"] if kind in packet.overloads()
    ]
    return [op for op in overloads if str(op._schema.returns[0].type) == "Tensor"]


def _in_result_type(body: Callable[..., Value], out: Tensor, *args: Any) -> Value:
    return body(*promote(out.dtype, *args))


def _with_sign_of(x: Value, magnitude: Value) -> Value:
    return where(x < 0, -magnitude, magnitude)


def _sign(x: Value) -> Value:
    # PyTorch gives 0 for NaN.
    return x if x.dtype == torch.bool else cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def _cosine_of_arcsine(x: Value) -> Value:
    return apply("sqrt", (-x + 1.0) * (x + 1.0))


def _half_exp(x: Value) -> Value:
    """exp(x) / 2, finite for as long as that is."""
    root = apply("exp", x * 0.5)
    return root * 0.5 * root


def _sinh(x: Value) -> Value:
    near_zero = (apply("expm1", x) - apply("expm1", -x)) * 0.5
    return where(abs(x) < 20.0, near_zero, _with_sign_of(x, _half_exp(abs(x))))


def _atanh(x: Value) -> Value:
    return (apply("log1p", x) - apply("log1p", -x)) * 0.5


_SAME_NAME = """
    abs sqrt rsqrt reciprocal exp expm1 log log1p log2 sin cos tan tanh erf sigmoid floor ceil round
    trunc atan2 maximum minimum remainder floor_divide bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift
""".split()  # noqa: SIM905
_RENAMED = {
    "neg": "negative",
    "mul": "multiply",
    "bitwise_not": "bitwise_invert",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "__lshift__": "bitwise_left_shift",
    "__rshift__": "bitwise_right_shift",
}
_BODIES: dict[str, Callable[..., Value]] = {
    **{name: partial(apply, name) for name in _SAME_NAME},
    **{name: partial(apply, ours) for name, ours in _RENAMED.items()},
    "sign": _sign,
    "sgn": _sign,
    "relu": lambda x: apply("maximum", x, operand(0, x.dtype)),
    "exp2": lambda x: apply("pow", 2.0, x),
    "log10": lambda x: apply("log2", x) * math.log10(2),
    "atan": lambda x: apply("atan2", x, 1.0),
    "asin": lambda x: apply("atan2", x, _cosine_of_arcsine(x)),
    "acos": lambda x: apply("atan2", _cosine_of_arcsine(x), x),
    "sinh": _sinh,
    "cosh": lambda x: _half_exp(x) + _half_exp(-x),
    "atanh": _atanh,
}
for _name, _body in _BODIES.items():
    lowers(*_overloads(_name))(partial(_in_result_type, _body))


def _compare(op: str, out: Tensor, *args: Any) -> Value:
    examples = [arg.example if isinstance(arg, Argument) else arg for arg in args]
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    _, dtype = elementwise_dtypes(*examples, type_promotion_kind=kind)
    # Unlike arithmetic, a comparison rounds a scalar to the tensor's dtype.
    return predicate(op, *(cast(arg, dtype) for arg in args))


def _test(op: str, out: Tensor, *args: Value) -> Value:
    return predicate(op, *args)


_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
for _name, _ours in _COMPARISONS.items():
    lowers(*_overloads(_name))(partial(_compare, _ours))
for _name in ["isnan", "isinf", "logical_not", "logical_and", "logical_or", "logical_xor"]:
    lowers(*_overloads(_name))(partial(_test, _name))


def _scaled(x: Any, alpha: Any, dtype: torch.dtype) -> Any:
    if isinstance(alpha, (int, float)) and alpha == 1:
        return x
    return apply("multiply", *promote(dtype, x, alpha)) if isinstance(x, Value) else x * alpha


@lowers(*_overloads("add"))
def _add(out: Tensor, x: Any, y: Any, alpha: Any = 1) -> Value:
    return apply("add", *promote(out.dtype, x, _scaled(y, alpha, out.dtype)))


@lowers(*_overloads("sub"))
def _sub(out: Tensor, x: Any, y: Any, alpha: Any = 1) -> Value:
    return apply("subtract", *promote(out.dtype, x, _scaled(y, alpha, out.dtype)))


@lowers(*_overloads("rsub"))
def _rsub(out: Tensor, x: Any, y: Any, alpha: Any = 1) -> Value:
    return _sub(out, y, x, alpha)


def _truncated_quotient(x: Value, y: Value) -> Value:
    if x.dtype.is_floating_point:
        return apply("trunc", x / y)
    floored = apply("floor_divide", x, y)
    inexact = predicate("not_equal", apply("remainder", x, y), 0)
    return where(inexact & (floored < 0), floored + 1, floored)


@lowers(*_overloads("div"), aten.div.Tensor_mode, aten.div.Scalar_mode)
def _div(out: Tensor, x: Any, y: Any, rounding_mode: str | None = None) -> Value:
    x, y = promote(out.dtype, x, y)
    if rounding_mode == "trunc":
        return _truncated_quotient(cast(x, out.dtype), y)
    return apply("floor_divide" if rounding_mode == "floor" else "divide", x, y)


@lowers(*_overloads("fmod"))
def _fmod(out: Tensor, x: Any, y: Any) -> Value:
    x, y = cast(x, out.dtype), cast(y, out.dtype)
    if out.dtype.is_floating_point:
        return _with_sign_of(x, apply("remainder", abs(x), abs(y)))
    return x - _truncated_quotient(x, y) * y


_SIMPLE_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: partial(apply, "sqrt"),
    -0.5: partial(apply, "rsqrt"),
    -1: partial(apply, "reciprocal"),
    -2: lambda x: apply("reciprocal", x * x),
}


@lowers(*_overloads("pow"))
def _pow(out: Tensor, base: Any, exponent: Any) -> Value:
    if isinstance(exponent, (int, float)) and exponent in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[exponent](cast(base, out.dtype))
    return apply(
        "pow", *promote(torch.uint8 if out.dtype == torch.bool else out.dtype, base, exponent)
    )


@lowers(aten.round.decimals)
def _round_to_decimals(out: Tensor, x: Value, *, decimals: int) -> Value:
    scale = 10.0 ** abs(decimals)
    return apply("round", x * scale) / scale if decimals >= 0 else apply("round", x / scale) * scale


@lowers(aten.clamp.default, aten.clamp.Tensor)
def _clamp(out: Tensor, x: Value, low: Any = None, high: Any = None) -> Value:
    result = cast(x, out.dtype)
    for op, bound in [("maximum", low), ("minimum", high)]:
        if bound is not None:
            result = apply(op, result, operand(bound, out.dtype))
    return result


@lowers(aten.where.self)
def _where(out: Tensor, condition: Value, then: Value, otherwise: Value) -> Value:
    return where(cast(condition, torch.bool), cast(then, out.dtype), cast(otherwise, out.dtype))


@lowers(
    aten.clone.default,
    aten.lift_fresh_copy.default,
    aten._to_copy.default,
    prims.convert_element_type.default,
)
def _convert(out: Tensor, x: Argument, *_: Any, **__: Any) -> Value:
    if x.dtype.is_floating_point and out.dtype in (torch.uint8, torch.int8, torch.int16):
        # PyTorch wraps on the way to a narrow integer, where Solder would saturate.
        return cast(x, torch.int64)
    return x


@lowers(aten.copy.default)
def _copy(out: Tensor, _: Argument, source: Argument, non_blocking: bool = False) -> Value:
    return broadcast(cast(_convert(out, source), out.dtype), out.shape)


def _filled(out: Tensor, value: Any) -> Value:
    return broadcast(cast(value, out.dtype), out.shape)


@lowers(aten.full.default, aten.full_like.default, aten.fill.Scalar, aten.fill.Tensor)
def _full(out: Tensor, _: Any, value: Any, **__: Any) -> Value:
    return _filled(out, value)


@lowers(aten.new_full.default)
def _new_full(out: Tensor, _: Argument, shape: Any, value: Any, **__: Any) -> Value:
    return _filled(out, value)


@lowers(aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default, aten.zero.default)
def _zeros(out: Tensor, *_: Any, **__: Any) -> Value:
    return _filled(out, 0)


@lowers(aten.ones.default, aten.ones_like.default, aten.new_ones.default)
def _ones(out: Tensor, *_: Any, **__: Any) -> Value:
    return _filled(out, 1)


lowers(aten.scalar_tensor.default)(lambda out, value, **_: _filled(out, value))


@lowers(aten.arange.start_step)
def _arange(out: Tensor, start: Any, stop: Any, step: Any = 1, **_: Any) -> Value:
    if out.dtype.is_floating_point:
        is_single = out.is_cuda and out.dtype != torch.float64
        dtype = torch.float32 if is_single else torch.float64
    elif any(isinstance(bound, (float, torch.SymFloat)) for bound in (start, stop, step)):
        raise Unsupported("an integer range with fractional bounds")
    else:
        dtype = torch.int64
    steps: Operand = _scaled(cast(arange(out.shape[0]), dtype), step, dtype)
    return apply("add", steps, operand(start, dtype))


lowers(aten.arange.default)(lambda out, stop, **_: _arange(out, 0, stop))
lowers(aten.arange.start)(lambda out, start, stop, **_: _arange(out, start, stop))
