"""Rules for ops that only move elements: views, joins and gathers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, sym_max, sym_min
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true

import solder
from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers
from solder.torch._symbols import Size, same_sizes, simplified
from solder.torch._values import (
    DTYPES,
    Argument,
    Value,
    broadcast,
    cast,
    fixed,
    length,
    reshape,
    shape_of,
)


@lowers(
    aten.alias.default,
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)
def _reshape(out: Tensor, x: Argument, *_: Any) -> Value:
    return x if same_sizes(x.sizes, out.shape) else reshape(x, out.shape)


@lowers(aten.view.dtype)
def _view_as_dtype(out: Tensor, x: Argument, dtype: torch.dtype) -> Value:
    if dtype.itemsize != x.example.itemsize or torch.bool in (dtype, x.example.dtype):
        raise Unsupported("reads memory by address")
    return solder.bitcast(x, DTYPES[dtype])


@lowers(aten.as_strided.default)
def _as_strided(out: Tensor, x: Argument, *_: Any) -> Value:
    """Some of PyTorch's decompositions spell a reshape this way."""
    extents = [(each.numel(), each.storage_offset()) for each in (x.example, out)]
    if not (same_sizes(*extents) and all(map(is_contiguous_or_false, (x.example, out)))):
        raise Unsupported("reads memory by address")
    return _reshape(out, x)


@lowers(aten.expand.default)
def _expand(out: Tensor, x: Argument, *_: Any, **__: Any) -> Value:
    return broadcast(x, out.shape)


@lowers(aten.permute.default)
def _permute(out: Tensor, x: Value, axes: Sequence[int]) -> Value:
    return solder.permute_dims(x, list(axes))


@lowers(aten.t.default)
def _t(out: Tensor, x: Argument) -> Value:
    return _permute(out, x, range(x.rank)[::-1])


@lowers(aten.flip.default)
def _flip(out: Tensor, x: Argument, axes: list[int]) -> Value:
    return solder.flip(x, list(axes)) if x.rank and axes else x


@lowers(aten.roll.default)
def _roll(out: Tensor, x: Argument, shifts: list[Size], axes: Sequence[int] = ()) -> Value:
    return solder.roll(x, shape_of(shifts), list(axes) or None) if x.rank else x


def narrow(x: Value, axis: int, start: Size, stop: Size, step: int = 1) -> Value:
    return solder.slice(x, axis, length(start), length(stop), step)


def _position(index: Size | None, size: Size) -> Size:
    """Where a slice starts, whatever the sizes turn out to be: PyTorch may not guard on them."""
    if index is None or statically_known_true(index + size <= 0):
        return 0
    if statically_known_true(index >= 0):
        return index
    is_negative = 1 if statically_known_true(index < 0) else sym_min(sym_max(-index, 0), 1)
    first = index + is_negative * size
    return first if statically_known_true(first >= 0) else sym_max(first, 0)


@lowers(aten.slice.Tensor)
def _slice(
    out: Tensor, x: Argument, axis: int = 0, start: Any = None, stop: Any = None, step: Size = 1
) -> Value:
    if same_sizes(x.sizes, out.shape):
        return x
    first = _position(start, x.sizes[axis])
    stop = first + (out.shape[axis] - 1) * step + 1
    stop = stop if statically_known_true(stop >= 0) else sym_max(stop, 0)
    return narrow(x, axis, first, stop, fixed(step, "a step"))


@lowers(aten.select.int)
def _select(out: Tensor, x: Argument, axis: int, index: Size) -> Value:
    first = _position(index, x.sizes[axis])
    return reshape(narrow(x, axis, first, first + 1), out.shape)


