"""Rules for resizing. Each axis is a few weighted gathers, and so is its gradient."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import solder
from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers
from solder.torch._values import Argument, Value, cast, fixed
from solder.torch._windows import along

KINDS = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "exact" for rank in (1, 2, 3)},
    **{f"upsample_{name}": "linear" for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": "cubic",
}
# From this many elements on, tables of the taps are worth a kernel of their own.
_MANY = 1 << 16
_MOST_UNROLLED = 16


def _cubic(distance: Any, is_near: bool) -> Any:
    """Keys's kernel, with PyTorch's slope of -0.75."""
    if is_near:
        return (1.25 * distance - 2.25) * distance * distance + 1
    return ((-0.75 * distance + 3.75) * distance - 6) * distance + 3


@dataclass(frozen=True)
class _Axis:
    kind: str
    before: int
    after: int
    aligns_corners: bool
    factor: float | None
    real: str

    def taps(self, library: Any) -> list[tuple[Any, Any]]:
        """For each result, its elements in rising order with their weights, in NumPy or Solder."""
        real, whole = getattr(library, self.real), library.int32
        place = library.astype(library.arange(self.after), real)
        if self.aligns_corners:
            place = place * ((self.before - 1) / max(self.after - 1, 1))
        else:
            place = place if self.kind == "nearest" else place + 0.5
            place = place * (1 / self.factor if self.factor else self.before / self.after)
            place = place if self.kind in ("nearest", "exact") else place - 0.5
        place = library.maximum(place, 0) if self.kind == "linear" else place
        start = library.astype(library.floor(place), whole)
        share = place - library.floor(place)
        weights = {0: None}
        if self.kind == "linear":
            weights = {0: 1 - share, 1: share}
        elif self.kind == "cubic":
            weights = {k: _cubic(abs(share - k), k in (0, 1)) for k in (-1, 0, 1, 2)}
        return [(library.clip(start + k, 0, self.before - 1), w) for k, w in weights.items()]

    def uses(self) -> tuple[Value, Value]:
        """The results that use each element, and their weights, as [most uses, elements].

        The places that an element has left over name a result beyond the last.
        """
        known, elements = self.taps(np), np.arange(self.before)
        first = np.searchsorted(known[-1][0], elements)
        most = int((np.searchsorted(known[0][0], elements, "right") - first).max())
        taps, own = self.taps(solder), solder.arange(self.before, dtype=solder.int32)
        users = solder.searchsorted(taps[-1][0], own) + solder.reshape(solder.arange(most), [-1, 1])
        near = solder.minimum(users, self.after - 1)
        weights: Any = sum(
            (solder.take(index, near) == own)
            * (1.0 if weight is None else solder.take(weight, near))
            for index, weight in taps
        )
        users = solder.where((users == near) & (weights != 0), users, self.after)
        return solder.astype(users, solder.int32), weights


def _axes(
    kind: str, small: Sequence[Any], large: Sequence[Any], out: Tensor, args: Sequence[Any]
) -> Iterator[tuple[int, _Axis]]:
    """The axes whose sizes change, last first. `args` are what follows the op's sizes."""
    aligns, factors = (args[0], args[1:]) if kind in ("linear", "cubic") else (False, args)
    real = "float64" if out.dtype == torch.float64 else "float32"
    for axis in reversed(range(2, out.ndim)):
        before, after = fixed(small[axis], "a size"), fixed(large[axis], "a size")
        factor = factors[axis - 2] if axis - 2 < len(factors) else None
        if factor and not aligns and after in (before, 2 * before) and factor != after / before:
            raise Unsupported("a factor that only some of eager's kernels heed")
        if before != after:
            yield axis, _Axis(kind, before, after, aligns, factor, real)


def _table(x: Value | None, out: Tensor) -> Any:
    if x is None:
        return None
    x = solder.astype(x, solder.uint32) if x.dtype == solder.int32 else x
    return solder.materialize(x) if math.prod(out.shape) >= _MANY else x


def _interpolate(x: Value, axes: list[tuple[int, list[tuple[Value, Any]]]]) -> Value:
    """Gathers along all the axes first, so that no half-resized tensor is shared and stored."""
    if not axes:
        return x
    *inner, (axis, taps) = axes
    terms = []
    for index, weight in taps:
        term = _interpolate(solder.take(x, index, axis), inner)
        terms.append(term if weight is None else term * along(weight, axis, x.ndim))
    return sum(terms[1:], terms[0])


def _resize(kind: str, out: Tensor, x: Argument, _: Any, *args: Any) -> Value:
    axes = [
        (axis, [(_table(index, out), _table(weight, out)) for index, weight in each.taps(solder)])
        for axis, each in _axes(kind, x.sizes, out.shape, out, args)
    ]
    return _interpolate(x, axes)


def _resize_backward(
    kind: str, out: Tensor, gradient: Argument, _: Any, __: Any, *args: Any
) -> Value:
    result = cast(gradient, torch.promote_types(out.dtype, torch.float32))
    for axis, each in _axes(kind, out.shape, gradient.sizes, out, args):
        users, weights = (_table(table, out) for table in each.uses())
        result = solder.pad(result, axis, 0, 1)
        if (count := int(users.shape[0])) <= _MOST_UNROLLED:
            result = _interpolate(result, [(axis, [(users[i], weights[i]) for i in range(count)])])
        else:
            terms = solder.take(result, users, axis) * along(weights, axis, out.ndim + 1)
            result = solder.sum(terms, axis)
    return result


for _name, _kind in KINDS.items():
    lowers(getattr(aten, _name).default)(partial(_resize, _kind))
    lowers(getattr(aten, f"{_name}_backward").default)(partial(_resize_backward, _kind))
