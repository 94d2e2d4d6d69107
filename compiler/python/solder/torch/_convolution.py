"""Rules for depthwise convolution, which is a stencil. PyTorch's libraries keep the other kinds."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor, fx

import solder
from solder.torch._graph import aten, example, named_arguments
from solder.torch._rules import lowers
from solder.torch._symbols import Size, hint, same_sizes, simplified
from solder.torch._values import Argument, Value, reshape
from solder.torch._windows import (
    along,
    gather,
    last_axes,
    moved_last,
    only_held,
    slide,
    spread,
    windows_for,
)

# The compiler unrolls a window up to this size.
_MOST_TAPS = 64
# For channels-last tensors on a GPU, cuDNN is as fast with larger windows. A weight's gradient
# reads both tensors once for each tap, so there the limit is lower.
_MOST_TAPS_ON_GPU = 25
_MOST_TAPS_FOR_WEIGHTS_ON_GPU = 4


def _most_taps(node: fx.Node) -> int:
    named = named_arguments(node)
    x = example(named["input"])
    if not (x.is_cuda and hint(x.stride(1)) == 1):
        return _MOST_TAPS
    wants_weights = "output_mask" in named and named["output_mask"][1]
    return _MOST_TAPS_FOR_WEIGHTS_ON_GPU if wants_weights else _MOST_TAPS_ON_GPU


def _is_depthwise(node: fx.Node) -> bool:
    args: Any = node.args[node.target is aten.convolution_backward.default :]
    x, weight, is_transposed, groups = example(args[0]), example(args[1]), args[6], args[8]
    taps = simplified(math.prod(weight.shape[2:]))
    return (
        not is_transposed
        and not any(isinstance(each, fx.Node) for each in (*args[3], *args[4], *args[5], groups))
        and isinstance(taps, int)
        and taps <= _most_taps(node)
        and x.dtype == weight.dtype
        and x.is_floating_point()
        and same_sizes([x.shape[1], *weight.shape[:2]], [groups, groups, 1])
    )


def _laid_out_for(x: Argument, factors: Value) -> Value:
    """Where channels are neighbours in `x`, they must be in the factors too, to load as vectors."""
    if hint(x.example.stride(1)) != 1:
        return factors
    rank = factors.ndim
    return solder.permute_dims(solder.materialize(moved_last(factors, 0)), [-1, *range(rank - 1)])


def _kernels(weight: Argument) -> Value:
    """As [channels, 1..., kernel...], to meet the windows."""
    return reshape(weight, [weight.sizes[0], *[1] * (weight.rank - 2), *weight.sizes[2:]])


@lowers(aten.convolution.default, only=_is_depthwise)
def _convolution(out: Tensor, x: Argument, weight: Argument, bias: Any, *args: Any) -> Value:
    windows = windows_for(x.sizes[2:], out.shape[2:], weight.sizes[2:], *args[:3])
    factors = _laid_out_for(x, _kernels(weight))
    totals = solder.sum(slide(x, windows, 0) * factors, last_axes(len(windows)))
    return totals if bias is None else totals + along(bias, 1, out.ndim)


@lowers(aten.convolution_backward.default, only=_is_depthwise)
def _convolution_backward(
    out: Tensor,
    gradient: Argument,
    x: Argument,
    weight: Argument,
    _: Any,
    *args: Sequence[Size],
    result: int,
) -> Value:
    windows = windows_for(x.sizes[2:], gradient.sizes[2:], weight.sizes[2:], *args[:3])
    rank, all_but_channels = len(windows), [0, *range(2, x.rank)]
    if result == 2:
        return solder.sum(gradient, all_but_channels)
    if result == 1:
        terms = slide(x, windows, 0) * along(gradient, 0, x.rank + rank)
        return reshape(solder.sum(terms, all_but_channels), out.shape)
    if all(window.step == 1 for window in windows):
        factors = solder.flip(_kernels(weight), last_axes(rank))
    else:
        kernels = reshape(weight, [weight.sizes[0], *weight.sizes[2:]])
        factors = gather(kernels, [(window.holders()[1], None) for window in windows])
    terms = spread(gradient, windows, 0) * _laid_out_for(x, factors)
    return solder.sum(only_held(terms, windows), last_axes(rank))
