"""Rules for matrix products and attention, and the choice of those that Solder takes.

PyTorch's libraries are built for large ones. With a few rows, a product only streams its weights,
and what counts is that the ops around it share its kernel. `_gains.py` picks among the large ones.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor, fx

import solder
from solder.torch._graph import aten, by_name, example, named_arguments
from solder.torch._rules import lowers
from solder.torch._symbols import same_sizes, simplified
from solder.torch._values import HALF_PRECISION, Argument, Value

_PLAIN = (aten.mm.default, aten.bmm.default)
_WITH_BIAS = (aten.addmm.default, aten.baddbmm.default)
OF_BYTES = aten._int_mm.default
PRODUCTS = (*_PLAIN, *_WITH_BIAS, OF_BYTES)
ATTENTION = (
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)
# The most rows, or queries, of a decoding step.
_FEW_ROWS = 64
# Up to so many, a GPU keeps up with cuBLAS: if the weights are contiguous along k, and if not.
_FEW_ROWS_ON_A_GPU = 32
_FEW_ROWS_ACROSS = 8


def factors_of(node: fx.Node) -> list[Tensor]:
    args: Any = node.args[node.target in _WITH_BIAS :]
    return [example(arg) for arg in args[:2]]


def is_possible(node: fx.Node) -> bool:
    """Attention gives only its first result. Unless it is one kernel, it needs few queries."""
    left, right = factors_of(node)
    if node.target is OF_BYTES:
        return True
    if left.dtype != right.dtype or not left.is_floating_point() or left.element_size() < 2:
        return False
    named = named_arguments(node)
    if any(isinstance(named.get(name), fx.Node) for name in ("alpha", "beta", "scale")):
        return False
    # With more keys than queries, the kernels differ in what is causal.
    if named.get("is_causal") and not same_sizes(left.shape[-2:-1], right.shape[-2:-1]):
        return False
    is_one_kernel = left.is_cuda and left.dtype in HALF_PRECISION
    return node.target not in ATTENTION or (
        (is_one_kernel or (_has_few_rows(node) and not named.get("is_causal")))
        and not named.get("dropout_p")
        and all(user.args[1:] == (0,) for user in node.users if user.users)
    )


def _has_few_rows(node: fx.Node, most: int = _FEW_ROWS) -> bool:
    rows = simplified(factors_of(node)[0].shape[-2])
    return isinstance(rows, int) and rows <= most


def is_faster(node: fx.Node) -> bool:
    if node.meta.get("gains"):
        return True
    left, right = factors_of(node)
    most_rows = _FEW_ROWS
    if not left.is_cpu:
        lies_across = right.dim() == 2 and simplified(right.stride(0)) != 1
        most_rows = _FEW_ROWS_ACROSS if lies_across else _FEW_ROWS_ON_A_GPU
    return is_possible(node) and left.dtype in HALF_PRECISION and _has_few_rows(node, most_rows)


def choose_products(graph: fx.Graph, is_wanted: Callable[[fx.Node], bool]) -> None:
    """Marks the nodes that the rules below apply to."""
    for node in graph.nodes:
        if node.target in (*PRODUCTS, *ATTENTION):
            node.meta["is_our_product"] = is_wanted(node)


def _is_chosen(node: fx.Node) -> bool:
    return bool(node.meta.get("is_our_product"))


@lowers(*_PLAIN, only=_is_chosen)
def _product(out: Tensor, left: Argument, right: Argument) -> Value:
    return solder.matmul(left, right)


@lowers(OF_BYTES, only=_is_chosen)
def _product_of_bytes(out: Tensor, left: Value, right: Value) -> Value:
    return solder.astype(left, solder.int32) @ solder.astype(right, solder.int32)


@lowers(*_WITH_BIAS, only=_is_chosen)
def _product_with_bias(
    out: Tensor, bias: Argument, left: Argument, right: Argument, beta: float = 1, alpha: float = 1
) -> Value:
    product = solder.matmul(left, right)
    product = product if alpha == 1 else product * alpha
    # With a `beta` of 0, not even a NaN in the bias counts.
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


def _attention(op: Any, out: Tensor, *args: Any, result: int, **kwargs: Any) -> Value:
    named = by_name(op, args, kwargs)
    mask = named.get("attn_mask", named.get("attn_bias"))
    # Even with no mask, PyTorch gives 0 for scores that are all -inf.
    mask = solder.full([1], True) if mask is None else mask
    query, key, value = args[:3]
    return solder.nn.attention(
        query, key, value, mask=mask, causal=bool(named.get("is_causal")), scale=named.get("scale")
    )


for _op in ATTENTION:
    lowers(_op, only=_is_chosen)(functools.partial(_attention, _op))
