"""The table of rules that turn one ATen op into trace ops."""

from collections.abc import Callable
from typing import Any, TypeVar

from solder.torch._values import Value

# A rule takes the op's result (without data), then the op's own arguments with an `Argument` for
# each tensor. It may raise `Unsupported`. Its value is converted to the result's dtype afterwards.
Rule = Callable[..., Value]
RULES: dict[Any, Rule] = {}

_RuleT = TypeVar("_RuleT", bound=Rule)


def lowers(*overloads: Any) -> Callable[[_RuleT], _RuleT]:
    def register(rule: _RuleT) -> _RuleT:
        RULES.update(dict.fromkeys(overloads, rule))
        return rule

    return register
