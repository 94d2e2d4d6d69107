"""Ops that call graphs of their own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._higher_order_ops.cond import cond_op
from torch._higher_order_ops.while_loop import while_loop_op, while_loop_stack_output_op

from solder.torch._graph import bound

# PyTorch runs these on the host, and only calls their bodies.
CONTROL_FLOW = (cond_op, while_loop_op, while_loop_stack_output_op)


def inline_regions(module: fx.GraphModule) -> None:
    """Has AOTAutograd trace through each `nested_compile_region` of Dynamo's graph.

    Equal regions compile once anyway. This way they also fuse with their neighbours, and the
    choice of what to save for the backward pass sees every update of an input.
    """
    for part in module.modules():
        if not isinstance(part, fx.GraphModule):
            continue
        graph = part.graph
        calls = graph.find_nodes(op="call_function", target=torch.ops.higher_order.invoke_subgraph)
        for call in calls:
            body, _, *operands = call.args
            with graph.inserting_before(call):
                direct = graph.call_module(body.target, tuple(operands))
            call.replace_all_uses_with(direct, propagate_meta=True)
            graph.erase_node(call)
            if not body.users:
                graph.erase_node(body)
        if calls:
            part.recompile()


def compile_bodies(
    module: fx.GraphModule, compile_body: Callable[[fx.GraphModule], Callable[[list[Any]], Any]]
) -> None:
    """Notes in `meta["replacement"]` what stands for each branch, and each part of a loop."""
    for node in module.graph.find_nodes(op="get_attr"):
        body = fx.graph_module._get_attr(module, node.target)
        is_body = isinstance(body, fx.GraphModule) and node.users
        if is_body and all(user.target in CONTROL_FLOW for user in node.users):
            node.meta["replacement"] = bound(_call_body, compile_body(body))


def _call_body(function: Callable[[list[Any]], Any], *arguments: Any) -> Any:
    return function(list(arguments))
