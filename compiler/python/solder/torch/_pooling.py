"""Rules for pooling, and for its gradients."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

import solder
from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers
from solder.torch._symbols import Size
from solder.torch._values import Argument, Value, dtype_of, fixed, length, operand, reshape
from solder.torch._windows import (
    Window,
    along,
    gather,
    last_axes,
    only_held,
    slide,
    spread,
    windows_for,
)

_Sizes = Sequence[Size]


def _positions(sizes: _Sizes) -> Value:
    """In 32 bits if they fit, which halves the work of comparing them."""
    count = math.prod(sizes)
    dtype = solder.int32 if statically_known_true(count < 2**31 - 1) else solder.int64
    return reshape(solder.arange(length(count), dtype=dtype), sizes)


def _best(windows_of: Callable[[Value, Any], Value], x: Argument, rank: int, result: int) -> Value:
    """The maximum or its position, which is that of the last NaN, or else of the first maximum."""
    dtype, axes = dtype_of(x), last_axes(rank)
    values = windows_of(x, -math.inf if dtype.is_floating_point else torch.iinfo(dtype).min)
    if result == 0:
        return solder.max(values, axes)
    positions = _positions(x.sizes[-rank:])
    nowhere = torch.iinfo(dtype_of(positions)).max
    positions = windows_of(positions, nowhere)
    ranks = solder.where(values == solder.max(values, axes, keepdims=True), positions, nowhere)
    first = solder.min(solder.where(solder.isnan(values), ~positions, ranks), axes)
    return solder.maximum(first, ~first)


def _to_best(gradients: Value, indices: Value, sizes: _Sizes) -> Value:
    own = along(_positions(sizes), 0, 2 * len(sizes))
    is_best = solder.astype(indices, own.dtype) == own
    return solder.sum(solder.where(is_best, gradients, 0), last_axes(len(sizes)))


def _max_pool(
    rank: int,
    out: Tensor,
    x: Argument,
    size: _Sizes,
    step: _Sizes = (),
    padding: _Sizes = (0,),
    dilation: _Sizes = (1,),
    ceil_mode: bool = False,
    *,
    result: int,
) -> Value:
    windows = windows_for(x.sizes[-rank:], out.shape[-rank:], size, step, padding, dilation)
    if result == 1 and any(window.padding and window.dilation > 1 for window in windows):
        # Such a window may hold only padding, and each of eager's kernels has its own index then.
        for window in windows:
            if fixed(window.extent, "a size") < window.dilation:
                raise Unsupported("a window that may be empty")
    return _best(lambda each, fill: slide(each, windows, fill), x, rank, result)


def _max_pool_backward(rank: int, out: Tensor, gradient: Argument, _: Value, *args: Any) -> Value:
    *lists, _, indices = args
    windows = windows_for(out.shape[-rank:], gradient.sizes[-rank:], *lists)
    return _to_best(spread(gradient, windows, 0), spread(indices, windows, -1), out.shape[-rank:])


def _divided(x: Value, windows: list[Window], counts_padding: bool, divisor: Any) -> Value:
    if divisor is not None:
        if not statically_known_true(divisor != 0):
            raise Unsupported("a divisor that may be zero")
        return x / operand(divisor, torch.int64)
    counts: Any = 1
    for axis, window in enumerate(windows):
        margin = window.padding if counts_padding else 0
        start = solder.arange(length(window.count)) * window.step - window.padding
        stop = solder.minimum(start + window.size, operand(window.extent + margin, torch.int64))
        counts = counts * along(stop - solder.maximum(start, -margin), axis, len(windows))
    return x / counts


def _avg_pool(
    rank: int,
    out: Tensor,
    x: Argument,
    size: _Sizes,
    step: _Sizes = (),
    padding: _Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Value:
    if not out.is_floating_point():
        raise Unsupported("a mean of integers")
    windows = windows_for(x.sizes[-rank:], out.shape[-rank:], size, step, padding, [1])
    totals = solder.sum(slide(x, windows, 0), last_axes(rank))
    return _divided(totals, windows, count_include_pad, divisor_override)


def _avg_pool_backward(rank: int, out: Tensor, gradient: Argument, _: Value, *args: Any) -> Value:
    size, step, padding, _, counts_padding, divisor = args
    windows = windows_for(out.shape[-rank:], gradient.sizes[-rank:], size, step, padding, [1])
    shares = _divided(gradient, windows, counts_padding, divisor)
    return solder.sum(only_held(spread(shares, windows, 0), windows), last_axes(rank))


def _stretches(extents: _Sizes, counts: _Sizes) -> list[tuple[Value, Value | None]]:
    """Adaptive pooling's windows. With the arguments swapped, those that hold each element."""
    tables: list[tuple[Value, Value | None]] = []
    for extent, count in zip(_fixed_sizes(extents), _fixed_sizes(counts), strict=True):
        index = solder.reshape(solder.arange(count), [count, 1])
        longest = (extent + 2 * count - 1 - math.gcd(extent, count)) // count
        last = ((index + 1) * extent - 1) // count
        positions = index * extent // count + solder.arange(longest)
        is_own = positions <= last if extent % count else None
        tables.append((solder.minimum(positions, last), is_own))
    return tables


