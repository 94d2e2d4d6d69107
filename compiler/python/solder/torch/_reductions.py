"""Rules for reductions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import solder
from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers
from solder.torch._values import Argument, Value, cast, reshape


def _reduce(
    op: Callable[..., Value],
    out: Tensor,
    x: Argument,
    axes: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Value:
    """PyTorch takes no axes to mean all, and lets a rank-0 tensor have an axis 0."""
    axes = [axes] if isinstance(axes, int) else axes
    return op(cast(x, out.dtype), list(axes) if axes and x.rank else None, keepdims=keepdim)


lowers(aten.sum.default, aten.sum.dim_IntList)(partial(_reduce, solder.sum))
lowers(aten.mean.default, aten.mean.dim)(partial(_reduce, solder.mean))
lowers(aten.prod.default, aten.prod.dim_int)(partial(_reduce, solder.prod))
lowers(aten.max.default, aten.amax.default)(partial(_reduce, solder.max))
lowers(aten.min.default, aten.amin.default)(partial(_reduce, solder.min))


def _quantify(
    op: Callable[..., Value], out: Tensor, x: Argument, axes: Any = None, keepdim: bool = False
) -> Value:
    # These two alone take an empty list of axes at its word.
    truths = Argument(cast(x, torch.bool), x.example)
    return truths if axes == [] else _reduce(op, out, truths, axes, keepdim)


lowers(aten.any.default, aten.any.dim, aten.any.dims)(partial(_quantify, solder.any))
lowers(aten.all.default, aten.all.dim, aten.all.dims)(partial(_quantify, solder.all))


@lowers(aten.var.correction)
def _var(
    out: Tensor, x: Argument, axes: Any = None, correction: Any = None, keepdim: bool = False
) -> Value:
    correction = 1 if correction is None else correction
    if not isinstance(correction, (int, float)):
        raise Unsupported("a correction that changes between calls")
    return _reduce(partial(solder.var, correction=correction), out, x, axes, keepdim)


def _locate(
    op: Callable[..., Value], out: Tensor, x: Argument, axis: Any = None, keepdim: bool = False
) -> Value:
    if axis is not None and x.rank:
        return op(x, axis, keepdims=keepdim)
    flat = reshape(x, [x.example.numel()])
    return reshape(op(flat, 0), out.shape)


lowers(aten.argmax.default)(partial(_locate, solder.argmax))
lowers(aten.argmin.default)(partial(_locate, solder.argmin))