@lowers(aten.diagonal.default)
def _diagonal(out: Tensor, x: Argument, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    axes = [first % x.rank, second % x.rank]
    others = [axis for axis in range(x.rank) if axis not in axes]
    steps = solder.arange(length(out.shape[-1]))
    places = [steps + max(-offset, 0), steps + max(offset, 0)]
    return solder.take_at(solder.permute_dims(x, others + axes), places, len(others))


@lowers(aten.slice_scatter.default)
def _slice_scatter(
    out: Tensor,
    x: Argument,
    part: Argument,
    axis: int = 0,
    start: Any = None,
    stop: Any = None,
    step: Size = 1,
) -> Value:
    if simplified(part.sizes[axis]) == 0:
        return x
    first = _position(start, x.sizes[axis])
    return solder.slice_update(x, cast(part, out.dtype), axis, length(first), fixed(step, "a step"))


@lowers(aten.select_scatter.default)
def _select_scatter(out: Tensor, x: Argument, part: Argument, axis: int, index: Size) -> Value:
    shape = list(x.sizes)
    shape[axis] = 1
    first = _position(index, x.sizes[axis])
    return solder.slice_update(x, reshape(cast(part, out.dtype), shape), axis, length(first))


@lowers(aten.cat.default)
def _cat(out: Tensor, tensors: list[Argument], axis: int = 0) -> Value:
    # An empty tensor may have the wrong rank.
    parts = [cast(x, out.dtype) for x in tensors if simplified(x.example.numel()) != 0]
    return solder.concat(parts, axis)


@lowers(aten.repeat.default)
def _repeat(out: Tensor, x: Argument, counts: list[Size]) -> Value:
    return solder.tile(x, shape_of(counts))


def non_negative(index: Value) -> Value:
    """For the ops that refuse a negative index, which Solder would count from the end."""
    return solder.astype(index, solder.uint64)


@lowers(aten.embedding.default)
def _embedding(out: Tensor, table: Argument, index: Argument, *_: Any) -> Value:
    return solder.take(table, non_negative(index), axis=0)


def at_least_vector(x: Argument) -> Value:
    return x if x.rank else reshape(x, [1])


@lowers(aten.index_select.default)
def _index_select(out: Tensor, x: Argument, axis: int, index: Argument) -> Value:
    return reshape(solder.take(at_least_vector(x), non_negative(index), axis=axis), out.shape)


def corner_of(x: Argument, index: Argument, but: int | None = None) -> Value:
    """The first elements of `x` along each axis but one, as many as `index` has there."""
    part = at_least_vector(x)
    for axis, (size, wanted) in enumerate(zip(x.sizes, index.sizes or [1], strict=False)):
        if (but is None or axis != but % x.rank) and not same_sizes([size], [wanted]):
            part = narrow(part, axis, 0, wanted)
    return part


@lowers(aten.gather.default)
def _gather(out: Tensor, x: Argument, axis: int, index: Argument, **_: Any) -> Value:
    source = corner_of(x, index, but=axis)
    indices = non_negative(at_least_vector(index))
    return reshape(solder.take_along_axis(source, indices, axis=axis), out.shape)


def index_tensors(indices: list[Argument | None]) -> dict[int, Argument]:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (solder.bool, solder.uint8) for index in given.values()):
        raise Unsupported("indexing by a mask")
    return given


def _are_a_grid(indices: list[Argument]) -> bool:
    """Whether each runs along its own axis, as in resizing, so that none needs a table of all."""
    rank = len(indices)
    return max(index.rank for index in indices) == rank and all(
        axis == own or simplified(size) == 1
        for own, index in enumerate(indices)
        for axis, size in enumerate(index.sizes, rank - index.rank)
    )


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(out: Tensor, x: Argument, indices: list[Argument | None]) -> Value:
    given = index_tensors(indices)
    axes = list(given)
    # The indices' shape replaces adjacent axes where they stand, and otherwise comes first.
    if axes[-1] - axes[0] == len(axes) - 1:
        if _are_a_grid(list(given.values())):
            picked: Value = x
            for axis, index in given.items():
                picked = solder.take(picked, reshape(index, [index.example.numel()]), axis)
            return picked
        return solder.take_at(x, list(given.values()), axes[0])
    others = [axis for axis in range(x.rank) if axis not in axes]
    return solder.take_at(solder.permute_dims(x, axes + others), list(given.values()))