def _fixed_sizes(sizes: _Sizes) -> list[int]:
    return [fixed(size, "a window") for size in sizes]


def _adaptive_max_pool(rank: int, out: Tensor, x: Argument, _: Any, *, result: int) -> Value:
    tables = _stretches(x.sizes[-rank:], out.shape[-rank:])
    return _best(lambda each, _: gather(each, [(t, None) for t, _ in tables]), x, rank, result)


def _adaptive_max_pool_backward(
    rank: int, out: Tensor, gradient: Argument, _: Value, indices: Value
) -> Value:
    tables = _stretches(gradient.sizes[-rank:], out.shape[-rank:])
    return _to_best(gather(gradient, tables), gather(indices, tables, -1), out.shape[-rank:])


def _adaptive_avg_pool(rank: int, out: Tensor, x: Argument, _: Any) -> Value:
    _fixed_sizes(x.sizes[-rank:])
    return solder.nn.adaptive_avg_pool(x, _fixed_sizes(out.shape[-rank:]))


def _adaptive_avg_pool_backward(rank: int, out: Tensor, gradient: Argument, _: Value) -> Value:
    extents, counts = _fixed_sizes(out.shape[-rank:]), _fixed_sizes(gradient.sizes[-rank:])
    shares: Value = gradient
    for axis, (extent, count) in enumerate(zip(extents, counts, strict=True)):
        index = solder.arange(count)
        lengths = ((index + 1) * extent - 1) // count - index * extent // count + 1
        shares = shares / along(lengths, axis, rank)
    for axis, (table, is_own) in enumerate(_stretches(counts, extents), out.ndim - rank):
        terms = solder.take(shares, table, axis)
        if is_own is not None:
            terms = solder.where(along(is_own, axis, terms.ndim), terms, 0)
        shares = solder.sum(terms, axis + 1)
    return shares


_FORWARD_AND_BACKWARD: dict[str, tuple[Callable[..., Value], Callable[..., Value]]] = {
    "max_pool{}d_with_indices": (_max_pool, _max_pool_backward),
    "avg_pool{}d": (_avg_pool, _avg_pool_backward),
    "adaptive_max_pool{}d": (_adaptive_max_pool, _adaptive_max_pool_backward),
    "_adaptive_avg_pool{}d": (_adaptive_avg_pool, _adaptive_avg_pool_backward),
}
for _name, _rules in _FORWARD_AND_BACKWARD.items():
    for _rank in (2, 3):
        for _suffix, _rule in zip(["", "_backward"], _rules, strict=True):
            lowers(getattr(aten, _name.format(_rank) + _suffix).default)(partial(_rule, _rank))
