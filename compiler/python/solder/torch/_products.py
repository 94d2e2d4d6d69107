"""Keeps large matrix products on cuBLAS's fast kernels, whatever their sizes.

Those kernels need the rows of 16-bit matrices to start on 16-byte boundaries. One odd size, such as
a vocabulary's, otherwise makes a product several times slower.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from solder.torch._graph import add_like, aten, example, first_argument, is_backward
from solder.torch._symbols import hint, same_sizes

_ROW_MULTIPLE = 8
# Multiplications for each element moved, from which the faster kernel repays the extra work.
_LEAST_INTENSITY = 128


def mm_in_phases(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b` with dense rows of odd length, for a transposed `b`, without a padded copy.

    Every eighth row of the result is misaligned by the same amount. So each such set of rows, less
    a few columns at either end, is an aligned matrix that cuBLAS can write in place.
    """
    columns = b.shape[1]
    out = a.new_empty(a.shape[0], columns)
    for edge in (slice(None, _ROW_MULTIPLE), slice(-_ROW_MULTIPLE, None)):
        out[:, edge] = a @ b[:, edge]
    period = _ROW_MULTIPLE // math.gcd(columns, _ROW_MULTIPLE)
    for phase in range(period):
        start = -phase * columns % _ROW_MULTIPLE
        body = slice(start, columns - (columns - start) % _ROW_MULTIPLE)
        torch.mm(a[phase::period], b[:, body], out=out[phase::period, body])
    return out


def align_products(graph: fx.Graph, is_gpu: Callable[[torch.Tensor], bool]) -> None:
    """Pads operands, or notes in a product's `meta["replacement"]` that it runs in phases."""
    padder = _Padder(graph)
    for node in list(graph.nodes):
        if (
            node.target in (aten.mm.default, aten.addmm.default)
            and is_gpu(example(node))
            and not node.meta.get("gains")
        ):
            padder.visit(node)


def _is_transposed(matrix: torch.Tensor) -> bool:
    return bool(hint(matrix.stride(1)) != 1 and hint(matrix.stride(0)) == 1)


def _shortfall(size: Any) -> int:
    return -size % _ROW_MULTIPLE if isinstance(size, int) else 0


class _Padder:
    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.product: fx.Node

    def visit(self, product: fx.Node) -> None:
        *bias, left, right = (arg for arg in product.args if isinstance(arg, fx.Node))
        a, b = example(left), example(right)
        m, k, n = (hint(size) for size in (*a.shape, b.shape[1]))
        if a.dtype not in (torch.float16, torch.bfloat16) or not (m and k and n):
            return
        if m * k * n < _LEAST_INTENSITY * (m * k + k * n + m * n):
            return
        # Only a size that is the length of some matrix's rows in memory matters.
        more_m = _shortfall(a.shape[0]) if _is_transposed(a) else 0
        more_k = _shortfall(a.shape[1]) if not _is_transposed(a) or _is_transposed(b) else 0
        more_n = _shortfall(b.shape[1])
        if not (more_m or more_k or more_n):
            return
        if not (more_m or more_k or bias) and _is_transposed(b):
            product.meta["replacement"] = mm_in_phases
            return
        self.product = product
        with self.graph.inserting_before(product):
            operands = [self._pad_bias(each, more_m, more_n) for each in bias]
            operands += [self._pad(left, more_m, more_k), self._pad(right, more_k, more_n)]
            result = self._call(product.target, *operands, **product.kwargs)
            if more_m or more_n:
                result = self._trim(result, *example(product).shape)
        product.replace_all_uses_with(result)
        self.graph.erase_node(product)

    def _call(self, op: Any, *args: Any, **kwargs: Any) -> fx.Node:
        return add_like(self.product, op, *args, **kwargs)

    def _pad(self, matrix: fx.Node, rows: int, columns: int) -> fx.Node:
        if not (rows or columns):
            return matrix
        if not _is_transposed(example(matrix)):
            padded = self._call(aten.constant_pad_nd.default, matrix, [0, columns, 0, rows])
            self._sum_instead(matrix, padded)
            return padded
        # A gradient meets one product as it is and another transposed. One padded copy serves both.
        is_t = matrix.target is aten.t.default
        stored = first_argument(matrix) if is_t else self._call(aten.t.default, matrix)
        return self._call(aten.t.default, self._pad(stored, columns, rows))

    def _sum_instead(self, matrix: fx.Node, padded: fx.Node) -> None:
        """A bias's gradient can sum the padded copy, and then `matrix` needn't be stored too."""
        for total in list(matrix.users):
            sums_columns = total.target is aten.sum.dim_IntList and total.args[1:] == ([0], True)
            if sums_columns and total > padded and is_backward(total) and is_backward(padded):
                with self.graph.inserting_before(total):
                    sums = self._call(total.target, padded, [0], True, **total.kwargs)
                    total.replace_all_uses_with(self._trim(sums, *example(total).shape))
                self.graph.erase_node(total)

    def _pad_bias(self, bias: fx.Node, rows: int, columns: int) -> fx.Node:
        sizes = reversed(example(bias).shape)
        widths = [
            0 if hint(size) == 1 else more
            for size, more in zip(sizes, (columns, rows), strict=False)
        ]
        if not any(widths):
            return bias
        return self._call(
            aten.constant_pad_nd.default, bias, [w for each in widths for w in (0, each)]
        )

    def _trim(self, padded: fx.Node, *shape: Any) -> fx.Node:
        """The product as its readers expect it. Solder's regions read `padded` instead."""
        for axis, size in enumerate(shape):
            if not same_sizes([size], [example(padded).shape[axis]]):
                padded = self._call(aten.slice.Tensor, padded, axis, 0, size)
        dense = self._call(aten.clone.default, padded, memory_format=torch.contiguous_format)
        # The backward pass gets the aligned rows.
        dense.meta["recompute"] = CheckpointPolicy.PREFER_RECOMPUTE
        return dense
