"""Rules for scans, sorts and searches."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

import solder
from solder.torch._graph import SCAN, aten
from solder.torch._movement import at_least_vector, non_negative
from solder.torch._rules import apply_rule, lowers
from solder.torch._symbols import Size
from solder.torch._values import DTYPES, Argument, Value, cast, length, operand, reshape


def _total(op: Callable[..., Value], out: Tensor, x: Argument, axis: int, **_: Any) -> Value:
    return op(cast(x, out.dtype), axis, dtype=DTYPES[out.dtype]) if x.rank else x


lowers(aten.cumsum.default)(partial(_total, solder.cumulative_sum))
lowers(aten.cumprod.default)(partial(_total, solder.cumulative_prod))


@lowers(aten.logcumsumexp.default)
def _logcumsumexp(out: Tensor, x: Argument, axis: int) -> Value:
    # On the CPU eager accumulates in float64, and its formula for the gradient relies on that.
    terms = cast(x, torch.float64) if out.is_cpu and out.dtype == torch.float32 else x
    return solder.cumulative_logsumexp(terms, axis) if x.rank else x


def _running_best(beats: Any, out: Tensor, x: Argument, axis: int, *, result: int) -> Value:
    """Of equal elements the latest counts, and so it does of NaNs."""

    def combine(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        wins = beats(later[0], earlier[0]) | (later[0] != later[0])
        return [solder.where(wins, *pair) for pair in zip(later, earlier, strict=True)]

    sizes = x.sizes or [1]
    along = [size if other == axis % len(sizes) else 1 for other, size in enumerate(sizes)]
    positions = reshape(solder.arange(length(sizes[axis])), along)
    scanned = solder.associative_scan(combine, [at_least_vector(x), positions], axis)
    return reshape(scanned[result], out.shape)


lowers(aten.cummax.default)(partial(_running_best, operator.ge))
lowers(aten.cummin.default)(partial(_running_best, operator.le))


@lowers(SCAN)
def _scan(
    out: Tensor,
    tensors: list[Value],
    captured: Sequence[Value],
    *,
    result: int,
    body: fx.GraphModule,
) -> Value:
    def combine(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        parameters = body.graph.find_nodes(op="placeholder")
        values = dict(zip(parameters, [*earlier, *later, *captured], strict=True))
        for node in body.graph.nodes:
            if node.op == "call_function":
                values[node] = apply_rule(node, values)
        return [values[node] for node in body.graph.output_node().args[0]]

    scanned: Value = solder.associative_scan(combine, list(tensors), 0)[result]
    return scanned


@lowers(aten.sort.default, aten.sort.stable)
def _sort(
    out: Tensor, x: Argument, dim: int = -1, descending: bool = False, *, result: int, **_: Any
) -> Value:
    op = solder.argsort if result else solder.sort
    return reshape(op(at_least_vector(x), dim, descending=descending), out.shape)


@lowers(aten.topk.default)
def _topk(
    out: Tensor, x: Argument, k: Size, axis: int = -1, largest: bool = True, *_: Any, result: int
) -> Value:
    count = length(k) if x.rank else 1
    best = solder.top_k(at_least_vector(x), count, axis, "largest" if largest else "smallest")
    return reshape(best[result], out.shape)


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _searchsorted(
    out: Tensor,
    boundaries: Argument,
    x: Any,
    *,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    **_: Any,
) -> Value:
    dtype = torch.result_type(boundaries.example, x.example if isinstance(x, Argument) else x)
    return solder.searchsorted(
        cast(boundaries, dtype),
        operand(x, dtype),
        side=side or ("right" if right else "left"),
        sorter=None if sorter is None else non_negative(sorter),
    )


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def _bucketize(out: Tensor, x: Any, boundaries: Argument, **options: Any) -> Value:
    return _searchsorted(out, boundaries, x, **options)
