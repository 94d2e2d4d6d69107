"""Rules for ops that update elements at positions that a tensor gives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

import solder
from solder.torch._graph import Unsupported, aten, example
from solder.torch._movement import at_least_vector, corner_of, index_tensors, narrow, non_negative
from solder.torch._rules import lowers
from solder.torch._symbols import same_sizes, simplified
from solder.torch._values import (
    DTYPES,
    Argument,
    Value,
    broadcast,
    cast,
    dtype_of,
    fitting,
    length,
    operand,
    reshape,
    rounded,
    shape_of,
)

_COMBINES = {"sum": "add", "mean": "add", "prod": "multiply", "amin": "min", "amax": "max"}

# Takes a tensor, updates, and the keywords `combine` and `any_order`.
Scatter = Callable[..., Value]


def _is_unordered(out: Tensor) -> bool:
    """Whether eager's kernel, if it is one that may, would apply its updates in any order."""
    return out.is_cuda and not torch.are_deterministic_algorithms_enabled()


def _by_slices(axis: int, index: Argument) -> Scatter:
    positions = non_negative(at_least_vector(index))
    return lambda x, updates, **how: solder.scatter_at(x, [positions], updates, axis, **how)


def _require_slices(x: Argument, axis: int, index: Argument, source: Argument) -> None:
    """Solder would broadcast a source that eager refuses, and tracing doesn't always."""
    wanted = list(x.sizes or [1])
    wanted[axis] = index.example.numel()
    if not same_sizes(source.sizes or [1], wanted):
        raise Unsupported("a source that is not one slice for each index")


def _by_elements(whole: Argument, axis: int, index: Argument) -> Scatter:
    """The index may be shorter than the tensor along any axis."""
    positions = non_negative(at_least_vector(index))
    pairs = enumerate(zip(whole.sizes, index.sizes or [1], strict=False))
    shorter = [
        (other, wanted)
        for other, (size, wanted) in pairs
        if other != axis % whole.rank and not same_sizes([size], [wanted])
    ]

    def scatter(x: Value, updates: Any, done: int = 0, **how: Any) -> Value:
        if simplified(index.example.numel()) == 0:
            return x
        if done == len(shorter):
            return solder.scatter_along_axis(x, positions, updates, axis, **how)
        other, wanted = shorter[done]
        part = scatter(narrow(x, other, 0, wanted), updates, done + 1, **how)
        return solder.slice_update(x, part, other, 0)

    return scatter


def _identity(combine: str, dtype: torch.dtype) -> float:
    if combine in ("add", "multiply") or dtype == torch.bool:
        return combine in ("multiply", "min")
    if dtype.is_floating_point:
        return torch.inf if combine == "min" else -torch.inf
    return torch.iinfo(dtype).max if combine == "min" else torch.iinfo(dtype).min


def _reduce(
    scatter: Scatter, out: Tensor, x: Argument, updates: Any, how: str, include_self: bool = True
) -> Value:
    combine, result = _COMBINES.get(how, how), at_least_vector(x)
    if not include_self:  # Equal updates give the same in any order.
        result = scatter(result, _identity(combine, out.dtype), combine="set", any_order=True)
    result = scatter(result, updates, combine=combine, any_order=_is_unordered(out))
    if how == "mean":
        counts = solder.full(shape_of(x.sizes or [1]), int(include_self), dtype=solder.int64)
        counts = solder.maximum(scatter(counts, 1, combine="add"), 1)
        result = result / counts if out.is_floating_point() else result // counts
    return reshape(result, out.shape)


def _updates(value: Any, out: Tensor, index: Argument) -> Any:
    if isinstance(value, Argument):
        return corner_of(value, index) if simplified(index.example.numel()) != 0 else value
    return operand(fitting(value, out.dtype), out.dtype)


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def _scatter(
    out: Tensor, x: Argument, axis: int, index: Argument, value: Any, *, reduce: str = "set"
) -> Value:
    return _scatter_reduce(out, x, axis, index, value, reduce)


@lowers(aten.scatter_reduce.two)
def _scatter_reduce(
    out: Tensor, x: Argument, axis: int, index: Argument, value: Any, how: str, **options: bool
) -> Value:
    return _reduce(
        _by_elements(x, axis, index), out, x, _updates(value, out, index), how, **options
    )


lowers(aten.scatter_add.default)(partial(_scatter, reduce="add"))


@lowers(aten.index_reduce.default)
def _index_reduce(
    out: Tensor, x: Argument, axis: int, index: Argument, value: Argument, how: str, **options: bool
) -> Value:
    _require_slices(x, axis, index, value)
    return _reduce(_by_slices(axis, index), out, x, value, how, **options)


lowers(aten.index_copy.default)(partial(_index_reduce, how="set"))


