"""Rules for ops that only move elements: views, joins, padding and gathers."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true

from solder.torch._graph import Unsupported, aten
from solder.torch._rules import lowers
from solder.torch._sizes import Size, hint, same_sizes, simplified
from solder.torch._values import (
    Argument,
    Value,
    apply,
    arange,
    broadcast,
    cast,
    narrow,
    operand,
    predicate,
    reshape,
    where,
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
    return x if same_sizes(x.shape, out.shape) else reshape(x, out.shape)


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
    return apply("permute_dims", x, axes=list(axes))


@lowers(aten.t.default)
def _t(out: Tensor, x: Argument) -> Value:
    return _permute(out, x, range(x.rank)[::-1])


@lowers(aten.flip.default)
def _flip(out: Tensor, x: Argument, axes: list[int]) -> Value:
    return apply("flip", x, axes=list(axes)) if x.rank and axes else x


def _fixed(number: Size) -> int:
    if not isinstance(value := simplified(number), int):
        raise Unsupported("a step that changes between calls")
    return value


def _position(index: Size | None, size: Size) -> Size:
    """Where a slice starts. PyTorch already guards on the sign, so the hint decides."""
    if index is None or hint(index) < -hint(size):
        return 0
    return index + size if hint(index) < 0 else index


@lowers(aten.slice.Tensor)
def _slice(
    out: Tensor, x: Argument, axis: int = 0, start: Any = None, stop: Any = None, step: Size = 1
) -> Value:
    if same_sizes(x.shape, out.shape):
        return x
    first = _position(start, x.shape[axis])
    return narrow(x, axis, first, first + (out.shape[axis] - 1) * step + 1, _fixed(step))


@lowers(aten.select.int)
def _select(out: Tensor, x: Argument, axis: int, index: Size) -> Value:
    first = _position(index, x.shape[axis])
    return reshape(narrow(x, axis, first, first + 1), out.shape)


def _overwrite(x: Argument, axis: int, first: Size, part: Value, count: Size, step: int) -> Value:
    """`x` with `count` of its slices along `axis` replaced by those of `part`."""
    part = cast(part, x.dtype)
    if step == 1:
        before, after = narrow(x, axis, 0, first), narrow(x, axis, first + count, None)
        pieces = [(before, first), (part, count), (after, x.shape[axis] - first - count)]
        kept = [piece for piece, size in pieces if simplified(size) != 0]
        return apply("concat", *kept, axis=axis)
    offset = arange(x.shape[axis]) - operand(first, torch.int64)
    index = apply("floor_divide", offset, step)
    clipped = apply("clip", index, 0, operand(count - 1, torch.int64))
    is_replaced = predicate("equal", clipped * step, offset)
    trailing = [1] * (x.rank - 1 - axis % x.rank)
    replacement = apply("take", part, clipped, axis=axis)
    return where(reshape(is_replaced, [x.shape[axis], *trailing]), replacement, x)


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
    if hint(part.shape[axis]) == 0:
        return x
    first = _position(start, x.shape[axis])
    return _overwrite(x, axis, first, part, part.shape[axis], _fixed(step))


@lowers(aten.select_scatter.default)
def _select_scatter(out: Tensor, x: Argument, part: Argument, axis: int, index: Size) -> Value:
    shape = list(x.shape)
    shape[axis] = 1
    return _overwrite(x, axis, _position(index, x.shape[axis]), reshape(part, shape), 1, 1)


@lowers(aten.cat.default)
def _cat(out: Tensor, tensors: list[Argument], axis: int = 0) -> Value:
    # An empty tensor may have the wrong rank.
    parts = [cast(x, out.dtype) for x in tensors if simplified(x.example.numel()) != 0]
    return apply("concat", *parts, axis=axis)


@lowers(aten.constant_pad_nd.default)
def _pad(out: Tensor, x: Argument, widths: list[Size], value: Any = 0) -> Value:
    fill = operand(value, out.dtype)
    if isinstance(fill, Value):
        raise Unsupported("a padding value that changes between calls")
    result: Value = x
    for axis, pair in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        before, after = (width if statically_known_true(width >= 0) else 0 for width in pair)
        cut_before, cut_after = before - pair[0], after - pair[1]
        if not statically_known_true(cut_before >= 0) or not statically_known_true(cut_after >= 0):
            raise Unsupported("a padding width of unknown sign")
        if not same_sizes([before, after], [0, 0]):
            result = apply("pad", result, axis=-1 - axis, before=before, after=after, value=fill)
        if not same_sizes([cut_before, cut_after], [0, 0]):
            result = narrow(result, -1 - axis, cut_before, cut_before + out.shape[-1 - axis])
    return result


@lowers(aten.repeat.default)
def _repeat(out: Tensor, x: Argument, counts: list[Size]) -> Value:
    sizes = [1] * (len(counts) - x.rank) + x.shape
    spaced = [each for size in sizes for each in (1, size)]
    tiled = [each for pair in zip(counts, sizes, strict=True) for each in pair]
    return reshape(broadcast(reshape(x, spaced), tiled), out.shape)


def _checked(index: Value, is_valid: Value) -> Value:
    """Puts an invalid index out of any range, so that Solder reports it."""
    return where(is_valid, index, torch.iinfo(index.dtype).min)


def _non_negative(index: Value) -> Value:
    """For the ops that refuse a negative index, which Solder would count from the end."""
    return _checked(index, index >= 0)


@lowers(aten.embedding.default)
def _embedding(out: Tensor, table: Argument, index: Argument, *_: Any) -> Value:
    return apply("take", table, _non_negative(index), axis=0)


def _at_least_vector(x: Argument) -> Value:
    return x if x.rank else reshape(x, [1])


@lowers(aten.index_select.default)
def _index_select(out: Tensor, x: Argument, axis: int, index: Argument) -> Value:
    return reshape(apply("take", _at_least_vector(x), _non_negative(index), axis=axis), out.shape)


@lowers(aten.gather.default)
def _gather(out: Tensor, x: Argument, axis: int, index: Argument, **_: Any) -> Value:
    source = _at_least_vector(x)
    for other, (size, wanted) in enumerate(zip(x.shape, index.shape, strict=False)):
        if other != axis % x.rank and not same_sizes([size], [wanted]):
            source = narrow(source, other, 0, wanted)
    indices = _non_negative(_at_least_vector(index))
    return reshape(apply("take_along_axis", source, indices, axis=axis), out.shape)


def _flat_index(indices: list[Argument], sizes: list[Size]) -> Value:
    """One index into several axes that have been merged."""
    flat, is_valid = cast(0, torch.int64), cast(True, torch.bool)
    for index, size in zip(indices, sizes, strict=True):
        position, limit = cast(index, torch.int64), operand(size, torch.int64)
        position = where(position < 0, position + limit, position)
        is_valid = is_valid & (position >= 0) & (position < limit)
        flat = flat * limit + position
    return _checked(flat, is_valid)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(out: Tensor, x: Argument, indices: list[Argument | None]) -> Value:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise Unsupported("indexing by a mask")
    axes = list(given)
    if len(axes) == 1:
        return apply("take", x, given[axes[0]], axis=axes[0])
    # The indices' shape replaces adjacent axes where they stand, and otherwise comes first.
    are_adjacent = axes[-1] - axes[0] == len(axes) - 1
    before = list(range(axes[0])) if are_adjacent else []
    after = [axis for axis in range(x.rank) if axis not in before + axes]
    sizes = [x.shape[axis] for axis in axes]
    shape = [*(x.shape[a] for a in before), math.prod(sizes), *(x.shape[a] for a in after)]
    merged = reshape(_permute(out, x, before + axes + after), shape)
    return apply("take", merged, _flat_index(list(given.values()), sizes), axis=len(before))
