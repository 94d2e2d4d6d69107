"""The table of rules that turn one ATen op into Solder's ops."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import fx

import solder
from solder.torch._graph import aten, example, is_view
from solder.torch._values import Argument, Value, cast, rounded

# A rule takes the op's result (without data), then the op's own arguments with an `Argument` for
# each tensor. It may raise `Unsupported`. Its value is rounded to the result's dtype afterwards.
# For an op with several results, the keyword `result` says which.
Rule = Callable[..., Value]
RULES: dict[Any, Rule] = {}
_CONDITIONS: dict[Any, Callable[[fx.Node], bool]] = {}

_RuleT = TypeVar("_RuleT", bound=Rule)


def lowers(*ops: Any, only: Callable[[fx.Node], bool] | None = None) -> Callable[[_RuleT], _RuleT]:
    """With `only`, the nodes that it doesn't pick count as having no rule."""

    def register(rule: _RuleT) -> _RuleT:
        RULES.update(dict.fromkeys(ops, rule))
        if only:
            _CONDITIONS.update(dict.fromkeys(ops, only))
        return rule

    return register


def has_rule(node: fx.Node) -> bool:
    return node.target in RULES and _CONDITIONS.get(node.target, bool)(node)


def overloads(name: str) -> list[Any]:
    """The overloads of an ATen op that take tensors and scalars and return a new tensor."""
    packet = getattr(aten, name)
    kinds = ["Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"]
    ops = [getattr(packet, kind) for kind in [*kinds, "default"] if kind in packet.overloads()]
    return [op for op in ops if str(op._schema.returns[0].type) == "Tensor"]


def apply_rule(node: fx.Node, values: dict[fx.Node, Value]) -> Value:
    def argument(source: fx.Node) -> Any:
        known = example(source)
        if not isinstance(known, torch.Tensor):
            return known
        # A tensor has no value here if the rule only looks at it, as that of `zeros_like` does.
        return Argument(values[source] if source in values else solder.full([], 0), known)

    out = example(node)
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), argument)
    kwargs = {**kwargs, **node.meta.get("keywords", {})}
    result = cast(RULES[node.target](out, *args, **kwargs), out.dtype)
    return result if is_view(node) else rounded(result)
