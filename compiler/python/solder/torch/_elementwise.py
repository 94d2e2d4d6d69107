"""Rules for elementwise functions and for tensors made from nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import (
    ELEMENTWISE_TYPE_PROMOTION_KIND,
    elementwise_dtypes,
    is_non_overlapping_and_dense_or_false,
)

import solder
from solder.torch._graph import Unsupported, aten, example, prims
from solder.torch._rules import has_rule, lowers, overloads
from solder.torch._values import (
    Argument,
    Value,
    broadcast,
    cast,
    dtype_of,
    fitting,
    length,
    operand,
    operands,
)


def _in_result_type(body: Callable[..., Value], out: Tensor, *args: Any) -> Value:
    return body(*operands(out.dtype, *args))


def _sign(x: Value) -> Value:
    # PyTorch gives 0 for NaN.
    return x if x.dtype == solder.bool else solder.astype(x > 0, x.dtype) - (x < 0)


_SAME_NAME = """
    abs sqrt rsqrt reciprocal exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh erf erfc sigmoid floor ceil round trunc atan2 copysign maximum
    minimum bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
""".split()  # noqa: SIM905
_RENAMED = {
    "neg": "negative",
    "bitwise_not": "bitwise_invert",
    "__lshift__": "bitwise_left_shift",
    "__rshift__": "bitwise_right_shift",
}
_BODIES: dict[str, Callable[..., Value]] = {
    **{name: getattr(solder, name) for name in _SAME_NAME},
    **{name: getattr(solder, ours) for name, ours in _RENAMED.items()},
    "sign": _sign,
    "sgn": _sign,
    "relu": lambda x: solder.maximum(x, operand(0, dtype_of(x))),
}
for _name, _body in _BODIES.items():
    lowers(*overloads(_name))(partial(_in_result_type, _body))


def _compare(op: Callable[..., Value], out: Tensor, *args: Any) -> Value:
    examples = [arg.example if isinstance(arg, Argument) else arg for arg in args]
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    _, dtype = elementwise_dtypes(*examples, type_promotion_kind=kind)
    return op(*(cast(arg, dtype) for arg in args))


def _test(op: Callable[..., Value], out: Tensor, *args: Value) -> Value:
    return op(*args)


_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
for _name, _ours in _COMPARISONS.items():
    lowers(*overloads(_name))(partial(_compare, getattr(solder, _ours)))
for _name in ["isnan", "isinf", "logical_not", "logical_and", "logical_or", "logical_xor"]:
    lowers(*overloads(_name))(partial(_test, getattr(solder, _name)))


@lowers(aten.round.decimals)
def _round_to_decimals(out: Tensor, x: Value, *, decimals: int) -> Value:
    scale = 10.0 ** abs(decimals)
    x = cast(x, torch.promote_types(dtype_of(x), torch.float32))
    return solder.round(x * scale) / scale if decimals >= 0 else solder.round(x / scale) * scale


@lowers(aten.clamp.default, aten.clamp.Tensor)
def _clamp(out: Tensor, x: Value, low: Any = None, high: Any = None) -> Value:
    result = cast(x, out.dtype)
    for op, bound in [(solder.maximum, low), (solder.minimum, high)]:
        if bound is not None:
            result = op(result, operand(fitting(bound, out.dtype), out.dtype))
    return result


lowers(*overloads("clamp_min"))(_clamp)
lowers(*overloads("clamp_max"))(lambda out, x, high: _clamp(out, x, None, high))


@lowers(aten.where.self)
def _where(out: Tensor, condition: Value, then: Value, otherwise: Value) -> Value:
    return solder.where(
        cast(condition, torch.bool), cast(then, out.dtype), cast(otherwise, out.dtype)
    )


@lowers(
    aten.clone.default,
    aten.lift_fresh_copy.default,
    aten._to_copy.default,
    prims.convert_element_type.default,
)
def _convert(out: Tensor, x: Argument, *_: Any, **__: Any) -> Value:
    return x


@lowers(aten.copy.default)
def _copy(out: Tensor, _: Argument, source: Any, non_blocking: bool = False) -> Value:
    return broadcast(cast(source, out.dtype), out.shape)


def _filled(out: Tensor, value: Any) -> Value:
    return broadcast(cast(fitting(value, out.dtype), out.dtype), out.shape)


@lowers(aten.full.default, aten.full_like.default, aten.fill.Scalar, aten.fill.Tensor)
def _full(out: Tensor, _: Any, value: Any, **__: Any) -> Value:
    return _filled(out, value)


@lowers(aten.new_full.default)
def _new_full(out: Tensor, _: Argument, shape: Any, value: Any, **__: Any) -> Value:
    return _filled(out, value)


@lowers(aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default, aten.zero.default)
def _zeros(out: Tensor, *_: Any, **__: Any) -> Value:
    return _filled(out, 0)


def _is_read_by_rules(empty: fx.Node) -> bool:
    """Within a kernel any value is free, but memory that is handed on is best left unfilled."""
    is_dense = is_non_overlapping_and_dense_or_false(example(empty))
    return is_dense and not empty.meta.get("read_by_address") and all(map(has_rule, empty.users))


lowers(aten.empty.memory_format, aten.empty_strided.default, only=_is_read_by_rules)(_zeros)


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
    counts = cast(solder.arange(length(out.shape[0])), dtype)
    return counts * operand(step, dtype) + operand(start, dtype)


lowers(aten.arange.default)(lambda out, stop, **_: _arange(out, 0, stop))
lowers(aten.arange.start)(lambda out, start, stop, **_: _arange(out, start, stop))
