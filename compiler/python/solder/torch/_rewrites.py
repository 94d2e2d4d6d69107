"""Rewrites of the ATen graph that save whole passes over memory."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from solder.torch._graph import (
    aten,
    example,
    first_argument,
    is_mutation,
    owner,
    prims,
    returned_owners,
)
from solder.torch._rules import RULES
from solder.torch._sizes import hint, same_sizes

_COPIES = (aten.clone.default, aten._to_copy.default, prims.convert_element_type.default)

# cuBLAS keeps its fast kernels for 16-bit matrices whose rows start on 16-byte boundaries.
_ROW_MULTIPLE = 8
# Multiplications for each element moved, from which the faster kernel repays the copies.
_INTENSITY_WORTH_PADDING = 128


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.stride(), tensor.storage_offset())


def remove_needless_copies(graph: fx.Graph) -> None:
    """Drops copies that change nothing, such as what is left of a dropout that is switched off."""
    returned = returned_owners(graph)
    for node in list(graph.nodes):
        if node.target not in _COPIES or node in returned or node.kwargs.get("pin_memory"):
            continue
        source = first_argument(node)
        # An input may be written to while its copy is still needed.
        if owner(source).op != "call_function":
            continue
        before, after = example(source), example(node)
        if (
            (before.dtype, before.device) == (after.dtype, after.device)
            and before.layout == after.layout == torch.strided
            and not (before.is_conj() or before.is_neg())
            and same_sizes(_layout(before), _layout(after))
        ):
            node.replace_all_uses_with(source)
            graph.erase_node(node)


def merge_equal_nodes(graph: fx.Graph) -> None:
    """Computes once what every layer repeats, such as an attention mask."""
    returned = returned_owners(graph)
    first: dict[tuple[Any, str], fx.Node] = {}
    for node in list(graph.nodes):
        if is_mutation(node):
            break
        if node.target in RULES and owner(node) not in returned:
            # The text tells 1 from 1.0 and 0.0 from -0.0, and gives a node by its unique name.
            twin = first.setdefault((node.target, repr((node.args, node.kwargs))), node)
            if twin is not node and twin.meta.get("recompute") == node.meta.get("recompute"):
                node.replace_all_uses_with(twin)
                graph.erase_node(node)


def pad_matrix_products(graph: fx.Graph, is_gpu: Callable[[torch.Tensor], bool]) -> None:
    """Pads the operands of large products whose rows have odd lengths, such as a vocabulary's."""
    padder = _Padder(graph)
    for node in list(graph.nodes):
        if node.target in (aten.mm.default, aten.addmm.default) and is_gpu(example(node)):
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
        if m * k * n < _INTENSITY_WORTH_PADDING * (m * k + k * n + m * n):
            return
        # Only a size that is the length of some matrix's rows in memory matters.
        more_m = _shortfall(a.shape[0]) if _is_transposed(a) else 0
        more_k = _shortfall(a.shape[1]) if not _is_transposed(a) or _is_transposed(b) else 0
        more_n = _shortfall(b.shape[1])
        if not (more_m or more_k or more_n):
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
        node = self.graph.call_function(op, args, kwargs)
        node.meta.update(self.product.meta)
        node.meta.pop("tensor_meta", None)
        with example(self.product).fake_mode:
            node.meta["val"] = op(*fx.node.map_arg(args, example), **kwargs)
        return node

    def _pad(self, matrix: fx.Node, rows: int, columns: int) -> fx.Node:
        if not (rows or columns):
            return matrix
        if not _is_transposed(example(matrix)):
            return self._call(aten.constant_pad_nd.default, matrix, [0, columns, 0, rows])
        # A gradient meets one product as it is and another transposed. One padded copy serves both.
        is_t = matrix.target is aten.t.default
        stored = first_argument(matrix) if is_t else self._call(aten.t.default, matrix)
        return self._call(aten.t.default, self._pad(stored, columns, rows))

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
        if example(padded).is_contiguous() and self.product not in returned_owners(self.graph):
            return padded
        dense = self._call(aten.clone.default, padded, memory_format=torch.contiguous_format)
        # The backward pass gets the aligned rows.
        dense.meta["recompute"] = CheckpointPolicy.PREFER_RECOMPUTE
        return dense