@lowers(aten.index_add.default)
def _index_add(
    out: Tensor, x: Argument, axis: int, index: Argument, value: Argument, *, alpha: Any = 1
) -> Value:
    _require_slices(x, axis, index, value)
    terms: Value = value
    if not (isinstance(alpha, int) and alpha == 1):
        terms = rounded(value * operand(fitting(alpha, out.dtype), out.dtype))
    return _reduce(_by_slices(axis, index), out, x, terms, "add")


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def _index_fill(out: Tensor, x: Argument, axis: int, index: Argument, value: Any) -> Value:
    filler = operand(fitting(value, out.dtype), out.dtype)
    filled = solder.scatter_at(at_least_vector(x), [index], filler, axis, any_order=True)
    return reshape(filled, out.shape)


@lowers(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(
    out: Tensor, x: Argument, indices: list[Any], value: Argument, accumulate: bool = False
) -> Value:
    if value.example.dtype != out.dtype:
        raise Unsupported("updates of another dtype")
    given = index_tensors(indices)
    axes = list(given)
    common = torch.broadcast_shapes(*(index.sizes for index in given.values()))
    others = [size for axis, size in enumerate(x.sizes) if axis not in axes]
    rank, first = len(common) + len(others), axes[0]
    updates: Value = value
    if value.rank > rank:  # The further axes have size 1.
        updates = reshape(updates, value.sizes[value.rank - rank :])
    # Here the indices' shape comes first unless their axes are adjacent.
    if axes[-1] - first != len(axes) - 1:
        order = [*range(len(common), len(common) + first), *range(len(common))]
        order += range(len(order), rank)
        updates = solder.permute_dims(broadcast(updates, [*common, *others]), order)
    # Eager sorts before it accumulates.
    any_order = _is_unordered(out) and not accumulate
    combine = "add" if accumulate else "set"
    return solder.scatter_at(x, list(given.values()), updates, axes, combine, any_order=any_order)


@lowers(aten.embedding_dense_backward.default)
def _embedding_backward(
    out: Tensor, gradient: Value, index: Argument, rows: Any, padding: Any, by_frequency: bool
) -> Value:
    positions, column = non_negative(index), [*index.sizes, 1]
    if by_frequency:
        counts = solder.bincount(positions, shape_of([rows])[0])
        gradient = gradient / reshape(solder.take(counts, positions), column)
    if simplified(padding) != -1:
        is_padding = reshape(index, column) == operand(padding, torch.int64)
        gradient = solder.where(is_padding, 0, gradient)
    zeros = solder.full(shape_of(out.shape), 0, dtype=DTYPES[out.dtype])
    return solder.scatter_at(zeros, [positions], gradient, 0, "add")


@lowers(aten.masked_scatter.default)
def _masked_scatter(out: Tensor, x: Argument, mask: Argument, source: Argument) -> Value:
    """Each chosen element reads the source, at the count of those before it."""
    if dtype_of(mask) != torch.bool or dtype_of(source) != out.dtype:
        raise Unsupported("updates of another dtype")
    if not statically_known_true(source.example.numel() > 0):
        raise Unsupported("a source that may be empty")
    is_chosen = reshape(broadcast(mask, out.shape), [out.numel()])
    counts = solder.cumulative_sum(cast(is_chosen, torch.int64), 0)
    updates = solder.take(reshape(source, [source.example.numel()]), solder.maximum(counts - 1, 0))
    return solder.where(mask, reshape(updates, out.shape), x)


def _gives_only_bags(node: fx.Node) -> bool:
    """The other results serve PyTorch's gradient, and depend on which of its kernels ran."""
    if not isinstance(example(node), (tuple, list)):
        return True  # Its first result has been split off.
    return all(user.args[1:] == (0,) for user in node.users if user.users)


@lowers(
    aten._embedding_bag.default, aten._embedding_bag_forward_only.default, only=_gives_only_bags
)
def _embedding_bag(
    out: Tensor,
    table: Argument,
    index: Argument,
    offsets: Argument,
    by_frequency: bool = False,
    mode: int = 0,
    is_sparse: bool = False,
    weights: Argument | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
    *,
    result: int,
) -> Value:
    if not statically_known_true(index.example.numel() > 0):
        raise Unsupported("a source that may be empty")
    if has_last_offset:
        raise Unsupported("a last offset that only some of eager's kernels heed")
    how, wide = ("sum", "mean", "amax")[mode], torch.promote_types(out.dtype, torch.float32)
    count, bags = index.sizes[0], out.shape[0]
    starts = cast(offsets, torch.int64)
    bag = non_negative(solder.searchsorted(starts, solder.arange(length(count)), side="right") - 1)
    rows = cast(solder.take(table, non_negative(index), axis=0), wide)
    if weights is not None:
        rows = rows * reshape(cast(weights, wide), [count, 1])
    is_counted = reshape(index != padding, [count, 1])
    combine = _COMBINES[how]
    nothing = float(_identity(combine, wide))
    empty = solder.full(shape_of(out.shape), nothing, dtype=DTYPES[wide])
    totals = solder.scatter_at(empty, [bag], solder.where(is_counted, rows, nothing), 0, combine)
    if how == "sum":
        return totals
    zeros = solder.full(shape_of([bags, 1]), 0, dtype=solder.int64)
    sizes = solder.scatter_at(zeros, [bag], cast(is_counted, torch.int64), 0, "add")
    return solder.where(sizes > 0, totals / cast(sizes, wide) if how == "mean" else totals, 0)
