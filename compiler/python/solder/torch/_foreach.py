"""The `_foreach_*` ops, as a node for each tensor. The compiler finds that they repeat."""

import math
import operator
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx

import solder
from solder.torch import _arithmetic, _elementwise, _reductions  # noqa: F401 (rules)
from solder.torch._graph import Unsupported, aten, bound, example
from solder.torch._rules import RULES, Rule, overloads
from solder.torch._values import Value, cast, fitting, operand


def _widened(out: Tensor, *args: Any) -> list[Any]:
    """Eager's kernels compute these in float32 at least."""
    if not out.is_floating_point():
        raise Unsupported("a list of integer tensors")
    wide = torch.promote_types(out.dtype, torch.float32)
    return [operand(fitting(arg, wide), wide) for arg in args]


def _lerp(out: Tensor, *args: Any) -> Value:
    start, end, weight = _widened(out, *args)
    weight = cast(weight, torch.promote_types(out.dtype, torch.float32))
    is_near = abs(weight) < 0.5
    return solder.fma(
        solder.where(is_near, weight, weight - 1), end - start, solder.where(is_near, start, end)
    )


def _add_scaled(op: Any, out: Tensor, x: Value, y: Value, z: Value, value: Any = 1) -> Value:
    x, y, z, value = _widened(out, x, y, z, value)
    return solder.fma(op(y, z), value, x) if out.is_cuda else x + op(y * value, z)


def _norm(out: Tensor, x: Value, order: Any = 2, dtype: Any = None) -> Value:
    (x,) = _widened(out, x)
    if order == 2:
        return solder.sqrt(solder.sum(x * x))
    if order in (1, math.inf):
        return solder.sum(abs(x)) if order == 1 else solder.max_abs(x)
    raise Unsupported("a norm whose order is not 1, 2 or infinity")


_SAME = """
    abs acos add asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor log log10
    log1p log2 maximum minimum mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan
    tanh trunc max copy zero
""".split()  # noqa: SIM905
_RULES: dict[str, Rule] = {name: RULES[overloads(name)[0]] for name in _SAME} | {
    "lerp": _lerp,
    "addcmul": partial(_add_scaled, operator.mul),
    "addcdiv": partial(_add_scaled, operator.truediv),
    "norm": _norm,
}
_OPS = {
    op: rule
    for name, rule in _RULES.items()
    for packet in [getattr(aten, f"_foreach_{name}")]
    for op in (getattr(packet, kind) for kind in packet.overloads() if not kind.endswith("out"))
    # These take their scalars as one tensor.
    if op not in (aten._foreach_addcmul.Tensor, aten._foreach_addcdiv.Tensor)
}
RULES.update(_OPS)


def _on_one(op: Any, are_lists: list[bool], /, *args: Any, **kwargs: Any) -> Any:
    """What PyTorch runs if Solder doesn't take a node after all."""
    lists = [[arg] if is_list else arg for arg, is_list in zip(args, are_lists, strict=True)]
    return op(*lists, **kwargs)[0]


def split_lists(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if node.target not in _OPS:
            continue
        are_lists = [isinstance(arg, (list, tuple)) for arg in node.args]
        replacement = bound(_on_one, node.target, are_lists)
        for user in list(node.users):
            index = user.args[1]
            args = [
                a[index] if is_list else a for a, is_list in zip(node.args, are_lists, strict=True)
            ]
            with graph.inserting_before(node):
                own = graph.call_function(node.target, tuple(args), node.kwargs)
            own.meta = node.meta | {
                "val": example(node)[index],
                "replacement": replacement,
                "is_one_of_many": True,
            }
            user.replace_all_uses_with(own)
            graph.erase_node(user)
        graph.erase_node(node)
