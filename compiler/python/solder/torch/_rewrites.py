"""Rewrites of the ATen graph that save whole passes over memory."""

import operator
from typing import Any

import torch
from torch import fx

from solder.torch._aliases import final_values
from solder.torch._effects import epochs, is_barrier
from solder.torch._graph import aten, example, first_argument, owner, prims, takes_a_node
from solder.torch._rules import has_rule
from solder.torch._symbols import same_sizes

_COPIES = (aten.clone.default, aten._to_copy.default, prims.convert_element_type.default)


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.stride(), tensor.storage_offset())


def _shared_memory(graph: fx.Graph) -> set[fx.Node]:
    """The nodes whose memory someone outside the graph may write to, or tell from its equal."""
    shared = set()
    for node in graph.nodes:
        if node.op != "call_function" or is_barrier(node):
            shared.add(node)
            if node.target is not aten.copy_.default:
                shared.update(map(owner, node.all_input_nodes))
        elif node.meta.get("read_by_address") or (
            node.target is operator.getitem and first_argument(node) in shared
        ):
            shared.add(node)
    return shared


def remove_needless_copies(graph: fx.Graph) -> None:
    """Drops copies that change nothing, such as what is left of a dropout that is switched off."""
    shared = _shared_memory(graph)
    for node in list(graph.nodes):
        if node.target not in _COPIES or not takes_a_node(node) or node.kwargs.get("pin_memory"):
            continue
        source = first_argument(node)
        if node in shared or owner(source) in shared:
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
    shared, epoch = _shared_memory(graph), epochs(graph)
    updates = final_values(graph)
    first: dict[tuple[Any, str, int], fx.Node] = {}
    for node in list(graph.nodes):
        memory = owner(node)
        is_input = memory.op != "call_function"
        if has_rule(node) and node not in updates and (is_input or memory not in shared):
            # The text tells 1 from 1.0 and 0.0 from -0.0, and gives a node by its unique name.
            key = node.target, repr((node.args, node.kwargs)), epoch[node]
            twin = first.setdefault(key, node)
            if twin is not node and twin.meta.get("recompute") == node.meta.get("recompute"):
                node.replace_all_uses_with(twin)
                graph.erase_node(node)
