"""Finds the large products on a GPU that gain by fusing with what follows them.

Solder's own products of floats are a little slower than cuBLAS's. That is repaid where the result
then need not go to memory and back. Those of `int8` are faster anyway. The figures are an H100's,
and other cards keep PyTorch's kernels.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from solder.torch._graph import aten, example, is_pointwise, is_view, named_arguments
from solder.torch._matmul import ATTENTION, OF_BYTES, PRODUCTS, factors_of, is_possible
from solder.torch._rules import has_rule
from solder.torch._symbols import estimate, simplified
from solder.torch._values import HALF_PRECISION

# In a microsecond.
_MULTIPLICATIONS = 380e6
_BYTES = 3e6
_LAUNCH_MICROSECONDS = 2.0
# What Solder's product may take longer, as a share of cuBLAS's time.
_SLOWDOWN = 0.08

# The kernels for large products need more rows than this; or half as many, in many matrices.
_TILE_ROWS = 64
_MANY_MATRICES = 128
_HEAD_SIZES = range(32, 129)
_FEW_KEYS = 512
_MOST_FOLLOWERS = 64
_SOFTMAX = [aten.amax.default, aten.sum.dim_IntList]
_ALONG_ROWS = {
    *_SOFTMAX,
    *(aten.amin.default, aten.argmax.default, aten.argmin.default, aten.gather.default),
}


def mark_gains(graph: fx.Graph) -> None:
    """Sets `meta["gains"]` of those that do, and `meta["why_kept"]` of the other large ones."""
    for node in graph.nodes:
        if node.target not in (*PRODUCTS, *ATTENTION) or "gains" in node.meta:
            continue
        left = factors_of(node)[0]
        is_narrow = left.dtype in HALF_PRECISION or node.target is OF_BYTES
        if not (_is_measured(left.device) and is_narrow and _is_large(node)):
            continue
        why: str | None
        if node.target is OF_BYTES:
            why = None
        elif not is_possible(node):
            why = "has an argument or a result that Solder lacks"
        elif node.target in ATTENTION:
            why = _weigh_attention(node)
        else:
            why = _weigh_product(node)
        node.meta.update({"why_kept": why} if why else {"gains": True})


def _is_measured(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) == (9, 0)


def _is_large(node: fx.Node) -> bool:
    left, right = factors_of(node)
    *batch, rows, depth = (estimate(size) for size in left.shape)
    columns = estimate(right.shape[-2 if node.target in ATTENTION else -1])
    is_many = torch.Size(batch).numel() >= _MANY_MATRICES
    return min(rows, columns) > (_TILE_ROWS // 2 if is_many else _TILE_ROWS) and depth >= 32


def _is_head(size: Any) -> bool:
    return isinstance(fixed := simplified(size), int) and fixed in _HEAD_SIZES


def _weigh_attention(node: fx.Node) -> str | None:
    """Gives the reason to leave it to PyTorch, if there is one."""
    named = named_arguments(node)
    query, key, value = (example(named[name]) for name in ("query", "key", "value"))
    if not (_is_head(query.shape[-1]) and _is_head(value.shape[-1])):
        return "its heads are not of a fixed size from 32 to 128"
    is_masked = any(named.get(name) for name in ("is_causal", "attn_bias", "attn_mask"))
    if not is_masked and estimate(key.shape[-2]) > _FEW_KEYS:
        return "with many keys and no mask, PyTorch's kernel is as fast"
    return None


@dataclass
class _Followers:
    """The views and elementwise ops behind a product, and who else uses them or the product."""

    computed: list[fx.Node] = field(default_factory=list)
    reductions: list[fx.Node] = field(default_factory=list)
    others: list[fx.Node] = field(default_factory=list)
    is_stored_anyway: bool = False

    @classmethod
    def of(cls, product: fx.Node) -> "_Followers | None":
        """None if there are too many."""
        found, size = cls(), _elements(product)
        pending, seen = [(product, True)], {product}
        while pending and len(seen) <= _MOST_FOLLOWERS:
            node, is_product = pending.pop()
            for user in node.users:
                is_map = has_rule(user) and is_pointwise(user) and not is_view(user)
                if not (is_view(user) or (is_map and _elements(user) <= size)):
                    is_reduction = _reduces_rows(user, node)
                    (found.reductions if is_reduction else found.others).append(user)
                    found.is_stored_anyway |= is_product and not is_reduction
                elif user not in seen:
                    seen.add(user)
                    found.computed += [user] if is_map else []
                    pending.append((user, is_product and not is_map))
        return None if pending else found


def _elements(node: fx.Node) -> int:
    return estimate(example(node).numel())


def _reduces_rows(user: fx.Node, source: fx.Node) -> bool:
    if user.target not in _ALONG_ROWS or len(user.args) < 2 or user.args[0] is not source:
        return False
    axes: Any = user.args[1]
    axes = axes if isinstance(axes, list | tuple) else [axes]
    return list(axes) in ([-1], [example(source).ndim - 1])


def _weigh_product(node: fx.Node) -> str | None:
    """Gives the reason to leave it to PyTorch, if there is one."""
    followers = _Followers.of(node)
    left, right = factors_of(node)
    if followers and (second := _second_product(node, followers)):
        second.meta["gains"] = True
        return None
    # A kernel that reads the product anyway, such as a norm's, computes the maps at no cost.
    if (
        followers is None
        or any(has_rule(each) for each in followers.others)
        or (followers.reductions and followers.others)
    ):
        return "a kernel that it can't join reads its result"
    if not (followers.computed or followers.reductions):
        return "there is nothing to fuse it with"
    result = _elements(node) * left.element_size()
    moved = result + (estimate(left.numel()) + estimate(right.numel())) * left.element_size()
    own = max(_elements(node) * estimate(left.shape[-1]) / _MULTIPLICATIONS, moved / _BYTES)
    trips = 1 if followers.is_stored_anyway else 2
    saved = trips * result / _BYTES + _LAUNCH_MICROSECONDS
    if saved > _SLOWDOWN * (own + _LAUNCH_MICROSECONDS):
        return None
    return f"fusing would save only {saved:.0f} of {own + saved:.0f} us"


def _second_product(first: fx.Node, followers: _Followers) -> fx.Node | None:
    """The product that is the only user of a softmax of the first, if both can be one kernel."""
    kinds = [each.target for each in followers.reductions]
    if sorted(kinds, key=str) != _SOFTMAX or len(followers.others) != 1:
        return None
    (second,) = followers.others
    if second.target not in PRODUCTS or not is_possible(second):
        return None
    weights, values = factors_of(second)
    fits = _is_head(factors_of(first)[0].shape[-1]) and _is_head(values.shape[-1])
    return second if fits and estimate(weights.numel()) == _elements(first) else None
