"""Rules for reductions."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers
from solder.torch._values import Argument, Value, cast, reshape

REDUCTIONS = {"sum", "mean", "prod", "max", "min", "any", "all", "var", "argmax", "argmin"}


def _reduce(
    op: str, out: Tensor, x: Argument, axes: Any = None, keepdim: bool = False, **attributes: Any
) -> Value:
    """PyTorch takes no axes to mean all, and lets a rank-0 tensor have an axis 0."""
    attributes.pop("dtype", None)
    attributes["keepdims"] = keepdim
    axes = [axes] if isinstance(axes, int) else axes
    if axes and x.rank:
        attributes["axes"] = list(axes)
    dtype = torch.bool if op in ("any", "all") else out.dtype
    counts_in_64_bits = op in ("sum", "prod") and not dtype.is_floating_point
    return Value(op, torch.int64 if counts_in_64_bits else dtype, (cast(x, dtype),), attributes)


lowers(aten.sum.default, aten.sum.dim_IntList)(partial(_reduce, "sum"))
lowers(aten.mean.default, aten.mean.dim)(partial(_reduce, "mean"))
lowers(aten.prod.default, aten.prod.dim_int)(partial(_reduce, "prod"))
lowers(aten.max.default, aten.amax.default)(partial(_reduce, "max"))
lowers(aten.min.default, aten.amin.default)(partial(_reduce, "min"))


def _quantify(op: str, out: Tensor, x: Argument, axes: Any = None, keepdim: bool = False) -> Value:
    # These two alone take an empty list of axes at its word.
    return cast(x, torch.bool) if axes == [] else _reduce(op, out, x, axes, keepdim)


lowers(aten.any.default, aten.any.dim, aten.any.dims)(partial(_quantify, "any"))
lowers(aten.all.default, aten.all.dim, aten.all.dims)(partial(_quantify, "all"))


@lowers(aten.var.correction)
def _var(
    out: Tensor, x: Argument, axes: Any = None, correction: Any = None, keepdim: bool = False
) -> Value:
    correction = 1 if correction is None else correction
    if not isinstance(correction, (int, float)):
        raise Unsupported("a correction that changes between calls")
    return _reduce("var", out, x, axes, keepdim, correction=correction)


def _locate(op: str, out: Tensor, x: Argument, axis: Any = None, keepdim: bool = False) -> Value:
    if axis is not None and x.rank:
        return Value(op, torch.int64, (x,), {"axis": axis, "keepdims": keepdim})
    flat = reshape(x, [x.example.numel()])
    return reshape(Value(op, torch.int64, (flat,), {"axis": 0}), out.shape)


lowers(aten.argmax.default)(partial(_locate, "argmax"))
lowers(aten.argmin.default)(partial(_locate, "argmin"))
