"""A rule gives one tensor, so an op with several results becomes a node for each that is used.

Those nodes read the same tensors, and Solder computes them together.
"""

import operator
from typing import Any

from torch import fx

from solder.torch._graph import SCAN, bound, example
from solder.torch._rules import has_rule


def _has_rules(body: fx.GraphModule) -> bool:
    nodes = [node for node in body.graph.nodes if node.op not in ("placeholder", "output")]
    return all(map(has_rule, nodes))


def _result_of(op: Any, index: int, /, *args: Any, **kwargs: Any) -> Any:
    """What PyTorch runs if Solder doesn't take the node after all."""
    return op(*args, **kwargs)[index]


def split_results(module: fx.GraphModule) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        if not has_rule(node) or not isinstance(example(node), (tuple, list)):
            continue
        if any(user.target is not operator.getitem for user in node.users):
            continue
        # A scan's body is its first argument.
        leading = [module.get_submodule(node.args[0].target)] if node.target is SCAN else []
        if not all(map(_has_rules, leading)):
            continue
        for user in list(node.users):
            index = user.args[1]
            with graph.inserting_before(node):
                own = graph.call_function(node.target, node.args[len(leading) :], node.kwargs)
            own.meta = node.meta | {
                "val": example(node)[index],
                "keywords": {"result": index} | dict(zip(["body"], leading, strict=False)),
                "replacement": bound(_result_of, node.target, index, *leading),
            }
            user.replace_all_uses_with(own)
            graph.erase_node(user)
        graph.erase_node(node)
